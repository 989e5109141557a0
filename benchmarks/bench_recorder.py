"""The duration of data that the recorder loses when it receives SIGKILL."""

import argparse
import math
import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import rclpy
from rclpy.node import Node
from std_msgs.msg import Int32

from benchmarks.commands import build_node_command
from benchmarks.result import BenchmarkResult, check_maximum
from ruleshield.bags.storage.bag import open_bag

KILL_COUNT = 10
PUBLISH_PERIOD = 0.002  # seconds
QUEUE_DEPTH = 4000  # messages
INT32_PAYLOAD = slice(4, 8)  # the bytes after the CDR header


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    context = rclpy.Context()
    context.init()
    node = Node("talker", namespace=f"bench_{secrets.token_hex(4)}", context=context)
    losses = []
    with TemporaryDirectory() as directory:
        for index in range(KILL_COUNT):
            duration = 1 + index / 31  # varies the phase of the kill within the flush period
            losses.append(measure_loss(node, Path(directory, f"bag{index}"), duration))
    node.destroy_node()
    context.shutdown()
    yield check_maximum(f"recorder: most lost in {KILL_COUNT} kills (s)", max(losses), 0.2)


def measure_loss(node: Node, bag_path: Path, duration: float) -> float:
    """Record for ``duration`` seconds, then kill the recorder.

    Returns:
        The age in seconds, at the kill, of the oldest message that the bag lacks.
    """
    publisher = node.create_publisher(Int32, bag_path.name, QUEUE_DEPTH)
    command = [*build_node_command("recorder", bag=bag_path), "-r", f"__ns:={node.get_namespace()}"]
    send_times: list[float] = []
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        while not publisher.get_subscription_count() and recorder.poll() is None:
            time.sleep(0.05)
        # After a kill, DDS can take seconds to reach the next recorder, so wait for its first file.
        deadline = math.inf
        while time.monotonic() < deadline and recorder.poll() is None:
            publisher.publish(Int32(data=len(send_times)))
            send_times.append(time.monotonic())
            time.sleep(PUBLISH_PERIOD)
            if deadline == math.inf and any(bag_path.glob("*.mcap")):
                deadline = time.monotonic() + duration
        kill_time = time.monotonic()
        recorder.kill()
    with open_bag(bag_path) as bag:
        recorded = {
            int.from_bytes(data[INT32_PAYLOAD], "little") for *_, data in bag.read_messages()
        }
    lost_times = (sent for index, sent in enumerate(send_times) if index not in recorded)
    return kill_time - min(lost_times, default=kill_time)
