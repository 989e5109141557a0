"""A reader for ROS 1 ``.bag`` files (format 2.0)."""

import struct
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, RecordType, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from ruleshield.bags.storage.base import RawMessage, TopicMetadata
from ruleshield.bags.storage.chunked_file import CORRUPTION_ERRORS, ChunkedFile

MAGIC = b"#ROSBAG V2.0\n"
LATCHING = "latching"

_LENGTH_FIELD_BYTES = 4  # a record has one before its header, and one before its data


class Ros1File(ChunkedFile):
    """A ``.bag`` file, with or without its index, which a crashed recorder does not write."""

    format = "ros1"

    def read_index(self, file: BinaryIO) -> bool:
        file.seek(len(MAGIC))
        bag_header = Header.read(file, RecordType.BAGHEADER)
        index_offset = bag_header.get_uint64("index_pos")
        if not 0 < index_offset <= self.size:
            return False
        file.seek(index_offset)
        counts: Counter[TopicMetadata] = Counter()
        end_time = 0
        for record_type, header, data in _iter_records(file.read()):
            if record_type == RecordType.CONNECTION:
                self._add_connection(header, data)
            elif record_type == RecordType.CHUNK_INFO:
                entry = header.get_time("start_time"), header.get_uint64("chunk_pos")
                self.chunk_index.extend(entry)
                end_time = max(end_time, header.get_time("end_time"))
                for connection_id, count in struct.iter_unpack("<II", data):
                    counts[self.topics[connection_id]] += count
        if len(self.chunk_index) != 2 * bag_header.get_uint32("chunk_count"):
            return False
        start_time = min(self.chunk_index[::2], default=0)
        for topic in set(self.topics.values()):
            self.count_messages(topic, counts[topic], start_time, end_time)
        return True

    def iter_chunk_offsets(self, file: BinaryIO) -> Iterator[int]:
        offset = len(MAGIC)
        while offset < self.size:
            file.seek(offset)
            try:
                is_chunk = Header.read(file).get_uint8("op") == RecordType.CHUNK
                length = read_uint32(file)
            except CORRUPTION_ERRORS:
                break
            is_unfinished_chunk = is_chunk and not length
            record_end = self.size if is_unfinished_chunk else file.tell() + length
            if is_chunk:
                yield offset
            offset = record_end
        self.record_truncation(offset)

    def read_chunk(
        self, file: BinaryIO, offset: int, selected_topics: dict[int, TopicMetadata]
    ) -> list[RawMessage]:
        file.seek(offset)
        compression = Header.read(file, RecordType.CHUNK).get_string("compression")
        length = read_uint32(file) or self.size  # 0 until the recorder has finished the chunk
        content = self.decompress_chunk(file.read(min(length, self.size - offset)), compression)
        messages = []
        for record_type, header, data in _iter_records(content):
            if record_type == RecordType.CONNECTION:
                if not self.is_indexed:
                    self._add_connection(header, data)
            elif topic := selected_topics.get(header.get_uint32("conn")):
                time = header.get_time("time")
                messages.append((time, time, topic, data))
        return messages

    def _add_connection(self, header: Header, data: bytes) -> None:
        # The data has the format of a header without its length field.
        fields = Header.read(BytesIO(struct.pack("<I", len(data)) + data))
        self.topics[header.get_uint32("conn")] = TopicMetadata(
            header.get_string("topic"),
            normalize_msgtype(fields.get_string("type")),
            "ros1",
            "ros1msg",
            fields["message_definition"].decode(errors="replace"),
            LATCHING if fields.get("latching") == b"1" else "",
            fields.get_string("md5sum"),
        )


def _iter_records(content: bytes) -> Iterator[tuple[int, Header, bytes]]:
    """Yield the type, header and data of each complete record in ``content``."""
    stream = BytesIO(content)
    while True:
        offset = stream.tell()
        header_length = int.from_bytes(content[offset : offset + _LENGTH_FIELD_BYTES], "little")
        if offset + 2 * _LENGTH_FIELD_BYTES + header_length > len(content):
            return
        header = Header.read(stream)
        data_length = read_uint32(stream)
        data = stream.read(data_length)
        if len(data) < data_length:
            return
        yield header.get_uint8("op"), header, data
