"""``ruleshield induce``. The learned program goes to stdout; everything else goes to stderr."""

import argparse
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.learner import MAX_STALLED_CANDIDATES, Learner, LearningResult
from ruleshield.ilp.popper.task import PopperTask
from ruleshield.logic.formatter import format_clause
from ruleshield.logic.terms import format_indicator

# The watchdog ends the process after WATCHDOG_FACTOR * timeout + GRACE_SECONDS.
WATCHDOG_FACTOR = 1.1
GRACE_SECONDS = 3.0


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument(
        "task", type=Path, metavar="TASK_DIR", help="a directory with bk.pl, exs.pl and bias.pl"
    )
    parser.add_argument(
        "--noisy", action="store_true", help="minimise the program's size plus its errors"
    )
    parser.add_argument(
        "--timeout", type=float, default=600.0, metavar="S", help="in seconds (default: 600)"
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=1.0,
        metavar="X",
        help="multiply the number of candidates tried without improvement by X",
    )
    parser.add_argument(
        "--seeded", action="store_true", help="start each search from an example's bottom clause"
    )


def run_command(arguments: argparse.Namespace) -> None:
    """Learn a program for the task in ``arguments.task``, and print it."""
    for option in ("timeout", "patience"):
        value = getattr(arguments, option)
        if not value > 0:  # also rejects NaN
            raise RuleshieldError(f"--{option} must be above 0, not {value}")
    deadline = time.monotonic() + arguments.timeout
    watchdog_seconds = WATCHDOG_FACTOR * arguments.timeout + GRACE_SECONDS
    task = learner = None  # the watchdog's callback reads their latest values
    with _start_watchdog(watchdog_seconds, lambda: _print_partial_result(task, learner)):
        task = PopperTask(arguments.task)
        _warn_undefined_predicates(task)
        learner = Learner(task.bias, task.background, arguments.noisy, arguments.seeded)
        learner.examples = task.examples
        max_stalled_candidates = MAX_STALLED_CANDIDATES * arguments.patience
        result = learner.learn(
            seconds=deadline - time.monotonic(), max_stalled_candidates=max_stalled_candidates
        )
        result = task.recount_with_prolog(result)
    _print_result(result, list(_iter_notes(task, result, arguments.noisy)))


@contextmanager
def _start_watchdog(timeout_seconds: float, on_timeout: Callable[[], int]) -> Iterator[None]:
    """Exit with the status that ``on_timeout`` returns if the block exceeds ``timeout_seconds``.

    Calls into Prolog and clingo cannot be interrupted, so only ending the process stops them.
    """
    finished = threading.Event()

    def exit_after_timeout() -> None:
        if not finished.wait(min(timeout_seconds, threading.TIMEOUT_MAX)):
            exit_status = 1
            try:
                exit_status = on_timeout()
            finally:
                os._exit(exit_status)

    thread = threading.Thread(target=exit_after_timeout, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _warn_undefined_predicates(task: PopperTask) -> None:
    if indicators := ", ".join(map(format_indicator, task.undefined_predicates)):
        note = f"bk.pl does not define {indicators}: a body_pred with no facts is always false"
        print(f"note: {note}", file=sys.stderr, flush=True)


def _print_partial_result(task: PopperTask | None, learner: Learner | None) -> int:
    """Print the best program so far, and return the exit status."""
    if task is None or learner is None:
        advice = "raise --timeout, or look for a directive or bias rule that does not terminate"
        print(f"error: timed out while loading the task; {advice}", file=sys.stderr, flush=True)
        return 1
    running_predicate = task.prolog and task.prolog.active_predicate
    location = "a long step"
    if running_predicate:
        location = f"a call of {format_indicator(running_predicate)}"
    _print_result(
        learner.best_result, [f"timed out in {location}; this is the best program so far"]
    )
    return 0


def _print_result(result: LearningResult, notes: list[str]) -> None:
    for clause in result.clauses:
        print(format_clause(clause), flush=True)
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    print(
        f"tp={result.true_positives} fn={result.false_negatives} tn={result.true_negatives} "
        f"fp={result.false_positives} size={result.size}",
        file=sys.stderr,
    )


def _iter_notes(task: PopperTask, result: LearningResult, is_noisy: bool) -> Iterator[str]:
    if task.prolog:
        for predicate, answer_count in task.prolog.answer_counts.items():
            if not answer_count:
                indicator = format_indicator(predicate)
                yield f"{indicator} has no facts for these examples: every call of it failed"
        for predicate, problem in task.prolog.query_errors.items():
            yield f"some calls of {format_indicator(predicate)} were left out: {problem}"
    if result.budget_exhausted:
        yield "timed out; this is the best program so far"
    elif result.false_negatives and not is_noisy:
        yield "found no program for every positive example; try --noisy, or a wider bias"
