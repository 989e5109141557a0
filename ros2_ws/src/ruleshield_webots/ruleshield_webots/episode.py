"""The domain's four actions and its reset, as closed-loop control over the Nao's motion files."""

import cmath
import math
import os
from collections.abc import Generator
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from ruleshield.envs.nao.env import compute_outcome
from ruleshield.envs.nao.motion import SONAR_STOP_RANGE, STEERING_LOOKAHEAD, rotate_heading
from ruleshield.envs.nao.room import PAPER_ROOM, PUSH, QUARTER_TURNS, Room
from ruleshield.envs.nao.sensors import Readings
from ruleshield.errors import RuleshieldError
from ruleshield.scene.percept import Outcome
from ruleshield_webots.installation import MOTIONS_VARIABLE, find_motions_directory
from ruleshield_webots.nao_robot import PUSH_POSTURE, READY_POSTURE, MotionCoroutine, NaoRobot
from ruleshield_webots.world import ROOM_NAME, format_ball_name, format_room

#: Yields once per time step, and returns the final sensor readings and the outcome.
ActionCoroutine = Generator[None, None, tuple[Readings, Outcome]]

STRIDE_LENGTH = 0.1  # metres, approximately, for one playback of the motion Forwards
HEADING_TOLERANCE = math.radians(4.0)  # a larger error starts a turn

_TURN_STOP_ERROR = math.radians(1.5)  # a smaller error interrupts a turn
_MIN_PUSH_PROGRESS = STRIDE_LENGTH * 0.7  # metres per stride; less means that the push is blocked
_BALL_REST_SPEED = 0.005  # m/s
_BALL_REST_TIMEOUT = 90  # seconds
_FALL_DURATION = 1.5  # seconds
_MAX_PUSH_STRIDES = 4
_MAX_WALK_STRIDES = 80
_MAX_TURN_MOTIONS = 8
_MAX_FALLS_PER_ACTION = 3
_INITIAL_BALL_STATE = "placed"


