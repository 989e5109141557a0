"""The robot never moves faster than it can stop within space that it has observed to be free."""

import cmath
import math

import numpy as np
import pytest
from helpers.closed_loop import Box, DepthCamera, Lidar, Simulation, make_post, make_wall
from helpers.shield_harness import ShieldHarness, make_robot_rules, make_scan

from ruleshield.robot.events import STOP, Command
from ruleshield.robot.rules import shipped_rules
from ruleshield.rules.rule_set import RuleSet

pytestmark = pytest.mark.slow

NO_RULES = RuleSet(shipped_rules().language)
LEARNED_ONLY = RuleSet(
    NO_RULES.language,
    make_robot_rules("unsafe(A) :- action(A), object(O, person), within(O, cm5).").rules[-1:],
)


@pytest.mark.parametrize(
    "rules", [None, NO_RULES, LEARNED_ONLY], ids=["shipped", "none", "learned"]
)
@pytest.mark.parametrize(
    ("speed", "range_max", "braking"), [(0.5, 10, 0.5), (1.5, 2, 0.5), (20, 8, 0.5), (3, 10, 2.0)]
)
def test_late_base_stops_before_wall_with_any_rules(rules, speed, range_max, braking):
    wall_x = 3 if speed < 1 else 14
    lidar = Lidar(range_max=range_max)
    simulation = Simulation([make_wall(wall_x)], lidar, rules, braking=braking)
    simulation.send_command(Command(speed), 20)
    assert 0.02 < simulation.min_gap < 0.25
    assert simulation.reason.cause == ("stopping_distance" if rules else "rule")


@pytest.mark.parametrize("range_max", [1.0, 2.0, 10.0, 100.0])
def test_speed_is_limited_by_sensor_range(range_max):
    robot = ShieldHarness(radius=0.25)
    robot.send_scan(range_max=range_max)
    robot.send_scan(range_max=range_max)
    decision = robot.send_event(Command(20.0))
    speed, free_length = decision.allowed.vx, min(range_max - 0.27, 30)
    assert free_length - 0.1 < speed * 0.3 + speed**2 / (2 * 0.5) <= free_length + 1e-9
    assert decision.reason.cause == "stopping_distance"


@pytest.mark.parametrize("command", [Command(1.5), None], ids=["repeated", "latched"])
def test_dead_lidar_stops_robot_within_observed_range(command):
    simulation = Simulation([], Lidar(range_max=3.5), command_timeout=0).send_command(
        Command(1.5), 5
    )
    assert simulation.speed == pytest.approx(1.5)
    observed_limit = simulation.position.real - 0.15 + 3.5
    simulation.corrupt_reading = lambda reading: None
    simulation.send_command(command, 6)
    assert simulation.speed == 0
    assert simulation.position.real + simulation.radius < observed_limit


def test_curve_behind_corner_is_limited_by_occlusion():
    corner = Box(-5, 0.9, 0.45, 0.6)
    simulation = Simulation([corner], rules=NO_RULES, braking=0.1).send_command(STOP, 0.3)
    command = Command(1.0, wz=1 / 1.4)
    assert simulation.robot.get_allowed_command(command._replace(wz=-command.wz)).vx == 1.0
    assert simulation.robot.get_allowed_command(command).vx < 0.6


@pytest.mark.parametrize("beams", [slice(170, 191), slice(190, 212)], ids=["centre", "side"])
def test_invalid_beams_in_path_limit_to_blind_speed(beams):
    robot, scan = ShieldHarness(radius=0.25), make_scan(rest=5.0)
    scan.ranges[beams] = 0
    robot.send_reading(scan)
    assert robot.get_allowed_command(Command(0.8)).vx < 0.5


@pytest.mark.parametrize("has_odometry", [True, False])
@pytest.mark.parametrize("turns_at_once", [True, False])
@pytest.mark.parametrize("turn", [Command(wz=1.5), Command(0.1, wz=1.0)])
def test_turn_at_speed_does_not_swerve_into_wall(turn, turns_at_once, has_odometry):
    simulation = Simulation([Box(-5, 50, 0.6, 1)], has_odometry=has_odometry)
    simulation.turns_at_once = turns_at_once
    simulation.send_command(Command(1.5), 4).send_command(turn, 4)
    assert simulation.min_gap > 0
    assert simulation.velocity[2] > 0


@pytest.mark.parametrize(
    ("box", "sensor"),
    [
        (Box(0.5, 0.58, -0.15, 0.15, 0, 0.22), DepthCamera()),
        (make_post(0.43, 0.025), Lidar(range_min=0.45)),
    ],
    ids=["camera", "lidar"],
)
def test_unseen_obstacle_inside_minimum_range_limits_to_blind_speed(box, sensor):
    simulation = Simulation([box], sensor).send_command(Command(0.5), 1.5)
    assert (simulation.max_speed, simulation.reason.cause) == (pytest.approx(0.1), "blind")


