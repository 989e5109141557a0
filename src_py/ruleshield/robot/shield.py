"""The velocity shield: a function of its state, an event and the time."""

import math

from ruleshield.logic.datalog import StepLimitError
from ruleshield.robot.contacts import ContactContext, ContactMonitor
from ruleshield.robot.decision import PASSED, Cause, Decision, Reason
from ruleshield.robot.events import (
    SECOND,
    STOP,
    ClearObstacleMemory,
    ClockReading,
    Command,
    Contact,
    Event,
    Halt,
    Resume,
    Rules,
    StampedCommand,
    Tick,
)
from ruleshield.robot.limiter import VelocityLimiter
from ruleshield.robot.perception.ranging import NO_ECHO_ADVICE
from ruleshield.robot.perception.world_model import WorldModel
from ruleshield.robot.rules import Rulebook
from ruleshield.robot.settings import VelocitySettings
from ruleshield.rules.rule_set import RuleSet

_MAX_COMMAND_MAGNITUDE = 1e6
_MIN_MOVING_SPEED = 0.05  # m/s of the odometry
_REMEMBERED_WARNING_DELAY = 3 * SECOND
_TOUCHING_GAP = 0.03  # metres from the padded footprint
#: The causes that belong to one command. Any other lasts for as long as its fault does.
_COMMAND_CAUSES = {
    Cause.RULE,
    Cause.BLIND,
    Cause.STOPPING_DISTANCE,
    Cause.CONTACT,
    Cause.EVALUATION_BUDGET,
    Cause.UNJUDGED_AXIS,
    Cause.BAD_COMMAND,
    Cause.COMMAND_TIMEOUT,
    Cause.STALE_COMMAND,
    Cause.INTERNAL_ERROR,
}
_MEMORY_WARNING_KEY = "remembered obstacle"
_MEMORY_WARNING = (
    "the robot is stopped for a remembered obstacle that no sensor observes. If it has gone, back "
    f"away or call clear_obstacle_memory. {NO_ECHO_ADVICE}"
)
_NO_RULES = Reason(Cause.NO_RULES, "no rules are in force")
_BAD_COMMAND = Reason(Cause.BAD_COMMAND, "the command is NaN, or its magnitude exceeds 1e6")
_STALE_COMMAND = Reason(
    Cause.STALE_COMMAND,
    "the command's stamp is older than command_timeout: it was delayed, or a clock is wrong",
)
_UNSUPPORTED_AXIS = Reason(Cause.UNJUDGED_AXIS, "linear.z, angular.x and angular.y must be 0")


