"""Reading and repair of complete, truncated and corrupt bags in each storage format."""

import os
import random
import re
import shutil
import sqlite3
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import pytest
from helpers.bag_samples import SyntheticDrive, write_bag
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.writer import CompressionType, IndexType, Writer
from rosbags.highlevel import AnyReader

from ruleshield.bags.storage.bag import open_bag
from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.bags.storage.repair import repair_bag
from ruleshield.bags.storage.writer import BagWriter
from ruleshield.errors import RuleshieldError

MESSAGES = SyntheticDrive().generate_messages()
STORAGE_FORMATS = [
    ("mcap", None),
    ("mcap", "STORAGE"),
    ("mcap", "FILE"),
    ("mcap", "MESSAGE"),
    ("sqlite3", None),
    ("sqlite3", "FILE"),
    ("sqlite3", "MESSAGE"),
    ("ros1", None),
    ("ros1", "BZ2"),
    ("ros1", "LZ4"),
]
PUBLIC_BAG_COUNTS = {
    "tb3_walker_a": 6788,
    "tb3_walker_b": 6147,
    "images_tiny": 3,
    "camera_zero_msgs": 0,
    "nav2_cm_v9_zstd": 693,
    "rb2_v4_db3_talker": 20,
    "rb2_v4_db3_empty": 0,
    "rb2_v4_mcap_split": 6074,
    "rb2_v7_mcap": 7,
    "rb2_v8_mcap_services": 10,
    "rb2_no_metadata": 3177,
}


def write_sample_bag(directory, storage, compression=None, messages=MESSAGES):
    """Return the paths of a new bag and of its only data file."""
    path = write_bag(
        directory / ("a.bag" if storage == "ros1" else "a"), messages, storage, compression
    )
    return path, path if path.is_file() else next(path.glob("a.*"))


def read_bag(path):
    with open_bag(path) as bag:
        messages = [(time, topic.name, data) for time, _, topic, data in bag.read_messages()]
        return messages, bag.warnings


def read_with_rosbags(path):
    with AnyReader([path]) as reader:
        messages = list(reader.messages())
        for connection, _, data in messages:
            reader.deserialize(data, connection.msgtype)
        return [(time, connection.topic, bytes(data)) for connection, time, data in messages]


def read_file_contents(path):
    return {file: file.read_bytes() for file in ([path] if path.is_file() else path.iterdir())}


