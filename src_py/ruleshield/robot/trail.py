"""The robot's recent history, and the assignment of each failure to the commands in it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ruleshield.robot.contacts import DEBOUNCE_TIME
from ruleshield.robot.decision import OBSTACLE_CAUSES
from ruleshield.robot.events import SECOND, STOP, ClockReading, Contact, Event, Reading, Rules
from ruleshield.robot.learning.candidate_causes import SensorSnapshot, find_candidate_causes
from ruleshield.robot.learning.incident import Incident
from ruleshield.robot.perception.transforms import PlanarPose
from ruleshield.robot.settings import CreditAssignmentSettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.rule_learning.credit_assignment import CreditStep, find_credit_window_start
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

#: The reasons for which nothing is learned from a failure, with their descriptions.
UNATTRIBUTED_REASONS = {
    "unseen": "no sensor saw it coming",
    "standing": "the robot was standing",
    "stuck": "the switch was stuck",
    "flapping": "the switch was flapping",
}

_MIN_ENTRY_INTERVAL = 0.09  # seconds
_RECENT_WINDOW = 0.35  # seconds over which the motion is measured
_MAX_STANDING_SPEED = 0.03  # m/s or rad/s of the odometry
_MIN_SKID_SPEED = 0.1  # m/s above the command


class IncidentQueue:
    """Holds each incident until it is known whether its switch was stuck or flapping."""

    def __init__(self) -> None:
        self._entries: list[tuple[Incident, list[Relations]]] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    def append(self, incident: Incident, safe: Iterable[Relations]) -> None:
        """Queue ``incident`` with a copy of ``safe``, the trail's safe situations at its time."""
        if incident.get_switch_fault() != "flapping":
            self._entries.append((incident, list(safe)))

    def pop_confirmed(self, time: int) -> list[tuple[Incident, list[Relations]]]:
        """Remove the entries that are no longer pending at ``time``; return the real failures."""
        finished = [entry for entry in self._entries if not entry[0].is_pending(time)]
        self._entries = [entry for entry in self._entries if entry[0].is_pending(time)]
        return [entry for entry in finished if not entry[0].get_switch_fault()]


class _HistoryEntry(NamedTuple):
    step: CreditStep
    situation: Relations | None  # None while the command is a stop
    snapshot: SensorSnapshot
    is_blamed: bool = False


