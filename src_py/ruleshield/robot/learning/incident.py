"""A failure of the robot, with the commands to which it is attributed."""

from typing import NamedTuple

from ruleshield.robot.contacts import ContactEpisode
from ruleshield.scene.relations import Relations


class Incident(NamedTuple):
    """A failure, and the commands to which it is attributed.

    Attributes:
        time: When the failure topic became active, in nanoseconds.
        blamed: The relations of those commands, the earliest first.
        unattributed_reason: If ``blamed`` is empty, ``standing`` or ``unseen``.
        overran: The robot hit an obstacle although the shield was slowing it.
        episode: The contact, whose later course shows whether the switch was faulty.
    """

    time: int
    topic: str
    blamed: tuple[Relations, ...] = ()
    unattributed_reason: str = ""
    overran: bool = False
    episode: ContactEpisode | None = None

    def is_pending(self, time: int) -> bool:
        """Return whether the switch may yet prove faulty. Learn from the incident only after."""
        return bool(self.episode and self.episode.is_open(time))

    def get_switch_fault(self) -> str:
        """Return ``stuck`` or ``flapping`` if the switch has proved to be so, and else ``""``."""
        return self.episode.fault if self.episode else ""
