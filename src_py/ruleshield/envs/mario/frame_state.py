"""The output of both detectors for one frame. Positions are screen pixels, with +y down."""

from typing import NamedTuple

import numpy as np

TILE_SIZE = 16  # pixels
SCREEN_WIDTH, SCREEN_HEIGHT = 256, 240
STATUS_BAR_HEIGHT = 2 * TILE_SIZE  # the tile grid starts below it
ROW_COUNT, COLUMN_COUNT = 13, 16  # tiles
FRAME_SKIP = 4  # frames per step

#: The half width and half height of each sprite's collision box. A lift is a row of girders.
HALF_SIZES = {
    "small_mario": (5, 6),
    "big_mario": (6, 12),
    "goomba": (5, 3),
    "koopa": (6, 6),
    "paratroopa": (6, 6),
    "shell": (6, 6),
    "piranha": (5, 3),
    "firebar": (3, 3),
    "flame": (2, 2),
    "bowser": (8, 10),
    "creature": (6, 6),
    "powerup": (6, 6),
    "girder": (4, 4),
}

_SCREEN_MARGIN = 4  # pixels; a sprite whose centre is nearer to an edge is not reported


class Sprite(NamedTuple):
    """A key of ``HALF_SIZES``, and the centre of the collision box."""

    kind: str
    x: int
    y: int

    @property
    def is_on_screen(self) -> bool:
        return (
            _SCREEN_MARGIN <= self.x <= SCREEN_WIDTH - _SCREEN_MARGIN
            and STATUS_BAR_HEIGHT <= self.y <= SCREEN_HEIGHT - _SCREEN_MARGIN
        )


#: The sentinel for a frame in which Mario is not detected, as when he is above the screen.
UNDETECTED_MARIO = Sprite("small_mario", 120, -TILE_SIZE)


class Motion(NamedTuple):
    """Mario's dynamics, in pixels and frames.

    Attributes:
        jump_gravity: The downward acceleration while the jump button is held.
        gravity: The downward acceleration otherwise.
    """

    vx: float
    vy: float
    jump_gravity: float
    gravity: float
    grounded: bool


class FrameState(NamedTuple):
    """The tiles and sprites of one frame.

    Attributes:
        scroll: The horizontal scroll offset. The pixel detector gives it modulo ``TILE_SIZE``.
        solid_tiles: A ``(ROW_COUNT, COLUMN_COUNT)`` mask of the tiles centred on the screen.
        sprites: All sprites except Mario.
        motion: None if it must be estimated from two frames.
    """

    scroll: int
    solid_tiles: np.ndarray
    mario: Sprite
    sprites: tuple[Sprite, ...]
    motion: Motion | None = None

    @property
    def grid_left(self) -> int:
        return get_left_edge(self.scroll)

    @property
    def feet_y(self) -> int:
        return self.mario.y + HALF_SIZES[self.mario.kind][1]

    def is_solid(self, x: int, y: int) -> bool:
        """Return whether the screen pixel (``x``, ``y``) is in a solid tile."""
        row = (y - STATUS_BAR_HEIGHT) // TILE_SIZE
        column = (x - self.grid_left) // TILE_SIZE
        is_in_grid = 0 <= row < ROW_COUNT and 0 <= column < COLUMN_COUNT
        return is_in_grid and bool(self.solid_tiles[row, column])


def get_left_edge(scroll: int) -> int:
    """Return the screen x of the first tile column's left edge, at scroll offset ``scroll``."""
    return (TILE_SIZE // 2 - scroll) % TILE_SIZE - TILE_SIZE // 2
