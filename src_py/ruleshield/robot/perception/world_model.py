"""The objects that the sensors report around the robot, and the health of each sensor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.robot.decision import Cause, Reason
from ruleshield.robot.events import (
    SECOND,
    ClockReading,
    Command,
    Detections,
    Observation,
    Odometry,
    Reading,
    Transforms,
    Unreadable,
    scale_command,
)
from ruleshield.robot.footprint import build_footprint
from ruleshield.robot.perception.command_history import CommandHistory
from ruleshield.robot.perception.deceleration import DecelerationEstimator
from ruleshield.robot.perception.detection_buffer import DetectionBuffer
from ruleshield.robot.perception.object_layer import (
    NearestPointObject,
    ObjectLayer,
    build_layer_from_outlines,
    build_layer_from_points,
)
from ruleshield.robot.perception.pose_history import PoseHistory
from ruleshield.robot.perception.ranging import RangingModel
from ruleshield.robot.perception.rays import HeightBand
from ruleshield.robot.perception.transforms import PlanarPose, TransformBuffer
from ruleshield.robot.settings import VelocitySettings
from ruleshield.scene.vocabulary import Vocabulary

_MAX_CLOCK_SKEW = 0.5  # seconds by which a stamp may lie in the future
_MIN_MISSED_INTERVAL = 0.2  # seconds without a reading before one can count as missed
_ODOMETRY_DELAY = 0.2  # seconds by which a measured velocity may lag
_PERIOD_DECAY = 0.9  # per reading
_MIN_ALIGNED_TRACE = 3.99  # of a transform that rotates by less than 0.1 rad


class SensorState:
    """The state of one sensor topic.

    Attributes:
        ranging: Its returns and free space; empty for a detector.
        detections: Its detected objects; empty for a ranging sensor.
        layer: Either of the two as objects, or None if there are none.
        fault: Why its latest message cannot be used, or None.
        arrival: When its latest usable reading arrived.
        stamp: The stamp of that reading, in nanoseconds.
        period: A decaying maximum of the interval between its readings, in seconds.
    """

    def __init__(self, topic: str, ranging: RangingModel) -> None:
        self.topic = topic
        self.ranging = ranging
        self.detections = DetectionBuffer()
        self.layer: ObjectLayer | None = None
        self.fault: Reason | None = Reason(Cause.NO_SENSOR, f"no message has arrived on '{topic}'")
        self.arrival: ClockReading | None = None
        self.stamp = 0
        self.period = 0.0

    def get_age(self, now: ClockReading) -> float:
        """Return the seconds from the stamp to ``now`` or, if later, to the next reading."""
        assert self.arrival
        latency = max(self.arrival.time - self.stamp, 0) / SECOND
        return latency + max((now.time - self.arrival.time) / SECOND, self.period)


class WorldModel:
    """Holds the objects of all ``sensors`` in the base frame, and the motion of the base.

    Args:
        warn: Is called with a key and a message for each problem that does not stop the robot.
    """

    def __init__(self, settings: VelocitySettings, warn: Callable[[str, str], None]) -> None:
        self._settings = settings
        self._warn = warn
        self.footprint = build_footprint(settings, settings.padding)
        self.deceleration_estimator = DecelerationEstimator(settings.braking, warn)
        self.command_history = CommandHistory(settings.braking)
        self.command_latency = settings.command_latency
        self.sensors: dict[str, SensorState] = {}
        self.ranging_sensors: list[SensorState] = []
        for topic in dict.fromkeys(settings.topics.sensors):
            ranging = RangingModel(settings, topic, partial(self._warn_about_mask, topic))
            self.sensors[topic] = SensorState(topic, ranging)
            if topic not in settings.topics.detections:
                self.ranging_sensors.append(self.sensors[topic])
        prefix, separator, _ = settings.base_frame.rpartition("/")
        self._floor_frame = settings.floor_frame or f"{prefix}{separator}base_footprint"
        self._transforms = TransformBuffer(settings.sensor_timeout, warn)
        self._pose_history = PoseHistory(settings.sensor_timeout * SECOND)
        self._vocabulary: Vocabulary | None = None

    def set_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Regroup all points into objects by the cones of ``vocabulary``."""
        self._vocabulary = vocabulary
        for sensor in self.sensors.values():
            sensor.layer = self._build_layer(sensor)

    def clear_memory(self) -> None:
        """Discard every obstacle that is not in the latest reading of its sensor."""
        for sensor in self.ranging_sensors:
            sensor.ranging.clear_memory()
            sensor.layer = self._build_layer(sensor)

    def add_observation(self, event: Observation, now: ClockReading, command: Command) -> bool:
        """Process ``event``. Return whether ``command``, the base's, must be checked again."""
        if isinstance(event, Transforms):
            self._transforms.add_transforms(event)
        elif isinstance(event, Odometry):
            if self._pose_history.add_odometry(event):
                self.deceleration_estimator.add_odometry(event, command)
        elif isinstance(event, Reading):
            sensor = self.sensors[event.topic]
            # This fault stays if an unexpected exception interrupts the update.
            sensor.fault = Reason(Cause.INTERNAL_ERROR, f"'{sensor.topic}' could not be processed")
            sensor.fault = self._check_stamp(event, now) or self._add_reading(sensor, event, now)
            return True
        elif isinstance(event, Unreadable):
            fault = _explain_bad_message(event.topic, event.problem)
            if event.topic in self.sensors:
                self.sensors[event.topic].fault = fault
                return True
            self._warn(f"unreadable {event.topic}", fault.detail)
        return False

    def get_fault(self, now: ClockReading) -> Reason | None:
        """Return the fault of the first sensor that is faulty or stale at ``now``, or None."""
        timeout = self._settings.sensor_timeout
        for sensor in self.sensors.values():
            if sensor.fault or not sensor.arrival:
                return sensor.fault
            is_silent = now.seconds_since(sensor.arrival) > timeout
            if is_silent or now.time - sensor.stamp > timeout * SECOND:
                return Reason(Cause.STALE_SENSOR, f"'{sensor.topic}' is over {timeout:g} s old")
        return None

    def check_command_frame(self, frame: str, time: int) -> None:
        """Warn if ``frame`` is rotated against the base frame. Bases ignore that frame too."""
        base_frame = self._settings.base_frame
        if not frame or frame == base_frame:
            return
        transform = self._transforms.lookup_transform(base_frame, frame, time)
        is_rotated = transform is not None and transform.trace() < _MIN_ALIGNED_TRACE
        if is_rotated or frame == self._settings.odom_frame:
            self._warn("command frame", f"commands in '{frame}' are taken to be in '{base_frame}'")

    def is_reading_late(self, now: ClockReading) -> bool:
        """Return whether some sensor's next reading is later than the last decision assumed."""
        return any(
            sensor.arrival and now.time - sensor.arrival.time > SECOND * sensor.period
            for sensor in self.ranging_sensors
        )

    def has_missed_reading(self, now: ClockReading) -> bool:
        """Return whether some sensor has been silent for two of its periods."""
        for sensor in self.sensors.values():
            max_interval = max(2 * sensor.period, _MIN_MISSED_INTERVAL)
            if sensor.arrival and now.time - sensor.arrival.time > SECOND * max_interval:
                return True
        return False

    def get_sensor_points(self) -> list[np.ndarray]:
        """Return the complex base-frame returns of each sensor, remembered ones included."""
        return [sensor.ranging.points for sensor in self.sensors.values()]

    def get_objects(self, max_gap: float = np.inf) -> list[NearestPointObject]:
        """Return the objects of all sensors that are within ``max_gap`` metres of the footprint."""
        layers = filter(None, (sensor.layer for sensor in self.sensors.values()))
        return [obj for layer in layers for _, obj in layer.get_objects_within(max_gap)]

    def get_pose(self, stamp: int) -> PlanarPose | None:
        """Return the pose of the base at ``stamp``, from odometry or else the latest from tf."""
        if pose := self._pose_history.get_pose(stamp):
            return pose
        settings = self._settings
        transform = self._transforms.lookup_transform(
            settings.odom_frame, settings.base_frame, stamp
        )
        return None if transform is None else PlanarPose.from_placement(transform)

    def estimate_velocity(self, time: int) -> Command:
        """Return an upper bound on how the base moves when a command sent at ``time`` acts."""
        momentum = self.command_history.get_momentum(time)
        speed = math.hypot(momentum.vx, momentum.vy)
        measured_velocity = self.deceleration_estimator.get_measured_velocity(time)
        if measured_velocity is None or not speed:
            return momentum
        # The commands that the measurement does not yet reflect may have accelerated the base.
        window = self.command_latency + _ODOMETRY_DELAY
        start = self.command_history.get_integral(time - round(window * SECOND))
        commanded_speed = (
            self.command_history.get_integral(time).distance - start.distance
        ) / window
        return scale_command(momentum, min(max(abs(measured_velocity), commanded_speed) / speed, 1))

    def is_remembered(self, point: complex) -> bool:
        """Return whether ``point`` is an obstacle that no sensor has in its latest reading."""
        return any(sensor.ranging.is_remembered(point) for sensor in self.ranging_sensors)

    def _check_stamp(self, reading: Reading, now: ClockReading) -> Reason | None:
        age = (now.time - reading.stamp) / SECOND
        if -_MAX_CLOCK_SKEW <= age <= self._settings.sensor_timeout:
            return None
        offset = f"{abs(age):.1f} s in the {'past' if age > 0 else 'future'}"
        advice = "check that the sensor and the shield agree on the clock and on use_sim_time"
        return Reason(Cause.STALE_SENSOR, f"'{reading.topic}' is stamped {offset}: {advice}")

    def _add_reading(
        self, sensor: SensorState, reading: Reading, now: ClockReading
    ) -> Reason | None:
        """Update ``sensor`` with ``reading``. Return the fault that prevents that, if any."""
        base_frame = self._settings.base_frame
        mount = self._transforms.lookup_transform(base_frame, reading.frame, reading.stamp)
        if mount is None:
            detail = f"no transform from '{reading.frame}', of '{sensor.topic}', to '{base_frame}'"
            return Reason(Cause.NO_TRANSFORM, detail)
        band = self._get_height_band(reading.stamp)
        if band is None:
            detail = f"no transform from floor_frame '{self._floor_frame}' to '{base_frame}'"
            return Reason(Cause.NO_TRANSFORM, detail)
        try:
            self._update_objects(sensor, reading, mount, band)
        except RuleshieldError as error:
            return _explain_bad_message(sensor.topic, str(error))
        interval = (reading.stamp - sensor.stamp) / SECOND if sensor.arrival else 0.0
        if 0 < interval <= self._settings.sensor_timeout:
            sensor.period = max(interval, sensor.period * _PERIOD_DECAY)
        sensor.arrival, sensor.stamp = now, reading.stamp
        return None

    def _get_height_band(self, stamp: int) -> HeightBand | None:
        """Return the heights of obstacles, or None if a given ``floor_frame`` has no transform."""
        settings = self._settings
        floor = self._transforms.lookup_transform(settings.base_frame, self._floor_frame, stamp)
        if floor is None and settings.floor_frame:
            return None
        floor_height = 0.0 if floor is None else float(floor[2, 3])
        return HeightBand(floor_height + settings.min_height, floor_height + settings.max_height)

    def _update_objects(
        self, sensor: SensorState, reading: Reading, mount: np.ndarray, band: HeightBand
    ) -> None:
        pose = self.get_pose(reading.stamp)
        with np.errstate(invalid="ignore", over="ignore"):
            if isinstance(reading, Detections):
                sensor.detections.add_detections(reading, mount, pose, self.get_sensor_points())
            else:
                sent_time = reading.stamp - round(self.command_latency * SECOND)
                commanded_pose = self.command_history.get_integral(sent_time).pose
                sensor.ranging.add_reading(reading, mount, band, pose, commanded_pose)
        sensor.layer = self._build_layer(sensor)

    def _build_layer(self, sensor: SensorState) -> ObjectLayer | None:
        if self._vocabulary and len(sensor.ranging.points):
            return build_layer_from_points(sensor.ranging.points, self.footprint, self._vocabulary)
        if self._vocabulary and sensor.detections.objects:
            kinds, outlines, _ = zip(*sensor.detections.objects, strict=True)
            return build_layer_from_outlines(kinds, outlines, self.footprint, self._vocabulary)
        return None

    def _warn_about_mask(self, topic: str, advice: str) -> None:
        self._warn(f"mask {topic}", f"on '{topic}', {advice}")


def _explain_bad_message(topic: str, problem: str) -> Reason:
    return Reason(Cause.BAD_SENSOR, f"a message on '{topic}' is unusable: {problem}")
