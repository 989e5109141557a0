"""Detect a frame's tiles and sprites from pixels, by a generalised Hough transform.

The console renders without noise, so the hash of a 4×4 patch can index lookup tables. Three tables
hold each patch's vote: for a sprite's kind and centre, for the horizontal phase of the tile grid,
and for whether a tile is solid.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ruleshield.envs.mario.frame_state import (
    COLUMN_COUNT,
    HALF_SIZES,
    ROW_COUNT,
    SCREEN_HEIGHT,
    SCREEN_WIDTH,
    STATUS_BAR_HEIGHT,
    TILE_SIZE,
    UNDETECTED_MARIO,
    FrameState,
    Sprite,
    get_left_edge,
)

_PATCH_SIZE = 4  # pixels
_PATCH_COLUMNS = np.arange(SCREEN_WIDTH - _PATCH_SIZE + 1)
_TILE_PATCH_ROWS = slice(STATUS_BAR_HEIGHT, None, _PATCH_SIZE)  # aligned with the tile grid
_HASH_BITS = 22
_HASH_MULTIPLIERS = np.array(
    [0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1], dtype=np.uint32
)

_NO_VOTE, _EMPTY_VOTE, _SOLID_VOTE = 0, 1, 2
_SPRITE_KINDS = tuple(HALF_SIZES)
_MAX_OFFSET = 16  # pixels, exclusive; from a patch to the sprite centre that it votes for
_OFFSET_COUNT = 2 * _MAX_OFFSET  # along each axis

_MAX_PEAK_CANDIDATES = 150
_CLUSTER_RADIUS = 4  # pixels, exclusive; closer peaks of one kind are merged
_SUPPRESSION_RADIUS = 2  # pixels, inclusive; only the strongest of any kind is kept
_MIN_SPRITE_VOTES = 6

# The columns of the trainer's counters. The margin is agreeing votes minus disagreeing ones.
_CANDIDATE, _MARGIN, _TOTAL = range(3)
_MIN_MARGIN = 2
_MIN_MARGIN_FRACTIONS = np.array([0.6, 0.6, 0.95], dtype=np.float32)  # for each table


class PixelDetector(NamedTuple):
    """Lookup tables from a patch hash to a vote, or to 0. The field names are the cache's keys.

    Attributes:
        sprites: 1 plus the flat index of (kind, row offset, column offset) of a sprite's centre.
        phases: 1 plus the patch's x within its tile.
        tiles: Whether the patch's tile is empty or solid.
    """

    sprites: np.ndarray
    phases: np.ndarray
    tiles: np.ndarray

    def detect_frame(self, screen: bytes) -> FrameState:
        """Return the tiles and sprites in ``screen``, a 240×256 greyscale image."""
        hashes = _hash_patches(screen)

        phase_votes = self.phases.take(hashes[_TILE_PATCH_ROWS])
        rows, columns = np.nonzero(phase_votes)
        scroll_votes = (phase_votes[rows, columns] - 1 - columns) % TILE_SIZE
        scroll = int(np.bincount(scroll_votes, minlength=1).argmax())

        tile_votes = self.tiles.take(_group_by_tile(hashes, scroll))
        solid_counts = (tile_votes == _SOLID_VOTE).sum(axis=(1, 3))
        empty_counts = (tile_votes == _EMPTY_VOTE).sum(axis=(1, 3))
        solid_tiles = 2 * solid_counts > empty_counts + 2

        sprites = _find_sprites(self.sprites.take(hashes))
        marios = [sprite for sprite in sprites if sprite.kind.endswith("mario")]
        others = sorted(
            sprite for sprite in sprites if sprite.is_on_screen and sprite not in marios
        )
        mario = marios[0] if marios else UNDETECTED_MARIO
        return FrameState(scroll, solid_tiles, mario, tuple(others))


class PixelDetectorTrainer:
    """Fits the tables in one pass, with a Boyer-Moore majority vote for each patch hash."""

    def __init__(self) -> None:
        self._counters = np.zeros((len(PixelDetector._fields), 1 << _HASH_BITS, 3), dtype=np.int32)

    def add_frame(self, screen: bytes, ground_truth: FrameState) -> None:
        """Count the patches of the greyscale ``screen``, with labels from ``ground_truth``."""
        sprite_counters, phase_counters, tile_counters = self._counters
        scroll = ground_truth.scroll
        hashes = _hash_patches(screen)

        sprite_labels = _build_sprite_labels(ground_truth, hashes.shape)
        _update_majority(sprite_counters, hashes, sprite_labels, 1)  # RAM can be 1 pixel off

        phases = 1 + (_PATCH_COLUMNS + scroll) % TILE_SIZE
        phase_labels = np.where(sprite_labels[_TILE_PATCH_ROWS], _NO_VOTE, phases)
        _update_majority(phase_counters, hashes[_TILE_PATCH_ROWS], phase_labels, 0)

        label_by_tile = np.where(ground_truth.solid_tiles, _SOLID_VOTE, _EMPTY_VOTE)
        is_occluded = _group_by_tile(sprite_labels, scroll)
        tile_labels = np.where(is_occluded, _NO_VOTE, label_by_tile[:, None, :, None])
        tile_hashes = _group_by_tile(hashes, scroll).reshape(ROW_COUNT, -1)
        _update_majority(tile_counters, tile_hashes, tile_labels.reshape(ROW_COUNT, -1), 0)

    def build_detector(self) -> PixelDetector:
        """Return a detector with the votes of the patches that recur with a consistent label."""
        candidates, margins, totals = np.moveaxis(self._counters, -1, 0)
        is_reliable = margins >= np.maximum(totals * _MIN_MARGIN_FRACTIONS[:, None], _MIN_MARGIN)
        return PixelDetector(*np.where(is_reliable, candidates, _NO_VOTE).astype(np.int16))


def _hash_patches(screen: bytes) -> np.ndarray:
    """Return the hash of every patch, indexed by the position of its top left pixel."""
    # Overlapping 32-bit reads give the four pixels of one patch row at each position.
    shape = SCREEN_HEIGHT, len(_PATCH_COLUMNS)
    words = np.ndarray(shape, "<u4", screen, strides=(SCREEN_WIDTH, 1))
    row_hashes = words * _HASH_MULTIPLIERS[-1]
    row_hashes ^= row_hashes >> 15
    row_count = SCREEN_HEIGHT - _PATCH_SIZE + 1
    hashes = row_hashes[:row_count] * _HASH_MULTIPLIERS[0]
    for offset in range(1, _PATCH_SIZE):
        hashes += row_hashes[offset : offset + row_count] * _HASH_MULTIPLIERS[offset]
    return hashes >> (32 - _HASH_BITS)


def _group_by_tile(patch_values: np.ndarray, scroll: int) -> np.ndarray:
    """Index ``patch_values`` by (tile row, patch row, tile column, patch column).

    Patches beyond the edge of the screen are clamped to the nearest one.
    """
    columns = get_left_edge(scroll) + np.arange(0, COLUMN_COUNT * TILE_SIZE, _PATCH_SIZE)
    aligned_values = patch_values[_TILE_PATCH_ROWS].take(columns, axis=1, mode="clip")
    patches_per_side = TILE_SIZE // _PATCH_SIZE
    return aligned_values.reshape(ROW_COUNT, patches_per_side, COLUMN_COUNT, patches_per_side)


def _build_sprite_labels(frame: FrameState, shape: tuple[int, ...]) -> np.ndarray:
    """Return each patch's label for ``PixelDetector.sprites``, or 0 outside all sprites."""
    labels = np.zeros(shape, dtype=np.int64)
    offsets_per_kind = _OFFSET_COUNT**2
    for kind, x, y in (*frame.sprites, frame.mario):
        if kind in ("girder", "firebar"):
            half_width, half_height = 4, 4
        else:
            half_width, half_height = 8, max(HALF_SIZES[kind][1] + 3, 8)
        rows = np.arange(max(y - half_height - 1, 0), min(y + half_height - 1, shape[0]))[:, None]
        columns = np.arange(max(x - half_width - 2, 0), min(x + half_width - 2, shape[1]))
        offset_indices = (y - rows + _MAX_OFFSET) * _OFFSET_COUNT + x - columns + _MAX_OFFSET
        first_label = 1 + _SPRITE_KINDS.index(kind) * offsets_per_kind
        labels[rows, columns] = first_label + np.minimum(offset_indices, offsets_per_kind - 1)
    return labels


