"""The steps of a replay, and the times at which reports show them."""

from typing import NamedTuple

from ruleshield.robot.decision import Decision
from ruleshield.robot.events import SECOND, Event


class ReplayStep(NamedTuple):
    """One input of the shield. All times are in nanoseconds.

    Attributes:
        event: The input.
        time: The time on the robot's clock.
        steady_time: The time on the steady clock.
        receive_time: The time at which the recorder received the message.
        recorded_decision: The shield node's decision on ``event``, if the bag has one.
    """

    event: Event
    time: int
    steady_time: int
    receive_time: int
    recorded_decision: Decision | None = None


class ReplayTime(NamedTuple):
    """The time of a step in reports. The field names are JSON keys.

    Attributes:
        time: Seconds since the start of the replay, on the robot's clock.
        offset: Seconds since the bag's first message, on the recorder's clock.
    """

    time: float
    offset: float


class ReplayClock:
    """Measures elapsed time on the robot's clock, ignoring backward jumps.

    Args:
        bag_start_time: The bag's first receive time, in nanoseconds.
    """

    def __init__(self, bag_start_time: int) -> None:
        self._bag_start_time = bag_start_time
        self._elapsed_ns = 0
        self._last_time = 0

    @property
    def elapsed_seconds(self) -> float:
        return self._elapsed_ns / SECOND

    def advance_to(self, time: int) -> None:
        """Advance to ``time``, in nanoseconds on the robot's clock."""
        if time > self._last_time > 0:  # a simulated clock reads 0 until its first message
            self._elapsed_ns += time - self._last_time
        self._last_time = time

    def timestamp_step(self, step: ReplayStep) -> ReplayTime:
        """Advance to ``step``, and return its time rounded to milliseconds."""
        self.advance_to(step.time)
        offset_seconds = (step.receive_time - self._bag_start_time) / SECOND
        return ReplayTime(round(self.elapsed_seconds, 3), round(offset_seconds, 3))
