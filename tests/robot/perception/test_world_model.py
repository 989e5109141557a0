import math

import numpy as np
import pytest
from helpers.shield_harness import (
    FORWARD,
    ShieldHarness,
    make_placement,
    make_robot_rules,
    make_scan,
)

from ruleshield.robot.events import STOP, Cloud, Command, Placement


@pytest.mark.parametrize(
    ("reading", "is_blocked"), [(0.0, False), (np.nan, False), (np.inf, False), (-np.inf, True)]
)
def test_only_negative_infinity_is_too_close(reading, is_blocked):
    robot, scan = ShieldHarness(), make_scan()
    scan.ranges[178:183] = reading
    robot.send_reading(scan)
    assert robot.get_allowed_command() == (STOP if is_blocked else FORWARD)


@pytest.mark.parametrize("unknown", [0.0, np.nan, 0.01, 65.5])
def test_only_valid_beam_clears_obstacle(unknown):
    robot, scan = ShieldHarness(), make_scan()
    scan.ranges[180] = unknown
    robot.send_scan(0.4 + 0j)
    robot.send_reading(scan)
    assert robot.get_allowed_command() == STOP
    robot.send_scan()
    assert robot.get_allowed_command() == FORWARD


def test_memory_setting_expires_unseen_return():
    robot, scan = ShieldHarness(memory=5), make_scan()
    scan.ranges[180] = np.nan
    robot.send_scan(0.4 + 0j)
    blocked = [robot.send_reading(scan) or robot.get_allowed_command() == STOP for _ in range(60)]
    assert blocked == [True] * 49 + [False] * 11


def test_reversed_lidar_with_dropouts_allows_driving():
    robot, random = ShieldHarness(), np.random.default_rng(0)
    robot.send_transform(make_placement())
    robot.send_transform(make_placement(yaw=math.pi))
    robot.send_transform(make_placement(yaw=math.pi))
    for step in range(50):
        scan = make_scan(rest=3.0, frame="laser")
        scan.ranges[random.random(360) < 0.83] = 0.0
        robot.send_reading(scan)
        assert robot.get_allowed_command() == FORWARD or not step
    robot.send_scan(-0.4 + 0j, frame="laser")
    assert robot.get_allowed_command() == STOP
    assert ["latest is used" in text for text in robot.shield.warnings.values()] == [True]


def test_upside_down_lidar_is_mirrored():
    robot = ShieldHarness()
    robot.send_transform(Placement((0.0, 0.0, 0.2), (1.0, 0.0, 0.0, 0.0)))
    robot.send_scan(0.4j, frame="laser")
    assert robot.get_allowed_command(Command(vy=-0.3)) == STOP
    robot.send_scan(-0.4j, frame="laser")
    assert robot.get_allowed_command(Command(vy=-0.3)) == Command(vy=-0.3)


@pytest.mark.parametrize("below_minimum", [np.inf, 0.0, np.nan, -np.inf, 0.08])
def test_post_inside_range_min_blocks(below_minimum):
    robot, scan = ShieldHarness(), make_scan(range_min=0.12)
    for distance in (0.3, 0.25, 0.2, 0.15):
        robot.send_scan(complex(distance), range_min=0.12)
    scan.ranges[180] = below_minimum
    for _ in range(10):
        robot.send_reading(scan)
        assert robot.get_allowed_command() == STOP


@pytest.mark.parametrize("source", ["odometry", "tf"])
def test_obstacle_out_of_view_moves_with_pose(source):
    robot = ShieldHarness()
    for x, posts in ((0.0, [0.8 + 0j]), (1.2, [])):
        if source == "tf":
            robot.send_transform(make_placement(x), child="base_link", parent="odom", static=False)
        at = make_placement(x) if source == "odometry" else None
        robot.send_scan(*posts, at=at, first=-1.0, span=2.0)
    assert robot.get_allowed_command(Command(-0.1)) == STOP
    assert robot.get_allowed_command() == FORWARD


