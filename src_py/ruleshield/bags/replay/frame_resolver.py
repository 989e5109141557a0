"""Find the coordinate frames, static transforms and clock samples at the start of a bag."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from ruleshield.bags.replay.clocks import ClockSample
from ruleshield.bags.replay.message_reader import MessageReader
from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_frame_id
from ruleshield.robot.events import Link, Odometry, Placement, Reading, Transforms, Unreadable
from ruleshield.robot.messages import Translator
from ruleshield.robot.perception.transforms import TransformBuffer
from ruleshield.robot.settings import VelocitySettings

TRANSFORM_SYNTAX = "FRAME:X,Y,Z,YAW[,PITCH,ROLL]"

_SAMPLES_PER_TOPIC = 9
_MAX_MESSAGES_PER_PASS = 3000  # after these, a new pass reads only the topics that lack samples
_BASE_FRAME_NAMES = ("base_link", "base_footprint")


def parse_transform(text: str) -> tuple[str, Placement]:
    """Return the frame id and its pose in the base frame.

    Args:
        text: In the form ``TRANSFORM_SYNTAX``, in metres and radians.
    """
    frame, _, numbers = text.rpartition(":")
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = []
    if not frame or len(values) not in (4, 6) or not math.isfinite(sum(values)):
        raise RuleshieldError(f"--transform '{text}' is not of the form {TRANSFORM_SYNTAX}")
    x, y, z, yaw, pitch, roll = [*values, 0.0, 0.0][:6]
    cy, sy = math.cos(yaw / 2), math.sin(yaw / 2)
    cp, sp = math.cos(pitch / 2), math.sin(pitch / 2)
    cr, sr = math.cos(roll / 2), math.sin(roll / 2)
    quaternion_xyzw = (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )
    return normalize_frame_id(frame), Placement((x, y, z), quaternion_xyzw)


class FrameResolver:
    """Reads only as much of the bag as is needed to resolve the frames of ``settings.topics``.

    Attributes:
        clock_samples: The first few samples of each sensor topic and of odometry.
        static_transforms: The first static transform read for each child frame.

    Raises:
        RuleshieldError: A sensor topic has no usable message.
    """

    def __init__(self, reader: MessageReader, settings: VelocitySettings) -> None:
        topics = settings.topics
        self.clock_samples: dict[str, list[ClockSample]] = {}
        self.static_transforms: dict[str, Link] = {}
        self._reader = reader
        self._topics = topics
        self._translate = Translator(settings)
        self._frame_by_sensor: dict[str, str] = {}
        self._error_by_topic: dict[str, str] = {}
        self._link_by_child: dict[str, Link] = {}
        self._odom_frame: str | None = None
        self._sample_topics(list(filter(reader.count_messages, (*topics.sensors, topics.odometry))))
        for name in topics.sensors:
            if name not in self._frame_by_sensor:
                error = self._error_by_topic.get(name, "it has no readable message")
                raise RuleshieldError(f"cannot use {name}: {error}")

    def resolve_base_frame(self, requested_frame: str, overridden_frames: Sequence[str]) -> str:
        """Return a base frame to which every sensor's frame has a transform.

        Args:
            requested_frame: The only candidate, or "" to try the conventional names.
            overridden_frames: Sensor frames whose transforms the user supplies.
        """
        frame_by_sensor = {
            topic: frame
            for topic, frame in self._frame_by_sensor.items()
            if frame not in overridden_frames
        }
        sensor_frames = frame_by_sensor.values()
        base_frame = self._find_base_frame(requested_frame, sensor_frames)
        if base_frame and not self._link_by_child:
            return base_frame
        tf_topics = [self._topics.tf, self._topics.tf_static]
        for _, name, message in self._reader.read_messages(tf_topics):
            has_new_frame = self._add_transforms(self._translate(name, message))
            if has_new_frame and (base := self._find_base_frame(requested_frame, sensor_frames)):
                return base

        base_frame = self._list_base_candidates(requested_frame)[0]
        topic, frame = next(
            (topic, frame)
            for topic, frame in frame_by_sensor.items()
            if not self._has_transform(base_frame, frame)
        )
        known_frames = ", ".join(self._list_tf_frames())
        listing = f" The bag's frames: {known_frames}." if self._link_by_child else ""
        raise RuleshieldError(
            f"{self._reader.bag.path} has no transform from '{frame}', the frame of {topic}, to "
            f"'{base_frame}'. Pass the sensor's pose with --transform {frame}:X,Y,Z,YAW "
            f"(metres and radians), or the base frame with --base-frame.{listing}"
        )

    def resolve_odom_frame(self, base_frame: str) -> str:
        """Return the frame of the odometry, or else ``odom`` with the prefix of ``base_frame``."""
        if self._odom_frame is not None:
            return self._odom_frame
        return base_frame.rpartition("base_")[0] + "odom"

    def _sample_topics(self, topic_names: list[str]) -> None:
        self.clock_samples = {name: [] for name in topic_names}
        remaining_counts = Counter(
            {
                name: min(self._reader.count_messages(name), _SAMPLES_PER_TOPIC)
                for name in topic_names
            }
        )
        while pending_topics := list(+remaining_counts):
            messages = self._reader.read_messages(pending_topics)
            for index, (receive_time, name, message) in enumerate(messages):
                if remaining_counts[name] > 0:
                    remaining_counts[name] -= 1
                    self._add_sample(receive_time, name, message)
                pending_count = len(+remaining_counts)
                can_narrow = index > _MAX_MESSAGES_PER_PASS and pending_count < len(pending_topics)
                if not pending_count or can_narrow:
                    break
            else:  # the end of the bag
                break
        self.clock_samples = {name: pairs for name, pairs in self.clock_samples.items() if pairs}

    def _add_sample(self, receive_time: int, topic_name: str, message: Any) -> None:
        event = self._translate(topic_name, message)
        if isinstance(event, Unreadable):
            self._error_by_topic[topic_name] = event.problem
        elif isinstance(event, Reading | Odometry):
            self.clock_samples[topic_name].append((receive_time, event.stamp))
            if isinstance(event, Odometry):
                self._odom_frame = normalize_frame_id(message.header.frame_id)
            else:
                self._frame_by_sensor[topic_name] = event.frame

    def _add_transforms(self, event: object) -> bool:
        """Store the first transform of each child frame, and return whether any is new."""
        if not isinstance(event, Transforms):
            return False
        new_links = {
            link.child: link for link in event.links if link.child not in self._link_by_child
        }
        self._link_by_child |= new_links
        if event.static:
            self.static_transforms |= new_links
        return bool(new_links)

    def _list_tf_frames(self) -> list[str]:
        return sorted({frame for link in self._link_by_child.values() for frame in link[:2]})

    def _list_base_candidates(self, requested_frame: str) -> list[str]:
        if requested_frame:
            return [requested_frame]
        frames = [*self._frame_by_sensor.values(), *self._list_tf_frames()]
        matches = [
            frame
            for name in _BASE_FRAME_NAMES
            for frame in frames
            if frame.rpartition("/")[2] == name
        ]
        return [*matches, _BASE_FRAME_NAMES[0]]

    def _find_base_frame(self, requested_frame: str, sensor_frames: Collection[str]) -> str | None:
        for candidate in self._list_base_candidates(requested_frame):
            if all(self._has_transform(candidate, frame) for frame in sensor_frames):
                return candidate
        return None

    def _has_transform(self, base_frame: str, sensor_frame: str) -> bool:
        buffer = TransformBuffer(0.0, lambda *_: None)
        buffer.add_transforms(Transforms("", True, tuple(self._link_by_child.values())))
        return buffer.lookup_transform(base_frame, sensor_frame, 0) is not None
