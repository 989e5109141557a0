"""The rays of a point cloud, grouped by azimuth into the beams of a level scan."""

import math
from collections.abc import Callable

import numpy as np

from ruleshield.robot.events import Cloud
from ruleshield.robot.perception.free_space import SECTOR_COUNT, get_sector_indices
from ruleshield.robot.perception.obstacle_memory import Obstacles
from ruleshield.robot.perception.rays import (
    DEAD_ZONE_MARGIN,
    RANGE_TOLERANCE,
    HeightBand,
    find_shortest_adjacent,
)

_BEAM_COUNT = 360
_ROW_COUNT = 256  # bins of elevation, from straight down to straight up
_BEAM_DIRECTIONS = np.exp(1j * math.tau * np.arange(_BEAM_COUNT) / _BEAM_COUNT)
_BEAM_SECTORS = get_sector_indices(_BEAM_DIRECTIONS)
_EDGE_MARGIN = 0.02  # metres from either end of an obstacle, in which a ray may have missed it
_SHADOW_FACTOR = 1.5  # by which the nearest floor is further at the side of an image than ahead
_SHADOW_MARGIN = 0.15  # metres
_MAX_CAMERA_MIN_DEPTH = 0.8  # metres; the largest minimum range of the common depth cameras


class CloudLimits:
    """The field of view and minimum range of a sensor, which no cloud states, from all its points.

    Attributes:
        in_field_of_view: Mask of the sectors in which there has been a point.
        min_coordinates: The least x, y and z of any point, in the sensor's frame, in metres.
        min_range: The least horizontal distance of any point from the sensor, in metres.
        min_floor_range: That of any point on the floor.
    """

    def __init__(self) -> None:
        self.in_field_of_view = np.zeros(SECTOR_COUNT, bool)
        self.min_coordinates = np.full(3, np.inf)
        self.min_range = self.min_floor_range = math.inf

    def get_depth_axis(self) -> int | None:
        """Return a camera's axis of view: z in an optical frame, or else x. None for a lidar."""
        return next((axis for axis in (2, 0) if self.min_coordinates[axis] > 0), None)


