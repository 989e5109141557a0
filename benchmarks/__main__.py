"""The command ``./run bench [NAME] [--json]``."""

import argparse
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType

from benchmarks.result import BenchmarkResult


def main() -> None:
    benchmarks = import_benchmarks()
    parser = argparse.ArgumentParser(prog="./run bench")
    parser.add_argument("name", nargs="?", choices=benchmarks, help="one benchmark; default: all")
    parser.add_argument("--json", action="store_true", help="print a list of rows as JSON")
    for module in benchmarks.values():
        if hasattr(module, "add_arguments"):
            module.add_arguments(parser)
    arguments = parser.parse_args()
    if arguments.name:
        with redirect_stdout(sys.stderr):  # stdout carries only the results
            results = list(benchmarks[arguments.name].run_benchmark(arguments))
    else:
        results = [result for name in benchmarks for result in run_in_subprocess(name)]
    rows = [result._asdict() for result in results]
    print(json.dumps(rows, indent=2) if arguments.json else format_table(results))


def import_benchmarks() -> dict[str, ModuleType]:
    """Return each ``bench_NAME`` module under its ``NAME``, in alphabetical order."""
    module_names = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
    return {
        name.removeprefix("bench_"): import_module(f"benchmarks.{name}") for name in module_names
    }


def run_in_subprocess(name: str) -> list[BenchmarkResult]:
    """Run one benchmark in a new process, so that its heap and threads affect no later one."""
    start_time = time.monotonic()
    command = [sys.executable, "-m", "benchmarks", name, "--json", *sys.argv[1:]]
    process = subprocess.run(command, stdout=subprocess.PIPE)
    if process.returncode:
        row_name = f"{name}: the benchmark's exit status"
        return [BenchmarkResult(row_name, process.returncode, None, None, "0", False)]
    results = [BenchmarkResult(**row) for row in json.loads(process.stdout)]
    duration = time.monotonic() - start_time
    print(f"\n{name}, in {duration:.0f} s\n{format_table(results)}\n", file=sys.stderr)
    return results


def format_table(results: list[BenchmarkResult]) -> str:
    """Return ``results`` as aligned text columns under a header line."""
    name_width = max((len(result.name) for result in results), default=0)
    lines = [f"{'':{name_width}} {'ours':>10} {'peer':>10} {'ratio':>10}  target"]
    for result in results:
        values = " ".join(map(_format_value, (result.ours, result.peer, result.ratio)))
        status = "met" if result.met else "MISSED"
        lines.append(f"{result.name:{name_width}} {values}  {result.target} {status}")
    return "\n".join(lines)


def _format_value(value: float | None) -> str:
    text = "-" if value is None else f"{value:,.5g}"
    return text.rjust(10)


if __name__ == "__main__":
    main()
