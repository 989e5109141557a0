"""The interface between a sensor's geometry and the obstacle memory."""

from typing import NamedTuple, Protocol

import numpy as np

from ruleshield.robot.perception.obstacle_memory import Obstacles

RANGE_TOLERANCE = 0.05  # metres by which a ray may end short of a point and still replace it
DEAD_ZONE_MARGIN = 0.1  # metres beyond the minimum range in which "no echo" may mean "too close"


class HeightBand(NamedTuple):
    """The heights at which the robot can hit something: z in the base frame, in metres."""

    bottom: float
    top: float


class Rays(Protocol):
    """One reading, as a fan of beams. Returns from the robot itself have been removed.

    Attributes:
        origin: Complex position of the sensor in the base frame, in metres.
        obstacles: What the beams hit.
        ranges: For each beam, the range to an obstacle; +inf if free and NaN if invalid.
        free_lengths: For each beam, the horizontal length in metres that is free; NaN if invalid.
        sectors: The ``FreeSpace`` sector of each beam.
        in_field_of_view: Mask of the sectors that the sensor can observe.
        suspect_beams: Indices of the beams that may be blocked inside the minimum range.
        too_close_points: Positions of obstacles that are somewhere inside the minimum range.
    """

    origin: complex
    obstacles: Obstacles
    ranges: np.ndarray
    free_lengths: np.ndarray
    sectors: np.ndarray
    in_field_of_view: np.ndarray
    suspect_beams: np.ndarray
    too_close_points: np.ndarray

    def clear_obstacles(self, remembered: Obstacles) -> Obstacles:
        """Return those of ``remembered`` that no valid ray has reached."""

    def find_too_close(self, obstacles: Obstacles) -> np.ndarray:
        """Return a mask of the ``obstacles`` that may be too close for the sensor to measure."""

    def measure_overshoots(self, obstacles: Obstacles) -> np.ndarray:
        """Return the metres by which the beams on both sides of each obstacle pass beyond it.

        The value is NaN for an obstacle that the sensor cannot observe.
        """


def find_shortest_adjacent(ranges: np.ndarray, beam_indices: np.ndarray) -> np.ndarray:
    """Return the least of ``ranges`` at each of ``beam_indices`` and at its two neighbours."""
    adjacent_indices = beam_indices + np.array([[-1], [0], [1]])
    return ranges.take(adjacent_indices, mode="wrap").min(axis=0)
