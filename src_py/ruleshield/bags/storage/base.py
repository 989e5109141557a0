"""Types that all storage formats share, and the merge of messages by receive time."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

#: A larger backward step in a topic's receive times means that the recorder's clock was set back.
MAX_BACKWARD_STEP_NS = 200_000_000
CLOCK_JUMP_ERROR = "has receive times that go back, as when a clock is set; it is read out of order"


class TopicMetadata(NamedTuple):
    """A topic as one file declares it.

    Attributes:
        name: The topic name, as recorded.
        type: The message type in ROS 2 notation, such as ``sensor_msgs/msg/LaserScan``.
        encoding: The serialization format of the messages: ``cdr`` or ``ros1``.
        definition_encoding: ``ros2msg``, ``ros2idl`` or ``ros1msg``; "" without a definition.
        definition: The definition of the message type and of the types that it uses.
        offered_qos: The publishers' QoS profiles as rosbag2 writes them. In ROS 1, ``latching``
            or "".
        type_hash: The hash of the message type, or "" if the file has none.
    """

    name: str
    type: str
    encoding: str = "cdr"
    definition_encoding: str = ""
    definition: str = ""
    offered_qos: str = ""
    type_hash: str = ""


#: Receive time (ns), publish time (ns), topic and serialized data. A plain tuple, for speed.
RawMessage = tuple[int, int, TopicMetadata, bytes]


class StorageFile:
    """One data file of a bag. Subclasses count its messages when they open it.

    Attributes:
        counts: The message count of each declared topic, which may be 0.
        start: The earliest receive time, in nanoseconds.
        end: The latest receive time, in nanoseconds.
        errors: An ordered set of descriptions of damage. Reading messages may add to it.
    """

    format = ""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[TopicMetadata] = Counter()
        self.start, self.end = 2**63, 0
        self.errors: dict[str, None] = {}

    def read_messages(self, topics: Collection[TopicMetadata]) -> Iterator[RawMessage]:
        """Yield the messages of ``topics`` in order of receive time."""
        raise NotImplementedError

    def record_error(self, description: str) -> None:
        """Add ``description``, prefixed with the file name, to ``errors``."""
        self.errors[f"{self.path.name} {description}"] = None

    def count_messages(self, topic: TopicMetadata, count: int, start: int, end: int) -> None:
        """Count ``count`` messages of ``topic``, received from ``start`` to ``end`` (ns)."""
        self.counts[topic] += count
        if count:
            self.start = min(self.start, start)
            self.end = max(self.end, end)


class SortedRun(NamedTuple):
    """A lazily read sequence of messages in order of receive time.

    Attributes:
        start_time: A lower bound of the receive times, in nanoseconds.
        tie_breaker: Of two messages with equal times, that of the lower value comes first.
        read: Returns the messages.
    """

    start_time: int
    tie_breaker: int
    read: Callable[[], Iterable[RawMessage]]


#: A run's next receive time, its tie breaker, its next message and its remaining messages.
_HeapEntry = tuple[int, int, RawMessage, Iterator[RawMessage]]


def merge_sorted_runs(runs: Iterable[SortedRun]) -> Iterator[RawMessage]:
    """Merge ``runs`` by receive time, reading each only when its start time is reached.

    Args:
        runs: Sorted by ``(start_time, tie_breaker)``.
    """
    heap: list[_HeapEntry] = []
    for start_time, tie_breaker, read in runs:
        yield from _pop_messages_before((start_time, tie_breaker), heap)
        remaining = iter(read())
        if first_message := next(remaining, None):
            heapq.heappush(heap, (first_message[0], tie_breaker, first_message, remaining))
    yield from _pop_messages_before((math.inf, 0), heap)


def _pop_messages_before(bound: tuple[float, int], heap: list[_HeapEntry]) -> Iterator[RawMessage]:
    while heap and heap[0][:2] < bound:
        _, tie_breaker, message, remaining = heapq.heappop(heap)
        yield message
        # Until another run is due, messages bypass the heap.
        next_run_time = min(bound[0], heap[0][0]) if heap else bound[0]
        for message in remaining:
            if message[0] >= next_run_time:
                heapq.heappush(heap, (message[0], tie_breaker, message, remaining))
                break
            yield message
