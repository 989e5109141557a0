"""The Nao's sensors and motions. Operations that take time are coroutines of time steps."""

import math
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ruleshield.envs.nao import sensors
from ruleshield.errors import RuleshieldError
from ruleshield_webots.installation import MOTION_NAMES, make_missing_motion_error
from ruleshield_webots.world import FRONT_SENSOR_NAME, STANDING_HEIGHT

#: Yields once per Webots time step.
MotionCoroutine = Generator[None, None, None]

# Postures map joint names to angles in radians.
_LEG_ANGLES = {
    "HipYawPitch": 0.0,
    "HipRoll": 0.0,
    "HipPitch": -0.52,
    "KneePitch": 1.05,
    "AnklePitch": -0.52,
    "AnkleRoll": 0.0,
}
_ARM_ANGLES = {"ShoulderPitch": 1.57, "ShoulderRoll": 0.0, "ElbowYaw": 0.0, "ElbowRoll": 0.0}
_LEG_POSTURE = {side + joint: angle for side in "LR" for joint, angle in _LEG_ANGLES.items()}
_ARM_POSTURE = {side + joint: angle for side in "LR" for joint, angle in _ARM_ANGLES.items()}

#: The posture in which the walking motions start.
READY_POSTURE = {**_LEG_POSTURE, **_ARM_POSTURE, "HeadYaw": 0.0, "HeadPitch": 0.0}
PUSH_POSTURE = {"LShoulderPitch": 0.2, "RShoulderPitch": 0.2}

_DISTANCE_SENSOR_NAMES = ("Sonar/Left", "Sonar/Right", FRONT_SENSOR_NAME)
# A push tilts the torso by less than 25°, and leaning on a box after a fall by more.
_MIN_UPRIGHT_COSINE = math.cos(math.radians(25))
_MIN_FACE_DOWN_SINE = math.sin(math.radians(70))
_CAMERA_WARMUP_STEPS = 3
_MOTION_TIMEOUT_MARGIN = 0.2  # seconds
_STABILIZATION_DURATION = 0.4  # seconds
_INITIAL_STATE = "start"
_WORLD_HINT = "use webots_worlds/nao.wbt"


