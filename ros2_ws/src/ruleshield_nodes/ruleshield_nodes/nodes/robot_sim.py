"""The ``robot_sim`` node: a simulated robot and its controller, in lock-step with the shield."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from ruleshield.errors import RuleshieldError
from ruleshield.robot.contacts import RELEASE_TIME
from ruleshield.robot.events import SECOND, STOP, Command, Contact, Observation
from ruleshield.robot.messages import twist_to_command
from ruleshield.robot.sim.scenario import TIME_STEP, TOPICS
from ruleshield.robot.sim.trial import TrialResult, run_trial
from ruleshield_interfaces.msg import ShieldDecision, ShieldState
from ruleshield_nodes.conversions.commands import command_to_twist, nanoseconds_to_time
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.graphs.shield_sim import RobotSimSettings
from ruleshield_nodes.runtime.executor import OPEN_NODE_OPTIONS, Runtime, read_settings, run_node
from ruleshield_nodes.runtime.qos import LOCK_STEP_QOS, make_latched_qos

_RESPONSE_TIMEOUT = 60.0  # seconds
_DISCOVERY_DELAY = 1.0  # seconds; the two endpoints of a topic do not match at the same time
_SPIN_TIMEOUT = 0.01  # seconds


class RobotSimNode(Node):
    """Runs a trial, waiting for the shield's decision at each step and for its learning."""

    def __init__(self, **options: Any) -> None:
        super().__init__("robot_sim", **OPEN_NODE_OPTIONS, **options)
        self._settings = read_settings(self, RobotSimSettings())
        message_types = {
            "/clock": Clock,
            TOPICS.command: Twist,
            TOPICS.odometry: Odometry,
            TOPICS.scans[0]: LaserScan,
            TOPICS.detections[0]: Detection3DArray,
            TOPICS.failures[0]: Bool,
        }
        self._topic_publishers = {
            topic: self.create_publisher(message_type, topic, LOCK_STEP_QOS)
            for topic, message_type in message_types.items()
        }
        self._topic_publishers[TOPICS.tf_static] = self.create_publisher(
            TFMessage, TOPICS.tf_static, make_latched_qos(1)
        )
        self.create_subscription(Twist, "cmd_vel", self._on_command, LOCK_STEP_QOS)
        self.create_subscription(
            ShieldDecision, "shield/decisions", self._on_decision, LOCK_STEP_QOS
        )
        self.create_subscription(ShieldState, "shield/state", self._on_state, make_latched_qos(1))
        self._received_command = STOP
        self._decided_command = STOP
        self._shield_state: ShieldState | None = None
        self._command_count = 0
        self._decision_count = 0
        self._failure_count = 0
        self._is_in_contact = False
        self._release_time: int | None = None  # simulated nanoseconds
        self._next_step_time = 0.0  # seconds on the steady clock

    def run_main_loop(self, runtime: Runtime) -> TrialResult:
        """Run the trial, spinning ``runtime`` while waiting for the shield."""
        self._runtime = runtime
        self._wait_until(self._is_shield_connected)
        start_time = time.monotonic() + _DISCOVERY_DELAY
        self._wait_until(lambda: time.monotonic() > start_time)

        result = run_trial(self._settings, self._filter_command, runtime.is_interrupted)
        failure_counts = Counter(failure_type for _, failure_type in result.failure_events)
        breakdown = "".join(f", {name}: {count}" for name, count in failure_counts.items())
        self.get_logger().info(
            f"goals: {result.goals}, failures: {len(result.failure_steps)}{breakdown}"
        )
        return result

    def _filter_command(
        self, observations: list[Observation], command: Command, now: int
    ) -> Command:
        """Publish one step at the simulated time ``now``, and return the shield's output."""
        self._topic_publishers["/clock"].publish(Clock(clock=nanoseconds_to_time(now)))
        if self._release_time is not None and now - self._release_time >= RELEASE_TIME:
            self._release_time = None  # the shield learns from the contact at this step
            self._wait_until(self._is_learning_finished)
        for event in observations:
            self._topic_publishers[event.topic].publish(event_to_message(event))
            if isinstance(event, Contact):
                self._update_contact(event.active, now)
        self._topic_publishers[TOPICS.command].publish(command_to_twist(command))
        self._command_count += 1
        self._wait_until(self._is_decision_received)
        if self._settings.pace:
            step_duration = TIME_STEP / self._settings.pace
            self._next_step_time = max(self._next_step_time + step_duration, time.monotonic())
            self._wait_until(lambda: time.monotonic() >= self._next_step_time)
        return self._received_command

    def _update_contact(self, is_in_contact: bool, now: int) -> None:
        if is_in_contact and not self._is_in_contact:
            self._failure_count += 1
            self.get_logger().info(f"failure {self._failure_count}, at {now / SECOND:.1f} s")
            self._wait_until(self._is_failure_acknowledged)
        if is_in_contact != self._is_in_contact:
            self._release_time = None if is_in_contact else now
        self._is_in_contact = is_in_contact

    def _is_shield_connected(self) -> bool:
        publishers = self._topic_publishers.values()
        has_subscribers = all(publisher.get_subscription_count() for publisher in publishers)
        return self._shield_state is not None and has_subscribers

    def _is_decision_received(self) -> bool:
        is_decided = self._decision_count >= self._command_count
        return is_decided and self._received_command == self._decided_command

    def _is_failure_acknowledged(self) -> bool:
        return self._shield_state is not None and self._shield_state.failures >= self._failure_count

    def _is_learning_finished(self) -> bool:
        return self._shield_state is not None and not self._shield_state.learning

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _RESPONSE_TIMEOUT
        while not (condition() or self._runtime.is_interrupted()):
            if time.monotonic() > deadline:
                raise RuleshieldError(
                    f"no response from node shield within {_RESPONSE_TIMEOUT:g} s"
                )
            self._runtime.spin_once(_SPIN_TIMEOUT)

    def _on_command(self, message: Twist) -> None:
        self._received_command = twist_to_command(message)

    def _on_state(self, state: ShieldState) -> None:
        self._shield_state = state

    def _on_decision(self, decision: ShieldDecision) -> None:
        if not decision.decided:
            return
        if decision.journal[-1].kind == "command":
            self._decision_count += 1
        state = decision.state
        self._decided_command = twist_to_command(state.input if state.report_only else state.output)


create_node = RobotSimNode


def main() -> None:
    run_node(create_node)
