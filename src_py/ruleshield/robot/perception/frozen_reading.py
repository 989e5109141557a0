"""Detect a sensor whose ranges stay the same although the odometry says that they must change."""

from typing import NamedTuple

import numpy as np

from ruleshield.robot.perception.obstacle_memory import Obstacles
from ruleshield.robot.perception.rays import Rays
from ruleshield.robot.perception.transforms import PlanarPose, transform_points

_RANGE_NOISE = 0.12  # metres by which a beam may differ and count as unchanged
_MAX_CHANGED_FRACTION = 0.05  # of the beams, in an unchanged reading
_MAX_TRAVEL = 1.0  # metres after which the reference is renewed, so that drift cannot accumulate
_DRIFT_ANGLE = 0.02  # radians of heading error that the odometry may have gained since then
_MIN_EVIDENCE_GAP = 0.15  # metres from the footprint; a nearer return may be part of the robot


class _Threshold(NamedTuple):
    """A contradiction is a set of points, ``extent`` metres wide, overshot by ``overshoot``."""

    overshoot: float
    extent: float


_FOR_IDENTICAL = _Threshold(0.1, 0.0)
#: A person who walks ahead at the robot's speed also keeps their ranges, but is not this wide.
_FOR_NOISY = _Threshold(0.2, 0.8)
_MIN_NOISY_POINT_COUNT = 4


class _Reference(NamedTuple):
    ranges: np.ndarray
    obstacles: Obstacles
    pose: PlanarPose


class FrozenReadingDetector:
    """Compares each reading with the first of a run of unchanged ones.

    In an open field or a featureless corridor, motion moves no point off its surface, so unchanged
    ranges contradict nothing.

    Attributes:
        is_repeat: The latest reading has returns, and is identical to one from another pose.
    """

    def __init__(self, footprint_radius: float) -> None:
        self.is_repeat = False
        self._min_evidence_distance = footprint_radius + _MIN_EVIDENCE_GAP
        self._reference: _Reference | None = None
        self._first_identical: _Reference | None = None

    def reset(self) -> None:
        """Accept the next reading, whatever the earlier ones were."""
        self._reference = self._first_identical = None

    def is_contradicted(self, rays: Rays, pose: PlanarPose | None) -> bool:
        """Return whether ``rays`` is unchanged although the motion to ``pose`` must change it."""
        self.is_repeat = False
        if pose is None:
            self.reset()
            return False
        current = _Reference(rays.ranges, rays.obstacles, pose)
        identical = self._first_identical
        if identical and identical.ranges.tobytes() == rays.ranges.tobytes():
            self.is_repeat = pose != identical.pose and len(rays.obstacles.points) > 0
            if self.is_repeat and self._has_overshot_points(identical, rays, pose, _FOR_IDENTICAL):
                return True
            self._first_identical = _renew_reference(identical, current)
        else:
            self._first_identical = current

        reference = self._reference
        if reference and _is_unchanged(reference.ranges, rays):
            if self._has_overshot_points(reference, rays, pose, _FOR_NOISY):
                return True
            self._reference = _renew_reference(reference, current)
        else:
            self._reference = current
        return False

    def _has_overshot_points(
        self, reference: _Reference, rays: Rays, pose: PlanarPose, threshold: _Threshold
    ) -> bool:
        if pose == reference.pose:
            return False
        obstacles = reference.obstacles
        expected_points = transform_points(obstacles.points, reference.pose, pose)
        distances = np.abs(obstacles.points)
        tolerances = threshold.overshoot + _DRIFT_ANGLE * distances
        has_moved = np.abs(expected_points - obstacles.points) > tolerances
        is_evidence = has_moved & (distances > self._min_evidence_distance)
        if not is_evidence.any():
            return False
        overshoots = rays.measure_overshoots(obstacles._replace(points=expected_points))
        overshot_points = obstacles.points[is_evidence & (overshoots > tolerances)]
        if len(overshot_points) < (_MIN_NOISY_POINT_COUNT if threshold.extent else 1):
            return False
        return bool(np.abs(overshot_points - overshot_points[0]).max() >= threshold.extent)


def _renew_reference(reference: _Reference, current: _Reference) -> _Reference:
    is_near = abs(current.pose.position - reference.pose.position) < _MAX_TRAVEL
    return reference if is_near else current


def _is_unchanged(reference_ranges: np.ndarray, rays: Rays) -> bool:
    """Return whether nearly all beams with a return in either reading have the same range."""
    if len(reference_ranges) != len(rays.ranges):
        return False
    differences = np.abs(reference_ranges - rays.ranges)
    changed_count = np.count_nonzero(differences > _RANGE_NOISE)
    return bool(changed_count <= _MAX_CHANGED_FRACTION * len(rays.obstacles.points))
