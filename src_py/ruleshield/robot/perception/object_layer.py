"""One sensor's points, grouped into the objects that rules refer to."""

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ruleshield.robot.footprint import Footprint
from ruleshield.scene.vocabulary import Vocabulary

#: The class of every return of a ranging sensor.
OBSTACLE = "obstacle"


class NearestPointObject(NamedTuple):
    """An object, represented by its point that is nearest to the footprint.

    Attributes:
        kind: Its class.
        cone: The name of the direction of ``point``.
        point: Complex position in the base frame, in metres.
        gap: Distance of ``point`` from the footprint, in metres.
        normal: Outward unit normal of the footprint there.
    """

    kind: str
    cone: str
    point: complex
    gap: float
    normal: complex


class ObjectLayer:
    """The objects of one sensor.

    Args:
        kinds: The class of each object.
        points: Complex positions in the base frame, ordered by object.
        start_indices: The index in ``points`` at which each object starts.

    Attributes:
        min_gap: Distance of the nearest point from the footprint, in metres.
    """

    def __init__(
        self,
        kinds: Sequence[str],
        points: np.ndarray,
        start_indices: np.ndarray,
        footprint: Footprint,
        vocabulary: Vocabulary,
    ) -> None:
        self._kinds, self._start_indices = kinds, start_indices
        self._footprint, self._cone_names = footprint, vocabulary.cone_names
        self._points, self._point_gaps = points, footprint.compute_distances(points)
        self._prepared_points = footprint.prepare_points(points, self._point_gaps)

        # numpy orders complex numbers by their real part, so this is an argmin for each object.
        gaps_with_indices = np.empty(len(points), complex)
        gaps_with_indices.real, gaps_with_indices.imag = self._point_gaps, np.arange(len(points))
        minima = np.minimum.reduceat(gaps_with_indices, start_indices)
        self._nearest_points = points[minima.imag.astype(int)].tolist()
        self._object_gaps = minima.real.tolist()
        self._object_cache: dict[int, NearestPointObject] = {}
        self.min_gap: float = min(self._object_gaps)

    def get_objects_within(self, max_gap: float = math.inf) -> list[tuple[int, NearestPointObject]]:
        """Return the index and the object of each one at most ``max_gap`` metres away."""
        cache = self._object_cache
        return [
            (index, cache.get(index) or cache.setdefault(index, self._build_object(index)))
            for index, gap in enumerate(self._object_gaps)
            if gap <= max_gap
        ]

    def get_points_within(self, max_gap: float) -> np.ndarray:
        """Return all points that are at most ``max_gap`` metres from the footprint."""
        return self._points[self._point_gaps <= max_gap]

    def compute_contact_rates(self, velocity: complex, half_turn_rate: float) -> list[float]:
        """Return the highest contact rate, as ``footprint`` defines it, of each object."""
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = self._footprint.compute_contact_rates(
                self._prepared_points, velocity, half_turn_rate
            )
            return list(np.fmax.reduceat(rates, self._start_indices).tolist())

    def _build_object(self, index: int) -> NearestPointObject:
        point, cone_count = self._nearest_points[index], len(self._cone_names)
        cone_index = int(_get_cone_position(cmath.phase(point), cone_count)) % cone_count
        normal = self._footprint.get_normal(point)
        cone, gap = self._cone_names[cone_index], self._object_gaps[index]
        return NearestPointObject(self._kinds[index], cone, point, gap, normal)


def build_layer_from_points(
    points: np.ndarray, footprint: Footprint, vocabulary: Vocabulary
) -> ObjectLayer:
    """Group complex ``points`` into one obstacle for each cone of ``vocabulary`` that has any."""
    cone_positions = _get_cone_position(np.arctan2(points.imag, points.real), vocabulary.cones)
    cone_indices = cone_positions.astype(np.uint16) % np.uint16(vocabulary.cones)
    counts = np.bincount(cone_indices)
    start_indices = (counts.cumsum() - counts)[counts > 0]
    sorted_points = points[cone_indices.argsort(kind="stable")]
    kinds = [OBSTACLE] * len(start_indices)
    return ObjectLayer(kinds, sorted_points, start_indices, footprint, vocabulary)


def build_layer_from_outlines(
    kinds: Sequence[str],
    outlines: Sequence[np.ndarray],
    footprint: Footprint,
    vocabulary: Vocabulary,
) -> ObjectLayer:
    """Make one object of each array of complex points in ``outlines``, with its class."""
    start_indices = np.cumsum([0, *map(len, outlines[:-1])])
    return ObjectLayer(kinds, np.concatenate(outlines), start_indices, footprint, vocabulary)


def _get_cone_position(angle: Any, cone_count: int) -> Any:
    """Return a positive number whose integer part, modulo ``cone_count``, is the cone's index.

    ``angle``, a float or an array, is counterclockwise in radians. Cones are counted clockwise.
    """
    return angle * (-cone_count / math.tau) + (cone_count + 0.5)
