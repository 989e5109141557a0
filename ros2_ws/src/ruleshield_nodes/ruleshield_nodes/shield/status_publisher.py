"""Publish the shield's state, journal, configuration and diagnostics."""

from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from ruleshield.config import flatten_settings, format_setting_value
from ruleshield.robot.decision import Cause, Reason
from ruleshield.robot.events import SECOND, ClockReading, Event
from ruleshield.robot.journal import entry_of
from ruleshield.robot.settings import VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.rules.serialization import format_rules
from ruleshield_interfaces.msg import JournalEntry, ShieldConfig, ShieldDecision, ShieldState
from ruleshield_nodes.conversions.commands import command_to_twist, nanoseconds_to_time
from ruleshield_nodes.runtime.qos import make_latched_qos

# The shield works as intended under these causes. Any other cause is an ERROR.
_WARNING_CAUSES = {
    Cause.RULE,
    Cause.BLIND,
    Cause.STOPPING_DISTANCE,
    Cause.CONTACT,
    Cause.UNJUDGED_AXIS,
    Cause.COMMAND_TIMEOUT,
    Cause.DISABLED,
    Cause.INACTIVE,
}


def select_diagnostic_level(cause: str, has_problems: bool, has_warnings: bool) -> bytes:
    """Return the DiagnosticStatus level. It is OK only without a cause, problem or warning."""
    has_cause = cause != Cause.NONE
    if has_problems or (has_cause and cause not in _WARNING_CAUSES):
        return DiagnosticStatus.ERROR
    return DiagnosticStatus.WARN if has_cause or has_warnings else DiagnosticStatus.OK


class StatusPublisher:
    """Publishes ``shield`` on ``~/state``, ``~/decisions``, ``~/config`` and ``/diagnostics``.

    Attributes:
        failure_count: The value of ``ShieldState.failures``, which the node sets.
        is_learning: The value of ``ShieldState.learning``, which the node sets.
    """

    def __init__(self, node: Node, shield: VelocityShield) -> None:
        self.failure_count = 0
        self.is_learning = False
        self._node_name = node.get_fully_qualified_name()
        self._shield = shield
        self._state_publisher = node.create_publisher(ShieldState, "~/state", make_latched_qos(1))
        self._decision_publisher = node.create_publisher(
            ShieldDecision, "~/decisions", make_latched_qos(1000)
        )
        self._config_publisher = node.create_publisher(
            ShieldConfig, "~/config", make_latched_qos(10)
        )
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._journal: list[JournalEntry] = []
        self._sequence_number = 0
        self._published_reason: tuple[str, ...] = ()  # cause, detail and object class

    def append_to_journal(self, event: Event, now: ClockReading) -> None:
        """Buffer ``event``, which arrived at ``now``, for the next message on ``~/decisions``."""
        self._journal.append(JournalEntry(**entry_of(event, now)._asdict()))

    def publish_decision(self) -> None:
        """Publish the latest decision, and also the state if the reason has changed."""
        decision = self._shield.decision
        state = self._build_state_message(decision.time, decision.reason)
        self._flush_journal(state, decided=True)
        if decision.reason[:3] != self._published_reason:
            self._published_reason = decision.reason[:3]
            self._state_publisher.publish(state)

    def publish_state(self, now: ClockReading) -> None:
        """Publish the state at ``now``, and any buffered journal entries."""
        reason = self._shield.get_reason(now)
        state = self._build_state_message(now.time, reason)
        self._published_reason = reason[:3]
        self._state_publisher.publish(state)
        if self._journal:
            self._flush_journal(state, decided=False)

    def publish_config(self) -> None:
        """Publish the ``VelocitySettings`` and the active rules."""
        settings = flatten_settings(self._shield.settings)
        keys = list(flatten_settings(VelocitySettings()))
        values = [format_setting_value(settings[key]) for key in keys]
        message = ShieldConfig(keys=keys, values=values)
        if limiter := self._shield.limiter:
            message.rule_version = limiter.rulebook.version
            message.rules = format_rules(limiter.rulebook.rules)
        self._config_publisher.publish(message)

    def publish_diagnostics(self, now: ClockReading, problems: Sequence[str]) -> None:
        """Publish the status at ``now``. Any message in ``problems`` makes its level ERROR."""
        shield = self._shield
        state = self._build_state_message(now.time, shield.get_reason(now))
        has_warnings = bool(shield.warnings) or state.report_only
        level = select_diagnostic_level(state.cause, bool(problems), has_warnings)
        summary = f"{state.cause}: {state.detail}" if state.cause else "commands pass"
        values = {
            "cause": state.cause,
            "rule": state.rule,
            "object": state.object_class,
            "seconds blocked": f"{state.seconds_changed:.1f}",
            "braking": f"{shield.around.deceleration_estimator.deceleration:.2f}",
            "pose": "known" if shield.around.get_pose(now.time) else "no odometry and no transform",
            "rules": len(shield.limiter.rulebook.rules.rules) if shield.limiter else 0,
            "rule version": state.rule_version,
            "failures": self.failure_count,
            "report only": state.report_only,
            **shield.warnings,
        }
        status = DiagnosticStatus(
            level=level,
            name=f"{self._node_name}: velocity shield",
            hardware_id=shield.settings.base_frame,
            message="; ".join((summary, *problems, *shield.warnings.values())),
            values=[
                KeyValue(key=key, value=format_setting_value(value))
                for key, value in values.items()
            ],
        )
        header = Header(stamp=nanoseconds_to_time(now.time))
        self._diagnostics_publisher.publish(DiagnosticArray(header=header, status=[status]))

    def _flush_journal(self, state: ShieldState, decided: bool) -> None:
        journal, self._journal = self._journal, []
        message = ShieldDecision(
            sequence=self._sequence_number, journal=journal, decided=decided, state=state
        )
        self._decision_publisher.publish(message)
        self._sequence_number += 1

    def _build_state_message(self, stamp: int, reason: Reason) -> ShieldState:
        shield, decision = self._shield, self._shield.decision
        start_time = shield.changed_since if reason.cause == decision.reason.cause else None
        return ShieldState(
            stamp=nanoseconds_to_time(stamp),
            input=command_to_twist(decision.command),
            output=command_to_twist(decision.allowed),
            cause=reason.cause,
            detail=reason.detail,
            rule=reason.detail if reason.cause == Cause.RULE else "",
            object_class=reason.kind,
            object_x=reason.x,
            object_y=reason.y,
            seconds_changed=0.0 if start_time is None else (decision.time - start_time) / SECOND,
            rule_version=shield.limiter.rulebook.version if shield.limiter else 0,
            report_only=shield.settings.report_only,
            failures=self.failure_count,
            learning=self.is_learning,
        )
