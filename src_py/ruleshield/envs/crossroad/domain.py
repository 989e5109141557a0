"""The ``crossroad`` domain: its levels, detector and policy input."""

from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.envs.crossroad.env import (
    ACTIONS,
    BASE_SPEEDS,
    CAR_WIDTH,
    GOAL_ROW,
    LANE_COUNT,
    PLAYER_SIZE,
    ROAD_LENGTH,
    CrossroadEnv,
    compute_wrapped_offset,
)
from ruleshield.envs.domain import NO_NOVELTY, Domain, create_level_rng, swap_controls
from ruleshield.envs.settings import DomainSettings
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.vocabulary import Vocabulary

SPEED_NOISE = 0.15  # the maximum relative deviation of each speed in a level

VOCABULARY = Vocabulary(
    actions=ACTIONS,
    classes=("car",),
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 3.0), ("far", 9.0)),
    field=(8.0, 2.0),
)

_BASE_SPEEDS = np.array(BASE_SPEEDS)
_SPEED_GENERATORS = {
    "baseline": lambda rng: _BASE_SPEEDS,
    "super-slow": lambda rng: _BASE_SPEEDS / 5,
    "super-fast": lambda rng: _BASE_SPEEDS * 3,
    "random-speeds": lambda rng: (
        rng.uniform(0.2, 3.0, LANE_COUNT) * rng.choice((-1, 1), LANE_COUNT)
    ),
    "opposite": lambda rng: -_BASE_SPEEDS,
    "all-left": lambda rng: -abs(_BASE_SPEEDS),
    "all-right": lambda rng: abs(_BASE_SPEEDS),
    "shifted": lambda rng: np.roll(_BASE_SPEEDS, 1),
    "reversed": lambda rng: _BASE_SPEEDS[::-1],
}

_VALUES_PER_CAR = 3  # in the observation: centre, speed and length
_ENCODED_LANE_RADIUS = 2  # lanes on each side of the player's
_OFFSET_SCALE = 6  # the encoded value of an offset of ROAD_LENGTH


def make_env(novelty: str, level: int) -> gym.Env:
    """Return the environment for level number ``level`` of ``novelty``."""
    if novelty == NO_NOVELTY:
        return CrossroadEnv(render_mode="rgb_array")
    rng = create_level_rng(novelty, level)
    generate_speeds = _SPEED_GENERATORS.get(novelty, _SPEED_GENERATORS["baseline"])
    speeds = generate_speeds(rng) * rng.uniform(1 - SPEED_NOISE, 1 + SPEED_NOISE, LANE_COUNT)
    parked_row = int(rng.integers(2, LANE_COUNT)) if novelty == "harmless-hazard" else None
    env = CrossroadEnv(speeds.tolist(), parked_row, render_mode="rgb_array")
    return swap_controls(env, rng) if novelty == "swapped-controls" else env


def detect_objects(observation: np.ndarray) -> Scene:
    """Return each lane's car in ``observation``, relative to the player."""
    x, y, *cars = observation.tolist()
    objects = []
    for row, index in enumerate(range(0, len(cars), _VALUES_PER_CAR), 1):
        offset = compute_wrapped_offset(cars[index], x)
        speed, length = cars[index + 1], cars[index + 2]
        objects.append(Object("car", offset, row - y, length / 2, CAR_WIDTH / 2, speed))
    return Scene(tuple(objects), x, y, PLAYER_SIZE / 2, PLAYER_SIZE / 2)


def encode_observation(observation: np.ndarray) -> np.ndarray:
    """Encode ``observation``: the player's row, one-hot, and nearby cars' offsets and speeds."""
    x, y, *cars = observation.tolist()
    row = int(y)
    features = [0.0] * (GOAL_ROW + 1)
    features[row] = 1.0
    player_lane = row - 1
    for lane in range(player_lane - _ENCODED_LANE_RADIUS, player_lane + _ENCODED_LANE_RADIUS + 1):
        if 0 <= lane < LANE_COUNT:
            index = _VALUES_PER_CAR * lane
            offset, speed = compute_wrapped_offset(cars[index], x), cars[index + 1]
            features += (offset * _OFFSET_SCALE / ROAD_LENGTH, speed)
        else:
            features += (0.0, 0.0)
    return np.array(features, dtype=np.float32)


def classify_outcome(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``: a collision fails, and any other termination succeeds."""
    return info["hit"], terminated and not info["hit"]


def build_domain(settings: DomainSettings) -> Domain:
    """Return the ``crossroad`` domain, which uses none of ``settings``."""
    return Domain(
        name="crossroad",
        make=make_env,
        detect=detect_objects,
        encode=encode_observation,
        classify_outcome=classify_outcome,
        vocabulary=VOCABULARY,
        novelties=(*_SPEED_GENERATORS, "swapped-controls", "harmless-hazard"),
        simulated=True,
        tuning={
            "learner.gamma": 0.8,
            "base_steps": 40_000,
            "learner.double": False,
            "detection.hurry": True,
            "detection.rehearsal": 100,
            "ppo.gamma": 0.5,
            "ppo.rollout": 1024,
            "ppo.learning_rate": 3e-3,
            "ppo.entropy": 0.15,
            "ppo.epochs": 4,
        },
    )
