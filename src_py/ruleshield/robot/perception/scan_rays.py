"""The rays of a planar scan, which may be level, upside down or tilted."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import Scan
from ruleshield.robot.perception.free_space import SECTOR_COUNT, get_sector_indices
from ruleshield.robot.perception.obstacle_memory import Obstacles
from ruleshield.robot.perception.rays import (
    DEAD_ZONE_MARGIN,
    RANGE_TOLERANCE,
    HeightBand,
    find_shortest_adjacent,
)

_MAX_LEVEL_SINE = math.sin(math.radians(3))
_MIN_TILT_SINE = 1e-3  # below which no beam reaches the floor
_RANGE_ROUNDING = 1e-3  # metres
_PLANE_TOLERANCE = 0.002  # metres from a tilted scan's plane within which a ray hits a point
_MIN_TILTED_OVERSHOOT = 0.12  # metres; well above RANGE_TOLERANCE, so that noise clears nothing
_MIN_TOO_CLOSE_RANGE = 0.01  # metres


class _Fan(NamedTuple):
    """Per beam: the unit vector's complex horizontal part, its length, its z, and its sector."""

    directions: np.ndarray
    horizontal_scales: np.ndarray
    slopes: np.ndarray
    sectors: np.ndarray
    in_field_of_view: np.ndarray


