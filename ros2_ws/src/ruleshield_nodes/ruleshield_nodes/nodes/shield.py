"""The ``shield`` node: filters velocity commands between their source and the robot's base."""

import gc
import os
import sys
import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import MarkerArray

from ruleshield.robot.decision import Cause, Decision
from ruleshield.robot.events import (
    ClearObstacleMemory,
    ClockReading,
    Event,
    Halt,
    Resume,
    Rules,
    Tick,
)
from ruleshield.robot.settings import ShieldNodeSettings, format_settings_summary
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.trail import UNATTRIBUTED_REASONS, Incident, IncidentQueue, Trail
from ruleshield_nodes.graphs.plan import LOCK_STEP_PARAMETER
from ruleshield_nodes.runtime.executor import OPEN_NODE_OPTIONS, read_settings, run_node
from ruleshield_nodes.shield.commands import CommandPublisher
from ruleshield_nodes.shield.inputs import InputSubscriptions, resolve_topic_names
from ruleshield_nodes.shield.markers import build_markers
from ruleshield_nodes.shield.rule_manager import RuleManager
from ruleshield_nodes.shield.status_publisher import StatusPublisher

_TICK_PERIOD = 0.05  # seconds
_TICKS_PER_STATE = 4
_TICKS_PER_DIAGNOSTICS = 20
_GIL_SWITCH_INTERVAL = 50e-6  # seconds for which the rule manager's thread can delay a command
_LOG_THROTTLE_PERIOD = 10.0  # seconds between two warnings with the same key
_STOP_DELIVERY_TIMEOUT = 0.5  # seconds

# These causes occur in normal operation.
_UNLOGGED_CAUSES = {
    Cause.NONE,
    Cause.RULE,
    Cause.COMMAND_TIMEOUT,
    Cause.SHUTDOWN,
    Cause.INACTIVE,
    Cause.STOPPING_DISTANCE,
}
_INACTIVE_HALT = Halt(Cause.INACTIVE, "the lifecycle node is not active")


