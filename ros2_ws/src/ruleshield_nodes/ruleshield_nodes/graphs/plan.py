"""Resolve a graph's name and arguments to its nodes, for ``ros2 launch`` and ``./run graph``."""

import os
import pkgutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ruleshield.config import (
    Setting,
    apply_overrides,
    declare_setting,
    flatten_settings,
    format_setting_value,
    iter_settings,
    read_config,
    read_yaml_document,
)
from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.ros_parameters import find_sections, resolve_namespace

#: Parameter of each node of a recorded graph: seconds to wait for the recorder's subscriptions.
RECORDER_TIMEOUT_PARAMETER = "await_recorder"

#: Parameter of a recorded shield: seconds to drop a sensor's messages until the recorder has them.
INPUT_TIMEOUT_PARAMETER = f"{RECORDER_TIMEOUT_PARAMETER}_inputs"

#: Parameter of a shield in lock-step with a simulator: its timeouts ignore the steady clock.
LOCK_STEP_PARAMETER = "in_lock_step"

_SIMULATION_RECORDER_TIMEOUTS = {RECORDER_TIMEOUT_PARAMETER: "60"}
_ROBOT_RECORDER_TIMEOUTS = {RECORDER_TIMEOUT_PARAMETER: "5", INPUT_TIMEOUT_PARAMETER: "5"}

_DDS_PROFILE_PATH = str(Path(__file__).with_name("loopback.xml"))
_LOOPBACK_ENVIRONMENT = {
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
    "FASTRTPS_DEFAULT_PROFILES_FILE": _DDS_PROFILE_PATH,
    "FASTDDS_DEFAULT_PROFILES_FILE": _DDS_PROFILE_PATH,
}


class NodeSpec(NamedTuple):
    """A node to start. ``name`` is both its executable and its module in ``nodes``."""

    name: str
    parameters: Mapping[str, Any]


class GraphSpec(NamedTuple):
    """The definition of a graph.

    Attributes:
        settings: Settings objects, whose keys and values are the arguments and their defaults.
        build_nodes: Returns the nodes for the arguments that the user has set.
        simulated: Whether the graph defaults to loopback and a unique namespace.
        read_arguments: Reads a ``config`` file that is not a ROS parameter file.
        configured_nodes: The nodes whose sections of a ROS parameter file supply arguments.
    """

    settings: tuple[Any, ...]
    build_nodes: Callable[[dict[str, Any]], list[NodeSpec]]
    simulated: bool
    read_arguments: Callable[[Path], dict[str, Any]] = read_config
    configured_nodes: tuple[str, ...] = ("shield",)


@dataclass(frozen=True)
class CommonGraphSettings:
    """The arguments that every graph accepts."""

    config: str = declare_setting("", "A YAML file of settings. Arguments override it.")
    namespace: str = declare_setting(
        "", "The nodes' namespace. A simulation generates a unique one by default."
    )
    network: bool = declare_setting(
        False, "Run a simulation with your ROS network settings instead of loopback."
    )
    record: bool = declare_setting(
        False, "Write a rosbag2 of every topic that the nodes publish or subscribe to."
    )
    bag: str = declare_setting(
        "", "The bag's directory; by default OUT/bag. An existing one is never overwritten."
    )
    record_topics: tuple[str, ...] = declare_setting(
        (), "Additional topics to record, such as a camera's."
    )


class LaunchPlan(NamedTuple):
    """The nodes to start, with string parameters, their namespace and environment variables."""

    nodes: list[NodeSpec]
    namespace: str
    environment: dict[str, str]


def get_remappings(graph: GraphSpec) -> list[tuple[str, str]]:
    """Return the (source, target) topics that isolate a simulated ``graph`` from a real robot."""
    if not graph.simulated:
        return []
    return [("/clock", "clock"), ("/diagnostics", "diagnostics")]


def get_loopback_environment() -> dict[str, str]:
    """Return the environment variables that restrict ROS discovery to loopback."""
    environment = dict(_LOOPBACK_ENVIRONMENT)
    if os.environ.get("ROS_DISTRO") == "humble":  # later distributions deprecate this variable
        environment["ROS_LOCALHOST_ONLY"] = "1"
    return environment


def list_graph_names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.name != "plan"]


def find_graph(name: str) -> GraphSpec:
    """Import the graph ``name``, or raise a RuleshieldError that suggests a valid name."""
    if name not in list_graph_names():
        raise RuleshieldError(format_unknown_name_error("graph", name, list_graph_names()))
    return import_module(f"ruleshield_nodes.graphs.{name}").GRAPH


