"""Select a node's sections of a ROS 2 parameter file, as rcl and rclpy do."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

PARAMETERS_KEY = "ros__parameters"


class Section(NamedTuple):
    """The ``parameters`` for the nodes whose fully qualified names match ``pattern``.

    In ``pattern``, the segment ``*`` matches one segment, and ``**`` any number, including none.
    """

    pattern: str
    parameters: Any

    def matches_node(self, node_name: str) -> bool:
        """Return whether this section applies to the fully qualified ``node_name``."""
        segments = _split_name(node_name)
        matched_counts = {0}
        for expected in _split_name(self.pattern):
            if expected == "**" and matched_counts:
                matched_counts = set(range(min(matched_counts), len(segments) + 1))
            else:
                matched_counts = {
                    count + 1
                    for count in matched_counts
                    if count < len(segments) and expected in ("*", segments[count])
                }
        return len(segments) in matched_counts


def find_sections(document: Mapping[Any, Any]) -> list[Section]:
    """Return the sections of ``document`` in order of precedence, the lowest first.

    That is file order: a wildcard overrides an exact name that precedes it.
    """
    return list(_walk_sections(document, ()))


def remove_sections(document: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return the entries of ``document`` that belong to no section."""
    remainder = {}
    for key, value in document.items():
        if isinstance(value, dict) and find_sections({key: value}):
            if key != PARAMETERS_KEY and (nested := remove_sections(value)):
                remainder[key] = nested
        elif key != PARAMETERS_KEY:
            remainder[key] = value
    return remainder


def qualify_name(*parts: str) -> str:
    """Join namespaces and a node name into a fully qualified name."""
    return "/" + "/".join(segment for part in parts for segment in _split_name(part))


def resolve_namespace(namespace: str, parent_namespace: str) -> str:
    """Return ``namespace`` if it is absolute, and otherwise its name under ``parent_namespace``."""
    return qualify_name("" if namespace.startswith("/") else parent_namespace, namespace)


def _walk_sections(mapping: Mapping[Any, Any], parents: tuple[str, ...]) -> Iterator[Section]:
    for key, value in mapping.items():
        if key == PARAMETERS_KEY:
            yield Section(qualify_name(*parents) if parents else "/**", value)
        elif isinstance(value, dict):
            yield from _walk_sections(value, (*parents, str(key)))


def _split_name(name: str) -> list[str]:
    return [segment for segment in name.strip().split("/") if segment]
