"""A reader for complete and truncated MCAP files (https://mcap.dev/spec).

The ``mcap`` library parses the records. Its readers require the footer or keep every chunk's index
in memory, so this module iterates over the records itself.
"""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Footer, Schema, Statistics
from rosbags.typesys.msg import normalize_msgtype

from ruleshield.bags.storage.base import RawMessage, TopicMetadata
from ruleshield.bags.storage.chunked_file import ChunkedFile

MAGIC = b"\x89MCAP0\r\n"

_RECORD_HEADER = struct.Struct("<BQ")  # opcode, content length
_MESSAGE_HEADER = struct.Struct("<H4xQQ")  # channel id, log time, publish time
_CHUNK_HEADER = struct.Struct("<16xQII")  # uncompressed size, CRC, length of the compression name
_CHUNK_DATA_LENGTH = struct.Struct("<Q")
_CHUNK_INDEX = struct.Struct("<Q8xQ")  # start time, offset

_FOOTER_CONTENT_BYTES = 20
_FOOTER_BYTES = _RECORD_HEADER.size + _FOOTER_CONTENT_BYTES + len(MAGIC)
_MAX_CHUNK_PREFIX_BYTES = _CHUNK_HEADER.size + len("zstd") + _CHUNK_DATA_LENGTH.size
_MAX_COMPRESSION_NAME_BYTES = 16
_MAX_RECORD_BYTES = 1 << 33  # a larger length field is corrupt

#: Records that may occur outside chunks. Consecutive ones are read as one virtual chunk.
_UNCHUNKED_OPCODES = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE)
_MAX_VIRTUAL_CHUNK_BYTES = 1 << 20


