"""Statistics of one shield over a bag: its changes to commands, and a verdict for each failure."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ruleshield.bags.replay.steps import ReplayTime
from ruleshield.robot.decision import OBSTACLE_CAUSES, Cause, Decision
from ruleshield.robot.events import STOP
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.trail import Incident

Summary = dict[str, Any]  # a JSON object

MERGE_GAP_SECONDS = 0.5  # changes at most this far apart are one intervention
WARNING_WINDOW_SECONDS = 1.0  # a change at most this long before a failure warns of it
SCENE_HALF_WIDTH_METRES = 3.0
_SCENE_RESOLUTION_METRES = 0.05

VERDICTS = ("warned", "not_warned", "unseen", "standing")

#: Causes that count as ``timeouts``.
SENSOR_TIMEOUT_CAUSES = frozenset({Cause.STALE_SENSOR, Cause.NO_SENSOR})
#: Causes of a stop for which the shield did not check the command against the obstacles.
_UNJUDGED_CAUSES = SENSOR_TIMEOUT_CAUSES | {
    Cause.BAD_SENSOR,
    Cause.NO_TRANSFORM,
    Cause.NO_RULES,
    Cause.STALE_COMMAND,
    Cause.DISABLED,
    Cause.INACTIVE,
    Cause.EVALUATION_BUDGET,
    Cause.INTERNAL_ERROR,
}
#: The key of ``unjudged_causes`` for commands that precede every sensor reading.
_BEFORE_FIRST_SCAN = "before_first_scan"


class SceneSnapshot(NamedTuple):
    """The obstacles around the robot. Points are ``x + yj`` in the base frame, in metres.

    Attributes:
        sensor_points: The points from the range sensors.
        objects: The class and outline of each detected object.
    """

    sensor_points: np.ndarray
    objects: list[tuple[str, np.ndarray]]


class _WarningInterval(NamedTuple):
    """A period, in seconds, in which obstacles changed commands; and its first reason."""

    start: float
    end: float
    detail: str


@dataclass
class Intervention:
    """Consecutive changes with the same cause and rule. The fields but ``scene`` are JSON keys.

    ``end`` (seconds), ``commands`` (a count) and ``stopped`` cover all of the changes. The other
    fields describe the first; ``command`` and ``allowed`` are vx, vy (m/s) and wz (rad/s).
    """

    time: float
    offset: float
    end: float
    cause: str
    detail: str
    object: dict[str, Any] | None
    command: list[float]
    allowed: list[float]
    commands: int = 0
    stopped: bool = False
    scene: SceneSnapshot | None = field(default=None, repr=False)

    def to_dict(self) -> Summary:
        """Return an entry of the audit's ``interventions``."""
        return {key: value for key, value in vars(self).items() if key != "scene"}


@dataclass
class FailureRecord:
    """A failure, with one of ``VERDICTS``. The field names are JSON keys.

    For the verdict ``warned``, ``lead`` is the seconds since the warning began, and ``rule`` is
    its reason.
    """

    time: float
    offset: float
    topic: str
    verdict: str
    lead: float | None = None
    rule: str | None = None


