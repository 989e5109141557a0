"""Readings with no valid beam, and readings that contradict the odometry."""

import math

import numpy as np
import pytest
from helpers.closed_loop import Box, DepthCamera, Lidar, Simulation, make_post, make_wall
from helpers.shield_harness import FORWARD, ShieldHarness, make_placement, make_scan

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import STOP, ClearObstacleMemory, Cloud, Command

pytestmark = pytest.mark.slow

CORRIDOR = [Box(-50, 50, 0.6, 1), Box(-50, 50, -1, -0.6)]


@pytest.mark.parametrize("value", [math.nan, 0.0, 65.5])
def test_scan_without_valid_beam_is_bad_sensor_until_no_echo_is_declared(value):
    robot, declared = ShieldHarness(), ShieldHarness(no_echo=str(value))
    robot.send_scan(rest=value)
    declared.send_scan(rest=value)
    decision = robot.send_event(FORWARD)
    assert (decision.allowed, decision.reason.cause) == (STOP, "bad_sensor")
    assert "no_echo" in decision.reason.detail
    assert declared.get_allowed_command() == FORWARD


def test_no_echo_applies_to_named_topic_only():
    robot = ShieldHarness(topics__scans="/robot/front,/robot/rear", no_echo="front=0")
    robot.send_scan(rest=0.0, topic="/robot/front")
    robot.send_scan(rest=0.0, topic="/robot/rear")
    assert "'/robot/rear'" in robot.send_event(FORWARD).reason.detail


def test_no_echo_rejects_text():
    with pytest.raises(RuleshieldError, match="no_echo must be VALUE or TOPIC=VALUE"):
        ShieldHarness(no_echo="zero")


def test_declared_no_echo_does_not_clear_blind_zone():
    lidar = Lidar(range_min=0.45, range_max=3.5, no_echo=0.0)
    simulation = Simulation([make_wall(5)], lidar, no_echo="0").send_command(Command(0.5), 20)
    assert 0.1 < simulation.min_gap < 0.25


def test_lidar_that_fails_beside_wall_is_bad_sensor():
    simulation = Simulation([make_wall(1)], Lidar(range_min=0.45)).send_command(Command(0.5), 4)
    simulation.corrupt_reading = lambda reading: make_scan(rest=0.0, range_min=0.45)
    assert simulation.send_command(Command(-0.3), 0.2).reason.cause == "bad_sensor"


@pytest.mark.parametrize("point_count", [0, 100])
def test_cloud_without_valid_point_is_bad_sensor(point_count):
    robot = ShieldHarness(topics__scans=(), topics__clouds="cloud")
    robot.send_reading(
        Cloud("cloud", 0, "base_link", np.full((point_count, 3), np.nan, np.float32))
    )
    assert robot.get_cause() == "bad_sensor"


def freeze_sensor(simulation, noise=0.0):
    frozen = simulation.sensor.measure_world(
        simulation.boxes, simulation.position, simulation.heading
    )
    rng = np.random.default_rng(0)

    def repeat_reading(_):
        values = frozen[-1] + rng.normal(0, noise, frozen[-1].shape).astype(np.float32)
        return frozen._replace(**{frozen._fields[-1]: values})

    simulation.corrupt_reading = repeat_reading


@pytest.mark.parametrize(
    ("boxes", "sensor", "noise"),
    [
        ([make_wall(2.5)], Lidar(), 0.0),
        ([make_wall(2.5)], Lidar(), 0.01),
        ([make_post(2.5)], Lidar(), 0.0),
        ([make_wall(4), *CORRIDOR], Lidar(noise=0.01), 0.0),
        ([make_wall(4), *CORRIDOR], Lidar(), 0.01),
        ([make_wall(2.5)], DepthCamera(), 0.0),
        ([make_wall(2.5)], Lidar(span=1.0, beam_count=9), 0.0),
    ],
)
def test_frozen_sensor_stops_robot_until_it_recovers(boxes, sensor, noise):
    simulation = Simulation(boxes, sensor).send_command(Command(0.5), 1.5)
    freeze_sensor(simulation, noise)
    start_x = simulation.position.real
    simulation.send_command(Command(0.5), 6)
    assert (simulation.speed, simulation.reason.cause) == (0, "bad_sensor")
    assert simulation.position.real - start_x < 0.7
    simulation.corrupt_reading = lambda reading: reading
    assert simulation.send_command(Command(0.5), 0.5).speed > 0


def test_frozen_sensor_is_detected_while_turning():
    simulation = Simulation([make_wall(1)]).send_command(STOP, 0.2)
    freeze_sensor(simulation)
    assert simulation.send_command(Command(wz=1.0), 1).reason.cause == "bad_sensor"
    simulation.robot.send_event(ClearObstacleMemory())
    assert simulation.send_command(Command(wz=0.01), 0.2).reason.cause == ""


@pytest.mark.parametrize(
    "sensor",
    [
        Lidar(),
        Lidar(noise=0.03),
        Lidar(no_echo=10.0),
        Lidar(height=0.15, pitch=math.radians(2)),
        DepthCamera(),
    ],
    ids=["exact", "noisy", "range_max", "sees floor", "camera"],
)
@pytest.mark.parametrize("boxes", [[], CORRIDOR], ids=["open field", "corridor"])
def test_featureless_world_is_not_frozen(boxes, sensor):
    simulation = Simulation(boxes, sensor).send_command(Command(0.5), 12)
    assert simulation.position.real == pytest.approx(0.5 * (12 - 0.2 - 0.5), abs=0.01)


def test_constant_sonar_beside_lidar_is_not_frozen():
    robot = ShieldHarness(topics__ranges="sonar")
    for step in range(30):
        pose = make_placement(step * 0.05)
        robot.send_scan(topic="sonar", first=-0.25, span=0.5, beams=9, rest=1.7, at=pose)
        robot.send_scan(at=pose)
    assert robot.get_allowed_command() == FORWARD


def test_person_who_walks_ahead_is_not_frozen():
    simulation = Simulation([], Lidar(noise=0.01))
    for _ in range(60):
        simulation.boxes = [make_post(simulation.position + 2, 0.2)]
        assert simulation.send_command(Command(0.5), 0.1).reason.cause == ""


def test_lidar_that_fails_to_declared_no_echo_is_bad_sensor():
    simulation = Simulation([make_wall(3)], Lidar(range_max=3.5, no_echo=0.0), no_echo="0")
    simulation.send_command(Command(0.5), 1)
    simulation.corrupt_reading = lambda scan: scan._replace(ranges=scan.ranges * 0)
    assert simulation.send_command(Command(0.5), 5).reason.cause == "bad_sensor"
    assert simulation.min_gap > 2
