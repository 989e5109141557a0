"""A return is the robot's own only in a mask, or once it has travelled with the robot."""

import numpy as np
import pytest
from helpers.closed_loop import Lidar, Simulation, make_post
from helpers.shield_harness import FORWARD, ShieldHarness, make_placement

from ruleshield.robot.events import STOP, Command

pytestmark = pytest.mark.slow

FORK_TRUCK = (1.2, 0.4, -0.5, 0.4, -0.5, -0.4, 1.2, -0.4)


@pytest.mark.parametrize("noise", [0.0, 0.01])
@pytest.mark.parametrize("leg", [0.8, 0.6 + 0.25j])
def test_leg_inside_footprint_at_start_stops_robot(leg, noise):
    simulation = Simulation([make_post(leg)], Lidar(noise=noise), footprint=FORK_TRUCK)
    simulation.send_command(Command(0.8), 10)
    assert simulation.max_speed <= 0.1 + 1e-9
    assert (simulation.speed, simulation.position.real < 0.12) == (0, True)


@pytest.mark.parametrize("leg_speed", [1.0, 2.5, 6.0])
def test_leg_that_steps_into_footprint_stops_robot(leg_speed):
    simulation, y = Simulation([], footprint=FORK_TRUCK), 1.3
    while y > 0:
        y = max(y - leg_speed * 0.1, 0)
        simulation.boxes = [make_post(0.9 + y * 1j)]
        simulation.send_command(STOP, 0.1)
    simulation.send_command(Command(0.8), 10)
    assert simulation.max_speed <= 0.1 + 1e-9
    assert (simulation.speed, simulation.position.real < 0.12) == (0, True)


def drive_with_mast(robot, step_count):
    for step in range(step_count):
        robot.send_scan(0.17 + 0.008 * (-1) ** step + 0j, at=make_placement(step * 0.01))
    return robot.send_event(FORWARD)


def test_mast_limits_to_blind_speed_until_it_has_travelled_with_robot():
    decision = drive_with_mast(ShieldHarness(radius=0.25), 10)
    assert (decision.allowed.vx, decision.reason.cause) == (pytest.approx(0.1), "blind")
    assert "to masks" in decision.reason.detail
    assert drive_with_mast(ShieldHarness(radius=0.25), 30).allowed == FORWARD


def test_masked_mast_needs_no_travel():
    assert (
        drive_with_mast(ShieldHarness(radius=0.25, masks="0.1,0.2,-0.05,0.05"), 1).allowed
        == FORWARD
    )


def test_removed_part_does_not_hide_later_return():
    robot = ShieldHarness(radius=0.25)
    drive_with_mast(robot, 30)
    for _ in range(25):
        robot.send_scan(at=make_placement(0.3))
    robot.send_scan(0.17 + 0j, at=make_placement(0.3))
    assert robot.get_allowed_command().vx <= 0.1 + 1e-9


@pytest.mark.parametrize("noise", [0.01, 0.03])
def test_noisy_posts_are_confirmed(noise):
    simulation, rng = Simulation([]), np.random.default_rng(0)

    def add_posts(scan):
        beams = [44, 45, 134, 135, 224, 225, 314, 315]
        scan.ranges[beams] = rng.normal(0.15, noise, len(beams))
        return scan

    simulation.corrupt_reading = add_posts
    assert simulation.send_command(Command(0.5), 12).position.real > 3
