"""``./run demo [arg:=value ...]``: compare the rdq graph with a DQN baseline after a novelty."""

import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ruleshield.config import format_setting_value
from ruleshield.errors import RuleshieldError
from ruleshield.training import run_directory
from ruleshield.training.run_config import RunConfig, read_overrides
from ruleshield_nodes.graphs.plan import partition_arguments
from ruleshield_nodes.runtime.executor import exit_on_user_error
from ruleshield_nodes.runtime.graph_runner import parse_arguments, start_graph

if TYPE_CHECKING:
    from ruleshield.training.run import Run

DEFAULT_ARGUMENTS = {"novelty": "swapped-controls", "base_steps": "15000", "steps": "10000"}


def main() -> None:
    with exit_on_user_error():
        default_output = time.strftime("runs/demo-%Y%m%d-%H%M%S")
        arguments = {**DEFAULT_ARGUMENTS, "out": default_output, **parse_arguments(sys.argv[1:])}
        baseline_directory = Path(arguments["out"]).expanduser() / "dqn"
        print("Starting gym_bridge, perception, policy and rule_induction on loopback.", flush=True)
        with (
            start_graph("rdq", arguments, []) as runtime,
            _start_baseline(arguments, baseline_directory) as baseline_process,
        ):
            try:
                run = runtime.run()
                if not run.is_finished:
                    raise KeyboardInterrupt
                if exit_status := baseline_process.wait():
                    raise RuleshieldError(f"the dqn run failed with exit status {exit_status}")
            finally:
                baseline_process.terminate()
        _report_comparison(run, baseline_directory)


def _start_baseline(arguments: dict[str, str], output_directory: Path) -> subprocess.Popen[bytes]:
    """Start a subprocess that trains the agent ``dqn`` with the graph's ``arguments``."""
    file_overrides = {}
    if "config" in arguments:
        file_overrides = read_overrides(Path(arguments["config"]).expanduser())
    overrides, _ = partition_arguments({**file_overrides, **arguments}, RunConfig())
    domain = overrides.pop("domain", "crossroad")
    command = [sys.executable, "-m", "ruleshield", "train", domain]
    command += [f"--{key}={format_setting_value(value)}" for key, value in overrides.items()]
    command += ["--agent=dqn", "--overwrite", f"--out={output_directory}"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def _report_comparison(run: "Run", baseline_directory: Path) -> None:
    """Write the HTML report of ``run`` with the baseline, and print a table of both."""
    from rich.console import Console
    from rich.table import Table

    from ruleshield.training.run import open_run

    baseline_run = open_run(baseline_directory, run.config.domain)
    run.write_report(baseline_run)

    table = Table(box=None, pad_edge=False)
    table.add_column("")
    table.add_column("base-level failures", justify="right")
    table.add_column("after the novelty", justify="right")
    table.add_column("episodes to recover")
    table.add_row(*_format_table_row(run))
    table.add_row(*_format_table_row(baseline_run))
    print()
    Console().print(table)
    report_path = (run.output_directory / run_directory.REPORT_FILE).resolve()
    print(f"\nCurves, rules and an episode: {report_path}")


def _format_table_row(run: "Run") -> tuple[str, str, str, str]:
    summary = run.summary()
    base_failures = sum(episode.failures for episode in run.trainer.episodes if not episode.novelty)
    novelty_failures = summary["total_failures"] - base_failures
    recovery = str(summary["episodes_to_recover"])
    if not summary["recovered"]:
        recovery = f"not within {recovery}"
    return summary["agent"], str(base_failures), str(novelty_failures), recovery


if __name__ == "__main__":
    main()