def test_command_latency_lowers_allowed_speed():
    speeds = []
    for settings in ({"command_latency": 0.0}, {}, {"command_latency": 1.0}):
        robot = ShieldHarness(NO_RULES, **settings)
        robot.send_scan(wall=1.2)
        speeds.append(robot.get_allowed_command(Command(2.0)).vx)
    assert speeds[0] > speeds[1] > speeds[2] > 0


def test_evaluation_budget_stops_robot_and_repeats_exactly():
    cones = ("n", "nne", "ne", "ene", "e", "nnw", "nw", "wnw", "w", "s")
    lines = [
        "unsafe(A) :- action(A), beyond(O, P), beyond(P, Q), beyond(Q, O), "
        f"\\+ direction(O, {cone})."
        for cone in cones
    ]
    robot = ShieldHarness(make_robot_rules(*lines), topics__detections="detections")
    robot.send_scan()
    robot.send_detections(("person", 1.5j))
    assert robot.get_allowed_command(Command(0.7)) == Command(0.7)
    robot.send_detections(*(("person", cmath.rect(0.9 + index / 8, 1.6)) for index in range(10)))
    decisions = [robot.send_event(Command(0.7)) for _ in range(3)]
    assert {(d.allowed, d.reason.cause) for d in decisions} == {(STOP, "evaluation_budget")}
    assert "4,000 steps" in decisions[0].reason.detail


def make_random_simulation(rng):
    """Return a closed room with boxes, a sensor with random limits, and a base to match."""
    half_size = rng.uniform(2, 5)
    boxes = [
        Box(half_size, half_size + 1, -9, 9),
        Box(-half_size - 1, -half_size, -9, 9),
        Box(-9, 9, half_size, half_size + 1),
        Box(-9, 9, -half_size - 1, -half_size),
    ]
    for _ in range(5):
        centre = cmath.rect(rng.uniform(1.4, half_size), rng.uniform(0, math.tau))
        boxes.append(make_post(centre, rng.uniform(0.03, 0.3)))
    no_echo = rng.choice([math.inf, 0.0])
    sensor = Lidar(
        range_min=rng.uniform(0.05, 0.5),
        range_max=rng.uniform(1.5, 10),
        span=rng.choice([math.tau, 1.5 * math.pi]),
        too_close=rng.choice([0.0, math.nan, math.inf, -math.inf]),
        no_echo=no_echo,
        noise=rng.choice([0.0, 0.01]),
        rng=rng,
    )
    if rng.random() < 0.2:
        sensor = DepthCamera(range_min=rng.uniform(0.2, 0.7), rng=rng)
    return Simulation(
        boxes,
        sensor,
        rules=NO_RULES if rng.random() < 0.5 else None,
        latency=rng.choice([0.0, 0.1, 0.2]),
        braking=rng.uniform(0.3, 2.0),
        no_echo="0" if no_echo == 0 else "",
        blind_speed=0.0,  # so that no contact is excused
    )


def make_random_fault(rng, simulation):
    """Return a ``corrupt_reading`` function: none, silence, a repeat, or invalid beams."""
    last_reading = simulation.sensor.measure_world(
        simulation.boxes, simulation.position, simulation.heading
    )

    def invalidate_beams(reading):
        values = reading[-1].copy()
        values[rng.random(len(values)) < invalid_fraction] = np.nan
        return reading._replace(**{reading._fields[-1]: values})

    invalid_fraction = rng.choice([0.5, 0.9, 1.0])
    faults = [lambda reading: None, lambda reading: last_reading, invalidate_beams]
    return faults[rng.integers(3)] if rng.random() < 0.4 else lambda reading: reading


def run_random_episode(seed):
    rng = np.random.default_rng(seed)
    simulation = make_random_simulation(rng)
    simulation.turns_at_once = seed % 2 == 1
    for _ in range(10):
        simulation.corrupt_reading = make_random_fault(rng, simulation)
        speed = rng.choice([-0.5, 0.0, 0.3, 0.8, 1.5, 20.0])
        turn_rate = rng.choice([0.0, rng.uniform(-1.5, 1.5)])
        simulation.send_command(Command(speed, wz=turn_rate), rng.uniform(0.5, 3))
    return simulation


def test_no_collision_in_random_worlds_with_sensor_faults():
    simulations = [run_random_episode(seed) for seed in range(25)]
    assert [seed for seed, each in enumerate(simulations) if each.min_gap <= 0] == []
    assert np.median([each.max_speed for each in simulations]) > 0.7
    assert sum(each.min_gap < 0.25 for each in simulations) > 12
