"""A rosbag2 writer: MCAP files with zstd chunks, and ``metadata.yaml`` on close."""

import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from mcap.writer import Writer

from ruleshield.bags.storage.base import RawMessage, StorageFile, TopicMetadata
from ruleshield.bags.storage.metadata import (
    METADATA_FILE,
    METADATA_ROOT_KEY,
    build_metadata,
    normalize_qos_profiles,
)
from ruleshield.config import format_yaml
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import write_text

_CHUNK_BYTES = 1 << 20
_MESSAGE_OVERHEAD_BYTES = 200  # of the Python objects around a message's data
_MAX_FILE_BYTES = 1 << 30
_MAX_FLUSHES_PER_FILE = 6000  # a file's index stays in memory until the file is closed


def create_unique_directory(path: Path) -> Path:
    """Create and return the first of ``path``, ``path-2``, ``path-3``... that does not exist."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            directory = path if number == 1 else path.with_name(f"{path.name}-{number}")
            with suppress(FileExistsError):
                directory.mkdir()
                break
    except OSError as error:
        raise RuleshieldError(f"cannot create {path}: {error.strerror}") from None
    return directory


class _SplitWriter:
    """Writes one MCAP file of a bag. ``summary`` counts the messages that have been flushed."""

    def __init__(self, path: Path) -> None:
        self.summary = StorageFile(path)
        self.flush_count = 0
        self.flushed_bytes = 0
        self.file = path.open("xb")
        self._schema_ids: dict[tuple[str, str], int] = {}
        self._channel_ids: dict[TopicMetadata, int] = {}
        self._mcap = Writer(self.file)
        self._mcap.start(profile="ros2")

    @property
    def is_full(self) -> bool:
        return self.flush_count >= _MAX_FLUSHES_PER_FILE or self.flushed_bytes >= _MAX_FILE_BYTES

    def register_channel(self, topic: TopicMetadata) -> int:
        schema_key = topic.type, topic.definition
        if schema_key not in self._schema_ids:
            self._schema_ids[schema_key] = self._mcap.register_schema(
                topic.type, topic.definition_encoding, topic.definition.encode()
            )
        metadata = {"offered_qos_profiles": topic.offered_qos, "topic_type_hash": topic.type_hash}
        channel_id = self._mcap.register_channel(
            topic.name, topic.encoding, self._schema_ids[schema_key], metadata
        )
        self._channel_ids[topic] = channel_id
        self.summary.count_messages(topic, count=0, start=0, end=0)
        return channel_id

    def write_chunk(self, messages: list[RawMessage]) -> None:
        for receive_time, publish_time, topic, data in messages:
            channel_id = self._channel_ids.get(topic) or self.register_channel(topic)
            self._mcap.add_message(channel_id, receive_time, data, publish_time)
        self._mcap.flush()
        self.flushed_bytes = self.file.tell()
        self.flush_count += 1
        for receive_time, _, topic, _ in messages:
            self.summary.count_messages(topic, 1, receive_time, receive_time)

    def close(self) -> None:
        metadata_yaml = format_yaml(build_metadata([self.summary]))
        self._mcap.add_metadata("rosbag2", {"serialized_metadata": metadata_yaml})
        self._mcap.finish()
        self.file.close()


class BagWriter:
    """Writes a bag into the empty ``directory``. After an OSError, it continues in a new file."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._closed_files: list[StorageFile] = []
        self._split: _SplitWriter | None = None
        self._topics: dict[tuple[str, str], TopicMetadata] = {}
        self._sync_executor = ThreadPoolExecutor(1)
        self._sync_future: Future | None = None

    def declare_topic(self, topic: TopicMetadata) -> TopicMetadata:
        """Return ``topic`` as it is stored: rosbag2 allows one entry for each name and type."""
        key = topic.name, topic.type
        if key not in self._topics:
            self._topics[key] = topic._replace(
                offered_qos=normalize_qos_profiles(topic.offered_qos)
            )
        return self._topics[key]

    def write(self, messages: list[RawMessage]) -> None:
        """Flush all of ``messages``, or none, to the kernel, so that they survive a kill."""
        if self._split and self._split.is_full:
            self._close_split()
        with self._open_split() as split:
            split.write_chunk(
                [
                    (receive_time, publish_time, self.declare_topic(topic), data)
                    for receive_time, publish_time, topic, data in messages
                ]
            )

    def start_sync(self) -> None:
        """Start an ``fsync`` of the current file in the background, unless one is running."""
        if self._split and (self._sync_future is None or self._sync_future.done()):
            self._sync_future = self._sync_executor.submit(_sync_file, self._split.summary.path)

    def close(self, lost_count: int = 0) -> None:
        """Close the last file, and write the metadata with ``lost_count`` unwritten messages."""
        self._sync_executor.shutdown()
        if self._split or not self._closed_files:
            with self._open_split() as split:
                files = (*self._closed_files, split.summary)
                stored_topics = {topic for file in files for topic in file.counts}
                for topic in sorted(set(self._topics.values()) - stored_topics):
                    split.register_channel(topic)
            self._close_split()
        for file in self._closed_files:
            _sync_file(file.path)
        metadata = build_metadata(self._closed_files, lost_count)
        write_text(self.directory / METADATA_FILE, format_yaml({METADATA_ROOT_KEY: metadata}))

    def _close_split(self) -> None:
        with self._open_split() as split:
            split.close()
        self._closed_files.append(split.summary)
        self._split = None

    @contextmanager
    def _open_split(self) -> Iterator[_SplitWriter]:
        """Yield the current file or a new one. An OSError truncates it to its last flush."""
        if self._split is None:
            file_name = f"{self.directory.name}_{len(self._closed_files)}.mcap"
            self._split = _SplitWriter(self.directory / file_name)
        split = self._split
        try:
            yield split
        except OSError:
            self._split = None
            with suppress(OSError):
                split.file.close()
            if split.flush_count:
                self._closed_files.append(split.summary)
                os.truncate(split.summary.path, split.flushed_bytes)
            else:
                split.summary.path.unlink()
            raise


def split_into_chunks(messages: Iterable[RawMessage]) -> Iterator[list[RawMessage]]:
    """Group ``messages`` into lists of about 1 MiB."""
    chunk: list[RawMessage] = []
    chunk_bytes = 0
    for message in messages:
        chunk.append(message)
        chunk_bytes += estimate_message_size(message)
        if chunk_bytes > _CHUNK_BYTES:
            yield chunk
            chunk, chunk_bytes = [], 0
    if chunk:
        yield chunk


def estimate_message_size(message: RawMessage) -> int:
    """Return the approximate memory use of ``message``, in bytes."""
    return len(message[3]) + _MESSAGE_OVERHEAD_BYTES


def _sync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