class NaoRobot:
    """Access to the Nao's devices in Webots.

    Args:
        robot: The driver's ``controller.Supervisor``.
        load_motion: The class ``controller.Motion``.
        motions_directory: The directory of the Nao's ``.motion`` files.
    """

    def __init__(
        self, robot: Any, load_motion: Callable[[str], Any], motions_directory: Path
    ) -> None:
        if not robot.getSupervisor():
            raise RuleshieldError(f"resetting the Nao requires 'supervisor TRUE': {_WORLD_HINT}")
        self._robot = robot
        self._node = robot.getSelf()
        self._time_step_ms = int(robot.getBasicTimeStep())
        self._motors = {name: self._get_device(name) for name in READY_POSTURE}
        self._joint_sensors = {name: self._get_device(f"{name}S") for name in READY_POSTURE}
        self._distance_sensors = [self._get_device(name) for name in _DISTANCE_SENSOR_NAMES]
        self._camera = self._get_device("CameraTop")
        width, height = self._camera.getWidth(), self._camera.getHeight()
        if (width, height) != (sensors.IMAGE_WIDTH, sensors.IMAGE_HEIGHT):
            raise RuleshieldError(
                f"CameraTop must have {sensors.IMAGE_WIDTH}x{sensors.IMAGE_HEIGHT} pixels, "
                f"got {width}x{height}: {_WORLD_HINT}"
            )
        for sensor in (*self._joint_sensors.values(), *self._distance_sensors):
            sensor.enable(self._time_step_ms)

        self._motions = {
            name: load_motion(str(motions_directory / f"{name}.motion")) for name in MOTION_NAMES
        }
        for name, motion in self._motions.items():
            if motion.getDuration() <= 0:  # isValid() is true even for a missing file
                raise make_missing_motion_error(motions_directory, name)
        self._node.saveState(_INITIAL_STATE)

    @property
    def pose(self) -> np.ndarray:
        """World x, y (m) and heading (rad), from the supervisor: the Nao's IMU has no yaw."""
        x, y, _ = self._node.getPosition()
        rotation = self._node.getOrientation()  # 3x3, row-major
        return np.array([x, y, math.atan2(rotation[3], rotation[0])])

    @property
    def is_upright(self) -> bool:
        up_axis_z = self._node.getOrientation()[8]
        return up_axis_z > _MIN_UPRIGHT_COSINE

    @property
    def is_face_down(self) -> bool:
        forward_axis_z = self._node.getOrientation()[6]
        return forward_axis_z < -_MIN_FACE_DOWN_SINE

    def read_sonars(self) -> np.ndarray:
        """Return the left and right range in metres, each limited by the front sensor's."""
        ranges = [sensor.getValue() for sensor in self._distance_sensors]
        if not np.isfinite(ranges).all():
            raise RuleshieldError(
                f"sonar ranges must be finite, got {ranges}: {_WORLD_HINT} and the package's URDF"
            )
        *side_ranges, front_range = ranges
        return np.clip(
            np.minimum(side_ranges, front_range), sensors.SONAR_MIN_RANGE, sensors.SONAR_MAX_RANGE
        )

    def read_clearance(self) -> float:
        """Return the larger sonar range in metres. The smaller may be of a box beside the path."""
        return float(self.read_sonars().max())

    def read_sensors(self) -> Generator[None, None, sensors.Readings]:
        """Return all readings. Rendering is slow, so the camera is enabled only for this call."""
        self._camera.enable(self._time_step_ms)
        yield from self.wait_seconds(_CAMERA_WARMUP_STEPS * self._time_step_ms / 1000)
        try:
            pixels = np.frombuffer(self._camera.getImage(), np.uint8)
            bgra_image = pixels.reshape(sensors.IMAGE_HEIGHT, sensors.IMAGE_WIDTH, 4)
            rgb_image = bgra_image[..., 2::-1]
        except ValueError:  # ctypes raises it for a null image pointer
            rgb_image = np.zeros(0, np.uint8)
        self._camera.disable()
        if not rgb_image.any():
            raise RuleshieldError(
                "the image of CameraTop is missing or black. Webots requires OpenGL 3.3; "
                "without a display, set WEBOTS_OFFSCREEN=1"
            )
        return {"camera": rgb_image.copy(), "sonar": self.read_sonars(), "odometry": self.pose}

    def wait_seconds(self, duration: float) -> MotionCoroutine:
        """Yield for ``duration`` seconds of simulated time."""
        for _ in range(self._count_time_steps(duration)):
            yield

    def move_joints(self, posture: Mapping[str, float], duration: float = 0.6) -> MotionCoroutine:
        """Interpolate the joints linearly to ``posture``, in radians, over ``duration`` seconds."""
        yield  # a sensor has no reading in its first period
        start_angles = {name: self._joint_sensors[name].getValue() for name in posture}
        fractions = np.linspace(0, 1, self._count_time_steps(duration) + 1)[1:]
        for fraction in fractions.tolist():
            for name, target_angle in posture.items():
                start_angle = start_angles[name]
                self._motors[name].setPosition(
                    start_angle + (target_angle - start_angle) * fraction
                )
            yield

    def play_motion(
        self, name: str, should_stop: Callable[[], bool] = lambda: False
    ) -> MotionCoroutine:
        """Play the motion file ``name``. If ``should_stop`` interrupts it, reset the legs."""
        motion = self._motions[name]
        motion.setTime(0)  # play() does not rewind a motion that was stopped
        motion.play()
        try:
            for _ in self.wait_seconds(motion.getDuration() / 1000 + _MOTION_TIMEOUT_MARGIN):
                yield
                if motion.isOver() or should_stop():
                    break
            is_complete = motion.isOver()
        finally:
            motion.stop()
        if not is_complete:
            yield from self.move_joints(_LEG_POSTURE)

    def set_pose(self, x: float, y: float, heading: float) -> MotionCoroutine:
        """Teleport the robot to ``x``, ``y`` (m) and ``heading`` (rad), standing and at rest.

        Unlike a simulation reset, this does not change the clock.
        """
        self._node.loadState(_INITIAL_STATE)
        for motor in self._motors.values():
            motor.setPosition(0.0)
        yield
        self._node.getField("translation").setSFVec3f([float(x), float(y), STANDING_HEIGHT])
        self._node.getField("rotation").setSFRotation([0.0, 0.0, 1.0, float(heading)])
        self._node.resetPhysics()
        yield from self.move_joints(READY_POSTURE, duration=1.0)
        yield from self.wait_seconds(_STABILIZATION_DURATION)

    def _count_time_steps(self, duration: float) -> int:
        return math.ceil(duration * 1000 / self._time_step_ms)

    def _get_device(self, name: str) -> Any:
        device = self._robot.getDevice(name)
        if device is None:
            raise RuleshieldError(f"the robot has no device '{name}': {_WORLD_HINT}")
        return device
