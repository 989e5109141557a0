"""Encode a scene as an egocentric policy input, independent of Mario's position in the level."""

from heapq import nlargest
from math import hypot

import numpy as np
from numba import njit

from ruleshield.envs.mario.trajectory_prediction import CLEAR, MOOT
from ruleshield.scene.objects import Scene

_GROUND_LAYER, _ENEMY_LAYER, _PIT_LAYER = range(3)
_LAYER_BY_KIND = {"block": _GROUND_LAYER, "lift": _GROUND_LAYER, "pit": _PIT_LAYER}
_UNSTOMPABLE_KINDS = ("piranha", "firebar", "flame", "bowser")

# The cell edges of the occupancy grid, in tiles from Mario's feet.
_X_EDGES = np.array([-2.0, -0.5, 0.5, 1.25, 2.0, 3.0, 4.0, 5.5, 7.5])
_Y_EDGES = np.array([-7.0, -3.0, -1.0, 0.0, 1.0, 2.0, 3.0, 5.0])
_GRID_ROWS, _GRID_COLUMNS = len(_Y_EDGES) - 1, len(_X_EDGES) - 1
_ENEMY_HALF_SIZE = 0.5  # tiles; every enemy is rasterised at this size

_STOP_SPEED = 0.05  # tiles per step
_MAX_SPRITE_DISTANCE = 7.0  # tiles, from the point one tile ahead of Mario's feet
_SPRITE_COUNT = 2
_SPRITE_PADDING = [(0.0,) * 7] * _SPRITE_COUNT


def encode_scene(scene: Scene) -> np.ndarray:
    """Encode ``scene`` as Mario's state, the two nearest enemies or lifts, and occupancy grids."""
    vx, vy, grounded, jump_held, *outcomes = scene.own
    values = [2 * vx, vy, grounded, jump_held, grounded * jump_held, abs(vx) < _STOP_SPEED]
    # A thermometer code of each manoeuvre's outcome.
    values += [
        outcome <= threshold or outcome == MOOT
        for outcome in outcomes
        for threshold in range(CLEAR)
    ]

    boxes: list[float] = []
    sprites = list(_SPRITE_PADDING)
    for kind, x, y, half_width, half_height, relative_vx, relative_vy in scene.objects:
        if kind == "powerup":
            continue
        y += scene.half_height  # measured from Mario's feet
        boxes += _LAYER_BY_KIND.get(kind, _ENEMY_LAYER), x, y, half_width, half_height
        if kind in ("block", "pit"):
            continue
        proximity = 1 - hypot(x - 1, y) / _MAX_SPRITE_DISTANCE
        if proximity > 0:
            velocity = 4 * (relative_vx + vx), 4 * (relative_vy + vy)
            flags = kind == "lift", kind in _UNSTOMPABLE_KINDS
            sprites.append((proximity, x / 4, y / 4, *velocity, *flags))
    for sprite_values in nlargest(_SPRITE_COUNT, sprites):
        values += sprite_values

    features = np.zeros(len(values) + (2 * _GRID_ROWS + 1) * _GRID_COLUMNS, dtype=np.float32)
    features[: len(values)] = values
    grid = features[len(values) :].reshape(-1, _GRID_COLUMNS)
    _rasterise_boxes(np.array(boxes, dtype=np.float64).reshape(-1, 5), grid)
    return features


@njit(cache=True)
def _rasterise_boxes(boxes: np.ndarray, grid: np.ndarray) -> None:
    """Add ``boxes`` to ``grid``: the ground rows, then the enemy rows, then one row of pits."""
    for layer, x, y, half_width, half_height in boxes:
        if layer == _ENEMY_LAYER:
            half_width = half_height = _ENEMY_HALF_SIZE
        for column in range(_GRID_COLUMNS):
            x_overlap = _compute_overlap(_X_EDGES, column, x, half_width)
            x_fraction = x_overlap / (_X_EDGES[column + 1] - _X_EDGES[column])
            if layer == _PIT_LAYER:
                grid[-1, column] += x_fraction
            for row in range(_GRID_ROWS):
                y_overlap = _compute_overlap(_Y_EDGES, row, y, half_height)
                if layer == _GROUND_LAYER:
                    cell_height = _Y_EDGES[row + 1] - _Y_EDGES[row]
                    grid[row, column] += x_fraction * y_overlap / cell_height
                elif layer == _ENEMY_LAYER:
                    occupancy = grid[_GRID_ROWS + row, column] + x_overlap * y_overlap
                    grid[_GRID_ROWS + row, column] = min(occupancy, 1.0)


@njit(cache=True)
def _compute_overlap(edges: np.ndarray, index: int, centre: float, half_size: float) -> float:
    """Return the length of the intersection of cell ``index`` with an interval."""
    start = max(edges[index], centre - half_size)
    end = min(edges[index + 1], centre + half_size)
    return max(end - start, 0.0)
