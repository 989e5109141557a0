"""Track the failure topics: which motion a contact forbids, and whether a switch is faulty."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ruleshield.robot.decision import Cause, Reason
from ruleshield.robot.events import SECOND, Command, Contact
from ruleshield.robot.perception.transforms import PlanarPose

DEBOUNCE_TIME = SECOND // 5  # after an onset, in which another is the same contact
RELEASE_TIME = SECOND  # after a release, for which motion towards the contact stays forbidden
_MAX_PRESS_TIME = 2 * SECOND  # after which a contact is reported, and only motion may release it
_MAX_PRESS_TRAVEL = 1.5  # metres that the robot can move while a real contact lasts
_MIN_FLAPPING_ONSETS = 3
_MIN_APPROACH_SPEED = 1e-6  # m/s


class ContactContext(NamedTuple):
    """What the shield knows when a failure topic changes.

    Attributes:
        pose: Measured pose of the base.
        motion: How the base moves, or last moved; a stop if it never has.
        is_moving: The base may still be executing ``motion``.
        touching_points: Complex base-frame positions of the obstacles at the footprint.
    """

    pose: PlanarPose | None
    motion: Command
    is_moving: bool
    touching_points: list[complex]


@dataclass(eq=False)
class ContactEpisode:
    """The activations of one topic that follow each other by less than ``RELEASE_TIME``.

    Attributes:
        onset_time: Time of the latest onset that was not a bounce, in nanoseconds.
        context: The situation at the first onset.
        directions: Complex vectors towards the contact, in the base frame at the first onset.
        release_time: Time of the latest release; None while the topic is active.
        fault: ``stuck`` or ``flapping`` if the switch appears to be so, and else empty.
    """

    topic: str
    onset_time: int
    context: ContactContext
    directions: list[complex]
    release_time: int | None = None
    onset_count: int = 1
    fault: str = ""

    def is_open(self, time: int) -> bool:
        """Return whether the episode forbids motion at ``time``, and ``fault`` may yet be set."""
        return self.release_time is None or abs(time - self.release_time) < RELEASE_TIME


class ContactMonitor:
    """Holds the latest ``ContactEpisode`` of each failure topic.

    Args:
        swing_radius: Metres per radian by which a turn moves the outline into new space.
        warnings: Receives a message for each switch that appears faulty, until it works again.
    """

    def __init__(self, swing_radius: float, warnings: dict[str, str]) -> None:
        self.episodes: dict[str, ContactEpisode] = {}
        self._swing_radius = swing_radius
        self._warnings = warnings

    def add_contact(
        self, contact: Contact, time: int, get_context: Callable[[], ContactContext]
    ) -> bool:
        """Process a message of a failure topic, and return whether it is an onset."""
        episode = self.episodes.get(contact.topic)
        if episode and episode.release_time is None:
            if not contact.active:
                self._release_contact(episode, time, get_context())
            return False
        if not contact.active:
            return False
        if episode and episode.is_open(time):
            self._reactivate_contact(episode, time)
        else:
            context = get_context()
            directions = _estimate_directions(context)
            self.episodes[contact.topic] = ContactEpisode(contact.topic, time, context, directions)
        return True

    def mark_stuck_contacts(self, time: int) -> None:
        """Mark each topic as stuck that has been active for longer than a bump lasts."""
        for topic, episode in self.episodes.items():
            if episode.release_time is None and time - episode.onset_time > _MAX_PRESS_TIME:
                episode.fault = episode.fault or "stuck"
                self._warnings[f"stuck {topic}"] = (
                    f"'{topic}' has been active for over {_MAX_PRESS_TIME / SECOND:g} s. "
                    "If nothing touches the robot, the switch is stuck"
                )

    def limit_speed(
        self, command: Command, time: int, pose: PlanarPose | None, creep_speed: float
    ) -> tuple[float, Reason] | None:
        """Return the highest speed in m/s that the open contacts allow, if they limit ``command``.

        Motion towards a contact is forbidden. After a turn, motion towards the side of the robot
        that made the contact is limited to ``creep_speed``, since the obstacle may be caught on it.
        """
        limit = None
        velocity = complex(command.vx, command.vy)
        for topic, episode in self.episodes.items():
            if not episode.is_open(time):
                continue
            detail = f"'{topic}' reports a contact: only motion away from it passes"
            if self._approaches_contact(episode, command, pose):
                return 0.0, Reason(Cause.CONTACT, detail)
            is_same_side = any(_get_approach_speed(velocity, d) > 0 for d in episode.directions)
            if (
                episode.release_time is None
                and velocity
                and (is_same_side or not episode.directions)
            ):
                limit = creep_speed, Reason(Cause.CONTACT, detail)
        return limit

    def _approaches_contact(
        self, episode: ContactEpisode, command: Command, pose: PlanarPose | None
    ) -> bool:
        onset = episode.context
        if not episode.directions:  # the robot was turning on the spot
            return command.wz * onset.motion.wz > 0
        rotation = onset.pose.heading / pose.heading if onset.pose and pose else 1
        velocity = complex(command.vx, command.vy)
        corner_speed = abs(command.wz) * self._swing_radius * math.sqrt(0.5)
        return any(
            _get_approach_speed(velocity, direction * rotation) + corner_speed > _MIN_APPROACH_SPEED
            for direction in episode.directions
        )

    def _release_contact(self, episode: ContactEpisode, time: int, context: ContactContext) -> None:
        """A real contact ends with a rebound, or because the robot moves away from it."""
        episode.release_time = time
        start_pose, pose = episode.context.pose, context.pose
        travel = abs(pose.position - start_pose.position) if start_pose and pose else 0.0
        if travel > _MAX_PRESS_TRAVEL:
            episode.fault = episode.fault or "stuck"
        elif context.is_moving and episode.fault == "stuck":
            episode.fault = ""
            self._warnings.pop(f"stuck {episode.topic}", None)

    def _reactivate_contact(self, episode: ContactEpisode, time: int) -> None:
        episode.release_time = None
        if abs(time - episode.onset_time) <= DEBOUNCE_TIME:
            return
        episode.onset_time = time
        episode.onset_count += 1
        if episode.onset_count >= _MIN_FLAPPING_ONSETS:
            episode.fault = "flapping"
            self._warnings[f"flapping {episode.topic}"] = (
                f"'{episode.topic}' is flapping, so nothing is learned from it. Check the switch"
            )


def _estimate_directions(context: ContactContext) -> list[complex]:
    """Return where a contact may be, since a failure topic does not say. Empty for a turn."""
    travel = complex(context.motion.vx, context.motion.vy)
    if context.is_moving and not travel:
        return context.touching_points
    if context.is_moving or not context.touching_points:
        return [travel or 1 + 0j, *context.touching_points]
    return context.touching_points


def _get_approach_speed(velocity: complex, direction: complex) -> float:
    return (velocity * direction.conjugate()).real / (abs(direction) or 1.0)
