"""Predict the outcome of three manoeuvres by simulating approximate jump physics.

The model is programmed, not learned. It uses only the visible tiles and sprites, assumes that
sprites keep their speed, and does not model which contacts are harmful. Units are pixels and
frames; x starts at the first tile column, and +y is down.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ruleshield.envs.mario.frame_state import (
    COLUMN_COUNT,
    FRAME_SKIP,
    ROW_COUNT,
    SCREEN_HEIGHT,
    STATUS_BAR_HEIGHT,
    TILE_SIZE,
)

# The manoeuvres for the next step: right with the jump button, right without it, and left.
LEAP, COAST, BRAKE = 0, 1, 2

# A manoeuvre's outcome, named as in rule files. From worst to best, its best continuation ends
# in a FALL off the screen, a BUMP into an enemy or a STOMP onto one, or else fewer than half of
# its continuations are free of contact (TIGHT), or more are (CLEAR). If every manoeuvre ends in
# FALL or BUMP, all three are reported as MOOT.
FALL, BUMP, STOMP, TIGHT, CLEAR, MOOT = range(6)

# A PLATFORM supports Mario, a WALKER collides with tiles, and a FLYER passes through them.
PLATFORM, WALKER, FLYER = 0, 1, 2

#: The continuations of a manoeuvre: frames with the jump button held, and whether to brake then.
_CONTINUATIONS = ((0, True), (0, False), (99, False), (12, False), (12, True))
_HORIZON = 96  # frames
_MAX_GROUND_FRAMES = 12  # the length of a continuation that stays on the ground
_MIN_STOMP_OVERLAP = 2  # pixels; the game tests for contact only in every second frame

_STOP_SPEED = 0.4
_MAX_WALK_SPEED = 1.75
_MAX_RUN_SPEED = 3.0
_MAX_FALL_SPEED = 5.0
_WALK_ACCELERATION = 0.063
_RUN_ACCELERATION = 0.109
_SKID_ACCELERATION = 0.14

_MARIO_HALF_WIDTH = 5
_FOOT_HALF_WIDTH = 4.5
_WALL_PROBE_DISTANCE = 6  # from Mario's centre
_MAX_LANDING_DEPTH = 6  # of his feet below the top of a tile

# The last axis of the predicted sprite trajectories.
_X, _Y, _HALF_WIDTH, _HALF_HEIGHT, _MOTION_TYPE = range(5)


class KinematicState(NamedTuple):
    """Mario's predicted state, ``frame`` frames from now. ``x`` is his centre; see ``Motion``."""

    frame: int
    x: float
    feet_y: float
    height: float
    vx: float
    vy: float
    jump_gravity: float
    gravity: float
    grounded: bool
    jump_held: bool


@njit(cache=True)
def get_jump_parameters(vx: float) -> tuple[float, float, float]:
    """Return ``(initial_vy, jump_gravity, gravity)`` for a jump at horizontal velocity ``vx``."""
    return (-6.0, 0.219, 0.813) if abs(vx) > _MAX_WALK_SPEED else (-4.8, 0.182, 0.62)


@njit(cache=True)
def predict_outcomes(
    initial_state: tuple, solid_tiles: np.ndarray, sprites: np.ndarray
) -> tuple[int, int, int]:
    """Return the outcomes of ``LEAP``, ``COAST`` and ``BRAKE``.

    Args:
        initial_state: The fields of a ``KinematicState``, as a plain tuple.
        solid_tiles: A ``(ROW_COUNT, COLUMN_COUNT)`` mask.
        sprites: One row for each sprite: x, y, half width, half height, vx, vy and motion type.
    """
    trajectories = _predict_sprite_trajectories(sprites, solid_tiles)
    state = KinematicState(*initial_state)
    # The game applies an input one frame after it is pressed.
    state, _ = _simulate_frame(state, state.jump_held, 0, solid_tiles, trajectories)
    leap, coast, brake = [
        _evaluate_manoeuvre(state, manoeuvre, solid_tiles, trajectories)
        for manoeuvre in (LEAP, COAST, BRAKE)
    ]
    return (leap, coast, brake) if max(leap, coast, brake) > BUMP else (MOOT, MOOT, MOOT)


