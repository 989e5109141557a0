"""Black-box measurements of the shield node and of bare relays, each in a separate process."""

import os
import random
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Twist
from rclpy.node import Node

from benchmarks.commands import build_node_command
from benchmarks.recorded_drive import DriveStep
from benchmarks.result import BenchmarkResult, check_maximum
from ruleshield.robot.events import Command, Contact, Link, Observation, Odometry, Transforms
from ruleshield.robot.sim.scenario import RADIUS
from ruleshield_interfaces.msg import ShieldState
from ruleshield_nodes.conversions.commands import command_to_twist
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.runtime.executor import Executor
from ruleshield_nodes.runtime.qos import make_latched_qos

#: The input and output topics of each node under test.
ROUTES = {"shield": ("cmd_vel_raw", "cmd_vel"), "plain": ("a", "b"), "events": ("c", "d")}
RELAY_LABELS = {"plain": "relay", "events": "relay on our executor"}
LATENCY_STEPS = 400  # of 0.1 s
COMMANDS_PER_STEP = 5  # on each route, so 50 Hz
MAX_COMMAND_GAP = 0.012  # seconds between two commands, on any routes
STEPS_PER_BUMP = 20  # more frequent bumps would count as a flapping switch
STEPS_PER_HOUR = 36_000
REPLY_TIMEOUT = 1.0  # seconds


class LatencyProbe(Node):
    """Publishes a recorded drive's sensor data, and times commands on each of ``ROUTES``.

    Attributes:
        shield_state: The latest ``ShieldState`` message, or None.
    """

    def __init__(self, namespace: str, drive: list[DriveStep]) -> None:
        super().__init__("probe", namespace=namespace)
        self.shield_state: Any = None
        self._steps = cycle(drive)
        self._executor = Executor()
        self._executor.add_node(self)
        self._reply_times = dict.fromkeys(ROUTES, 0.0)
        self._command_publishers = {}
        for route, (input_topic, output_topic) in ROUTES.items():
            self._command_publishers[route] = self.create_publisher(Twist, input_topic, 10)
            self.create_subscription(Twist, output_topic, self._make_reply_callback(route), 10)
        qos = make_latched_qos(1)
        self.create_subscription(ShieldState, "shield/state", self._on_shield_state, qos)
        sample_events = [*drive[0].observations, Transforms("tf", False, ())]
        self._sensor_publishers = {
            event.topic: self.create_publisher(type(event_to_message(event)), event.topic, qos)
            for event in sample_events
        }

    def spin_until(self, condition: Callable[[], bool], timeout: float = 60.0) -> bool:
        """Process messages until ``condition`` holds or ``timeout`` seconds pass, and return it."""
        deadline = time.monotonic() + timeout
        while not condition() and (remaining := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=min(remaining, 0.01))
        return condition()

    def publish_next_step(self, is_bumping: bool = False) -> Command:
        """Publish the next step's observations with the current time, and return its command."""
        step = next(self._steps)
        for event in _restamp_events(step.observations, is_bumping):
            self._sensor_publishers[event.topic].publish(event_to_message(event))
        return step.command

    def time_round_trip(self, route: str, command: Command) -> float:
        """Return the seconds from publishing ``command`` to the reply, or ``REPLY_TIMEOUT``."""
        message = command_to_twist(command)
        send_time = time.perf_counter()
        self._command_publishers[route].publish(message)
        if self.spin_until(lambda: self._reply_times[route] > send_time, REPLY_TIMEOUT):
            return self._reply_times[route] - send_time
        return REPLY_TIMEOUT

    def check_routes(self) -> bool:
        """Return whether every route replies and the shield reports no fault."""
        self.publish_next_step()
        round_trips = (self.time_round_trip(route, Command()) for route in ROUTES)
        return all(each < REPLY_TIMEOUT for each in round_trips) and not self.shield_state.cause

    def has_subscriber(self, topic: str) -> bool:
        return self.count_subscribers(f"{self.get_namespace()}/{topic}") > 0

    def _make_reply_callback(self, route: str) -> Callable[[Any], None]:
        def record_reply_time(message: Any) -> None:
            self._reply_times[route] = time.perf_counter()

        return record_reply_time

    def _on_shield_state(self, message: Any) -> None:
        self.shield_state = message


def _restamp_events(observations: list[Observation], is_bumping: bool) -> Iterator[Observation]:
    now = time.time_ns()
    for event in observations:
        if isinstance(event, Odometry):
            yield Transforms("tf", False, (Link("odom", "base_link", now, event.pose),))
        if isinstance(event, Contact):
            yield event._replace(active=is_bumping)
        else:
            yield event._replace(stamp=now) if "stamp" in event._fields else event


