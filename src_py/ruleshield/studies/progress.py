"""The progress display of a study, with an estimate of the remaining time."""

import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from ruleshield.studies.jobs import Job, JobOutput

if TYPE_CHECKING:
    from rich.progress import Progress

logger = logging.getLogger(__name__)

_ESTIMATE_INTERVAL = 5.0  # seconds


class _JobGroup(NamedTuple):
    """Jobs that are expected to have similar durations."""

    function: Callable[..., JobOutput]
    shared_dependency: str


class StudyProgress:
    """Shows a progress bar if stdout is a terminal, and otherwise logs a line every few seconds.

    Args:
        jobs: The jobs that will run.
        get_capacity: Returns the number of jobs that can run concurrently.
    """

    def __init__(self, jobs: Sequence[Job], get_capacity: Callable[[], int]) -> None:
        self._get_capacity = get_capacity
        self._total_count = len(jobs)
        self._finished_count = 0
        self._unfinished_counts = Counter(map(_get_group, jobs))
        self._start_times: dict[str, float] = {}
        self._durations: dict[_JobGroup, list[float]] = defaultdict(list)
        self._last_estimate_time = time.monotonic()
        is_interactive = sys.stdout.isatty() and logger.isEnabledFor(logging.INFO)
        self._bar = _start_progress_bar(len(jobs)) if is_interactive else None

    def record_start(self, job: Job) -> None:
        self._start_times[job.name] = time.monotonic()

    def record_duration(self, job: Job) -> None:
        """Add the time since ``record_start(job)`` to the samples of the estimate."""
        self._durations[_get_group(job)].append(time.monotonic() - self._start_times[job.name])

    def record_finish(self, job: Job) -> None:
        """Count ``job`` as finished, whether it succeeded, failed or was skipped."""
        self._finished_count += 1
        self._unfinished_counts[_get_group(job)] -= 1
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])
        is_due = time.monotonic() - self._last_estimate_time > _ESTIMATE_INTERVAL
        if is_due and self._durations and self._finished_count < self._total_count:
            self._show_estimate()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _show_estimate(self) -> None:
        estimate = f"{self._format_remaining_time()} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=estimate)
        else:
            logger.info(f"{self._finished_count:,} of {self._total_count:,} jobs, {estimate}")
        self._last_estimate_time = time.monotonic()

    def _format_remaining_time(self) -> str:
        """A group without samples uses those of another group with the same function."""
        group_means = {group: fmean(samples) for group, samples in self._durations.items()}
        function_means = {group.function: mean for group, mean in group_means.items()}
        group_totals = [
            count * group_means.get(group, function_means.get(group.function, 0.0))
            for group, count in self._unfinished_counts.items()
            if count
        ]
        concurrency = min(self._get_capacity(), self._total_count - self._finished_count)
        remaining_time = timedelta(seconds=round(sum(group_totals) / concurrency))
        qualifier = "about" if all(group_totals) else "at least"
        return f"{qualifier} {remaining_time}"


def _get_group(job: Job) -> _JobGroup:
    return _JobGroup(job.function, "" if job.consumes_state else job.dependency)


def _start_progress_bar(job_count: int) -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = BarColumn(), MofNCompleteColumn(), "jobs", TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, transient=True, refresh_per_second=2, redirect_stderr=False)
    bar.add_task("", total=job_count)
    bar.start()
    return bar
