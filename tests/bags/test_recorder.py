"""The recorder node and the bag writers."""

import os
import resource
import secrets
import signal
import sys
import threading
from array import array
from contextlib import ExitStack, contextmanager

import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from helpers.commands import start_process, wait_until
from helpers.graphs import decode_bag, isolate_ros_network, run_graph
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Int32

from ruleshield.bags.storage.async_writer import AsyncBagWriter
from ruleshield.bags.storage.bag import open_bag
from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.writer import BagWriter
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.graphs.plan import build_launch_plan, find_graph
from ruleshield_nodes.runtime.qos import make_latched_qos

pytestmark = pytest.mark.slow

FROZENLAKE_ARGUMENTS = {"domain": "frozenlake", "steps": 100, "record": "true"}


@pytest.fixture(autouse=True)
def isolated_network():
    with isolate_ros_network():
        yield


def count_messages(path):
    try:
        with open_bag(path) as bag:
            return bag.get_summary()["messages"]
    except RuleshieldError:
        return 0


def build_node_command(name, namespace, parameters):
    command = [sys.executable, "-c", f"from ruleshield_nodes.nodes.{name} import main; main()"]
    command += ["--ros-args", "-r", f"__ns:=/{namespace}"]
    return command + [
        argument for key, value in parameters.items() for argument in ("-p", f"{key}:='{value}'")
    ]


def assert_all_steps_recorded(messages):
    steps = [
        list(dict.fromkeys((message.episode, message.step) for message in messages[topic]))
        for topic in ("action", "percept")
    ]
    assert steps[0] == steps[1]
    assert steps[0][0][1] == 0
    assert len(steps[0]) > 100
    assert len(messages["observation"]) >= len(steps[0])


class RecorderHarness:
    """A publishing node in this process, and a recorder in a subprocess."""

    def __init__(self, node, recorder, bag_path):
        self.node, self.recorder, self.bag_path = node, recorder, bag_path

    def create_publisher(self, message_type, topic, qos=100):
        publisher = self.node.create_publisher(message_type, topic, qos)
        wait_until(publisher.get_subscription_count)
        return publisher

    def stop_recorder(self):
        self.node.destroy_node()
        self.recorder.send_signal(signal.SIGINT)
        assert self.recorder.wait(60) == 0


@pytest.fixture
def harness(tmp_path):
    namespace, context = f"test_{secrets.token_hex(4)}", rclpy.Context()
    context.init()
    node = rclpy.create_node("talker", namespace=namespace, context=context)
    with start_process(
        build_node_command("recorder", namespace, {"bag": tmp_path / "bag"})
    ) as recorder:
        yield RecorderHarness(node, recorder, tmp_path / "bag")
    context.shutdown()


def test_recorder_stores_run_without_overwriting(tmp_path):
    run_graph("rdq", out=tmp_path, seed=7, **FROZENLAKE_ARGUMENTS)
    messages = decode_bag(tmp_path / "bag")
    assert_all_steps_recorded(messages)
    assert messages["recorder/rules"][-1].data == (tmp_path / "rules.pl").read_text()
    settings = {
        parameter.name: parameter.value
        for parameter in messages["policy/settings"][0].new_parameters
    }
    assert settings["seed"].integer_value == 7

    first_bag_contents = {path: path.read_bytes() for path in (tmp_path / "bag").iterdir()}
    with pytest.raises(RuleshieldError, match="already holds a run"):
        run_graph("rdq", out=tmp_path, **FROZENLAKE_ARGUMENTS)
    run_graph("rdq", out=tmp_path, resume=True, steps=200, record=True)
    assert sorted(path.name for path in tmp_path.glob("bag*")) == ["bag", "bag-2"]
    assert {path: path.read_bytes() for path in (tmp_path / "bag").iterdir()} == first_bag_contents
    assert decode_bag(tmp_path / "bag-2")["action"]


def test_node_processes_wait_for_late_recorder(tmp_path):
    (recorder, *nodes), namespace, environment = build_launch_plan(
        find_graph("rdq"), {**FROZENLAKE_ARGUMENTS, "out": tmp_path}
    )
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                start_process(
                    build_node_command(name, namespace, values), env={**os.environ, **environment}
                )
            )
            for name, values in (*nodes, recorder)
        }
        assert processes.pop("policy").wait(200) == 0
        for process in processes.values():
            process.send_signal(signal.SIGINT)
        assert processes["recorder"].wait(60) == 0
    messages = decode_bag(tmp_path / "bag")
    assert_all_steps_recorded(messages)
    assert len(messages["rules"]) >= len({message.id for message in messages["experience"]}) > 0


