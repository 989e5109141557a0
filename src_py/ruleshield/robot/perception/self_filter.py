"""Separate the returns of the robot's own parts from those of the world."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ruleshield.robot.events import SECOND
from ruleshield.robot.footprint import build_footprint
from ruleshield.robot.perception.transforms import PlanarPose, transform_points
from ruleshield.robot.settings import VelocitySettings

_CELL_SIZE = 0.04  # metres
_NEIGHBOUR_OFFSETS = [complex(x, y) for x in (0, -1, 1) for y in (0, -1, 1)]
_CLUSTER_OFFSETS = [complex(x, y) for x in range(-2, 3) for y in range(-2, 3)]
_MIN_SEPARATION = 0.085  # metres between the returns of two distinct objects
_MAX_TRACK_STEP = 0.15  # metres that a track's centroid may move between two readings
_MAX_ENTRY_STEP = 0.3  # metres from an earlier obstacle within which a new return is that obstacle
_MIN_MOVED_OFFSET, _MAX_MOVED_OFFSET = 0.035, 0.1  # metres from its anchor, by a track's noise
_NOISE_FACTOR = 2.0  # on the mean second difference, which makes about four standard deviations
_ANCHOR_READING_COUNT = 3
_NOISE_READING_COUNT = 10
_CONFIRMATION_TRAVEL = 0.25  # metres that a return must have travelled with the robot
_PART_TIMEOUT = 2 * SECOND  # after which a part that is not observed, such as a load, is discarded

_MASK_SEARCH_GAP = 0.15  # metres from the footprint
_CHECK_DISTANCE, _CHECK_ANGLE = 0.2, 0.3  # metres or radians between two searches for a mask
_MIN_CHECK_COUNT = 5  # consecutive searches that must find a return in the same cell


@dataclass
class _Track:
    """A cluster of returns inside the footprint that is not yet known to be a part of the robot.

    Attributes:
        anchor: Mean of the first few centroids, in the base frame.
        start_pose: Pose of the base since when the cluster has stayed at ``anchor``.
        stamp: Time of the latest reading that held it.
        has_entered: It has come in from outside the footprint.
        centroids: The latest three centroids.
        cells: Every cell that it has occupied.
        noise: Mean second difference of the centroid in metres, which steady motion leaves at 0.
    """

    anchor: complex
    start_pose: PlanarPose | None
    stamp: int
    has_entered: bool
    centroids: list[complex] = field(default_factory=list)
    cells: set[complex] = field(default_factory=set)
    noise: float = 0.0
    reading_count: int = 0

    def add_centroid(self, centroid: complex) -> None:
        self.reading_count += 1
        self.centroids = [*self.centroids[-2:], centroid]
        if self.reading_count <= _ANCHOR_READING_COUNT:
            self.anchor += (centroid - self.anchor) / self.reading_count
        if len(self.centroids) == 3:
            first, second, third = self.centroids
            sample_count = min(self.reading_count - 2, _NOISE_READING_COUNT)
            self.noise += (abs(first - 2 * second + third) - self.noise) / sample_count

    def has_moved(self) -> bool:
        """Return whether the cluster has left ``anchor`` by more than its noise explains."""
        tolerance = min(max(_NOISE_FACTOR * self.noise, _MIN_MOVED_OFFSET), _MAX_MOVED_OFFSET)
        return abs(self.centroids[-1] - self.anchor) > tolerance


class SelfFilter:
    """Finds the returns of one sensor that are in a mask, or have travelled with the robot.

    A return that appears inside a given footprint is unconfirmed at first. It is withheld from the
    obstacles only while it keeps its position on the robot, and the robot must then move slowly.

    Attributes:
        unconfirmed_points: The centroid of each such cluster in the latest reading.
    """

    def __init__(self, settings: VelocitySettings, warn: Callable[[str], None]) -> None:
        self.unconfirmed_points: list[complex] = []
        self._footprint = build_footprint(settings, padding=0.0)
        self._is_footprint_given = bool(settings.radius or settings.footprint)
        self._masks = np.reshape(settings.masks, (-1, 4)).tolist()
        self._warn = warn
        self._tracks: list[_Track] = []
        self._part_stamps: dict[complex, int] = {}  # when each cell of a part was last observed
        self._last_check_pose: PlanarPose | None = None
        self._check_counts: Counter[complex] = Counter()

    def find_self_points(
        self, points: np.ndarray, *, known_points: np.ndarray, pose: PlanarPose | None, stamp: int
    ) -> np.ndarray | None:
        """Return a mask of the ``points`` to withhold from the obstacles, or None if there is none.

        Args:
            points: Complex returns of one reading, in the base frame.
            known_points: Obstacles from earlier readings, in the same frame.
            pose: Measured pose of the base.
            stamp: Time of the reading, in nanoseconds.
        """
        self.unconfirmed_points = []
        is_self = np.zeros(len(points), bool)
        for x_min, x_max, y_min, y_max in self._masks:
            x, y = points.real, points.imag
            is_self |= (x >= x_min) & (x <= x_max) & (y >= y_min) & (y <= y_max)
        if self._is_footprint_given:
            is_near = np.abs(points) < self._footprint.radius + _MIN_SEPARATION
            near_indices = (is_near & ~is_self).nonzero()[0]
            if len(near_indices):
                near_points = points[near_indices]
                is_self[near_indices] = self._classify_near(near_points, known_points, pose, stamp)
        return is_self if is_self.any() else None

    def find_covered(self, points: np.ndarray) -> np.ndarray | None:
        """Return a mask of the remembered ``points`` that a withheld return has replaced."""
        centres = [*self.unconfirmed_points, *(cell * _CELL_SIZE for cell in self._part_stamps)]
        if not centres:
            return None
        is_covered = self._footprint.compute_distances(points) < 0
        is_covered[is_covered] = _is_near_any(
            points[is_covered], np.array(centres), _MIN_SEPARATION
        )
        return is_covered

    def suggest_mask(self, points: np.ndarray, pose: PlanarPose | None) -> None:
        """Warn if some of the obstacle ``points`` keep their position while the robot moves."""
        if pose is None or not self._is_check_due(pose):
            return
        self._last_check_pose, gaps = pose, self._footprint.compute_distances(points)
        near_cells = set(_get_cells(points[gaps < _MASK_SEARCH_GAP]).tolist())
        self._check_counts = Counter({cell: self._check_counts[cell] + 1 for cell in near_cells})
        attached_points = [
            cell * _CELL_SIZE
            for cell, count in self._check_counts.items()
            if count >= _MIN_CHECK_COUNT
        ]
        if attached_points:
            nearest = min(attached_points, key=lambda p: (abs(p), p.real, p.imag))
            part = np.array([p for p in attached_points if abs(p - nearest) < _MAX_TRACK_STEP])
            if not self._extends_outwards(part, points[gaps < _MASK_SEARCH_GAP + _MAX_TRACK_STEP]):
                self._warn(f"a return travels with the robot. {format_mask_advice(part)}")

    def _classify_near(
        self, points: np.ndarray, known_points: np.ndarray, pose: PlanarPose | None, stamp: int
    ) -> np.ndarray:
        """Return a mask of the ``points``, all near the footprint, that are to be withheld."""
        is_inside = self._footprint.compute_distances(points) < 0
        if not is_inside.any():
            return is_inside
        self._expire_parts_and_tracks(stamp)
        inside_points = points[is_inside]
        outside_points = np.unique(_get_cells(points[~is_inside])) * _CELL_SIZE
        cell_array, cell_indices = np.unique(_get_cells(inside_points), return_inverse=True)
        cells = cell_array.tolist()
        is_self_cell = np.array([self._refresh_part(cell, stamp) for cell in cells])
        for cluster in _cluster_cells(cell_array[~is_self_cell].tolist()):
            is_in_cluster = np.array([cell in cluster for cell in cells])
            centroid = complex(inside_points[is_in_cluster[cell_indices]].mean())
            track = self._update_track(centroid, known_points, pose, stamp)
            cluster_points = cell_array[is_in_cluster] * _CELL_SIZE
            reaches_outside = _is_near_any(cluster_points, outside_points, _MIN_SEPARATION).any()
            track.cells |= cluster
            if reaches_outside or track.has_moved():
                track.start_pose, track.cells = pose, set()
            elif _measure_travel(centroid, track.start_pose, pose) >= _CONFIRMATION_TRAVEL:
                self._part_stamps |= dict.fromkeys(track.cells, stamp)
                is_self_cell |= is_in_cluster
            elif not track.has_entered:
                self.unconfirmed_points.append(centroid)
                is_self_cell |= is_in_cluster
        is_inside[is_inside] = is_self_cell[cell_indices]
        return is_inside

    def _expire_parts_and_tracks(self, stamp: int) -> None:
        self._tracks = [t for t in self._tracks if abs(stamp - t.stamp) < _PART_TIMEOUT]
        self._part_stamps = {
            cell: seen
            for cell, seen in self._part_stamps.items()
            if abs(stamp - seen) < _PART_TIMEOUT
        }

    def _refresh_part(self, cell: complex, stamp: int) -> bool:
        """Return whether ``cell`` is on a confirmed part, or beside one as noise makes it."""
        neighbours = (cell + offset for offset in _NEIGHBOUR_OFFSETS)
        part_cells = [neighbour for neighbour in neighbours if neighbour in self._part_stamps]
        self._part_stamps.update(dict.fromkeys(part_cells, stamp))
        return bool(part_cells)

    def _update_track(
        self, centroid: complex, known_points: np.ndarray, pose: PlanarPose | None, stamp: int
    ) -> _Track:
        """Move the nearest track to ``centroid``, or start one there."""
        track = min(self._tracks, key=lambda t: abs(t.centroids[-1] - centroid), default=None)
        if track is None or abs(track.centroids[-1] - centroid) > _MAX_TRACK_STEP:
            has_entered = bool((np.abs(known_points - centroid) < _MAX_ENTRY_STEP).any())
            track = _Track(centroid, pose, stamp, has_entered)
            self._tracks.append(track)
        track.add_centroid(centroid)
        track.stamp = stamp
        track.start_pose = track.start_pose or pose
        return track

    def _is_check_due(self, pose: PlanarPose) -> bool:
        last_pose = self._last_check_pose
        return (
            last_pose is None
            or abs(pose.position - last_pose.position) >= _CHECK_DISTANCE
            or abs(pose.heading - last_pose.heading) >= _CHECK_ANGLE
        )

    def _extends_outwards(self, part: np.ndarray, points: np.ndarray) -> bool:
        """Return whether ``points`` lead away from ``part`` without a gap, as along a wall."""
        remaining = np.unique(_get_cells(points)) * _CELL_SIZE
        while (is_joined := _is_near_any(remaining, part, _MIN_SEPARATION)).any():
            part, remaining = remaining[is_joined], remaining[~is_joined]
            if self._footprint.compute_distances(part).max() >= _MASK_SEARCH_GAP:
                return True
        return False


def format_mask_advice(part: np.ndarray) -> str:
    """Return a sentence with the value of ``masks`` that covers the complex points of ``part``."""
    x, y = part.real, part.imag
    box = x.min() - _CELL_SIZE, x.max() + _CELL_SIZE, y.min() - _CELL_SIZE, y.max() + _CELL_SIZE
    return f"If it is a part of it, add [{', '.join(f'{edge:.2f}' for edge in box)}] to masks"


def _get_cells(points: np.ndarray) -> np.ndarray:
    """Return the grid cell of each point, as a complex number with integer parts."""
    return np.round(points / _CELL_SIZE)


def _is_near_any(points: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    return np.asarray((np.abs(points[:, None] - others) < distance).any(axis=1))


def _cluster_cells(cells: Iterable[complex]) -> Iterator[set[complex]]:
    """Yield the connected components of ``cells``, in the order of their first cells."""
    remaining = dict.fromkeys(cells)
    while remaining:
        frontier, cluster = [next(iter(remaining))], set()
        while frontier:
            if (cell := frontier.pop()) in remaining:
                del remaining[cell]
                cluster.add(cell)
                frontier += [cell + offset for offset in _CLUSTER_OFFSETS]
        yield cluster


def _measure_travel(
    point: complex, start_pose: PlanarPose | None, pose: PlanarPose | None
) -> float:
    """Return the metres by which a static ``point`` would have moved in the base frame."""
    return float(abs(transform_points(np.array(point), start_pose, pose) - point))
