"""Small bags, written by ``rosbags``, of a robot that drives at a wall."""

import json
import math
from dataclasses import dataclass

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ruleshield.cli.main import main

WALL_CLOCK = 1_700_000_000
BUMPER = "uint8 PRESSED=1\nuint8 side\nuint8 state\n"

TYPES = get_typestore(Stores.ROS2_HUMBLE)
TYPES.register(get_types_from_msg(BUMPER, "acme_msgs/msg/Bumper"))
ROS1_TYPES = get_typestore(Stores.ROS1_NOETIC)
for name, text in (
    ("tf2_msgs/msg/TFMessage", "geometry_msgs/TransformStamped[] transforms"),
    ("acme_msgs/msg/Bumper", BUMPER),
):
    ROS1_TYPES.register(get_types_from_msg(text, name))


def make_message(type_name, *fields):
    return TYPES.types[type_name.replace("/", "/msg/")](*fields)


def make_header(seconds, frame):
    whole_seconds, nanoseconds = divmod(round(seconds * 1e9), 10**9)
    return make_message(
        "std_msgs/Header",
        make_message("builtin_interfaces/Time", whole_seconds, nanoseconds),
        frame,
    )


def make_vector(x=0.0, y=0.0, z=0.0):
    return make_message("geometry_msgs/Vector3", x, y, z)


def make_yaw_quaternion(angle):
    return make_message(
        "geometry_msgs/Quaternion", 0.0, 0.0, math.sin(angle / 2), math.cos(angle / 2)
    )


def make_twist(speed):
    return make_message("geometry_msgs/Twist", make_vector(speed), make_vector())


def make_transform(stamp, parent, child, angle=0.0):
    placement = make_message("geometry_msgs/Transform", make_vector(), make_yaw_quaternion(angle))
    link = make_message(
        "geometry_msgs/TransformStamped", make_header(stamp, parent), child, placement
    )
    return make_message("tf2_msgs/TFMessage", [link])


def make_odometry(stamp, x):
    pose = make_message(
        "geometry_msgs/Pose",
        make_message("geometry_msgs/Point", x, 0.0, 0.0),
        make_yaw_quaternion(0),
    )
    pose = make_message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    speed = make_message("geometry_msgs/TwistWithCovariance", make_twist(0.0), np.zeros(36))
    return make_message("nav_msgs/Odometry", make_header(stamp, "odom"), "base_link", pose, speed)


def make_scan(stamp, frame, wall_distance, sensor_yaw=0.0):
    angles = np.arange(90) * math.tau / 90
    cosines = np.cos(angles + sensor_yaw)
    ranges = np.where(
        cosines > wall_distance / 8, wall_distance / np.maximum(cosines, 1e-9), np.inf
    ).astype("f4")
    scan_parameters = 0.0, float(angles[-1]), float(angles[1]), 0.0, 0.1, 0.05, 8.0
    return make_message(
        "sensor_msgs/LaserScan",
        make_header(stamp, frame),
        *scan_parameters,
        ranges,
        np.zeros(0, "f4"),
    )


@dataclass
class SyntheticDrive:
    """In each lap the robot drives at a wall for 5 s, touches it, reverses 5 s and stops 1 s."""

    laps: int = 1
    speed: float = 0.4
    frame: str = "laser"
    sensor_yaw: float = 0.0
    stamps_from: float = WALL_CLOCK
    clock_rate: float = 1.0  # seconds on the robot's clock for each second of the recorder's
    glass: bool = False  # the laser sees another wall, 3 m farther away
    bumps: bool = True

    def generate_messages(self):
        """Return receive times in seconds, topics and messages."""
        messages = [
            (0.0, "/tf_static", make_transform(0, "base_link", self.frame, self.sensor_yaw))
        ]
        for tick in range(110 * self.laps):
            now, phase = tick / 10, tick % 110
            stamp = self.stamps_from + now
            x = self.speed * max(min(phase, 100 - phase), 0) / 10
            wall_distance = 0.3 + 5 * self.speed - x + 3 * self.glass
            direction = 1 if phase <= 50 else -1 if phase < 100 else 0
            speed = self.speed * direction
            is_touching = self.bumps and phase in (50, 51)
            messages += [
                (now + 0.01, "/odom", make_odometry(stamp, x)),
                (now + 0.02, "/scan", make_scan(stamp, self.frame, wall_distance, self.sensor_yaw)),
                (now + 0.03, "/cmd_vel", make_twist(speed)),
                (now + 0.04, "/bump", make_message("std_msgs/Bool", is_touching)),
            ]
        return [(time / self.clock_rate, topic, message) for time, topic, message in messages]


def write_bag(path, messages, storage="mcap", compression=None, version=9, in_order=True):
    """Write a rosbag2 directory or, for the storage ``ros1``, a file."""
    if storage == "ros1":
        writer, types = rosbag1.Writer(path), ROS1_TYPES
        writer.chunk_threshold = 1 << 14
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer, types = rosbag2.Writer(path, version=version, storage_plugin=plugin), TYPES
        if compression:
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for time, topic, message in sorted(messages, key=lambda entry: entry[0] * in_order):
            type_name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=types)
            data = TYPES.serialize_cdr(message, type_name)
            data = TYPES.cdr_to_ros1(data, type_name) if storage == "ros1" else data
            writer.write(connections[topic], WALL_CLOCK * 10**9 + round(time * 1e9), data)
    return path


def rename_topics(messages, **names):
    return [(time, names.get(topic[1:], topic), entry) for time, topic, entry in messages]


def remove_topics(messages, *topics):
    return [entry for entry in messages if entry[1] not in topics]


def remove_messages(messages, topic, is_removed):
    """Remove the messages of ``topic`` for whose receive time ``is_removed`` is true."""
    return [
        (time, name, message)
        for time, name, message in messages
        if not (name == topic and is_removed(time))
    ]


class BagCommandRunner:
    """Runs ``ruleshield bag`` in this process."""

    def __init__(self, capfd):
        self._capfd = capfd

    def run(self, *arguments):
        """Return the exit status, stdout and stderr."""
        self._capfd.readouterr()
        try:
            main(["bag", *map(str, arguments)])
            status = 0
        except SystemExit as system_exit:
            status = system_exit.code
        return status, *self._capfd.readouterr()

    def run_json(self, *arguments):
        status, stdout, stderr = self.run(*arguments, "--json")
        assert status == 0, stderr
        return json.loads(stdout)

    def get_error(self, *arguments):
        status, stdout, stderr = self.run(*arguments)
        assert (status, stdout) == (1, "")
        return stderr
