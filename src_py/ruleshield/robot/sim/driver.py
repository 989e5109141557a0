"""A controller that knows its pose and its goal, and uses no obstacle sensor."""

import cmath
from collections import deque

import numpy as np

from ruleshield.robot.events import Command
from ruleshield.robot.perception.transforms import PlanarPose
from ruleshield.robot.sim.room import RoomLayout

_MAX_SPEED = 0.6  # m/s
_MAX_TURN_RATE = 1.5  # rad/s
_HEADING_GAIN = 3  # 1/s
_MAX_DRIVING_ERROR = 0.4  # radians off course, beyond which it turns on the spot
_ARRIVAL_DISTANCE = 0.4  # metres
_GOAL_CLEARANCE = 0.7  # metres
_GOAL_TIMEOUT = 400  # steps

_STALL_WINDOW = 5  # steps
_MAX_STALL_TRAVEL = 0.04  # metres in the second half of the window
_ACCELERATION_TOLERANCE = 0.002  # metres by which that may exceed the first half
_REVERSE_COMMAND, _REVERSE_STEP_COUNT = Command(-0.2), 3
_DETOUR_ANGLE_RANGE = (0.7, 1.3)  # radians
_DETOUR_LENGTH_RANGE = (1, 1.6)  # metres


class WaypointDriver:
    """Drives straight at each random goal. When it stalls, it reverses and tries a random detour.

    Its detours keep to one side until the goal changes, so that it gets around obstacles.

    Attributes:
        goal_count: How many goals it has reached.
    """

    def __init__(self, room: RoomLayout, seed: int) -> None:
        self.goal_count = 0
        self._room = room
        self._goal_rng = np.random.default_rng((seed, 1))
        self._detour_rng = np.random.default_rng((seed, 2))
        self._recent_positions: deque[complex] = deque(maxlen=_STALL_WINDOW)
        self._remaining_reverse_steps = 0
        self._detour: complex | None = None
        self._choose_goal()

    def compute_command(self, pose: PlanarPose) -> Command:
        """Return the command for one step, given the true ``pose``."""
        self._remaining_goal_steps -= 1
        has_arrived = abs(self._goal - pose.position) < _ARRIVAL_DISTANCE
        if has_arrived or not self._remaining_goal_steps:
            self.goal_count += has_arrived
            self._choose_goal()
        if self._remaining_reverse_steps:
            self._remaining_reverse_steps -= 1
            return _REVERSE_COMMAND
        if self._detour is not None and abs(self._detour - pose.position) < _ARRIVAL_DISTANCE:
            self._detour = None

        target = self._goal if self._detour is None else self._detour
        heading_error = cmath.phase((target - pose.position) / pose.heading)
        turn_rate = max(min(_HEADING_GAIN * heading_error, _MAX_TURN_RATE), -_MAX_TURN_RATE)
        if abs(heading_error) >= _MAX_DRIVING_ERROR:
            self._recent_positions.clear()
            return Command(wz=turn_rate)
        self._recent_positions.append(pose.position)
        if self._is_stalled():
            self._start_detour(pose)
        return Command(_MAX_SPEED * (1 - abs(heading_error)), wz=turn_rate)

    def _is_stalled(self) -> bool:
        if len(self._recent_positions) < _STALL_WINDOW:
            return False
        first, middle, last = list(self._recent_positions)[:: _STALL_WINDOW // 2]
        earlier_travel, later_travel = abs(middle - first), abs(last - middle)
        return later_travel < min(earlier_travel + _ACCELERATION_TOLERANCE, _MAX_STALL_TRAVEL)

    def _start_detour(self, pose: PlanarPose) -> None:
        self._recent_positions.clear()
        angle = self._detour_side * self._detour_rng.uniform(*_DETOUR_ANGLE_RANGE)
        length = self._detour_rng.uniform(*_DETOUR_LENGTH_RANGE)
        self._detour = pose.position + pose.heading * cmath.rect(length, angle)
        self._remaining_reverse_steps = _REVERSE_STEP_COUNT

    def _choose_goal(self) -> None:
        self._goal = self._room.sample_free_position(self._goal_rng, _GOAL_CLEARANCE)
        self._remaining_goal_steps = _GOAL_TIMEOUT
        self._detour_side, self._detour = self._detour_rng.choice((-1, 1)), None