class ScanRays:
    """Implements ``Rays`` for a ``Scan``.

    Args:
        mount: Transform of shape ``(4, 4)`` from the sensor's frame to the base frame.
        band: A tilted beam that ends outside it has hit the floor or the ceiling.
        no_echo_values: Ranges with which this sensor reports that it hit nothing.
        footprint_radius: An obstacle can be too close only if ``range_min`` reaches beyond it.
        find_self_points: Returns a mask of the points that are on the robot, or None for none.

    Raises:
        RuleshieldError: The fields of ``scan`` do not describe a fan of beams.
    """

    def __init__(
        self,
        scan: Scan,
        mount: np.ndarray,
        band: HeightBand,
        no_echo_values: tuple[float, ...],
        footprint_radius: float,
        find_self_points: Callable[[np.ndarray], np.ndarray | None],
    ) -> None:
        _validate_scan(scan)
        self._scan = scan
        x_row, y_row, z_row, _ = mount.tolist()
        self._x_axis, self._y_axis, self._z_axis, self.origin = map(complex, x_row, y_row)
        self._x_rise, self._y_rise, self._z_rise, self._height = z_row
        tilt_sine = math.hypot(self._x_rise, self._y_rise)
        self._is_tilted = tilt_sine > _MAX_LEVEL_SINE
        fan = _build_fan(
            (scan.angle_min, scan.angle_increment, len(scan.ranges)),
            (self._x_axis, self._y_axis),
            (self._x_rise, self._y_rise),
        )
        self.sectors, self.in_field_of_view = fan.sectors, fan.in_field_of_view

        lengths, too_close_beams = _interpret_ranges(scan, no_echo_values)
        self.ranges = lengths
        if tilt_sine > _MIN_TILT_SINE:
            self.ranges = self._drop_floor_and_ceiling(lengths, fan, band)
        self.suspect_beams = np.empty(0, np.intp)
        if scan.range_min + abs(self.origin) > footprint_radius:
            self.suspect_beams = np.isnan(lengths).nonzero()[0]
        hit_beams = np.isfinite(self.ranges).nonzero()[0]
        hit_ranges = self.ranges[hit_beams]
        points = fan.directions[hit_beams] * hit_ranges + self.origin
        heights = fan.slopes[hit_beams] * hit_ranges + self._height
        self.obstacles = Obstacles(points, heights, heights, np.full(len(points), scan.stamp))
        if (is_self := find_self_points(points)) is not None:
            self._remove_self_beams(hit_beams[is_self], lengths)
            self.obstacles = self.obstacles.select(~is_self)

        self._padded_lengths = np.concatenate(((np.nan,), lengths, (np.nan,)))
        self.free_lengths = np.minimum(lengths, scan.range_max) * fan.horizontal_scales
        too_close_beams = too_close_beams[np.isfinite(self.ranges[too_close_beams])]
        self.too_close_points = fan.directions[too_close_beams] * scan.range_min + self.origin

    def clear_obstacles(self, remembered: Obstacles) -> Obstacles:
        distances, beam_indices, plane_offsets = self._project_obstacles(remembered)
        lengths = self._padded_lengths.take(beam_indices, mode="clip")
        overshoots = lengths - distances
        is_measurable = distances >= self._get_min_distances(lengths)
        if plane_offsets is None:
            is_cleared = is_measurable & (overshoots > -RANGE_TOLERANCE)
            return remembered.select((~is_cleared).nonzero()[0])

        # The plane sweeps up or down a surface as the robot moves. A point follows it for as long
        # as it is hit, and so stays at the edge of an obstacle that the plane has left.
        is_in_plane = np.abs(plane_offsets) < _PLANE_TOLERANCE
        is_cleared = is_measurable & is_in_plane & (overshoots > _MIN_TILTED_OVERSHOOT)
        heights = remembered.tops
        if abs(self._z_rise) > _MAX_LEVEL_SINE:
            is_hit_again = is_measurable & (np.abs(overshoots) < RANGE_TOLERANCE)
            heights = heights - is_hit_again * plane_offsets / self._z_rise
        return remembered._replace(bottoms=heights, tops=heights).select(~is_cleared)

    def find_too_close(self, obstacles: Obstacles) -> np.ndarray:
        distances, _, _ = self._project_obstacles(obstacles)
        return distances < self._scan.range_min + DEAD_ZONE_MARGIN

    def measure_overshoots(self, obstacles: Obstacles) -> np.ndarray:
        if self._is_tilted:  # its ranges stay the same over any flat surface
            return np.full(len(obstacles.points), np.nan)
        distances, beam_indices, _ = self._project_obstacles(obstacles)
        beam_indices = beam_indices.clip(0, len(self._padded_lengths) - 1)
        lengths = find_shortest_adjacent(self._padded_lengths, beam_indices)
        is_measurable = (distances >= self._get_min_distances(lengths)) & (
            distances < self._scan.range_max - DEAD_ZONE_MARGIN
        )
        return np.where(is_measurable, lengths - distances, np.nan)

    def _get_min_distances(self, lengths: np.ndarray) -> np.ndarray:
        """Return the least distance at which a beam of each length is evidence of free space."""
        range_min = self._scan.range_min
        return np.where(lengths == np.inf, range_min + DEAD_ZONE_MARGIN, range_min - 1e-6)

    def _project_obstacles(
        self, obstacles: Obstacles
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return each obstacle's range, its index in ``_padded_lengths``, and its z in the sensor.

        The z is None for a level scan, whose plane does not move up or down.
        """
        scan, offsets = self._scan, obstacles.points - self.origin
        plane_offsets = None
        if self._is_tilted:
            rises = obstacles.tops - self._height
            x = (offsets * self._x_axis.conjugate()).real + rises * self._x_rise
            y = (offsets * self._y_axis.conjugate()).real + rises * self._y_rise
            plane_offsets = (offsets * self._z_axis.conjugate()).real + rises * self._z_rise
            in_plane = x + 1j * y
        else:
            in_plane = offsets * (self._x_axis.conjugate() / abs(self._x_axis))
            if self._z_rise < 0:  # upside down
                in_plane = in_plane.conj()
        beam_count = len(scan.ranges)
        middle_angle = scan.angle_min + scan.angle_increment * (beam_count - 1) / 2
        centred = in_plane * complex(math.cos(middle_angle), -math.sin(middle_angle))
        beam_offsets = np.arctan2(centred.imag, centred.real) * (1 / scan.angle_increment)
        beam_indices = (beam_offsets + (beam_count / 2 + 1)).astype(np.intp)
        return np.abs(centred), beam_indices, plane_offsets

    def _drop_floor_and_ceiling(
        self, lengths: np.ndarray, fan: _Fan, band: HeightBand
    ) -> np.ndarray:
        """Return ``lengths``, with +inf for each beam that starts in ``band`` and ends outside."""
        heights = self._height + fan.slopes * lengths
        is_floor = (heights < band.bottom) & (self._height > band.bottom)
        is_ceiling = (heights > band.top) & (self._height < band.top)
        return np.where(is_floor | is_ceiling, np.inf, lengths)

    def _remove_self_beams(self, self_beams: np.ndarray, lengths: np.ndarray) -> None:
        """Invalidate beams that hit the robot. A sector with only those is out of view."""
        lengths[self_beams] = self.ranges[self_beams] = np.nan
        world_sectors = np.delete(self.sectors, self_beams)
        self.in_field_of_view = np.bincount(world_sectors, minlength=SECTOR_COUNT) > 0


def _validate_scan(scan: Scan) -> None:
    if not len(scan.ranges):
        raise RuleshieldError("ranges is empty")
    if not (math.isfinite(scan.angle_min + scan.angle_increment) and scan.angle_increment):
        raise RuleshieldError(
            f"angle_min={scan.angle_min:g} and angle_increment={scan.angle_increment:g} "
            "must be finite, and the increment must not be 0"
        )
    if not 0 <= scan.range_min <= scan.range_max > 0:
        raise RuleshieldError(
            f"range_min={scan.range_min:g} and range_max={scan.range_max:g} are not an interval"
        )


@lru_cache(maxsize=64)
def _build_fan(
    sweep: tuple[float, float, int], axes: tuple[complex, complex], slopes: tuple[float, float]
) -> _Fan:
    """Return the beams in the base frame.

    Args:
        sweep: The first angle, the increment and the count of beams.
        axes: Horizontal parts of the sensor's x and y axes.
        slopes: Vertical parts of those axes.
    """
    first_angle, increment, beam_count = sweep
    angles = first_angle + increment * np.arange(beam_count)
    cosines, sines = np.cos(angles), np.sin(angles)
    directions = axes[0] * cosines + axes[1] * sines
    sectors = get_sector_indices(directions)
    in_field_of_view = np.bincount(sectors, minlength=SECTOR_COUNT) > 0
    beam_slopes = slopes[0] * cosines + slopes[1] * sines
    return _Fan(directions, np.abs(directions), beam_slopes, sectors, in_field_of_view)


def _interpret_ranges(
    scan: Scan, no_echo_values: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply REP 117 to ``scan``. A range of ``range_max`` or in ``no_echo_values`` is no echo.

    Returns:
        The length of each beam (NaN if invalid, +inf with no echo, ``range_min`` if too close),
        and the indices of the beams that are too close.
    """
    raw = scan.ranges.astype(float)
    for value in (scan.range_max, *no_echo_values):
        is_no_echo = np.isnan(raw) if math.isnan(value) else np.abs(raw - value) < _RANGE_ROUNDING
        raw[is_no_echo] = np.inf
    is_in_range = (raw >= max(scan.range_min, 1e-9)) & (raw <= scan.range_max)
    lengths = np.where(is_in_range, raw, np.nan)
    infinite_beams = np.isinf(raw).nonzero()[0]
    infinities = raw[infinite_beams]
    lengths[infinite_beams] = np.maximum(infinities, max(scan.range_min, _MIN_TOO_CLOSE_RANGE))
    return lengths, infinite_beams[infinities < 0]