def test_unobserved_path_limits_to_blind_speed():
    robot = ShieldHarness()
    robot.send_scan(first=-2.0, span=4.0)
    assert robot.get_allowed_command() == FORWARD
    decision = robot.send_event(Command(-0.4, wz=0.8))
    assert (decision.allowed[:3], decision.reason.cause) == ((-0.1, 0.0, 0.2), "blind")
    robot = ShieldHarness(blind_speed=0)
    robot.send_scan(first=2.0, span=2.0)
    assert (robot.get_allowed_command(), robot.get_cause()) == (STOP, "blind")


def test_return_that_enters_footprint_is_obstacle_beside_confirmed_part():
    robot, pose = ShieldHarness(radius=0.3), make_placement(yaw=3.0)
    robot.send_scan(0.1 + 0.1j, at=make_placement())
    robot.send_scan(0.1 + 0.1j, at=pose)
    assert robot.get_allowed_command() == FORWARD
    for distance in (0.4, 0.33, 0.27, 0.24, 0.24):
        robot.send_scan(0.1 + 0.1j, complex(distance), at=pose)
        assert robot.get_allowed_command() == STOP
    robot.send_scan(0.1 + 0.1j, at=pose)
    assert robot.get_allowed_command() == FORWARD


def test_mask_advice_gives_effective_mask():
    robot = ShieldHarness()
    for step in range(20):
        robot.send_scan(0.2 + 0.1j, at=make_placement(yaw=step * 0.2))
    assert robot.get_allowed_command() == STOP
    (advice,) = robot.shield.warnings.values()
    masked = ShieldHarness(masks=advice[advice.index("[") : advice.index("]")])
    masked.send_scan(0.2 + 0.1j)
    assert masked.get_allowed_command() == FORWARD


def test_cloud_blocks_only_within_height_band():
    robot = ShieldHarness(topics__scans="", topics__clouds="cloud")
    robot.send_transform(Placement((0.1, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5)), child="optical")
    floor = [(x / 10, 0.5, 1.5) for x in range(-20, 21)]
    for down, expected in ((0.5, FORWARD), (-1.5, FORWARD), (0.2, STOP)):
        points = np.array([*floor, (0.0, down, 0.3), (np.nan,) * 3], np.float32)
        robot.send_reading(Cloud("cloud", 0, "optical", points))
        assert robot.get_allowed_command() == expected


def test_sensor_does_not_clear_other_sensor():
    robot = ShieldHarness(topics__ranges="sonar")
    robot.send_scan(0.4 + 0j, topic="sonar", first=-0.2, span=0.4, beams=9)
    robot.send_scan()
    assert robot.get_allowed_command() == STOP


def test_class_rule_names_object_and_survives_dropout():
    rule = "unsafe(forward) :- object(O, stove), within(O, cm100)."
    robot = ShieldHarness(make_robot_rules("class(stove).", rule), topics__detections="detections")
    robot.send_scan()
    robot.send_detections(("plant", 1j))
    assert robot.get_allowed_command() == FORWARD
    robot.send_detections(("stove", -1j))
    assert robot.send_event(FORWARD).reason == (
        "rule",
        rule,
        "stove",
        pytest.approx(0),
        pytest.approx(-0.9),
    )
    blocked = [
        robot.send_scan() or robot.send_detections() or robot.get_allowed_command() == STOP
        for _ in range(6)
    ]
    assert blocked == [True] * 4 + [False] * 2


def test_detection_outline_is_ordered():
    robot = ShieldHarness(topics__detections="detections")
    robot.send_detections(("box", 2 + 1j))
    ((_, outline, _),) = robot.shield.around.sensors["detections"].detections.objects
    assert abs(outline - np.roll(outline, 1)) == pytest.approx(0.1)


def test_shipped_rules_slow_for_person_only():
    for kind, speed in (("box", 0.6), ("person", 0.25)):
        robot = ShieldHarness(topics__detections="detections")
        robot.send_scan()
        robot.send_detections((kind, 0.5 + 0.7j))
        assert robot.get_allowed_command(Command(0.6)).vx == pytest.approx(speed)
