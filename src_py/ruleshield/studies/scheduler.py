"""Run jobs on an executor in dependency order, and store each result as soon as it arrives."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ruleshield.file_io import write_bytes, write_text
from ruleshield.studies.executors import Executor, ExecutorSettings, create_executor
from ruleshield.studies.jobs import Job, JobResults, JobStore, SerializedOutput, execute_job
from ruleshield.studies.progress import StudyProgress

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3  # for a job whose worker dies
_CAPACITY_POLL_INTERVAL = 5.0  # seconds; a cluster can grow while jobs run


def run_jobs(jobs: Sequence[Job], output_directory: Path, settings: ExecutorSettings) -> JobResults:
    """Run those of ``jobs`` that have no result in ``output_directory``.

    Args:
        jobs: In order of priority. Each job's dependency must be among them.
        output_directory: The study's directory.
        settings: Selects the executor, which is started only if some job has to run.
    """
    store = JobStore(output_directory)
    store.create_directories()
    errors: dict[str, str] = {}
    pending_jobs = [job for job in jobs if not store.get_result_path(job.name).exists()]
    if pending_jobs:
        with (
            closing(create_executor(settings)) as executor,
            closing(StudyProgress(pending_jobs, executor.get_capacity)) as progress,
        ):
            errors = _Scheduler(pending_jobs, store, executor, progress).run()
    stored_results = store.read_results()
    results = {job.name: stored_results[job.name] for job in jobs if job.name not in errors}
    return JobResults(results, errors, list(stored_results.values()))


class _Scheduler:
    def __init__(
        self, jobs: list[Job], store: JobStore, executor: Executor, progress: StudyProgress
    ) -> None:
        self._store = store
        self._executor = executor
        self._progress = progress
        self._queue = OrderedDict((job.name, job) for job in jobs)
        self._running: dict[Future, Job] = {}
        self._unfinished_names = {job.name for job in jobs}  # queued or running
        self._lost_worker_counts: Counter[str] = Counter()
        self._errors: dict[str, str] = {}
        self._read_state = lru_cache(maxsize=2)(Path.read_bytes)

    def run(self) -> dict[str, str]:
        """Run all jobs, and return the error message of each failed one by name."""
        while self._unfinished_names:
            self._submit_ready_jobs()
            completed, _ = wait(self._running, _CAPACITY_POLL_INTERVAL, FIRST_COMPLETED)
            for future in completed:
                job = self._running.pop(future)
                if error := future.exception():
                    self._handle_lost_worker(job, error)
                else:
                    self._store_output(job, future.result())
        return self._errors

    def _submit_ready_jobs(self) -> None:
        idle_count = max(self._executor.get_capacity() - len(self._running), 0)
        ready_jobs = (
            job for job in self._queue.values() if job.dependency not in self._unfinished_names
        )
        for job in list(islice(ready_jobs, idle_count)):
            del self._queue[job.name]
            self._submit_job(job)

    def _submit_job(self, job: Job) -> None:
        state_path = self._store.get_state_path(job.dependency)
        if job.dependency in self._errors:
            self._finish_job(job, f"its dependency {job.dependency} failed")
        elif job.dependency and not state_path.exists():
            self._finish_job(job, f"{state_path} does not exist")
        else:
            state = self._read_state(state_path) if job.dependency else b""
            self._progress.record_start(job)
            self._running[self._executor.submit(execute_job, job, state)] = job

    def _handle_lost_worker(self, job: Job, error: BaseException) -> None:
        self._lost_worker_counts[job.name] += 1
        if self._lost_worker_counts[job.name] >= MAX_ATTEMPTS:
            self._finish_job(job, f"it lost {MAX_ATTEMPTS} workers: {error}")
            return
        logger.warning("%s lost its worker; retrying", job.name)
        self._queue[job.name] = job
        self._queue.move_to_end(job.name, last=False)

    def _store_output(self, job: Job, output: SerializedOutput) -> None:
        self._progress.record_duration(job)
        # The result file marks the job as done, so it is written after the state.
        if output.state:
            write_bytes(self._store.get_state_path(job.name), output.state)
        if not output.error:
            write_text(self._store.get_result_path(job.name), output.result)
            if job.consumes_state:
                self._store.get_state_path(job.dependency).unlink()
        self._finish_job(job, output.error)

    def _finish_job(self, job: Job, error: str) -> None:
        self._unfinished_names.remove(job.name)
        if error:
            self._errors[job.name] = error
            if job.dependency not in self._errors:  # log only the root cause
                logger.error("%s failed: %s", job.name, error)
        self._progress.record_finish(job)
