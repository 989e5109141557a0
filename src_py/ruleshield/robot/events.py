"""The inputs of the velocity shield. Times are in nanoseconds, and all else is in SI units.

``journal.checksum`` hashes the ``repr`` of these tuples, and recorded bags hold those checksums. So
the names of ``Placement``, ``Detection``, ``Glimpse`` and ``Link``, and of their fields, are part
of the stored format.
"""

from typing import NamedTuple

import numpy as np

from ruleshield.robot.rules import Rulebook

SECOND = 1_000_000_000


class Command(NamedTuple):
    """A velocity in the base frame, in m/s and rad/s. Only the first three axes can be allowed."""

    vx: float = 0.0
    vy: float = 0.0
    wz: float = 0.0
    vz: float = 0.0
    wx: float = 0.0
    wy: float = 0.0


STOP = Command()


def scale_command(command: Command, scale: float) -> Command:
    """Return the planar part of ``command`` at ``scale`` times its speed, on the same curve."""
    return Command(command.vx * scale, command.vy * scale, command.wz * scale) if scale else STOP


class StampedCommand(Command):
    """A command with its header, which comparisons ignore. A ``stamp`` of 0 means no stamp."""

    stamp: int
    frame: str

    def __new__(cls, command: Command, stamp: int, frame: str) -> "StampedCommand":
        stamped = super().__new__(cls, *command)
        stamped.stamp, stamped.frame = stamp, frame
        return stamped


class Scan(NamedTuple):
    """A planar fan of beams. As in REP 117, -inf is too close, +inf is free and NaN is invalid."""

    topic: str
    stamp: int
    frame: str
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    ranges: np.ndarray


class Cloud(NamedTuple):
    """A point cloud. ``points`` has shape ``(count, 3)``, in ``frame``."""

    topic: str
    stamp: int
    frame: str
    points: np.ndarray


class Placement(NamedTuple):
    """A 3D pose: a translation, and a rotation as the quaternion ``(x, y, z, w)``."""

    position: tuple[float, ...]
    orientation: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0)


class Detection(NamedTuple):
    """A 3D box of the class ``kind``. ``size`` holds its lengths along its own axes."""

    kind: str
    centre: Placement
    size: tuple[float, ...] = (0.0, 0.0, 0.0)


class Glimpse(NamedTuple):
    """A 2D box in an image. ``left`` and ``right`` are x / z of its sides in the optical frame."""

    kind: str
    left: float
    right: float


class Detections(NamedTuple):
    """One message of an object detector, with the boxes in ``frame``."""

    topic: str
    stamp: int
    frame: str
    objects: tuple[Detection, ...]
    glimpses: tuple[Glimpse, ...] = ()


class Unreadable(NamedTuple):
    """A malformed message. A sensor that sent one is faulty until its next valid message."""

    topic: str
    problem: str


class Odometry(NamedTuple):
    """The pose of the base frame in the odometry frame."""

    topic: str
    stamp: int
    pose: Placement


class Link(NamedTuple):
    """The pose of the frame ``child`` in the frame ``parent``."""

    parent: str
    child: str
    stamp: int
    placement: Placement


class Transforms(NamedTuple):
    """One tf message. The links of a ``static`` one never expire."""

    topic: str
    static: bool
    links: tuple[Link, ...]


class Contact(NamedTuple):
    """The state of a failure topic. A failure is a rising edge of ``active``."""

    topic: str
    active: bool


class Tick(NamedTuple):
    """A timer event. One that produces no decision affects no later decision."""


class ClearObstacleMemory(NamedTuple):
    """Discard every remembered return. The latest reading of each sensor stays."""


class Rules(NamedTuple):
    """Replace the enforced rules by those of ``book``."""

    book: Rulebook


class Halt(NamedTuple):
    """Stop the robot until a ``Resume`` with the same ``cause``."""

    cause: str
    detail: str = ""


class Resume(NamedTuple):
    """End the ``Halt`` with this ``cause``."""

    cause: str


Reading = Scan | Cloud | Detections
Observation = Reading | Unreadable | Odometry | Transforms | Contact
Event = Command | Observation | Tick | ClearObstacleMemory | Rules | Halt | Resume


class ClockReading(NamedTuple):
    """A ``time`` on the robot's clock, which may be simulated, and that on the ``steady`` clock."""

    time: int
    steady: int

    def seconds_since(self, earlier: "ClockReading") -> float:
        """Return the seconds since ``earlier``, on whichever clock has advanced further."""
        return max(abs(self.time - earlier.time), self.steady - earlier.steady) / SECOND
