"""A layered layout for a lattice of concepts, with the most general ones at the top."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

# All in pixels.
_BOX_WIDTH = 190
_BOX_HEIGHT = 84
_COLUMN_PITCH = _BOX_WIDTH + 14
_ROW_GAP = 44
_ROW_PITCH = _BOX_HEIGHT + _ROW_GAP
_VERTICAL_MARGIN = 2


class LatticeLayout(NamedTuple):
    """The geometry of a lattice, in pixels.

    Attributes:
        width: Of the drawing.
        height: Of the drawing.
        positions: The midpoint of the top edge of each concept's box.
        edges: Pairs of a parent's and a child's name.
        box_size: The width and height of every box.
    """

    width: float
    height: float
    positions: dict[str, tuple[float, float]]
    edges: list[tuple[str, str]]
    box_size: tuple[int, int] = _BOX_WIDTH, _BOX_HEIGHT


def compute_lattice_layout(parents: Mapping[str, Sequence[str]]) -> LatticeLayout:
    """Position each concept below all of its parents, and near their mean column.

    Args:
        parents: The parents' names for each concept. A parent that is not a key is ignored.
    """
    pending = {
        name: [parent for parent in parent_names if parent in parents]
        for name, parent_names in parents.items()
    }
    edges = [(parent, name) for name, parent_names in pending.items() for parent in parent_names]
    column_by_name: dict[str, float] = {}

    def compute_mean_parent_column(name: str) -> float:
        return fmean([column_by_name.get(parent, 0.0) for parent in pending[name]] or [0.0])

    rows: list[list[str]] = []
    while pending:
        ready = [name for name in pending if column_by_name.keys() >= set(pending[name])]
        row = sorted(ready or pending, key=compute_mean_parent_column)  # none is ready in a cycle
        centre_index = (len(row) - 1) / 2
        for index, name in enumerate(row):
            column_by_name[name] = index - centre_index
            del pending[name]
        rows.append(row)

    width = _COLUMN_PITCH * max(map(len, rows), default=0)
    height = len(rows) * _ROW_PITCH - _ROW_GAP + 2 * _VERTICAL_MARGIN
    positions = {}
    for depth, row in enumerate(rows):
        y = float(_VERTICAL_MARGIN + depth * _ROW_PITCH)
        for name in row:
            positions[name] = width / 2 + column_by_name[name] * _COLUMN_PITCH, y
    return LatticeLayout(width, height, positions, edges)
