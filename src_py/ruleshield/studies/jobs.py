"""Jobs, which are the unit of scheduling and of resumption, and the storage of their outputs."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, read_text
from ruleshield.training import checkpoint

RESULTS_DIRECTORY, STATES_DIRECTORY = "cells", "states"
MAX_RESULT_BYTES = 1 << 30


class JobOutput(NamedTuple):
    """The return value of a job's function.

    Attributes:
        result: A JSON-serialisable value.
        state: A state dictionary for the jobs that depend on this one.
    """

    result: Any
    state: dict[str, Any] | None = None


class Job(NamedTuple):
    """A function call, which may run on another machine.

    Attributes:
        name: Unique within the study. It names the stored files, so it must be stable.
        function: A module-level function.
        arguments: Its positional arguments, which must be picklable.
        dependency: The name of a job whose state is appended to ``arguments``. That state may be
            shared with other jobs, so ``function`` must not modify it.
        consumes_state: Delete the dependency's state once this job has succeeded.
    """

    name: str
    function: Callable[..., JobOutput]
    arguments: tuple[Any, ...]
    dependency: str = ""
    consumes_state: bool = False


class SerializedOutput(NamedTuple):
    """A worker's reply: a ``JobOutput`` as JSON and checkpoint bytes, or an error message."""

    result: str = ""
    state: bytes = b""
    error: str = ""


class JobResults(NamedTuple):
    """The outcome of a list of jobs.

    Attributes:
        results: The result of each successful job by name, in the order of the jobs.
        errors: The error message of each failed job by name.
        stored_results: Every result in the directory, including those of jobs not in the list.
    """

    results: dict[str, Any]
    errors: dict[str, str]
    stored_results: list[Any]

    def raise_for_errors(self) -> None:
        """Raise RuleshieldError if any job failed."""
        if not self.errors:
            return
        name, error = next(iter(self.errors.items()))
        job_count = len(self.errors) + len(self.results)
        raise RuleshieldError(
            f"{len(self.errors)} of {job_count} jobs failed; repeat the command to retry them. "
            f"The first was {name}: {error}"
        )


class JobStore:
    """The result files and state files of the jobs in a study's ``output_directory``."""

    def __init__(self, output_directory: Path) -> None:
        self._results_directory = output_directory / RESULTS_DIRECTORY
        self._states_directory = output_directory / STATES_DIRECTORY

    def create_directories(self) -> None:
        make_directory(self._results_directory)
        make_directory(self._states_directory)

    def get_result_path(self, job_name: str) -> Path:
        return self._results_directory / f"{quote(job_name, safe='')}.json"

    def get_state_path(self, job_name: str) -> Path:
        return self._states_directory / f"{quote(job_name, safe='')}.npz"

    def list_result_paths(self) -> list[Path]:
        return sorted(self._results_directory.glob("*.json"))

    def read_results(self) -> dict[str, Any]:
        """Return every stored result by job name, in the order of the file names."""
        return {unquote(path.stem): read_result(path) for path in self.list_result_paths()}


def read_result(path: Path) -> Any:
    """Return the job result in ``path``, or raise RuleshieldError if it is not valid JSON."""
    try:
        return json.loads(read_text(path, MAX_RESULT_BYTES))
    except ValueError:
        raise RuleshieldError(f"{path} is damaged; delete it to run its job again") from None


def execute_job(job: Job, dependency_state: bytes) -> SerializedOutput:
    """Run ``job`` on a worker. An exception is returned as an error message.

    Args:
        dependency_state: The contents of the state file of ``job.dependency``, if it has one.
    """
    try:
        arguments = job.arguments
        if job.dependency:
            arguments = (*arguments, _deserialize_state_cached(dependency_state))
        output = job.function(*arguments)
        state = checkpoint.serialize_state(output.state) if output.state else b""
        return SerializedOutput(json.dumps(output.result), state)
    except RuleshieldError as error:
        return SerializedOutput(error=str(error))
    except Exception as error:  # a custom domain can raise any type
        return SerializedOutput(error=f"{type(error).__name__}: {error}")


@lru_cache(maxsize=1)  # consecutive jobs usually have the same dependency
def _deserialize_state_cached(data: bytes) -> dict[str, Any]:
    return checkpoint.deserialize_state(data)
