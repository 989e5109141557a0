"""Estimate from odometry poses how hard the base really brakes."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ruleshield.robot.events import SECOND, Command, Odometry
from ruleshield.robot.perception.transforms import PlanarPose

_MIN_SAMPLE_INTERVAL = 0.09  # seconds over which a speed is measured
_MAX_SAMPLE_INTERVAL = 0.5  # seconds without odometry that invalidate a measurement
_MIN_EXCESS_SPEED = 0.1  # m/s above the command, at which the base brakes as hard as it can
_SPEED_NOISE = 0.02  # m/s
_MIN_SPEED_DROP = 0.15  # m/s by which the base must have slowed for a measurement
_MEASUREMENT_COUNT = 5  # of which the lowest is used
_WEAK_FRACTION = 0.8  # of the nominal deceleration, below which a measurement replaces it
_SAFETY_FACTOR = 0.9  # on a measurement
_MIN_FRACTION = 0.2  # of the nominal deceleration, below which the estimate does not fall


class _SpeedSample(NamedTuple):
    seconds: float
    speed: float


class DecelerationEstimator:
    """Measures the deceleration whenever the base is faster than its command.

    Args:
        nominal: The ``braking`` setting, in m/s².
        warn: Is called with a key and a message when the base brakes less hard than that.

    Attributes:
        deceleration: The value to rely on, in m/s²: ``nominal``, or less if recently measured.
    """

    def __init__(self, nominal: float, warn: Callable[[str, str], None]) -> None:
        self.deceleration = self._nominal = nominal
        self._warn = warn
        self._measurements: deque[float] = deque(maxlen=_MEASUREMENT_COUNT)
        self._last_odometry: Odometry | None = None
        self._max_commanded_speed = 0.0  # since _last_odometry
        self._braking_samples: list[_SpeedSample] = []  # from the last peak of the speed on
        self._peak_speed = 0.0
        self._velocity = 0j  # in the base frame

    def get_measured_velocity(self, time: int) -> complex | None:
        """Return the complex base-frame velocity in m/s, if odometry is recent at ``time``."""
        odometry = self._last_odometry
        is_recent = odometry and abs(time - odometry.stamp) < _MAX_SAMPLE_INTERVAL * SECOND
        return self._velocity if is_recent else None

    def get_skid_velocity(self, time: int) -> Command | None:
        """Return the measured velocity, if braking is so weak that it may not be the command."""
        if self.deceleration < self._nominal:
            velocity = self.get_measured_velocity(time)
            if velocity and abs(velocity) > _MIN_EXCESS_SPEED:
                return Command(velocity.real, velocity.imag)
        return None

    def add_odometry(self, odometry: Odometry, command: Command) -> None:
        """Update the estimate with ``odometry``, and with the ``command`` that the base has."""
        commanded_speed = math.hypot(command.vx, command.vy)
        self._max_commanded_speed = max(self._max_commanded_speed, commanded_speed)
        previous = self._last_odometry
        interval = (odometry.stamp - previous.stamp) / SECOND if previous else math.inf
        if 0 <= interval < _MIN_SAMPLE_INTERVAL:
            return
        if previous and 0 < interval < _MAX_SAMPLE_INTERVAL:
            old_pose = PlanarPose.from_placement(previous.pose)
            pose = PlanarPose.from_placement(odometry.pose)
            self._velocity = (pose.position - old_pose.position) / pose.heading / interval
            midpoint = odometry.stamp / SECOND - interval / 2
            self._add_sample(_SpeedSample(midpoint, abs(self._velocity)))
        else:
            self._braking_samples, self._velocity = [], 0j
        self._last_odometry, self._max_commanded_speed = odometry, 0.0

    def _add_sample(self, sample: _SpeedSample) -> None:
        samples = self._braking_samples
        exceeds_command = sample.speed > self._max_commanded_speed + _MIN_EXCESS_SPEED
        if samples and not (exceeds_command and sample.speed < samples[-1].speed + _SPEED_NOISE):
            self._add_measurement(samples[0], samples[-1])
            samples.clear()
        if exceeds_command:
            self._peak_speed = max(self._peak_speed, sample.speed) if samples else sample.speed
            if sample.speed > self._peak_speed - _SPEED_NOISE:  # braking has not started yet
                samples.clear()
            samples.append(sample)

    def _add_measurement(self, first: _SpeedSample, last: _SpeedSample) -> None:
        speed_drop = first.speed - last.speed
        if speed_drop < _MIN_SPEED_DROP:
            return
        self._measurements.append(speed_drop / (last.seconds - first.seconds))
        self.deceleration = self._nominal
        lowest = min(self._measurements)
        if lowest < _WEAK_FRACTION * self._nominal:
            self.deceleration = max(_SAFETY_FACTOR * lowest, _MIN_FRACTION * self._nominal)
            self._warn(
                "weak braking",
                f"the base has braked at {lowest:.2f} m/s², although braking={self._nominal:g}. "
                "The shield uses the lower value until the base brakes harder again",
            )
