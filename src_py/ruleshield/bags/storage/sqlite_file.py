"""A reader for rosbag2's sqlite3 files, of any schema version."""

import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from ruleshield.bags.storage.base import (
    CLOCK_JUMP_ERROR,
    MAX_BACKWARD_STEP_NS,
    RawMessage,
    StorageFile,
    TopicMetadata,
)
from ruleshield.errors import RuleshieldError

MAGIC = b"SQLite format 3\x00"

_MAX_PAGE_BYTES = 1 << 16  # stored as 1, because the header's field has two bytes
_CORRUPTION_ERRORS = (
    sqlite3.DatabaseError,
    UnicodeDecodeError,  # from an error message that quotes a corrupt schema
)
_MAX_CONSECUTIVE_READ_ERRORS = 4096
_READ_ERRORS_PER_STRIDE_INCREMENT = 64

_COLUMNS = "topic_id, timestamp, data"
_VALID_ROW_CONDITION = "typeof(timestamp) = 'integer' AND timestamp >= 0 AND typeof(data) = 'blob'"
_MAX_BACKWARD_STEP_QUERY = """SELECT ifnull(max(step), 0) FROM (
    SELECT lag(timestamp) OVER (PARTITION BY topic_id ORDER BY rowid) - timestamp AS step
    FROM messages
)"""


class SqliteFile(StorageFile):
    """A ``.db3`` file. The original is opened as immutable; any recovery works on a copy.

    Args:
        path: The file.
        create_temporary_directory: Returns a new directory for a copy.
    """

    format = "sqlite3"

    def __init__(self, path: Path, create_temporary_directory: Callable[[], Path]) -> None:
        super().__init__(path)
        self._create_temporary_directory = create_temporary_directory
        self._database_path = self._copy_with_journal() or self._copy_complete_pages() or path
        try:
            self._load_counts()
        except (sqlite3.Error, *_CORRUPTION_ERRORS) as error:
            raise RuleshieldError(f"{path} is truncated, damaged or not a bag: {error}") from None

    def read_messages(self, topics: Collection[TopicMetadata]) -> Iterator[RawMessage]:
        selected_topics = {key: topic for key, topic in self._topics.items() if topic in topics}
        placeholders = ",".join("?" * len(selected_topics))
        query = (
            f"SELECT rowid, {_COLUMNS} FROM messages "
            f"WHERE topic_id IN ({placeholders}) AND {_VALID_ROW_CONDITION} "
            "ORDER BY timestamp, rowid"
        )
        last_row_ids = dict.fromkeys(selected_topics, 0)
        reordered_count = 0
        with _open_immutable(self._database_path) as database:
            try:
                for row_id, topic_id, time, data in database.execute(query, list(selected_topics)):
                    reordered_count += row_id < last_row_ids[topic_id]
                    last_row_ids[topic_id] = row_id
                    yield time, time, selected_topics[topic_id], data
                if reordered_count:
                    (backward_step,) = database.execute(_MAX_BACKWARD_STEP_QUERY).fetchone()
                    if backward_step > MAX_BACKWARD_STEP_NS:
                        self.record_error(CLOCK_JUMP_ERROR)
            except sqlite3.DatabaseError as error:
                self.record_error(f"is damaged ({error}); it is read up to the damage")

    def _copy_complete_pages(self) -> Path | None:
        """If the last page is partial, return a copy without it: SQLite would pad it with zeros."""
        with self.path.open("rb") as file:
            file.seek(len(MAGIC))
            page_size_field = int.from_bytes(file.read(2), "big")
        page_size = page_size_field if page_size_field > 1 else _MAX_PAGE_BYTES
        file_size = self.path.stat().st_size
        partial_page_size = file_size % page_size
        if not partial_page_size:
            return None
        copy_path = shutil.copyfile(self.path, self._create_temporary_directory() / self.path.name)
        os.truncate(copy_path, file_size - partial_page_size)
        return copy_path

    def _copy_with_journal(self) -> Path | None:
        """If a write-ahead log or rollback journal has data, return a copy with that applied."""
        candidates = [Path(f"{self.path}-{suffix}") for suffix in ("wal", "journal")]
        journal_paths = [path for path in candidates if path.exists() and path.stat().st_size]
        if not journal_paths:
            return None
        copy_path = self._create_temporary_directory() / self.path.name
        for path in (self.path, *journal_paths):
            shutil.copyfile(path, copy_path.with_name(path.name))
        with closing(sqlite3.connect(copy_path)) as database, suppress(sqlite3.DatabaseError):
            database.execute("PRAGMA journal_mode=DELETE")
        self.record_error(f"was not closed; it is read together with {journal_paths[0].name}")
        return copy_path

    def _load_counts(self) -> None:
        try:
            with _open_immutable(self._database_path) as database:
                self._topics = _read_topics(database)
                count_rows = _query_counts(database)
        except _CORRUPTION_ERRORS:
            count_rows = self._recover_rows(self._create_temporary_directory() / "recovered")
        self.counts.update(dict.fromkeys(self._topics.values(), 0))
        for topic_id, count, start, end in count_rows:
            if topic_id in self._topics:
                self.count_messages(self._topics[topic_id], count, start, end)
            else:
                self.record_error(f"does not declare topic {topic_id}; its messages are skipped")

    def _recover_rows(self, copy_path: Path) -> list[tuple[int, ...]]:
        """Copy the readable rows to ``copy_path``, switch to it, and return its counts."""
        with (
            _open_immutable(self._database_path) as damaged,
            closing(sqlite3.connect(copy_path)) as copy,
        ):
            damaged.execute("PRAGMA writable_schema=ON")  # makes SQLite accept a truncated file
            self._topics = _read_topics(damaged)
            rows = _iter_readable_rows(damaged)
            copy.execute(f"CREATE TABLE messages(id INTEGER PRIMARY KEY, {_COLUMNS})")
            copy.executemany(f"INSERT INTO messages({_COLUMNS}) VALUES (?, ?, ?)", rows)
            copy.execute("CREATE INDEX by_time ON messages(timestamp)")
            copy.commit()
            self._database_path = copy_path
            self.record_error("is truncated or damaged; unreadable messages are skipped")
            return _query_counts(copy)