class Trail:
    """Records the commands of ``shield``, and attributes each failure to some of them.

    A *situation* holds the relations of one command. It has only the objects that the command
    approaches, and no directions, so that a rule learned on one side of the robot holds on all.

    Attributes:
        safe: The distinct situations that no failure followed, as keys, the oldest first.
    """

    def __init__(
        self,
        shield: VelocityShield,
        settings: CreditAssignmentSettings = CreditAssignmentSettings(),
    ) -> None:
        self.safe: dict[Relations, None] = {}
        self._shield = shield
        self._settings = settings
        self._vocabulary = shield.limiter.rulebook.extractor.vocabulary if shield.limiter else None
        self._history: deque[_HistoryEntry] = deque()
        self._is_active_by_topic: dict[str, bool] = {}
        self._failure_times: dict[str, float] = {}

    def follow(self, event: Event, time: int) -> Incident | None:
        """Process the ``event`` that the shield has just stepped on, at ``time`` nanoseconds.

        Returns:
            The incident, if ``event`` is a failure.
        """
        if isinstance(event, Reading):
            self._record_entry(time)
        elif isinstance(event, Contact) and self._detect_failure(event, time):
            episode = self._shield.contacts.episodes.get(event.topic)
            return self._attribute_failure(time, event.topic)._replace(episode=episode)
        elif isinstance(event, Rules):
            self._set_vocabulary(event.book.extractor.vocabulary)
        return None

    def _set_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Discard all situations if ``vocabulary`` changes the names that describe them."""
        if self._vocabulary and not self._vocabulary.has_same_relations(vocabulary):
            self.safe.clear()
            self._history.clear()
        self._vocabulary = vocabulary

    def _detect_failure(self, contact: Contact, time: int) -> bool:
        """Return whether ``contact`` is a debounced rising edge."""
        was_active = self._is_active_by_topic.get(contact.topic)
        self._is_active_by_topic[contact.topic] = contact.active
        is_bounce = abs(time - self._failure_times.get(contact.topic, -math.inf)) <= DEBOUNCE_TIME
        if was_active or not contact.active or is_bounce:
            return False
        self._failure_times[contact.topic] = time
        return True

    def _record_entry(self, time: int) -> None:
        shield, history, seconds = self._shield, self._history, time / SECOND
        if history and seconds < history[-1].step.time:  # the clock was reset
            history.clear()
            self._failure_times.clear()
        if history and seconds - history[-1].step.time < _MIN_ENTRY_INTERVAL:
            return
        self._expire_entries(seconds)

        pose = shield.around.get_pose(time)
        commanded_speed = math.hypot(shield.driven.vx, shield.driven.vy)
        measured_speed, _ = self._measure_motion(pose, seconds)
        is_skidding = measured_speed > commanded_speed + _MIN_SKID_SPEED
        delay = commanded_speed / (2 * shield.around.deceleration_estimator.deceleration)
        is_slowing = any(entry.step.delay > delay for entry in self._iter_recent_entries(seconds))
        is_limited = shield.decision.reason.cause in OBSTACLE_CAUSES
        is_braking = is_slowing and is_limited and not shield.settings.report_only

        step = CreditStep(seconds, delay, is_braking or is_skidding)
        snapshot = SensorSnapshot(pose, shield.around.get_sensor_points())
        history.append(_HistoryEntry(step, self._describe_situation(time), snapshot))

    def _expire_entries(self, seconds: float) -> None:
        """Move the entries that are older than ``horizon`` into ``safe``, unless blamed."""
        while self._history and seconds - self._history[0].step.time > self._settings.horizon:
            _, situation, _, is_blamed = self._history.popleft()
            if situation and situation.objects and not is_blamed:
                self.safe.pop(situation, None)
                self.safe[situation] = None
                if len(self.safe) > self._settings.history:
                    del self.safe[next(iter(self.safe))]

    def _describe_situation(self, time: int) -> Relations | None:
        limiter, command = self._shield.limiter, self._shield.driven
        if command == STOP or limiter is None or not math.isfinite(sum(command)):
            return None
        ego_state, objects = limiter.compute_relations(command, ClockReading(time, time))
        approached_objects = set()
        for kind, _, distance, motion, _, clearance in objects:
            approach_distance = distance if motion == "approaching" else ""
            if approach_distance or clearance:
                approached_objects.add((kind, "", approach_distance, "", "", clearance))
        return Relations(ego_state, tuple(sorted(approached_objects)))

    def _iter_recent_entries(self, seconds: float) -> Iterator[_HistoryEntry]:
        return (entry for entry in self._history if 0 < seconds - entry.step.time <= _RECENT_WINDOW)

    def _measure_motion(self, pose: PlanarPose | None, seconds: float) -> tuple[float, float]:
        """Return the recent speed in m/s and turn rate in rad/s; NaN without odometry."""
        earlier = next(self._iter_recent_entries(seconds), None)
        if pose is None or earlier is None or earlier.snapshot.pose is None:
            return math.nan, math.nan
        elapsed = seconds - earlier.step.time
        distance = abs(pose.position - earlier.snapshot.pose.position)
        rotation = abs(pose.heading - earlier.snapshot.pose.heading)
        return distance / elapsed, rotation / elapsed

    def _attribute_failure(self, time: int, topic: str) -> Incident:
        shield, seconds = self._shield, time / SECOND
        self._expire_entries(seconds)
        if self._was_standing(time):
            return Incident(time, topic, unattributed_reason="standing")
        if not (self._history and shield.limiter):
            return Incident(time, topic, unattributed_reason="unseen")

        steps = [entry.step for entry in self._history]
        start_index = find_credit_window_start(steps, seconds, self._settings.lead)
        window = list(self._history)[start_index:]
        causes = find_candidate_causes(shield.around, window[0].snapshot, time, self._settings)
        was_braking = any(entry.step.failure_unavoidable for entry in window)
        overran = causes.is_collision and was_braking and not shield.settings.report_only
        situations = [entry.situation for entry in window if entry.situation]
        blamed = causes.filter_situations(situations, overran, shield.limiter.rulebook.extractor)
        for index, entry in enumerate(window, start_index):
            self._history[index] = entry._replace(is_blamed=True)
        return Incident(time, topic, blamed, "" if blamed else "unseen", overran)

    def _was_standing(self, time: int) -> bool:
        seconds = time / SECOND
        motion = max(self._measure_motion(self._shield.around.get_pose(time), seconds))
        if self._shield.driven != STOP or motion > _MAX_STANDING_SPEED:
            return False
        # Without odometry, allow for the braking time, which is twice a step's delay.
        delay_factor = 2.0 if math.isnan(motion) else 0.0
        return not any(
            situation and seconds - step.time <= _RECENT_WINDOW + delay_factor * step.delay
            for step, situation, _, _ in self._history
        )