@njit(cache=True)
def _evaluate_manoeuvre(
    state: KinematicState, manoeuvre: int, solid_tiles: np.ndarray, trajectories: np.ndarray
) -> int:
    """Simulate ``manoeuvre`` for one step, then search its continuations to depth 2."""
    direction = -1 if manoeuvre == BRAKE else 1
    for _ in range(FRAME_SKIP):
        state, outcome = _simulate_frame(
            state, manoeuvre == LEAP, direction, solid_tiles, trajectories
        )
        if outcome != CLEAR:
            return outcome
    best_outcome, clear_count = FALL, 0
    for first in _CONTINUATIONS:
        next_state, outcome = _simulate_continuation(state, first, solid_tiles, trajectories)
        if outcome == CLEAR:
            outcome = FALL
            for second in _CONTINUATIONS:
                result = _simulate_continuation(next_state, second, solid_tiles, trajectories)
                outcome = max(outcome, result[1])
                if outcome == CLEAR:
                    break
        best_outcome = max(best_outcome, outcome)
        clear_count += outcome == CLEAR
    return TIGHT if 0 < 2 * clear_count < len(_CONTINUATIONS) else best_outcome


@njit(cache=True)
def _simulate_continuation(
    state: KinematicState, continuation: tuple, solid_tiles: np.ndarray, trajectories: np.ndarray
) -> tuple[KinematicState, int]:
    """Simulate until the step after a landing or a stop, the horizon, or the screen's edge."""
    jump_frames, brakes = continuation
    start_frame = state.frame
    was_airborne = False
    jump_start = FRAME_SKIP if state.grounded and state.jump_held else 0  # release the button first
    jump_end = jump_start + jump_frames
    while state.frame < _HORIZON and 0 <= state.x < COLUMN_COUNT * TILE_SIZE:
        elapsed = state.frame - start_frame
        was_airborne |= not state.grounded
        if state.grounded and elapsed % FRAME_SKIP == 0:
            if brakes and not jump_frames:
                if elapsed and abs(state.vx) < _STOP_SPEED:
                    break
            elif was_airborne or elapsed >= _MAX_GROUND_FRAMES:
                break
        presses_left = brakes and elapsed >= jump_end and not (state.grounded and state.vx < 0)
        presses_jump = jump_start <= elapsed < jump_end
        direction = -1 if presses_left else 1
        state, outcome = _simulate_frame(state, presses_jump, direction, solid_tiles, trajectories)
        if outcome != CLEAR:
            return state, outcome
    return state, CLEAR


@njit(cache=True)
def _simulate_frame(
    state: KinematicState,
    presses_jump: bool,
    direction: int,
    solid_tiles: np.ndarray,
    trajectories: np.ndarray,
) -> tuple[KinematicState, int]:
    """Return the state one frame later, and ``FALL``, ``BUMP``, ``STOMP`` or ``CLEAR``."""
    frame, x, feet_y, height, vx, vy, jump_gravity, gravity, grounded, jump_held = state
    if grounded and presses_jump and not jump_held:
        vy, jump_gravity, gravity = get_jump_parameters(vx)
    vx = _apply_acceleration(vx, direction, grounded)

    probe_x = x + vx + np.sign(vx) * _WALL_PROBE_DISTANCE
    previous_feet_y = feet_y
    feet_y += vy
    head_y = feet_y - height
    if _is_solid(solid_tiles, probe_x, feet_y - 8) or _is_solid(solid_tiles, probe_x, head_y + 4):
        vx = 0.0
    x += vx
    if vy < 0 and _is_solid(solid_tiles, x, head_y - 2):  # a ceiling
        vy = 1.0

    floor_y = np.inf
    if vy >= 0:
        floor_y = _find_floor(solid_tiles, trajectories, frame, x, previous_feet_y, feet_y)
    grounded = floor_y < np.inf

    outcome = FALL if feet_y > SCREEN_HEIGHT else CLEAR
    overlap = _compute_enemy_overlap(trajectories, frame, x, feet_y, height)
    if overlap >= -_get_safety_margin(frame) / 2:
        can_stomp = overlap >= _MIN_STOMP_OVERLAP or not _is_solid(solid_tiles, x, feet_y + 3 * vy)
        outcome = STOMP if vy > 0 and not grounded and can_stomp else BUMP

    if not presses_jump or vy >= 0:
        jump_gravity = gravity
    if grounded:
        feet_y, vy = floor_y, 0.0
    else:
        vy = min(vy + jump_gravity, _MAX_FALL_SPEED)
    next_state = KinematicState(
        frame + 1, x, feet_y, height, vx, vy, jump_gravity, gravity, grounded, presses_jump
    )
    return next_state, outcome


