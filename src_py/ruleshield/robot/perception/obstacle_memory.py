"""Obstacle points that persist until a ray passes through them."""

from typing import NamedTuple

import numpy as np

_MAX_REMEMBERED = 2048  # points, above which the memory is compacted to half as many
_CELL_SIZE = 0.02  # metres


class Obstacles(NamedTuple):
    """Vertical segments that a sensor has hit. Each array has shape ``(count,)``.

    Attributes:
        points: Complex positions in the base frame, in metres.
        bottoms: Height of the lower end of each segment in the base frame, in metres.
        tops: Height of the upper end.
        stamps: Time of the reading that gave each, in nanoseconds.
    """

    points: np.ndarray
    bottoms: np.ndarray
    tops: np.ndarray
    stamps: np.ndarray

    def select(self, selection: np.ndarray | slice) -> "Obstacles":
        """Return the obstacles at ``selection``: a mask, indices or a slice."""
        return Obstacles(*[column[selection] for column in self])

    def extend(self, other: "Obstacles") -> "Obstacles":
        """Return these obstacles, followed by ``other``."""
        if not len(other.points):
            return self
        return Obstacles(*map(np.concatenate, zip(self, other, strict=True)))


NO_OBSTACLES = Obstacles(np.empty(0, complex), np.empty(0), np.empty(0), np.empty(0, np.int64))


def compact_obstacles(obstacles: Obstacles) -> Obstacles:
    """Bound the count of ``obstacles``, which are ordered from the newest to the oldest.

    Only the newest in each grid cell is kept, and of those the nearest to the robot. So age never
    evicts an obstacle that the robot is about to reach.
    """
    if len(obstacles.points) <= _MAX_REMEMBERED:
        return obstacles
    cells = np.round(obstacles.points / _CELL_SIZE)
    _, newest_indices = np.unique(cells, return_index=True)
    by_distance = np.abs(obstacles.points[newest_indices]).argsort(kind="stable")
    return obstacles.select(np.sort(newest_indices[by_distance[: _MAX_REMEMBERED // 2]]))
