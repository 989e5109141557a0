"""Open a bag, which is a directory or a single file.

The data files determine the contents. ``metadata.yaml`` is used only to check them.
"""

import errno
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import zstandard

from ruleshield.bags.storage import mcap_file, ros1_file, sqlite_file
from ruleshield.bags.storage.base import (
    RawMessage,
    SortedRun,
    StorageFile,
    TopicMetadata,
    merge_sorted_runs,
)
from ruleshield.bags.storage.metadata import METADATA_FILE, BagMetadata, read_metadata
from ruleshield.errors import RuleshieldError

_DATA_FILE_PATTERN = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd?)?")
_SPLIT_FILE_PATTERN = re.compile(r"(?P<prefix>.*?)(?:_(?P<index>\d+))?(?P<suffix>\.(?:mcap|db3))")
_MAX_SPLIT_OVERLAP_NS = 10**9  # between consecutive files of one recording
_MAGIC_BYTE_COUNT = 16
_GIT_LFS_MAGIC = b"version https:"
_MAX_SUGGESTED_BAGS = 8


class Bag:
    """A read-only bag. Use ``open_bag`` to create one.

    Attributes:
        files: The readable data files, by start time.
        counts: The message count of each declared topic. ``+counts`` omits the empty topics.
        lost_count: The number of messages that the recorder could not write.
        start: The earliest receive time, in nanoseconds.
        end: The latest receive time, in nanoseconds.
    """

    def __init__(self, path: Path, create_temporary_directory: Callable[[], Path]) -> None:
        self.path = path
        self.files: list[StorageFile] = []
        self.counts: Counter[TopicMetadata] = Counter()
        self.lost_count = 0
        self._create_temporary_directory = create_temporary_directory
        self._warnings: dict[str, None] = {}
        if path.is_dir():
            self._open_directory()
        else:
            self._add_file(self._open_file(path))
        self.files.sort(key=lambda file: file.start)
        self.end = max(file.end for file in self.files)
        self.start = min(self.files[0].start, self.end)

    @property
    def warnings(self) -> list[str]:
        """Descriptions of missing or damaged data. Complete once the messages have been read."""
        file_errors = (error for file in self.files for error in file.errors)
        return [*self._warnings, *file_errors]

    def read_messages(
        self, topics: Collection[TopicMetadata] | None = None
    ) -> Iterator[RawMessage]:
        """Yield the messages of ``topics`` (default: all) in order of receive time."""
        selected_topics = set(self.counts if topics is None else topics)
        files = [file for file in self.files if any(map(file.counts.get, selected_topics))]
        runs = [
            SortedRun(file.start, index, partial(file.read_messages, selected_topics))
            for index, file in enumerate(files)
        ]
        messages = runs[0].read() if len(runs) == 1 else merge_sorted_runs(runs)
        read_count = 0
        for message in messages:
            read_count += 1
            receive_time, publish_time, topic, data = message
            if data[:4] != zstandard.FRAME_HEADER or topic.encoding != "cdr":
                yield message
            else:  # compression_mode: message. Uncompressed CDR starts with a zero byte.
                yield receive_time, publish_time, topic, self._decompress_message(topic, data)
        expected_count = sum(self.counts[topic] for topic in selected_topics)
        if missing_count := expected_count - read_count:
            self._add_warning(f"{missing_count:,} of the messages requested could not be read")

    def get_summary(self) -> dict[str, Any]:
        """Return the JSON document of ``bag info``. Its times are in seconds."""
        counts: Counter[str] = Counter()
        types_by_topic: dict[str, set[str]] = {}
        for topic, count in sorted(self.counts.items()):
            counts[topic.name] += count
            types_by_topic.setdefault(topic.name, set()).add(topic.type)
        return {
            "messages": sum(counts.values()),
            "topics": dict(counts),
            "types": {name: ", ".join(sorted(types)) for name, types in types_by_topic.items()},
            "start": self.start / 1e9,
            "duration": (self.end - self.start) / 1e9,
            "storage": ", ".join(sorted({file.format for file in self.files})),
            "files": [file.path.name for file in self.files],
            "warnings": self.warnings,
        }

    def _add_warning(self, warning: str) -> None:
        self._warnings[warning] = None

    def _decompress_message(self, topic: TopicMetadata, data: bytes) -> bytes:
        try:
            return zstandard.ZstdDecompressor().decompressobj().decompress(data)
        except zstandard.ZstdError:
            self._add_warning(f"some messages of {topic.name} cannot be decompressed")
            return data

    def _add_file(self, file: StorageFile) -> None:
        self.files.append(file)
        self.counts.update(file.counts)

    def _open_directory(self) -> None:
        paths = _list_data_files(self.path)
        is_ros1 = all(".bag" in path.suffixes[-2:] for path in paths)
        metadata = BagMetadata() if is_ros1 else self._read_metadata()
        listed_names = metadata.file_names
        present_names = {_strip_zstd_suffix(path.name) for path in paths}
        for name in sorted(listed_names - present_names):
            self._add_warning(f"{name} is listed in {METADATA_FILE}, but does not exist")

        errors = []
        # Listed files come first, because the unlisted ones are compared with them.
        paths.sort(key=lambda path: _strip_zstd_suffix(path.name) not in listed_names)
        for path in paths:
            try:
                if _strip_zstd_suffix(path.name) in listed_names:
                    self._add_file(self._open_file(path))
                else:
                    self._add_unlisted_file(path, listed_names)
            except RuleshieldError as error:
                errors.append(error)
                self._add_warning(f"{error}; it is skipped")
        if not self.files:
            raise errors[0]

        message_count = sum(self.counts.values())
        if metadata.message_count not in (None, message_count):
            self._add_warning(
                f"{METADATA_FILE} counts {metadata.message_count:,} messages, "
                f"but the files contain {message_count:,}"
            )
        self.lost_count = metadata.lost_count
        if self.lost_count:
            self._add_warning(f"the recorder lost {self.lost_count:,} messages")

    def _read_metadata(self) -> BagMetadata:
        try:
            return read_metadata(self.path)
        except RuleshieldError as error:
            self._add_warning(f"{error}; the files are read without it")
            return BagMetadata()

    def _add_unlisted_file(self, path: Path, listed_names: frozenset[str]) -> None:
        """Add a file that the metadata does not list, if it belongs to the same recording."""
        added_names = {_strip_zstd_suffix(file.path.name) for file in self.files}
        # If no listed file is readable, the files were probably renamed, and all are candidates.
        has_listed_file = not listed_names.isdisjoint(added_names)
        out_of_sequence_warning = (
            f"{path.name} is skipped, as it is not listed in {METADATA_FILE} and does not "
            "continue the split sequence; pass it as a separate bag"
        )
        if has_listed_file and not _is_next_split(path.name, listed_names | added_names):
            self._add_warning(out_of_sequence_warning)
            return
        file = self._open_file(path)
        for other in self.files:
            if _is_duplicate(file, other):
                self._add_warning(
                    f"{file.path.name} is skipped, as it has the same topics at the same "
                    f"time as {other.path.name}; pass it as a separate bag"
                )
                return
        if has_listed_file:
            latest_end = max(other.end for other in self.files)
            if file.start < latest_end - _MAX_SPLIT_OVERLAP_NS:
                self._add_warning(out_of_sequence_warning)
                return
        if listed_names:
            self._add_warning(f"{file.path.name} is not listed in {METADATA_FILE}, and is read too")
        self._add_file(file)

    def _open_file(self, path: Path) -> StorageFile:
        """Open ``path`` with the reader that its magic bytes select."""
        try:
            is_compressed = _read_magic(path).startswith(zstandard.FRAME_HEADER)
            source_path = self._decompress_file(path) if is_compressed else path
            magic = _read_magic(source_path)
            if magic.startswith(mcap_file.MAGIC):
                return mcap_file.McapFile(source_path)
            if magic.startswith(ros1_file.MAGIC):
                return ros1_file.Ros1File(source_path)
            if magic.startswith(sqlite_file.MAGIC):
                return sqlite_file.SqliteFile(source_path, self._create_temporary_directory)
        except OSError as error:
            hint = "; its copy needs free space in $TMPDIR" if error.errno == errno.ENOSPC else ""
            raise RuleshieldError(f"cannot read {path}: {error.strerror}{hint}") from None
        if magic.startswith(_GIT_LFS_MAGIC):
            raise RuleshieldError(f"{path} is a Git LFS pointer; get the bag with `git lfs pull`")
        if not magic:
            raise RuleshieldError(f"{path} is empty")
        raise RuleshieldError(f"{path} is not an MCAP, sqlite3 or ROS 1 bag")

    def _decompress_file(self, path: Path) -> Path:
        """Decompress as much of ``path`` as possible, and return the temporary copy's path."""
        output_path = self._create_temporary_directory() / _strip_zstd_suffix(path.name)
        with path.open("rb") as compressed, output_path.open("wb") as decompressed:
            try:
                zstandard.ZstdDecompressor().copy_stream(compressed, decompressed)
            except zstandard.ZstdError:
                self._add_warning(f"{path.name} cannot be decompressed to its end")
        if not output_path.stat().st_size:
            raise RuleshieldError(f"{path} is truncated or damaged: it decompresses to 0 bytes")
        return output_path


