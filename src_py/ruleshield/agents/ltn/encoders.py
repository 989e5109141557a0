"""Encoders of a percept and its maps as a Q-network input, each with its matching network."""

import numpy as np
import torch
from torch import nn

from ruleshield.agents.dqn.q_function import MultilayerPerceptron, build_mlp
from ruleshield.agents.ltn.formulas import TRUTH_THRESHOLD
from ruleshield.agents.ltn.grid import NEIGHBOUR_COUNT, Grid
from ruleshield.agents.ltn.q_network import UINT8_MAX, TwoStreamNetwork
from ruleshield.scene.percept import Percept

#: The columns of ``goto`` and ``avoid`` in the derived maps.
GOTO_COLUMN, AVOID_COLUMN = 0, 1

_VIEW_RADIUS = 1  # cells
_VIEW_WIDTH = 2 * _VIEW_RADIUS + 1


class ConcatEncoder:
    """The paper's input: the flattened observation, followed by the maps.

    Args:
        sample_observation: Gives the shape and dtype. A uint8 image of the board, of shape
            (channels, height, width), is reordered into one patch per cell.
        map_count: The number of maps.
        grid: The cells of the maps.
    """

    def __init__(self, sample_observation: np.ndarray, map_count: int, grid: Grid) -> None:
        self._map_count = map_count
        self._grid = grid
        self._observation_size = sample_observation.size
        self._scale = 1 / UINT8_MAX if sample_observation.dtype == np.uint8 else 1.0

        is_image = _is_board_image(sample_observation, grid)
        channel_count = len(sample_observation)
        cell_width = sample_observation.shape[-1] // grid.columns
        # The image's axes as (channel, row, y in the cell, column, x in the cell).
        self._tiled_shape = (channel_count, grid.rows, -1, grid.columns, cell_width)
        self._patch_shape: tuple[int, ...] = (self._observation_size,)
        if is_image:
            self._patch_shape = (channel_count, sample_observation[0].size // grid.cell_count)

        input_size = self._observation_size + map_count * grid.cell_count
        self.sample_input = np.zeros(input_size, np.uint8 if is_image else np.float32)

    def __call__(self, percept: Percept, maps: np.ndarray) -> np.ndarray:
        """Encode ``percept.features`` and ``maps``, of shape (cells, map_count), as a vector."""
        encoded = np.empty_like(self.sample_input)
        observation = encoded[: self._observation_size]
        if encoded.dtype == np.uint8:
            patches = percept.features.reshape(self._tiled_shape).transpose(1, 3, 0, 2, 4)
            observation.reshape(patches.shape)[:] = patches
        else:
            observation[:] = percept.features.ravel()
            observation *= self._scale
        encoded[self._observation_size :] = maps.ravel() * UINT8_MAX
        return encoded

    def build_network(
        self, hidden_sizes: tuple[int, ...], action_count: int, seed: int
    ) -> nn.Module:
        """Return a ``TwoStreamNetwork`` for this input, with weights drawn from ``seed``."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return TwoStreamNetwork(
                self._patch_shape, self._map_count, self._grid, hidden_sizes, action_count
            )


class EgocentricEncoder:
    """An input that is invariant to colours and scenarios: the derived maps around the agent.

    It has the 3 × 3 cells around the agent, the directions in which a shortest path to a ``goto``
    cell begins, and the inverse of that path's length.

    Args:
        sample_observation: If it is a vector, it is included, as it may have state that no map has.
        map_count: The number of maps.
        grid: The cells of the maps.
    """

    def __init__(self, sample_observation: np.ndarray, map_count: int, grid: Grid) -> None:
        self._grid = grid
        self._vector_size = sample_observation.size if sample_observation.ndim == 1 else 0
        padding = 2 * _VIEW_RADIUS
        self._padded_maps = np.zeros((grid.rows + padding, grid.columns + padding, map_count), bool)
        view_size = _VIEW_WIDTH**2 * map_count
        path_size = NEIGHBOUR_COUNT + 1
        self.sample_input = np.zeros(self._vector_size + view_size + path_size, np.float32)

    def __call__(self, percept: Percept, maps: np.ndarray) -> np.ndarray:
        """Encode ``percept`` and the derived ``maps``, of shape (cells, map_count), as a vector."""
        grid = self._grid
        masks = maps > TRUTH_THRESHOLD
        row, column = grid.locate_agent(percept.scene)
        interior = slice(_VIEW_RADIUS, -_VIEW_RADIUS)
        self._padded_maps[interior, interior] = masks.reshape(grid.rows, grid.columns, -1)
        view = self._padded_maps[row : row + _VIEW_WIDTH, column : column + _VIEW_WIDTH]
        directions, path_length = grid.find_shortest_paths(
            row * grid.columns + column, masks[:, GOTO_COLUMN], masks[:, AVOID_COLUMN]
        )
        inverse_length = any(directions) / path_length
        vector = percept.features.flat[: self._vector_size]
        blocks = vector, view.ravel(), directions, [inverse_length]
        return np.concatenate(blocks, dtype=np.float32)

    def build_network(
        self, hidden_sizes: tuple[int, ...], action_count: int, seed: int
    ) -> MultilayerPerceptron:
        """Return a multilayer perceptron for this input, with weights drawn from ``seed``."""
        return build_mlp(len(self.sample_input), hidden_sizes, action_count, seed)


def _is_board_image(observation: np.ndarray, grid: Grid) -> bool:
    """Return whether ``observation`` is a uint8 image that divides evenly into the cells."""
    if not grid.is_board or observation.ndim != 3 or observation.dtype != np.uint8:
        return False
    _, height, width = observation.shape
    return height % grid.rows == 0 and width % grid.columns == 0
