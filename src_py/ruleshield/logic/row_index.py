"""Vectorised lookup of integer rows by the values in some of their columns."""

from collections.abc import Sequence

import numpy as np

_MAX_KEY_RANGE = 1 << 62  # keys must fit in an int64

# A direct-address table replaces binary search if it is within either of these sizes.
_DIRECT_TABLE_ENTRIES = 1 << 16
_DIRECT_TABLE_ENTRIES_PER_ROW = 4


class RowIndex:
    """Ranks the distinct rows of a table by encoding each row as a mixed-radix integer.

    Args:
        columns: Non-negative integer arrays of shape (row_count,).
        row_count: Number of rows, which is needed if there are no columns.

    Attributes:
        size: Number of distinct rows.
        ranks: Each row's rank among the distinct rows, shape (row_count,).
    """

    def __init__(self, columns: Sequence[np.ndarray], row_count: int) -> None:
        # One extra digit value represents every value above the column's maximum.
        self._radices = [int(column.max(initial=0)) + 2 for column in columns]
        self._prefix_keys: dict[int, np.ndarray] = {}
        keys = np.zeros(row_count, np.int64)
        key_range = 1
        for position, (column, radix) in enumerate(zip(columns, self._radices, strict=True)):
            if key_range * radix >= _MAX_KEY_RANGE:  # compress the keys so far to their ranks
                self._prefix_keys[position], keys = np.unique(keys, return_inverse=True)
                key_range = row_count + 1
            keys = keys * radix + column
            key_range *= radix
        self._sorted_keys, self.ranks = np.unique(keys, return_inverse=True)
        self.size = len(self._sorted_keys)
        self._rank_by_key = None
        if key_range <= max(_DIRECT_TABLE_ENTRIES, _DIRECT_TABLE_ENTRIES_PER_ROW * row_count):
            self._rank_by_key = np.full(key_range, self.size, np.int32)
            self._rank_by_key[self._sorted_keys] = np.arange(self.size)

    def find_ranks(self, columns: Sequence[np.ndarray], row_count: int) -> np.ndarray:
        """Return the rank of each of the ``row_count`` rows of ``columns``; ``size`` if absent."""
        keys = np.zeros(row_count, np.int64)
        for position, (column, radix) in enumerate(zip(columns, self._radices, strict=True)):
            if position in self._prefix_keys:
                keys = _search_keys(self._prefix_keys[position], keys)
            keys *= radix
            keys += np.minimum(column, radix - 1)
        if self._rank_by_key is None:
            return _search_keys(self._sorted_keys, keys)
        return self._rank_by_key.take(keys)


class IndexedRelation:
    """The facts of one predicate, grouped for joins.

    Args:
        facts: Encoded arguments, shape (arity, facts).
        bound: Positions of the arguments by which facts are looked up.
    """

    def __init__(self, facts: np.ndarray, bound: Sequence[int]) -> None:
        self._index = RowIndex([facts[position] for position in bound], facts.shape[1])
        outputs = np.delete(facts, list(bound), axis=0)
        self._outputs = outputs[:, np.argsort(self._index.ranks, kind="stable")]
        self._counts = np.bincount(self._index.ranks, minlength=self._index.size + 1)
        self._starts = np.cumsum(self._counts) - self._counts

    def find_matches(
        self, columns: Sequence[np.ndarray], row_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the count and the start offset of the facts that match each row of ``columns``."""
        ranks = self._index.find_ranks(columns, row_count)
        return self._counts.take(ranks), self._starts.take(ranks)

    def expand_matches(
        self, counts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Expand the ``counts`` and ``starts`` from ``find_matches`` to one entry per match.

        Returns:
            The query rows, shape (matches,), and the unbound arguments, shape (unbound, matches).
        """
        rows, fact_indices = expand_ranges(counts, starts)
        return rows, self._outputs.take(fact_indices, axis=1)


def expand_ranges(counts: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate ``range(starts[i], starts[i] + counts[i])`` for all ``i``.

    Returns:
        The ``i`` of each element, and the elements.
    """
    range_indices = np.repeat(np.arange(len(counts)), counts)
    shifts = starts + counts - np.cumsum(counts)
    return range_indices, np.arange(len(range_indices)) + shifts.take(range_indices)


def _search_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index of each of ``keys`` in ``sorted_keys``, or its length if absent."""
    if not len(sorted_keys):
        return np.zeros(len(keys), np.int64)
    indices = np.searchsorted(sorted_keys, keys)
    is_present = sorted_keys.take(indices, mode="clip") == keys
    return np.where(is_present, indices, len(sorted_keys))
