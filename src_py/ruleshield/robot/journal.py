"""A record of the order and the times in which the shield processed events.

A bag holds the messages, but not when the shield received each. With the journal, replay is
exact.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruleshield.robot.events import (
    ClearObstacleMemory,
    ClockReading,
    Command,
    Event,
    Halt,
    Observation,
    Resume,
    Rules,
    StampedCommand,
    Tick,
)
from ruleshield.robot.rules import Rulebook


class Entry(NamedTuple):
    """The identity of one event, and its times in nanoseconds.

    Attributes:
        kind: ``message``, ``command``, ``tick``, ``rules``, ``halt``, ``resume`` or ``clear``.
        name: A message's topic, a command's frame, or the cause of a ``Halt`` or a ``Resume``.
        checksum: A message's ``checksum``, or the version of the rules.
        detail: That of a halt, or a command's stamp.
    """

    time: int
    steady: int
    kind: str
    name: str = ""
    checksum: int = 0
    detail: str = ""


def checksum(event: Observation) -> int:
    """Return a CRC of all fields of ``event`` except its topic, which a bag may rename."""
    crc = 0
    for value in event[1:]:
        data = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
        crc = zlib.crc32(data, crc)
    return crc


def entry_of(event: Event, now: ClockReading) -> Entry:
    """Return the journal entry of ``event``, which the shield processed at ``now``."""
    if isinstance(event, StampedCommand):
        return Entry(*now, "command", event.frame, detail=str(event.stamp))
    if isinstance(event, Command | Tick):
        return Entry(*now, "command" if isinstance(event, Command) else "tick")
    if isinstance(event, ClearObstacleMemory):
        return Entry(*now, "clear")
    if isinstance(event, Rules):
        return Entry(*now, "rules", checksum=event.book.version)
    if isinstance(event, Halt):
        return Entry(*now, "halt", event.cause, detail=event.detail)
    if isinstance(event, Resume):
        return Entry(*now, "resume", event.cause)
    return Entry(*now, "message", event.topic, checksum(event))


def event_of(
    entry: Entry,
    command: Command,
    message: Callable[[str, int], Observation],
    book: Callable[[int], Rulebook],
) -> Event:
    """Return the event of ``entry``: the inverse of ``entry_of``.

    Args:
        command: The input command of the decision that lists ``entry``.
        message: Returns the event with a given topic and checksum.
        book: Returns the rules with a given version.
    """
    if entry.kind == "message":
        return message(entry.name, entry.checksum)
    if entry.kind == "rules":
        return Rules(book(entry.checksum))
    if entry.kind == "clear":
        return ClearObstacleMemory()
    if entry.kind == "halt":
        return Halt(entry.name, entry.detail)
    if entry.kind == "resume":
        return Resume(entry.name)
    if entry.kind == "command":
        return StampedCommand(command, int(entry.detail), entry.name) if entry.detail else command
    return Tick()
