"""Find the nearest allowed command: a slower one on the same curve, or else a stop."""

import math

from ruleshield.logic.datalog import StepBudget
from ruleshield.robot.contacts import ContactMonitor
from ruleshield.robot.decision import OBSTACLE_CAUSES, PASSED, Cause, Decision, Reason
from ruleshield.robot.events import STOP, ClockReading, Command, scale_command
from ruleshield.robot.footprint import get_rim_speed
from ruleshield.robot.perception.world_model import WorldModel
from ruleshield.robot.rule_range import RuleRange
from ruleshield.robot.rules import Rulebook
from ruleshield.robot.settings import VelocitySettings
from ruleshield.robot.stopping_distance import SpeedLimit, StoppingDistanceLimiter, limit_speed
from ruleshield.robot.trajectory_prediction import TrajectoryPrediction, classify_command
from ruleshield.rules.shield import RuleMatch
from ruleshield.scene.relations import Relations

_SPEED_STEP = 0.05  # m/s; near an obstacle, the allowed speed is a multiple of it
_ROUNDING_TOLERANCE = 1e-6  # speed steps


class VelocityLimiter:
    """Applies the rules, the stopping distance and the contacts to a command. It has no state.

    Args:
        contacts: None in a replay of format 1, which had no contact or stopping-distance limit.
    """

    def __init__(
        self,
        settings: VelocitySettings,
        world: WorldModel,
        contacts: ContactMonitor | None,
        rulebook: Rulebook,
    ) -> None:
        self.rulebook = rulebook
        self._settings = settings
        self._world = world
        self._footprint = world.footprint
        self._contacts = contacts
        self._stopping_limiter = StoppingDistanceLimiter(settings, world)
        self._rule_range = RuleRange(*(limit + settings.hysteresis for limit in rulebook.range))
        actions = rulebook.extractor.vocabulary.actions
        self._action_indices = {name: index for index, name in enumerate(actions)}

    def compute_relations(self, command: Command, now: ClockReading) -> Relations:
        """Return the relations of every object to ``command``, also beyond the rules' range."""
        return self._predict_trajectory(command, now, RuleRange()).compute_relations()

    def limit_command(
        self, command: Command, now: ClockReading, previous: Decision | None
    ) -> tuple[Command, Reason]:
        """Return the allowed command, and the reason why it differs from ``command``.

        Args:
            command: A planar velocity other than a stop.
            previous: The decision on the preceding command. A limit that it imposed is harder to
                release, so that the output does not chatter.

        Raises:
            StepLimitError: The rules need more than ``evaluation_budget`` steps.
        """
        allowed, reason = self._limit_steady_motion(command, now, previous)
        if self._contacts and allowed != STOP:
            swerve_reason = self._stopping_limiter.check_swerve(allowed, now)
            if swerve_reason:
                return STOP, swerve_reason
        return allowed, reason

    def _limit_steady_motion(
        self, command: Command, now: ClockReading, previous: Decision | None
    ) -> tuple[Command, Reason]:
        """Limit ``command`` for a base that follows its curve."""
        budget = StepBudget(self._settings.evaluation_budget)
        if (command.vx or command.vy) and (reason := self._check_skid(now, budget)):
            return STOP, reason
        previous_limit = self._get_previous_limit(command, previous)
        was_blind = previous is not None and previous.reason.cause == Cause.BLIND

        allowed, reason = self._apply_rules(command, now, previous_limit, budget) or (
            command,
            PASSED,
        )
        if allowed == STOP:
            return STOP, reason
        limit = self._find_speed_limit(allowed, now, previous_limit, was_blind)
        if limit is None:
            return allowed, reason
        allowed = scale_command(allowed, limit.scale)
        if allowed == STOP:
            return STOP, limit.reason
        # A rule may forbid a speed, although it allows a higher one.
        return self._apply_rules(allowed, now, previous_limit, budget) or (allowed, limit.reason)

    def _get_previous_limit(self, command: Command, previous: Decision | None) -> float:
        """Return the speed to which an obstacle has just limited the same action, or infinity."""
        if previous is None or previous.reason.cause not in OBSTACLE_CAUSES:
            return math.inf
        is_same_action = classify_command(previous.command) == classify_command(command)
        return get_rim_speed(previous.allowed, self._footprint) if is_same_action else math.inf

    def _apply_rules(
        self, command: Command, now: ClockReading, previous_limit: float, budget: StepBudget
    ) -> tuple[Command, Reason] | None:
        """Bisect for the highest speed that the rules allow. Return None if they allow ``command``.

        A speed above ``previous_limit`` needs ``hysteresis`` more clearance.
        """
        prediction = self._predict_trajectory(command, now, self._rule_range)
        action = self._action_indices[classify_command(command)]
        full_speed = get_rim_speed(command, self._footprint)

        def find_violation(speed: float) -> RuleMatch | None:
            margin = self._settings.hysteresis * (speed > previous_limit + _SPEED_STEP / 2)
            relations = prediction.compute_relations(speed / full_speed, margin)
            return self.rulebook.shield.find_violation(relations, action, budget)

        violation = find_violation(full_speed)
        if violation is None:
            return None
        allowed_steps = 0
        forbidden_steps = math.ceil(full_speed / _SPEED_STEP - _ROUNDING_TOLERANCE)
        if self._world.has_missed_reading(now):  # a lower speed would understate the travel since
            forbidden_steps = 1
        while forbidden_steps - allowed_steps > 1:
            middle_steps = (allowed_steps + forbidden_steps) // 2
            if slower_violation := find_violation(middle_steps * _SPEED_STEP):
                forbidden_steps, violation = middle_steps, slower_violation
            else:
                allowed_steps = middle_steps
        allowed = scale_command(command, allowed_steps * _SPEED_STEP / full_speed)
        return allowed, _explain_violation(prediction, violation)

    def _find_speed_limit(
        self, command: Command, now: ClockReading, previous_limit: float, was_blind: bool
    ) -> SpeedLimit | None:
        """Return the lowest of the limits that hold whatever the rules are."""
        if self._contacts is None:
            return self._stopping_limiter.limit_by_view(command, was_blind)
        limits = [
            self._stopping_limiter.limit_by_free_space(command, now, was_blind),
            self._limit_by_obstacles(command, now, previous_limit),
        ]
        if self._contacts.episodes:
            pose, creep_speed = self._world.get_pose(now.time), self._settings.blind_speed
            if contact_limit := self._contacts.limit_speed(command, now.time, pose, creep_speed):
                allowed_speed, reason = contact_limit
                limits.append(
                    limit_speed(allowed_speed, get_rim_speed(command, self._footprint), reason)
                )
        return min(filter(None, limits), default=None)

    def _limit_by_obstacles(
        self, command: Command, now: ClockReading, previous_limit: float
    ) -> SpeedLimit | None:
        """Return the stopping-distance limit, with hysteresis and rounded down to a speed step."""
        full_speed, limiter = get_rim_speed(command, self._footprint), self._stopping_limiter
        limit = limiter.limit_by_obstacles(command, now, margin=0.0)
        if full_speed > previous_limit + _SPEED_STEP / 2:
            release_limit = limiter.limit_by_obstacles(command, now, self._settings.hysteresis)
            if release_limit:
                scale = max(release_limit.scale, previous_limit / full_speed)
                if limit is None or scale < limit.scale:
                    limit = release_limit._replace(scale=scale)
        if limit is None:
            return None
        step_count = math.floor(limit.scale * full_speed / _SPEED_STEP + _ROUNDING_TOLERANCE)
        return limit._replace(scale=step_count * _SPEED_STEP / full_speed)

    def _check_skid(self, now: ClockReading, budget: StepBudget) -> Reason | None:
        """Return why a skidding base must use all its traction to brake, if it must."""
        skid = self._world.deceleration_estimator.get_skid_velocity(now.time)
        if skid is None:
            return None
        prediction = self._predict_trajectory(skid, now, self._rule_range)
        action = self._action_indices[classify_command(skid)]
        relations = prediction.compute_relations()
        if violation := self.rulebook.shield.find_violation(relations, action, budget):
            return _explain_violation(prediction, violation)
        if self._contacts is None:
            return None
        limit = self._stopping_limiter.limit_by_obstacles(skid, now, margin=0.0)
        return limit.reason if limit else None

    def _predict_trajectory(
        self, command: Command, now: ClockReading, rule_range: RuleRange
    ) -> TrajectoryPrediction:
        return TrajectoryPrediction(command, self._world, now, self.rulebook.extractor, rule_range)


def _explain_violation(prediction: TrajectoryPrediction, violation: RuleMatch) -> Reason:
    """Return a reason with the rule, and with the nearest of the objects that make it fire."""
    if not violation.objects:
        return Reason(Cause.RULE, violation.rule.text)
    objects = (prediction.objects[index] for index in violation.objects)
    nearest = min(objects, key=lambda obj: obj.gap)
    x, y = nearest.point.real, nearest.point.imag
    return Reason(Cause.RULE, violation.rule.text, nearest.kind, x, y)
