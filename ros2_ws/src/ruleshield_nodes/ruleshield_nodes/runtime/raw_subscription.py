"""The recorder's subscriptions. They are polled, so a busy executor cannot delay them."""

import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ruleshield.bags.storage.base import RawMessage, TopicMetadata
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.bags.storage.metadata import format_qos_profile

_QUEUE_DEPTH = 4000  # Fast DDS keeps at most 5,000 samples for a reader
_OVERLAP_DURATION = 2.0  # seconds for which a replaced subscription is still polled


class RawSubscription:
    """Receives a topic as serialized bytes, with the strongest QoS that all its publishers offer.

    When that QoS changes, the old and the new subscription overlap and duplicates are dropped.

    Args:
        node: The node that owns the subscriptions. It must not be added to an executor.
        topic_name: The fully qualified topic name.
        type_name: The message type, such as ``std_msgs/msg/String``.
        definitions: The source of the message definition that is stored in the bag.

    Attributes:
        missed_count: Messages that were skipped in the sequence numbers of a single publisher.
    """

    def __init__(
        self, node: Node, topic_name: str, type_name: str, definitions: MessageDefinitions
    ) -> None:
        package, *_, class_name = type_name.split("/")
        self._message_type = getattr(import_module(f"{package}.msg"), class_name)
        self._node = node
        definition_text = definitions.get_definition_text(type_name)
        self.topic = TopicMetadata(topic_name, type_name, "cdr", "ros2msg", definition_text)
        self.missed_count = 0
        self._subscriptions: list[Any] = []
        self._publisher_count = -1
        self._max_publisher_count = 0
        self._last_sequence_number: int | None = None
        self._qos_change_time = 0.0
        self._overlap_message_ids: set[tuple[int, int]] = set()
        self.update_qos()

    def update_qos(self) -> None:
        """Match the publishers' QoS or, until there is a publisher, the other subscribers'."""
        node, topic_name = self._node, self.topic.name
        publisher_count = node.count_publishers(topic_name)
        if publisher_count == self._publisher_count:
            return
        self._publisher_count = publisher_count
        self._max_publisher_count = max(publisher_count, self._max_publisher_count)

        publishers = node.get_publishers_info_by_topic(topic_name)
        if not publishers and self._subscriptions:
            return
        endpoints = publishers or node.get_subscriptions_info_by_topic(topic_name)
        qos = _select_compatible_qos([endpoint.qos_profile for endpoint in endpoints])
        if not self._subscriptions or self._subscriptions[-1].qos_profile != qos:
            self._add_subscription(qos)

    def is_type_obsolete(self) -> bool:
        """Return whether other nodes use the topic, and all with a different message type."""
        node, topic_name = self._node, self.topic.name
        endpoints = node.get_publishers_info_by_topic(topic_name)
        endpoints += node.get_subscriptions_info_by_topic(topic_name)
        type_names = {
            endpoint.topic_type for endpoint in endpoints if endpoint.node_name != node.get_name()
        }
        return bool(type_names) and self.topic.type not in type_names

    def close(self) -> None:
        """Destroy the subscriptions, so that this process can use another type on the topic."""
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())

    def take_messages(self) -> Iterator[RawMessage]:
        """Yield the messages that have arrived since the last call."""
        is_overlapping = len(self._subscriptions) > 1
        for subscription in self._subscriptions:
            while sample := subscription.handle.take_message(self._message_type, True):
                data, info = sample
                publish_time = info["source_timestamp"]
                if is_overlapping:
                    message_id = publish_time, hash(data)
                    if message_id in self._overlap_message_ids:
                        continue
                    self._overlap_message_ids.add(message_id)
                else:
                    self._count_missed_messages(info.get("publication_sequence_number"))
                receive_time = info["received_timestamp"] or time.time_ns()
                yield receive_time, publish_time or receive_time, self.topic, data
        if is_overlapping and time.monotonic() - self._qos_change_time > _OVERLAP_DURATION:
            self._node.destroy_subscription(self._subscriptions.pop(0))
            self._overlap_message_ids.clear()

    def _add_subscription(self, qos: QoSProfile) -> None:
        subscription = self._node.create_subscription(
            self._message_type, self.topic.name, lambda _: None, qos, raw=True
        )
        self._subscriptions.append(subscription)
        self._qos_change_time = time.monotonic()
        self._last_sequence_number = None
        is_reliable = qos.reliability == ReliabilityPolicy.RELIABLE
        is_latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        self.topic = self.topic._replace(offered_qos=format_qos_profile(is_reliable, is_latched))

    def _count_missed_messages(self, sequence_number: int | None) -> None:
        previous_number = self._last_sequence_number
        self._last_sequence_number = sequence_number
        if previous_number is None or sequence_number is None:
            return
        gap = sequence_number - previous_number - 1
        if gap > 0:
            # The sequence numbers of several publishers interleave, so their gaps are not losses.
            publisher_count = self._node.count_publishers(self.topic.name)
            if max(self._max_publisher_count, publisher_count) == 1:
                self.missed_count += gap


def _select_compatible_qos(profiles: list[QoSProfile]) -> QoSProfile:
    reliable, latched = ReliabilityPolicy.RELIABLE, DurabilityPolicy.TRANSIENT_LOCAL
    is_reliable = all(profile.reliability == reliable for profile in profiles)
    is_latched = bool(profiles) and all(profile.durability == latched for profile in profiles)
    return QoSProfile(
        depth=_QUEUE_DEPTH,
        reliability=reliable if is_reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=latched if is_latched else DurabilityPolicy.VOLATILE,
    )
