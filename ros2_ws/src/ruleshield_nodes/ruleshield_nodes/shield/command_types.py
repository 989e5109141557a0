"""Select Twist or TwistStamped for a command topic, from a parameter or from the topic's peers."""

from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped

from ruleshield_nodes.runtime.recorder_handshake import RECORDER_INPUT_NODE

_COMMAND_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}


def select_command_type(current_type: type, peers: Sequence[Any]) -> type:
    """Return the type that all ``peers`` use, or ``current_type`` if they do not agree on one.

    A peer of ``current_type`` is therefore never disconnected. The recorder is ignored, because it
    takes its type from the shield.
    """
    type_names = {peer.topic_type for peer in peers if peer.node_name != RECORDER_INPUT_NODE}
    return (
        _COMMAND_TYPES.get(type_names.pop(), current_type) if len(type_names) == 1 else current_type
    )


def find_type_mismatches(
    topic: str, peers: Sequence[Any], message_type: type, hint: str
) -> list[str]:
    """Return an error message, ending in ``hint``, for each other type that ``peers`` use."""
    expected = message_type.__name__
    actual = {
        peer.topic_type.rpartition("/")[2]
        for peer in peers
        if peer.node_name != RECORDER_INPUT_NODE
    }
    return [
        f"'{topic}' is used as {name}, not as {expected}: {hint}"
        for name in sorted(actual - {expected})
    ]


def format_type_hint(parameter: str, current_type: type, is_detected: bool) -> str:
    """Return the fix for a peer whose type is not ``current_type``."""
    fix = f"set {parameter} to {str(current_type is Twist).lower()}"
    return f"give all nodes on this topic one type, or {fix}" if is_detected else fix