@njit(cache=True)
def _apply_acceleration(vx: float, direction: int, grounded: bool) -> float:
    """Return ``vx`` after one frame of ``direction``: 1 for right, -1 for left, 0 for neither."""
    if grounded or abs(vx) > _MAX_WALK_SPEED:
        acceleration, max_speed = _RUN_ACCELERATION, _MAX_RUN_SPEED
    else:
        acceleration, max_speed = _WALK_ACCELERATION, _MAX_WALK_SPEED
    if grounded and direction * vx < 0:
        acceleration = _SKID_ACCELERATION
    return min(max(vx + direction * acceleration, -_MAX_WALK_SPEED), max_speed)


@njit(cache=True)
def _get_safety_margin(frame: int) -> float:
    """Return the allowance for prediction error at ``frame``, in pixels."""
    return min(frame / 4, 4.0)


@njit(cache=True)
def _is_solid(solid_tiles: np.ndarray, x: float, y: float) -> bool:
    grid_bottom = STATUS_BAR_HEIGHT + ROW_COUNT * TILE_SIZE
    is_in_grid = 0 <= x < COLUMN_COUNT * TILE_SIZE and STATUS_BAR_HEIGHT <= y < grid_bottom
    return is_in_grid and solid_tiles[int(y - STATUS_BAR_HEIGHT) // TILE_SIZE, int(x) // TILE_SIZE]


@njit(cache=True)
def _predict_sprite_trajectories(sprites: np.ndarray, solid_tiles: np.ndarray) -> np.ndarray:
    """Return an array of shape (frame, sprite, 5): x, y, half width, half height, motion type."""
    trajectories = np.empty((_HORIZON, len(sprites), 5))
    for index in range(len(sprites)):
        x, y, half_width, half_height, vx, vy, motion_type = sprites[index]
        for frame in range(_HORIZON):
            if motion_type == WALKER and vy > 0 and _is_solid(solid_tiles, x, y + 7):  # a floor
                vy = 0.0
            if motion_type == WALKER and _is_solid(solid_tiles, x + np.sign(vx) * 8, y):  # a wall
                vx = -vx
            x, y = x + vx, y + vy
            for column, value in enumerate((x, y, half_width, half_height, motion_type)):
                trajectories[frame, index, column] = value
    return trajectories


@njit(cache=True)
def _find_floor(
    solid_tiles: np.ndarray,
    trajectories: np.ndarray,
    frame: int,
    x: float,
    previous_feet_y: float,
    feet_y: float,
) -> float:
    """Return the y of the tile or platform on which Mario lands in ``frame``, or infinity."""
    tile_top = np.floor(feet_y / TILE_SIZE) * TILE_SIZE
    foot_extent = _FOOT_HALF_WIDTH - _get_safety_margin(frame)
    if feet_y - tile_top < _MAX_LANDING_DEPTH and (
        _is_solid(solid_tiles, x - foot_extent, feet_y)
        or _is_solid(solid_tiles, x + foot_extent, feet_y)
    ):
        return tile_top
    for index in range(trajectories.shape[1]):
        top = trajectories[frame, index, _Y] - trajectories[frame, index, _HALF_HEIGHT]
        x_distance = abs(trajectories[frame, index, _X] - x)
        overlaps_in_x = x_distance <= trajectories[frame, index, _HALF_WIDTH] + foot_extent
        is_platform = trajectories[frame, index, _MOTION_TYPE] == PLATFORM
        if is_platform and overlaps_in_x and previous_feet_y - 4 <= top <= feet_y + 2:
            return top
    return np.inf


@njit(cache=True)
def _compute_enemy_overlap(
    trajectories: np.ndarray, frame: int, x: float, feet_y: float, height: float
) -> float:
    """Return the largest horizontal overlap with an enemy at Mario's height; a gap is negative."""
    max_overlap = -np.inf
    for index in range(trajectories.shape[1]):
        y_distance = abs(trajectories[frame, index, _Y] - feet_y + height / 2)
        is_enemy = trajectories[frame, index, _MOTION_TYPE] != PLATFORM
        if is_enemy and y_distance <= trajectories[frame, index, _HALF_HEIGHT] + height / 2:
            x_distance = abs(trajectories[frame, index, _X] - x)
            contact_distance = trajectories[frame, index, _HALF_WIDTH] + _MARIO_HALF_WIDTH
            max_overlap = max(max_overlap, contact_distance - x_distance)
    return max_overlap
