"""Find the Python interpreter for the nodes, and send requests to ``launch_planner`` on it.

``ros2 launch`` runs on the system Python, while the library's dependencies are usually in a virtual
environment. This module runs in the launch process, so it must not import those dependencies.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ament_index_python.packages import get_package_share_directory

from ruleshield.errors import RuleshieldError

#: The environment variable that selects the interpreter and disables the search.
PYTHON_VARIABLE = "RULESHIELD_PYTHON"

# `python -c` puts the working directory on sys.path. A node's executable does not.
_PLANNER_CODE = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from ruleshield_nodes.runtime.launch_planner import main; main()"
)


class Interpreter(NamedTuple):
    """A Python executable, and its ``sys.path`` without the standard library."""

    executable: str
    module_paths: list[str]


class _UnusableInterpreterError(Exception):
    """The interpreter did not start, or could not import what the request needs."""


def list_candidate_interpreters() -> list[str]:
    """Return the Python executables to try, in order of preference."""
    if explicit := os.environ.get(PYTHON_VARIABLE):
        return [os.path.expanduser(explicit)]  # noqa: PTH111 - Path would drop a leading "./"
    virtual_environment = os.environ.get("VIRTUAL_ENV")
    activated = str(Path(virtual_environment, "bin", "python3")) if virtual_environment else None
    on_path = shutil.which("python3")
    # Only directories are resolved: a virtual environment's python3 links to the system's.
    if on_path and Path(on_path).parent.resolve() == Path(sys.executable).parent.resolve():
        on_path = None
    candidates = (activated, on_path, _read_build_interpreter(), sys.executable)
    return list(dict.fromkeys(filter(None, candidates)))


def query_planner(request: Mapping[str, Any]) -> tuple[Interpreter, Any]:
    """Return the first interpreter that has the modules for ``request``, and its result.

    Raises:
        RuleshieldError: The request's arguments are invalid, or no interpreter has the modules.
    """
    failures = []
    for executable in list_candidate_interpreters():
        try:
            response = _run_planner(executable, request)
        except _UnusableInterpreterError as error:
            failures.append(f"  {executable}: {error}")
            continue
        if "error" in response:
            raise RuleshieldError(response["error"])
        return Interpreter(executable, response["module_paths"]), response["result"]
    hint = (
        "Activate the virtual environment that has ruleshield's dependencies, or set "
        f"{PYTHON_VARIABLE} to its python3. It must be created from the Python of your ROS "
        "distribution, with --system-site-packages. In the checkout, `pip install .` installs all "
        "dependencies, and `pip install -r requirements/robot.txt` those of a robot."
    )
    raise RuleshieldError("\n".join(["no Python interpreter can run the nodes:", *failures, hint]))


def _read_build_interpreter() -> str | None:
    """Return the interpreter that was active during ``colcon build``."""
    try:
        path = Path(get_package_share_directory("ruleshield_nodes"), "build_interpreter")
        return path.read_text().strip()
    except (KeyError, OSError):  # PackageNotFoundError is a KeyError
        return None


def _run_planner(executable: str, request: Mapping[str, Any]) -> dict[str, Any]:
    # The response is written to a file, because a user's domain module may print to stdout.
    with tempfile.NamedTemporaryFile("r", suffix=".json") as response_file:
        try:
            process = subprocess.run(
                [executable, "-c", _PLANNER_CODE, response_file.name],
                input=json.dumps(request),
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise _UnusableInterpreterError(error.strerror) from None
        if process.returncode == 0 and (response_text := response_file.read()):
            sys.stderr.write(process.stderr)  # warnings, such as a config file that does not apply
            return json.loads(response_text)
    last_line = process.stderr.strip().rpartition("\n")[2]
    raise _UnusableInterpreterError(last_line or f"no response, exit status {process.returncode}")