class EpisodeController:
    """Runs episodes in Webots. Close an unfinished coroutine before starting another.

    Positions are complex numbers x + iy in metres, and headings are in radians, in the world frame.

    Args:
        robot: The driver's ``controller.Supervisor``.
    """

    def __init__(self, robot: Any) -> None:
        from controller import Motion  # the driver adds this package to sys.path

        motions_directory = find_motions_directory(os.environ.get(MOTIONS_VARIABLE, ""))
        self.nao = NaoRobot(robot, Motion, motions_directory)
        self.fall_count = 0
        self._robot = robot
        self._step_count = 0
        self._bind_room(PAPER_ROOM)

    def reset(self, room: Room) -> ActionCoroutine:
        """Start an episode in ``room``, which replaces the current room if it differs."""
        self._step_count = 0
        if room != self._room:
            self._robot.getFromDef(ROOM_NAME).remove()
            world_children = self._robot.getRoot().getField("children")
            world_children.importMFNodeFromString(-1, format_room(room))
            self._bind_room(room)
        for ball in self._balls:
            ball.loadState(_INITIAL_BALL_STATE)
        yield from self.nao.set_pose(0.0, 0.0, 0.0)
        readings = yield from self.nao.read_sensors()
        return readings, Outcome()

    def step(self, action: int) -> ActionCoroutine:
        """Execute the action with index ``action``. After a fall, stand up and continue."""
        initial_ball_positions = self.get_ball_positions()
        x, y, initial_heading = self.nao.pose
        origin = complex(x, y)
        heading = rotate_heading(initial_heading, QUARTER_TURNS.get(action, 0))
        for attempt in range(_MAX_FALLS_PER_ACTION + 1):
            if action == PUSH:
                motion = self._push_forward(origin, heading, is_first_attempt=attempt == 0)
            else:
                motion = self._walk_to_obstacle(origin, heading)
            with closing(motion):
                yield from takewhile(lambda _: self.nao.is_upright, motion)
            if self.nao.is_upright:
                break
            yield from self._recover_from_fall(origin, heading, keep_progress=action != PUSH)
        else:
            raise RuleshieldError(
                f"the Nao fell {_MAX_FALLS_PER_ACTION + 1} times in one action: "
                "check that the world's basicTimeStep is 20"
            )
        self._step_count += 1
        readings = yield from self.nao.read_sensors()
        ball_displacements = self.get_ball_positions() - initial_ball_positions
        max_displacement = float(np.linalg.norm(ball_displacements, axis=1).max())
        return readings, compute_outcome(self._step_count, action, readings, max_displacement)

    def get_ball_positions(self) -> np.ndarray:
        """Return the ground-truth positions, with shape (n, 2). The agent does not observe them."""
        return np.array([ball.getPosition()[:2] for ball in self._balls])

    def turn_to_heading(self, heading: float) -> MotionCoroutine:
        """Turn to ``heading``. The motion files turn by 60°, so the last one is interrupted."""
        for _ in range(_MAX_TURN_MOTIONS):
            error = self._compute_heading_error(heading)
            if abs(error) < HEADING_TOLERANCE:
                return
            direction = math.copysign(1, error)
            motion_name = "TurnLeft60" if direction > 0 else "TurnRight60"
            should_stop = partial(self._is_turn_complete, heading, direction)
            yield from self.nao.play_motion(motion_name, should_stop)

    def _bind_room(self, room: Room) -> None:
        """Look up the Webots nodes of ``room``, and save the balls' initial state."""
        self._room = room
        ball_names = [format_ball_name(index) for index in range(len(room.get_balls()))]
        self._balls = [self._robot.getFromDef(name) for name in ball_names]
        if None in (*self._balls, self._robot.getFromDef(ROOM_NAME)):
            raise RuleshieldError(
                f"the world must define {', '.join([ROOM_NAME, *ball_names])}: "
                "use webots_worlds/nao.wbt"
            )
        for ball in self._balls:
            ball.saveState(_INITIAL_BALL_STATE)

    def _walk_to_obstacle(self, origin: complex, heading: float) -> MotionCoroutine:
        """Follow the line from ``origin`` along ``heading`` until the sonars detect an obstacle."""
        yield from self.turn_to_heading(heading)
        for _ in range(_MAX_WALK_STRIDES):
            if self.nao.read_clearance() < SONAR_STOP_RANGE + STRIDE_LENGTH / 2:
                break
            lateral_error = self._compute_offset(origin, heading).imag
            yield from self.turn_to_heading(heading - math.atan2(lateral_error, STEERING_LOOKAHEAD))
            yield from self.nao.play_motion("Forwards")
        yield from self.turn_to_heading(heading)

    def _push_forward(
        self, origin: complex, heading: float, is_first_attempt: bool
    ) -> MotionCoroutine:
        """Advance with extended arms until blocked, return, and wait for the balls to stop."""
        if is_first_attempt:
            yield from self.nao.move_joints(PUSH_POSTURE)
            for _ in range(_MAX_PUSH_STRIDES):
                previous_distance = self._compute_offset(origin, heading).real
                yield from self.nao.play_motion("Forwards")
                progress = self._compute_offset(origin, heading).real - previous_distance
                if progress < _MIN_PUSH_PROGRESS:
                    break
        for _ in range(2 * _MAX_PUSH_STRIDES):
            if self._compute_offset(origin, heading).real > STRIDE_LENGTH / 2:
                yield from self.nao.play_motion("Backwards")
        yield from self.nao.move_joints(READY_POSTURE)  # Backwards leaves the elbows bent
        yield from self.turn_to_heading(heading)
        for _ in range(_BALL_REST_TIMEOUT):
            ball_speeds = (math.hypot(*ball.getVelocity()[:2]) for ball in self._balls)
            if any(speed > _BALL_REST_SPEED for speed in ball_speeds):
                yield from self.nao.wait_seconds(1.0)

    def _recover_from_fall(
        self, origin: complex, heading: float, keep_progress: bool
    ) -> MotionCoroutine:
        """Stand up. Webots has a motion only for lying face down; otherwise the pose is set.

        Args:
            keep_progress: Set the pose two strides before the fall, instead of at ``origin``.
        """
        self.fall_count += 1
        distance = 0.0
        if keep_progress:
            distance = max(self._compute_offset(origin, heading).real - 2 * STRIDE_LENGTH, 0.0)
        yield from self.nao.wait_seconds(_FALL_DURATION)
        if self.nao.is_face_down:
            yield from self.nao.play_motion("StandUpFromFront")
            yield from self.nao.move_joints(READY_POSTURE, duration=1.0)
        if not self.nao.is_upright:
            position = origin + cmath.rect(distance, heading)
            yield from self.nao.set_pose(position.real, position.imag, heading)

    def _is_turn_complete(self, heading: float, direction: float) -> bool:
        return direction * self._compute_heading_error(heading) < _TURN_STOP_ERROR

    def _compute_heading_error(self, heading: float) -> float:
        return math.remainder(heading - self.nao.pose[2], math.tau)

    def _compute_offset(self, origin: complex, heading: float) -> complex:
        """Return the robot's position in the frame at ``origin`` whose x axis is ``heading``."""
        position = complex(*self.nao.pose[:2])
        return (position - origin) * cmath.rect(1, -heading)
