"""A bag of any duration: a robot drives in a circle among pillars, and touches one on each lap.

The trajectory is scripted, with no shield in the loop. Positions are complex numbers ``x + iy``, in
metres, in the ``odom`` frame. Time is counted in ticks of 10 ms.
"""

import math
import struct
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag2

from ruleshield.bags.storage.base import RawMessage, TopicMetadata
from ruleshield.bags.storage.message_definitions import DISTROS, get_standard_typestore
from ruleshield.bags.storage.writer import BagWriter
from ruleshield.robot.events import SECOND

TYPESTORE = get_standard_typestore(DISTROS[0])

START_TIME = 1_700_000_000  # seconds since the epoch
LAP_DURATION = 30  # seconds
TICKS_PER_SECOND = 100
TICK = SECOND // TICKS_PER_SECOND  # nanoseconds
ODOMETRY_PERIOD, COMMAND_PERIOD, SCAN_PERIOD, CHUNK_PERIOD = 2, 5, 10, 8  # ticks

PATH_RADIUS, WALL_RADIUS, PILLAR_RADIUS = 2.0, 4.5, 0.15  # metres
CONTACT_DISTANCE = 0.45  # metres between the centres of the robot and a pillar
PILLARS = np.array([2.44j, -1.2, 0.4 - 3j, 3 + 1j, 0.5j, -3 - 1j])
BEAM_COUNT = 720
RANGE_NOISE = 0.005  # metres, standard deviation

#: The byte offset of ``header.stamp.sec`` in the serialised messages of each stamped topic.
_STAMP_OFFSETS = {"/scan": 4, "/odom": 4, "/tf": 8}


def write_with_bag_writer(path: Path, duration: int) -> Path:
    """Write ``duration`` seconds to ``path`` as the recorder node does, in chunks of 0.08 s."""
    path.mkdir()
    writer = BagWriter(path)
    chunk_duration = CHUNK_PERIOD * TICK
    for _, chunk in groupby(_iter_messages(duration), lambda message: message[0] // chunk_duration):
        writer.write(list(chunk))
    writer.close()
    return path


def write_with_rosbags(path: Path, duration: int, storage: str) -> Path:
    """Write ``duration`` seconds uncompressed, as ``ros2 bag record`` does by default.

    Args:
        storage: ``mcap`` or ``sqlite3``.
    """
    connections = {}
    plugin = rosbag2.StoragePlugin[storage.upper()]
    with rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for timestamp, _, topic, data in _iter_messages(duration):
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic.name, topic.type, typestore=TYPESTORE
                )
            writer.write(connections[topic], timestamp, data)
    return path


