"""A bitset index of scenes, which tests a single-object rule on all of them at once."""

from array import array
from collections.abc import Callable, Iterable

import numpy as np

from ruleshield.logic.bitset import pack_bits, unpack_bits
from ruleshield.rules.conditions import Condition
from ruleshield.scene.relations import ObjectAttributes, Relations

#: The agent's state bins, and one object's attributes or ``()``.
Row = tuple[tuple[str, ...], ObjectAttributes]

_SENTINEL_ID = 0


class SceneIndex:
    """An append-only list of scenes. Each occupies one row per object, then a sentinel row.

    A set of rows is a bitset, and a set of scenes is the bitset of their sentinel rows. Adding the
    bitset of all other rows to a row set carries into exactly the sentinels of its scenes.
    """

    def __init__(self) -> None:
        self._distinct_rows: list[Row] = [((), ("sentinel",))]
        self._id_by_row = {self._distinct_rows[_SENTINEL_ID]: _SENTINEL_ID}
        self._row_ids = array("I")
        self._sentinel_rows = array("I")
        self._projections: dict[tuple[int, ...], _Projection] = {}
        # Each cache entry includes the number of rows that it covers, and is extended on demand.
        self._condition_cache: dict[Condition | None, tuple[int, int]] = {}
        self._value_cache: dict[int, tuple[dict[str, int], int]] = {}
        self._masked_row_count = 0
        self._object_mask = 0
        self._sentinel_mask = 0

    @property
    def scene_count(self) -> int:
        return len(self._sentinel_rows)

    def add_scene(self, relations: Relations) -> None:
        """Append ``relations``. A scene without objects gets one row, for the agent's state."""
        id_by_row, ego_state = self._id_by_row, relations.own
        for attributes in relations.objects or ((),):
            row = ego_state, attributes
            self._row_ids.append(id_by_row.setdefault(row, len(id_by_row)))
            if len(id_by_row) > len(self._distinct_rows):
                self._distinct_rows.append(row)
        self._sentinel_rows.append(len(self._row_ids))
        self._row_ids.append(_SENTINEL_ID)

    def get_scene(self, index: int) -> Relations:
        """Rebuild the scene at ``index``. Storing scenes would slow down garbage collection."""
        start = self._sentinel_rows[index - 1] + 1 if index else 0
        row_ids = self._row_ids[start : self._sentinel_rows[index]]
        rows = [self._distinct_rows[row_id] for row_id in row_ids]
        ego_state, _ = rows[0]
        return Relations(ego_state, tuple(attributes for _, attributes in rows if attributes))

    def get_distinct_rows(self, start: int = 1) -> list[Row]:
        """Return the distinct rows with an ID of at least ``start``. ID 0 is the sentinel."""
        return self._distinct_rows[start:]

    def find_rows(self, condition: Condition | None = None) -> int:
        """Return the bitset of rows that satisfy ``condition``; by default, all but sentinels."""
        rows, cached_count = self._condition_cache.get(condition, (0, 0))
        if cached_count < len(self._row_ids):
            if condition:
                is_match = self.evaluate_condition(condition, slice(cached_count, None))
            else:
                is_match = self._get_row_ids()[cached_count:] != _SENTINEL_ID
            rows |= pack_bits(is_match) << cached_count
            self._condition_cache[condition] = rows, len(self._row_ids)
        return rows

    def evaluate_condition(self, condition: Condition, rows: np.ndarray | slice) -> np.ndarray:
        """Return whether ``condition`` holds for each of the row indices in ``rows``."""
        projection = self._get_projection(condition.columns)
        is_match_by_group = np.array([False, *map(condition.is_satisfied_by, projection.samples)])
        return is_match_by_group.take(projection.get_groups(self._get_row_ids()[rows]))

    def group_rows_by_value(self, column: int) -> dict[str, int]:
        """Return the bitset of the rows with each value of the attribute ``column``."""
        rows_by_value, cached_count = self._value_cache.get(column, ({}, 0))
        if cached_count < len(self._row_ids):
            projection = self._get_projection((column,))
            groups = projection.get_groups(self._get_row_ids()[cached_count:])
            for group, sample in enumerate(projection.samples, 1):
                value = sample[column]
                new_rows = pack_bits(groups == group) << cached_count
                rows_by_value[value] = rows_by_value.get(value, 0) | new_rows
            self._value_cache[column] = rows_by_value, len(self._row_ids)
        return rows_by_value

    def find_scenes_with_rows(self, rows: int) -> int:
        """Return the set of the scenes that contain any row of the bitset ``rows``."""
        row_count = len(self._row_ids)
        if self._masked_row_count != row_count:
            self._object_mask = self.find_rows()
            self._sentinel_mask = self._object_mask ^ ((1 << row_count) - 1)
            self._masked_row_count = row_count
        return (rows + self._object_mask) & self._sentinel_mask

    def get_all_scenes(self) -> int:
        return self.find_scenes_with_rows(self.find_rows())

    def filter_scenes(self, predicate: Callable[[Relations], bool]) -> int:
        """Return the set of the scenes that satisfy ``predicate``."""
        indices = [index for index in range(self.scene_count) if predicate(self.get_scene(index))]
        return self.from_indices(indices)

    def from_indices(self, indices: list[int]) -> int:
        """Return the set of the scenes at ``indices``."""
        flags = np.zeros(len(self._row_ids), bool)
        flags[[self._sentinel_rows[index] for index in indices]] = True
        return pack_bits(flags)

    def to_indices(self, scenes: int) -> np.ndarray:
        """Return the indices of the set ``scenes``, in ascending order."""
        return np.flatnonzero(self._unpack_scenes(scenes))

    def to_dense_bitset(self, scenes: int) -> int:
        """Convert the set ``scenes`` to a bitset in which bit ``i`` is scene ``i``."""
        return pack_bits(self._unpack_scenes(scenes))

    def get_row_ranges(self, scene_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first row and the row count, without the sentinel, of ``scene_indices``."""
        sentinel_rows = np.frombuffer(self._sentinel_rows, dtype=np.uint32)
        previous_sentinels = sentinel_rows.take(scene_indices - 1).astype(int)
        starts = np.where(scene_indices > 0, previous_sentinels + 1, 0)
        return starts, sentinel_rows.take(scene_indices) - starts

    def group_rows(
        self, columns: tuple[int, ...], rows: np.ndarray
    ) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Group the row indices ``rows`` by attribute ``columns`` or, if none, by agent state.

        Returns:
            Each row's group, and a sample of groups 1, 2 and so on. Group 0 has no such values.
        """
        projection = self._get_projection(columns)
        groups = projection.get_groups(self._get_row_ids().take(rows))
        return groups.astype(int), projection.samples

    def _unpack_scenes(self, scenes: int) -> np.ndarray:
        return unpack_bits(scenes, len(self._row_ids)).take(self._sentinel_rows)

    def _get_row_ids(self) -> np.ndarray:
        return np.frombuffer(self._row_ids, dtype=np.uint32)

    def _get_projection(self, columns: tuple[int, ...]) -> "_Projection":
        projection = self._projections.get(columns)
        if projection is None:
            projection = self._projections[columns] = _Projection(columns)
        grouped_count = len(projection.group_by_row_id)
        if grouped_count < len(self._distinct_rows):
            projection.add_rows(self.get_distinct_rows(grouped_count))
        return projection


class _Projection:
    """Groups the distinct rows that are equal in ``columns``. Group 0 satisfies no condition."""

    def __init__(self, columns: tuple[int, ...]) -> None:
        self.group_by_row_id = array("I", [0])
        self.samples: list[tuple[str, ...]] = []
        self._columns = columns
        self._group_by_key: dict[tuple[str, ...], int] = {}

    def get_groups(self, row_ids: np.ndarray) -> np.ndarray:
        return np.frombuffer(self.group_by_row_id, dtype=np.uint32).take(row_ids)

    def add_rows(self, rows: Iterable[Row]) -> None:
        for ego_state, attributes in rows:
            if self._columns and not attributes:
                self.group_by_row_id.append(0)
                continue
            key = tuple([attributes[column] for column in self._columns]) or ego_state
            if key not in self._group_by_key:
                self.samples.append(attributes if self._columns else ego_state)
                self._group_by_key[key] = len(self.samples)
            self.group_by_row_id.append(self._group_by_key[key])
