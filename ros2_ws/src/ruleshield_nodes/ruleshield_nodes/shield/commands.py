"""Serialize velocity commands, and publish them to the robot's base."""

import struct
from contextlib import suppress

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from ruleshield.robot.events import STOP, Command
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield_nodes.conversions.commands import command_to_twist, nanoseconds_to_time
from ruleshield_nodes.graphs.shield import parse_stamped
from ruleshield_nodes.runtime.recorder_handshake import RECORDER_INPUT_NODE
from ruleshield_nodes.shield.command_types import (
    find_type_mismatches,
    format_type_hint,
    select_command_type,
)

_QUEUE_DEPTH = 10

# A Twist in CDR is a four-byte header, whose second byte gives the byte order, and six doubles.
# Packing it directly avoids constructing six message objects for each command.
_LITTLE_ENDIAN_HEADER = b"\0\1\0\0"
_LITTLE_ENDIAN_TWIST = struct.Struct("<4s6d")
_BIG_ENDIAN_TWIST = struct.Struct(">4s6d")


def get_command_type(stamped: bool) -> type:
    return TwistStamped if stamped else Twist


def unpack_twist(data: bytes) -> Command:
    """Decode ``data``, a Twist in CDR."""
    layout = _LITTLE_ENDIAN_TWIST if data[1] & 1 else _BIG_ENDIAN_TWIST
    _, vx, vy, vz, wx, wy, wz = layout.unpack_from(data)
    return Command(vx, vy, wz, vz, wx, wy)


class CommandPublisher:
    """Publishes commands on ``settings.output``, as Twist or TwistStamped."""

    def __init__(self, node: Node, settings: ShieldNodeSettings) -> None:
        self._node = node
        self._topic = settings.output
        self._base_frame = settings.base_frame
        stamped = parse_stamped(settings, "stamped_out")
        self._detects_type = stamped is None
        self._is_waiting_for_base = stamped is None
        self._message_type = get_command_type(bool(stamped))
        self._publisher: Publisher | None = node.create_publisher(
            self._message_type, self._topic, _QUEUE_DEPTH
        )

    def publish_command(self, command: Command, stamp: int) -> None:
        """Publish ``command``. ``stamp`` is the time of a TwistStamped, in nanoseconds."""
        if self._publisher is None:  # the type is changing, so no subscriber could receive it
            return
        if self._is_waiting_for_base and self._is_initial_stop_for_recorder_only(command):
            return  # it would fix the topic's type in the bag before the base's type is known
        if self._message_type is Twist:
            vx, vy, wz, vz, wx, wy = command
            data = _LITTLE_ENDIAN_TWIST.pack(_LITTLE_ENDIAN_HEADER, vx, vy, vz, wx, wy, wz)
            self._publisher.publish(data)
        else:
            header = Header(stamp=nanoseconds_to_time(stamp), frame_id=self._base_frame)
            self._publisher.publish(TwistStamped(header=header, twist=command_to_twist(command)))

    def wait_for_delivery(self, timeout: float) -> None:
        """Wait at most ``timeout`` seconds until the subscribers have acknowledged each command."""
        if self._publisher is not None:
            with suppress(RuntimeError):  # not every middleware can wait
                self._publisher.wait_for_all_acked(Duration(seconds=timeout))

    def update_message_type(self) -> None:
        """With ``stamped_out`` auto, switch to the type that all subscribers use."""
        if not self._detects_type:
            return
        subscribers = self._node.get_subscriptions_info_by_topic(self._topic)
        message_type = select_command_type(self._message_type, subscribers)
        if self._publisher is None:
            self._message_type = message_type
            # This fails until a recorder in the same process has released the previous type.
            with suppress(RuntimeError):
                self._publisher = self._node.create_publisher(
                    message_type, self._topic, _QUEUE_DEPTH
                )
                self._node.get_logger().info(f"'{self._topic}' has type {message_type.__name__}")
        elif message_type is not self._message_type:
            self._node.destroy_publisher(self._publisher)
            self._publisher, self._message_type = None, message_type

    def find_problems(self) -> list[str]:
        """Return an error for each subscriber type that differs, and for other publishers."""
        subscribers = self._node.get_subscriptions_info_by_topic(self._topic)
        hint = format_type_hint("stamped_out", self._message_type, self._detects_type)
        problems = find_type_mismatches(self._topic, subscribers, self._message_type, hint)
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        publisher_names = [publisher.node_name for publisher in publishers]
        if self._publisher is not None:
            with suppress(ValueError):
                publisher_names.remove(self._node.get_name())
        if publisher_names:
            problems.append(
                f"another node publishes on '{self._topic}', and so bypasses the shield: "
                + ", ".join(sorted(set(publisher_names)))
            )
        return problems

    def _is_initial_stop_for_recorder_only(self, command: Command) -> bool:
        """Return whether ``command`` is a stop, before any motion, that only the recorder gets."""
        subscriber_names = {
            subscriber.node_name
            for subscriber in self._node.get_subscriptions_info_by_topic(self._topic)
            if subscriber.topic_type.rpartition("/")[2] == self._message_type.__name__
        }
        self._is_waiting_for_base = command == STOP and subscriber_names <= {RECORDER_INPUT_NODE}
        return self._is_waiting_for_base and RECORDER_INPUT_NODE in subscriber_names
