"""highway-env's fast highway: ``ruleshield train examples/highway.py --out runs/highway``."""

import highway_env  # noqa: F401  The import registers its environments.
import numpy as np

import ruleshield

OBSERVATION_SCALE = np.array([1, 200, 12, 80, 80])  # converts (present, x, y, vx, vy) to m and m/s
LANE_WIDTH, CAR_LENGTH, LANE_TOLERANCE = 4, 5, 3  # m
LAST_LANE = 2
LANE_OFFSETS = {"car_in_lane": 0, "car_to_left": -1, "car_to_right": 1}


def detect_cars(observation: np.ndarray) -> ruleshield.Scene:
    """Return the cars in each lane that an action leads to, with north along the road."""
    (_, _, ego_y, ego_speed, _), *other_cars = (observation * OBSERVATION_SCALE).tolist()
    ego_lane = round(ego_y / LANE_WIDTH)
    objects = []
    for kind, offset in LANE_OFFSETS.items():
        lane = min(max(ego_lane + offset, 0), LAST_LANE)  # no lane change at the road's edge
        for is_present, x, y, vx, _ in other_cars:
            if is_present and abs(ego_y + y - LANE_WIDTH * lane) < LANE_TOLERANCE:
                objects.append(ruleshield.Object(kind, 0, x, half_height=CAR_LENGTH, vy=vx))
    return ruleshield.Scene(objects, own=[ego_speed])


domain = ruleshield.define(
    "highway-fast-v0",
    actions=["lane_left", "idle", "lane_right", "faster", "slower"],
    detect=detect_cars,
    classes=list(LANE_OFFSETS),
    unit="metre",
    bands={"near": 5, "far": 40},
    cones=2,
    horizon=4,
    measures={"speed": {"slow": 22.5, "steady": 27.5, "fast": 30}},
    failed=lambda reward, terminated, info: info["crashed"],
    succeeded="survive",
    tuning={
        "shield.lead": 3,  # a crash becomes unavoidable before its last step
        "induction.failure_cost": 25,
        "steps": 4000,
        "exploration.steps": 1500,
        "learner.gamma": 0.8,
        "learner.lookahead": 3,
    },
)