class AuditStatistics:
    """Accumulates a shield's decisions. Memory grows with the interventions, not with the bag.

    Args:
        command_timeout: The seconds after which a command expires, or 0 for never.
        capture_scenes: Store a ``SceneSnapshot`` with each intervention.

    Attributes:
        has_sensor_reading: Set by the caller at the first sensor reading.
    """

    def __init__(self, command_timeout: float, capture_scenes: bool = False) -> None:
        self.has_sensor_reading = False
        self.interventions: list[Intervention] = []
        self._command_timeout = command_timeout or math.inf
        self._capture_scenes = capture_scenes

        self._command_count = 0
        self._stopped_count = 0
        self._before_first_scan_count = 0
        self._counts_by_cause: Counter[str] = Counter()
        self._counts_by_rule: Counter[str] = Counter()
        self._unjudged_counts: Counter[str] = Counter()
        self._timeout_counts = Counter(command=0, sensor=0)
        self._failures: list[FailureRecord] = []

        # Each scan re-evaluates the current command, which must be counted only once.
        self._is_change_counted = False
        self._is_stop_counted = False
        self._latest_interventions: dict[tuple[str, str], Intervention] = {}  # by cause and rule
        self._active_intervention: Intervention | None = None
        self._last_decision_time = 0.0
        self._warning = _WarningInterval(0.0, -math.inf, "")

    def add_command(self) -> None:
        """Count a command. Call this before passing it to the shield."""
        self._command_count += 1
        self._before_first_scan_count += not self.has_sensor_reading
        self._is_change_counted = self._is_stop_counted = False

    def count_unjudged(self, decision: Decision) -> None:
        """Count the command that produced ``decision``, if a fault prevented its evaluation."""
        if (cause := decision.reason.cause) in _UNJUDGED_CAUSES:
            self._unjudged_counts[cause if self.has_sensor_reading else _BEFORE_FIRST_SCAN] += 1

    def is_relevant(self, decision: Decision) -> bool:
        """Return whether ``decision`` is or ends a change. Others need no ``add_decision``."""
        return bool(decision.reason.cause or self._active_intervention)

    def add_decision(self, decision: Decision, shield: VelocityShield, now: ReplayTime) -> bool:
        """Record the ``decision`` that ``shield`` made at ``now``.

        Returns:
            Whether it changes a command or is a timeout.
        """
        self._extend_active_intervention(now)
        self._active_intervention = None
        self._last_decision_time = now.time
        cause = decision.reason.cause
        is_unchanged = cause in (Cause.NONE, Cause.SHUTDOWN) or decision.command == STOP
        if is_unchanged or not self.has_sensor_reading:
            return False

        intervention = self._get_or_start_intervention(decision, shield, now)
        intervention.end = now.time
        intervention.stopped |= decision.allowed == STOP
        if cause == Cause.COMMAND_TIMEOUT:
            self._timeout_counts["command"] += 1
            return True
        self._active_intervention = intervention
        if cause in SENSOR_TIMEOUT_CAUSES:
            self._timeout_counts["sensor"] += 1
            intervention.commands += 1
        else:
            self._count_change(decision, intervention)
        if cause in OBSTACLE_CAUSES and now.time - self._warning.end > WARNING_WINDOW_SECONDS:
            self._warning = _WarningInterval(now.time, now.time, decision.reason.detail)
        return True

    def add_failure(self, incident: Incident, now: ReplayTime) -> None:
        """Record the failure ``incident`` at ``now``, with its verdict."""
        self._extend_active_intervention(now)
        warning = self._warning
        if warning.start < now.time <= warning.end + WARNING_WINDOW_SECONDS:
            lead_seconds = round(now.time - warning.start, 3)
            failure = FailureRecord(*now, incident.topic, "warned", lead_seconds, warning.detail)
        else:
            verdict = incident.unattributed_reason or "not_warned"
            failure = FailureRecord(*now, incident.topic, verdict)
        self._failures.append(failure)

    def to_dict(self) -> Summary:
        """Return the statistics under the JSON keys of ``bag audit``."""
        verdict_counts = Counter(dict.fromkeys(VERDICTS, 0))
        verdict_counts.update(failure.verdict for failure in self._failures)
        return {
            "commands": self._command_count,
            "changed": self._counts_by_cause.total(),
            "stopped": self._stopped_count,
            "causes": dict(self._counts_by_cause.most_common()),
            "by_rule": dict(self._counts_by_rule.most_common()),
            "before_first_scan": self._before_first_scan_count,
            "unjudged": self._unjudged_counts.total(),
            "unjudged_causes": dict(self._unjudged_counts.most_common()),
            "timeouts": dict(self._timeout_counts),
            "verdicts": dict(verdict_counts),
            "failures": [asdict(failure) for failure in self._failures],
            "interventions": [intervention.to_dict() for intervention in self.interventions],
        }

    def _extend_active_intervention(self, now: ReplayTime) -> None:
        """A change lasts until the next decision, or until its command expires."""
        if intervention := self._active_intervention:
            expiry_time = round(self._last_decision_time + self._command_timeout, 3)
            intervention.end = min(now.time, expiry_time)
            if intervention.cause in OBSTACLE_CAUSES:
                self._warning = self._warning._replace(end=intervention.end)

    def _count_change(self, decision: Decision, intervention: Intervention) -> None:
        if not self._is_change_counted:
            self._is_change_counted = True
            intervention.commands += 1
            self._counts_by_cause[decision.reason.cause] += 1
            if decision.reason.cause == Cause.RULE:
                self._counts_by_rule[decision.reason.detail] += 1
        if decision.allowed == STOP and not self._is_stop_counted:
            self._is_stop_counted = True
            self._stopped_count += 1

    def _get_or_start_intervention(
        self, decision: Decision, shield: VelocityShield, now: ReplayTime
    ) -> Intervention:
        cause, detail, object_class, x, y = decision.reason
        key = cause, detail if cause == Cause.RULE else ""
        latest = self._latest_interventions.get(key)
        if latest and now.time - latest.end <= MERGE_GAP_SECONDS:
            return latest
        obstacle = {"class": object_class, "x": round(x, 3), "y": round(y, 3)}
        intervention = Intervention(
            time=now.time,
            offset=now.offset,
            end=now.time,
            cause=cause,
            detail=detail,
            object=obstacle if object_class else None,
            command=[round(velocity, 3) for velocity in decision.command[:3]],
            allowed=[round(velocity, 3) for velocity in decision.allowed[:3]],
            scene=_capture_scene(shield) if self._capture_scenes else None,
        )
        self._latest_interventions[key] = intervention
        self.interventions.append(intervention)
        return intervention


def _capture_scene(shield: VelocityShield) -> SceneSnapshot:
    sensors = shield.around.sensors.values()
    points = np.concatenate([sensor.ranging.points for sensor in sensors])
    is_in_view = np.maximum(abs(points.real), abs(points.imag)) < SCENE_HALF_WIDTH_METRES
    occupied_cells = np.unique(np.round(points[is_in_view] / _SCENE_RESOLUTION_METRES))
    cell_centres = occupied_cells * _SCENE_RESOLUTION_METRES
    objects = [
        (object_class, outline)
        for sensor in sensors
        for object_class, outline, _ in sensor.detections.objects
    ]
    return SceneSnapshot(cell_centres.astype(np.complex64), objects)
