"""The shield's invariant: the robot can stop within space that it has observed to be free.

No rule file affects these limits. Lengths along a path are in metres of ``get_sweep_speed``.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ruleshield.robot.decision import Cause, Reason
from ruleshield.robot.events import SECOND, ClockReading, Command
from ruleshield.robot.footprint import (
    get_contact_time,
    get_rim_speed,
    get_sweep_speed,
    predict_path,
)
from ruleshield.robot.perception.free_space import SECTOR_COUNT, FreeSpace
from ruleshield.robot.perception.object_layer import OBSTACLE
from ruleshield.robot.perception.ranging import NO_ECHO_ADVICE
from ruleshield.robot.perception.self_filter import format_mask_advice
from ruleshield.robot.perception.transforms import PlanarPose, transform_points
from ruleshield.robot.perception.world_model import SensorState, WorldModel
from ruleshield.robot.settings import VelocitySettings

_STOP_MARGIN = 0.03  # metres of path that remain before the padded footprint touches an obstacle
_MIN_HOLD_TIME = 0.05  # seconds until the next decision, at least
_MIN_EXCESS_SPEED = 0.1  # m/s above a command, at which the base does not yet follow its curve
_MIN_TURN_RATE_CHANGE = 0.1  # rad/s
#: Fractions of a change of turn rate. Above 1 is for the curve tightening as the base slows.
_SWERVE_FRACTIONS = (0.25, 0.5, 1.0, 2.0)
_SAMPLE_SPACING = 0.05  # metres between the checks for free space along a path
_PROBE_OFFSETS = np.exp(1j * np.arcsin([-0.8, -0.4, 0.0, 0.4, 0.8]))  # on a unit circle
_MAX_LOOKAHEAD = 30.0  # metres
_NEAR_FIELD = 0.5  # metres of path, in which space out of every field of view is tolerated
_WINDOW_SECTORS = 7  # that make up the view in the direction of travel
_CENTRAL_SECTOR_BITS = 0b0011100  # the middle three of them

_UNOBSERVED = Reason(
    Cause.BLIND, f"the path is unknown, or out of the sensors' view. {NO_ECHO_ADVICE}"
)
_OUT_OF_RANGE = Reason(
    Cause.STOPPING_DISTANCE, "the robot could not stop within the space that the sensors observe"
)
_OBSTACLE_DETAIL = "the robot could not stop before an obstacle"


class SpeedLimit(NamedTuple):
    """The largest allowed ``scale`` of a command, and the ``reason`` if that is below 1."""

    scale: float
    reason: Reason


class _Delay(NamedTuple):
    """The motion between a reading and the moment at which a new command can act.

    Attributes:
        duration: Seconds from the reading until the command after this one acts.
        hold_time: The part of ``duration`` for which the new command acts.
        start_pose: Dead-reckoned pose at the reading.
        end_pose: That when the commands already sent have been executed.
        length: Path length between the two.
        is_steady: Those commands were all stops, or all equal to the new one.
    """

    duration: float
    hold_time: float
    start_pose: PlanarPose
    end_pose: PlanarPose
    length: float
    is_steady: bool


class StoppingDistanceLimiter:
    """Computes speed limits from the obstacles and the free space. It has no state."""

    def __init__(self, settings: VelocitySettings, world: WorldModel) -> None:
        self._settings = settings
        self._world = world
        self._footprint = world.footprint
        self._outline = world.footprint.get_outline()

    def limit_by_obstacles(
        self, command: Command, now: ClockReading, margin: float
    ) -> SpeedLimit | None:
        """Return the limit for a stop ``margin`` metres further from obstacles than is required."""
        speed = get_sweep_speed(command, self._footprint)
        limits = [
            self._limit_by_sensor(sensor, command, speed, now, margin + _STOP_MARGIN)
            for sensor in self._world.sensors.values()
            if sensor.layer and speed
        ]
        return min(filter(None, limits), default=None)

    def check_swerve(self, command: Command, now: ClockReading) -> Reason | None:
        """Return a reason to stop if ``command`` would steer a faster base into an obstacle.

        A base turns at once but brakes slowly. So after a slower command on another curve, it
        follows neither curve, but one between them with its present speed.
        """
        if self._world.command_history.get_momentum(now.time) == command:
            return None
        current = self._world.estimate_velocity(now.time)
        speed, commanded_speed = math.hypot(*current[:2]), math.hypot(*command[:2])
        if speed < commanded_speed + _MIN_EXCESS_SPEED:
            return None
        turn_rate_change = command.wz - current.wz * commanded_speed / speed
        if abs(turn_rate_change) < _MIN_TURN_RATE_CHANGE:
            return None
        for fraction in _SWERVE_FRACTIONS:
            swerve = current._replace(wz=current.wz + fraction * (command.wz - current.wz))
            if limit := self.limit_by_obstacles(swerve, now, margin=0.0):
                return limit.reason
        return None

    def limit_by_free_space(
        self, command: Command, now: ClockReading, was_blind: bool
    ) -> SpeedLimit | None:
        """Return the limit for a stop within observed space, which is at least ``blind_speed``.

        Args:
            was_blind: The previous command was limited as blind. Release then needs a wider view.
        """
        blind_speed, sensors = self._settings.blind_speed, self._world.ranging_sensors
        travel_speed = math.hypot(command.vx, command.vy)
        for sensor in sensors:
            if points := sensor.ranging.self_filter.unconfirmed_points:
                rim_speed = get_rim_speed(command, self._footprint)
                return limit_speed(blind_speed, rim_speed, _explain_unconfirmed(sensor, points))
        if view_limit := self.limit_by_view(command, was_blind):
            return view_limit
        blind_limit = self._get_blind_limit(command)
        if blind_limit is None or not travel_speed:
            return None
        delays = [self._predict_delay(sensor, command, now) for sensor in sensors]
        delay = max(delays, key=lambda each: each.duration)
        required_length = max(
            travel_speed * delay.duration, delay.length + travel_speed * delay.hold_time
        )
        required_length += travel_speed**2 / (2 * self._world.deceleration_estimator.deceleration)
        free_length = self._measure_free_length(command, required_length)
        allowed_speed = min(
            self._solve_speed(free_length, delay.duration),
            self._solve_speed(free_length - delay.length, delay.hold_time),
        )
        limit = limit_speed(allowed_speed, travel_speed, _OUT_OF_RANGE)
        return limit and max(limit, blind_limit)

    def limit_by_view(self, command: Command, was_blind: bool) -> SpeedLimit | None:
        """Return the limit of ``blind_speed`` if most of the view along ``command`` is unknown."""
        blind_limit = self._get_blind_limit(command)
        return blind_limit if blind_limit and not self._is_in_view(command, was_blind) else None

    def _get_blind_limit(self, command: Command) -> SpeedLimit | None:
        speed = max(
            math.hypot(command.vx, command.vy), abs(command.wz) * self._footprint.swing_radius
        )
        return limit_speed(self._settings.blind_speed, speed, _UNOBSERVED)

    def _limit_by_sensor(
        self, sensor: SensorState, command: Command, speed: float, now: ClockReading, margin: float
    ) -> SpeedLimit | None:
        """Check the path from both ends of the delay, since the true latency may be shorter."""
        assert sensor.layer
        delay = self._predict_delay(sensor, command, now)
        braking_length = speed**2 / (2 * self._world.deceleration_estimator.deceleration)
        reach = speed * delay.duration + delay.length + braking_length + margin
        if sensor.layer.min_gap > reach:
            return None
        points = sensor.layer.get_points_within(reach)
        paths = [(points, delay.duration)]
        if not delay.is_steady:
            paths.append(
                (transform_points(points, delay.start_pose, delay.end_pose), delay.hold_time)
            )
        limits = []
        for path_points, reaction_time in paths:
            contact_time, index = get_contact_time(self._footprint, path_points, command)
            allowed_speed = self._solve_speed(speed * contact_time - margin, reaction_time)
            point = complex(points[index])
            reason = Reason(
                Cause.STOPPING_DISTANCE, _OBSTACLE_DETAIL, OBSTACLE, point.real, point.imag
            )
            limits.append(limit_speed(allowed_speed, speed, reason))
        return min(filter(None, limits), default=None)

    def _predict_delay(self, sensor: SensorState, command: Command, now: ClockReading) -> _Delay:
        assert sensor.arrival
        latency, history = self._settings.command_latency, self._world.command_history
        start_time = min(sensor.stamp, sensor.arrival.time) - round(latency * SECOND)
        start, end = history.get_integral(start_time), history.get_integral(now.time)
        swing_length = (end.rotation - start.rotation) * self._footprint.swing_radius
        time_to_next_reading = sensor.period - (now.time - sensor.arrival.time) / SECOND
        return _Delay(
            duration=sensor.get_age(now) + latency,
            hold_time=max(time_to_next_reading, _MIN_HOLD_TIME),
            start_pose=start.pose,
            end_pose=end.pose,
            length=end.distance - start.distance + swing_length,
            is_steady=history.is_constant_since(start_time, command),
        )

    def _solve_speed(self, length: float, reaction_time: float) -> float:
        """Return the speed from which the robot stops in ``length`` metres, braking late."""
        braking = self._world.deceleration_estimator.deceleration
        speed_offset = braking * reaction_time
        return math.sqrt(speed_offset**2 + 2 * braking * max(length, 0.0)) - speed_offset

    def _is_in_view(self, command: Command, was_blind: bool) -> bool:
        """Return whether enough sectors are observed: ahead of the motion, or all round."""
        observed_bits = 0
        for sensor in self._world.ranging_sensors:
            observed_bits |= sensor.ranging.free_space.observed_bits
        if abs(command.wz) * self._footprint.swing_radius > math.hypot(command.vx, command.vy):
            return observed_bits.bit_count() >= SECTOR_COUNT // 3 + was_blind
        two_turns = observed_bits | observed_bits << SECTOR_COUNT
        bearing = math.atan2(command.vy, command.vx)
        braking_time = (
            math.hypot(command.vx, command.vy) / self._world.deceleration_estimator.deceleration
        )
        for rotation in (0.0, command.wz * braking_time / 2):  # now, and at the stop
            central_sector = round((bearing + rotation) * SECTOR_COUNT / math.tau)
            first_sector = (central_sector - _WINDOW_SECTORS // 2) % SECTOR_COUNT
            window = (two_turns >> first_sector) & ((1 << _WINDOW_SECTORS) - 1)
            is_mostly_observed = window.bit_count() > _WINDOW_SECTORS // 2 + was_blind
            if not (is_mostly_observed and window & _CENTRAL_SECTOR_BITS):
                return False
        return True

    def _measure_free_length(self, command: Command, required_length: float) -> float:
        """Return the metres of path that are observed free; inf if ``required_length`` is."""
        spaces = [sensor.ranging.free_space for sensor in self._world.ranging_sensors]
        radius = required_length + self._footprint.radius
        if any(space.min_range > radius + abs(space.origin) for space in spaces):
            return math.inf
        velocity = complex(command.vx, command.vy)
        sample_count = math.ceil(min(required_length, _MAX_LOOKAHEAD) / _SAMPLE_SPACING)
        lengths = _SAMPLE_SPACING * np.arange(1, sample_count + 1)
        times = lengths / abs(velocity)
        headings = np.exp(1j * command.wz * times)
        probes = (
            predict_path(command, times) + headings * self._get_leading_points(velocity)[:, None]
        )
        is_sample_free = _find_free_probes(probes, lengths <= _NEAR_FIELD, spaces).all(axis=0)
        if is_sample_free.all():
            return math.inf if required_length <= _MAX_LOOKAHEAD else _MAX_LOOKAHEAD
        return _SAMPLE_SPACING * int(is_sample_free.argmin())

    def _get_leading_points(self, velocity: complex) -> np.ndarray:
        """Return points across the front of the footprint, as it moves with ``velocity``."""
        direction = cmath.rect(1, cmath.phase(velocity))
        aligned = self._outline / direction
        half_widths = np.where(_PROBE_OFFSETS.imag > 0, aligned.imag.max(), -aligned.imag.min())
        forward_offsets = _PROBE_OFFSETS.real * aligned.real.max()
        return direction * (forward_offsets + 1j * _PROBE_OFFSETS.imag * half_widths)


def _find_free_probes(
    probes: np.ndarray, is_near: np.ndarray, spaces: list[FreeSpace]
) -> np.ndarray:
    """Return a mask of the ``probes`` that some sensor observes as free.

    A camera never observes the space beside its robot's front corners. So a probe that ``is_near``
    and is out of every field of view counts as free: only the obstacle memory guards it.
    """
    is_free, is_in_view = np.zeros(probes.shape, bool), np.zeros(probes.shape, bool)
    for space in spaces:
        is_free_for_sensor, is_in_sensor_view = space.classify_points(probes)
        is_free |= is_free_for_sensor
        is_in_view |= is_in_sensor_view
    return is_free | (is_near & ~is_in_view)


def limit_speed(allowed_speed: float, speed: float, reason: Reason) -> SpeedLimit | None:
    """Return the limit that lowers ``speed`` to ``allowed_speed``, or None if it is no higher."""
    return SpeedLimit(allowed_speed / speed, reason) if speed * (1 - 1e-9) > allowed_speed else None


def _explain_unconfirmed(sensor: SensorState, points: list[complex]) -> Reason:
    advice = format_mask_advice(np.array(points[:1]))
    detail = f"a return on '{sensor.topic}' is inside the footprint, and has not yet travelled "
    return Reason(Cause.BLIND, f"{detail}with the robot. {advice}")
