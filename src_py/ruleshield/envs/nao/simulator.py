"""The Nao in MuJoCo: a velocity-controlled planar body with two actuated arms.

The camera and the sonars are simulated by ray casting, so no OpenGL context is required.
"""

import math

import mujoco
import numpy as np

from ruleshield.envs.nao import sensors
from ruleshield.envs.nao.mjcf import ROBOT_GROUP, TIME_STEP, build_mjcf
from ruleshield.envs.nao.motion import SONAR_STOP_RANGE, STEERING_LOOKAHEAD, rotate_heading
from ruleshield.envs.nao.room import PUSH, QUARTER_TURNS, SKY_COLOUR, Room

WALK_SPEED = 0.15  # m/s
PUSH_SPEED = 0.3  # m/s
TURN_SPEED = 0.6  # rad/s
STRIDE_LENGTH = 0.1  # m
PUSH_DISTANCE = 0.4  # m

# Noise, as standard deviations.
TURN_NOISE = math.radians(1.0)
POSE_NOISE = (0.015, 0.015, TURN_NOISE)  # m, m, rad; of the start pose and of odometry
SONAR_NOISE = 0.005  # m
PIXEL_NOISE = 4.0  # of 255

_MAX_STRIDE_COUNT = 80
_STOP_TOLERANCE = 0.02  # m
_STOP_DURATION = 0.2  # s; after each action
_ARM_RAISE_DURATION = 0.4  # s
_BALL_REST_TIMEOUT = 20  # s
_BALL_REST_SPEED = 0.005  # m/s
_MIN_PHYSICS_STEPS = 5  # for each velocity command

_SONAR_LATERAL_OFFSET = 0.0416  # m
_SONAR_HEIGHT = 0.385  # m
_SONAR_YAW = math.radians(25.8)  # outwards
_SONAR_PITCH = math.radians(13.6)  # downwards
_MIN_ECHO_COSINE = math.cos(math.radians(22.5))  # between a ray and the surface normal
_MAX_RAY_LENGTH = 100.0  # m

_LIGHT_DIRECTION = np.array([0.35, 0.25, 0.9])
_AMBIENT_LIGHT = 0.72
_DIFFUSE_LIGHT = 0.28
_OVERVIEW_PITCH = math.radians(64)
_OVERVIEW_DISTANCE = 1.9  # in lengths of the room's longer side
_OVERVIEW_FIELD_OF_VIEW = 0.72  # rad

# Masks over MuJoCo's six geom groups.
_ALL_GROUPS = np.ones(6, np.uint8)
_NON_ROBOT_GROUPS = (np.arange(6) != ROBOT_GROUP).astype(np.uint8)

_ROBOT_JOINT_COUNT = 5  # x, y, heading and two shoulders; the balls' free joints follow
_FREE_JOINT_QPOS_SIZE = 7
_FREE_JOINT_QVEL_SIZE = 6


def _build_rotation(yaw: float, pitch: float = 0.0) -> np.ndarray:
    """Return the 3×3 matrix for ``yaw`` anticlockwise and ``pitch`` downwards, in radians."""
    cos_yaw, sin_yaw = math.cos(yaw), math.sin(yaw)
    cos_pitch, sin_pitch = math.cos(pitch), math.sin(pitch)
    return np.array(
        [
            [cos_yaw * cos_pitch, -sin_yaw, cos_yaw * sin_pitch],
            [sin_yaw * cos_pitch, cos_yaw, sin_yaw * sin_pitch],
            [-sin_pitch, 0.0, cos_pitch],
        ]
    )


def _build_camera_rays(width: int, height: int, field_of_view: float) -> np.ndarray:
    """Return a unit ray for each pixel, in row-major order, of a pinhole camera along +x."""
    up, left = np.mgrid[(height - 1) / 2 : -height / 2 : -1, (width - 1) / 2 : -width / 2 : -1]
    focal_length = width / 2 / math.tan(field_of_view / 2)
    rays = np.stack([np.full_like(up, focal_length), left, up], -1)
    return (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).reshape(-1, 3)


def _build_sonar_rays() -> np.ndarray:
    """Return unit rays that sample a sonar's cone along +x: its axis and two rings."""
    rings = (0.0, 1), (sensors.SONAR_APERTURE / 4, 6), (sensors.SONAR_APERTURE / 2, 18)
    angles = [
        (polar_angle, math.tau * index / ray_count)
        for polar_angle, ray_count in rings
        for index in range(ray_count)
    ]
    polar, azimuth = np.array(angles).T
    radius = np.sin(polar)
    return np.stack([np.cos(polar), radius * np.cos(azimuth), radius * np.sin(azimuth)], -1)