def list_graph_arguments(graph: GraphSpec) -> list[Setting]:
    """Return every argument of ``graph``, the common ones first."""
    groups = (CommonGraphSettings(), *graph.settings)
    return [setting for group in groups for setting in iter_settings(group)]


def partition_arguments(
    arguments: Mapping[str, Any], settings: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split ``arguments`` into those that are keys of ``settings``, and the others."""
    keys = flatten_settings(settings)
    matching = {key: value for key, value in arguments.items() if key in keys}
    others = {key: value for key, value in arguments.items() if key not in keys}
    return matching, others


def build_launch_plan(
    graph: GraphSpec, arguments: Mapping[str, Any], parent_namespace: str = ""
) -> LaunchPlan:
    """Validate the arguments of ``graph``, and return the nodes to start.

    Args:
        arguments: The values that the user has set, by dotted key. They override ``config``.
        parent_namespace: The namespace that ROS adds, such as an including launch file's.
    """
    if arguments.get("config"):
        arguments = {**_load_config(graph, arguments, parent_namespace), **arguments}
    _check_argument_names(graph, arguments)
    common_arguments, graph_arguments = partition_arguments(arguments, CommonGraphSettings())
    common = apply_overrides(CommonGraphSettings(), common_arguments)

    nodes = [
        NodeSpec(name, {key: format_setting_value(value) for key, value in parameters.items()})
        for name, parameters in graph.build_nodes(graph_arguments)
    ]
    if common.record:
        nodes = _add_recorder(nodes, common, graph.simulated)
    elif common.bag or common.record_topics:
        raise RuleshieldError("bag and record_topics require record:=true")

    if not graph.simulated:
        return LaunchPlan(nodes, common.namespace, {})
    namespace = common.namespace or f"ruleshield_{os.urandom(4).hex()}"
    environment = {} if common.network else get_loopback_environment()
    return LaunchPlan(nodes, namespace, environment)


def _check_argument_names(graph: GraphSpec, arguments: Mapping[str, Any]) -> None:
    valid_keys = [setting.key for setting in list_graph_arguments(graph)]
    for key in arguments.keys() - valid_keys:
        qualified_keys = [valid_key for valid_key in valid_keys if valid_key.endswith(f".{key}")]
        suggestions = qualified_keys or valid_keys
        raise RuleshieldError(format_unknown_name_error("argument", key, suggestions))


def _load_config(
    graph: GraphSpec, arguments: Mapping[str, Any], parent_namespace: str
) -> dict[str, Any]:
    """Return the arguments in the ``config`` file that apply to the nodes of ``graph``."""
    path = Path(arguments["config"]).expanduser()
    if not find_sections(read_yaml_document(path)):
        return graph.read_arguments(path)
    namespace = resolve_namespace(str(arguments.get("namespace") or ""), parent_namespace)
    values = read_config(path, graph.configured_nodes, namespace)
    if values.get("namespace") and "namespace" not in arguments:
        # The file sets the namespace, which determines the sections that apply.
        override = {"namespace": values["namespace"]}
        return _load_config(graph, {**arguments, **override}, parent_namespace) | override
    return values


def _add_recorder(
    nodes: list[NodeSpec], common: CommonGraphSettings, simulated: bool
) -> list[NodeSpec]:
    """Prepend a recorder to ``nodes``. In a single process, the first node closes last."""
    output_directories = (node.parameters.get("out") for node in nodes)
    output_directory = next(filter(None, output_directories), "")
    if output_directory:
        default_bag, rules_path = f"{output_directory}/bag", f"{output_directory}/rules.pl"
    else:
        default_bag, rules_path = time.strftime("runs/bag-%Y%m%d-%H%M%S"), ""
    recorder_parameters = {
        "bag": common.bag or default_bag,
        "nodes": "" if simulated else format_setting_value([node.name for node in nodes]),
        "topics": format_setting_value(common.record_topics),
        "rules": rules_path,
    }
    timeouts = _SIMULATION_RECORDER_TIMEOUTS if simulated else _ROBOT_RECORDER_TIMEOUTS
    recorded_nodes = [NodeSpec(name, {**parameters, **timeouts}) for name, parameters in nodes]
    return [NodeSpec("recorder", recorder_parameters), *recorded_nodes]
