"""Convert ROS messages, from rclpy or from ``rosbags``, into the shield's events."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.names import normalize_class_name, normalize_frame_id, normalize_topic_name
from ruleshield.robot.events import (
    SECOND,
    Cloud,
    Command,
    Contact,
    Detection,
    Detections,
    Glimpse,
    Link,
    Observation,
    Odometry,
    Placement,
    Scan,
    StampedCommand,
    Transforms,
    Unreadable,
)
from ruleshield.robot.message_validation import (
    validate_laser_scan,
    validate_point_cloud,
    validate_range,
)
from ruleshield.robot.settings import VelocitySettings

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_RANGE_BEAM_COUNT = 9
_MIN_FIELD_OF_VIEW = 0.01  # radians
_POINT_TYPES = {7: "f4", 8: "f8"}  # PointField.FLOAT32 and FLOAT64
_make_tuple = tuple.__new__  # half the time of a named tuple's own constructor


class FailureSource(NamedTuple):
    """A ``field`` of a topic. It is active if it equals ``value`` or, without one, is not zero."""

    topic: str
    field: str
    value: str

    @classmethod
    def from_text(cls, text: str) -> "FailureSource":
        """Read ``TOPIC[:FIELD[=VALUE]]``. The field may be dotted, and is ``data`` by default."""
        topic, _, condition = text.partition(":")
        field, _, value = condition.partition("=")
        return cls(normalize_topic_name(topic), field.strip() or "data", value.strip())

    def is_active(self, message: Any) -> bool:
        """Return whether the field is active in ``message``; for a list, whether any item is."""
        values = [message]
        for name in self.field.split("."):
            if not all(hasattr(value, name) for value in values):
                raise RuleshieldError(f"it has no field '{name}'; name one as {self.topic}:FIELD")
            values = [item for value in values for item in _as_list(getattr(value, name))]
        return any(map(self._matches_value, values))

    def _matches_value(self, value: Any) -> bool:
        if not self.value:
            return bool(value)
        if isinstance(value, bool | np.bool_):
            if self.value.lower() not in _BOOLEANS:
                raise RuleshieldError(f"'{self.field}' is true or false, and never {self.value}")
            return bool(value) == _BOOLEANS[self.value.lower()]
        if isinstance(value, str):
            return value.lower() == self.value.lower()
        return float(value) == float(self.value)


class Translator:
    """Converts each message by the role that ``settings`` gives its topic, one of ``topics``."""

    def __init__(self, settings: VelocitySettings) -> None:
        topics = settings.topics
        self._settings = settings
        self._failures = [FailureSource.from_text(text) for text in topics.failures]
        converters: dict[str, Callable[[str, Any], Command | Observation]] = {
            **{source.topic: self._convert_contact for source in self._failures},
            topics.odometry: _convert_odometry,
            topics.tf: partial(_convert_transforms, False),
            topics.tf_static: partial(_convert_transforms, True),
            **dict.fromkeys(topics.scans, _convert_scan),
            **dict.fromkeys(topics.ranges, _convert_range),
            **dict.fromkeys(topics.clouds, _convert_cloud),
            **dict.fromkeys(topics.detections, self._convert_detections),
            topics.command: _convert_command,
        }
        self._converters = {topic: converter for topic, converter in converters.items() if topic}
        self.topics = tuple(self._converters)
        self._topics_by_absolute_name = {normalize_topic_name(t, "/"): t for t in self.topics}

    def __call__(self, topic: str, message: Any) -> Command | Observation:
        """Return the event for a message on one of ``topics``; ``Unreadable`` if it has none."""
        if topic not in self._converters:
            topic = self._topics_by_absolute_name[normalize_topic_name(topic, "/")]
        converter = self._converters[topic]
        try:
            return converter(topic, message)
        except (RuleshieldError, AttributeError, TypeError, ValueError) as error:
            return Unreadable(topic, str(error))

    def _convert_contact(self, topic: str, message: Any) -> Contact:
        return Contact(topic, any(s.is_active(message) for s in self._failures if s.topic == topic))

    def _convert_detections(self, topic: str, message: Any) -> Detections:
        boxes: list[Detection | Glimpse] = []
        for detection in message.detections:
            if not all(hasattr(result, "hypothesis") for result in detection.results):
                raise RuleshieldError("it has the layout of vision_msgs before ROS 2 Humble")
            best_result = max(detection.results, key=lambda r: r.hypothesis.score, default=None)
            if best_result is None or not best_result.hypothesis.score < self._settings.min_score:
                kind = self._get_class_name(
                    "" if best_result is None else best_result.hypothesis.class_id
                )
                boxes += self._locate_detection(kind, detection.bbox, best_result)
        objects = tuple(item for item in boxes if isinstance(item, Detection))
        glimpses = tuple(item for item in boxes if isinstance(item, Glimpse))
        return Detections(topic, *_read_header(message), objects, glimpses)

    def _locate_detection(self, kind: str, box: Any, best_result: Any) -> list[Detection | Glimpse]:
        """Locate a detection by its 3D box, else by the pose of ``best_result``, else in 2D."""
        if hasattr(box, "size") and any((*_read_xyz(box.size), *_read_xyz(box.center.position))):
            centre = _read_placement(box.center.position, box.center.orientation)
            return [Detection(kind, centre, _read_xyz(box.size))]
        if best_result is None:
            return []
        if any(position := _read_xyz(best_result.pose.pose.position)):
            return [Detection(kind, Placement(position))]
        fx, cx = self._settings.camera_fx, self._settings.camera_cx
        if not (fx and hasattr(box, "size_x")):
            raise RuleshieldError(
                "its detections have no position: give results[].pose, or camera_fx and camera_cx"
            )
        centre_x, half_width = float(box.center.position.x) - cx, float(box.size_x) / 2
        return [Glimpse(kind, (centre_x - half_width) / fx, (centre_x + half_width) / fx)]

    def _get_class_name(self, class_id: Any) -> str:
        name, names = str(class_id).strip(), self._settings.class_names
        if name.isdecimal():
            name = names[int(name)] if int(name) < len(names) else f"class_{name}"
        return normalize_class_name(name)


def twist_to_command(message: Any) -> Command:
    """Return the velocity in ``message``, a Twist or a TwistStamped."""
    twist = getattr(message, "twist", message)
    linear, angular = twist.linear, twist.angular
    return Command(linear.x, linear.y, angular.z, linear.z, angular.x, angular.y)


def stamp_to_nanoseconds(stamp: Any) -> int:
    """Return ``stamp``, a builtin_interfaces/Time, in nanoseconds."""
    return stamp.sec * SECOND + stamp.nanosec


def _as_list(value: Any) -> list[Any]:
    return list(value) if hasattr(value, "__len__") and not isinstance(value, str) else [value]


def _read_header(message: Any) -> tuple[int, str]:
    header = message.header
    return stamp_to_nanoseconds(header.stamp), normalize_frame_id(header.frame_id)


def _read_xyz(vector: Any) -> tuple[float, ...]:
    return vector.x, vector.y, vector.z


def _read_placement(position: Any, rotation: Any) -> Placement:
    quaternion = rotation.x, rotation.y, rotation.z, rotation.w
    return _make_tuple(Placement, ((position.x, position.y, position.z), quaternion))


def _convert_command(topic: str, message: Any) -> Command:
    command = twist_to_command(message)
    return (
        StampedCommand(command, *_read_header(message)) if hasattr(message, "header") else command
    )


def _convert_scan(topic: str, message: Any) -> Scan:
    validate_laser_scan(message)
    geometry = message.angle_min, message.angle_increment, message.range_min, message.range_max
    angle_min, increment, range_min, range_max = map(float, geometry)
    ranges = np.asarray(message.ranges, dtype=np.float32)
    return Scan(topic, *_read_header(message), angle_min, increment, range_min, range_max, ranges)


def _convert_range(topic: str, message: Any) -> Scan:
    """Spread a Range over its cone. Drivers report no echo as their greatest range."""
    validate_range(message)
    range_min, range_max = float(message.min_range), float(message.max_range)
    increment = max(float(message.field_of_view), _MIN_FIELD_OF_VIEW) / _RANGE_BEAM_COUNT
    angle_min = -increment * (_RANGE_BEAM_COUNT // 2)
    distance = np.inf if message.range >= range_max else message.range
    ranges = np.full(_RANGE_BEAM_COUNT, distance, np.float32)
    return Scan(topic, *_read_header(message), angle_min, increment, range_min, range_max, ranges)


def _convert_cloud(topic: str, message: Any) -> Cloud:
    validate_point_cloud(message)
    if not message.width * message.height:
        return Cloud(topic, *_read_header(message), np.empty((0, 3), np.float32))
    fields = {field.name: field for field in message.fields if field.datatype in _POINT_TYPES}
    if not fields.keys() >= set("xyz"):
        raise RuleshieldError("its points have no floating-point fields x, y and z")
    byte_order = ">" if message.is_bigendian else "<"
    columns = [
        np.ndarray(
            shape=(message.height, message.width),
            dtype=byte_order + _POINT_TYPES[fields[axis].datatype],
            buffer=message.data,
            offset=fields[axis].offset,
            strides=(message.row_step, message.point_step),
        ).ravel()
        for axis in "xyz"
    ]
    return Cloud(
        topic, *_read_header(message), np.column_stack(columns).astype(np.float32, copy=False)
    )


def _convert_odometry(topic: str, message: Any) -> Odometry:
    pose = message.pose.pose
    stamp = stamp_to_nanoseconds(message.header.stamp)
    return _make_tuple(Odometry, (topic, stamp, _read_placement(pose.position, pose.orientation)))


def _convert_transforms(static: bool, topic: str, message: Any) -> Transforms:
    links = []
    for item in message.transforms:
        stamp, parent = _read_header(item)
        placement = _read_placement(item.transform.translation, item.transform.rotation)
        child = normalize_frame_id(item.child_frame_id)
        links.append(_make_tuple(Link, (parent, child, stamp, placement)))
    return _make_tuple(Transforms, (topic, static, tuple(links)))