class ShieldNode(LifecycleNode):
    """Passes each input to a ``VelocityShield``, and publishes its decisions.

    Outside the active lifecycle state, the output for every command is zero.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__("shield", **OPEN_NODE_OPTIONS, **options)
        settings = resolve_topic_names(self, read_settings(self, ShieldNodeSettings()))
        self._settings = settings
        self._shield = VelocityShield(settings, None)
        self._trail = Trail(self._shield, settings.blame)
        self._pending_incidents = IncidentQueue()
        self._get_ros_time = self.get_clock().handle.get_now
        self._is_in_lock_step = self.get_parameter_or(LOCK_STEP_PARAMETER).value in (True, "true")
        self._command_publisher = CommandPublisher(self, settings)
        self._status_publisher = StatusPublisher(self, self._shield)
        self._marker_publisher = self.create_publisher(MarkerArray, "~/markers", 1)
        self._rule_manager = RuleManager(self, settings)
        self._inputs = InputSubscriptions(self, settings, self._handle_event)
        self._tick_count = 0
        self._logged_problems: list[str] = []
        self._logged_warning_keys: set[str] = set()
        self._last_log_times: dict[str, float] = {}
        self._rule_file_error = ""
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_service(Trigger, "~/clear_obstacle_memory", self._on_clear_obstacle_memory)
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_TICK_PERIOD, self._on_tick, clock=steady_clock)
        self._start_shield()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._handle_event(Resume(Cause.INACTIVE))
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._handle_event(_INACTIVE_HALT)
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_deactivate

    def close(self) -> None:
        """Publish a zero command, wait for its delivery, and save the learned rules."""
        self._handle_event(Halt(Cause.SHUTDOWN, "the shield is shutting down"))
        self._command_publisher.wait_for_delivery(_STOP_DELIVERY_TIMEOUT)
        self._rule_manager.close()

    def _start_shield(self) -> None:
        summary = format_settings_summary(self._settings)
        rule_paths = ", ".join(map(str, self._rule_manager.paths))
        self.get_logger().info(f"{summary}; rules from {rule_paths}")
        self._handle_event(_INACTIVE_HALT)
        self._apply_rule_updates()
        if not self._shield.limiter:  # otherwise it was published with the rules
            self._status_publisher.publish_config()
        if self._settings.autostart:
            self.trigger_configure()
            self.trigger_activate()
        self._status_publisher.publish_state(self._read_clocks())
        sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
        gc.freeze()  # a full collection would otherwise scan all imported modules, for milliseconds

    def _read_clocks(self) -> ClockReading:
        ros_time = self._get_ros_time().nanoseconds
        steady_time = ros_time if self._is_in_lock_step else time.monotonic_ns()
        return ClockReading(ros_time, steady_time)

    def _handle_event(self, event: Event) -> None:
        """Step the shield with ``event``. The command is published first, to minimize latency."""
        now = self._read_clocks()
        decision = self._shield.step(event, *now)
        if decision and decision.output is not None:
            self._command_publisher.publish_command(decision.output, now.time)
            os.sched_yield()  # the base's driver may be waiting for this core
        try:
            self._record_event(event, now, decision)
        except Exception as error:  # an error in reporting must not stop command filtering
            self._log_throttled("reporting", f"while reporting or learning: {error!r}")

    def _record_event(self, event: Event, now: ClockReading, decision: Decision | None) -> None:
        if decision or not isinstance(event, Tick):
            self._status_publisher.append_to_journal(event, now)
        if decision:
            self._status_publisher.publish_decision()
            cause = decision.reason.cause
            if cause not in _UNLOGGED_CAUSES:
                self._log_throttled(cause, f"{cause}: {decision.reason.detail}")
        if incident := self._trail.follow(event, now.time):
            self._handle_incident(incident, now)

    def _handle_incident(self, incident: Incident, now: ClockReading) -> None:
        attribution = UNATTRIBUTED_REASONS.get(
            incident.unattributed_reason, "it is attributed to the preceding commands"
        )
        self.get_logger().warning(f"a failure on '{incident.topic}': {attribution}")
        if incident.blamed and self._settings.learn:
            self._pending_incidents.append(incident, self._trail.safe)
        self._status_publisher.failure_count += 1
        self._status_publisher.is_learning = self._is_learning()
        self._status_publisher.publish_state(now)

    def _is_learning(self) -> bool:
        return bool(self._pending_incidents) or self._rule_manager.is_learning

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if request.data:
            self._handle_event(Resume(Cause.DISABLED))
        else:
            self._handle_event(Halt(Cause.DISABLED, "the enable service has stopped the robot"))
        response.success = True
        response.message = "enabled" if request.data else "disabled"
        return response

    def _on_clear_obstacle_memory(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self._handle_event(ClearObstacleMemory())
        response.success = True
        response.message = "the obstacle memory is cleared"
        self.get_logger().info(response.message)
        return response

    def _on_tick(self) -> None:
        self._handle_event(Tick())
        confirmed_incidents = self._pending_incidents.pop_confirmed(self._read_clocks().time)
        for incident, safe_relations in confirmed_incidents:
            self._rule_manager.request_induction(incident, safe_relations)
        # Read before the update, so that learning=False is never published before the new rules.
        is_learning = self._is_learning()
        self._apply_rule_updates()
        self._status_publisher.is_learning = is_learning

        # The periodic tasks run on different ticks, which bounds the delay of a command.
        self._tick_count += 1
        if self._tick_count % _TICKS_PER_STATE == 0:
            self._status_publisher.publish_state(self._read_clocks())
        elif self._tick_count % _TICKS_PER_STATE == 2:
            self._update_topics()
        elif self._tick_count % _TICKS_PER_DIAGNOSTICS == 1:
            self._run_diagnostics()

    def _update_topics(self) -> None:
        self._inputs.subscribe_to_discovered_topics()
        self._inputs.update_command_type()
        self._command_publisher.update_message_type()
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(build_markers(self._shield, self._read_clocks()))

    def _apply_rule_updates(self) -> None:
        """Pass the rule manager's latest rules to the shield, or halt if it has none."""
        rulebook, limiter = self._rule_manager.rulebook, self._shield.limiter
        if rulebook is None:
            if self._rule_manager.load_error != self._rule_file_error:
                self._rule_file_error = self._rule_manager.load_error
                self._handle_event(Halt(Cause.NO_RULES, self._rule_file_error))
        elif limiter is None or rulebook.version != limiter.rulebook.version:
            self._handle_event(Rules(rulebook))
            self._handle_event(Resume(Cause.NO_RULES))
            self._status_publisher.publish_config()
            self.get_logger().info(f"{len(rulebook.rules.rules)} rules are active")

    def _run_diagnostics(self) -> None:
        problems = [
            *self._inputs.subscribe_to_discovered_topics(),
            *self._inputs.check_publishers(),
            *self._command_publisher.find_problems(),
            *self._rule_manager.find_problems(),
        ]
        for problem in set(problems) - set(self._logged_problems):
            self.get_logger().error(problem)
        for key, warning in self._shield.warnings.items():
            if key not in self._logged_warning_keys:
                self.get_logger().warning(warning)
        self._logged_problems = problems
        self._logged_warning_keys = set(self._shield.warnings)
        self._status_publisher.publish_diagnostics(self._read_clocks(), problems)

    def _log_throttled(self, key: str, message: str) -> None:
        now = time.monotonic()
        last_time = self._last_log_times.get(key)
        if last_time is None or now - last_time >= _LOG_THROTTLE_PERIOD:
            self._last_log_times[key] = now
            self.get_logger().warning(message)


create_node = ShieldNode


def main() -> None:
    run_node(create_node)
