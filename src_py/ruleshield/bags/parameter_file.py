"""Apply a shield's parameter file to a bag: select the node, its settings and its rule files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from ruleshield.bags.replay.topic_resolver import ROLES
from ruleshield.bags.storage.bag import open_bag
from ruleshield.config import flatten_settings, format_setting_value, read_config
from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_topic_name
from ruleshield.robot.learning.rule_store import get_learned_rules_path
from ruleshield.robot.rules import SHIPPED_RULES_PATH, check_robot_rules, combine_rules
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield.ros_parameters import Section, qualify_name
from ruleshield.rules.rule_file import read_rules
from ruleshield.rules.rule_set import RuleSet

DEFAULT_NODE = "/shield"


def infer_node_name(
    sections: Sequence[Section], bag_paths: Iterable[Path], command_topic: str = ""
) -> str:
    """Return the fully qualified name of the shield node that applies to some bags.

    It is the node that the bags recorded or, without one, ``shield`` in the namespace of the
    commands. If the file has no section specific to that node, it is ``DEFAULT_NODE``.

    Args:
        sections: The sections of the parameter file.
        bag_paths: The bags.
        command_topic: The user's command topic, or "" to use the conventional names.

    Raises:
        RuleshieldError: The bags contain several robots that the file configures differently.
    """
    specific_sections = [section for section in sections if not section.matches_node(DEFAULT_NODE)]
    if not specific_sections:
        return DEFAULT_NODE
    node_names = {
        name if any(section.matches_node(name) for section in specific_sections) else DEFAULT_NODE
        for path in bag_paths
        for name in _find_node_names(path, command_topic)
    }
    if len(node_names) > 1:
        raise RuleshieldError(
            f"--config could apply to {' or '.join(sorted(node_names))}; choose one with --node"
        )
    return node_names.pop() if node_names else DEFAULT_NODE


def read_shield_config(
    config_path: Path, node_name: str, add_note: Callable[[str], None]
) -> dict[str, Any]:
    """Return a shield node's settings, by dotted key.

    A topic with its default name is omitted, so that it is resolved from the bag: one recorded
    without the shield has ``cmd_vel`` instead of ``cmd_vel_raw``, and may have no ``bump``.

    Args:
        config_path: A graph's configuration, or a ROS parameter file.
        node_name: The fully qualified name of the node.
        add_note: Called for each key that is not a setting of the shield.
    """
    defaults = flatten_settings(ShieldNodeSettings())
    config = {}
    for key, value in read_config(config_path, [node_name]).items():
        if key not in defaults:
            add_note(f"{config_path}: '{key}' is ignored, as it is not a setting of the shield")
        elif not (key.startswith("topics.") and _is_default_topic(value, defaults[key])):
            config[key] = value
    other_sensors = (config.get(key) or "" for key in ("topics.clouds", "topics.ranges"))
    if any(map(format_setting_value, other_sensors)):
        # With another sensor set, the resolver would not search for a scan, but the node reads one.
        config.setdefault("topics.scans", defaults["topics.scans"])
    return config


def find_rule_paths(
    config: Mapping[str, Any], config_path: Path, add_note: Callable[[str], None]
) -> list[Path]:
    """Return the rule files that a shield enforces, or [] if its settings specify none.

    Args:
        config: The shield's settings, by dotted key.
        config_path: The file of ``config``, for relative paths.
        add_note: Called if ``learned_rules`` does not exist.
    """
    rules_path, learned_path = (
        _resolve_path(str(config[key]), config_path) if config.get(key) else None
        for key in ("rules", "learned_rules")
    )
    if learned_path and not learned_path.exists():  # the node creates it at the first failure
        add_note(f"{config_path}: learned_rules={learned_path} does not exist, so it adds no rules")
    if rules_path and not learned_path:
        learned_path = get_learned_rules_path(rules_path)
    if learned_path and learned_path.exists():
        return [rules_path or SHIPPED_RULES_PATH, learned_path]
    return [rules_path] if rules_path else []


def load_rule_files(paths: Sequence[Path]) -> RuleSet:
    """Return the rules of all ``paths``, in the language of the first."""
    return reduce(combine_rules, (check_robot_rules(read_rules(path), path) for path in paths))


def _is_default_topic(value: Any, default: Any) -> bool:
    return bool(value) and format_setting_value(value) == format_setting_value(default)


def _resolve_path(text: str, config_path: Path) -> Path:
    """Prefer the working directory, as the node does; fall back to that of ``config_path``."""
    path = Path(text).expanduser()
    fallback = config_path.parent / path
    return fallback if not path.exists() and fallback.exists() else path


def _find_node_names(bag_path: Path, command_topic: str) -> set[str]:
    with open_bag(bag_path) as bag:
        type_by_topic = {
            normalize_topic_name(topic.name, "/"): topic.type.rpartition("/")[2]
            for topic in +bag.counts
        }
    recorded_nodes = {
        topic.rpartition("/")[0]
        for topic, type_name in type_by_topic.items()
        if type_name == "ShieldDecision"
    }
    if len(recorded_nodes) == 1:
        return recorded_nodes

    role = ROLES["command"]
    topics = [topic for topic, type_name in type_by_topic.items() if type_name in role.types]
    for name in [command_topic] if command_topic else role.default_names:
        suffix = normalize_topic_name(name, "/")
        matches = [suffix] if suffix in topics else [t for t in topics if t.endswith(suffix)]
        if matches:
            topics = matches
            break
    return {qualify_name(topic.rpartition("/")[0], DEFAULT_NODE) for topic in topics}
