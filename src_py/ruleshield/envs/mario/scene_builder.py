"""Build a scene, in tiles and steps, from two frames that are one step apart."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ruleshield.envs.mario.frame_state import (
    COLUMN_COUNT,
    FRAME_SKIP,
    HALF_SIZES,
    ROW_COUNT,
    SCREEN_HEIGHT,
    STATUS_BAR_HEIGHT,
    TILE_SIZE,
    UNDETECTED_MARIO,
    FrameState,
    Motion,
    Sprite,
)
from ruleshield.envs.mario.trajectory_prediction import (
    FLYER,
    MOOT,
    PLATFORM,
    WALKER,
    get_jump_parameters,
    predict_outcomes,
)
from ruleshield.scene.objects import Object, Scene

_MAX_SPRITE_DISPLACEMENT = 24  # pixels per step
_VELOCITY_SCALE = FRAME_SKIP / TILE_SIZE  # from pixels per frame to tiles per step
_GIRDER_HALF_SIZE = HALF_SIZES["girder"][0]
_MOTION_TYPES = {
    "lift": PLATFORM,
    **dict.fromkeys(("paratroopa", "piranha", "firebar", "flame"), FLYER),
}


class _Box(NamedTuple):
    """A bounding box in pixels, with +y down, and its velocity in pixels per frame."""

    kind: str
    x: float
    y: float
    half_width: float
    half_height: float
    vx: float = 0.0
    vy: float = 0.0


def build_scene(previous: FrameState, current: FrameState, jump_held: bool) -> Scene:
    """Return the scene of a frame, with objects relative to Mario.

    A failure is reported as unavoidable if every predicted manoeuvre ends in a fall or a bump.

    Args:
        previous: The frame one step earlier, from which velocities are estimated.
        current: The frame to describe.
        jump_held: Whether the last action pressed the jump button.
    """
    if current.mario is UNDETECTED_MARIO:
        current = current._replace(mario=previous.mario)
    if previous.mario is UNDETECTED_MARIO:
        previous = previous._replace(mario=current.mario)
    scroll_delta = (current.scroll - previous.scroll) % TILE_SIZE
    previous_boxes = _build_sprite_boxes(previous.sprites)
    boxes = [
        _estimate_velocity(box, previous_boxes, scroll_delta)
        for box in _build_sprite_boxes(current.sprites)
    ]
    motion = current.motion or _estimate_motion(previous, current, scroll_delta, boxes, jump_held)
    outcomes = _predict_manoeuvre_outcomes(current, motion, boxes, jump_held)

    kind, x, y = current.mario
    vx, vy = motion.vx * _VELOCITY_SCALE, -motion.vy * _VELOCITY_SCALE
    feet_row = (current.feet_y - STATUS_BAR_HEIGHT + TILE_SIZE // 2) // TILE_SIZE
    terrain = _build_terrain_boxes(current.solid_tiles.tobytes(), min(max(feet_row, 0), ROW_COUNT))
    grid_x = x - current.grid_left
    objects = [_to_relative_object(box, x, y, vx, vy) for box in boxes]
    objects += [_to_relative_object(box, grid_x, y, vx, vy) for box in terrain]

    half_width, half_height = HALF_SIZES[kind]
    ego_state = vx, vy, float(motion.grounded), float(jump_held), *map(float, outcomes)
    is_failure_unavoidable = MOOT in outcomes
    return Scene(
        tuple(objects),
        (current.scroll + x) / TILE_SIZE,
        (SCREEN_HEIGHT - y) / TILE_SIZE,
        half_width / TILE_SIZE,
        half_height / TILE_SIZE,
        ego_state,
        is_failure_unavoidable,
    )


def _to_relative_object(
    box: _Box, mario_x: int, mario_y: int, mario_vx: float, mario_vy: float
) -> Object:
    """Convert ``box`` to Mario's frame. His position is in pixels, his velocity in tiles/step."""
    kind, x, y, half_width, half_height, vx, vy = box
    return Object(
        kind,
        (x - mario_x) / TILE_SIZE,
        (mario_y - y) / TILE_SIZE,
        half_width / TILE_SIZE,
        half_height / TILE_SIZE,
        vx * _VELOCITY_SCALE - mario_vx,
        -vy * _VELOCITY_SCALE - mario_vy,
    )


@lru_cache(maxsize=4)
def _build_sprite_boxes(sprites: tuple[Sprite, ...]) -> list[_Box]:
    """Return a box for each of ``sprites``, with each row of girders merged into one lift."""
    boxes = [_Box(kind, x, y, *HALF_SIZES[kind]) for kind, x, y in sprites if kind != "girder"]
    lifts: list[list[int]] = []  # y, and the x of the first and the last girder
    for y, x in sorted((y, x) for kind, x, y in sprites if kind == "girder"):
        if lifts and lifts[-1][0] == y and x - lifts[-1][2] <= TILE_SIZE:
            lifts[-1][2] = x
        else:
            lifts.append([y, x, x])
    for y, first_x, last_x in lifts:
        half_width = (last_x - first_x) / 2 + _GIRDER_HALF_SIZE
        boxes.append(_Box("lift", (first_x + last_x) / 2, y, half_width, _GIRDER_HALF_SIZE))
    return boxes


