"""Pedestrians who cross the robot's path without yielding, but stop before they walk into it."""

import numpy as np

from ruleshield.robot.sim.room import RoomLayout

PEDESTRIAN_RADIUS = 0.2  # metres

_STOP_GAP = 0.2  # metres from the robot at which a pedestrian who walks towards it stops
_PAUSE_DURATION = 1.0  # seconds before walking to a new target
_SPEED_RANGE = (0.3, 0.8)  # m/s
_ARRIVAL_DISTANCE = _WALL_CLEARANCE = 0.05  # metres
_START_CANDIDATE_COUNT = 8
_PATH_SAMPLE_COUNT = 60


class Pedestrian:
    """Walks in straight lines between free positions, starting far from ``robot_position``."""

    def __init__(self, room: RoomLayout, rng: np.random.Generator, robot_position: complex) -> None:
        self._room, self._rng = room, rng
        candidates = [self._sample_position() for _ in range(_START_CANDIDATE_COUNT)]
        self.position = max(candidates, key=lambda position: abs(position - robot_position))
        self._target = self.position
        self._speed = self._remaining_pause = 0.0

    def step(self, duration: float, robot_position: complex, robot_radius: float) -> None:
        """Advance by ``duration`` seconds."""
        to_target, to_robot = self._target - self.position, robot_position - self.position
        is_near_robot = abs(to_robot) < PEDESTRIAN_RADIUS + robot_radius + _STOP_GAP
        is_blocked = is_near_robot and (to_target * to_robot.conjugate()).real > 0
        if self._remaining_pause > 0:
            self._remaining_pause -= duration
        elif abs(to_target) < _ARRIVAL_DISTANCE or is_blocked:
            self._choose_target()
        else:
            self.position += to_target / abs(to_target) * self._speed * duration

    def _choose_target(self) -> None:
        """Head for a random position, as far as the straight line to it is free."""
        self._target = self._sample_position()
        path = np.linspace(self.position, self._target, _PATH_SAMPLE_COUNT)
        is_blocked = self._room.compute_distances(path) < PEDESTRIAN_RADIUS + _WALL_CLEARANCE
        if is_blocked.any():
            self._target = complex(path[max(int(is_blocked.argmax()) - 1, 0)])
        self._speed, self._remaining_pause = self._rng.uniform(*_SPEED_RANGE), _PAUSE_DURATION

    def _sample_position(self) -> complex:
        return self._room.sample_free_position(self._rng, 2 * PEDESTRIAN_RADIUS)
