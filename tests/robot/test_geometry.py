import cmath
import math

import numpy as np
import pytest
from helpers.shield_harness import ShieldHarness, make_robot_rules, make_scan
from hypothesis import assume, given
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import STOP, ClockReading, Command
from ruleshield.robot.footprint import build_footprint, predict_path
from ruleshield.robot.rules import ACTIONS
from ruleshield.robot.settings import VelocitySettings
from ruleshield.robot.trajectory_prediction import classify_command

RECTANGLE = (0.4, 0.2, -0.3, 0.2, -0.3, -0.2, 0.4, -0.2)
TRIANGLE = (0.4, 0.0, -0.2, -0.3, -0.2, 0.3)

speeds = st.integers(-20, 20).map(lambda n: n / 20)
commands = st.tuples(speeds, st.just(0.0) | speeds, speeds).map(
    lambda v: Command(v[0], v[1], 2 * v[2])
)
positions = st.builds(cmath.rect, st.floats(0.1, 1.5), st.floats(-math.pi, math.pi))
outlines = st.sampled_from([(), RECTANGLE, TRIANGLE])


@given(outlines, commands, positions)
def test_contact_time_matches_integration(outline, command, point):
    footprint = build_footprint(VelocitySettings(footprint=outline), 0.02)
    points, h = np.array([point]), command.wz / 2
    assume(footprint.compute_distances(points)[0] > 0.001)
    times = np.linspace(0, 1.5, 3001)
    gaps = footprint.compute_distances(
        (point - predict_path(command, times)) * np.exp(-1j * command.wz * times)
    )
    assume(abs(gaps.min()) > 0.002)
    with np.errstate(all="ignore"):
        prepared = footprint.prepare_points(points, footprint.compute_distances(points))
        (contact_rate,) = footprint.compute_contact_rates(
            prepared, complex(command.vx, command.vy), h
        )
    contact = (
        math.inf
        if not contact_rate > 0
        else math.atan(h / contact_rate) / h
        if h
        else 1 / contact_rate
    )
    if gaps.min() < 0:
        assert contact == pytest.approx(times[(gaps < 0).argmax()], abs=0.001)
    else:
        assert contact > 1.5


@given(outlines, commands, st.lists(positions, max_size=5))
def test_output_is_scaled_command(outline, command, posts):
    robot = ShieldHarness(footprint=outline)
    robot.send_scan(*posts)
    decision = robot.send_event(command)
    share = math.hypot(*decision.allowed) / (math.hypot(*command) or 1)
    assert share <= 1
    assert decision.allowed == pytest.approx([value * share for value in command])
    assert (decision.allowed == command) == (decision.reason.cause == "")


@given(outlines, commands, st.lists(positions, max_size=5))
def test_rule_range_does_not_change_decision(outline, command, posts):
    assume(command != STOP)
    rules = make_robot_rules(
        "unsafe(A) :- action(A), within(O, cm45), sector(O, n, e), at_least(speed, slow)."
    )
    robot = ShieldHarness(rules, footprint=outline)
    robot.send_scan(*posts)
    limiter = robot.shield.limiter
    everything = limiter.compute_relations(command, ClockReading(robot.time, robot.time))
    is_forbidden = (
        limiter.rulebook.shield.compute_forbidden_mask(everything)
        >> ACTIONS.index(classify_command(command))
        & 1
    )
    decision = robot.send_event(command)
    if is_forbidden:
        assert decision.allowed != command
    else:
        assert decision.reason.cause != "rule"


@given(commands, st.lists(st.tuples(st.integers(0, 359), st.floats(0.35, 1.5)), max_size=4))
def test_circle_decision_is_rotation_invariant(command, beams):
    posts = [cmath.rect(distance + 1e-4, math.radians(degrees)) for degrees, distance in beams]
    plain, turned = ShieldHarness(), ShieldHarness()
    plain.send_scan(*posts)
    turned.send_scan(*(post * 1j for post in posts))
    vx, vy, wz, *_ = plain.get_allowed_command(command)
    assert turned.get_allowed_command(Command(-command.vy, command.vx, command.wz))[
        :3
    ] == pytest.approx((-vy, vx, wz))


