"""The ``recorder`` node: writes the topics of the other nodes in its namespace to a rosbag2."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node, NodeNameNonExistentError
from rclpy.serialization import serialize_message
from std_msgs.msg import String

from ruleshield.bags.storage.async_writer import AsyncBagWriter
from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.bags.storage.metadata import format_qos_profile
from ruleshield.bags.storage.writer import BagWriter, create_unique_directory
from ruleshield.config import declare_setting
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text
from ruleshield_nodes.runtime.executor import OPEN_NODE_OPTIONS, read_settings, run_node
from ruleshield_nodes.runtime.qos import make_latched_qos
from ruleshield_nodes.runtime.raw_subscription import RawSubscription
from ruleshield_nodes.runtime.recorder_handshake import (
    CONFIRMATION_TOPIC,
    RECORDER_INPUT_NODE,
    is_recordable,
)

_POLL_PERIOD = 0.02  # seconds
_DISCOVERY_PERIOD = 0.1  # seconds
_STATUS_PERIOD = 1.0  # seconds
_PEER_EXIT_TIMEOUT = 3.5  # seconds; ros2 launch escalates from SIGINT to SIGTERM after 5
_BYTES_PER_MEBIBYTE = 1 << 20
_COMMAND_TYPES = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_STRING_TYPE = "std_msgs/msg/String"


@dataclass(frozen=True)
class RecorderSettings:
    """The parameters of the ``recorder`` node."""

    bag: str = declare_setting(
        "bag", "The bag's directory. If it exists, a numeric suffix is appended."
    )
    nodes: tuple[str, ...] = declare_setting(
        (), "The nodes whose topics are recorded; by default, all in the namespace."
    )
    topics: tuple[str, ...] = declare_setting((), "Additional topics to record.")
    rules: str = declare_setting("", "A rule file. Each version of it is recorded on ~/rules.")
    buffer: int = declare_setting(256, "The write buffer for a slow or full disk, in MiB.", low=0)


class RecorderNode(Node):
    """Discovers topics and polls them on a background thread.

    Args:
        peer_exit_timeout: Seconds for which ``close`` waits for the recorded nodes to exit.
    """

    def __init__(self, peer_exit_timeout: float = 0.0, **options: Any) -> None:
        super().__init__("recorder", **OPEN_NODE_OPTIONS, **options)
        self._peer_exit_timeout = peer_exit_timeout
        self._settings = read_settings(self, RecorderSettings())
        self._definitions = MessageDefinitions()
        self._writer = BagWriter(create_unique_directory(Path(self._settings.bag)))
        buffer_size = self._settings.buffer * _BYTES_PER_MEBIBYTE
        self._async_writer = AsyncBagWriter(self._writer, buffer_size)
        # No executor spins this node, so only the polling thread takes its messages.
        self._input_node = Node(
            RECORDER_INPUT_NODE,
            namespace=self.get_namespace(),
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._confirmation_publisher = self.create_publisher(
            String, CONFIRMATION_TOPIC, make_latched_qos(1)
        )
        self._raw_subscriptions: dict[str, RawSubscription] = {}
        self._received_topics: set[str] = set()
        self._rejected_topics: set[str] = set()
        self._recorded_rules_text = ""
        self._last_problem = ""
        self._thread_error = ""
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_tasks, name="recorder", daemon=True)
        self._thread.start()
        self.get_logger().info(f"recording into {self._writer.directory}")

    def close(self) -> None:
        """Record the remaining messages, and finalize the bag."""
        deadline = time.monotonic() + self._peer_exit_timeout
        while self._list_recorded_nodes() and time.monotonic() < deadline:
            time.sleep(_POLL_PERIOD)
        self._stop_event.set()
        self._thread.join()
        self._record_messages()
        self._record_rule_file()
        for subscription in self._raw_subscriptions.values():
            self._writer.declare_topic(subscription.topic)
        self._async_writer.close()
        self._publish_diagnostics()
        self._input_node.destroy_node()

        written_count = self._async_writer.written_count
        summary = f"recorded {written_count:,} messages in {self._writer.directory}"
        if lost_count := self._async_writer.lost_count:
            summary += f", and lost {lost_count:,}"
        self.get_logger().info(summary)

    def _run_tasks(self) -> None:
        task_periods = {
            self._record_messages: 0.0,
            self._update_subscriptions: _DISCOVERY_PERIOD,
            self._record_rule_file: _STATUS_PERIOD,
            self._publish_diagnostics: _STATUS_PERIOD,
        }
        next_run_times = dict.fromkeys(task_periods, 0.0)
        while not self._stop_event.wait(_POLL_PERIOD):
            for task, period in task_periods.items():
                now = time.monotonic()
                if now < next_run_times[task]:
                    continue
                next_run_times[task] = now + period
                try:
                    task()
                except Exception as error:  # reported in the diagnostics; recording continues
                    self._thread_error = f"the recording may be incomplete: {error!r}"

    def _record_messages(self) -> None:
        subscriptions = self._raw_subscriptions.values()
        messages = [
            message for subscription in subscriptions for message in subscription.take_messages()
        ]
        for message in sorted(messages, key=itemgetter(0)):  # by receive time
            self._async_writer.enqueue_message(message)
        for subscription in subscriptions:
            self._async_writer.lost_count += subscription.missed_count
            subscription.missed_count = 0

        new_topics = {topic.name for _, _, topic, _ in messages} - self._received_topics
        if new_topics:
            self._received_topics |= new_topics
            confirmation = String(data="\n".join(sorted(self._received_topics)))
            self._confirmation_publisher.publish(confirmation)

    def _list_recorded_nodes(self) -> list[str]:
        selected_names = self._settings.nodes
        recorder_names = self.get_name(), RECORDER_INPUT_NODE
        return [
            name
            for name, namespace in self._input_node.get_node_names_and_namespaces()
            if namespace == self.get_namespace()
            and name not in recorder_names
            and not name.startswith("_")
            and (name in selected_names or not selected_names)
        ]

    def _list_selected_topics(self) -> list[tuple[str, list[str]]]:
        """Return the name and the type names of each topic to record. A topic may repeat."""
        node, namespace = self._input_node, self.get_namespace()
        topics = []
        for node_name in self._list_recorded_nodes():
            with suppress(NodeNameNonExistentError):
                topics += node.get_publisher_names_and_types_by_node(node_name, namespace)
                topics += node.get_subscriber_names_and_types_by_node(node_name, namespace)
        topics = [(name, type_names) for name, type_names in topics if is_recordable(name)]

        extra_names = {node.resolve_topic_name(name) for name in self._settings.topics}
        if extra_names:
            all_topics = node.get_topic_names_and_types()
            topics += [(name, type_names) for name, type_names in all_topics if name in extra_names]
        return topics

    def _close_obsolete_subscriptions(self) -> None:
        """Unsubscribe from a command topic that has switched between Twist and TwistStamped."""
        for name, subscription in list(self._raw_subscriptions.items()):
            if subscription.topic.type not in _COMMAND_TYPES or not subscription.is_type_obsolete():
                continue
            self._record_messages()
            self._raw_subscriptions.pop(name).close()
            if name in self._received_topics:  # a bag has one type for each topic
                self._rejected_topics.add(name)
                self.get_logger().error(f"stopped recording {name}, because its type has changed")

    def _update_subscriptions(self) -> None:
        self._close_obsolete_subscriptions()
        for name, type_names in self._list_selected_topics():
            if name in self._raw_subscriptions or name in self._rejected_topics:
                continue
            try:
                self._raw_subscriptions[name] = RawSubscription(
                    self._input_node, name, type_names[0], self._definitions
                )
            except (AttributeError, ImportError, RuleshieldError, RuntimeError):
                self._rejected_topics.add(name)
                self.get_logger().error(f"cannot record {name}: is {type_names[0]} installed?")
        for subscription in self._raw_subscriptions.values():
            subscription.update_qos()

    def _record_rule_file(self) -> None:
        """Write the rule file's text to ``~/rules`` in the bag, if it has changed."""
        with suppress(RuleshieldError):
            text = read_text(Path(self._settings.rules)) if self._settings.rules else ""
            if text == self._recorded_rules_text:
                return
            self._recorded_rules_text = text
            now = time.time_ns()
            topic = TopicMetadata(
                self.resolve_topic_name("~/rules"),
                _STRING_TYPE,
                "cdr",
                "ros2msg",
                self._definitions.get_definition_text(_STRING_TYPE),
                format_qos_profile(True, True),  # reliable and latched
            )
            self._async_writer.enqueue_message(
                (now, now, topic, serialize_message(String(data=text)))
            )

    def _get_status(self) -> tuple[bytes, str]:
        """Return the diagnostic level, and the most severe problem or an empty string."""
        if error := self._async_writer.error:
            return DiagnosticStatus.ERROR, f"cannot write to {self._writer.directory}: {error}"
        if self._thread_error:
            return DiagnosticStatus.ERROR, self._thread_error
        if self._async_writer.lost_count:
            return DiagnosticStatus.WARN, "messages were lost"
        if self._rejected_topics:
            topic_names = ", ".join(sorted(self._rejected_topics))
            return DiagnosticStatus.WARN, f"cannot record {topic_names}"
        return DiagnosticStatus.OK, ""

    def _publish_diagnostics(self) -> None:
        level, problem = self._get_status()
        if problem and problem != self._last_problem:
            self.get_logger().error(problem)
        self._last_problem = problem
        values = {
            "bag": self._writer.directory,
            "written": self._async_writer.written_count,
            "lost": self._async_writer.lost_count,
        }
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=problem or "recording",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(message)


create_node = RecorderNode


def main() -> None:
    run_node(partial(create_node, peer_exit_timeout=_PEER_EXIT_TIMEOUT))
