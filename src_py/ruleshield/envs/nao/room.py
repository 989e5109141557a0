"""Room layouts, from which both the MuJoCo model and the Webots world are built.

A map has one symbol for each cell: ``B`` and ``Y`` are boxes, ``R`` is the doorway that the balls
block, ``G`` is the low wall behind it, ``.`` is floor, and an arrow is the robot's start pose.
Positions are in metres from the start pose, with +x forward and +y to the left.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ruleshield.envs.domain import NO_NOVELTY, create_level_rng

ACTIONS = ("go_right", "go_left", "go_forward", "push")
RIGHT, LEFT, FORWARD, PUSH = range(4)
QUARTER_TURNS = {RIGHT: -1, LEFT: 1, FORWARD: 0}

CELL_SIZE = 0.7  # m
BOX_HEIGHT = 0.6  # m
GOAL_HEIGHT = 0.25  # m
BALL_RADIUS = 0.31  # m
BALL_MASS = 0.3  # kg

# RGB, from 0 to 1.
COLOURS = {
    "blue": (0.1, 0.25, 0.9),
    "yellow": (0.95, 0.8, 0.1),
    "red": (0.9, 0.1, 0.1),
    "green": (0.1, 0.75, 0.2),
}
FLOOR_COLOUR = (0.62, 0.6, 0.57)
SKY_COLOUR = (0.93, 0.94, 0.96)

NOVELTIES = ("new-layout", "unmarked-layout", "swapped-colours")

#: A generated room is rejected if this many random actions solve it with a higher probability.
RANDOM_POLICY_STEPS = 10
MAX_RANDOM_SUCCESS_PROBABILITY = 0.15

# Both are indexed by heading.
_START_SYMBOLS = ">^<v"
_FORWARD_OFFSETS = ((0, 1), (-1, 0), (0, -1), (1, 0))  # rows, columns

#: Rows and columns from the doorway. It is off-centre, so that the balls roll apart.
_SECOND_BALL_OFFSET = (-1.6, 0.5)
_FLOOR_SIZE = 5  # cells along each side of a generated room
_BOX_PROBABILITY = 0.15  # for each floor cell of a generated room


class GridPose(NamedTuple):
    """A cell, and a heading in quarter turns anticlockwise from the map's right."""

    row: int
    column: int
    heading: int


class RoomObject(NamedTuple):
    """A box or a ball on the floor. Lengths are in metres."""

    colour: str
    x: float
    y: float
    height: float


@dataclass(frozen=True)
class Room:
    """One layout. Its doorway opens towards the top of the map.

    Attributes:
        rows: The map, from top to bottom.
        colours: The colours of the symbols ``B``, ``Y`` and ``R``.
    """

    rows: tuple[str, ...]
    colours: tuple[str, ...] = ("blue", "yellow", "red")

    @cached_property
    def start(self) -> GridPose:
        """The robot's start pose."""
        return next(
            GridPose(row, column, _START_SYMBOLS.index(symbol))
            for row, column, symbol in self._iter_cells()
            if symbol in _START_SYMBOLS
        )

    @cached_property
    def routes(self) -> dict[GridPose | None, tuple[int, ...]]:
        """A shortest action sequence to each reachable pose. The key None is the goal."""
        routes: dict[GridPose | None, tuple[int, ...]] = {self.start: ()}
        queue = [self.start]
        for pose in queue:
            for action in range(len(ACTIONS)):
                next_pose = self.get_next_pose(pose, action)
                if next_pose in routes:
                    continue
                routes[next_pose] = (*routes[pose], action)
                if next_pose is not None:
                    queue.append(next_pose)
        return routes

    def get_boxes(self) -> list[RoomObject]:
        """Return the static objects, including the goal wall. Each fills one cell."""
        boxes = []
        for row, column, symbol in self._iter_cells():
            if symbol in "BYG":
                x, y = self._compute_position(row, column)
                height = GOAL_HEIGHT if symbol == "G" else BOX_HEIGHT
                boxes.append(RoomObject(self.get_colour(symbol), x, y, height))
        return boxes

    def get_balls(self) -> list[RoomObject]:
        """Return the ball in the doorway, and the one behind it."""
        row, column = next(cell[:2] for cell in self._iter_cells() if cell[2] == "R")
        row_offset, column_offset = _SECOND_BALL_OFFSET
        return [
            RoomObject(self.get_colour("R"), *self._compute_position(*cell), 2 * BALL_RADIUS)
            for cell in ((row, column), (row + row_offset, column + column_offset))
        ]

    def get_colour(self, symbol: str) -> str:
        """Return the key in ``COLOURS`` for the map symbol ``symbol``."""
        return (*self.colours, "green")["BYRG".index(symbol)]

    def get_cell_ahead(self, pose: GridPose) -> str:
        """Return the symbol of the cell in front of ``pose``."""
        row, column, _ = _step_forward(pose)
        return self.rows[row][column]

    def get_next_pose(self, pose: GridPose, action: int) -> GridPose | None:
        """Return the noise-free result of ``action`` at ``pose``, or None for the goal."""
        if action == PUSH:
            return None if self.get_cell_ahead(pose) == "R" else pose
        pose = pose._replace(heading=(pose.heading + QUARTER_TURNS[action]) % 4)
        while self.get_cell_ahead(pose) not in "BYR":
            pose = _step_forward(pose)
        return pose

    def compute_random_success_probability(self, step_count: int = RANDOM_POLICY_STEPS) -> float:
        """Return the probability that at most ``step_count`` random actions reach the goal."""
        path_counts: Counter[GridPose | None] = Counter([self.start])
        for _ in range(step_count):
            previous_counts, path_counts = path_counts, Counter()
            for pose, path_count in previous_counts.items():
                for action in range(len(ACTIONS)):
                    next_pose = None if pose is None else self.get_next_pose(pose, action)
                    path_counts[next_pose] += path_count
        return path_counts[None] / len(ACTIONS) ** step_count

    def _iter_cells(self) -> Iterator[tuple[int, int, str]]:
        for row, symbols in enumerate(self.rows):
            for column, symbol in enumerate(symbols):
                yield row, column, symbol

    def _compute_position(self, row: float, column: float) -> tuple[float, float]:
        """Return a cell's (x, y) in the frame of the start pose, in metres."""
        offset = complex(column - self.start.column, self.start.row - row) * CELL_SIZE
        offset *= (-1j) ** self.start.heading
        return round(offset.real, 3) + 0.0, round(offset.imag, 3) + 0.0  # + 0.0 removes -0.0


