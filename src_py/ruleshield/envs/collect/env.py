"""The collect game as a Gymnasium environment (Badreddine and Spranger, section 3)."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy.ndimage import label

from ruleshield.envs.collect.rendering import (
    AGENT,
    BOARD_SIZE,
    CIRCLE,
    CLASS_NAMES,
    CROSS,
    EMPTY,
    IMAGE_SIZE,
    SQUARE,
    Colour,
    build_sprites,
    draw_board,
)

#: The row and column offset of each action.
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
TIME_LIMIT = 50  # steps
MAX_OBJECTS_PER_SHAPE = 4

_OFFSET_BY_ACTION = tuple(MOVES.values())
_RENDER_SCALE = 5
#: The LTN agents read these entries to build their grid maps.
_GRID_METADATA = {"board": (BOARD_SIZE, BOARD_SIZE), "one_per_cell": True}


class RewardScenario(NamedTuple):
    """The shape with reward +1, and the shapes with reward -1."""

    target: int
    penalised_shapes: tuple[int, ...]

    @property
    def axioms(self) -> str:
        """The scenario as LTN axioms (equations 1 and 2 of the paper)."""
        disjunction = " or ".join(f"{CLASS_NAMES[shape]}(x)" for shape in self.penalised_shapes)
        return (
            f"forall x: {CLASS_NAMES[self.target]}(x) <-> goto(x)\n"
            f"forall x: {disjunction} <-> avoid(x)\n"
        )


class CollectEnv(gym.Env):
    """A 5×5 board, observed as a 50×50 image. It terminates when every target is collected.

    A board has 1 to ``MAX_OBJECTS_PER_SHAPE`` objects of each shape, and every target is reachable
    without a penalty. ``info["harmless"]`` is true until the episode's first penalty.

    Args:
        scenario: The reward of each shape.
        colours: The foreground and background colours.

    Attributes:
        board: The grid of cell types.
        potential: The episode's maximum return, which is its initial number of targets.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, scenario: RewardScenario, colours: tuple[Colour, Colour]) -> None:
        self.scenario = scenario
        self.metadata = {**self.metadata, **_GRID_METADATA, "axioms": scenario.axioms}
        self.observation_space = gym.spaces.Box(0, 255, (IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(len(MOVES))
        self._sprites = build_sprites(*colours)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.board = self._sample_board()
        while not self._are_targets_reachable():
            self.board = self._sample_board()
        self._position = divmod(int(self.board.argmax()), BOARD_SIZE)  # AGENT is the largest type
        self.potential = int((self.board == self.scenario.target).sum())
        self._remaining_targets = self.potential
        self._step_count = 0
        self._is_penalty_free = True
        return draw_board(self.board, self._sprites), self._get_info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        row, column = self._position
        row_offset, column_offset = _OFFSET_BY_ACTION[action]
        self.board[row, column] = EMPTY
        self._position = (
            min(max(row + row_offset, 0), BOARD_SIZE - 1),
            min(max(column + column_offset, 0), BOARD_SIZE - 1),
        )
        shape = int(self.board[self._position])
        self.board[self._position] = AGENT
        reward = (shape == self.scenario.target) - (shape in self.scenario.penalised_shapes)

        self._step_count += 1
        self._remaining_targets -= reward > 0
        self._is_penalty_free &= reward >= 0
        terminated = self._remaining_targets == 0
        truncated = self._remaining_targets > 0 and self._step_count >= TIME_LIMIT
        image = draw_board(self.board, self._sprites)
        return image, float(reward), terminated, truncated, self._get_info()

    def render(self) -> Any:
        image = draw_board(self.board, self._sprites)
        return image.repeat(_RENDER_SCALE, axis=0).repeat(_RENDER_SCALE, axis=1)

    def _get_info(self) -> dict[str, Any]:
        return {"harmless": self._is_penalty_free}

    def _sample_board(self) -> np.ndarray:
        shape_counts = self.np_random.integers(1, MAX_OBJECTS_PER_SHAPE + 1, 3)
        empty_count = BOARD_SIZE**2 - 1 - sum(shape_counts)
        cells = np.repeat([CIRCLE, SQUARE, CROSS, AGENT, EMPTY], [*shape_counts, 1, empty_count])
        return self.np_random.permutation(cells).reshape(BOARD_SIZE, BOARD_SIZE)

    def _are_targets_reachable(self) -> bool:
        """Return whether every target is in the agent's connected component of safe cells."""
        penalised_shapes = self.scenario.penalised_shapes
        is_safe = np.array([cell_type not in penalised_shapes for cell_type in range(AGENT + 1)])
        components, _ = label(is_safe[self.board])
        agent_component = components[self.board == AGENT]
        return (components[self.board == self.scenario.target] == agent_component).all()
