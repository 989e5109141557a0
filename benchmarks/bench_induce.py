"""Process CPU time of ``ruleshield induce`` against Popper. SWI-Prolog scores both programs."""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.commands import RULESHIELD_COMMAND
from benchmarks.planted_task import write_task
from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from ruleshield.file_io import read_text
from ruleshield.ilp.popper.task import MAX_FILE_BYTES
from ruleshield.logic.parser import parse_clauses
from ruleshield.logic.prolog import PrologModule

INDUCE_COMMAND = [*RULESHIELD_COMMAND, "induce"]
KILL_DELAY = 15  # seconds after a learner's own timeout
EXAMPLE_COUNTS = (10_000, 100_000)
LABEL_NOISE_RATES = (0.0, 0.05)

# A child inherits its parent's peak memory, so a small intermediate process measures the learner.
_RESOURCE_USAGE_SCRIPT = """import resource, subprocess, sys
try: subprocess.run(sys.argv[2:], timeout=float(sys.argv[1]), check=True)
except subprocess.TimeoutExpired: pass
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}")"""


class LearnerRun(NamedTuple):
    """One run of a learner.

    Attributes:
        seconds: CPU time, clipped to the timeout.
        megabytes: Peak resident memory.
        program: The last block of clauses in ``log``.
        log: Its stdout and stderr.
    """

    seconds: float
    megabytes: float
    program: str
    log: str

    @property
    def literal_count(self) -> int:
        parsed_clauses = parse_clauses(self.program, "the program")
        return sum(1 + len(parsed.clause.body) for parsed in parsed_clauses)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("induce")
    group.add_argument(
        "--popper", type=shlex.split, metavar="COMMAND", help="such as 'python popper.py'"
    )
    group.add_argument(
        "--popper-tasks", type=Path, metavar="DIR", help="tasks; noisy if their names say so"
    )
    group.add_argument("--planted-seed", type=int, default=100, metavar="S")
    group.add_argument(
        "--induce-timeout", type=float, default=60.0, metavar="S", help="for both learners"
    )


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    if arguments.popper_tasks and not arguments.popper:
        sys.exit("--popper-tasks needs --popper")
    for noise_rate in LABEL_NOISE_RATES:
        with TemporaryDirectory() as directory:
            tasks = [Path(directory, f"{count:,}") for count in EXAMPLE_COUNTS]
            for task, example_count in zip(tasks, EXAMPLE_COUNTS, strict=True):
                write_task(task, example_count, noise_rate, arguments.planted_seed)
            yield from measure_planted_tasks(tasks, noise_rate > 0, arguments)
    if arguments.popper_tasks:
        bias_paths = sorted(arguments.popper_tasks.glob("*/bias.pl"))
        yield from measure_popper_tasks([path.parent for path in bias_paths], arguments)


def measure_planted_tasks(
    tasks: list[Path], is_noisy: bool, arguments: argparse.Namespace
) -> Iterator[BenchmarkResult]:
    """Measure accuracy, time and scaling on ``tasks``, one for each of ``EXAMPLE_COUNTS``."""
    runs = []
    for task in tasks:
        name = f"induce {'noisy' if is_noisy else 'clean'} {task.name}"
        run = run_learner(INDUCE_COMMAND, task, is_noisy, arguments.induce_timeout)
        runs.append(run)
        accuracy = compute_accuracy(task / "test", run.program)
        yield check_minimum(f"{name}: test accuracy", accuracy, 0.995)
        if arguments.popper:
            peer_run = run_learner(arguments.popper, task, is_noisy, arguments.induce_timeout)
            yield check_maximum(f"{name}: seconds", run.seconds, 0.1, peer_run.seconds)
    small, large = runs
    yield check_maximum(f"{name}: megabytes", large.megabytes, 500)
    yield check_maximum(f"{name}: seconds, to those of 10,000", large.seconds, 12, small.seconds)


def measure_popper_tasks(
    tasks: list[Path], arguments: argparse.Namespace
) -> Iterator[BenchmarkResult]:
    """Compare accuracy, program size and time with Popper on its own example tasks."""
    time_pairs = []
    for task in tasks:
        name, is_noisy = f"induce {task.name}", "noisy" in task.name
        run = run_learner(INDUCE_COMMAND, task, is_noisy, arguments.induce_timeout)
        peer_run = run_learner(arguments.popper, task, is_noisy, arguments.induce_timeout)
        time_pairs.append((run.seconds, peer_run.seconds))
        accuracy = compute_accuracy(task, run.program)
        peer_accuracy = compute_accuracy(task, peer_run.program)
        print(f"{task.name}: {run.seconds:.2f} s and {peer_run.seconds:.2f} s")
        is_met = accuracy >= peer_accuracy - 0.01
        yield BenchmarkResult(
            f"{name}: accuracy", accuracy, peer_accuracy, None, ">= peer - 0.01", is_met
        )
        peer_reports_no_errors = re.search(r"FN:0 TN:\d+ FP:0", peer_run.log)
        if peer_run.program and (peer_accuracy == 1 or not peer_reports_no_errors):
            yield check_maximum(f"{name}: literals", run.literal_count, 1, peer_run.literal_count)
        else:
            print(f"{task.name}: sizes are not compared, as Popper's program is absent or wrong")
    mean_time, peer_mean_time = map(geometric_mean, zip(*time_pairs, strict=True))
    name = "induce Popper's tasks: seconds, geometric mean"
    yield check_maximum(name, mean_time, 0.5, peer_mean_time)


def run_learner(command: list[str], task: Path, is_noisy: bool, timeout: float) -> LearnerRun:
    """Run ``command`` on the directory ``task``, with a ``timeout`` in seconds."""
    command = [*command, str(task), "--timeout", str(timeout)]
    if is_noisy:
        command.append("--noisy")
    wrapper = [sys.executable, "-c", _RESOURCE_USAGE_SCRIPT, str(timeout + KILL_DELAY)]
    process = subprocess.run(
        [*wrapper, *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if process.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{process.stdout}")
    log, _, usage_line = process.stdout.rstrip().rpartition("\n")
    seconds, megabytes = map(float, usage_line.split())
    clause_blocks = re.findall(r"(?:^.*:-.*\.\n)+", log, re.MULTILINE) or [""]
    program = re.sub(r"^[\d.]+s ", "", clause_blocks[-1], flags=re.MULTILINE)  # log timestamps
    return LearnerRun(min(seconds, timeout), megabytes, program, log)


def compute_accuracy(task: Path, program: str) -> float:
    """Return the fraction of the examples in ``task`` that ``program`` classifies correctly."""
    with PrologModule() as module:
        module.query("multifile(pos/1), multifile(neg/1)")
        for path in (task / "bk.pl", task / "exs.pl"):
            module.consult(re.sub(r"\A#.*", "", read_text(path, MAX_FILE_BYTES)), str(path))
        module.consult(program)
        [counts] = module.query(
            "aggregate_all(count, (pos(_) ; neg(_)), Total), "
            "aggregate_all(count, (pos(_P), once(_P) ; neg(_N), \\+ _N), Correct)"
        )
    return counts["Correct"] / counts["Total"]