def _open_immutable(path: Path) -> closing[sqlite3.Connection]:
    database = sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)
    database.text_factory = partial(str, encoding="utf-8", errors="replace")
    return closing(database)


def _iter_readable_rows(database: sqlite3.Connection) -> Iterator[tuple]:
    """Yield the readable rows of ``messages``, skipping corrupt ones with a growing stride."""
    query = f"SELECT rowid, {_COLUMNS} FROM messages WHERE rowid >= ? ORDER BY rowid"
    next_row_id = 0
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
        try:
            for row_id, *row in database.execute(query, (next_row_id,)):
                next_row_id = row_id + 1
                error_count = 0
                if None not in row:
                    yield tuple(row)
            return
        except sqlite3.DatabaseError:
            next_row_id += 1 + error_count // _READ_ERRORS_PER_STRIDE_INCREMENT
            error_count += 1


def _query_counts(database: sqlite3.Connection) -> list[tuple[int, ...]]:
    """Return each topic's id and message count, followed by the file's start and end time."""
    query = "SELECT ifnull({}(timestamp), 0) FROM messages WHERE timestamp BETWEEN 0 AND 9e18"
    start = int(database.execute(query.format("min")).fetchone()[0])
    end = int(database.execute(query.format("max")).fetchone()[0])
    counts = database.execute("SELECT topic_id, count(*) FROM messages GROUP BY 1")
    return [(topic_id, count, start, end) for topic_id, count in counts]


def _read_table(database: sqlite3.Connection, table_name: str) -> list[defaultdict[str, str]]:
    """Return the rows as text. NULL, and a column that an older schema lacks, read as ""."""
    cursor = database.execute(f"SELECT * FROM {table_name}")
    column_names = [column[0] for column in cursor.description]
    rows = (["" if cell is None else str(cell) for cell in row] for row in cursor)
    return [defaultdict(str, zip(column_names, row, strict=True)) for row in rows]


def _read_topics(database: sqlite3.Connection) -> dict[int, TopicMetadata]:
    definitions = {}
    with suppress(sqlite3.DatabaseError):  # the table exists since Iron
        for row in _read_table(database, "message_definitions"):
            if text := row["encoded_message_definition"]:
                definitions[row["topic_type"]] = row["encoding"], text
    return {
        int(row["id"]): TopicMetadata(
            row["name"],
            row["type"],
            row["serialization_format"],
            *definitions.get(row["type"], ("", "")),
            row["offered_qos_profiles"],
            row["type_description_hash"],
        )
        for row in _read_table(database, "topics")
        if row["id"].isdecimal()
    }
