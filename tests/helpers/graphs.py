"""Run a graph in this process, and decode its bag with third-party readers."""

import os
from collections import defaultdict
from unittest import mock

from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.highlevel import AnyReader

from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.runtime.graph_runner import start_graph


def isolate_ros_network():
    """Return a context manager that restricts ROS to loopback and a test domain id."""
    return mock.patch.dict(os.environ, get_loopback_environment(), ROS_DOMAIN_ID="62")


def run_graph(name, **arguments):
    with isolate_ros_network(), start_graph(name, arguments, []) as runtime:
        return runtime.run()


def decode_bag(bag_path):
    """Return the messages of ``bag`` by topic name, without the namespace."""
    messages_by_topic = defaultdict(list)
    for path in sorted(bag_path.glob("*.mcap")):
        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
            for _, channel, _, message in reader.iter_decoded_messages():
                topic = channel.topic.split("/", 2)[-1]
                messages_by_topic[topic].append(message)
    with AnyReader([bag_path]) as reader:
        assert sum(map(len, messages_by_topic.values())) == reader.message_count
    return messages_by_topic
