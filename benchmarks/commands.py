"""Command lines that benchmarks run as subprocesses."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

RULESHIELD_COMMAND = [sys.executable, "-m", "ruleshield"]
GRAPH_COMMAND = [sys.executable, "-m", "ruleshield_nodes.runtime.graph_runner"]


def format_launch_arguments(values: Mapping[str, Any]) -> list[str]:
    """Return ``values`` in the form ``key:=value``."""
    return [f"{key}:={value}" for key, value in values.items()]


def build_node_command(executable: str, **parameters: Any) -> list[str]:
    """Return the command that runs one node. More ROS arguments may be appended to it."""
    script = f"from ruleshield_nodes.nodes.{executable} import main; main()"
    command = [sys.executable, "-c", script, "--ros-args"]
    for assignment in format_launch_arguments(parameters):
        command += ["-p", assignment]
    return command


def record_shield_sim(output_directory: Path, **graph_arguments: Any) -> Path:
    """Run the ``shield_sim`` graph with recording on, and return the path of its bag."""
    values = {"out": output_directory, "record": True, **graph_arguments}
    command = [*GRAPH_COMMAND, "shield_sim", *format_launch_arguments(values)]
    subprocess.run(command, check=True, capture_output=True)
    return output_directory / "bag"
