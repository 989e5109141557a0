"""Assign a bag's topics to the shield's inputs, by conventional name or by message type.

A role is a field name of ``Topics``, such as ``command`` or ``scans``.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ruleshield.bags.storage.bag import Bag
from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_topic_name
from ruleshield.robot.messages import FailureSource
from ruleshield.robot.settings import Topics

TopicsByRole = dict[str, tuple[str, ...]]


class TopicRole(NamedTuple):
    """How to find the topic of one input.

    Attributes:
        description: A plural noun, for messages.
        types: The accepted message types, without their packages. Empty to accept any.
        default_names: The conventional topic names, by priority.
        option: The command-line option that sets the topic.
    """

    description: str
    types: tuple[str, ...]
    default_names: tuple[str, ...]
    option: str


_TF_TYPES = ("TFMessage", "tfMessage")
_DETECTION_TYPES = ("Detection3DArray", "Detection2DArray")
_TWIST_TYPES = ("Twist", "TwistStamped")

ROLES = {
    "command": TopicRole("commands", _TWIST_TYPES, ("cmd_vel_raw", "cmd_vel"), "--command-topic"),
    "scans": TopicRole("scans", ("LaserScan",), ("scan", "base_scan"), "--scan-topic"),
    "clouds": TopicRole("point clouds", ("PointCloud2",), ("points",), "--topics.clouds"),
    "ranges": TopicRole("ranges", ("Range",), (), "--topics.ranges"),
    "detections": TopicRole("detections", _DETECTION_TYPES, ("detections",), "--topics.detections"),
    "odometry": TopicRole("odometry", ("Odometry",), ("odom",), "--topics.odometry"),
    "failures": TopicRole("failures", (), ("bump",), "--failure-topic"),
    "tf": TopicRole("transforms", _TF_TYPES, ("tf",), "--topics.tf"),
    "tf_static": TopicRole("static transforms", _TF_TYPES, ("tf_static",), "--topics.tf-static"),
}

_RANGE_SENSOR_ROLES = ("scans", "clouds", "ranges")
_NAME_ONLY_ROLES = ("failures", "tf", "tf_static")  # their types do not identify them
_OPTIONAL_ROLES = ("detections", "odometry", *_NAME_ONLY_ROLES)
_BUMPER_NAME_PATTERN = re.compile("bump|hazard")


class TopicResolver:
    """Selects the topics of ``bag``, and reports unused candidates to ``add_note``."""

    def __init__(self, bag: Bag, add_note: Callable[[str], None]) -> None:
        self._bag_path = bag.path
        self._add_note = add_note
        self._type_by_topic = {topic.name: topic.type.rpartition("/")[2] for topic in bag.counts}
        self._nonempty_topics = {topic.name for topic in +bag.counts}
        self._robot_namespace = ""

    def resolve_topics(self, requested: Mapping[str, Any], prefer_base_commands: bool) -> Topics:
        """Return a topic selection for every role.

        Args:
            requested: Topic names by role. A name may omit its namespace.
            prefer_base_commands: Prefer the commands that the base received (``cmd_vel``) to the
                input of a shield (``cmd_vel_raw``).

        Raises:
            RuleshieldError: A required topic is missing or ambiguous.
        """
        selected = {role: self._resolve_requested(role, value) for role, value in requested.items()}
        if not selected.get("command"):
            namespaces = (_get_namespace(topics[0]) for topics in selected.values() if topics)
            self._robot_namespace = next(namespaces, "")
            names = ROLES["command"].default_names
            names = names[::-1] if prefer_base_commands else names
            selected["command"] = self._select_required("command", names)
        command_topic = selected["command"][0]
        if self._nonempty_topics.isdisjoint(selected["command"]):
            raise RuleshieldError(f"{self._bag_path} has no commands: {command_topic} is empty")
        self._robot_namespace = _get_namespace(command_topic)

        if not any(selected.get(role) for role in _RANGE_SENSOR_ROLES):
            unset_roles = [role for role in _RANGE_SENSOR_ROLES if role not in selected]
            selected |= self._select_range_sensors(unset_roles)
        for role in _OPTIONAL_ROLES:
            if role not in selected:
                selected[role] = self._select_optional(role)
        self._note_unused_topics(selected)
        return build_topics(selected)

    def format_topic_list(self, types: Sequence[str] = ()) -> str:
        """Return the topics of ``types``, or all topics if there are none, for an error message."""
        names = [name for name, type_name in self._type_by_topic.items() if type_name in types]
        entries = []
        for name in sorted(names or self._type_by_topic):
            suffix = "" if name in self._nonempty_topics else ", empty"
            entries.append(f"{name} ({self._type_by_topic[name]}{suffix})")
        return ", ".join(entries) or "no topics"

    def _resolve_requested(self, role: str, value: str | tuple[str, ...]) -> tuple[str, ...]:
        """Return the bag's names for the topics in ``value``, with one entry per field selector."""
        resolved: list[str] = []
        for text in as_topic_list(value):
            name, colon, fields = text.partition(":")
            topic = self._find_topic(role, name.strip())
            resolved += [topic + colon + field for field in fields.split(",")]
        return tuple(resolved)

    def _find_topic(self, role: str, name: str) -> str:
        _, types, _, option = ROLES[role]
        matches = _match_topic_name(name, list(self._type_by_topic))
        if len(matches) != 1:
            problem = f"several topics named {name}" if matches else f"no topic {name}"
            listing = ", ".join(matches) or self.format_topic_list(types)
            raise RuleshieldError(f"{self._bag_path} has {problem}, for {option}. It has {listing}")
        (topic,) = matches
        if types and self._type_by_topic[topic] not in types:
            raise RuleshieldError(
                f"{topic} has type {self._type_by_topic[topic]}, but {option} requires "
                f"{' or '.join(types)}. The bag has {self.format_topic_list(types)}"
            )
        return topic

    def _list_topics_by_type(self, role: str) -> list[str]:
        types = ROLES[role].types or ("Bool",)
        return sorted(name for name in self._nonempty_topics if self._type_by_topic[name] in types)

    def _list_candidates(self, role: str, names: Sequence[str] = ()) -> list[str]:
        """Match by name in the robot's namespace, then in any namespace, then by type."""
        topics = self._list_topics_by_type(role)
        for name in names or ROLES[role].default_names:
            expected_name = normalize_topic_name(name, self._robot_namespace)
            exact_matches = [t for t in topics if normalize_topic_name(t, "/") == expected_name]
            if matches := exact_matches or _match_topic_name(name, topics):
                return matches
        return [] if role in _NAME_ONLY_ROLES else topics

    def _select_required(self, role: str, names: Sequence[str] = ()) -> tuple[str, ...]:
        description, types, _, option = ROLES[role]
        candidates = self._list_candidates(role, names)
        if len(candidates) > 1:
            raise RuleshieldError(
                f"{self._bag_path} has {description} on several topics: {', '.join(candidates)}. "
                f"Choose with {option}"
            )
        if not candidates:
            raise RuleshieldError(
                f"{self._bag_path} has no {description} ({' or '.join(types)}). "
                f"It has {self.format_topic_list()}"
            )
        return tuple(candidates)

    def _select_range_sensors(self, roles: list[str]) -> TopicsByRole:
        """Select the first of ``roles`` that has a topic. Of ``ranges``, all topics are used."""
        for role in roles:
            if topics := self._list_topics_by_type(role):
                return {role: tuple(topics) if role == "ranges" else self._select_required(role)}
        raise RuleshieldError(
            f"{self._bag_path} has no sensor that the shield can use (LaserScan, PointCloud2 or "
            f"Range). It has {self.format_topic_list()}"
        )

    def _select_optional(self, role: str) -> tuple[str, ...]:
        candidates = self._list_candidates(role)
        if role == "detections":  # 2D detections rarely have a 3D position
            candidates = [t for t in candidates if self._type_by_topic[t] == "Detection3DArray"]
        return tuple(candidates) if len(candidates) == 1 else ()

    def _note_unused_topics(self, selected: TopicsByRole) -> None:
        bumper_topics = sorted(filter(_BUMPER_NAME_PATTERN.search, self._nonempty_topics))
        if bumper_topics and not selected["failures"]:
            topic = bumper_topics[0]
            self._add_note(f"if {topic} reports failures, pass --failure-topic {topic}:FIELD")
        for role in (*_RANGE_SENSOR_ROLES, "detections", "odometry"):
            used_topics = selected.get(role, ())
            unused_topics = [t for t in self._list_topics_by_type(role) if t not in used_topics]
            if unused_topics and not (role == "odometry" and used_topics):
                self._add_note(
                    f"{', '.join(unused_topics)} left unused; "
                    f"to change that, use {ROLES[role].option}"
                )