#: A reconstruction: the paper gives the colours and the solution (right, left, push), but no map.
PAPER_ROOM = Room(
    (
        " BGGGY",
        " Y...B",
        " B...Y",
        "BYBRYB",
        "Y....B",
        "BB...Y",
        "Y^..YB",
        "B....Y",
        "YBYBYB",
    )
)


def generate_room(novelty: str, level: int) -> Room:
    """Generate a room by rejection sampling. Its solution has both turns and a push.

    Args:
        novelty: ``NO_NOVELTY`` gives ``PAPER_ROOM``. On the shortest route of a ``new-layout``, a
            blue box indicates a right turn and a yellow one a left turn, as in the paper. An
            ``unmarked-layout`` has random box colours. In ``swapped-colours`` red is a box colour.
        level: The level number, which seeds the layout.
    """
    if novelty == NO_NOVELTY:
        return PAPER_ROOM
    rng = create_level_rng(novelty, level)
    while True:
        grid = _sample_grid(rng)
        room = _build_room(grid)
        if not _is_valid_room(room):
            continue
        if novelty == "unmarked-layout":
            return room
        if not _mark_route(grid, room):
            continue
        room = _build_room(grid)
        if novelty != "swapped-colours":
            return room
        colour_orders = [order for order in permutations(room.colours) if order[-1] != "red"]
        return replace(room, colours=colour_orders[rng.integers(len(colour_orders))])


def _step_forward(pose: GridPose) -> GridPose:
    row_offset, column_offset = _FORWARD_OFFSETS[pose.heading]
    return GridPose(pose.row + row_offset, pose.column + column_offset, pose.heading)


def _build_room(grid: np.ndarray) -> Room:
    return Room(tuple("".join(row) for row in grid))


def _is_valid_room(room: Room) -> bool:
    solution = room.routes.get(None, ())
    return (
        {RIGHT, LEFT} <= set(solution)
        and room.get_cell_ahead(room.start) in "BY"
        and room.compute_random_success_probability() <= MAX_RANDOM_SUCCESS_PROBABILITY
    )


def _sample_grid(rng: np.random.Generator) -> np.ndarray:
    """Return a map: the goal alcove in rows 0 to 2, the doorway in row 3, and the floor below."""
    grid = rng.choice(["B", "Y"], (_FLOOR_SIZE + 5, _FLOOR_SIZE + 2))
    door_column = int(rng.integers(2, _FLOOR_SIZE))
    alcove_columns = slice(door_column - 1, door_column + 2)
    grid[:3, : door_column - 2] = " "
    grid[:3, door_column + 3 :] = " "
    grid[0, alcove_columns] = "G"
    grid[1:3, alcove_columns] = "."
    grid[3, door_column] = "R"
    floor = grid[4:-1, 1:-1]
    floor[rng.random(floor.shape) > _BOX_PROBABILITY] = "."
    start_symbol = rng.choice(list(_START_SYMBOLS))
    start_cell = tuple(rng.integers(_FLOOR_SIZE, size=2))
    floor[start_cell] = start_symbol
    return grid


def _mark_route(grid: np.ndarray, room: Room) -> bool:
    """Colour the boxes on the shortest route in ``grid``. Return False if one needs two colours."""
    symbol_by_cell: dict[tuple[int, int], str] = {}
    pose = room.start
    for action in room.routes[None][:-1]:
        cell = _step_forward(pose)[:2]
        symbol = "B" if action == RIGHT else "Y"
        if symbol_by_cell.setdefault(cell, symbol) != symbol:
            return False
        grid[cell] = symbol
        pose = room.get_next_pose(pose, action) or pose
    return True
