"""The robot's outline, and the time until it touches a point.

Points are complex numbers in the base frame, in metres: the real part is ahead, and the imaginary
part is to the left.

Under a constant velocity ``v`` and turn rate ``2h``, a static point ``p`` is at
``(p - u (v + ihp)) / (1 + ihu)`` after the time ``atan(hu) / h``. So a contact within half a turn
is a root of a quadratic in ``u``, on curves, straight lines and turns on the spot alike. The
*contact rate* of a point is ``1 / u``, the inverse collision time on a straight line. It is NaN or
not positive if the point is never touched.
"""

import math

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import Command
from ruleshield.robot.settings import DEFAULT_RADIUS, VelocitySettings

_MIN_TURN_RATE = 1e-6  # rad/s
_EPSILON = 1e-6  # a point inside the outline is treated as this far outside it
_CIRCLE_VERTEX_COUNT = 32

#: What ``compute_contact_rates`` needs of a set of points, whatever the velocity.
PreparedPoints = tuple[np.ndarray, ...]


class CircleFootprint:
    """A circle around the origin of the base.

    Attributes:
        swing_radius: Speed in m/s at which a turn of 1 rad/s moves the outline into new space.
    """

    def __init__(self, radius: float) -> None:
        self.radius = radius
        self.swing_radius = 0.0

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distance of each of ``points`` from the outline, negative inside."""
        return np.abs(points) - self.radius

    def get_normal(self, point: complex) -> complex:
        """Return the outward unit normal of the outline where it is nearest to ``point``."""
        return point / abs(point) if point else 1 + 0j

    def get_outline(self) -> np.ndarray:
        """Return the vertices of the outline, counterclockwise."""
        angles = np.linspace(0, math.tau, _CIRCLE_VERTEX_COUNT, endpoint=False)
        return self.radius * np.exp(1j * angles)

    def prepare_points(self, points: np.ndarray, distances: np.ndarray) -> PreparedPoints:
        """Precompute for ``points``, whose ``distances`` are from ``compute_distances``."""
        inverse_powers = 1 / np.maximum(distances * (distances + 2 * self.radius), _EPSILON)
        return points * inverse_powers, inverse_powers

    def compute_contact_rates(
        self, prepared: PreparedPoints, velocity: complex, half_turn_rate: float
    ) -> np.ndarray:
        """Return each point's contact rate. One inside is touched at once if it comes nearer."""
        scaled_points, inverse_powers = prepared
        projections = scaled_points * velocity.conjugate()
        along = projections.real
        discriminants = along * along - inverse_powers * abs(velocity) ** 2
        if half_turn_rate:
            discriminants += projections.imag * (2 * half_turn_rate) - half_turn_rate**2
        return along + np.sqrt(discriminants)


class PolygonFootprint:
    """A convex polygon, with the same methods as ``CircleFootprint``.

    Args:
        corners: Complex vertices, counterclockwise.
        padding: Metres by which each edge is moved outwards.
    """

    def __init__(self, corners: np.ndarray, padding: float) -> None:
        edges = np.roll(corners, -1) - corners
        normals = -1j * edges / np.abs(edges)
        previous_normals = np.roll(normals, 1)
        corner_cosines = (normals / previous_normals).real
        self._corners = corners + padding * (normals + previous_normals) / (1 + corner_cosines)
        self.radius = self.swing_radius = float(np.abs(self._corners).max())
        self._bounding_circle = CircleFootprint(self.radius)
        self._unpadded = PolygonFootprint(corners, 0.0) if padding else self

        # Each edge has a frame, with x outwards and y along it. These have shape (edge_count, 1).
        self._edge_rotations = normals.conj()[:, None]
        start_corners = self._corners[:, None] * self._edge_rotations
        end_corners = np.roll(self._corners, -1)[:, None] * self._edge_rotations
        self._edge_offsets = start_corners.real
        self._edge_starts, self._edge_ends = start_corners.imag, end_corners.imag
        offsets = self._edge_offsets.ravel().tolist()
        self._offsets_by_normal = dict(zip(normals.tolist(), offsets, strict=True))

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance from the line of the nearest edge, negative inside."""
        return ((points * self._edge_rotations).real - self._edge_offsets).max(axis=0)

    def get_normal(self, point: complex) -> complex:
        offsets = self._offsets_by_normal
        return max(offsets, key=lambda normal: (point / normal).real - offsets[normal])

    def get_outline(self) -> np.ndarray:
        return self._corners

    def prepare_points(self, points: np.ndarray, distances: np.ndarray) -> PreparedPoints:
        circle_distances = self._bounding_circle.compute_distances(points)
        for_circle = self._bounding_circle.prepare_points(points, circle_distances)
        return points, distances, circle_distances <= 0, *for_circle

    def compute_contact_rates(
        self, prepared: PreparedPoints, velocity: complex, half_turn_rate: float
    ) -> np.ndarray:
        """Return each point's contact rate.

        The padding is dropped while a point is inside it, or a wall alongside would forbid all
        motion.
        """
        points, distances, is_in_circle, *for_circle = prepared
        polygon = self._unpadded if len(distances) and distances.min() <= 0 else self
        circle_rates = self._bounding_circle.compute_contact_rates(
            tuple(for_circle), velocity, half_turn_rate
        )
        candidates = np.flatnonzero(is_in_circle | (circle_rates > 0))
        rates = np.zeros(len(points))
        rates[candidates] = polygon._solve_edge_contacts(
            points[candidates], velocity, half_turn_rate
        )
        return rates

    def _solve_edge_contacts(self, points: np.ndarray, velocity: complex, h: float) -> np.ndarray:
        """Return contact rates from each edge's quadratic, in the module docstring's symbols."""
        p, v = points * self._edge_rotations, velocity * self._edge_rotations
        edge_distances = p.real - self._edge_offsets
        closing_speeds = v.real - 2 * h * p.imag
        quadratic_terms = h * (h * (p.real + self._edge_offsets) + v.imag)
        discriminants = closing_speeds * closing_speeds + 4 * quadratic_terms * edge_distances
        u = 2 * edge_distances / (closing_speeds + np.sqrt(discriminants))
        crossings = ((p - u * (v + 1j * h * p)) / (1 + 1j * h * u)).imag
        enters_edge = (u > 0) & (crossings >= self._edge_starts) & (crossings <= self._edge_ends)
        rates = np.where(enters_edge, 1 / u, 0.0).max(axis=0)

        distances = edge_distances.max(axis=0)
        is_inside = distances <= 0
        if is_inside.any():
            goes_deeper = ((edge_distances == distances) & (closing_speeds > _EPSILON)).any(axis=0)
            comes_nearer = (points * velocity.conjugate()).real > 0
            rates[is_inside & (goes_deeper | comes_nearer)] = 1 / _EPSILON
        return rates


Footprint = CircleFootprint | PolygonFootprint


def get_sweep_speed(command: Command, footprint: Footprint) -> float:
    """Return an upper bound in m/s on how fast ``command`` moves the outline into new space."""
    return math.hypot(command.vx, command.vy) + abs(command.wz) * footprint.swing_radius


def get_rim_speed(command: Command, footprint: Footprint) -> float:
    """Return the linear speed of ``command`` in m/s or, if higher, its turn's at the outline."""
    return max(math.hypot(command.vx, command.vy), abs(command.wz) * footprint.radius)