def measure_node(drive: list[DriveStep], rules_path: Path) -> list[BenchmarkResult]:
    """Measure start-up time, latency and memory of a shield node with the rules in a file."""
    os.environ.update(get_loopback_environment())
    namespace = f"bench_{secrets.token_hex(4)}"
    tf_topics = {"topics.tf": "tf", "topics.tf_static": "tf_static"}
    with ExitStack() as stack:

        def start_node(command: list[str]) -> subprocess.Popen[bytes]:
            return stack.enter_context(run_in_namespace(namespace, command))

        rclpy.init()
        stack.callback(rclpy.shutdown)
        probe = LatencyProbe(namespace, drive)
        stack.callback(probe.destroy_node)

        start_time = time.monotonic()
        shield = start_node(
            build_node_command("shield", rules=rules_path, radius=RADIUS, **tf_topics)
        )
        probe.spin_until(lambda: probe.shield_state is not None)
        results = [check_maximum("shield: seconds until ready", time.monotonic() - start_time, 1.0)]

        start_node(build_node_command("rule_induction"))
        for relay in RELAY_LABELS:
            relay_arguments = [*ROUTES[relay], relay, "--ros-args"]
            start_node([sys.executable, "-m", "benchmarks.relay", *relay_arguments])
        if not probe.spin_until(
            lambda: probe.check_routes() and probe.has_subscriber("experience")
        ):
            raise RuntimeError(f"the shield does not pass commands: {probe.shield_state}")
        results += measure_latency(probe, "", with_bumps=False)
        results += measure_latency(probe, " while learning", with_bumps=True)
        results += measure_memory(probe, shield.pid)

        start_node(build_node_command("recorder", bag=rules_path.with_name("bag"), nodes="shield"))
        if not probe.spin_until(lambda: probe.has_subscriber("shield/decisions")):
            raise RuntimeError("the recorder did not subscribe to shield/decisions")
        return results + measure_latency(probe, " while recorded", with_bumps=False)


def measure_latency(probe: LatencyProbe, label: str, with_bumps: bool) -> list[BenchmarkResult]:
    """Send the same commands on every route, in random order. No command is repeated.

    Args:
        label: A suffix for the names of the results.
        with_bumps: Report a contact every 2 s, so that induction runs and the rules change.
    """
    rng = random.Random(0)
    round_trips: dict[str, list[float]] = {route: [] for route in ROUTES}
    for step in range(LATENCY_STEPS):
        command = probe.publish_next_step(with_bumps and step % STEPS_PER_BUMP == 0)
        for _ in range(COMMANDS_PER_STEP):
            perturbed = Command(*(value * rng.uniform(0.95, 1) for value in command))
            for route in rng.sample(list(ROUTES), len(ROUTES)):
                probe.spin_until(lambda: False, timeout=rng.uniform(0, MAX_COMMAND_GAP))
                round_trips[route].append(probe.time_round_trip(route, perturbed))
    results = []
    for relay, relay_label in RELAY_LABELS.items():
        for statistic, percentile in (("median", 50), ("p99", 99)):
            shield_ms = float(np.percentile(round_trips["shield"], percentile) * 1e3)
            relay_ms = float(np.percentile(round_trips[relay], percentile) * 1e3)
            name = f"shield: {statistic} delay ms{label}, to a {relay_label}"
            results.append(check_maximum(name, shield_ms, 1.25, relay_ms))
    return results


def measure_memory(probe: LatencyProbe, pid: int) -> list[BenchmarkResult]:
    """Send an hour of 10 Hz sensor data and 20 Hz commands as fast as the shield replies."""

    def send_steps(step_count: int) -> None:
        for _ in range(step_count):
            command = probe.publish_next_step()
            probe.time_round_trip("shield", command)
            probe.time_round_trip("shield", command)

    initial_steps = STEPS_PER_HOUR // 10
    send_steps(initial_steps)
    initial_mb = read_resident_megabytes(pid)
    send_steps(STEPS_PER_HOUR - initial_steps)
    final_mb = read_resident_megabytes(pid)
    growth_name = "shield: MB after an hour's messages, to 6 minutes'"
    return [
        check_maximum("shield: resident MB", final_mb, 100),
        check_maximum(growth_name, final_mb, 1.02, initial_mb),
    ]


def read_resident_megabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


@contextmanager
def run_in_namespace(namespace: str, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run ``command``, which includes ``--ros-args``, and send it SIGINT on exit."""
    ros_arguments = ["-r", f"__ns:=/{namespace}", "--log-level", "error"]
    with subprocess.Popen([*command, *ros_arguments]) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
