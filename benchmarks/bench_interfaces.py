"""Start-up time of commands, and scaling with run length of each feature through each interface."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.commands import GRAPH_COMMAND, RULESHIELD_COMMAND, format_launch_arguments
from benchmarks.result import BenchmarkResult, check_maximum
from ruleshield.cli.doctor import COMPONENT_CHECKS, run_check

ROUND_COUNT = 5
LENGTH_FACTOR = 10  # steps of the long run, relative to the short run
MAX_STARTUP_TIME = 0.3  # seconds

_SHIELD_SIM_SCRIPT = """
from ruleshield.robot.rules import SHIPPED_RULES_PATH
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.robot.sim.trial import ShieldFilter, run_trial
from ruleshield.rules.rule_file import read_rules
print("goals:", run_trial(DriveScenario(**{}), ShieldFilter(read_rules(SHIPPED_RULES_PATH))).goals)
"""


class Workload(NamedTuple):
    """A run to time: its graph, the step count of the short run, and its settings."""

    graph: str
    step_count: int
    settings: dict[str, Any]


WORKLOADS = {
    "rdq on Crossroad": Workload("rdq", 4000, {"domain": "crossroad"}),
    "rdq on CartPole": Workload("rdq", 2000, {"domain": "CartPole-v1"}),
    "rdq on Mario": Workload("rdq", 500, {"domain": "mario"}),
    "ltn-robust": Workload("priors", 1000, {"domain": "collect", "agent": "ltn-robust"}),
    "adc on the Nao": Workload("nao", 100, {"domain": "nao", "agent": "adc"}),
    "the robot shield": Workload("shield_sim", 600, {"novelty_at": 300}),
}


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    interfaces = ["library", "command", "one-process graph"]
    launch_check = next(check for check in COMPONENT_CHECKS if check.name == "launch")
    if run_check(launch_check)["works"]:
        interfaces.append("ros2 launch")
    results = measure_startup_times()
    for name, workload in WORKLOADS.items():
        short_steps, long_steps = workload.step_count, LENGTH_FACTOR * workload.step_count
        for interface in interfaces:
            if workload.graph == "shield_sim" and interface == "command":
                continue  # no subcommand runs it
            short_time = time_workload(workload, interface, short_steps)
            long_time = time_workload(workload, interface, long_steps)
            row_name = f"{name}, {interface}: s for {long_steps:,} steps, beside {short_steps:,}"
            results.append(check_maximum(row_name, long_time, LENGTH_FACTOR, short_time))
    return results


def measure_startup_times() -> list[BenchmarkResult]:
    results = []
    with TemporaryDirectory() as directory:
        run_directory = Path(directory, "first")
        # This run writes a rule file, and fills numba's cache before anything is timed.
        train_arguments = ["train", "crossroad", "--steps=4000", f"--out={run_directory}"]
        time_command([*RULESHIELD_COMMAND, *train_arguments])
        for cli_arguments in (["--help"], ["rules", "check", str(run_directory / "rules.pl")]):
            command = [*RULESHIELD_COMMAND, *cli_arguments]
            duration = min(time_command(command)[0] for _ in range(ROUND_COUNT))
            name = f"ruleshield {' '.join(cli_arguments[:2])}: s"
            results.append(check_maximum(name, duration, MAX_STARTUP_TIME))
    return results


def time_workload(workload: Workload, interface: str, step_count: int) -> float:
    """Return the wall-clock seconds of ``step_count`` steps, start-up included."""
    settings = {**workload.settings, "steps": step_count}
    with TemporaryDirectory() as output_directory:
        command = build_command(interface, workload.graph, settings, output_directory)
        duration, output = time_command(command)
        # ros2 launch exits with status 0 even if a node fails.
        if "goals:" not in output and not Path(output_directory, "report.html").exists():
            raise RuntimeError(f"{settings} did not finish through the {interface}:\n{output}")
    return duration


def build_command(
    interface: str, graph: str, settings: dict[str, Any], output_directory: str
) -> list[str]:
    if interface == "library" and graph == "shield_sim":
        return [sys.executable, "-c", _SHIELD_SIM_SCRIPT.format(settings)]
    if interface == "library":
        call = f"train({settings['domain']!r}, {output_directory!r}, {settings})"
        return [sys.executable, "-c", f"import ruleshield; ruleshield.{call}"]
    if interface == "command":
        options = [f"--{key}={value}" for key, value in settings.items() if key != "domain"]
        options.append(f"--out={output_directory}")
        return [*RULESHIELD_COMMAND, "train", settings["domain"], *options]
    simulator = {"simulator": "mujoco"} if graph == "nao" else {}
    launch_arguments = format_launch_arguments({**settings, **simulator, "out": output_directory})
    if interface == "ros2 launch":
        return ["ros2", "launch", "ruleshield", f"{graph}.launch.py", *launch_arguments]
    return [*GRAPH_COMMAND, graph, *launch_arguments]


def time_command(command: list[str]) -> tuple[float, str]:
    """Return the wall-clock seconds of ``command``, and its stdout and stderr."""
    start_time = time.perf_counter()
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    return time.perf_counter() - start_time, output
