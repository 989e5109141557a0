"""Build the launch description of a graph, with one process for each node.

This module runs on the Python of ``ros2 launch``, and imports only what package.xml declares.
The graph is planned on the interpreter that runs the nodes; see ``interpreter``.
"""

import json
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ament_index_python.packages import get_package_prefix
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from ruleshield_nodes.runtime.interpreter import Interpreter, query_planner


class NodeOptions(NamedTuple):
    """The launch options that are common to all nodes of a graph."""

    interpreter: Interpreter
    namespace: str
    environment: dict[str, str]
    remappings: list[tuple[str, str]]


#: Maps a node's parameters and the graph's options to the launch actions that replace the node.
ActionFactory = Callable[[Mapping[str, str], NodeOptions], list[Any]]

# These nodes write a checkpoint, a report or a bag at exit, which can exceed launch's default 5 s.
_SLOW_EXIT_NODES = ("policy", "recorder")
_SLOW_EXIT_TIMEOUT = "60"  # seconds

# The difflib similarity from which a name counts as a misspelled argument. Names with an
# underscore often share a whole word with an unrelated argument.
_TYPO_SIMILARITY = 0.75
_COMPOUND_TYPO_SIMILARITY = 0.88


def build_launch_description(
    graph_name: str, action_factories: Mapping[str, ActionFactory] | None = None
) -> LaunchDescription:
    """Return the launch description of ``graph_name``. It shuts down when any node exits.

    Args:
        action_factories: Replacements of the default launch action, by node name.
    """
    descriptions = _query_argument_descriptions(graph_name)
    # An empty value means unset, so that a config file or a resumed run can supply the value.
    declarations = [
        DeclareLaunchArgument(key, default_value="", description=description)
        for key, description in descriptions.items()
    ]
    graph_action = OpaqueFunction(
        function=_build_graph_actions,
        args=[graph_name, list(descriptions), action_factories or {}],
    )
    return LaunchDescription([*declarations, graph_action])


def create_node_action(name: str, parameters: Mapping[str, str], options: NodeOptions) -> Node:
    """Return the action that runs the executable ``name`` on ``options.interpreter``."""
    script_path = Path(get_package_prefix("ruleshield_nodes"), "lib", "ruleshield_nodes", name)
    ros_arguments = []
    for key, text in parameters.items():
        ros_arguments += ["-p", _format_parameter(key, text)]
    exit_options = {"sigterm_timeout": _SLOW_EXIT_TIMEOUT} if name in _SLOW_EXIT_NODES else {}
    return Node(
        executable=options.interpreter.executable,
        arguments=[str(script_path)],
        exec_name=name,
        namespace=options.namespace or None,
        ros_arguments=ros_arguments,
        remappings=options.remappings,
        additional_env=options.environment,
        output="screen",
        on_exit=Shutdown(reason=f"node {name} has exited"),
        **exit_options,
    )


@cache  # launch loads an included file more than once
def _query_argument_descriptions(graph_name: str) -> dict[str, str]:
    _, descriptions = query_planner({"operation": "describe_arguments", "graph_name": graph_name})
    return descriptions


def _build_graph_actions(
    context: LaunchContext,
    graph_name: str,
    valid_keys: list[str],
    action_factories: Mapping[str, ActionFactory],
) -> list[Any]:
    request = {
        "operation": "plan_graph",
        "graph_name": graph_name,
        "launch_arguments": _select_graph_arguments(context, valid_keys),
        "parent_namespace": context.launch_configurations.get("ros_namespace", ""),
    }
    interpreter, plan = query_planner(request)
    remappings = [(source, target) for source, target in plan["remappings"]]
    options = NodeOptions(interpreter, plan["namespace"], plan["environment"], remappings)
    actions = [LogInfo(msg=f"the nodes run on {interpreter.executable}")]
    for name, parameters in plan["nodes"]:
        if name in action_factories:
            actions += action_factories[name](parameters, options)
        else:
            actions.append(create_node_action(name, parameters, options))
    return actions


def _select_graph_arguments(context: LaunchContext, valid_keys: list[str]) -> dict[str, str]:
    """Return the launch configurations that are, or resemble, one of ``valid_keys``.

    A misspelled key is kept so that the planner rejects it. Other names are ignored, because they
    may belong to an including launch file.
    """
    command_line_keys = {token.partition(":=")[0] for token in context.argv}
    unqualified_keys = {key.rpartition(".")[2] for key in valid_keys} & command_line_keys
    arguments = {}
    for key, value in context.launch_configurations.items():
        if not isinstance(value, str) or not value:  # launch_ros also stores lists here
            continue
        cutoff = _COMPOUND_TYPO_SIMILARITY if "_" in key else _TYPO_SIMILARITY
        if key in unqualified_keys or get_close_matches(key, valid_keys, cutoff=cutoff):
            arguments[key] = value
    return arguments


def _format_parameter(key: str, text: str) -> str:
    """Return ``key:=text``. Without quotes, rcl parses ``n`` as a bool and ``1e3`` as a float."""
    value = text if key == "use_sim_time" else json.dumps(text, ensure_ascii=False)
    return f"{key}:={value}"
