"""Attribute a delayed failure to the steps that caused it, without replaying the environment."""

from collections.abc import Sequence
from typing import NamedTuple


class CreditStep(NamedTuple):
    """One step before a failure. All times use the same unit: seconds or steps.

    Attributes:
        time: When the step was taken.
        delay: How long the motion would continue if the agent tried to stop at this step.
        failure_unavoidable: No action at this step could have prevented a failure.
    """

    time: float
    delay: float = 0.0
    failure_unavoidable: bool = False


def find_point_of_no_return(steps: Sequence[CreditStep], failure_time: float) -> int:
    """Return the index of the first of ``steps`` at which the failure could not be prevented.

    This is the first step whose ``delay`` reaches ``failure_time``, or else the last step. If the
    failure was unavoidable in the steps directly before it, the first of those is returned.
    """
    late_indices = (
        index for index, step in enumerate(steps) if step.time + step.delay >= failure_time
    )
    index = next(late_indices, len(steps) - 1)
    while index > 0 and steps[index - 1].failure_unavoidable:
        index -= 1
    return index


def find_credit_window_start(
    steps: Sequence[CreditStep], failure_time: float, window_length: float
) -> int:
    """Return the index of the first of ``steps`` to which the failure is attributed.

    Args:
        failure_time: When the failure occurred.
        window_length: How long before the point of no return the window starts.
    """
    start_time = steps[find_point_of_no_return(steps, failure_time)].time - window_length
    return next(index for index, step in enumerate(steps) if step.time >= start_time)
