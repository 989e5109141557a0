"""The grid of cells that axioms quantify over, and the rasterization of scenes to maps."""

import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ruleshield.agents.ltn.formulas import AVOID, GOTO, KEYWORDS
from ruleshield.errors import RuleshieldError
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.vocabulary import Vocabulary

RELATIONS = ("next_to", "above", "below", "left_of", "right_of", "same")
MAX_CELLS = 17 * 17
NEIGHBOUR_COUNT = 4  # north, south, west, east

_BUILTIN_TYPES = ("agent", "empty")
_RESERVED_NAMES = (*_BUILTIN_TYPES, *RELATIONS, GOTO, AVOID, *KEYWORDS)
_OFF_GRID = -1  # a cell index
_MAX_SAMPLED_OBJECTS_PER_CELL = 3
_OVERLAP_PROBABILITY = 0.5  # that a sampled scene allows several objects in a cell


@dataclass(frozen=True)
class Grid:
    """Cells in row-major order. A map is an array with one truth value per cell.

    Attributes:
        is_board: Whether the grid is fixed in the world frame, with its top left cell at the
            origin. Otherwise it is centred on the agent.
        one_per_cell: Whether a cell contains at most one object or the agent.
        cell_size: The side length of a cell, in the domain's unit.
    """

    classes: tuple[str, ...]
    rows: int
    columns: int
    is_board: bool = False
    one_per_cell: bool = False
    cell_size: int = 1

    @classmethod
    def from_vocabulary(cls, vocabulary: Vocabulary) -> "Grid":
        """Cover ``vocabulary.field`` with at most ``MAX_CELLS`` cells of minimal integer size."""
        cell_size = 1
        while True:
            columns, rows = (2 * math.ceil(extent / cell_size) + 1 for extent in vocabulary.field)
            if columns * rows <= MAX_CELLS:
                return cls(vocabulary.classes, rows, columns, cell_size=cell_size)
            cell_size += 1

    @cached_property
    def cell_count(self) -> int:
        return self.rows * self.columns

    @cached_property
    def types(self) -> tuple[str, ...]:
        """The unary predicates: a unique identifier for each class, then ``agent``, ``empty``."""
        predicates: list[str] = []
        for class_name in self.classes:
            predicate = re.sub(r"\W|^(?=\d)", "_", class_name)
            while predicate in predicates or predicate in _RESERVED_NAMES:
                predicate += "_"
            predicates.append(predicate)
        return *predicates, *_BUILTIN_TYPES

    @cached_property
    def relations(self) -> dict[str, np.ndarray]:
        """The truth table of each of ``RELATIONS``, as float32 of shape (cells, cells)."""
        rows, columns = divmod(np.arange(self.cell_count), self.columns)
        row_offsets = np.subtract.outer(rows, rows)
        column_offsets = np.subtract.outer(columns, columns)
        distances = abs(row_offsets) + abs(column_offsets)
        tables = {
            "next_to": distances == 1,
            "above": (column_offsets == 0) & (row_offsets < 0),
            "below": (column_offsets == 0) & (row_offsets > 0),
            "left_of": (row_offsets == 0) & (column_offsets < 0),
            "right_of": (row_offsets == 0) & (column_offsets > 0),
            "same": distances == 0,
        }
        return {name: tables[name].astype(np.float32) for name in RELATIONS}

    @cached_property
    def _empty_type_maps(self) -> array:
        empty_cell = array("f", [0] * (len(self.types) - 1) + [1])
        return empty_cell * self.cell_count

    @cached_property
    def _get_covered_cells(self) -> Callable[[int, int, Object], frozenset[int]]:
        return lru_cache(maxsize=4096)(self._compute_covered_cells)

    @cached_property
    def _class_indices(self) -> dict[str, int]:
        return {class_name: index for index, class_name in enumerate(self.classes)}

    @cached_property
    def _neighbours(self) -> list[list[int]]:
        """The cells north, south, west and east of each cell, or ``_OFF_GRID``."""
        cells = np.arange(self.cell_count).reshape(self.rows, -1)
        padded = np.pad(cells, 1, constant_values=_OFF_GRID)
        shifted = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        return np.stack(shifted, -1).reshape(self.cell_count, NEIGHBOUR_COUNT).tolist()

    def locate_agent(self, scene: Scene) -> tuple[int, int]:
        """Return the (row, column) of the agent in ``scene``."""
        if not self.is_board:
            return self.rows // 2, self.columns // 2
        row, column = -round(scene.y), round(scene.x)
        if not (0 <= row < self.rows and 0 <= column < self.columns):
            raise RuleshieldError(
                f"the agent's position ({scene.x}, {scene.y}) is off the board of {self.rows} rows "
                f"and {self.columns} columns; x is the column, and y is minus the row"
            )
        return row, column

    def compute_type_maps(self, scene: Scene) -> np.ndarray:
        """Return the maps of ``types`` in ``scene``, as float32 of shape (cells, types).

        An object marks every cell that it mostly covers.
        """
        row, column = self.locate_agent(scene)
        class_indices, get_covered_cells = self._class_indices, self._get_covered_cells
        type_count = len(self.types)
        agent_index, empty_index = type_count - 2, type_count - 1
        buffer = self._empty_type_maps[:]  # item assignment is much faster than with numpy
        for obj in scene.objects:
            if (class_index := class_indices.get(obj.kind)) is not None:
                for cell in get_covered_cells(row, column, obj):
                    offset = cell * type_count
                    buffer[offset + class_index] = 1
                    buffer[offset + empty_index] = 0
        offset = (row * self.columns + column) * type_count
        buffer[offset + agent_index] = 1
        buffer[offset + empty_index] = 0
        return np.ndarray((self.cell_count, type_count), np.float32, buffer)

    def mask_to_objects(self, scene: Scene, mask: np.ndarray, class_name: str) -> list[Object]:
        """Return the cells in ``mask``, of shape (cells,), as objects of ``class_name``.

        An object of ``scene`` that lies entirely in the mask keeps its extent. Any other cell
        becomes a point, with the velocity of the object that covers it.
        """
        row, column = self.locate_agent(scene)
        cells = mask.nonzero()[0].tolist()
        objects_by_cell: dict[int, list[Object]] = {cell: [] for cell in cells}
        masked_cells = objects_by_cell.keys()
        for obj in scene.objects:
            covered_cells = self._get_covered_cells(row, column, obj)
            for cell in masked_cells & covered_cells:
                if masked_cells >= covered_cells:
                    objects_by_cell[cell].append(obj)
                else:
                    point = self._cell_to_point(row, column, cell, obj.vx, obj.vy)
                    objects_by_cell[cell].append(point)
        objects = []
        for cell in cells:
            objects += objects_by_cell[cell] or [self._cell_to_point(row, column, cell)]
        return [Object(class_name, *obj[1:]) for obj in dict.fromkeys(objects)]

    def find_shortest_paths(
        self, start: int, goals: np.ndarray, obstacles: np.ndarray
    ) -> tuple[list[bool], int]:
        """Search breadth-first from ``goals`` to the cell index ``start``, around ``obstacles``.

        ``goals`` and ``obstacles`` are masks of shape (cells,).

        Returns:
            Whether a shortest path begins north, south, west and east, and its length in cells.
            If no goal is reachable, all four are false.
        """
        neighbours = self._neighbours
        visited = set(obstacles.nonzero()[0].tolist()) | {start, _OFF_GRID}
        frontier = set(goals.nonzero()[0].tolist()) - visited
        length = 1
        while frontier and frontier.isdisjoint(neighbours[start]):
            visited |= frontier
            frontier = {neighbour for cell in frontier for neighbour in neighbours[cell]} - visited
            length += 1
        return [cell in frontier for cell in neighbours[start]], length

    def sample_type_maps(self, rng: np.random.Generator, scene_count: int) -> np.ndarray:
        """Draw from ``rng`` the type maps of scenes of varying density.

        Unless ``one_per_cell`` is set, objects and the agent may overlap in about half of them.

        Returns:
            A float32 array of shape (scene_count, cells, types).
        """
        class_count = len(self.classes)
        concentrations = [1.0] * class_count + [class_count + 2.0]  # the last is for no object
        probabilities = rng.dirichlet(concentrations, scene_count)
        draws_per_cell: int | np.ndarray = 1
        allows_overlap = np.zeros(scene_count, bool)
        if not self.one_per_cell:
            allows_overlap = rng.random(scene_count) < _OVERLAP_PROBABILITY
            draws_per_cell = np.where(allows_overlap, _MAX_SAMPLED_OBJECTS_PER_CELL, 1)[:, None]
        shape = scene_count, self.cell_count
        object_counts = rng.multinomial(draws_per_cell, probabilities[:, None], shape)
        class_maps = object_counts[..., :-1] > 0

        agent_cells: int | np.ndarray = self.cell_count // 2
        if self.is_board:
            agent_cells = rng.integers(self.cell_count, size=scene_count)
        agent_index, empty_index = class_count, class_count + 1
        scene_indices = np.arange(scene_count)
        maps = np.pad(class_maps, ((0, 0), (0, 0), (0, len(_BUILTIN_TYPES)))).astype(np.float32)
        maps[scene_indices, agent_cells] *= allows_overlap[:, None]
        maps[scene_indices, agent_cells, agent_index] = 1
        maps[..., empty_index] = ~maps.any(-1)
        return maps

    def _cell_to_point(
        self, agent_row: int, agent_column: int, cell: int, vx: float = 0.0, vy: float = 0.0
    ) -> Object:
        x = cell % self.columns - agent_column
        y = agent_row - cell // self.columns
        return Object("", x * self.cell_size, y * self.cell_size, vx=vx, vy=vy)

    def _compute_covered_cells(
        self, agent_row: int, agent_column: int, obj: Object
    ) -> frozenset[int]:
        size = self.cell_size
        rows = _get_covered_range(agent_row - obj.y / size, obj.half_height / size, self.rows)
        columns = _get_covered_range(
            agent_column + obj.x / size, obj.half_width / size, self.columns
        )
        return frozenset(row * self.columns + column for row in rows for column in columns)


def _get_covered_range(centre: float, half_extent: float, length: int) -> range:
    """Return the indices below ``length`` that an interval mostly covers. The unit is a cell."""
    radius = max(half_extent - 0.5, 0.0)
    return range(max(round(centre - radius), 0), min(round(centre + radius) + 1, length))
