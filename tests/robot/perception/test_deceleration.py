import numpy as np
import pytest
from helpers.shield_harness import ShieldHarness, make_placement

from ruleshield.robot.events import SECOND, STOP, Command, Odometry


class OdometryHarness(ShieldHarness):
    """Its odometry comes at 50 Hz, with a noise of 0.3 mm."""

    x = 0.0

    def play_speeds(self, speeds, command):
        noise = np.random.default_rng(self.time).normal(0, 3e-4, len(speeds))
        for step, (speed, error) in enumerate(zip(speeds, noise, strict=True)):
            self.time, self.x = self.time + SECOND // 50, self.x + speed / 50
            self.send_event(Odometry("odom", self.time, make_placement(self.x + error)))
            if step % 5 == 0:
                self.time -= SECOND // 10
                self.send_scan()
                self.send_event(command)

    def brake_to_stop(self, deceleration, delay=0.0):
        self.play_speeds([0.6] * 20, Command(0.6))
        speeds = 0.6 - deceleration * np.arange(-delay, 0.6 / deceleration + 0.3, 0.02)
        self.play_speeds(speeds.clip(0, 0.6), STOP)
        return self.shield.around.deceleration_estimator.deceleration


@pytest.mark.parametrize(("deceleration", "delay"), [(0.5, 0.0), (0.6, 0.3), (3.0, 0.5)])
def test_nominal_braking_is_kept_despite_delay(deceleration, delay):
    base = OdometryHarness()
    assert [base.brake_to_stop(deceleration, delay) for _ in range(5)] == [0.5] * 5
    assert not base.shield.warnings


def test_commanded_ramp_is_not_weak_braking():
    base = OdometryHarness()
    for speed in np.arange(0.6, -0.1, -0.02).clip(0):
        base.play_speeds([speed] * 5, Command(speed))
    assert base.shield.around.deceleration_estimator.deceleration == 0.5


def test_weak_braking_lasts_for_five_measurements():
    base = OdometryHarness()
    assert 0.2 < base.brake_to_stop(0.25) < 0.25
    assert "has braked at 0.2" in base.shield.warnings["weak braking"]
    base.send_scan(wall=1.1)
    assert 0 < base.get_allowed_command(Command(0.6)).vx < 0.5
    assert [base.brake_to_stop(1.0) == 0.5 for _ in range(5)] == [False] * 4 + [True]
    base.send_scan(wall=1.1)
    assert base.get_allowed_command(Command(0.6)).vx == 0.6


@pytest.mark.parametrize(("deceleration", "allowed"), [(1.0, Command(vy=0.2)), (0.25, STOP)])
def test_skid_towards_wall_forbids_steering(deceleration, allowed):
    base = OdometryHarness()
    base.brake_to_stop(deceleration)
    base.play_speeds([0.6] * 20, Command(0.6))
    base.send_scan(wall=0.8)
    assert base.get_allowed_command(Command(vy=0.2)) == allowed