@contextmanager
def open_bag(path: Path | str) -> Iterator[Bag]:
    """Open a bag without modifying it. Temporary copies are removed when the block ends.

    Args:
        path: A rosbag2 directory or its metadata file, a directory of ROS 1 files, or a data file.

    Raises:
        RuleshieldError: ``path`` does not exist, or contains no readable data file.
    """
    path = Path(path)
    if not path.exists():
        raise RuleshieldError(f"{path} does not exist")
    if path.name == METADATA_FILE:
        path = path.parent
    with ExitStack() as stack:

        def create_temporary_directory() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ruleshield-")))

        yield Bag(path, create_temporary_directory)


def is_bag_file(path: Path) -> bool:
    """Return whether ``path`` has the name of a bag's data file or metadata file."""
    return path.name == METADATA_FILE or bool(_DATA_FILE_PATTERN.fullmatch(path.name))


def _is_duplicate(file: StorageFile, other: StorageFile) -> bool:
    """Return whether two files share a topic, and start together or overlap more than splits do."""
    overlap = min(file.end, other.end) - max(file.start, other.start)
    if overlap <= _MAX_SPLIT_OVERLAP_NS and file.start != other.start:
        return False
    topic_names = {topic.name for topic in +file.counts}
    return any(topic.name in topic_names for topic in +other.counts)