def _iter_messages(duration: int) -> Iterator[RawMessage]:
    """Serialise one lap, and repeat it with the stamps patched."""
    lap = [(tick, *_serialize_message(topic, message)) for tick, topic, message in _iter_lap()]
    laser_transform = _build_tf_message(0, "base_link", "laser", 0j, 0.0)
    start_time = START_TIME * SECOND
    yield start_time, start_time, *_serialize_message("/tf_static", laser_transform)
    for lap_start in range(START_TIME, START_TIME + duration, LAP_DURATION):
        for index, (tick, topic, data) in enumerate(lap):
            if offset := _STAMP_OFFSETS.get(topic.name):
                stamp = struct.pack("<i", lap_start + tick // TICKS_PER_SECOND)
                data = data[:offset] + stamp + data[offset + len(stamp) :]
            timestamp = lap_start * SECOND + tick * TICK + index  # index makes it unique
            yield timestamp, timestamp, topic, data


def _serialize_message(topic_name: str, message: Any) -> tuple[TopicMetadata, bytes]:
    type_name = message.__msgtype__
    definition, _ = TYPESTORE.generate_msgdef(type_name, ros_version=2)
    topic = TopicMetadata(topic_name, type_name, "cdr", "ros2msg", definition)
    return topic, bytes(TYPESTORE.serialize_cdr(message, type_name))


def _iter_lap() -> Iterator[tuple[int, str, Any]]:
    """Yield the tick, the topic and the message of everything that is published in one lap."""
    angular_speed, rng = math.tau / LAP_DURATION, np.random.default_rng(100)
    linear = _build_message("geometry_msgs/Vector3", angular_speed * PATH_RADIUS, 0, 0)
    angular = _build_message("geometry_msgs/Vector3", 0, 0, angular_speed)
    twist = _build_message("geometry_msgs/Twist", linear, angular)
    for tick in range(LAP_DURATION * TICKS_PER_SECOND):
        angle = angular_speed * tick / TICKS_PER_SECOND
        position = PATH_RADIUS * complex(math.cos(angle), math.sin(angle))
        yaw = angle + math.pi / 2
        if tick % ODOMETRY_PERIOD == 0:
            yield tick, "/odom", _build_odometry(tick, position, yaw, twist)
            yield tick, "/tf", _build_tf_message(tick, "odom", "base_link", position, yaw)
        if tick % SCAN_PERIOD == 0:
            is_touching = bool(abs(PILLARS - position).min() < CONTACT_DISTANCE)
            yield tick, "/scan", _build_scan(tick, position, yaw, rng)
            yield tick, "/bump", _build_message("std_msgs/Bool", is_touching)
        if tick % COMMAND_PERIOD == 0:
            yield tick, "/cmd_vel", twist


def _build_message(type_name: str, *values: Any, **named_values: Any) -> Any:
    return TYPESTORE.types[type_name.replace("/", "/msg/")](*values, **named_values)


def _build_header(tick: int, frame_id: str) -> Any:
    seconds, remaining_ticks = divmod(tick, TICKS_PER_SECOND)
    stamp = _build_message("builtin_interfaces/Time", seconds, remaining_ticks * TICK)
    return _build_message("std_msgs/Header", stamp, frame_id)


def _build_quaternion(yaw: float) -> Any:
    z, w = math.sin(yaw / 2), math.cos(yaw / 2)
    return _build_message("geometry_msgs/Quaternion", 0.0, 0.0, z, w)


def _build_odometry(tick: int, position: complex, yaw: float, twist: Any) -> Any:
    point = _build_message("geometry_msgs/Point", position.real, position.imag, 0.0)
    pose = _build_message("geometry_msgs/Pose", point, _build_quaternion(yaw))
    covariance = np.zeros(36)
    return _build_message(
        "nav_msgs/Odometry",
        header=_build_header(tick, "odom"),
        child_frame_id="",
        pose=_build_message("geometry_msgs/PoseWithCovariance", pose, covariance),
        twist=_build_message("geometry_msgs/TwistWithCovariance", twist, covariance),
    )


def _build_tf_message(tick: int, parent: str, child: str, position: complex, yaw: float) -> Any:
    translation = _build_message("geometry_msgs/Vector3", position.real, position.imag, 0.0)
    transform = _build_message("geometry_msgs/Transform", translation, _build_quaternion(yaw))
    header = _build_header(tick, parent)
    stamped = _build_message("geometry_msgs/TransformStamped", header, child, transform)
    return _build_message("tf2_msgs/TFMessage", [stamped])


def _build_scan(tick: int, position: complex, yaw: float, rng: np.random.Generator) -> Any:
    directions = np.exp(1j * (yaw + np.arange(BEAM_COUNT) * math.tau / BEAM_COUNT))
    # Dividing by a beam's direction gives a circle's centre along (real) and across (imag) it.
    wall_centres = -position / directions
    ranges = wall_centres.real + np.sqrt(WALL_RADIUS**2 - wall_centres.imag**2)
    for centres in (PILLARS[:, None] - position) / directions:
        is_hit = (centres.real > 0) & (abs(centres.imag) < PILLAR_RADIUS)
        half_chords = np.sqrt(PILLAR_RADIUS**2 - centres.imag[is_hit] ** 2)
        ranges[is_hit] = np.minimum(ranges[is_hit], centres.real[is_hit] - half_chords)
    ranges = (ranges + rng.normal(0, RANGE_NOISE, BEAM_COUNT)).astype("f4")
    return _build_message(
        "sensor_msgs/LaserScan",
        header=_build_header(tick, "laser"),
        angle_min=0.0,
        angle_max=math.tau * (1 - 1 / BEAM_COUNT),
        angle_increment=math.tau / BEAM_COUNT,
        time_increment=0.0,
        scan_time=0.1,
        range_min=0.1,
        range_max=12.0,
        ranges=ranges,
        intensities=ranges[:0],
    )
