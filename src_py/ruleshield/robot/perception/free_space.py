"""The space that a ranging sensor has observed to be free, by sector around the sensor."""

import math

import numpy as np

#: Sector 0 is centred on the base's x axis, and the others follow counterclockwise.
SECTOR_COUNT = 36

_SECTOR_BITS = 1 << np.arange(SECTOR_COUNT)
_NEIGHBOURS = (np.arange(SECTOR_COUNT) + np.array([[-1], [1], [-2], [2]])) % SECTOR_COUNT
_MAX_DROPOUT_READINGS = 3  # for which a sector keeps its last range
_SPARSE_FRACTION = 0.5  # of valid beams, below which a sector's dropouts are taken to be random


def get_sector_indices(offsets: np.ndarray) -> np.ndarray:
    """Return the sector of each complex offset from a sensor, in the axes of the base."""
    angles = np.arctan2(offsets.imag, offsets.real)
    return np.rint(angles * (SECTOR_COUNT / math.tau)).astype(np.intp) % SECTOR_COUNT


class FreeSpace:
    """The extent of one sensor's valid rays.

    Attributes:
        origin: Complex position of the sensor in the base frame, in metres.
        ranges: Horizontal length of the longest valid ray in each sector; 0 where there is none.
        min_range: The least of ``ranges``.
        in_field_of_view: Mask of the sectors that the sensor can observe.
        observed_bits: Bitset of the sectors with a positive range.
    """

    def __init__(self) -> None:
        self.origin = 0j
        self.ranges = np.zeros(SECTOR_COUNT)
        self.min_range = 0.0
        self.in_field_of_view = np.zeros(SECTOR_COUNT, bool)
        self.observed_bits = 0
        self._dropout_counts = np.zeros(SECTOR_COUNT, int)
        self._readings_since_valid = np.empty(0, int)  # per beam

    def update_ranges(
        self,
        origin: complex,
        sectors: np.ndarray,
        lengths: np.ndarray,
        in_field_of_view: np.ndarray,
        displacement: float,
    ) -> None:
        """Replace the free space by that of a new reading.

        Args:
            sectors: Sector of each ray.
            lengths: Horizontal length of each ray in metres; NaN for an invalid one.
            displacement: Metres that the base has moved since the previous reading.
        """
        ranges = np.zeros(SECTOR_COUNT)
        np.fmax.at(ranges, sectors, lengths)
        is_missing = ranges == 0
        self._dropout_counts = (self._dropout_counts + 1) * is_missing
        if (is_missing & in_field_of_view).any():
            is_recent = self._dropout_counts <= _MAX_DROPOUT_READINGS
            previous_ranges = np.maximum(self.ranges - displacement, 0.0) * is_recent
            substitutes = np.maximum(previous_ranges, _interpolate_ranges(ranges, sectors, lengths))
            ranges = np.where(is_missing, substitutes, ranges)
        self.origin, self.ranges, self.in_field_of_view = origin, ranges, in_field_of_view
        self.min_range = float(ranges.min())
        self.observed_bits = int(_SECTOR_BITS[ranges > 0].sum())

    def exclude_blocked_beams(self, sectors: np.ndarray, suspect_beams: np.ndarray) -> None:
        """Mark a sector as unobserved if one of its beams has stayed in ``suspect_beams``.

        A dropout is brief, but an obstacle inside the minimum range blocks its beams for good.

        Args:
            sectors: Sector of each beam in the latest reading.
        """
        if len(self._readings_since_valid) != len(sectors):
            is_first_reading = not len(self._readings_since_valid)
            initial_count = _MAX_DROPOUT_READINGS if is_first_reading else 0
            self._readings_since_valid = np.full(len(sectors), initial_count)
        suspect_counts = self._readings_since_valid[suspect_beams] + 1
        self._readings_since_valid[:] = 0
        self._readings_since_valid[suspect_beams] = suspect_counts
        blocked_beams = suspect_beams[suspect_counts > _MAX_DROPOUT_READINGS]
        is_run = np.diff(blocked_beams) == 1  # random dropouts are seldom adjacent for so long
        if is_run.any():
            self.ranges[sectors[blocked_beams[1:][is_run]]] = 0.0
            self.min_range = 0.0

    def classify_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the complex base-frame ``points`` that are free, and that are in view."""
        offsets = points - self.origin
        sectors = get_sector_indices(offsets)
        return np.abs(offsets) < self.ranges[sectors], self.in_field_of_view[sectors]


def _interpolate_ranges(ranges: np.ndarray, sectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the shorter range of the adjacent sectors, where most rays nearby are invalid.

    A low-cost lidar drops most beams at random, and so at times all those of one sector. An empty
    sector between intact ones is different: it holds something that the sensor cannot measure.
    """
    ray_counts = np.bincount(sectors, minlength=SECTOR_COUNT)
    valid_counts = np.bincount(sectors, lengths > 0, minlength=SECTOR_COUNT)
    is_sparse = valid_counts < _SPARSE_FRACTION * ray_counts
    has_sparse_neighbours = is_sparse[_NEIGHBOURS].all(axis=0)
    return np.where(has_sparse_neighbours, ranges[_NEIGHBOURS[:2]].min(axis=0), 0.0)