# Each sensor is an origin and its rays, in the robot frame.
_CAMERA = (
    np.array([sensors.CAMERA_FORWARD_OFFSET, 0.0, sensors.CAMERA_HEIGHT]),
    _build_camera_rays(sensors.IMAGE_WIDTH, sensors.IMAGE_HEIGHT, sensors.FIELD_OF_VIEW)
    @ _build_rotation(0.0, sensors.CAMERA_TILT).T,
)
_SONARS = [
    (
        np.array([sensors.SONAR_FORWARD_OFFSET, side * _SONAR_LATERAL_OFFSET, _SONAR_HEIGHT]),
        _build_sonar_rays() @ _build_rotation(side * _SONAR_YAW, _SONAR_PITCH).T,
    )
    for side in (1, -1)
]


class SimulatedNao:
    """The robot and ``room`` in MuJoCo. Each action runs to completion in simulated time."""

    def __init__(self, room: Room) -> None:
        self._model = mujoco.MjModel.from_xml_string(build_mjcf(room))
        self._data = mujoco.MjData(self._model)
        self._box_positions = np.array([(box.x, box.y) for box in room.get_boxes()])

    def reset(self, rng: np.random.Generator) -> None:
        """Restore the initial state. All noise until the next reset is drawn from ``rng``."""
        self._rng = rng
        mujoco.mj_resetData(self._model, self._data)
        self._data.qpos[:3] = rng.normal(0.0, POSE_NOISE)
        mujoco.mj_forward(self._model, self._data)

    def execute_action(self, action: int) -> None:
        """Execute ``action``, an index into ``ACTIONS``, and stop."""
        if action == PUSH:
            self._push_forward()
        else:
            self._rotate_body(QUARTER_TURNS[action])
            self._walk_forward()
        self._hold_pose(_STOP_DURATION)

    def read_sensors(self) -> sensors.Readings:
        """Return noisy camera, sonar and odometry readings."""
        pixels = self._render_pixels(*self._transform_to_world(*_CAMERA), _NON_ROBOT_GROUPS)
        noisy_pixels = np.clip(pixels + self._rng.normal(0.0, PIXEL_NOISE, pixels.shape), 0, 255)
        x, y, heading = self._read_odometry()
        return {
            "camera": noisy_pixels.astype(np.uint8).reshape(
                sensors.IMAGE_HEIGHT, sensors.IMAGE_WIDTH, 3
            ),
            "sonar": self._read_sonars(),
            "odometry": np.array([x, y, math.remainder(heading, math.tau)]),
        }

    def get_ball_positions(self) -> np.ndarray:
        """Return each ball's ground-truth (x, y) in metres. Agents must not observe these."""
        ball_poses = self._data.qpos[_ROBOT_JOINT_COUNT:].reshape(-1, _FREE_JOINT_QPOS_SIZE)
        return ball_poses[:, :2].copy()

    def render_overview(self, width: int = 400, height: int = 300) -> np.ndarray:
        """Return an overhead RGB image of the room, with shape ``(height, width, 3)``."""
        low, high = self._box_positions.min(axis=0), self._box_positions.max(axis=0)
        extent = high - low
        is_longer_in_x = np.argmax(extent) == 0
        rotation = _build_rotation(math.pi / 2 * is_longer_in_x, _OVERVIEW_PITCH)
        centre = np.array([*(low + high) / 2, 0.0])
        origin = centre - rotation[:, 0] * _OVERVIEW_DISTANCE * max(extent)
        rays = _build_camera_rays(width, height, _OVERVIEW_FIELD_OF_VIEW) @ rotation.T
        pixels = self._render_pixels(origin, rays, _ALL_GROUPS)
        return pixels.astype(np.uint8).reshape(height, width, 3)

    def _rotate_body(self, quarter_turns: int) -> None:
        heading = self._data.qpos[2]
        angle = self._rng.normal(rotate_heading(heading, quarter_turns), TURN_NOISE) - heading
        self._move_body(np.array([0.0, 0.0, angle]), abs(angle) / TURN_SPEED)

    def _walk_forward(self) -> None:
        """Follow a wall-aligned line by odometry until the sonar range reaches the stop range."""
        start_pose = self._data.qpos[:3].copy()
        forward, left, _ = _build_rotation(rotate_heading(start_pose[2], 0)).T
        for _ in range(_MAX_STRIDE_COUNT):
            remaining_distance = self._read_sonars().min() - SONAR_STOP_RANGE
            if remaining_distance < _STOP_TOLERANCE:
                return
            cross_track_error = (self._read_odometry() - start_pose) @ left
            heading_error = _build_rotation(self._data.qpos[2])[:, 0] @ left
            direction = forward + left * (heading_error - cross_track_error / STEERING_LOOKAHEAD)
            stride = min(remaining_distance, STRIDE_LENGTH)
            self._move_body(stride * direction, stride / WALK_SPEED)

    def _push_forward(self) -> None:
        """Step forward with raised arms, step back, and wait until the balls are at rest."""
        start_pose = self._data.qpos[:3].copy()
        self._data.ctrl[3:] = -math.pi / 2
        self._hold_pose(_ARM_RAISE_DURATION)
        forward = _build_rotation(start_pose[2])[:, 0]
        self._move_body(forward * PUSH_DISTANCE, PUSH_DISTANCE / PUSH_SPEED)
        self._data.ctrl[3:] = 0.0
        return_offset = start_pose - self._data.qpos[:3]
        self._move_body(return_offset, math.hypot(*return_offset[:2]) / WALK_SPEED)
        for _ in range(_BALL_REST_TIMEOUT):
            velocities = self._data.qvel[_ROBOT_JOINT_COUNT:].reshape(-1, _FREE_JOINT_QVEL_SIZE)
            if abs(velocities[:, :2]).max() > _BALL_REST_SPEED:
                self._hold_pose(1.0)

    def _hold_pose(self, duration: float) -> None:
        self._move_body(np.zeros(3), duration)

    def _move_body(self, pose_change: np.ndarray, duration: float) -> None:
        """Command the velocity that gives ``pose_change`` (m, m, rad) in ``duration`` seconds."""
        step_count = max(round(duration / TIME_STEP), _MIN_PHYSICS_STEPS)
        self._data.ctrl[:3] = pose_change / (step_count * TIME_STEP)
        mujoco.mj_step(self._model, self._data, nstep=step_count)

    def _read_odometry(self) -> np.ndarray:
        return self._rng.normal(self._data.qpos[:3], POSE_NOISE)

    def _read_sonars(self) -> np.ndarray:
        """Return the noisy left and right ranges, in metres."""
        ranges = []
        for sonar in _SONARS:
            origin, rays = self._transform_to_world(*sonar)
            geom_ids, distances, normals = self._cast_rays(origin, rays, _NON_ROBOT_GROUPS)
            has_echo = (geom_ids >= 0) & ((normals * rays).sum(axis=1) <= -_MIN_ECHO_COSINE)
            ranges.append(distances[has_echo].min(initial=math.inf))
        noisy_ranges = np.add(ranges, self._rng.normal(0.0, SONAR_NOISE, 2))
        return np.clip(noisy_ranges, sensors.SONAR_MIN_RANGE, sensors.SONAR_MAX_RANGE)

    def _transform_to_world(
        self, origin: np.ndarray, rays: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Transform ``origin`` and ``rays`` from the robot frame to the world frame."""
        x, y, heading = self._data.qpos[:3]
        rotation = _build_rotation(heading)
        return rotation @ origin + (x, y, 0.0), rays @ rotation.T

    def _render_pixels(
        self, origin: np.ndarray, rays: np.ndarray, group_mask: np.ndarray
    ) -> np.ndarray:
        """Return the shaded RGB value of each ray, from 0 to 255."""
        geom_ids, _, normals = self._cast_rays(origin, rays, group_mask)
        brightness = _AMBIENT_LIGHT + _DIFFUSE_LIGHT * normals @ _LIGHT_DIRECTION
        colours = self._model.geom_rgba[geom_ids, :3] * brightness[:, None]
        return 255 * np.where(geom_ids[:, None] >= 0, colours, SKY_COLOUR)

    def _cast_rays(
        self, origin: np.ndarray, rays: np.ndarray, group_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each ray's geom id (-1 for a miss), distance and surface normal."""
        ray_count = len(rays)
        geom_ids = np.empty(ray_count, np.int32)
        distances = np.empty(ray_count)
        normals = np.empty(3 * ray_count)
        mujoco.mj_multiRay(
            self._model,
            self._data,
            origin,
            rays.ravel(),
            group_mask,
            True,  # include static geoms
            -1,  # exclude no body
            geom_ids,
            distances,
            normals,
            ray_count,
            _MAX_RAY_LENGTH,
        )
        return geom_ids, distances, normals.reshape(ray_count, 3)
