"""Copy the readable messages of a bag into a new bag that other tools can open."""

import shutil
import struct
from pathlib import Path

from rosbags import rosbag1

from ruleshield.bags.storage.bag import Bag
from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.decoding import attach_definition
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.bags.storage.ros1_file import LATCHING
from ruleshield.bags.storage.writer import BagWriter, split_into_chunks
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import wait_for_directory_lock

_BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".active", ".zstd")


def get_default_output_path(bag: Bag) -> Path:
    """Return ``NAME_repaired`` beside ``bag``, with the suffix ``.bag`` for ROS 1."""
    path = bag.path.resolve()
    suffixes = "".join(suffix for suffix in path.suffixes if suffix in _BAG_SUFFIXES)
    stem = path.name if path.is_dir() else path.name.removesuffix(suffixes)
    return path.with_name(f"{stem}_repaired{'.bag' if _is_ros1(bag) else ''}")


def repair_bag(bag: Bag, output_path: Path, definitions: MessageDefinitions) -> None:
    """Copy ``bag`` atomically, and remove any temporary files of an earlier, killed repair.

    Args:
        bag: The source. A ROS 1 bag stays in its format; any other becomes MCAP.
        output_path: The new bag, which must not exist.
        definitions: Supplies the definitions of the types that ``bag`` does not define.
    """
    temporary_directory = output_path.absolute().parent / f".{output_path.name}.draft"
    try:
        temporary_directory.mkdir(parents=True, exist_ok=True)
        with wait_for_directory_lock(temporary_directory):
            try:
                _write_copy(bag, output_path, temporary_directory / "new", definitions)
            finally:
                shutil.rmtree(temporary_directory, ignore_errors=True)
    except OSError as error:
        raise RuleshieldError(
            f"cannot write {output_path}: {error.strerror}; choose another path with --out"
        ) from None


def _write_copy(
    bag: Bag, output_path: Path, staging_directory: Path, definitions: MessageDefinitions
) -> None:
    if output_path.exists():
        raise RuleshieldError(f"{output_path} already exists; choose another path with --out")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    temporary_path = staging_directory / output_path.name
    if _is_ros1(bag):
        _copy_ros1_bag(bag, temporary_path)
    else:
        _copy_ros2_bag(bag, temporary_path, definitions)
    temporary_path.rename(output_path)


def _is_ros1(bag: Bag) -> bool:
    return {topic.encoding for topic in bag.counts} == {"ros1"} or bag.files[0].format == "ros1"


def _copy_ros2_bag(bag: Bag, output_directory: Path, definitions: MessageDefinitions) -> None:
    output_directory.mkdir()
    writer = BagWriter(output_directory)
    undeclared_topics = set(bag.counts)
    for chunk in split_into_chunks(bag.read_messages()):
        for _, _, topic, data in chunk:
            if topic in undeclared_topics:
                undeclared_topics.remove(topic)
                writer.declare_topic(attach_definition(topic, data, definitions))
        writer.write(chunk)
    for topic in undeclared_topics:
        writer.declare_topic(attach_definition(topic, b"", definitions))
    writer.close(bag.lost_count)


def _copy_ros1_bag(bag: Bag, output_path: Path) -> None:
    try:
        with rosbag1.Writer(output_path) as writer:
            connections = {topic: _add_connection(writer, topic) for topic in bag.counts}
            for time, _, topic, data in bag.read_messages():
                writer.write(connections[topic], time, data)
    except (AssertionError, struct.error, rosbag1.WriterError):
        raise RuleshieldError(f"{bag.path} has an invalid message type or timestamp") from None


def _add_connection(writer: rosbag1.Writer, topic: TopicMetadata) -> rosbag1.writer.Connection:
    return writer.add_connection(
        topic.name,
        topic.type,
        msgdef=topic.definition,
        md5sum=topic.type_hash or "*",
        latching=int(topic.offered_qos == LATCHING),
    )
