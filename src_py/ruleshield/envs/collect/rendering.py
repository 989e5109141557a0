"""Render the board, and recover it from the pixels by template matching."""

import numpy as np

BOARD_SIZE = 5  # cells per side
CELL_PIXELS = 10  # per side
IMAGE_SIZE = BOARD_SIZE * CELL_PIXELS
EMPTY, CIRCLE, SQUARE, CROSS, AGENT = range(5)
CLASS_NAMES = ("", "circle", "square", "cross", "agent")

Colour = tuple[int, int, int]

_CELL_AREA = CELL_PIXELS * CELL_PIXELS
_MIN_CONTRAST = 32  # of 255, between an object and the background


def _build_shape_masks() -> np.ndarray:
    """Return a ``(CELL_PIXELS, CELL_PIXELS)`` foreground mask for each cell type."""
    dy, dx = abs(np.mgrid[:CELL_PIXELS, :CELL_PIXELS] - (CELL_PIXELS - 1) / 2)
    square = np.maximum(dx, dy) < 4
    circle = abs(np.hypot(dx, dy) - 3.5) < 1
    cross = square & (abs(dx - dy) <= 1)
    plus = square & (np.minimum(dx, dy) < 1)
    return np.array([np.zeros_like(square), circle, square, cross, plus])


def _build_templates(masks: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a zero-mean, unit-norm column for each mask, and the minimum score of a match."""
    centred = (masks - masks.mean((1, 2), keepdims=True)).reshape(-1, _CELL_AREA)
    norms = np.linalg.norm(centred, axis=1)
    return (centred.T / norms).astype(np.float32), (_MIN_CONTRAST * norms.min()) ** 2


_SHAPE_MASKS = _build_shape_masks()
_TEMPLATES, _MIN_SCORE = _build_templates(_SHAPE_MASKS[CIRCLE:])


def build_sprites(foreground: Colour, background: Colour) -> np.ndarray:
    """Return an RGB image of each cell type, in the colours ``foreground`` and ``background``."""
    return np.where(_SHAPE_MASKS[..., None], foreground, background).astype(np.uint8)


def draw_board(board: np.ndarray, sprites: np.ndarray) -> np.ndarray:
    """Render ``board``, a grid of cell types, with ``sprites`` from ``build_sprites``."""
    return sprites[board].swapaxes(1, 2).reshape(IMAGE_SIZE, IMAGE_SIZE, 3)


def classify_cells(image: np.ndarray) -> np.ndarray:
    """Return the grid of cell types in the RGB ``image``, whatever its two colours.

    Each cell gets the shape with the best least-squares fit, with both colours as free parameters.
    """
    cells = image.reshape(BOARD_SIZE, CELL_PIXELS, BOARD_SIZE, CELL_PIXELS * 3).swapaxes(1, 2)
    pixels = cells.astype(np.float32, order="C").reshape(BOARD_SIZE, BOARD_SIZE, _CELL_AREA, 3)
    projections = _TEMPLATES.T @ pixels
    scores = np.einsum("...c,...c", projections, projections)  # summed over the colour channels
    is_occupied = scores.max(-1) > _MIN_SCORE
    return (scores.argmax(-1) + CIRCLE) * is_occupied