class VelocityShield:
    """Filters the velocity commands to a base. It reads no clock, file or random number.

    Args:
        rules: The rules to enforce. With None, it stops the robot until a ``Rules`` event.
        replays_format_1: Reproduce a journal of format 1, whose shield had only its rules and the
            ``blind`` limit. It voids the stopping-distance invariant, so never drive with it.

    Attributes:
        around: The model of the robot's surroundings.
        decision: The latest decision.
        driven: The latest command that was sent to the base.
        changed_since: Since when, in nanoseconds, commands have been changed for the same cause.
        warnings: Messages for the operator, one for each key, in order of first occurrence.
    """

    def __init__(
        self, settings: VelocitySettings, rules: RuleSet | None, *, replays_format_1: bool = False
    ) -> None:
        self.settings = settings
        self._replays_format_1 = replays_format_1
        self.warnings: dict[str, str] = {}
        self.around = WorldModel(settings, self._add_warning)
        self.contacts = ContactMonitor(self.around.footprint.swing_radius, self.warnings)
        self.limiter: VelocityLimiter | None = None
        self.decision = Decision(0, STOP, STOP, None, PASSED, 0)
        self.driven = STOP
        self.changed_since: int | None = None
        self._last_command_time = ClockReading(0, 0)
        self._halts: dict[str, Reason] = {}
        if rules is not None:
            self._set_rules(Rulebook(rules))

    def step(self, event: Event, time: int, steady: int | None = None) -> Decision | None:
        """Process ``event``, and return the decision that it produces, if any.

        Every command produces one. Any other event can only slow or stop the command in force. An
        exception produces a stop.

        Args:
            time: Nanoseconds on the clock of the sensors' stamps.
            steady: Nanoseconds on a monotonic clock. Defaults to ``time``.
        """
        now = ClockReading(time, time if steady is None else steady)
        try:
            self.contacts.mark_stuck_contacts(time)
            if isinstance(event, Command):
                self._last_command_time = now
                if isinstance(event, StampedCommand):
                    return self._process_stamped_command(event, now)
                allowed, reason = self._limit_command(event, now)
                return self._record_decision(now, event, allowed, reason, is_new_command=True)
            return self._recheck_command(event, now)
        except Exception as error:
            reason = Reason(Cause.INTERNAL_ERROR, f"{type(error).__name__}: {error}")
            if isinstance(error, StepLimitError):
                reason = Reason(Cause.EVALUATION_BUDGET, f"{error}, or raise evaluation_budget")
            if isinstance(event, Command):
                return self._record_decision(now, event, STOP, reason, is_new_command=True)
            return self._record_decision(now, self.decision.command, STOP, reason)

    def get_fault(self, now: ClockReading) -> Reason | None:
        """Return the reason that would stop any command at ``now``, or None."""
        if self._halts:
            return next(reversed(self._halts.values()))
        return self.around.get_fault(now) if self.limiter else _NO_RULES

    def get_reason(self, now: ClockReading) -> Reason:
        """Return a fault if there is one, and else the reason for the latest decision."""
        reason = self.decision.reason
        return self.get_fault(now) or (reason if reason.cause in _COMMAND_CAUSES else PASSED)

    def _process_stamped_command(self, stamped: StampedCommand, now: ClockReading) -> Decision:
        """Reject a stale command here: the output gets a new stamp, so the base cannot."""
        command = Command(*stamped)
        self.around.check_command_frame(stamped.frame, now.time)
        age = (now.time - stamped.stamp) / SECOND
        if stamped.stamp and command != STOP and 0 < self.settings.command_timeout < age:
            return self._record_decision(now, command, STOP, _STALE_COMMAND, is_new_command=True)
        allowed, reason = self._limit_command(command, now)
        return self._record_decision(now, command, allowed, reason, is_new_command=True)

    def _limit_command(self, command: Command, now: ClockReading) -> tuple[Command, Reason]:
        if command == STOP:
            return STOP, PASSED
        if not sum(map(abs, command)) < _MAX_COMMAND_MAGNITUDE:
            return STOP, _BAD_COMMAND
        if command.vz or command.wx or command.wy:
            allowed, reason = self._limit_command(Command(*command[:3]), now)
            return allowed, reason if reason.cause else _UNSUPPORTED_AXIS
        if fault := self.get_fault(now):
            return STOP, fault
        assert self.limiter
        return self.limiter.limit_command(command, now, self.decision)

    def _recheck_command(self, event: Event, now: ClockReading) -> Decision | None:
        """Process an ``event`` other than a command, and slow the command in force if needed."""
        previous = self.decision
        if isinstance(event, Halt):
            self._halts[event.cause] = Reason(*event)
            return self._record_decision(now, previous.command, STOP, Reason(*event))
        needs_recheck = self._update_state(event, now)
        if previous.allowed == STOP:
            return None
        timeout = self.settings.command_timeout
        if 0 < timeout < now.seconds_since(self._last_command_time):
            reason = Reason(Cause.COMMAND_TIMEOUT, f"no command has arrived for {timeout:g} s")
            return self._record_decision(now, previous.command, STOP, reason)
        if fault := self.get_fault(now):
            return self._record_decision(now, previous.command, STOP, fault)
        if isinstance(event, Tick) and not self._replays_format_1:
            needs_recheck = self.around.is_reading_late(now)
        if self.limiter and (needs_recheck or self.around.has_missed_reading(now)):
            allowed, reason = self.limiter.limit_command(previous.allowed, now, None)
            if allowed != previous.allowed:
                return self._record_decision(now, previous.command, allowed, reason)
        return None

    def _update_state(self, event: Event, now: ClockReading) -> bool:
        """Apply ``event``, and return whether the command in force must be checked again."""
        if isinstance(event, Resume):
            self._halts.pop(event.cause, None)
        elif isinstance(event, Rules):
            self._set_rules(event.book)
            return True
        elif isinstance(event, ClearObstacleMemory):
            self.around.clear_memory()
        elif isinstance(event, Contact):
            return self.contacts.add_contact(
                event, now.time, lambda: self._get_contact_context(now.time)
            )
        elif not isinstance(event, Tick | Command | Halt):
            return self.around.add_observation(event, now, self.driven)
        return False

    def _get_contact_context(self, time: int) -> ContactContext:
        world = self.around
        motion, stop_time = world.command_history.get_latest_motion()
        is_moving = stop_time is None
        if stop_time is not None and motion != STOP:
            braking_time = (
                math.hypot(motion.vx, motion.vy) / world.deceleration_estimator.deceleration
            )
            is_moving = (time - stop_time) / SECOND < world.command_latency + braking_time
        measured_velocity = world.deceleration_estimator.get_measured_velocity(time) or 0j
        momentum = world.command_history.get_momentum(time - round(world.command_latency * SECOND))
        if abs(measured_velocity) > _MIN_MOVING_SPEED:
            motion, is_moving = Command(measured_velocity.real, measured_velocity.imag), True
        elif momentum.vx or momentum.vy:  # the impact itself may have stopped the odometry
            motion, is_moving = momentum, True
        touching_points = [obj.point for obj in world.get_objects(_TOUCHING_GAP)]
        return ContactContext(world.get_pose(time), motion, is_moving, touching_points)

    def _record_decision(
        self,
        now: ClockReading,
        command: Command,
        allowed: Command,
        reason: Reason,
        is_new_command: bool = False,
    ) -> Decision:
        output: Command | None = allowed
        if self.settings.report_only and reason.cause != Cause.SHUTDOWN:
            output = command if is_new_command else None
        if output is not None:
            self.driven = output
            self.around.command_history.append(now.time, output)
        elif reason.cause == Cause.COMMAND_TIMEOUT:  # the base has a timeout of its own
            self.around.command_history.append(now.time, STOP)
        if not reason.cause:
            self.changed_since = None
        elif self.changed_since is None or reason.cause != self.decision.reason.cause:
            self.changed_since = now.time
        version = self.limiter.rulebook.version if self.limiter else 0
        self.decision = Decision(now.time, command, allowed, output, reason, version)
        self._update_memory_warning()
        return self.decision

    def _update_memory_warning(self) -> None:
        """Warn while an obstacle that no sensor currently observes keeps the robot stopped."""
        time, _, allowed, _, reason, _ = self.decision
        if not (reason.kind and allowed == STOP and self.changed_since is not None):
            self.warnings.pop(_MEMORY_WARNING_KEY, None)
        elif time - self.changed_since > _REMEMBERED_WARNING_DELAY and self.around.is_remembered(
            complex(reason.x, reason.y)
        ):
            self._add_warning(_MEMORY_WARNING_KEY, _MEMORY_WARNING)

    def _set_rules(self, rulebook: Rulebook) -> None:
        self.around.set_vocabulary(rulebook.extractor.vocabulary)
        contacts = None if self._replays_format_1 else self.contacts
        self.limiter = VelocityLimiter(self.settings, self.around, contacts, rulebook)

    def _add_warning(self, key: str, message: str) -> None:
        self.warnings.setdefault(key, message)
