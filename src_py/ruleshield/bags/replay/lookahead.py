"""Read ahead of the shield, to find the steps that precede a failure."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ruleshield.bags.replay.steps import ReplayStep
from ruleshield.robot.events import SECOND, Contact

_MAX_BATCH_STEPS = 2000  # bounds memory if the robot's clock is stopped


@dataclass
class StepBatch:
    """About one second of steps. Decoding and evaluating in batches is faster than alternating.

    Attributes:
        steps: In replay order.
        is_restart: The shield restarts before the first step.
        failure_window_start: The time (ns) from which steps may be within the horizon of a failure.
    """

    steps: list[ReplayStep] = field(default_factory=list)
    is_restart: bool = False
    failure_window_start: int = 2**63


def batch_steps(steps: Iterable[ReplayStep | None], horizon_seconds: float) -> Iterator[StepBatch]:
    """Group ``steps`` into batches, reading at least ``horizon_seconds`` ahead for failures.

    A None in ``steps`` is a restart of the shield.
    """
    horizon_ns = round(horizon_seconds * SECOND)
    batch = StepBatch()
    batch_start_time = 0
    pending_batches = deque([batch])
    for step in steps:
        if (
            step is None
            or abs(step.time - batch_start_time) >= SECOND
            or len(batch.steps) >= _MAX_BATCH_STEPS
        ):
            batch = StepBatch(is_restart=step is None)
            pending_batches.append(batch)
            if len(pending_batches) > horizon_seconds + 1:
                yield pending_batches.popleft()
            if step is None:
                continue
            batch_start_time = step.time
        batch.steps.append(step)
        if type(step.event) is Contact and step.event.active:
            window_start = step.time - horizon_ns
            for pending in pending_batches:
                pending.failure_window_start = min(pending.failure_window_start, window_start)
    yield from pending_batches
