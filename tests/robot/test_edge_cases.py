from types import SimpleNamespace

import numpy as np
import pytest
from helpers.shield_harness import ShieldHarness, make_placement, make_robot_rules, make_scan

from ruleshield.errors import RuleshieldError
from ruleshield.robot.decision import Cause
from ruleshield.robot.events import STOP, Cloud, Command, Contact, Rules
from ruleshield.robot.learning.rule_store import RuleStore, get_learned_rules_path
from ruleshield.robot.lessons import RobotRuleLearner
from ruleshield.robot.messages import FailureSource
from ruleshield.robot.rules import SHIPPED_RULES_PATH, Rulebook

RECTANGLE = (0.3, 0.2, -0.3, 0.2, -0.3, -0.2, 0.3, -0.2)
ANGLES = np.radians(np.arange(-180, 180))


def make_wall_scan(left=None, right=None, front=None):
    ranges = np.full(360, np.inf)
    for gap, facing in ((left, np.sin(ANGLES)), (right, -np.sin(ANGLES)), (front, np.cos(ANGLES))):
        if gap:
            ranges = np.fmin(ranges, gap / np.where(facing > gap / 9, facing, np.nan))
    return make_scan()._replace(ranges=ranges.astype("f4"))


def make_ring_cloud(ahead, width, height, wall=None, deck=False):
    """Return the cloud of a 16-ring lidar at 0.5 m: the floor, a box, a wall and the deck."""
    bearing, rise = (a.ravel() for a in np.meshgrid(ANGLES, np.radians(np.arange(-15, 16, 2))))
    x, y, slope = np.cos(bearing), np.sin(bearing), np.tan(rise)
    lengths = np.where(slope < 0, -0.5 / slope, np.inf)
    to_box = ahead / np.where(x > 1e-6, x, np.nan)
    hits = (abs(to_box * y) < width / 2) & (0.5 + to_box * slope < height) & (to_box < lengths)
    lengths = np.where(hits, to_box, lengths)
    if wall:
        lengths = np.fmin(lengths, wall / np.where(y > 0.1, y, np.nan))
    points = np.c_[x, y, slope][np.isfinite(lengths)] * lengths[np.isfinite(lengths), None]
    if deck:
        front = ANGLES[165:196]
        points = np.r_[points, 0.2 * np.c_[np.cos(front), np.sin(front), -np.ones(len(front))]]
    return Cloud("cloud", 0, "laser", points.astype("f4"))


def make_cloud_harness():
    robot = ShieldHarness(topics__scans=(), topics__clouds=("cloud",), radius=0.3)
    robot.send_transform(make_placement(z=0.5))
    return robot


@pytest.mark.parametrize(
    "scene",
    [{"width": 0.4, "height": 0.2, "wall": 0.55}, {"width": 0.1, "height": 2, "deck": True}],
)
def test_cloud_keeps_obstacle_below_rays_or_behind_deck(scene):
    robot, x = make_cloud_harness(), 0.0
    for _ in range(55):
        robot.send_reading(make_ring_cloud(2 - x, **scene), make_placement(x))
        x += robot.get_allowed_command(Command(0.5)).vx * 0.1
    assert 0.05 < 2 - 0.3 - x < 0.4


def test_cloud_clears_person_who_left():
    robot = make_cloud_harness()
    robot.send_reading(make_ring_cloud(0.45, width=0.4, height=2), make_placement())
    assert robot.get_allowed_command() == STOP
    robot.send_reading(make_ring_cloud(9, width=0, height=0), make_placement())
    assert robot.get_cause() == Cause.NONE


def test_dead_scan_stops_before_last_seen_wall():
    robot = ShieldHarness(command_latency=0)
    robot.send_scan(wall=1.0)
    robot.send_scan(wall=0.95)
    assert robot.get_allowed_command(Command(0.6)) == Command(0.6)
    distance = 0.0
    while (speed := robot.shield.driven.vx) > 0:
        robot.advance_time(0.05)
        distance, last_speed = distance + speed * 0.05, speed
    assert distance + last_speed**2 / (2 * 0.5) < 0.95 - 0.3


def test_learned_rule_allows_leaving_corridor():
    robot, x = ShieldHarness(radius=0.25), 0.0
    for step in range(50):
        robot.send_reading(
            make_wall_scan(front=6 - x) if step < 30 else make_wall_scan(0.5, 0.5),
            make_placement(x),
        )
        x += robot.get_allowed_command().vx * 0.1
    robot.send_event(Contact("bump", True))
    robot.send_event(Contact("bump", False))
    robot.advance_time(1.0)
    rules = RobotRuleLearner().learn_from_incident(
        make_robot_rules(), robot.incidents[0], list(robot.trail.safe)
    )
    robot.send_event(Rules(Rulebook(rules)))
    robot.send_reading(make_wall_scan(0.5, 0.5), make_placement(x))
    assert [robot.get_allowed_command(Command(v)).vx for v in (0.3, -0.3)] == pytest.approx(
        [0.1, -0.1]
    )


