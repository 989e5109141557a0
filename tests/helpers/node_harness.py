"""Run nodes in subprocesses, and simulate the robot's side of their topics in this process."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from helpers.shield_harness import FORWARD, make_scan
from lifecycle_msgs.srv import ChangeState
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from std_srvs.srv import SetBool, Trigger

from ruleshield.robot.events import STOP
from ruleshield.robot.messages import twist_to_command
from ruleshield_interfaces.msg import ShieldState
from ruleshield_nodes.conversions.commands import command_to_twist
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.runtime.qos import make_latched_qos
from ruleshield_nodes.shield.commands import get_command_type

ROS_DOMAIN_ID = 47
TIMEOUT_SECONDS = 60.0
TICK_PERIOD = 0.05  # seconds
RELIABLE_QOS = QoSProfile(depth=1000)


class NodeHarness:
    """Publishes the shield's inputs and collects its outputs, in a unique namespace.

    Attributes:
        scan, command: Published at 20 Hz during every wait, unless they are None.
        tick_callback: Called at the same rate, to publish other inputs.
        clock: Returns the stamp of each scan, in nanoseconds.
        received: The messages received so far, by topic.
    """

    def __init__(self, context, directory, stamped_in=False, stamped_out=False):
        self.directory = directory
        self.stamped_in = stamped_in
        self.namespace = f"/test_{secrets.token_hex(4)}"
        self.node = rclpy.create_node("harness", namespace=self.namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.scan = make_scan()
        self.command = None
        self.clock = time.time_ns
        self.received = defaultdict(list)
        self.publishers = {}
        self.processes = []
        self.tick_callback = lambda: None
        self.subscribe(get_command_type(stamped_out), "cmd_vel")
        self.subscribe(ShieldState, "shield/state", make_latched_qos(1))
        self.subscribe(DiagnosticArray, "diagnostics")
        # Created early, because a response is lost if the server has not yet matched its client.
        self.clients = {
            service_type: self.node.create_client(service_type, f"shield/{name}")
            for service_type, name in (
                (SetBool, "enable"),
                (ChangeState, "change_state"),
                (Trigger, "clear_obstacle_memory"),
            )
        }
        self._next_tick_time = 0.0
        (directory / "log").touch()

    def start(self, name="shield", arguments=(), **parameters):
        """Start the node ``name``. In a key of ``parameters``, ``__`` represents a dot."""
        ros_args = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        for key, value in parameters.items():
            ros_args += ["-p", f"{key.replace('__', '.')}:={value}"]
        for topic in ("diagnostics", "tf", "tf_static", "clock"):
            ros_args += ["-r", f"/{topic}:={topic}"]
        code = (
            "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); "  # nohup ignores it
            f"from ruleshield_nodes.nodes.{name} import main; main()"
        )
        return self.start_python("-c", code, *ros_args, *arguments)

    def start_python(self, *arguments):
        """Start Python with ``arguments`` on the harness's network, with stderr in ``log``."""
        environment = {
            **os.environ,
            **get_loopback_environment(),
            "ROS_DOMAIN_ID": str(ROS_DOMAIN_ID),
            "ROS_HOME": str(self.directory),
        }
        with (self.directory / "log").open("a") as log:
            process = subprocess.Popen([sys.executable, *arguments], env=environment, stderr=log)
        self.processes.append(process)
        return process

    @property
    def log(self):
        return (self.directory / "log").read_text()

    @property
    def outputs(self):
        return [twist_to_command(message) for message in self.received["cmd_vel"]]

    @property
    def state(self):
        return (self.received["shield/state"] or [ShieldState(cause="no_state_received")])[-1]

    @property
    def diagnostics(self):
        """The values of the latest diagnostic status by key, and its summary under "message"."""
        if not self.received["diagnostics"]:
            return {}
        status = self.received["diagnostics"][-1].status[0]
        return {"message": status.message, **{item.key: item.value for item in status.values}}

    def subscribe(self, message_type, topic, qos=RELIABLE_QOS):
        self.node.create_subscription(message_type, topic, self.received[topic].append, qos)
        return self.received[topic]

    def publish(self, topic, message, qos=RELIABLE_QOS):
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, qos)
        self.publishers[topic].publish(message)

    def publish_command(self, command):
        twist = command_to_twist(command)
        self.publish("cmd_vel_raw", TwistStamped(twist=twist) if self.stamped_in else twist)

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"{self.state}\n{self.log}"
            if time.monotonic() > self._next_tick_time:
                self._next_tick_time = time.monotonic() + TICK_PERIOD
                self.tick_callback()
                if self.scan is not None:
                    self.publish("scan", event_to_message(self.scan._replace(stamp=self.clock())))
                if self.command is not None:
                    self.publish_command(self.command)
            self.executor.spin_once(timeout_sec=0.01)

    def spin_for(self, seconds):
        end_time = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end_time)

    def wait_for_output(self, command):
        self.received["cmd_vel"].clear()
        self.wait_until(lambda: self.outputs[-1:] == [command])

    def drive(self, command=FORWARD):
        """Publish ``command`` from now on, and wait until the shield passes it unchanged."""
        self.command = command
        self.wait_for_output(command)

    def wait_until_stopped(self, cause):
        self.wait_until(lambda: self.state.cause == cause and self.outputs[-1:] == [STOP])

    def call_service(self, service_type, **fields):
        client = self.clients[service_type]
        self.wait_until(lambda: client.service_is_ready() and self.received["diagnostics"])
        future = client.call_async(service_type.Request(**fields))
        self.wait_until(future.done)
        return future.result()

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGINT)
        for process in self.processes:
            process.wait(TIMEOUT_SECONDS)
        self.executor.shutdown()
        self.node.destroy_node()


@contextmanager
def open_node_harness(directory, **options):
    context = rclpy.Context()
    with mock.patch.dict(os.environ, get_loopback_environment()):
        rclpy.init(context=context, domain_id=ROS_DOMAIN_ID)
        harness = NodeHarness(context, directory, **options)
    try:
        yield harness
    finally:
        harness.close()
        context.shutdown()
    assert "Traceback" not in harness.log
