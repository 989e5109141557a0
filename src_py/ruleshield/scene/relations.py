"""Discretise a scene into qualitative relations."""

from bisect import bisect_left
from math import atan2, hypot, isnan, tau
from typing import NamedTuple

from ruleshield.errors import RuleshieldError
from ruleshield.scene.objects import Scene
from ruleshield.scene.vocabulary import BinEdges, Vocabulary

#: One object's value for each of ``RELATIONS``, or "" where it has none. An object that
#: overlaps the agent has no direction, and one beyond the last band has no distance.
ObjectAttributes = tuple[str, ...]


class Relations(NamedTuple):
    """A discretised scene.

    Attributes:
        own: The bin of each of the agent's state variables.
        objects: The attributes of each object in the observation field.
    """

    own: tuple[str, ...]
    objects: tuple[ObjectAttributes, ...]


class RelationExtractor:
    """Converts scenes to relations in ``vocabulary``.

    Attributes:
        band_names: The band names, followed by "" for distances beyond the last band.
        band_edges: The inclusive upper edge of each band, in the vocabulary's unit.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._cone_names = vocabulary.cone_names
        self._cones_per_radian = vocabulary.cones / tau
        self.band_names = (*vocabulary.sorts["band"], "")
        self.band_edges = [edge for _, edge in vocabulary.bands]

    def __call__(self, scene: Scene) -> Relations:
        """Return the relations of ``scene``, omitting objects entirely outside the field."""
        vocabulary = self.vocabulary
        field_half_width, field_half_height = vocabulary.field
        horizon = vocabulary.horizon
        class_spellings = vocabulary.class_spellings
        objects, _, _, ego_half_width, ego_half_height, ego_state, _ = scene
        attributes = []
        for class_name, x, y, half_width, half_height, vx, vy in objects:
            if abs(y) - half_height > field_half_height or abs(x) - half_width > field_half_width:
                continue
            class_name = class_spellings.get(class_name) or vocabulary.resolve_class(class_name)
            # Inflating the object by the agent's extent reduces the agent to a point.
            half_width += ego_half_width
            half_height += ego_half_height
            gap_x = _compute_gap(x, half_width)
            gap_y = _compute_gap(y, half_height)
            cone, band = self.locate_offset(gap_x, gap_y)
            if not (horizon and (vx or vy)):
                attributes.append((class_name, cone, band, "still", cone, band))
            elif (separation_rate := gap_x * vx + gap_y * vy) > 0:  # the closest approach is now
                attributes.append((class_name, cone, band, "receding", cone, band))
            else:
                motion = "approaching" if separation_rate else "passing"
                closest_x, closest_y = compute_closest_approach(
                    x, y, half_width, half_height, vx * horizon, vy * horizon
                )
                closest_cone, closest_band = self.locate_offset(closest_x, closest_y)
                attributes.append((class_name, cone, band, motion, closest_cone, closest_band))
        ego_bins = self.discretize_state(ego_state) if vocabulary.own else ()
        return Relations(ego_bins, tuple(attributes))

    def locate_offset(self, x: float, y: float) -> tuple[str, str]:
        """Return the cone and the band of the point ``x`` east and ``y`` north of the agent."""
        distance = hypot(x, y)
        if distance > 0:
            cone_index = round(atan2(x, y) * self._cones_per_radian)
            cone = self._cone_names[cone_index % len(self._cone_names)]
        elif distance == 0:
            cone = ""
        else:
            raise RuleshieldError(
                f"the detector reported a position that is not a number: x={x}, y={y}"
            )
        return cone, self.band_names[bisect_left(self.band_edges, distance)]

    def discretize_state(self, ego_state: tuple[float, ...]) -> tuple[str, ...]:
        """Return the bin of each value of ``ego_state``, which follows ``vocabulary.own``."""
        state_variables = self.vocabulary.own
        if len(ego_state) != len(state_variables):
            raise RuleshieldError(
                f"a scene has {len(ego_state)} own measures, "
                f"and the domain names {len(state_variables)}: Scene.own={ego_state}"
            )
        if any(map(isnan, ego_state)):
            raise RuleshieldError(
                f"the detector reported a measure that is not a number: Scene.own={ego_state}"
            )
        return tuple(
            find_bin(value, bin_edges)
            for value, (_, bin_edges) in zip(ego_state, state_variables, strict=True)
        )


def find_bin(value: float, bin_edges: BinEdges) -> str:
    """Return the name of the bin that contains ``value``. The last bin is unbounded above."""
    for name, edge in bin_edges:
        if value <= edge:
            return name
    return bin_edges[-1][0]


def compute_closest_approach(
    x: float, y: float, half_width: float, half_height: float, dx: float, dy: float
) -> tuple[float, float]:
    """Return the point nearest the origin in the area that a moving, axis-aligned box sweeps.

    Args:
        x, y: The box's initial centre.
        half_width, half_height: Half its extent along x and y.
        dx, dy: Its displacement.
    """
    if not (dx and dy):  # the swept area is itself an axis-aligned box
        return (
            _compute_gap(x + dx / 2, half_width + abs(dx) / 2),
            _compute_gap(y + dy / 2, half_height + abs(dy) / 2),
        )
    # Slab test. Times are fractions of the displacement.
    x_entry, x_exit = sorted(((-x - half_width) / dx, (-x + half_width) / dx))
    y_entry, y_exit = sorted(((-y - half_height) / dy, (-y + half_height) / dy))
    if max(x_entry, y_entry, 0.0) <= min(x_exit, y_exit, 1.0):
        return 0.0, 0.0
    # Otherwise the minimum is at either end of the motion, or where a corner is nearest.
    corners = [(x + i * half_width, y + j * half_height) for i in (-1, 1) for j in (-1, 1)]
    length = hypot(dx, dy)
    unit_x, unit_y = dx / length, dy / length
    corner_times = [
        -(corner_x * unit_x + corner_y * unit_y) / length for corner_x, corner_y in corners
    ]
    times = [0.0, 1.0, *(time for time in corner_times if 0 < time < 1)]
    gaps = [
        (_compute_gap(x + time * dx, half_width), _compute_gap(y + time * dy, half_height))
        for time in times
    ]
    return min(gaps, key=lambda gap: hypot(*gap))


def _compute_gap(centre: float, half_length: float) -> float:
    """Return the point of an interval that is nearest to 0. NaN propagates."""
    if abs(centre) <= half_length:
        return 0.0
    return centre - half_length if centre > 0 else centre + half_length