class CloudRays:
    """Implements ``Rays`` for a ``Cloud``. A beam with only floor or ceiling is free.

    A depth camera gives 300,000 points, so the work on them is by column, in single precision.

    Args:
        mount: Transform of shape ``(4, 4)`` from the sensor's frame to the base frame.
        band: Only points within it are obstacles.
        limits: Is updated with the points of ``cloud``.
        find_self_points: Returns a mask of the points that are on the robot, or None for none.
    """

    def __init__(
        self,
        cloud: Cloud,
        mount: np.ndarray,
        band: HeightBand,
        limits: CloudLimits,
        find_self_points: Callable[[np.ndarray], np.ndarray | None],
    ) -> None:
        self._mount, self._limits = mount, limits
        self.origin, self._height = complex(*mount[:2, 3]), float(mount[2, 3])
        self.sectors = _BEAM_SECTORS
        self.too_close_points = np.empty(0, complex)

        x, y, rises, lengths = self._level_points(cloud.points)
        is_in_band = (rises >= band.bottom - self._height) & (rises <= band.top - self._height)
        columns = [_get_beam_indices(x, y), rises, lengths, is_in_band]
        is_floor = rises < band.bottom - self._height
        limits.min_floor_range = float(lengths.min(where=is_floor, initial=limits.min_floor_range))
        nearest_points = _reduce_by_beam(np.minimum, np.inf, columns[0], lengths)
        is_self = find_self_points(x[is_in_band] + 1j * y[is_in_band] + self.origin)
        if is_self is not None:  # the robot's deck must not hide what is behind it
            is_world = np.ones(len(rises), bool)
            is_world[is_in_band] = ~is_self
            columns = [column[is_world] for column in columns]
        beams, rises, lengths, is_in_band = columns

        #: The length of the longest ray at each azimuth and elevation; 0 where there is none.
        self._ray_grid = np.zeros((_BEAM_COUNT, _ROW_COUNT), np.float32)
        rows = _get_row_indices(rises, lengths)
        np.maximum.at(self._ray_grid.reshape(-1), beams * _ROW_COUNT + rows, lengths)
        longest_rays = self._ray_grid.max(axis=1).astype(float)

        beams, rows, rises, lengths = (c[is_in_band] for c in (beams, rows, rises, lengths))
        nearest_hits = _reduce_by_beam(np.minimum, np.inf, beams, lengths)
        self.ranges = np.where(longest_rays > 0, nearest_hits, np.nan)
        self.free_lengths = np.minimum(self.ranges, longest_rays)
        is_on_face = lengths <= (nearest_hits + RANGE_TOLERANCE)[beams]
        face_points = beams[is_on_face], rows[is_on_face], rises[is_on_face]
        self.obstacles = self._extract_obstacles(*face_points, cloud.stamp)

        limits.in_field_of_view[_BEAM_SECTORS[longest_rays > 0]] = True
        self.in_field_of_view = limits.in_field_of_view
        self.suspect_beams = self._find_shadowed_beams(nearest_points)

    def clear_obstacles(self, remembered: Obstacles) -> Obstacles:
        offsets = remembered.points - self.origin
        distances = np.abs(offsets)
        margins = np.minimum(_EDGE_MARGIN, (remembered.tops - remembered.bottoms) / 2)
        lowest_rows = _get_row_indices(remembered.bottoms + margins - self._height, distances)
        highest_rows = _get_row_indices(remembered.tops - margins - self._height, distances)
        beam_starts = _get_beam_indices(offsets.real, offsets.imag) * _ROW_COUNT
        longest_rays = _find_interval_maxima(
            self._ray_grid.reshape(-1), beam_starts + lowest_rows, beam_starts + highest_rows + 1
        )
        is_reached = longest_rays > np.maximum(distances - RANGE_TOLERANCE, 0)
        is_cleared = is_reached & ~self._find_inside_min_depth(remembered, margin=-1e-3)
        return remembered.select(~is_cleared)

    def find_too_close(self, obstacles: Obstacles) -> np.ndarray:
        if self._limits.get_depth_axis() is not None:
            return self._find_inside_min_depth(obstacles, DEAD_ZONE_MARGIN)
        return np.abs(obstacles.points - self.origin) < self._limits.min_range + DEAD_ZONE_MARGIN

    def measure_overshoots(self, obstacles: Obstacles) -> np.ndarray:
        offsets = obstacles.points - self.origin
        beams = _get_beam_indices(offsets.real, offsets.imag)
        overshoots = find_shortest_adjacent(self.free_lengths, beams) - np.abs(offsets)
        return np.where(
            self._find_inside_min_depth(obstacles, DEAD_ZONE_MARGIN), np.nan, overshoots
        )

    def _find_shadowed_beams(self, nearest_points: np.ndarray) -> np.ndarray:
        """Return the beams that lack their near floor, which a too-close obstacle would hide.

        The outermost sectors are exempt, since the edge of an image need not hold any floor.
        """
        max_range = _SHADOW_FACTOR * self._limits.min_floor_range + _SHADOW_MARGIN
        in_view = self.in_field_of_view
        is_interior = np.roll(in_view, 1) & np.roll(in_view, -1)
        is_shadowed = (nearest_points > max_range) & (nearest_points < np.inf)
        return (is_shadowed & is_interior[_BEAM_SECTORS]).nonzero()[0]

    def _level_points(self, points: np.ndarray) -> list[np.ndarray]:
        """Return x, y, z and the horizontal range of the valid ``points``, in the base's axes."""
        coordinates = np.ascontiguousarray(points.T, np.float32)
        a, b, c = coordinates
        x, y, z = (i * a + j * b + k * c for i, j, k in self._mount[:3, :3].tolist())
        lengths = np.sqrt(x * x + y * y)
        is_valid = (lengths > 0) & (lengths < np.inf)
        columns = [column[is_valid] for column in (x, y, z, lengths)]
        limits = self._limits
        minima = [coordinate[is_valid].min(initial=np.inf) for coordinate in coordinates]
        limits.min_coordinates = np.minimum(limits.min_coordinates, minima)
        limits.min_range = float(columns[-1].min(initial=limits.min_range))
        return columns

    def _extract_obstacles(
        self, beams: np.ndarray, rows: np.ndarray, rises: np.ndarray, stamp: int
    ) -> Obstacles:
        """Return the lowest solid part of the nearest surface in each beam, given its points.

        The part ends below the first ray that passes on, since a later ray through that gap, such
        as one between two shelves, would be no evidence that the obstacle has gone.
        """
        hit_beams = np.isfinite(self.ranges).nonzero()[0]
        lowest_rows = _reduce_by_beam(np.minimum, _ROW_COUNT, beams, rows)
        passes_on = self._ray_grid > (self.ranges + 2 * RANGE_TOLERANCE)[:, None].astype(np.float32)
        is_gap = passes_on & (np.arange(_ROW_COUNT) > lowest_rows[:, None])
        gap_rows = np.where(is_gap.any(axis=1), is_gap.argmax(axis=1), _ROW_COUNT)
        is_below_gap = rows <= gap_rows[beams]
        bottoms = _reduce_by_beam(np.minimum, np.inf, beams, rises)
        tops = _reduce_by_beam(np.maximum, -np.inf, beams[is_below_gap], rises[is_below_gap])
        return Obstacles(
            _BEAM_DIRECTIONS[hit_beams] * self.ranges[hit_beams] + self.origin,
            bottoms[hit_beams].astype(float) + self._height,
            tops[hit_beams].astype(float) + self._height,
            np.full(len(hit_beams), stamp),
        )

    def _find_inside_min_depth(self, obstacles: Obstacles, margin: float) -> np.ndarray:
        """Return a mask of the obstacles that are nearer than any point that a camera has given."""
        axis = self._limits.get_depth_axis()
        if axis is None:
            return np.zeros(len(obstacles.points), bool)
        axis_x, axis_y, axis_z = self._mount[:3, axis].tolist()
        rises = (obstacles.bottoms + obstacles.tops) / 2 - self._height
        depths = ((obstacles.points - self.origin) * complex(axis_x, -axis_y)).real + rises * axis_z
        min_depth = min(self._limits.min_coordinates[axis], _MAX_CAMERA_MIN_DEPTH)
        return np.asarray(depths < min_depth + margin)


def _get_beam_indices(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    indices = np.rint(np.arctan2(y, x) * (_BEAM_COUNT / math.tau)).astype(np.intp)
    indices[indices < 0] += _BEAM_COUNT
    return indices


def _get_row_indices(rises: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    elevations = np.arctan2(rises, lengths)
    return (elevations * ((_ROW_COUNT - 2) / math.pi) + _ROW_COUNT / 2).astype(np.intp)


def _reduce_by_beam(
    operation: np.ufunc, initial: float, beams: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Reduce the ``values`` of each beam with ``operation``. A beam with none gets ``initial``."""
    results = np.full(_BEAM_COUNT, initial, values.dtype)
    operation.at(results, beams, values)
    return results


def _find_interval_maxima(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the maximum of ``values[start:end]`` for each pair, or ``values[start]`` if empty."""
    order = starts.argsort()[::-1]  # in descending order, reduceat skips what lies between them
    bounds = np.column_stack((starts[order], ends[order].clip(max=len(values) - 1))).ravel()
    maxima = np.empty(len(starts), values.dtype)
    maxima[order] = np.maximum.reduceat(values, bounds)[::2]
    return maxima