def test_recorder_handles_qos_and_compresses_images(harness):
    harness.node.create_publisher(Int32, "early", make_latched_qos(1)).publish(Int32(data=1))
    best_effort = harness.create_publisher(Int32, "lossy", qos_profile_sensor_data)
    camera, pixels = harness.create_publisher(Image, "image"), array("B", bytes(range(256)) * 200)
    for _ in range(5):
        camera.publish(Image(height=200, width=256, encoding="mono8", step=256, data=pixels))
    wait_until(lambda: count_messages(harness.bag_path) == 6)
    wait_until(
        lambda: best_effort.publish(Int32(data=2)) or count_messages(harness.bag_path) > 6
    )  # one may be lost
    harness.stop_recorder()
    messages = decode_bag(harness.bag_path)
    assert (messages["early"][0].data, messages["lossy"][0].data) == (1, 2)
    assert [image.data for image in messages["image"]] == [pixels.tobytes()] * 5
    assert (harness.bag_path / "bag_0.mcap").stat().st_size < len(pixels)


def test_killed_recorder_leaves_repairable_bag(harness, cli):
    publisher = harness.create_publisher(Int32, "numbers")
    for number in range(50):
        publisher.publish(Int32(data=number))
    wait_until(lambda: count_messages(harness.bag_path) == 50)
    harness.recorder.kill()
    harness.recorder.wait()
    assert "truncated" in " ".join(cli.run_json("info", harness.bag_path)["warnings"])
    cli.run_json("repair", harness.bag_path)
    repaired = decode_bag(harness.bag_path.with_name("bag_repaired"))
    assert [message.data for message in repaired["numbers"]] == list(range(50))


@contextmanager
def limit_file_size(process, size):
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def test_full_disk_is_reported_and_loses_nothing(harness):
    node, reports = harness.node, []
    publisher = harness.create_publisher(Int32, "numbers")
    publisher.publish(Int32(data=0))
    wait_until(lambda: count_messages(harness.bag_path) == 1)
    watcher = rclpy.create_node("_watcher", context=node.context)
    watcher.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 10)
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(watcher)

    def is_reported():
        executor.spin_once(0.05)
        statuses = [
            status
            for report in reports
            for status in report.status
            if status.name.startswith(node.get_namespace())
        ]
        return any(
            status.level == DiagnosticStatus.ERROR and "cannot write" in status.message
            for status in statuses
        )

    with limit_file_size(harness.recorder, 0):
        for number in range(1, 20):
            publisher.publish(Int32(data=number))
        wait_until(is_reported)
        assert count_messages(harness.bag_path) == 1
    wait_until(lambda: count_messages(harness.bag_path) == 20)
    harness.stop_recorder()
    with open_bag(harness.bag_path) as bag:
        assert [data[4] for *_, data in bag.read_messages()] == list(range(20))


def test_async_writer_counts_overflow_without_blocking(tmp_path):
    disk_ready = threading.Event()

    class BlockedWriter(BagWriter):
        def write(self, messages):
            disk_ready.wait()
            super().write(messages)

    async_writer = AsyncBagWriter(BlockedWriter(tmp_path), max_queue_bytes=1 << 20)
    for time in range(300):
        async_writer.enqueue_message((time, time, TopicMetadata("/t", "a/msg/A"), bytes(10_000)))
    disk_ready.set()
    async_writer.close()
    with open_bag(tmp_path) as bag:
        assert [time for time, *_ in bag.read_messages()] == list(
            range(300 - async_writer.lost_count)
        )
        assert bag.warnings == [f"the recorder lost {async_writer.lost_count} messages"]
    assert 190 < async_writer.lost_count < 200


def test_writer_splits_long_recording(tmp_path, monkeypatch):
    monkeypatch.setattr("ruleshield.bags.storage.writer._MAX_FLUSHES_PER_FILE", 4)
    writer = BagWriter(tmp_path)
    topic = TopicMetadata("/ns/t", "std_msgs/msg/UInt8", "cdr", "ros2msg", "uint8 data")
    for number in range(10):
        writer.write([(number, number, topic, bytes([0, 1, 0, 0, number]))])
    writer.close()
    assert len(list(tmp_path.glob("*.mcap"))) == 3
    assert [message.data for message in decode_bag(tmp_path)["t"]] == list(range(10))