@pytest.mark.parametrize(("storage", "compression"), STORAGE_FORMATS)
@pytest.mark.slow
def test_complete_bag_matches_rosbags(tmp_path, storage, compression):
    path, file = write_sample_bag(tmp_path, storage, compression)
    assert read_bag(path) == read_bag(file) == (read_with_rosbags(path), [])


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        storage_format
        for storage_format in STORAGE_FORMATS
        if storage_format[1] in (None, "MESSAGE", "LZ4")
    ],
)
@pytest.mark.slow
def test_truncated_bag_yields_prefix_and_warning(tmp_path, storage, compression):
    path, file = write_sample_bag(tmp_path, storage, compression)
    expected, _ = read_bag(path)
    os.truncate(file, file.stat().st_size * 7 // 10)
    actual, warnings = read_bag(path)
    assert len(expected) * 0.4 < len(actual) < len(expected)
    assert actual == expected[: len(actual)]
    assert "truncated" in " ".join(warnings)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.slow
def test_repair_copies_truncated_bag(tmp_path, cli, storage):
    path, file = write_sample_bag(tmp_path, storage)
    os.truncate(file, file.stat().st_size * 7 // 10)
    before = read_file_contents(path)
    copy = Path(cli.run_json("repair", path)["out"])
    assert read_with_rosbags(copy) == read_bag(path)[0]
    assert read_bag(copy)[1] == []
    assert read_file_contents(path) == before
    assert "already exists" in cli.get_error("repair", path)


@pytest.fixture(scope="module", params=STORAGE_FORMATS, ids=str)
def complete_file(request, tmp_path_factory):
    _, file = write_sample_bag(tmp_path_factory.mktemp("whole"), *request.param, MESSAGES[:120])
    return file


@settings(max_examples=15)
@given(fraction=st.floats(0, 0.9999), padding_bytes=st.sampled_from([0, 4096]))
@pytest.mark.slow
def test_truncation_at_any_offset_is_reported(complete_file, fraction, padding_bytes):
    file, expected = complete_file, read_bag(complete_file)[0]
    data, truncated_path = file.read_bytes(), file.with_name(f"cut{''.join(file.suffixes)}")
    truncated_path.write_bytes(data[: int(fraction * len(data))] + bytes(padding_bytes))
    try:
        actual, warnings = read_bag(truncated_path)
    except RuleshieldError:
        return
    assert warnings or actual == expected
    assert padding_bytes or actual == expected[: len(actual)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.slow
def test_corrupt_file_is_read_or_rejected(tmp_path, storage):
    _, file = write_sample_bag(tmp_path, storage, messages=MESSAGES[:25])
    original = file.read_bytes()
    rng = random.Random(0)
    rejected_count = 0
    field_offsets = [
        match.start() for match in re.finditer(rb"msg/|/scan|cdr|op=|topic|_pos", original)
    ]
    for trial in range(60):
        data = bytearray(original)
        offset = max(rng.choice(field_offsets) + rng.randrange(-30, 30), 0)
        data[offset : offset + 4] = rng.choice((bytes(4), b"\xff" * 4, rng.randbytes(4)))
        file.write_bytes(data)
        try:
            with open_bag(file) as bag:
                repair_bag(bag, copy := tmp_path / f"copy{trial}", MessageDefinitions())
                assert bag.warnings or len(read_bag(copy)[0]) == bag.get_summary()["messages"]
        except RuleshieldError:
            rejected_count += 1
    assert rejected_count < 30


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE topics SET name = x'ff00' WHERE id = 1",
        "UPDATE topics SET type = CAST(x'c3' AS TEXT) WHERE id = 1",
        "ALTER TABLE message_definitions RENAME encoding TO other",
        "UPDATE messages SET timestamp = 'soon' WHERE id = 3",
        "UPDATE messages SET data = 7 WHERE id = 3",
    ],
)
@pytest.mark.slow
def test_repair_handles_invalid_sqlite_cells(tmp_path, cli, statement):
    path, file = write_sample_bag(tmp_path, "sqlite3", messages=MESSAGES[:25])
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(statement)
    summary = cli.run_json("repair", path)
    assert summary["messages"] + len(summary["warnings"]) == 25


@settings(max_examples=40)
@given(
    times=st.lists(st.integers(0, 50), max_size=60),
    chunk_size=st.integers(1, 300),
    chunked=st.booleans(),
    indexed=st.booleans(),
)
def test_message_order_is_stable_by_time(tmp_path_factory, times, chunk_size, chunked, indexed):
    path = tmp_path_factory.getbasetemp() / "order.mcap"
    with path.open("wb") as file:
        index = IndexType.ALL if indexed else IndexType.NONE
        writer = Writer(
            file, chunk_size, CompressionType.LZ4, index, use_chunking=chunked,
            use_statistics=indexed,
        )  # fmt: skip
        writer.start("ros2")
        channel = writer.register_channel("/t", "cdr", writer.register_schema("a/msg/A", "", b""))
        for number, time in enumerate(times):
            writer.add_message(channel, time, bytes([number]), time)
        writer.finish()
    assert read_bag(path) == (
        sorted((time, "/t", bytes([number])) for number, time in enumerate(times)),
        [],
    )


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.parametrize("jump_seconds", [0, 2, 3600])
def test_backward_clock_jump_causes_warning(tmp_path, storage, jump_seconds):
    messages = [(time - jump_seconds * (time > 5), *rest) for time, *rest in MESSAGES]
    messages.sort(key=itemgetter(1))  # topic by topic, as converters write them
    path = write_bag(tmp_path / "a.bag", messages, storage, in_order=False)
    assert ["clock is set" in warning for warning in read_bag(path)[1]] == [True] * bool(
        jump_seconds
    )


@pytest.mark.parametrize("jump_seconds", [2, 3600])
def test_clock_jump_between_chunks_causes_warning(tmp_path, jump_seconds):
    writer = BagWriter(tmp_path)
    for start in (5000, 5010 - jump_seconds):
        writer.write(
            [
                (seconds * 10**9, 0, TopicMetadata("/t", "a/msg/A"), b"")
                for seconds in range(start, start + 10)
            ]
        )
    writer.close()
    assert "clock is set" in read_bag(tmp_path)[1][0]


def test_repair_removes_stale_temporary_files(tmp_path, cli, drive_bag):
    shutil.copytree(drive_bag, tmp_path / ".copy.draft" / "new" / "copy")
    assert cli.run_json("repair", drive_bag, "--out", tmp_path / "copy")["messages"] == len(
        MESSAGES
    )
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def test_unselected_topic_is_not_read_from_disk(tmp_path):
    def count_bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, compression=CompressionType.NONE, enable_crcs=False)  # as rosbag2's
        writer.start()
        scan, camera = (writer.register_channel(name, "cdr", 0) for name in ("/scan", "/camera"))
        for time in range(10):
            writer.add_message(camera, time, bytes(1 << 19), time)
            writer.add_message(scan, time, bytes([time]), time)
        writer.finish()
    with open_bag(tmp_path / "a.mcap") as bag:
        before = count_bytes_read()
        scans = list(bag.read_messages([topic for topic in bag.counts if topic.name == "/scan"]))
        assert count_bytes_read() - before < 1 << 20
    assert [data for *_, data in scans] == [bytes([time]) for time in range(10)]


