"""Synchronize a node with the recorder, so that the bag has all that an exact replay needs."""

import time
from collections.abc import Callable, Sequence

from rcl_interfaces.msg import ParameterEvent
from rclpy.node import Node
from std_msgs.msg import String

from ruleshield_nodes.graphs.plan import INPUT_TIMEOUT_PARAMETER, RECORDER_TIMEOUT_PARAMETER
from ruleshield_nodes.runtime.qos import make_latched_qos

#: The name of the node that owns the recorder's subscriptions.
RECORDER_INPUT_NODE = "recorder_inputs"

#: The topic on which the recorder lists, one per line, the topics that have delivered a message.
CONFIRMATION_TOPIC = "recorder/_received"

_POLL_PERIOD = 0.02  # seconds


def is_recordable(topic: str) -> bool:
    """Return False if ``topic`` is hidden, or if every node on the network publishes on it."""
    return topic not in ("/rosout", "/parameter_events") and "/_" not in topic


def publish_settings(node: Node) -> None:
    """Publish all parameters of ``node`` on ``~/settings``, if its graph is recorded."""
    if not node.has_parameter(RECORDER_TIMEOUT_PARAMETER):
        return
    names = node.get_parameters_by_prefix("")
    parameters = [node.get_parameter(name).to_parameter_msg() for name in names]
    event = ParameterEvent(node=node.get_fully_qualified_name(), new_parameters=parameters)
    node.create_publisher(ParameterEvent, "~/settings", make_latched_qos(1)).publish(event)


class RecordingGate:
    """Makes ``node`` drop messages on ``topics`` until the recorder receives them too.

    A decision cannot be replayed if one of its inputs is missing from the bag. Only a received
    message confirms a topic: the recorder's subscription can be discovered long before it has
    matched the publisher.
    """

    def __init__(self, node: Node, topics: Sequence[str]) -> None:
        self._timeout = _get_timeout(node, INPUT_TIMEOUT_PARAMETER)
        self._unconfirmed_topics = set(filter(is_recordable, topics if self._timeout else ()))
        self._first_message_times: dict[str, float] = {}
        if self._unconfirmed_topics:
            node.create_subscription(
                String, CONFIRMATION_TOPIC, self._on_confirmation, make_latched_qos(1)
            )

    def should_drop(self, topic: str) -> bool:
        """Return whether to drop the message that has just arrived on ``topic``.

        The timeout starts at the topic's first message, because a sensor may start at any time.
        """
        if topic not in self._unconfirmed_topics:
            return False
        now = time.monotonic()
        first_message_time = self._first_message_times.setdefault(topic, now)
        return now - first_message_time < self._timeout

    def _on_confirmation(self, message: String) -> None:
        self._unconfirmed_topics -= set(message.data.split())


def wait_for_recorder(nodes: Sequence[Node], is_interrupted: Callable[[], bool]) -> None:
    """Wait until the recorder subscribes to every topic of ``nodes``.

    Each node's ``await_recorder`` parameter is its timeout in seconds; without it, it is skipped.
    """
    start_time = time.monotonic()
    for node in nodes:
        timeout = _get_timeout(node, RECORDER_TIMEOUT_PARAMETER)
        while timeout and (topics := _list_unrecorded_topics(node)) and not is_interrupted():
            if time.monotonic() > start_time + timeout:
                node.get_logger().error(
                    f"continuing after {timeout:g} s without a recorder for {', '.join(topics)}"
                )
                break
            time.sleep(_POLL_PERIOD)


def _get_timeout(node: Node, parameter_name: str) -> float:
    if not node.has_parameter(parameter_name):
        return 0.0
    return float(node.get_parameter(parameter_name).value)


def _list_unrecorded_topics(node: Node) -> list[str]:
    topics = {publisher.topic_name for publisher in node.publishers}
    topics |= {subscription.topic_name for subscription in node.subscriptions}
    recordable_topics = sorted(filter(is_recordable, topics))
    return [topic for topic in recordable_topics if not _is_recorder_subscribed(node, topic)]


def _is_recorder_subscribed(node: Node, topic: str) -> bool:
    recorder = RECORDER_INPUT_NODE, node.get_namespace()
    subscribers = node.get_subscriptions_info_by_topic(topic)
    return any(
        (endpoint.node_name, endpoint.node_namespace) == recorder for endpoint in subscribers
    )