def as_topic_list(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """Return the non-empty names in ``value``, a field of ``Topics`` with one name or several."""
    return tuple(filter(None, [value] if isinstance(value, str) else value))


def build_topics(topics_by_role: TopicsByRole) -> Topics:
    """Invert ``as_topic_list`` for every role. A role not in ``topics_by_role`` gets no topic."""
    values: dict[str, Any] = {}
    for role in ROLES:
        topics = topics_by_role.get(role, ())
        is_single_topic = isinstance(getattr(Topics, role), str)
        values[role] = "".join(topics) if is_single_topic else topics
    return Topics(**values)


def strip_field_selector(text: str) -> str:
    """Return the topic name of ``text``, which has the form ``TOPIC[:FIELD[=VALUE]]``."""
    return FailureSource.from_text(text).topic


def _match_topic_name(name: str, topics: list[str]) -> list[str]:
    """Return the topic named ``name`` or, if there is none, all that end with it."""
    name = normalize_topic_name(name, "/") or "/"
    absolute_names = {topic: normalize_topic_name(topic, "/") for topic in topics}
    for topic in topics:
        if absolute_names[topic] == name:
            return [topic]
    return sorted(topic for topic in topics if absolute_names[topic].endswith(name))


def _get_namespace(topic: str) -> str:
    namespace_length = strip_field_selector(topic).rfind("/") + 1
    return topic[:namespace_length].lstrip("/")