def test_corrupt_chunk_loses_only_its_messages(tmp_path):
    writer, topic = BagWriter(tmp_path), TopicMetadata("/t", "a/msg/A")
    for time in range(3):
        writer.write([(time, time, topic, os.urandom(10_000))])
    writer.close()
    file = next(tmp_path.glob("*.mcap"))
    data = bytearray(file.read_bytes())
    data[15_000] ^= 1
    file.write_bytes(data)
    actual, warnings = read_bag(tmp_path)
    assert [time for time, *_ in actual] == [0, 2]
    assert "corrupt chunk" in " ".join(warnings)
    assert "1 of the messages" in " ".join(warnings)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("storage_identifier: mcap", "storage_identifier: ''", ""),
        ("type: geometry_msgs/msg/Twist", "type: other/msg/Twist", ""),
        ("version: 9", "version: 12", ""),
        ("message_count: 441", "message_count: 500", "counts 500 messages"),
        ("- a.mcap", "- a.mcap\n  - b.mcap", "b.mcap is listed"),
        ("rosbag2_bagfile_information:", "[", "is broken"),
    ],
)
def test_data_files_override_metadata(tmp_path, old, new, warning):
    path, _ = write_sample_bag(tmp_path, "mcap")
    text = (path / "metadata.yaml").read_text()
    assert old in text
    (path / "metadata.yaml").write_text(text.replace(old, new))
    actual, warnings = read_bag(path)
    assert len(actual) == len(MESSAGES)
    assert warning in warnings[0] if warning else not warnings


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
@pytest.mark.slow
def test_split_files_merge_without_duplicates(tmp_path, storage):
    directory = tmp_path / "split"
    directory.mkdir()
    for number, messages in ((9, MESSAGES[:200]), (10, MESSAGES[200:]), (11, MESSAGES[200:])):
        (tmp_path / str(number)).mkdir()
        _, file = write_sample_bag(tmp_path / str(number), storage, messages=messages)
        file.rename(directory / f"a_{number}{file.suffix}")
    actual, warnings = read_bag(directory)
    assert actual == read_bag(write_sample_bag(tmp_path, storage)[0])[0]
    assert "a_11" in warnings[-1]


def test_unclosed_ros1_file_is_fully_read(tmp_path):
    _, file = write_sample_bag(tmp_path, "ros1")
    data = bytearray(file.read_bytes())
    offset = data.index(b"index_pos=") + len("index_pos=")
    index = int.from_bytes(data[offset : offset + 8], "little")
    data[offset : offset + 8] = bytes(8)
    length_offset = data.rindex(b"size=", 0, index) + 9
    end = length_offset + 4 + int.from_bytes(data[length_offset : length_offset + 4], "little")
    data[length_offset - 4 : length_offset + 4] = bytes(
        8
    )  # both sizes are filled in when a chunk is full
    (active := tmp_path / "b.bag.active").write_bytes(data[:end])
    actual, warnings = read_bag(active)
    assert actual == read_bag(file)[0]
    assert "still being written" in warnings[0]


def test_sqlite_write_ahead_log_is_read(tmp_path):
    _, file = write_sample_bag(tmp_path, "sqlite3")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("INSERT INTO messages(topic_id, timestamp, data) VALUES (1, 5, x'0001')")
        database.commit()
        crashed = shutil.copytree(file.parent, tmp_path / "odd name?#%")
    before = read_file_contents(crashed)
    assert len(read_bag(crashed)[0]) == len(MESSAGES) + 1
    assert read_file_contents(crashed) == before


def test_invalid_directory_is_error(tmp_path, cli):
    assert "does not exist" in cli.get_error("info", tmp_path / "none")
    path, _ = write_sample_bag(tmp_path, "mcap")
    assert f"pass a bag inside it: {path}" in cli.get_error("info", tmp_path)


@pytest.mark.skipif("RULESHIELD_PUBLIC_BAGS" not in os.environ, reason="needs public bags")
@pytest.mark.parametrize(("name", "count"), PUBLIC_BAG_COUNTS.items())
@pytest.mark.slow
def test_public_bags_have_expected_counts(tmp_path, cli, name, count):
    path = Path(os.environ["RULESHIELD_PUBLIC_BAGS"], name)
    assert cli.run_json("info", path)["messages"] == len(read_bag(path)[0]) == count
    assert cli.run_json("repair", path, "--out", tmp_path / "copy")["messages"] == count
    if name.startswith("tb3"):
        assert cli.run_json("audit", path)["timeouts"]["sensor"] == 0
