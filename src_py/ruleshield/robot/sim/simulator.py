"""The robot and its room in MuJoCo. Its sensors produce the shield's events."""

import cmath
import math
from typing import Literal

import mujoco
import numpy as np

from ruleshield.robot.events import (
    SECOND,
    Command,
    Contact,
    Detection,
    Detections,
    Link,
    Observation,
    Odometry,
    Placement,
    Scan,
    Transforms,
)
from ruleshield.robot.perception.transforms import PlanarPose
from ruleshield.robot.sim.mjcf import INERTIA, MASS, build_model_xml
from ruleshield.robot.sim.pedestrian import PEDESTRIAN_RADIUS, Pedestrian
from ruleshield.robot.sim.room import NOVEL_OBJECT_RADIUS, Block, RoomLayout
from ruleshield.robot.sim.scenario import LASER_POSITION, RADIUS, TIME_STEP, TOPICS

_SUBSTEP_COUNT = 5
_CONTROL_TIME_CONSTANT = 0.08  # seconds, of the wheels' speed control
_MAX_ACCELERATION, _MAX_SLIPPERY_ACCELERATION = 1.2, 0.25  # m/s²
_START_CLEARANCE = 0.8  # metres
_PEDESTRIAN_COUNT = 2

_HEATER_RANGE = 0.4  # metres of gap within which a heater causes a failure
_MIN_SPAWN_DISTANCE = 2.0  # metres from the robot at which a novel object may appear
_HIDDEN_POSITION = 100.0 + 0j  # of a novel object that has not appeared
_MAX_STANDING_SPEED = 0.03  # m/s
_RELEASE_STEP_COUNT = 5  # steps without contact that end a failure

_RANGE_MIN, _RANGE_MAX = 0.1, 8.0  # metres
_MAX_ECHO_RANGE = _RANGE_MAX - 0.1  # metres, so that noise keeps a range below _RANGE_MAX
_DETECTOR_RANGE = 4.0  # metres
_SENSOR_NOISE = 0.01  # metres, the standard deviation
_LIDAR_GEOM_GROUPS = np.array([1, 0, 0, 0, 0, 0], np.uint8)

#: A collision with a static object or a person, a heater, or a person touching a standing robot.
FailureKind = Literal["still", "person", "heat", "standing"]