class McapFile(ChunkedFile):
    """An ``.mcap`` file, with or without chunks and a summary section."""

    format = "mcap"

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, Schema] = {}
        self._virtual_chunk_ends: dict[int, int] = {}  # by start offset
        super().__init__(path)

    def read_index(self, file: BinaryIO) -> bool:
        file.seek(max(self.size - _FOOTER_BYTES, 0))
        footer_bytes = file.read()
        if not footer_bytes.endswith(MAGIC):
            return False
        footer = _parse_record(Footer, footer_bytes[_RECORD_HEADER.size :])
        statistics = None
        for opcode, _, length in self._iter_records(file, footer.summary_start or self.size):
            if opcode == Opcode.STATISTICS:
                statistics = _parse_record(Statistics, file.read(length))
            elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
                self._add_declaration(opcode, file.read(length))
            elif opcode == Opcode.CHUNK_INDEX:
                self.chunk_index.extend(_CHUNK_INDEX.unpack(file.read(_CHUNK_INDEX.size)))
            elif opcode == Opcode.FOOTER:
                break
        if not statistics or not 0 < len(self.chunk_index) == 2 * statistics.chunk_count:
            return False
        counts = {key: statistics.channel_message_counts.get(key, 0) for key in self.topics}
        if sum(counts.values()) != statistics.message_count:
            return False
        time_range = statistics.message_start_time, statistics.message_end_time
        for channel_id, count in counts.items():
            self.count_messages(self.topics[channel_id], count, *time_range)
        return True

    def iter_chunk_offsets(self, file: BinaryIO) -> Iterator[int]:
        virtual_chunk_start = None
        record_end = len(MAGIC)
        for opcode, offset, length in self._iter_records(file, len(MAGIC)):
            record_end = offset + _RECORD_HEADER.size + length
            is_unchunked = opcode in _UNCHUNKED_OPCODES
            if virtual_chunk_start is not None and (
                not is_unchunked or offset - virtual_chunk_start > _MAX_VIRTUAL_CHUNK_BYTES
            ):
                yield virtual_chunk_start
                virtual_chunk_start = None
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                if not self._has_footer(file):
                    self.record_error("is truncated in its index; no message is missing")
                return
            if opcode == Opcode.CHUNK:
                yield offset
            elif is_unchunked:
                if virtual_chunk_start is None:
                    virtual_chunk_start = offset
                self._virtual_chunk_ends[virtual_chunk_start] = min(record_end, self.size)
        if virtual_chunk_start is not None:
            yield virtual_chunk_start
        self.record_truncation(record_end)

    def read_chunk(
        self, file: BinaryIO, offset: int, selected_topics: dict[int, TopicMetadata]
    ) -> list[RawMessage]:
        stream, chunk_end = self._open_chunk(file, offset)
        # The loop runs once per message, so it uses locals.
        read = stream.read
        unpack_record_header, record_header_size = _RECORD_HEADER.unpack, _RECORD_HEADER.size
        unpack_message_header, message_header_size = _MESSAGE_HEADER.unpack, _MESSAGE_HEADER.size
        message_opcode = int(Opcode.MESSAGE)

        messages = []
        record_end = stream.tell()
        while (content_start := record_end + record_header_size) <= chunk_end:
            opcode, length = unpack_record_header(read(record_header_size))
            record_end = content_start + length
            if record_end > chunk_end:
                break
            if opcode == message_opcode:
                if length < message_header_size:
                    raise ValueError(f"a message of {length} bytes is shorter than its header")
                channel_id, log_time, publish_time = unpack_message_header(
                    read(message_header_size)
                )
                if topic := selected_topics.get(channel_id):
                    data = read(length - message_header_size)
                    messages.append((log_time, publish_time, topic, data))
                    continue
                if channel_id not in self.topics:
                    self.record_error(
                        f"does not declare channel {channel_id}; its messages are skipped"
                    )
            elif not self.is_indexed:
                self._add_declaration(opcode, read(length))
            stream.seek(record_end)
        return messages

    def _open_chunk(self, file: BinaryIO, offset: int) -> tuple[BinaryIO, int]:
        """Return a stream positioned at a chunk's first record, and the end offset in that stream.

        By default rosbag2 writes neither compression nor checksums. The stream is then ``file``
        itself, so that unselected messages, such as images, are never read from the disk.
        """
        file.seek(offset)
        if offset in self._virtual_chunk_ends:
            return file, self._virtual_chunk_ends[offset]
        _, length = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size))
        chunk_end = min(file.tell() + length, self.size)
        available_bytes = chunk_end - file.tell()
        is_truncated = available_bytes < length
        if is_truncated and available_bytes < _MAX_CHUNK_PREFIX_BYTES:
            return BytesIO(), 0

        expected_size, crc, name_length = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
        compression = file.read(min(name_length, _MAX_COMPRESSION_NAME_BYTES)).decode()
        (stored_size,) = _CHUNK_DATA_LENGTH.unpack(file.read(_CHUNK_DATA_LENGTH.size))
        stored_size = max(min(stored_size, chunk_end - file.tell()), 0)
        if not (compression or crc) and (is_truncated or stored_size == expected_size):
            return file, file.tell() + stored_size

        data = self.decompress_chunk(file.read(stored_size), compression)
        if not is_truncated and (len(data) != expected_size or (crc and crc != zlib.crc32(data))):
            raise ValueError(f"the chunk at byte {offset} has the wrong size or CRC")
        return BytesIO(data), len(data)

    def _iter_records(self, file: BinaryIO, offset: int) -> Iterator[tuple[int, int, int]]:
        """Yield each record's opcode, offset and content length, with ``file`` at its content."""
        while offset + _RECORD_HEADER.size <= self.size:
            file.seek(offset)
            opcode, length = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size))
            if not opcode or length >= _MAX_RECORD_BYTES:
                return
            yield opcode, offset, length
            offset += _RECORD_HEADER.size + length

    def _has_footer(self, file: BinaryIO) -> bool:
        file.seek(self.size - len(MAGIC))
        return file.read(len(MAGIC)) == MAGIC

    def _add_declaration(self, opcode: int, content: bytes) -> None:
        """Register a schema or channel record. Other records are ignored."""
        if opcode == Opcode.SCHEMA:
            schema = _parse_record(Schema, content)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = _parse_record(Channel, content)
            self.topics[channel.id] = _build_topic(channel, self._schemas.get(channel.schema_id))


def _parse_record(record_class: Any, content: bytes) -> Any:
    return record_class.read(ReadDataStream(BytesIO(content)))


def _build_topic(channel: Channel, schema: Schema | None) -> TopicMetadata:
    if schema is None:
        return TopicMetadata(channel.topic, "", channel.message_encoding)
    is_ros1 = schema.encoding == "ros1msg"
    return TopicMetadata(
        channel.topic,
        normalize_msgtype(schema.name) if is_ros1 else schema.name,
        channel.message_encoding,
        schema.encoding if schema.data else "",
        schema.data.decode(errors="replace"),
        channel.metadata.get("offered_qos_profiles", ""),
        channel.metadata.get("md5sum" if is_ros1 else "topic_type_hash", ""),
    )