def _find_peaks(votes: np.ndarray) -> list[list[int]]:
    """Return ``[kind_index, y, x, vote_count]`` of the strongest accumulator bins, best first.

    The accumulator's x and y exceed screen coordinates by ``_MAX_OFFSET``.
    """
    patch_indices = np.flatnonzero(votes)
    rows, columns = np.divmod(patch_indices, votes.shape[1])
    label_shape = len(_SPRITE_KINDS), _OFFSET_COUNT, _OFFSET_COUNT
    kind_indices, dy, dx = np.unravel_index(votes.ravel()[patch_indices] - 1, label_shape)
    shape = len(_SPRITE_KINDS), SCREEN_HEIGHT + _OFFSET_COUNT, SCREEN_WIDTH + _OFFSET_COUNT
    voted_bins = np.ravel_multi_index((kind_indices, rows + dy, columns + dx), shape)
    bins, vote_counts = np.unique(voted_bins, return_counts=True)
    order = np.argsort(-vote_counts, kind="stable")[:_MAX_PEAK_CANDIDATES]
    peaks = np.transpose([*np.unravel_index(bins, shape), vote_counts])
    return peaks[order].tolist()


def _find_sprites(votes: np.ndarray) -> list[Sprite]:
    """Cluster the accumulator's peaks, and return the clusters with enough votes, best first."""
    # From the (kind_index, x, y) of a cluster's strongest peak to its votes and weighted x and y.
    clusters: dict[tuple[int, int, int], tuple[int, int, int]] = {}
    for kind_index, y, x, vote_count in _find_peaks(votes):
        nearby_keys = (
            key
            for key in clusters
            if key[0] == kind_index and max(abs(key[1] - x), abs(key[2] - y)) < _CLUSTER_RADIUS
        )
        cluster_key = next(nearby_keys, (kind_index, x, y))
        total, x_sum, y_sum = clusters.get(cluster_key, (0, 0, 0))
        clusters[cluster_key] = total + vote_count, x_sum + vote_count * x, y_sum + vote_count * y

    sprites: list[Sprite] = []
    for (kind_index, _, _), (total, x_sum, y_sum) in clusters.items():
        if total < _MIN_SPRITE_VOTES:
            continue
        x, y = round(x_sum / total) - _MAX_OFFSET, round(y_sum / total) - _MAX_OFFSET
        if all(max(abs(x - other.x), abs(y - other.y)) > _SUPPRESSION_RADIUS for other in sprites):
            sprites.append(Sprite(_SPRITE_KINDS[kind_index], x, y))
    return sprites


@njit(cache=True)
def _update_majority(
    counters: np.ndarray, hashes: np.ndarray, labels: np.ndarray, tolerance: int
) -> None:
    """Add each patch's label to ``counters``. Offsets within ``tolerance`` pixels agree."""
    for index in np.ndindex(hashes.shape):
        patch_hash, label = hashes[index], labels[index]
        if counters[patch_hash, _MARGIN] == 0:
            counters[patch_hash, _CANDIDATE] = label
        candidate = counters[patch_hash, _CANDIDATE]
        row_distance = abs(candidate // _OFFSET_COUNT - label // _OFFSET_COUNT)
        column_distance = abs(candidate % _OFFSET_COUNT - label % _OFFSET_COUNT)
        counters[patch_hash, _MARGIN] += (
            1 if max(row_distance, column_distance) <= tolerance else -1
        )
        counters[patch_hash, _TOTAL] += 1
