"""Reading and writing rosbag2's ``metadata.yaml``."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2.metadata import dump_qos_v8, parse_qos
from ruamel.yaml import YAMLError

from ruleshield.bags.storage.base import StorageFile, TopicMetadata
from ruleshield.config import load_yaml
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text

METADATA_FILE = "metadata.yaml"
METADATA_ROOT_KEY = "rosbag2_bagfile_information"
METADATA_VERSION = 8  # the last version whose QoS format Humble can parse

_LOST_COUNT_KEY = "ruleshield_lost_messages"
_MAX_METADATA_BYTES = 1 << 24
_PARSE_ERRORS = (YAMLError, AttributeError, KeyError, RecursionError, TypeError, ValueError)


class BagMetadata(NamedTuple):
    """The fields of ``metadata.yaml`` against which a bag is checked.

    Attributes:
        file_names: The data files, without any compression suffix.
        message_count: The total for all files, or None if there is no metadata.
        lost_count: The number of messages that the recorder could not write.
    """

    file_names: frozenset[str] = frozenset()
    message_count: int | None = None
    lost_count: int = 0


def read_metadata(bag_directory: Path) -> BagMetadata:
    """Read the metadata in ``bag_directory``, using only keys that every version has.

    Raises:
        RuleshieldError: The file is missing or invalid.
    """
    path = bag_directory / METADATA_FILE
    if not path.exists():
        raise RuleshieldError(f"there is no {METADATA_FILE}")
    try:
        document = load_yaml(read_text(path, _MAX_METADATA_BYTES))[METADATA_ROOT_KEY]
        names = [Path(name).name.removesuffix(".zstd") for name in document["relative_file_paths"]]
        lost_count = (document.get("custom_data") or {}).get(_LOST_COUNT_KEY, 0)
        return BagMetadata(frozenset(names), int(document["message_count"]), int(lost_count))
    except _PARSE_ERRORS:
        raise RuleshieldError(f"{METADATA_FILE} is broken") from None


@cache
def format_qos_profile(is_reliable: bool, is_latched: bool) -> str:
    """Return a value of ``offered_qos_profiles`` in the format of ``METADATA_VERSION``.

    Args:
        is_reliable: Reliable if true, otherwise best effort.
        is_latched: Transient local if true, otherwise volatile.
    """
    unlimited = QosTime(0, 0)
    profile = Qos(
        history=QosHistory.KEEP_LAST,
        depth=10,
        reliability=QosReliability.RELIABLE if is_reliable else QosReliability.BEST_EFFORT,
        durability=QosDurability.TRANSIENT_LOCAL if is_latched else QosDurability.VOLATILE,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
    return dump_qos_v8([profile])


def normalize_qos_profiles(profiles_yaml: str) -> str:
    """Convert ``profiles_yaml`` to the format of ``METADATA_VERSION``; "" if it is invalid."""
    try:
        return dump_qos_v8(parse_qos(load_yaml(profiles_yaml)))
    except (ReaderError, *_PARSE_ERRORS):
        return ""


def build_metadata(files: Sequence[StorageFile], lost_count: int = 0) -> dict[str, Any]:
    """Return the document under ``METADATA_ROOT_KEY``.

    Args:
        files: The bag's MCAP files; at least one.
        lost_count: The number of messages that the recorder could not write.
    """
    counts: Counter[TopicMetadata] = Counter()
    for file in files:
        counts.update(file.counts)
    return {
        "version": METADATA_VERSION,
        "storage_identifier": "mcap",
        **_summarize_files(files),
        "topics_with_message_count": [
            {"topic_metadata": _serialize_topic(topic), "message_count": count}
            for topic, count in counts.items()
        ],
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [file.path.name for file in files],
        "files": [{"path": file.path.name, **_summarize_files([file])} for file in files],
        "custom_data": {_LOST_COUNT_KEY: str(lost_count)},
        "ros_distro": os.environ.get("ROS_DISTRO", ""),
    }


def _summarize_files(files: Sequence[StorageFile]) -> dict[str, Any]:
    end = max(file.end for file in files)
    start = min(end, *(file.start for file in files))
    return {
        "duration": {"nanoseconds": end - start},
        "starting_time": {"nanoseconds_since_epoch": start},
        "message_count": sum(file.counts.total() for file in files),
    }


def _serialize_topic(topic: TopicMetadata) -> dict[str, str]:
    return {
        "name": topic.name,
        "type": topic.type,
        "serialization_format": topic.encoding,
        "offered_qos_profiles": topic.offered_qos,
        "type_description_hash": topic.type_hash,
    }
