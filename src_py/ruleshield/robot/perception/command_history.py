"""The commands that were sent to the base, integrated over time."""

import cmath
import math
from collections import deque
from typing import NamedTuple

from ruleshield.robot.events import SECOND, STOP, Command, scale_command
from ruleshield.robot.perception.transforms import PlanarPose

_MAX_ENTRIES = 1024
_MAX_CACHED_INTEGRALS = 16


class CommandIntegral(NamedTuple):
    """The integral of all commands up to some time.

    Attributes:
        pose: Dead-reckoned pose of the base, in an arbitrary fixed frame.
        distance: Length of the path of the base's origin, in metres.
        rotation: Sum of the absolute rotations, in radians.
    """

    pose: PlanarPose
    distance: float
    rotation: float


class _Entry(NamedTuple):
    time: int
    command: Command
    integral: CommandIntegral
    momentum: Command  # the velocity that the base may still have from the earlier commands


_START = CommandIntegral(PlanarPose(0j, 1 + 0j), 0.0, 0.0)


class CommandHistory:
    """Predicts the motion of a base that follows each command exactly, from when it is sent.

    Args:
        deceleration: The least at which the base slows down, in m/s², for ``get_momentum``.
    """

    def __init__(self, deceleration: float) -> None:
        self._deceleration = deceleration
        self._integral_cache: dict[int, CommandIntegral] = {}
        self._entries: deque[_Entry] = deque([_Entry(0, STOP, _START, STOP)], maxlen=_MAX_ENTRIES)

    def append(self, time: int, command: Command) -> None:
        """Record that ``command`` was sent at ``time``. A non-finite one counts as a stop."""
        if not math.isfinite(sum(command)):
            command = STOP
        latest = self._entries[-1]
        if time < latest.time:  # the clock was reset
            self._entries.clear()
            self._entries.append(_Entry(time, command, latest.integral, STOP))
            self._integral_cache.clear()
        elif command != latest.command:
            integral, momentum = self.get_integral(time), self.get_momentum(time)
            self._entries.append(_Entry(time, command, integral, momentum))
            self._integral_cache.clear()

    def get_integral(self, time: int) -> CommandIntegral:
        """Return the integral of the commands up to ``time``, in nanoseconds."""
        if time not in self._integral_cache:  # one decision asks for the same few times repeatedly
            if len(self._integral_cache) >= _MAX_CACHED_INTEGRALS:
                self._integral_cache.clear()
            entry = self._find_entry(time)
            duration = max(time - entry.time, 0) / SECOND
            self._integral_cache[time] = _integrate_command(entry, duration)
        return self._integral_cache[time]

    def get_momentum(self, time: int) -> Command:
        """Return the command at ``time`` or, if that is faster, an earlier one as it decays."""
        entry = self._find_entry(time)
        initial_speed = math.hypot(entry.momentum.vx, entry.momentum.vy)
        speed = initial_speed - self._deceleration * max(time - entry.time, 0) / SECOND
        if speed <= math.hypot(entry.command.vx, entry.command.vy):
            return entry.command
        return scale_command(entry.momentum, speed / initial_speed)

    def is_constant_since(self, time: int, command: Command) -> bool:
        """Return whether the base has received only ``command``, or only stops, since ``time``."""
        latest = self._entries[-1]
        return latest.time <= time and latest.command in (command, STOP)

    def get_latest_motion(self) -> tuple[Command, int | None]:
        """Return the latest command other than a stop, and the time at which a stop replaced it.

        The time is None while the command is in force. The command is a stop if there is none.
        """
        end_time = None
        for entry in reversed(self._entries):
            if entry.command != STOP:
                return entry.command, end_time
            end_time = entry.time
        return STOP, end_time

    def _find_entry(self, time: int) -> _Entry:
        """Return the entry that is in force at ``time``, or else the oldest."""
        for entry in reversed(self._entries):
            if entry.time <= time:
                return entry
        return self._entries[0]


def _integrate_command(entry: _Entry, duration: float) -> CommandIntegral:
    if entry.command == STOP:
        return entry.integral
    (position, heading), distance, rotation = entry.integral
    velocity = complex(entry.command.vx, entry.command.vy)
    half_angle = entry.command.wz * duration / 2
    chord_ratio = math.sin(half_angle) / half_angle if half_angle else 1.0
    chord = velocity * cmath.rect(duration * chord_ratio, half_angle)
    pose = PlanarPose(position + heading * chord, heading * cmath.rect(1, 2 * half_angle))
    return CommandIntegral(
        pose, distance + abs(velocity) * duration, rotation + abs(2 * half_angle)
    )
