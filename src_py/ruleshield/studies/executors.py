"""Executors that run jobs on local processes or on a Ray cluster. Workers need no shared disk."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Thread
from typing import Any, Protocol

from ruleshield.config import declare_setting
from ruleshield.errors import RuleshieldError
from ruleshield.extras import import_optional

_PARENT_POLL_INTERVAL = 0.2  # seconds
_WORKER_EXIT_TIMEOUT = 5.0  # seconds
_CONNECT_TIMEOUT = 5.0  # seconds
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # loky restarts a worker that has grown by this many bytes, but replay buffers are that large.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}

#: Takes a job and the serialised state of its dependency.
WorkerFunction = Callable[[Any, bytes], Any]


@dataclass(frozen=True)
class ExecutorSettings:
    workers: int = declare_setting(
        0, "The number of concurrent jobs; 0 is one for each core.", low=0, high=1e5
    )
    ray: str = declare_setting("", "Run the jobs on the Ray cluster at this HOST:PORT, or at auto.")


class Executor(Protocol):
    """Runs function calls in other processes."""

    def get_capacity(self) -> int:
        """Return the number of calls that can run concurrently."""

    def submit(self, function: WorkerFunction, job: Any, state: bytes) -> Future:
        """Start ``function(job, state)``. The caller must stay within ``get_capacity()``.

        ``function`` must catch its own exceptions, so that a failed future means a lost worker.
        """

    def close(self) -> None:
        """Terminate all running calls, without waiting for them to finish."""


def create_executor(settings: ExecutorSettings) -> Executor:
    """Return a Ray executor if ``settings.ray`` is set, and otherwise a local one."""
    if settings.ray:
        return RayExecutor(settings.ray, settings.workers)
    return LocalExecutor(settings.workers)


class LocalExecutor:
    """Runs calls on loky worker processes, which are started on demand and reused.

    The death of a worker breaks its whole loky pool, so each worker has a pool of its own.

    Args:
        worker_count: The maximum number of workers, or 0 for one on each available core.
    """

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count or len(os.sched_getaffinity(0))
        self._latest_futures: dict[_LocalWorker, Future] = {}

    def get_capacity(self) -> int:
        return self._worker_count

    def submit(self, function: WorkerFunction, job: Any, state: bytes) -> Future:
        while True:
            worker = self._find_idle_worker() or _LocalWorker()
            try:
                future = self._latest_futures[worker] = worker.submit(function, job, state)
            except BrokenExecutor:  # it has died since its previous call started
                del self._latest_futures[worker]
                worker.terminate()
            else:
                return future

    def close(self) -> None:
        for worker in self._latest_futures:
            worker.terminate()

    def _find_idle_worker(self) -> "_LocalWorker | None":
        idle_workers = (worker for worker, future in self._latest_futures.items() if future.done())
        return next(idle_workers, None)


class _LocalWorker:
    """A loky pool of one process."""

    def __init__(self) -> None:
        from loky import ProcessPoolExecutor  # only a study with pending jobs needs it

        self._pool = ProcessPoolExecutor(
            max_workers=1,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=_WORKER_ENVIRONMENT,
        )
        # loky has no public interface for these steps. It would hold the write end of the result
        # pipe open, and so block forever on a worker that is killed partway through a reply.
        self._pool._adjust_process_count()
        self._pool._result_queue._writer.close()
        [self._process] = self._pool._processes.values()

    def submit(self, function: WorkerFunction, job: Any, state: bytes) -> Future:
        """Start a call. If the process dies, the future's error gives its exit status."""
        future: Future = Future()
        pool_future = self._pool.submit(function, job, state)
        pool_future.add_done_callback(partial(self._forward_outcome, future))
        return future

    def terminate(self) -> None:
        self._pool.shutdown(wait=True, kill_workers=True)

    def _forward_outcome(self, future: Future, pool_future: Future) -> None:
        error = pool_future.exception()
        if isinstance(error, BrokenExecutor):
            self._process.join(_WORKER_EXIT_TIMEOUT)
            error = RuleshieldError(f"the worker exited with status {self._process.exitcode}")
        if error:
            future.set_exception(error)
        else:
            future.set_result(pool_future.result())


def _initialize_worker(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent process, and exit when that process no longer exists."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL)
    os._exit(1)


class RayExecutor:
    """Runs each call as a Ray task with one CPU. A state is transferred to each node only once.

    Args:
        address: ``HOST:PORT`` of the cluster, or ``auto``.
        worker_count: The maximum number of tasks, or 0 for the cluster's current CPU count.
    """

    def __init__(self, address: str, worker_count: int) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray = import_optional("ray", "--ray")
        try:
            if address != "auto":  # ray.init would retry for many minutes
                host, _, port = address.removeprefix("ray://").rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT).close()
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except ValueError:
            raise RuleshieldError(f"ray must be HOST:PORT or auto, got {address!r}") from None
        except (OSError, OverflowError) as error:
            raise RuleshieldError(f"no Ray cluster is reachable at {address}: {error}") from None
        self._ray = ray
        self._worker_count = worker_count
        self._put_object = lru_cache(maxsize=8)(ray.put)
        self._make_remote = lru_cache(ray.remote(num_cpus=1, max_retries=0))

    def get_capacity(self) -> int:
        return self._worker_count or max(int(self._ray.cluster_resources().get("CPU", 0)), 1)

    def submit(self, function: WorkerFunction, job: Any, state: bytes) -> Future:
        return self._make_remote(function).remote(job, self._put_object(state)).future()

    def close(self) -> None:
        self._ray.shutdown()
