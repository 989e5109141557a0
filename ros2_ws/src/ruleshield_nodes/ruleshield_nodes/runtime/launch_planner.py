"""Handle a launch file's request, in a subprocess on the interpreter that will run the nodes.

The request is JSON on stdin, and the response is JSON in the file ``sys.argv[1]``. An ImportError
ends the process without a response, so that ``interpreter.query_planner`` tries another Python.
"""

import json
import sys
import sysconfig
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ruleshield.config import format_setting_value
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.graphs.plan import (
    build_launch_plan,
    find_graph,
    get_remappings,
    list_graph_arguments,
)


def describe_arguments(graph_name: str) -> dict[str, str]:
    """Return the description of each launch argument, by name."""
    return {
        setting.key: f"{setting.help} Default: '{format_setting_value(setting.value)}'."
        for setting in list_graph_arguments(find_graph(graph_name))
    }


def plan_graph(
    graph_name: str, launch_arguments: dict[str, str], parent_namespace: str = ""
) -> dict[str, Any]:
    """Validate ``launch_arguments``, and check that each planned node can be imported."""
    graph = find_graph(graph_name)
    graph_plan = build_launch_plan(graph, launch_arguments, parent_namespace)
    import_modules([f"ruleshield_nodes.nodes.{node.name}" for node in graph_plan.nodes])
    return {**graph_plan._asdict(), "remappings": get_remappings(graph)}


def import_modules(module_names: list[str]) -> None:
    for module_name in module_names:
        import_module(module_name)


def list_module_paths() -> list[str]:
    """Return ``sys.path`` without the standard library, for an embedded interpreter."""
    standard_library = Path(sysconfig.get_path("stdlib"))
    return [
        str(path)
        for path in map(Path, sys.path)
        if path.is_dir() and path != standard_library and path.name != "lib-dynload"
    ]


_HANDLERS: dict[str, Callable[..., Any]] = {
    "describe_arguments": describe_arguments,
    "plan_graph": plan_graph,
    "import_modules": import_modules,
}


def main() -> None:
    request = json.load(sys.stdin)
    handler = _HANDLERS[request.pop("operation")]
    response: dict[str, Any]
    try:
        response = {"result": handler(**request), "module_paths": list_module_paths()}
    except ImportError:
        raise
    except RuleshieldError as error:
        response = {"error": str(error)}
    except Exception:
        response = {"error": traceback.format_exc()}
    Path(sys.argv[1]).write_text(json.dumps(response))
