"""Decode a frame from the console's 2 KB of RAM.

The addresses and sizes are those of doppelganger's disassembly of the game.
"""

from collections.abc import Iterator
from math import cos, sin, tau

import numpy as np

from ruleshield.envs.mario.frame_state import (
    COLUMN_COUNT,
    HALF_SIZES,
    ROW_COUNT,
    SCREEN_WIDTH,
    TILE_SIZE,
    FrameState,
    Motion,
    Sprite,
    get_left_edge,
)

# Arrays that are indexed by slot. Mario has slot 0.
_ACTIVE_ADDRESS = 0x0E
_TYPE_ADDRESS = 0x15
_STATE_ADDRESS = 0x1D
_SPEED_X_ADDRESS = 0x57  # 1/16 pixel per frame
_PAGE_X_ADDRESS = 0x6D
_X_ADDRESS = 0x86
_SPEED_Y_ADDRESS = 0x9F  # pixels per frame; for a firebar, its angle
_PAGE_Y_ADDRESS = 0xB5
Y_ADDRESS = 0xCE
_SPEED_Y_FRACTION_ADDRESS = 0x433  # 1/256 pixel per frame
_OBJECT_SLOTS = range(1, 7)

_TILE_BUFFER_ADDRESS = 0x500
_CURRENT_GRAVITY_ADDRESS = 0x709  # 1/256 pixel per frame squared
_FALL_GRAVITY_ADDRESS = 0x70A
_SCROLL_PAGE_ADDRESS = 0x71A
_SCROLL_ADDRESS = 0x71C
_AREA_TYPE_ADDRESS = 0x74E
IS_SMALL_ADDRESS = 0x754
POWERUP_ADDRESS = 0x756

_PAGE_SIZE = 256  # pixels
_CASTLE_AREA_TYPE = 3
_DEFEATED_FLAG = 0x20
_SUBSTATE_MASK = 0x07
_MIN_STUNNED_SUBSTATE = 2
_FIREBAR_ANGLE_COUNT = 32
_SEGMENT_SIZE = 8  # pixels; of one fireball in a firebar, and of one girder in a lift

#: For each object type: the sprite kind, and the pixels from its top to the centre of its box.
_SPRITE_BY_TYPE = {
    **dict.fromkeys(range(0x15), ("creature", 15)),
    **dict.fromkeys((0x00, 0x01, 0x03, 0x04), ("koopa", 15)),
    **dict.fromkeys((0x0E, 0x0F, 0x10), ("paratroopa", 15)),
    0x06: ("goomba", 17),
    0x0D: ("piranha", 17),
    0x15: ("flame", 6),
    0x2D: ("bowser", 11),
    0x2E: ("powerup", 15),
}
_FIREBAR_TYPES = range(0x1B, 0x20)  # the last is twice as long
_LIFT_TYPES = range(0x24, 0x2B)
_LIFT_PAIR_TYPES = range(0x2B, 0x2D)
_OCCLUDABLE_KINDS = ("piranha", "powerup")  # they emerge from a pipe or a block

#: Empty space, the flagpole, coins, the axe and the like.
_PASSABLE_TILE_IDS = [0x00, 0x24, 0x25, 0x26, 0x5F, 0x60, 0xC2, 0xC3, 0xC5]
_IS_SOLID_BY_TILE_ID = np.ones(256, dtype=bool)
_IS_SOLID_BY_TILE_ID[_PASSABLE_TILE_IDS] = False


def _build_tile_address_windows() -> list[np.ndarray]:
    """Return the addresses of the visible tiles, for each possible first column.

    The tile buffer is a ring of two pages, each in row-major order.
    """
    pages, columns = np.divmod(np.arange(2 * COLUMN_COUNT), COLUMN_COUNT)
    rows = np.arange(ROW_COUNT)[:, None]
    addresses = _TILE_BUFFER_ADDRESS + (pages * ROW_COUNT + rows) * COLUMN_COUNT + columns
    return [
        np.roll(addresses, -first_column, axis=1)[:, :COLUMN_COUNT].copy()
        for first_column in range(2 * COLUMN_COUNT)
    ]


_TILE_ADDRESS_WINDOWS = _build_tile_address_windows()


