"""``./run graph NAME [arg:=value ...]``: run a graph's nodes in one process, over ROS topics."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.parameter import Parameter

from ruleshield.config import format_setting_value
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.graphs.plan import (
    build_launch_plan,
    find_graph,
    get_remappings,
    list_graph_arguments,
    list_graph_names,
)
from ruleshield_nodes.runtime.executor import Runtime, exit_on_user_error, start_nodes

_NAMESPACE_PREFIX = "__ns:="


@contextmanager
def start_graph(name: str, arguments: Mapping[str, Any], ros_args: list[str]) -> Iterator[Runtime]:
    """Create the nodes of the graph ``name`` in this process.

    A simulation's network variables are written to ``os.environ``, and are not restored.

    Args:
        arguments: The graph's arguments, by dotted key.
        ros_args: The command line for ``rclpy.init``, from ``--ros-args`` on.
    """
    graph = find_graph(name)
    plan = build_launch_plan(graph, arguments, _find_parent_namespace(ros_args))
    os.environ.update(plan.environment)
    node_args = ["--ros-args"]
    for source, target in get_remappings(graph):
        node_args += ["-r", f"{source}:={target}"]
    node_factories = [
        partial(
            import_module(f"ruleshield_nodes.nodes.{node_name}").create_node,
            namespace=plan.namespace or None,
            cli_args=node_args,
            parameter_overrides=[_make_parameter(key, text) for key, text in parameters.items()],
        )
        for node_name, parameters in plan.nodes
    ]
    with start_nodes(node_factories, ros_args) as runtime:
        yield runtime


def parse_arguments(tokens: list[str]) -> dict[str, str]:
    """Parse command-line ``tokens`` of the form ``arg:=value``."""
    for token in tokens:
        if ":=" not in token:
            raise RuleshieldError(f"'{token}' is not of the form arg:=value")
    return dict(token.split(":=", 1) for token in tokens)


def main() -> None:
    argv = sys.argv[1:]
    with exit_on_user_error():
        if not argv or argv[0].startswith("-"):
            sys.exit(f"usage: ./run graph {'|'.join(list_graph_names())} [--help] [arg:=value ...]")
        graph_name = argv[0]
        if {"-h", "--help", "--show-args"} & set(argv):
            for setting in list_graph_arguments(find_graph(graph_name)):
                print(f"{setting.key}:={format_setting_value(setting.value)}\n    {setting.help}")
            return
        ros_args_index = argv.index("--ros-args") if "--ros-args" in argv else len(argv)
        arguments = parse_arguments(argv[1:ros_args_index])
        with start_graph(graph_name, arguments, argv[ros_args_index:]) as runtime:
            runtime.run()


def _find_parent_namespace(ros_args: list[str]) -> str:
    for token in ros_args:
        if token.startswith(_NAMESPACE_PREFIX):
            return token.removeprefix(_NAMESPACE_PREFIX)
    return ""


def _make_parameter(key: str, text: str) -> Parameter:
    """Return a string parameter, except for ``use_sim_time``, which rclpy requires as a bool."""
    if key == "use_sim_time":
        return Parameter(key, value=text == "true")
    return Parameter(key, value=text)


if __name__ == "__main__":
    main()
