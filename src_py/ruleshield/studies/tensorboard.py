"""Encode TensorBoard event files in memory.

tensorboardX's own writer hangs on a full disk, and cannot replace a file atomically.
"""

from collections.abc import Iterable

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import scalar

EVENT_FILE_NAME = "events.out.tfevents.0.ruleshield"

#: A tag, a step and a value.
ScalarPoint = tuple[str, int, float]


def encode_event_file(points: Iterable[ScalarPoint]) -> bytes:
    """Return the contents of an event file with ``points`` as scalar summaries."""
    events = [Event(file_version="brain.Event:2")]
    events += [Event(step=step, summary=scalar(tag, value)) for tag, step, value in points]
    return b"".join(map(_encode_record, events))


def _encode_record(event: Event) -> bytes:
    """A TFRecord is a length and a payload, each followed by its checksum."""
    payload = event.SerializeToString()
    length = len(payload).to_bytes(8, "little")
    return b"".join(part + masked_crc32c(part).to_bytes(4, "little") for part in (length, payload))