def read_ram(ram: bytes) -> FrameState:
    """Return the frame that ``ram`` describes, without sprites inside a pipe or a block."""
    scroll = ram[_SCROLL_PAGE_ADDRESS] * _PAGE_SIZE + ram[_SCROLL_ADDRESS]
    first_column = (scroll + get_left_edge(scroll)) // TILE_SIZE % len(_TILE_ADDRESS_WINDOWS)
    tile_ids = np.frombuffer(ram, np.uint8).take(_TILE_ADDRESS_WINDOWS[first_column])
    left, top = _read_top_left(ram, 0, scroll)
    kind = "small_mario" if ram[IS_SMALL_ADDRESS] else "big_mario"
    mario = Sprite(kind, left + 8, top + 32 - HALF_SIZES[kind][1])  # his image is 16×32 pixels
    frame = FrameState(scroll, _IS_SOLID_BY_TILE_ID.take(tile_ids), mario, (), _read_motion(ram))
    visible_sprites = [
        sprite
        for slot in _OBJECT_SLOTS
        if ram[_ACTIVE_ADDRESS + slot]
        for sprite in _read_sprites(ram, slot, *_read_top_left(ram, slot, scroll))
        if sprite.is_on_screen
        if sprite.kind not in _OCCLUDABLE_KINDS or not frame.is_solid(sprite.x, sprite.y - 6)
    ]
    return frame._replace(sprites=tuple(visible_sprites))


def _read_top_left(ram: bytes, slot: int, scroll: int) -> tuple[int, int]:
    """Return the screen position of the top left corner of the object in ``slot``."""
    level_x = ram[_PAGE_X_ADDRESS + slot] * _PAGE_SIZE + ram[_X_ADDRESS + slot]
    page_y = _to_signed(ram[_PAGE_Y_ADDRESS + slot]) - 1  # the screen is page 1
    return level_x - scroll, page_y * _PAGE_SIZE + ram[Y_ADDRESS + slot]


def _read_motion(ram: bytes) -> Motion:
    grounded = ram[_STATE_ADDRESS] == 0
    vx = _to_signed(ram[_SPEED_X_ADDRESS]) / 16
    vy = 0.0
    if not grounded:
        vy = _to_signed(ram[_SPEED_Y_ADDRESS]) + ram[_SPEED_Y_FRACTION_ADDRESS] / 256
    jump_gravity = ram[_CURRENT_GRAVITY_ADDRESS] / 256
    gravity = ram[_FALL_GRAVITY_ADDRESS] / 256
    return Motion(vx, vy, jump_gravity, gravity, grounded)


def _read_sprites(ram: bytes, slot: int, left: int, top: int) -> Iterator[Sprite]:
    """Yield the sprites of the object in ``slot``. A firebar or a lift has several."""
    object_type, state = ram[_TYPE_ADDRESS + slot], ram[_STATE_ADDRESS + slot]
    if object_type in _SPRITE_BY_TYPE and not state & _DEFEATED_FLAG:
        kind, centre_offset = _SPRITE_BY_TYPE[object_type]
        is_stunned = (state & _SUBSTATE_MASK) >= _MIN_STUNNED_SUBSTATE
        if is_stunned and kind == "goomba":
            return
        if is_stunned and kind == "koopa":
            kind = "shell"
        yield Sprite(kind, left + 8, top + centre_offset)
    elif object_type in _FIREBAR_TYPES:
        if ram[_ACTIVE_ADDRESS + slot] != 1 or not 0 <= left < SCREEN_WIDTH:
            return
        angle = ram[_SPEED_Y_ADDRESS + slot] * tau / _FIREBAR_ANGLE_COUNT
        length = 96 if object_type == _FIREBAR_TYPES[-1] else 48
        for radius in range(0, length, _SEGMENT_SIZE):
            dx, dy = round(radius * sin(angle)), round(radius * cos(angle))
            yield Sprite("firebar", left + 4 + dx, top + 4 - dy)
    elif object_type in _LIFT_TYPES:
        length = 32 if ram[_AREA_TYPE_ADDRESS] == _CASTLE_AREA_TYPE else 48
        for dx in range(4, length, _SEGMENT_SIZE):
            yield Sprite("girder", left + dx, top % _PAGE_SIZE + 4)
    elif object_type in _LIFT_PAIR_TYPES:
        for dy in (0, _PAGE_SIZE // 2):
            for dx in (4, 12, 20):
                yield Sprite("girder", left + dx, (top + dy) % _PAGE_SIZE + 4)


def _to_signed(byte: int) -> int:
    return byte - 256 if byte > 127 else byte
