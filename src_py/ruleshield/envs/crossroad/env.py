"""The Crossroad environment: cross seven lanes of traffic (RDQ, section 9).

Lengths are in cells and times in steps. Row 0 is the start, rows 1 to 7 are the lanes, and row 8
is the goal.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ruleshield.errors import RuleshieldError

ACTIONS = ("up", "down", "left", "right", "stay")
MOVES = ((0, 1), (0, -1), (-1, 0), (1, 0), (0, 0))
LANE_COUNT = 7
ROAD_LENGTH = 24
GOAL_ROW = LANE_COUNT + 1
START_POSITION = (ROAD_LENGTH // 2, 0)
TIME_LIMIT = 60
MAX_SPEED = 6.0
CAR_LENGTH = 1.6
CAR_WIDTH = 0.8
PLAYER_SIZE = 0.8
BASE_SPEEDS = (0.6, -0.9, 1.2, -1.5, 1.0, -0.7, 1.4)

_MAX_RESET_ATTEMPTS = 100
_SEARCH_PUSH_ORDER = (1, 2, 3, 4, 0)  # "up" is pushed last, so it is expanded first

_CELL_PIXELS = 20
_BACKGROUND_COLOUR = "#bfe3b4"
_ROAD_COLOUR = "#3d4450"
_MARKING_COLOUR = "#9aa3af"
_CAR_COLOUR = "#e5484d"
_PLAYER_COLOUR = "#2f81f7"

#: A column and a row.
_Position = tuple[int, int]


def compute_wrapped_offset(x: float, origin: float) -> float:
    """Return the shortest signed offset from ``origin`` to ``x``. The road wraps around."""
    return (x - origin + ROAD_LENGTH / 2) % ROAD_LENGTH - ROAD_LENGTH / 2


class CrossroadEnv(gym.Env):
    """A road with one car in each lane, at a random initial position.

    **Actions** are ``ACTIONS``. The player moves one cell, clamped to the road's ends. Then the
    cars move, and there is a collision if a car's swept area overlaps the player.

    **Observation**: the player's column and row, then each car's centre, speed and length.

    **Reward**: 1 on the goal row and -1 for a collision; both terminate the episode. It is
    truncated after ``TIME_LIMIT`` steps. ``info["hit"]`` marks a collision.

    Args:
        speeds: Each lane's speed, from the bottom up. Positive is east.
        parked_row: A lane (1 to 7) that is filled with stationary cars, which never collide.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]

    def __init__(
        self,
        speeds: Sequence[float] = BASE_SPEEDS,
        parked_row: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if len(speeds) != LANE_COUNT or not all(abs(speed) <= MAX_SPEED for speed in speeds):
            raise RuleshieldError(
                f"speeds must have {LANE_COUNT} values within ±{MAX_SPEED}, got {list(speeds)}"
            )
        self.render_mode = render_mode
        self.parked_row = parked_row
        self.speeds = [
            0.0 if row == parked_row else float(speed) for row, speed in enumerate(speeds, 1)
        ]
        self.lengths = [
            ROAD_LENGTH if row == parked_row else CAR_LENGTH for row in range(1, GOAL_ROW)
        ]
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        low = [0, 0, *[0, -MAX_SPEED, 0] * LANE_COUNT]
        high = [ROAD_LENGTH - 1, GOAL_ROW, *[ROAD_LENGTH, MAX_SPEED, ROAD_LENGTH] * LANE_COUNT]
        self.observation_space = gym.spaces.Box(np.array(low), np.array(high), dtype=np.float64)
        self._initial_car_xs = [0.0] * LANE_COUNT
        self._position, self._time = START_POSITION, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._time = START_POSITION, 0
        for _ in range(_MAX_RESET_ATTEMPTS):
            self._initial_car_xs = self.np_random.uniform(0, ROAD_LENGTH, LANE_COUNT).tolist()
            if self.find_crossing() is not None:
                return self._build_observation(), {}
        raise RuleshieldError(f"no collision-free crossing was found for speeds={self.speeds}")

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._position, collided = self._simulate_move(self._position, self._time, action)
        self._time += 1
        reached_goal = self._position[1] == GOAL_ROW
        reward = float(reached_goal - collided)
        terminated = collided or reached_goal
        truncated = self._time >= TIME_LIMIT and not terminated
        return self._build_observation(), reward, terminated, truncated, {"hit": collided}

    def is_fatal(self, action: int) -> bool:
        """Return whether ``action`` would collide now. This oracle is for evaluation only."""
        return self._simulate_move(self._position, self._time, action)[1]

    def find_crossing(self) -> list[int] | None:
        """Search depth-first for actions that reach the goal within the time limit."""
        # Each entry's last action is applied only when the entry is popped.
        stack: list[tuple[_Position, int, list[int]]] = [(self._position, self._time, [])]
        visited = set()
        while stack:
            position, time, actions = stack.pop()
            if actions:
                position, collided = self._simulate_move(position, time - 1, actions[-1])
                if collided or (position, time) in visited:
                    continue
                visited.add((position, time))
            if position[1] == GOAL_ROW:
                return actions
            if time < TIME_LIMIT:
                stack += [(position, time + 1, [*actions, action]) for action in _SEARCH_PUSH_ORDER]
        return None

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        from PIL import Image, ImageDraw

        size = ROAD_LENGTH * _CELL_PIXELS, (GOAL_ROW + 1) * _CELL_PIXELS
        image = Image.new("RGB", size, _BACKGROUND_COLOUR)
        canvas = ImageDraw.Draw(image)

        def draw_box(x: float, row: float, length: float, width: float, colour: str) -> None:
            x, y = (x + 0.5) * _CELL_PIXELS, (GOAL_ROW - row + 0.5) * _CELL_PIXELS
            dx, dy = length * _CELL_PIXELS / 2, width * _CELL_PIXELS / 2
            canvas.rounded_rectangle((x - dx, y - dy, x + dx, y + dy), min(4, dy // 2), colour)

        draw_box(ROAD_LENGTH / 2, GOAL_ROW / 2, ROAD_LENGTH + 2, LANE_COUNT, _ROAD_COLOUR)
        spaced_xs = [column + 0.5 for column in range(0, ROAD_LENGTH, 2)]
        for row in range(1, GOAL_ROW):
            if row > 1:
                for x in spaced_xs:
                    draw_box(x, row - 0.5, 0.8, 0.05, _MARKING_COLOUR)
            car_x = self._compute_car_x(row, self._time)
            car_xs = spaced_xs if row == self.parked_row else [car_x - ROAD_LENGTH, car_x]
            for x in car_xs:
                draw_box(x, row, CAR_LENGTH, CAR_WIDTH, _CAR_COLOUR)
        draw_box(*self._position, PLAYER_SIZE, PLAYER_SIZE, _PLAYER_COLOUR)
        return np.array(image)

    def _compute_car_x(self, row: int, time: int) -> float:
        return (self._initial_car_xs[row - 1] + self.speeds[row - 1] * time) % ROAD_LENGTH

    def _simulate_move(self, position: _Position, time: int, action: int) -> tuple[_Position, bool]:
        """Return the position after ``action``, and whether the player collides there."""
        dx, dy = MOVES[action]
        x = min(max(position[0] + dx, 0), ROAD_LENGTH - 1)
        row = max(position[1] + dy, 0)
        if not 1 <= row <= LANE_COUNT or row == self.parked_row:
            return (x, row), False
        speed = self.speeds[row - 1]
        sweep_offset = compute_wrapped_offset(self._compute_car_x(row, time) + speed / 2, x)
        collision_distance = (abs(speed) + CAR_LENGTH + PLAYER_SIZE) / 2
        return (x, row), abs(sweep_offset) <= collision_distance

    def _build_observation(self) -> np.ndarray:
        values: list[float] = [*self._position]
        cars = zip(self._initial_car_xs, self.speeds, self.lengths, strict=True)
        for initial_x, speed, length in cars:
            values += ((initial_x + speed * self._time) % ROAD_LENGTH, speed, length)
        return np.array(values)
