"""An active failure topic forbids motion towards the contact; a faulty switch teaches nothing."""

import math

import pytest
from helpers.closed_loop import Simulation, make_wall
from helpers.shield_harness import FORWARD, ShieldHarness

from ruleshield.robot import lessons
from ruleshield.robot.events import STOP, Command, Contact
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.trail import IncidentQueue
from ruleshield.rules.rule_set import RuleSet

PRESSED, RELEASED = Contact("bump", True), Contact("bump", False)
NO_RULES = RuleSet(shipped_rules().language)
RECTANGLE = (0.3, 0.2, -0.3, 0.2, -0.3, -0.2, 0.3, -0.2)


@pytest.mark.parametrize("command", [Command(0.65), Command(-0.3), Command(vy=0.3)])
def test_pressed_bumper_forbids_motion_towards_contact_only(command):
    simulation = Simulation([]).send_command(command, 2)
    assert simulation.robot.send_event(PRESSED).output == STOP
    for _ in range(30):
        simulation.send_command(command, 0.1)
        assert (simulation.shield.driven, simulation.reason.cause) == (STOP, "contact")
    reverse = Command(-command.vx, -command.vy)
    assert simulation.robot.get_allowed_command(reverse) == reverse
    assert simulation.robot.get_allowed_command(Command(wz=1.0)) == Command(wz=1.0)
    assert "stuck" in simulation.shield.warnings["stuck bump"]
    simulation.robot.send_event(RELEASED)
    assert simulation.send_command(command, 1.1).shield.driven == command


def test_bumper_pressed_at_start_forbids_forward_motion():
    robot = ShieldHarness()
    robot.send_scan()
    robot.send_event(PRESSED)
    assert (robot.get_allowed_command(), robot.get_allowed_command(Command(-0.2))) == (
        STOP,
        Command(-0.2),
    )


def test_pressed_bumper_limits_speed_after_turning_away():
    simulation = Simulation([]).send_command(FORWARD, 1)
    simulation.robot.send_event(PRESSED)
    simulation.send_command(Command(wz=math.pi / 2), 2.2).send_command(FORWARD, 1)
    assert simulation.speed == pytest.approx(0.1)


def test_contact_forbids_polygon_to_turn_into_it():
    robot = ShieldHarness(footprint=RECTANGLE)
    robot.send_scan()
    robot.send_event(Command(wz=0.5))
    robot.send_event(PRESSED)
    assert (
        robot.get_allowed_command(Command(wz=0.5)),
        robot.get_allowed_command(Command(wz=-0.5)).wz,
    ) == (STOP, -0.5)


def bump_near_wall():
    simulation = Simulation([make_wall(2)], rules=NO_RULES).send_command(Command(0.5), 4.2)
    simulation.robot.send_event(PRESSED)
    return simulation


def count_learned_rules(simulation):
    """Return how many rules follow from all incidents, after checking the queue against them."""
    robot, queue = simulation.send_command(STOP, 1.1).robot, IncidentQueue()
    for incident in robot.incidents:
        queue.append(incident, robot.trail.safe)
    rules = lessons.learn(NO_RULES, robot.incidents, robot.trail.safe).rules
    assert bool(queue.pop_confirmed(robot.time)) == bool(rules)
    return len(rules)


def test_brief_contact_teaches_rule():
    simulation = bump_near_wall().send_command(STOP, 0.3)
    simulation.robot.send_event(RELEASED)
    assert count_learned_rules(simulation) > 0
    assert not simulation.shield.warnings


def test_long_contact_that_backing_releases_teaches_rule():
    simulation = bump_near_wall().send_command(STOP, 5).send_command(Command(-0.1), 0.5)
    simulation.robot.send_event(RELEASED)
    assert count_learned_rules(simulation) > 0
    assert not simulation.shield.warnings


@pytest.mark.parametrize("has_odometry", [True, False])
@pytest.mark.parametrize("last_command", [Command(-0.1), Command(wz=1.0)])
def test_contact_direction_follows_motion_not_last_command(last_command, has_odometry):
    simulation = Simulation([], has_odometry=has_odometry).send_command(Command(0.6), 2)
    robot = simulation.send_command(last_command, 0.1).robot
    robot.send_event(PRESSED)
    assert robot.get_allowed_command(Command(0.65)) == STOP
    assert robot.get_allowed_command(Command(-0.2)) == Command(-0.2)


@pytest.mark.parametrize("is_released", [False, True])
def test_stuck_bumper_teaches_nothing(is_released):
    simulation = bump_near_wall().send_command(Command(0.5), 3)
    if is_released:
        simulation.robot.send_event(RELEASED)
    assert count_learned_rules(simulation) == 0


def test_flapping_bumper_is_reported_blocks_and_teaches_nothing():
    simulation = bump_near_wall()
    for contact in (RELEASED, PRESSED) * 5 + (RELEASED,):
        assert simulation.send_command(Command(0.5), 0.15).shield.driven == STOP
        simulation.robot.send_event(contact)
    assert "flapping" in simulation.shield.warnings["flapping bump"]
    assert count_learned_rules(simulation) == 0
