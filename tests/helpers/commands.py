"""Run ruleshield in subprocesses, and compare the results of runs."""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

from ruleshield.training.run_directory import load_run_state

RULESHIELD_COMMAND = [sys.executable, "-m", "ruleshield"]
POLL_INTERVAL_SECONDS = 0.02


@contextmanager
def start_process(command, **options):
    """Start ``command`` with stdout and stderr in one pipe, and kill the process on exit."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    """Return the output of ``process`` up to and including the first line with ``text``."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"no '{text}' in:\n{''.join(lines)}")


def wait_until(condition, timeout=60):
    """Poll ``condition`` until it is true, and fail after ``timeout`` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(POLL_INTERVAL_SECONDS)


def assert_same_run(first_directory, second_directory):
    """Assert that two runs have equal episodes, rules and agent state, including RNG state."""
    for name in ("episodes.csv", "rules.pl"):
        assert (first_directory / name).read_text() == (second_directory / name).read_text()
    first_state = load_run_state(first_directory)["training"]["agent"]
    second_state = load_run_state(second_directory)["training"]["agent"]
    np.testing.assert_equal(first_state, second_state)