class RobotSimulator:
    """A round base in ``room``, with odometry, a lidar of ``beam_count`` beams and a detector.

    Attributes:
        failure_events: The step and the kind of each failure.
    """

    def __init__(self, room: RoomLayout, seed: int, beam_count: int) -> None:
        self.step_count = 0
        self.failure_events: list[tuple[int, FailureKind]] = []
        self._room = room
        self._novelty = ""
        self._rng = np.random.default_rng((seed, 3))
        start = room.sample_free_position(self._rng, _START_CLEARANCE)
        self._pedestrians = [
            Pedestrian(room, np.random.default_rng((seed, 4, index)), start)
            for index in range(_PEDESTRIAN_COUNT)
        ]
        self._spawned_positions: list[complex] = []
        self._beam_angles = np.linspace(-math.pi, math.pi, beam_count, endpoint=False)
        self._steps_since_failure = _RELEASE_STEP_COUNT

        xml = build_model_xml(room, _PEDESTRIAN_COUNT, TIME_STEP / _SUBSTEP_COUNT)
        self._model = mujoco.MjModel.from_xml_string(xml)
        self._data = mujoco.MjData(self._model)
        self._data.qpos[:2] = start.real, start.imag
        self._pedestrian_geoms = {
            self._model.geom(f"person{index}").id for index in range(_PEDESTRIAN_COUNT)
        }
        self._move_mocap_bodies(0.0)
        mujoco.mj_forward(self._model, self._data)

    @property
    def time(self) -> int:
        """The simulated time in nanoseconds. It starts at 1 s, since a stamp of 0 means none."""
        return round((1 + self.step_count * TIME_STEP) * SECOND)

    @property
    def pose(self) -> PlanarPose:
        x, y, yaw = self._data.qpos.tolist()
        return PlanarPose(complex(x, y), cmath.exp(1j * yaw))

    def apply_novelty(self, novelty: str) -> None:
        """Make the floor ``slippery``, or add objects of the class ``heater`` or ``plant``."""
        self._novelty = novelty

    def step(self, command: Command) -> None:
        """Execute ``command`` for ``TIME_STEP`` seconds."""
        self._move_mocap_bodies(TIME_STEP)
        for _ in range(_SUBSTEP_COUNT):
            speed = math.hypot(*self._data.qvel[:2])
            self._apply_drive_force(command)
            mujoco.mj_step(self._model, self._data)
            if kind := self._detect_failure():
                if self._steps_since_failure >= _RELEASE_STEP_COUNT:
                    is_standing = speed < _MAX_STANDING_SPEED and kind == "person"
                    self.failure_events.append(
                        (self.step_count, "standing" if is_standing else kind)
                    )
                self._steps_since_failure = -1
        self._steps_since_failure += 1
        self.step_count += 1

    def get_sensor_transforms(self) -> Transforms:
        """Return the static transform of the lidar."""
        link = Link("base_link", "laser", 0, Placement(LASER_POSITION))
        return Transforms(TOPICS.tf_static, True, (link,))

    def read_sensors(self) -> list[Observation]:
        """Return the odometry, the scan, the detections and the state of the failure topic."""
        pose = self.pose
        placement = _make_placement(pose.position, cmath.phase(pose.heading))
        return [
            Odometry(TOPICS.odometry, self.time, placement),
            self._read_lidar(pose),
            Detections(TOPICS.detections[0], self.time, "base_link", self._detect_objects(pose)),
            Contact(TOPICS.failures[0], self._steps_since_failure < _RELEASE_STEP_COUNT),
        ]

    def _apply_drive_force(self, command: Command) -> None:
        """Accelerate towards ``command``, within the traction of the floor."""
        vx, vy, wz = self._data.qvel.tolist()
        target_velocity = command.vx * cmath.exp(1j * self._data.qpos[2])
        acceleration = (target_velocity - complex(vx, vy)) / _CONTROL_TIME_CONSTANT
        limit = _MAX_SLIPPERY_ACCELERATION if self._novelty == "slippery" else _MAX_ACCELERATION
        force = MASS * acceleration * limit / max(abs(acceleration), limit)
        torque = INERTIA * (command.wz - wz) / _CONTROL_TIME_CONSTANT
        self._data.qfrc_applied[:] = force.real, force.imag, torque

    def _move_mocap_bodies(self, duration: float) -> None:
        robot_position = self.pose.position
        for pedestrian in self._pedestrians:
            pedestrian.step(duration, robot_position, RADIUS)
        if self._novelty in ("heater", "plant"):
            self._spawned_positions = [
                position
                for position in self._room.novel_positions
                if position in self._spawned_positions
                or abs(position - robot_position) > _MIN_SPAWN_DISTANCE
            ]
        positions = [pedestrian.position for pedestrian in self._pedestrians]
        for position in self._room.novel_positions:
            positions.append(position if position in self._spawned_positions else _HIDDEN_POSITION)
        self._data.mocap_pos[:, :2] = [(position.real, position.imag) for position in positions]

    def _detect_failure(self) -> FailureKind | None:
        if self._data.ncon:
            touched_geoms = set(self._data.contact.geom.ravel().tolist())
            return "person" if touched_geoms & self._pedestrian_geoms else "still"
        if self._novelty == "heater":
            robot_position = self.pose.position
            min_distance = RADIUS + NOVEL_OBJECT_RADIUS + _HEATER_RANGE
            if any(abs(each - robot_position) < min_distance for each in self._spawned_positions):
                return "heat"
        return None

    def _read_lidar(self, pose: PlanarPose) -> Scan:
        beam_count = len(self._beam_angles)
        position = pose.position + pose.heading * LASER_POSITION[0]
        origin = np.array((position.real, position.imag, LASER_POSITION[2]))
        directions = np.zeros((beam_count, 3))
        planar_directions = pose.heading * np.exp(1j * self._beam_angles)
        directions[:, :2] = planar_directions.view(float).reshape(-1, 2)
        ranges, geoms = np.empty(beam_count), np.empty(beam_count, np.int32)
        mujoco.mj_multiRay(
            self._model, self._data, origin, directions.ravel(),
            _LIDAR_GEOM_GROUPS, True, -1, geoms, ranges, None, beam_count, _RANGE_MAX,
        )  # fmt: skip
        has_echo = (geoms >= 0) & (ranges < _MAX_ECHO_RANGE)
        ranges = np.where(has_echo, ranges + self._rng.normal(0, _SENSOR_NOISE, beam_count), np.inf)
        geometry = -math.pi, math.tau / beam_count, _RANGE_MIN, _RANGE_MAX
        return Scan(TOPICS.scans[0], self.time, "laser", *geometry, ranges.astype(np.float32))

    def _detect_objects(self, pose: PlanarPose) -> tuple[Detection, ...]:
        blocks = [block for block in self._room.blocks if block.kind != "wall"]
        for pedestrian in self._pedestrians:
            blocks.append(Block("person", pedestrian.position, PEDESTRIAN_RADIUS * (1 + 1j)))
        for position in self._spawned_positions:
            blocks.append(Block(self._novelty, position, NOVEL_OBJECT_RADIUS * (1 + 1j)))
        errors = self._rng.normal(0, _SENSOR_NOISE, 2 * len(blocks)).view(complex).tolist()
        robot_yaw = cmath.phase(pose.heading)
        detections = []
        for (kind, centre, half_size, yaw), error in zip(blocks, errors, strict=True):
            offset = centre - pose.position
            if abs(offset) < _DETECTOR_RANGE:
                placement = _make_placement(offset / pose.heading + error, yaw - robot_yaw)
                size = (2 * half_size.real, 2 * half_size.imag, 0.0)
                detections.append(Detection(kind, placement, size))
        return tuple(detections)


def _make_placement(position: complex, yaw: float) -> Placement:
    orientation = (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return Placement((position.real, position.imag, 0.0), orientation)
