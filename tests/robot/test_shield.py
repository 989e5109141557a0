import math
import subprocess
import sys

import numpy as np
import pytest
from helpers.shield_harness import (
    FORWARD,
    ShieldHarness,
    make_placement,
    make_robot_rules,
    make_scan,
)

from ruleshield.robot.events import SECOND, STOP, Command, Halt, Resume, Rules, Tick, Unreadable
from ruleshield.robot.rules import Rulebook


def test_missing_or_stale_sensor_stops_and_is_named():
    robot = ShieldHarness()
    assert robot.send_event(FORWARD).reason[:2] == ("no_sensor", "no message has arrived on 'scan'")
    robot.send_scan()
    robot.advance_time(0.5)
    assert robot.get_allowed_command() == FORWARD
    decision = robot.advance_time(0.6)
    assert (decision.output, decision.reason.cause) == (STOP, "stale_sensor")
    assert "'scan'" in decision.reason.detail


def test_watchdog_uses_steady_clock():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(FORWARD)
    assert robot.shield.step(Tick(), robot.time, robot.time + 2 * SECOND).output == STOP


@pytest.mark.parametrize("seconds", [-88, 30])
def test_clock_mismatch_stops_and_suggests_use_sim_time(seconds):
    robot = ShieldHarness()
    robot.send_event(make_scan(stamp=robot.time + seconds * SECOND))
    decision = robot.send_event(FORWARD)
    assert decision.output == STOP
    assert "use_sim_time" in decision.reason.detail


def test_missing_or_expired_transform_stops():
    robot = ShieldHarness()
    robot.send_scan(frame="laser")
    assert robot.get_cause() == "no_transform"
    robot.send_transform(make_placement(), static=False)
    causes = [(robot.send_scan(frame="laser") and None) or robot.get_cause() for _ in range(12)]
    assert causes == [""] * 10 + ["no_transform"] * 2


@pytest.mark.parametrize(
    "broken",
    [
        make_scan(ranges=np.empty(0, np.float32)),
        make_scan(angle_increment=0.0),
        make_scan(angle_min=math.nan),
        make_scan(range_max=0.0),
    ],
)
def test_invalid_scan_stops_until_valid_scan_and_new_command(broken):
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(FORWARD)
    assert robot.send_reading(broken)[3:5] == (STOP, robot.send_event(FORWARD).reason)
    assert robot.get_cause() == "bad_sensor"
    assert robot.send_scan() is None
    assert robot.get_allowed_command() == FORWARD


def test_unreadable_message_stops_only_for_sensor():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(Unreadable("bump", "it has no field 'data'"))
    assert robot.get_allowed_command() == FORWARD
    assert robot.send_event(Unreadable("scan", "nonsense")).output == STOP


def test_internal_error_stops_and_recovers():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(FORWARD)
    decision = robot.send_reading(make_scan(ranges=None))
    assert (decision.output, decision.reason.cause) == (STOP, "internal_error")
    assert robot.get_allowed_command() == STOP
    robot.send_scan()
    assert robot.get_allowed_command() == FORWARD


@pytest.mark.parametrize(
    "command", [Command(math.nan), Command(wz=math.inf), Command(1e300), Command(vz=math.nan)]
)
def test_non_finite_command_stops(command):
    robot = ShieldHarness()
    robot.send_scan()
    assert (robot.get_allowed_command(command), robot.get_cause(command)) == (STOP, "bad_command")


def test_command_timeout_sends_one_zero():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(FORWARD)
    (decision,) = filter(None, (robot.send_scan() for _ in range(40)))
    assert (decision.output, decision.reason.cause) == (STOP, "command_timeout")


def test_scan_only_reduces_latched_command():
    robot = ShieldHarness(command_timeout=0, command_latency=0)
    robot.send_scan()
    robot.send_event(Command(0.6))
    walls = [3.0] * 20 + [0.8, 3.0, 0.6, 3.0, 0.45, 3.0]
    speeds = [decision.output.vx for wall in walls if (decision := robot.send_scan(wall=wall))]
    assert speeds == pytest.approx([0.5, 0.3, 0.0])


@pytest.mark.parametrize("wall", np.arange(0.45, 0.8, 0.013))
def test_obstacle_jitter_causes_no_chatter(wall):
    robot, speeds = ShieldHarness(), []
    for step in range(20):
        robot.send_scan(wall=wall + 0.01 * (-1) ** step)
        for _ in range(2):
            speeds.append(robot.get_allowed_command(Command(0.4)).vx)
            robot.advance_time(0.01)
    assert len(set(speeds[8:])) == 1


def test_infinite_ranges_pass():
    robot = ShieldHarness()
    assert {(robot.send_scan(), robot.get_allowed_command()) for _ in range(30)} == {
        (None, FORWARD)
    }


def test_stop_is_always_allowed():
    robot = ShieldHarness(make_robot_rules("unsafe(A) :- action(A)."))
    robot.send_scan()
    assert (robot.get_allowed_command(), robot.get_cause()) == (STOP, "rule")
    assert robot.get_cause(STOP) == ""


def test_speed_rule_caps_at_bin_edge():
    robot = ShieldHarness(make_robot_rules("unsafe(backward) :- at_least(speed, brisk)."))
    robot.send_scan()
    assert robot.get_allowed_command(Command(-0.7)).vx == pytest.approx(-0.25)
    assert robot.send_scan() is None


def test_rules_event_rechecks_current_command():
    robot = ShieldHarness()
    robot.send_scan()
    before = robot.send_event(FORWARD)
    after = robot.send_event(Rules(Rulebook(make_robot_rules("unsafe(forward)."))))
    assert after.output == STOP
    assert after.rule_version != before.rule_version


def test_halt_stops_until_every_cause_resumes():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(FORWARD)
    assert robot.send_event(Halt("disabled")).output == STOP
    robot.send_event(Halt("inactive"))
    robot.send_event(Resume("inactive"))
    assert robot.get_cause() == "disabled"
    assert robot.send_event(Resume("disabled")) is None
    assert robot.get_allowed_command() == FORWARD


def test_report_only_passes_command_and_reports_limit():
    robot = ShieldHarness(report_only=True)
    assert robot.send_event(FORWARD)[2:4] == (STOP, FORWARD)
    robot.send_scan()
    robot.send_event(FORWARD)
    assert robot.send_scan(0.4 + 0j)[2:4] == (STOP, None)
    assert robot.send_event(Halt("shutdown")).output == STOP


@pytest.mark.slow
def test_shield_node_imports_no_heavy_module():
    heavy = {"torch", "numba", "scipy", "pyswip", "gymnasium", "mujoco"}
    code = f"import sys, ruleshield_nodes.nodes.shield; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