def get_contact_time(
    footprint: Footprint, points: np.ndarray, command: Command
) -> tuple[float, int]:
    """Return the seconds until ``command`` first touches one of ``points``, and that one's index.

    The time is infinite if there is no contact within half a turn. ``points`` must not be empty.
    """
    velocity, half_turn_rate = complex(command.vx, command.vy), command.wz / 2
    prepared = footprint.prepare_points(points, footprint.compute_distances(points))
    with np.errstate(invalid="ignore", divide="ignore"):
        rates = footprint.compute_contact_rates(prepared, velocity, half_turn_rate)
    index = int(np.fmax(rates, 0.0).argmax())
    return convert_rate_to_time(float(rates[index]), half_turn_rate), index


def convert_rate_to_time(contact_rate: float, half_turn_rate: float) -> float:
    """Return the seconds until a contact with this ``contact_rate``; infinite if there is none."""
    if not contact_rate > 0:
        return math.inf
    if abs(half_turn_rate) < _MIN_TURN_RATE:
        return 1 / contact_rate
    return math.atan(half_turn_rate / contact_rate) / half_turn_rate


def predict_path(command: Command, times: np.ndarray) -> np.ndarray:
    """Return the complex position of the base after holding ``command`` for each of ``times``."""
    half_angles = command.wz * times / 2
    chords = times * np.sinc(half_angles / math.pi) * np.exp(1j * half_angles)
    return complex(command.vx, command.vy) * chords


def build_footprint(settings: VelocitySettings, padding: float) -> Footprint:
    """Return the footprint in ``settings``, or the default one, enlarged by ``padding`` metres.

    Raises:
        RuleshieldError: ``settings.footprint`` is not a convex polygon.
    """
    coordinates = settings.footprint
    if not coordinates:
        return CircleFootprint((settings.radius or DEFAULT_RADIUS) + padding)
    if len(coordinates) % 2 or len(coordinates) < 6:
        raise RuleshieldError(
            f"footprint needs x and y of at least three corners, got {len(coordinates)} numbers"
        )
    corners = np.array(coordinates, dtype=float).view(complex)
    corners = corners[corners != np.roll(corners, 1)]
    for ordered_corners in (corners, corners[::-1]):
        if _is_convex_counterclockwise(ordered_corners):
            return PolygonFootprint(ordered_corners, padding)
    raise RuleshieldError(
        f"footprint must be convex, with its corners in order, got {list(coordinates)}; "
        "give its convex hull"
    )


def _is_convex_counterclockwise(corners: np.ndarray) -> bool:
    if len(corners) < 3:
        return False
    edges = np.roll(corners, -1) - corners
    left_offsets = ((corners[:, None] - corners) * edges.conj()).imag
    return bool(left_offsets.min() > -_EPSILON and left_offsets.max() > _EPSILON)