def _is_next_split(name: str, earlier_names: Collection[str]) -> bool:
    """Return whether ``name`` is ``PREFIX_N``, where N - 1 is the last of ``earlier_names``."""
    candidate = _SPLIT_FILE_PATTERN.fullmatch(_strip_zstd_suffix(name))
    if not (candidate and candidate["index"]):
        return False
    earlier_indices = [
        int(match["index"] or 0)
        for match in map(_SPLIT_FILE_PATTERN.fullmatch, earlier_names)
        if match and match.group("prefix", "suffix") == candidate.group("prefix", "suffix")
    ]
    return bool(earlier_indices) and int(candidate["index"]) == max(earlier_indices) + 1


def _read_magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAGIC_BYTE_COUNT)


def _strip_zstd_suffix(name: str) -> str:
    return re.sub(r"\.zstd?$", "", name)


def _list_data_files(directory: Path) -> list[Path]:
    """Return the data files in ``directory``, with ``a_9`` before ``a_10``."""
    names = {path.name for path in directory.glob("*") if path.is_file()}
    names = set(filter(_DATA_FILE_PATTERN.fullmatch, names))
    # A crash during compression leaves a partial copy beside the uncompressed file.
    names -= {name for name in names if _strip_zstd_suffix(name) in names - {name}}
    if not names:
        nested_files = (p for p in directory.glob("*/*") if _DATA_FILE_PATTERN.fullmatch(p.name))
        nested_bags = sorted({str(path.parent) for path in nested_files})[:_MAX_SUGGESTED_BAGS]
        hint = f"; pass a bag inside it: {', '.join(nested_bags)}" if nested_bags else ""
        raise RuleshieldError(f"{directory} contains no .mcap, .db3 or .bag file{hint}")
    return [directory / name for name in sorted(names, key=lambda name: (len(name), name))]
