"""Record ``shield_sim`` unshielded, learn rules from the bag, and drive other worlds with them.

The recording uses ``report_only``, and the baseline has no shield, so both pass every command. The
shielded drives have the learned rules and also the shield's built-in limits, such as the stopping
distance, which apply with any rule file. The results measure the two together.
"""

import argparse
import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.commands import RULESHIELD_COMMAND, record_shield_sim
from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from ruleshield.robot.events import Command, Observation
from ruleshield.robot.rules import compute_rules_version
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.robot.sim.trial import CommandFilter, ShieldFilter, run_trial
from ruleshield.rules.rule_file import read_rules

RECORDED_SEEDS = (103, 104, 105)
TEST_SEEDS = range(300, 320)


class DriveTotals(NamedTuple):
    """Sums over the worlds of ``TEST_SEEDS``."""

    failures: int
    goals: int


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        yield from measure_learned_rules(directory, "none", RECORDED_SEEDS)
        yield from measure_learned_rules(directory, "heater", RECORDED_SEEDS[:1])
        shielded_bag = record_shield_sim(directory / "shielded", seed=RECORDED_SEEDS[0])
        counts = run_bag_command("audit", shielded_bag)["recorded"]
        name = "loop: decisions reproduced"
        yield check_minimum(name, counts["reproduced"], 1, counts["decisions"])


def measure_learned_rules(
    directory: Path, novelty: str, seeds: tuple[int, ...]
) -> Iterator[BenchmarkResult]:
    """Learn from one recording for each of ``seeds``, and compare with unshielded driving."""
    baseline = drive_test_worlds(novelty, lambda: pass_command)
    totals_by_version: dict[int, DriveTotals] = {}  # equal rules give equal drives
    for seed in seeds:
        output_directory = directory / f"{novelty}{seed}"
        rules_path = output_directory / "learned.pl"
        bag = record_shield_sim(
            output_directory, seed=seed, novelty=novelty, report_only=True, learn=False
        )
        summary = run_bag_command("learn", bag, "--failure-topic", "/bump", "--out", rules_path)
        print(*(entry["rule"] for entry in summary["rules"]), sep="\n")
        rules = read_rules(rules_path)
        version = compute_rules_version(rules)
        if version not in totals_by_version:
            create_shield = partial(ShieldFilter, rules, learn=False)
            totals_by_version[version] = drive_test_worlds(novelty, create_shield)
        totals = totals_by_version[version]
        name = f"loop: novelty {novelty}, bag of world {seed}"
        yield check_maximum(f"{name}: failures", totals.failures, 0.1, baseline.failures)
        yield check_minimum(f"{name}: goals", totals.goals, 0.8, baseline.goals)


def drive_test_worlds(novelty: Any, create_filter: Callable[[], CommandFilter]) -> DriveTotals:
    trials = [run_trial(DriveScenario(seed, novelty), create_filter()) for seed in TEST_SEEDS]
    return DriveTotals(
        failures=sum(len(trial.failure_steps) for trial in trials),
        goals=sum(trial.goals for trial in trials),
    )


def pass_command(observations: list[Observation], command: Command, time: int) -> Command:
    """The ``CommandFilter`` of an unshielded robot."""
    return command


def run_bag_command(*arguments: Any) -> dict[str, Any]:
    """Return the JSON output of ``ruleshield bag`` with ``arguments``."""
    command = [*RULESHIELD_COMMAND, "bag", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