@pytest.mark.parametrize("braking", [0.25, 0.5, 2.0])
@pytest.mark.parametrize("wall", [0.6, 1.0, 1.5])
def test_allowed_speed_is_highest_that_stops_in_time(braking, wall):
    robot = ShieldHarness(braking=braking)
    robot.send_scan(wall=wall)
    robot.send_scan(wall=wall)
    speed, room = robot.get_allowed_command(Command(3.0)).vx, wall - 0.3 - 0.02 - 0.15

    def get_stopping_distance(v):
        return v * (0.1 + 0.2) + v * v / (2 * braking)

    assert get_stopping_distance(speed) < room <= get_stopping_distance(speed + 0.05)


def test_scan_age_lowers_allowed_speed():
    robot = ShieldHarness()
    robot.send_scan(wall=1.0)
    fresh = robot.get_allowed_command(Command(1.0)).vx
    robot.advance_time(0.19)
    assert 0 < robot.get_allowed_command(Command(1.0)).vx < fresh


@pytest.mark.parametrize("ahead", [0.15, 0.45])
def test_obstacle_ahead_blocks_only_forward(ahead):
    robot = ShieldHarness()
    robot.send_scan(complex(ahead))
    assert robot.get_allowed_command() == STOP
    for command in (Command(-0.3), Command(wz=1.0)):
        assert robot.get_allowed_command(command) == command


@pytest.mark.parametrize("behind", [0.2, 0.5])
def test_obstacle_behind_does_not_block_forward(behind):
    robot = ShieldHarness()
    robot.send_scan(complex(-behind))
    assert robot.get_allowed_command(Command(0.5)) == Command(0.5)


def test_narrow_passage_allows_full_speed():
    robot = ShieldHarness()
    robot.send_scan(*(complex(x / 10, side) for x in range(-5, 10) for side in (-0.36, 0.36)))
    assert robot.get_allowed_command(Command(0.8)) == Command(0.8)


def test_curved_command_is_checked_along_curve():
    robot = ShieldHarness()
    robot.send_scan(0.4 + 0.45j)
    assert robot.get_allowed_command(Command(0.6)) == Command(0.6)
    assert robot.get_allowed_command(Command(0.6, wz=1.2)).vx < 0.6


def test_turn_into_obstacle_is_blocked():
    robot = ShieldHarness(footprint=RECTANGLE)
    robot.send_scan(0.35 + 0.26j)
    assert robot.get_allowed_command(Command(wz=0.3)) == STOP
    assert robot.get_allowed_command(Command(wz=-0.3)) == Command(wz=-0.3)


def test_lateral_motion_is_checked():
    robot = ShieldHarness()
    robot.send_scan(0.4j)
    assert robot.get_allowed_command(Command(vy=0.5)) == STOP
    assert robot.get_allowed_command(Command(vy=-0.5)) == Command(vy=-0.5)


@pytest.mark.parametrize("axis", ["vz", "wx", "wy"])
def test_unsupported_axis_is_zeroed(axis):
    robot = ShieldHarness()
    robot.send_scan()
    decision = robot.send_event(Command(0.2, **{axis: 0.5}))
    assert (decision.allowed, decision.reason.cause) == (Command(0.2), "unjudged_axis")


def test_relations_are_independent_of_beam_count():
    def describe_front(beams, first, span=math.tau):
        robot = ShieldHarness()
        robot.send_reading(make_scan(wall=0.8, beams=beams, first=first, span=span))
        _, objects = robot.shield.limiter.compute_relations(
            Command(0.5), ClockReading(robot.time, robot.time)
        )
        return [o for o in objects if o[1] in ("nnw", "n", "nne")], robot.get_allowed_command(
            Command(1.0)
        )

    results = [
        describe_front(beams, first) for beams in (240, 361, 720) for first in (0.0, -math.pi)
    ]
    assert len(results[0][0]) == 3
    assert all(
        result == results[0] for result in [*results, describe_front(360, math.pi, -math.tau)]
    )


@pytest.mark.parametrize(
    "corners",
    [
        (0, 0, 1, 1),
        (0, 0, 1, 1, 2, 2),
        (1, 1, -1, 1, 0, 0, -1, -1, 1, -1),
        (1, 1, -1, -1, 1, -1, -1, 1),
    ],
)
def test_footprint_rejects_non_convex_polygon(corners):
    with pytest.raises(RuleshieldError, match="footprint"):
        ShieldHarness(footprint=corners)