def test_polygon_moves_along_wall_inside_padding():
    robot = ShieldHarness(footprint=RECTANGLE)
    robot.send_reading(make_wall_scan(left=0.215))
    assert [robot.get_allowed_command(Command(v)).vx for v in (0.2, -0.2)] == [0.2, -0.2]
    assert (
        robot.get_allowed_command(Command(0.2, 0.1))
        == robot.get_allowed_command(Command(wz=0.3))
        == STOP
    )


def test_self_filter_tolerates_noise_on_mast():
    robot = ShieldHarness(radius=0.25)
    robot.send_scan(0.17 + 0j, at=make_placement(yaw=3.0))
    robot.send_scan(0.17 + 0j, at=make_placement())
    for mast in (0.17, 0.185):
        robot.send_scan(mast + 0j, 0.3 + 0.05j, at=make_placement())
    robot.send_scan(0.185 + 0j, at=make_placement())
    assert robot.get_cause() == Cause.NONE


@pytest.mark.parametrize(("turning", "cause"), [(0.0, Cause.RULE), (0.2, Cause.NONE)])
def test_self_filter_confirms_mast_first_seen_beside_obstacle(turning, cause):
    robot = ShieldHarness(radius=0.25)
    robot.send_scan(0.28 + 0.05j, at=make_placement())
    robot.send_scan(0.2 + 0j, 0.28 + 0.05j, at=make_placement())
    for step in range(80):
        robot.send_scan(0.2 + 0j, at=make_placement(yaw=step * turning))
    assert robot.get_cause() == cause


def test_mask_advice_ignores_parallel_wall():
    robot = ShieldHarness(radius=0.25)
    for step in range(60):
        robot.send_reading(make_wall_scan(left=0.35), make_placement(0.03 * step))
    assert not robot.shield.warnings


def test_mask_advice_ignores_scraped_wall():
    robot = ShieldHarness(radius=0.25)
    for step in range(60):
        wall = make_wall_scan(left=0.27)
        wobble = 0.05 * (step // 7 % 3 - 1)  # only the nearest bit of the wall keeps its position
        robot.send_reading(
            wall._replace(angle_min=wall.angle_min + 2 * wobble), make_placement(0.03 * step)
        )
    assert not robot.shield.warnings


def test_blind_limit_applies_to_unobserved_swing_curve_and_gap():
    spinning, curving, straight = (
        ShieldHarness(footprint=RECTANGLE),
        ShieldHarness(),
        ShieldHarness(),
    )
    spinning.send_scan(first=-0.5, span=1.0)
    curving.send_scan(first=-0.52, span=1.04, beams=60)
    scan = make_scan(rest=5.0)
    scan.ranges[156:205] = 0
    straight.send_reading(scan)
    assert spinning.get_cause(Command(wz=3.0)) == Cause.BLIND
    assert (
        curving.get_cause(Command(0.6, 0, 1.5)) == straight.get_cause(Command(1.0)) == Cause.BLIND
    )


def test_rule_store_writes_rule_after_invalid_file_is_fixed(tmp_path):
    first, second = (f"unsafe(A) :- action(A), passes_within(_O, cm{cm})." for cm in (30, 45))
    user_rules_path = tmp_path / "mine.pl"
    user_rules_path.write_text(SHIPPED_RULES_PATH.read_text())
    learned = get_learned_rules_path(user_rules_path)
    store = RuleStore(user_rules_path, learned)
    store.add_rules(
        make_robot_rules(f"% 1 failure in 1 try [learned {get_rule_checksum(first)}]", first)
    )
    valid_text = learned.read_text()
    learned.write_text(valid_text[:200])
    store.add_rules(
        make_robot_rules(f"% 1 failure in 1 try [learned {get_rule_checksum(second)}]", second)
    )
    assert "is invalid" in store.storage_error
    learned.write_text(valid_text)
    store.poll_files()
    assert second in learned.read_text()
    assert {first, second} <= {rule.text for rule in store.rules.rules}


def test_trail_debounces_switch():
    robot = ShieldHarness()
    for pause in (0.01, 0.01, 1.0, 0.01):
        robot.send_event(Contact("bump", True))
        robot.send_event(Contact("bump", False))
        robot.advance_time(pause)
    assert len(robot.incidents) == 2


def test_failure_source_matches_only_boolean_values():
    pressed = SimpleNamespace(data=True)
    assert FailureSource.from_text("bump:data=1").is_active(pressed)
    assert not FailureSource.from_text("bump:data=False").is_active(pressed)
    with pytest.raises(RuleshieldError, match="true or false"):
        FailureSource.from_text("bump:data=yes").is_active(pressed)


def get_rule_checksum(clause):
    return make_robot_rules(clause).rules[-1].checksum