def _estimate_velocity(box: _Box, previous_boxes: list[_Box], scroll_delta: int) -> _Box:
    """Return ``box`` with a velocity from its nearest match of one kind in ``previous_boxes``."""
    kind, x, y, half_width, half_height, _, _ = box
    min_squared_distance: float = _MAX_SPRITE_DISPLACEMENT**2
    vx = vy = 0.0
    for previous in previous_boxes:
        dx, dy = x + scroll_delta - previous.x, y - previous.y
        if previous.kind == kind and dx * dx + dy * dy < min_squared_distance:
            min_squared_distance = dx * dx + dy * dy
            vx, vy = dx / FRAME_SKIP, dy / FRAME_SKIP
    return _Box(kind, x, y, half_width, half_height, vx, vy)


def _estimate_motion(
    previous: FrameState, current: FrameState, scroll_delta: int, boxes: list[_Box], jump_held: bool
) -> Motion:
    """Estimate Mario's motion by finite differences, for frames from the pixel detector."""
    x, feet_y = current.mario.x, current.feet_y
    vx = (x + scroll_delta - previous.mario.x) / FRAME_SKIP
    vy = (feet_y - previous.feet_y) / FRAME_SKIP
    takeoff_vy, jump_gravity, gravity = get_jump_parameters(vx)
    is_on_tile = feet_y % TILE_SIZE == 0 and (
        current.is_solid(x - 5, feet_y) or current.is_solid(x + 4, feet_y)
    )
    is_on_lift = any(
        box.kind == "lift"
        and abs(box.x - x) <= box.half_width + 5
        and abs(box.y - box.half_height - feet_y) <= 2
        for box in boxes
    )
    if is_on_tile or is_on_lift:
        return Motion(vx, 0.0, jump_gravity, gravity, True)
    if vy < 0 and previous.is_solid(previous.mario.x, previous.feet_y):  # a take-off in this step
        return Motion(vx, takeoff_vy + 2 * jump_gravity, jump_gravity, gravity, False)
    # The difference gives the velocity at the middle of the step.
    vy += FRAME_SKIP / 2 * (jump_gravity if jump_held and vy < 0 else gravity)
    return Motion(vx, vy, jump_gravity, gravity, False)


def _predict_manoeuvre_outcomes(
    frame: FrameState, motion: Motion, boxes: list[_Box], jump_held: bool
) -> tuple[int, ...]:
    grid_left = frame.grid_left
    sprite_rows = [
        (box.x - grid_left, *box[2:], _MOTION_TYPES.get(box.kind, WALKER))
        for box in boxes
        if box.kind != "powerup"
    ]
    sprites = np.array(sprite_rows, dtype=float).reshape(-1, 7)
    height = 2.0 * HALF_SIZES[frame.mario.kind][1]
    state = 0, float(frame.mario.x - grid_left), float(frame.feet_y), height, *motion, jump_held
    return predict_outcomes(state, frame.solid_tiles, sprites)


@lru_cache(maxsize=256)
def _build_terrain_boxes(solid_tiles: bytes, feet_row: int) -> list[_Box]:
    """Return the blocks and the pits, with x measured from the first tile column.

    A pit is a run of columns with no solid tile in or below ``feet_row``. Its top is level with
    the floor to its left, or else with that to its right.
    """
    columns = [solid_tiles[column::COLUMN_COUNT] for column in range(COLUMN_COUNT)]
    boxes = list(_iter_blocks(columns))
    floor_rows = [column.find(1, feet_row) for column in columns]
    for is_pit, start, end in _iter_runs([row < 0 for row in floor_rows]):
        if not is_pit:
            continue
        if start > 0:
            top_row = floor_rows[start - 1]
        elif end < COLUMN_COUNT:
            top_row = floor_rows[end]
        else:
            top_row = feet_row
        boxes.append(_build_tile_box("pit", start, end, top_row, ROW_COUNT + 1))
    return boxes


def _iter_blocks(columns: list[bytes]) -> Iterator[_Box]:
    """Yield rectangles that merge equal vertical runs of solid tiles in adjacent ``columns``."""
    runs_by_column = [_find_solid_runs(column) for column in columns]
    for run in sorted(set().union(*runs_by_column)):
        for is_present, start, end in _iter_runs([run in runs for runs in runs_by_column]):
            if is_present:
                yield _build_tile_box("block", start, end, *run)


@lru_cache(maxsize=1024)
def _find_solid_runs(column: bytes) -> frozenset[tuple[int, int]]:
    return frozenset((start, end) for is_solid, start, end in _iter_runs(list(column)) if is_solid)


def _iter_runs(values: list) -> Iterator[tuple[bool, int, int]]:
    """Yield the value, start index and exclusive end index of each run of equal ``values``."""
    end = 0
    for value, run in groupby(values):
        start, end = end, end + len(list(run))
        yield value, start, end


def _build_tile_box(
    kind: str, start_column: int, end_column: int, start_row: int, end_row: int
) -> _Box:
    half_tile = TILE_SIZE / 2
    return _Box(
        kind,
        (start_column + end_column) * half_tile,
        STATUS_BAR_HEIGHT + (start_row + end_row) * half_tile,
        (end_column - start_column) * half_tile,
        (end_row - start_row) * half_tile,
    )
