"""The base class of the formats that store messages in chunks: MCAP and ROS 1."""

import bz2
import struct
from array import array
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
import numpy as np
import zstandard
from mcap.exceptions import McapError
from rosbags.rosbag1 import ReaderError

from ruleshield.bags.storage.base import (
    CLOCK_JUMP_ERROR,
    MAX_BACKWARD_STEP_NS,
    RawMessage,
    SortedRun,
    StorageFile,
    TopicMetadata,
    merge_sorted_runs,
)

#: The exceptions that the parsing and compression libraries raise for corrupt data.
CORRUPTION_ERRORS = (
    EOFError,
    KeyError,
    McapError,
    MemoryError,  # from a corrupt length field
    OSError,
    OverflowError,
    ReaderError,
    RuntimeError,  # from lz4
    ValueError,
    struct.error,
    zstandard.ZstdError,
)

_READ_BUFFER_BYTES = 1 << 15


class ChunkedFile(StorageFile):
    """Reads one chunk at a time. A file without a valid index is scanned when it is opened.

    Attributes:
        size: The file size in bytes.
        topics: The topic of each channel id (MCAP) or connection id (ROS 1).
        chunk_index: Each chunk's start time (ns) and byte offset, interleaved to save memory.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = path.stat().st_size
        self.topics: dict[int, TopicMetadata] = {}
        self.chunk_index = array("Q")
        self._decompressor_factories: dict[str, Callable[[], Any]] = {
            "bz2": bz2.BZ2Decompressor,
            "lz4": lz4.frame.LZ4FrameDecompressor,
            "zstd": zstandard.ZstdDecompressor().decompressobj,
        }
        with path.open("rb") as file:
            try:
                self.is_indexed = self.read_index(file)
            except CORRUPTION_ERRORS:
                self.is_indexed = False
            if not self.is_indexed:
                self._rebuild_index(file)

    def read_index(self, file: BinaryIO) -> bool:
        """Fill ``topics``, ``chunk_index`` and ``counts`` from the index of ``file``.

        Returns:
            Whether the index is valid. If it is not, ``counts`` is unchanged.
        """
        raise NotImplementedError

    def iter_chunk_offsets(self, file: BinaryIO) -> Iterator[int]:
        """Scan ``file``, and yield the byte offset of each chunk."""
        raise NotImplementedError

    def read_chunk(
        self, file: BinaryIO, offset: int, selected_topics: dict[int, TopicMetadata]
    ) -> list[RawMessage]:
        """Return the messages of ``selected_topics`` in the chunk at byte ``offset``.

        In a file without an index, the topics that the chunk declares are added to ``topics``.
        """
        raise NotImplementedError

    def read_messages(self, topics: Collection[TopicMetadata]) -> Iterator[RawMessage]:
        selected_topics = {key: topic for key, topic in self.topics.items() if topic in topics}
        chunk_index = self.chunk_index
        start_times = np.frombuffer(chunk_index, np.uint64)[::2]
        positions = np.argsort(start_times, kind="stable") * 2
        chunks = ((chunk_index[i], chunk_index[i + 1]) for i in map(int, positions))
        with self.path.open("rb", buffering=_READ_BUFFER_BYTES) as file:
            read_chunk = partial(self._read_sorted_chunk, file, selected_topics, {})
            yield from merge_sorted_runs(
                SortedRun(start_time, offset, partial(read_chunk, offset))
                for start_time, offset in chunks
            )

    def decompress_chunk(self, data: bytes, compression: str) -> bytes:
        """Decompress ``data`` with the codec ``compression``. Truncated data gives a prefix."""
        if compression in ("", "none"):
            return data
        return self._decompressor_factories[compression]().decompress(data)

    def record_truncation(self, offset: int) -> None:
        """Record that the file cannot be parsed beyond byte ``offset``."""
        if offset >= self.size:
            self.record_error("is truncated, or is still being written; it is read up to its end")
        else:
            self.record_error(
                f"is damaged at byte {offset:,} of {self.size:,}; it is read up to there"
            )

    def _rebuild_index(self, file: BinaryIO) -> None:
        del self.chunk_index[:]
        read_chunk = partial(self._read_sorted_chunk, file, self.topics, {})
        for offset in self.iter_chunk_offsets(file):
            if messages := read_chunk(offset):
                start_time = messages[0][0]
                self.chunk_index.extend((start_time, offset))
            for time, _, topic, _ in messages:
                self.count_messages(topic, 1, time, time)
        self.counts.update(dict.fromkeys(self.topics.values(), 0))

    def _read_sorted_chunk(
        self,
        file: BinaryIO,
        selected_topics: dict[int, TopicMetadata],
        last_read: dict[str, tuple[int, int]],
        offset: int,
    ) -> list[RawMessage]:
        """Return a chunk's messages by receive time, and record corruption and clock jumps.

        Args:
            last_read: The receive time and chunk offset of the last message read, by topic name.
                Updated in place.
        """
        try:
            messages = self.read_chunk(file, offset, selected_topics)
        except CORRUPTION_ERRORS:
            self.record_error(f"has a corrupt chunk at byte {offset:,}, whose messages are skipped")
            return []
        for time, _, topic, _ in messages:
            last_time, last_offset = last_read.get(topic.name) or (time, offset)
            # Chunks are read in time order, but a clock jump is a backward step in file order.
            backward_step = last_time - time if last_offset <= offset else time - last_time
            if backward_step > MAX_BACKWARD_STEP_NS:
                self.record_error(CLOCK_JUMP_ERROR)
            last_read[topic.name] = time, offset
        return sorted(messages, key=itemgetter(0))
