"""The shield's subscriptions, and the checks of their publishers."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import LaserScan, PointCloud2, Range
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import Event
from ruleshield.robot.messages import FailureSource, Translator
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield_nodes.graphs.shield import parse_stamped
from ruleshield_nodes.runtime.qos import make_latched_qos
from ruleshield_nodes.runtime.recorder_handshake import RecordingGate
from ruleshield_nodes.shield.command_types import (
    find_type_mismatches,
    format_type_hint,
    select_command_type,
)
from ruleshield_nodes.shield.commands import get_command_type, unpack_twist

_RELIABLE_QOS = QoSProfile(depth=10)
_BEST_EFFORT_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


def resolve_topic_names(node: Node, settings: ShieldNodeSettings) -> ShieldNodeSettings:
    """Return ``settings`` with each topic resolved by the namespace and remappings of ``node``."""
    resolved_names = {
        key: _resolve_topic_setting(node, value) for key, value in vars(settings.topics).items()
    }
    topics = replace(settings.topics, **resolved_names)
    output_topic = _resolve_topic_setting(node, settings.output)
    if topics.command == output_topic:
        raise RuleshieldError(f"topics.command and output are both '{topics.command}'")
    return replace(settings, topics=topics, output=output_topic)


def _resolve_topic_setting(node: Node, value: Any) -> Any:
    """Resolve ``value``, which is ``TOPIC``, ``TOPIC:FIELD`` or a tuple of them."""
    if isinstance(value, tuple):
        # ROS parameters cannot be empty lists, so [""] represents one.
        return tuple(_resolve_topic_setting(node, item) for item in value if item)
    if not value:
        return ""
    topic, separator, field = value.partition(":")
    try:
        return node.resolve_topic_name(topic.strip()) + separator + field
    except RuntimeError:
        raise RuleshieldError(f"'{topic}' is not a valid topic name") from None


class InputSubscriptions:
    """Subscribes to the shield's inputs, and translates each message to an event.

    While a robot is recorded, sensor readings and poses are dropped until the recorder receives
    their topic. Other inputs need no such gate: the journal contains commands and failures, and
    static transforms are latched.

    Args:
        node: The node that owns the subscriptions.
        settings: The shield's settings, with resolved topic names.
        on_event: Called with each event.
    """

    def __init__(
        self, node: Node, settings: ShieldNodeSettings, on_event: Callable[[Event], None]
    ) -> None:
        topics = settings.topics
        self._node = node
        self._topics = topics
        self._on_event = on_event
        self._translate_message = Translator(settings)
        self._subscriptions: dict[str, Any] = {}
        self._type_hints: dict[str, str] = {}
        self._next_cloud_times = dict.fromkeys(topics.clouds, 0.0)  # seconds on the steady clock
        self._recording_gate = RecordingGate(node, (*topics.sensors, *topics.poses))

        failure_topics = {text: FailureSource.from_text(text).topic for text in topics.failures}
        bool_topics = [topic for text, topic in failure_topics.items() if ":" not in text]
        field_topics = [topic for topic in failure_topics.values() if topic not in bool_topics]
        # The message types of these topics are read from their publishers.
        self._untyped_topics = [*topics.detections, *field_topics]

        stamped = parse_stamped(settings, "stamped_in")
        self._detects_command_type = stamped is None
        self._command_type = get_command_type(bool(stamped))
        self._had_command_publisher = False
        self._destroyed_subscriptions: list[Any] = []

        sensor_qos, static_qos = qos_profile_sensor_data, make_latched_qos(100)
        self._subscribe_to_commands()
        self._add_topics(bool_topics, Bool, _RELIABLE_QOS, "give topics.failures as TOPIC:FIELD")
        self._add_topics(topics.scans, LaserScan, sensor_qos, "see topics.scans")
        self._add_topics(topics.ranges, Range, sensor_qos, "see topics.ranges")
        # A point cloud spans many packets. With best effort, one lost packet drops all of it.
        self._add_topics(topics.clouds, PointCloud2, _RELIABLE_QOS, "see topics.clouds")
        self._add_topics([topics.odometry], Odometry, sensor_qos, "see topics.odometry")
        self._add_topics([topics.tf], TFMessage, _BEST_EFFORT_QOS, "see topics.tf")
        self._add_topics([topics.tf_static], TFMessage, static_qos, "see topics.tf_static")

    def subscribe_to_discovered_topics(self) -> list[str]:
        """Subscribe to each untyped topic that now has a publisher.

        Returns:
            An error message for each topic whose message type cannot be imported.
        """
        problems = []
        for topic in self._untyped_topics:
            if topic in self._subscriptions:
                continue
            publishers = self._node.get_publishers_info_by_topic(topic)
            if not publishers:
                continue
            type_name = publishers[0].topic_type
            package, _, class_name = type_name.rpartition("/")
            try:
                message_type = getattr(import_module(package.replace("/", ".")), class_name)
            except (ImportError, AttributeError):
                problems.append(f"'{topic}' has the type {type_name}: source its package")
                continue
            qos = qos_profile_sensor_data if topic in self._topics.detections else _RELIABLE_QOS
            self._add_topics([topic], message_type, qos, "a topic can have only one type")
        return problems

    def update_command_type(self) -> None:
        """With ``stamped_in`` auto, switch to the type that all publishers of commands use.

        The subscription starts as Twist before any publisher is known, because a discovery server
        announces a topic's publishers only to processes that have an endpoint on that topic.
        """
        topic = self._topics.command
        if not (self._detects_command_type and topic):
            return
        publishers = self._node.get_publishers_info_by_topic(topic)
        message_type = select_command_type(self._command_type, publishers)
        if topic not in self._subscriptions:
            self._command_type = message_type
            # This fails until a recorder in the same process has released the previous type.
            with suppress(RuntimeError):
                self._subscribe_to_commands()
                self._node.get_logger().info(f"'{topic}' has type {message_type.__name__}")
        elif message_type is not self._command_type and not self._had_command_publisher:
            # A process can have one type per topic. Destroying a subscription with queued events
            # can crash EventsExecutor, so this waits one period after the last matching publisher
            # has left, and keeps the Python objects referenced.
            del self._subscriptions[topic]
            self._destroyed_subscriptions = [
                subscription
                for subscription in self._node.subscriptions
                if subscription.topic_name == topic
            ]
            for subscription in self._destroyed_subscriptions:
                self._node.destroy_subscription(subscription)
            self._command_type = message_type
        type_name = f"geometry_msgs/msg/{self._command_type.__name__}"
        self._had_command_publisher = any(
            publisher.topic_type == type_name for publisher in publishers
        )

    def check_publishers(self) -> list[str]:
        """Resubscribe with best-effort QoS where a publisher requires it.

        Returns:
            An error message for each message type that differs from the subscription's.
        """
        problems = []
        for topic, subscription in list(self._subscriptions.items()):
            publishers = self._node.get_publishers_info_by_topic(topic)
            hint = self._type_hints[topic]
            problems += find_type_mismatches(topic, publishers, subscription.msg_type, hint)
            has_best_effort_publisher = any(
                publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
                for publisher in publishers
            )
            if has_best_effort_publisher and subscription.qos_profile is _RELIABLE_QOS:
                self._add_topics([topic], subscription.msg_type, _BEST_EFFORT_QOS, hint)
                self._node.get_logger().info(f"'{topic}' is now received with best-effort QoS")
        return problems

    def _subscribe_to_commands(self) -> None:
        hint = format_type_hint("stamped_in", self._command_type, self._detects_command_type)
        self._add_topics([self._topics.command], self._command_type, _RELIABLE_QOS, hint)

    def _add_topics(
        self, topics: Sequence[str], message_type: type, qos: QoSProfile, type_hint: str
    ) -> None:
        """Subscribe to each non-empty name in ``topics``. ``type_hint`` ends a mismatch error."""
        for topic in filter(None, topics):
            is_raw = topic == self._topics.command and message_type is Twist
            callback = partial(self._on_message, topic, qos)
            self._type_hints[topic] = type_hint
            self._subscriptions[topic] = self._node.create_subscription(
                message_type, topic, callback, qos, raw=is_raw
            )

    def _on_message(self, topic: str, qos: QoSProfile, message: Any) -> None:
        # A replaced subscription is ignored, because destroying it can crash the executor.
        subscription = self._subscriptions.get(topic)
        is_replaced = subscription is None or qos is not subscription.qos_profile
        if is_replaced or self._recording_gate.should_drop(topic):
            return
        if type(message) is bytes:
            self._on_event(unpack_twist(message))
        elif topic in self._next_cloud_times:
            self._on_cloud(topic, message)
        else:
            self._on_event(self._translate_message(topic, message))

    def _on_cloud(self, topic: str, message: PointCloud2) -> None:
        """Process ``message`` unless ``topic`` is rate-limited, so that commands do not queue.

        With n cloud topics, each uses at most 1 / (n + 1) of the executor's time.
        """
        start_time = time.monotonic()
        if start_time < self._next_cloud_times[topic]:
            return
        self._on_event(self._translate_message(topic, message))
        duration = time.monotonic() - start_time
        self._next_cloud_times[topic] = start_time + duration * (len(self._next_cloud_times) + 1)
