"""A seeded room layout. Positions are complex: x and y in metres from the centre of the room."""

from typing import NamedTuple

import numpy as np

ROOM_HALF_SIZE = 5.0  # metres
NOVEL_OBJECT_RADIUS = 0.2  # metres

_WALL_HALF_THICKNESS = 0.05  # metres
_PARTITION_HALF_LENGTH = 0.8  # metres
_BOX_HALF_SIZE_RANGE = (0.15, 0.4)  # metres
_MIN_AISLE_WIDTH = 0.9  # metres between any two objects
_PARTITION_COUNT, _BOX_COUNT, _NOVEL_OBJECT_COUNT = 2, 6, 3
_CANDIDATE_POSITION_COUNT = 200


class Block(NamedTuple):
    """A rectangle of the class ``kind``. ``half_size`` is complex, along its own x and y axes."""

    kind: str
    centre: complex
    half_size: complex
    yaw: float = 0.0

    def compute_distances(self, positions: np.ndarray) -> np.ndarray:
        """Return the distance of each of ``positions`` from the rectangle; 0 inside."""
        local_positions = (positions - self.centre) * np.exp(-1j * self.yaw)
        x_distances = np.maximum(np.abs(local_positions.real) - self.half_size.real, 0)
        y_distances = np.maximum(np.abs(local_positions.imag) - self.half_size.imag, 0)
        return np.asarray(np.hypot(x_distances, y_distances))


class RoomLayout:
    """A square room, which ``seed`` determines.

    Attributes:
        blocks: Four walls, two partitions and six boxes.
        novel_positions: Where a novelty puts its three objects.
    """

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng((seed, 0))
        wall_distance = ROOM_HALF_SIZE + _WALL_HALF_THICKNESS
        wall_half_size = complex(_WALL_HALF_THICKNESS, ROOM_HALF_SIZE)
        self.blocks = [
            Block("wall", wall_distance * 1j**side, wall_half_size, side * np.pi / 2)
            for side in range(4)
        ]
        self.novel_positions: list[complex] = []
        for _ in range(_PARTITION_COUNT):
            self._add_block("wall", complex(_WALL_HALF_THICKNESS, _PARTITION_HALF_LENGTH), rng)
        for _ in range(_BOX_COUNT):
            self._add_block("box", complex(*rng.uniform(*_BOX_HALF_SIZE_RANGE, 2)), rng)
        for _ in range(_NOVEL_OBJECT_COUNT):
            position = self.sample_free_position(rng, NOVEL_OBJECT_RADIUS + _MIN_AISLE_WIDTH)
            self.novel_positions.append(position)

    def compute_distances(self, positions: np.ndarray) -> np.ndarray:
        """Return the distance of each of ``positions`` from the nearest block or novel object."""
        distances = [block.compute_distances(positions) for block in self.blocks]
        for centre in self.novel_positions:
            distances.append(np.abs(positions - centre) - NOVEL_OBJECT_RADIUS)
        return np.asarray(np.min(distances, axis=0))

    def sample_free_position(self, rng: np.random.Generator, clearance: float) -> complex:
        """Return a random position with ``clearance`` metres free or, failing that, the most."""
        coordinates = rng.uniform(-ROOM_HALF_SIZE, ROOM_HALF_SIZE, 2 * _CANDIDATE_POSITION_COUNT)
        candidates = coordinates.view(complex)
        clearances = np.minimum(self.compute_distances(candidates), clearance)
        return complex(candidates[clearances.argmax()])

    def _add_block(self, kind: str, half_size: complex, rng: np.random.Generator) -> None:
        centre = self.sample_free_position(rng, abs(half_size) + _MIN_AISLE_WIDTH)
        self.blocks.append(Block(kind, centre, half_size, rng.uniform(0, np.pi)))
