"""Tables of the variable bindings that satisfy a clause body, for all examples at once.

Only a generator (a literal that introduces a variable) needs a join. Every other literal is a
filter: a bitset of rows. Clauses with the same generators therefore share one table, and testing
one of them takes a few integer operations.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruleshield.ilp.background import Background, QueryError
from ruleshield.ilp.bias import Body, Literal
from ruleshield.ilp.budget import SearchBudget
from ruleshield.ilp.modes import ModeDeclarations
from ruleshield.logic.bitset import pack_bits, unpack_bits
from ruleshield.logic.row_index import IndexedRelation
from ruleshield.logic.terms import PredicateKey

#: Above this size, filters are applied before the join, and the table is specific to one body.
MAX_SHARED_ROWS = 20_000
#: A body with more bindings than both of these limits is not refined.
MAX_ROWS = 300_000
MAX_ROWS_PER_EXAMPLE = 8
MAX_CACHE_BYTES = 96 << 20

_TABLE_OVERHEAD_BYTES = 4000
_ENTRY_OVERHEAD_BYTES = 300  # for a refinement, or a cache entry without a table
_INT32_BYTES = 4
_ROWS_PER_BITSET_BYTE = 7  # CPython stores 30 bits in 4 bytes

# Budget cost of a join, in candidates.
_JOIN_COST = 60
_JOIN_ROWS_PER_CANDIDATE = 200


class Refinement(NamedTuple):
    """A literal that can be appended to a body.

    Attributes:
        rows: Bitset of the table rows for which the literal has an answer.
        variable_count: The number of variables in the clause, including the literal's new ones.
        used_variables: Bitset of the existing variables that the literal uses.
        input_variables: Bitset of the variables that must be bound before the call.
    """

    literal: Literal
    rows: int
    variable_count: int
    used_variables: int
    input_variables: int


class BindingTable:
    """Variable bindings, one per row, sorted by example.

    Args:
        example_indices: The example of each row, with shape ``(row_count,)``.
        columns: Symbol ids, with shape ``(variable_count, row_count)``.
        types: The type of each variable.

    Attributes:
        all_rows: Bitset of all rows.
        refinements: The literals that have an answer for at least one row.
    """

    def __init__(
        self, example_indices: np.ndarray, columns: np.ndarray, types: tuple[str, ...]
    ) -> None:
        self.example_indices = example_indices
        self.columns = columns
        self.types = types
        self.row_count = len(example_indices)
        self.all_rows = (1 << self.row_count) - 1
        self.refinements: dict[Literal, Refinement] = {}
        is_last_of_example = np.ones(self.row_count, bool)
        is_last_of_example[:-1] = example_indices[1:] != example_indices[:-1]
        self._last_rows = pack_bits(is_last_of_example)
        self._inner_rows = self._last_rows ^ self.all_rows
        self._cached_masks: np.ndarray | None = None
        self._cached_row_bitsets: list[int] = []

    @property
    def estimated_bytes(self) -> int:
        refinement_count = len(self.refinements)
        array_bytes_per_row = _INT32_BYTES * (len(self.columns) + 1)
        bytes_per_row = array_bytes_per_row + refinement_count // _ROWS_PER_BITSET_BYTE
        overhead = _TABLE_OVERHEAD_BYTES + _ENTRY_OVERHEAD_BYTES * refinement_count
        return overhead + self.row_count * bytes_per_row

    def reduce_to_last_rows(self, rows: int) -> int:
        """Return the bitset of the last row of each example that has a row in ``rows``."""
        # Adding 1 to each inner row carries any set bit into the last row of its example.
        carries = (rows & self._inner_rows) + self._inner_rows
        return (carries | rows) & self._last_rows

    def to_row_bitsets(self, example_masks: np.ndarray) -> list[int]:
        """Convert boolean ``example_masks``, shape ``(n, example_count)``, to n bitsets of rows."""
        if self._cached_masks is not example_masks:
            row_masks = example_masks.take(self.example_indices, axis=1)
            self._cached_row_bitsets = [pack_bits(mask) for mask in row_masks]
            self._cached_masks = example_masks
        return self._cached_row_bitsets

    def to_example_bitset(self, rows: int, example_count: int) -> int:
        """Return the bitset of the examples that have a row in the bitset ``rows``."""
        mask = np.zeros(example_count, bool)
        mask[self.example_indices[unpack_bits(rows, self.row_count)]] = True
        return pack_bits(mask)


def match_literal(
    background: Background, key: PredicateKey, args: Sequence[int], columns: np.ndarray
) -> tuple[IndexedRelation, np.ndarray, np.ndarray]:
    """Look up predicate ``key`` in ``background``, once for each binding.

    Args:
        args: The variable in each argument. Those without an entry in ``columns`` are unbound.
        columns: The bindings, with shape ``(variable_count, row_count)``.

    Returns:
        The relation, and for each row the number of matching facts and the offset of the first.
    """
    bound_positions = tuple(
        position for position, variable in enumerate(args) if variable < len(columns)
    )
    values = [columns[args[position]] for position in bound_positions]
    relation = background.get_relation(key, bound_positions, values)
    match_counts, match_starts = relation.find_matches(values, columns.shape[1])
    return relation, match_counts, match_starts


class BindingTableCache:
    """Builds the binding tables of one set of examples, and keeps them in an LRU cache.

    Args:
        modes: The source of each table's refinements.
        examples: Symbol ids of the head arguments, with shape ``(arity, example_count)``.
        budget: Charged for each table that is built.
    """

    def __init__(self, modes: ModeDeclarations, examples: np.ndarray, budget: SearchBudget) -> None:
        self.example_count = examples.shape[1]
        self._modes = modes
        self._bias = modes.bias
        self._budget = budget
        self._root = self._build_table(np.arange(self.example_count, dtype=np.int32), examples, ())
        self._cache: OrderedDict[tuple[Body, bool], BindingTable | None] = OrderedDict()
        self._cache_bytes = 0

    def find_bindings(self, body: Body) -> tuple[BindingTable, int] | None:
        """Return a table and the bitset of its rows that satisfy ``body``.

        Returns None if ``body`` is unsatisfiable, is redundant, has too many bindings, or makes a
        call that raises ``QueryError``.
        """
        generator_indices = list(self._bias.iter_generator_indices(body))
        generators = tuple(body[index] for index in generator_indices)
        filters = [literal for index, literal in enumerate(body) if index not in generator_indices]
        table = self._get_table(generators, is_shared=True)
        if table is None:
            prefix_length = generator_indices[-1] + 1
            table = self._get_table(body[:prefix_length], is_shared=False)
            filters = list(body[prefix_length:])
        if table is None:
            return None
        rows = table.all_rows
        for literal in filters:
            if literal not in table.refinements:
                return None
            rows &= table.refinements[literal].rows
        return (table, rows) if rows else None

    def _get_table(self, body: Body, is_shared: bool) -> BindingTable | None:
        """Return the table of ``body``, which ends in a generator (only those if ``is_shared``)."""
        if not body:
            return self._root
        key = body, is_shared
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]

        table = None
        if is_shared:
            if parent := self._get_table(body[:-1], is_shared=True):
                max_rows = max(MAX_SHARED_ROWS, self.example_count)
                table = self._join_last_literal(parent, parent.all_rows, body, max_rows)
        elif parent_bindings := self.find_bindings(body[:-1]):
            max_rows = max(MAX_ROWS, MAX_ROWS_PER_EXAMPLE * self.example_count)
            table = self._join_last_literal(*parent_bindings, body, max_rows)

        self._cache[key] = table
        self._cache_bytes += table.estimated_bytes if table else _ENTRY_OVERHEAD_BYTES
        while self._cache_bytes > MAX_CACHE_BYTES and len(self._cache) > 1:
            _, evicted = self._cache.popitem(last=False)
            self._cache_bytes -= evicted.estimated_bytes if evicted else _ENTRY_OVERHEAD_BYTES
        return table

    def _join_last_literal(
        self, parent: BindingTable, rows: int, body: Body, max_rows: int
    ) -> BindingTable | None:
        """Join ``rows`` of ``parent`` with ``body[-1]``. Return None if the join is infeasible."""
        literal = body[-1]
        predicate_index, args = literal
        self._budget.consume(_JOIN_COST + parent.row_count // _JOIN_ROWS_PER_CANDIDATE)
        if literal not in parent.refinements:
            return BindingTable(parent.example_indices[:0], parent.columns[:, :0], parent.types)

        rows &= parent.refinements[literal].rows
        row_indices = np.flatnonzero(unpack_bits(rows, parent.row_count))
        example_indices = parent.example_indices.take(row_indices)
        columns = parent.columns.take(row_indices, axis=1)
        key = self._bias.body[predicate_index].key
        try:
            relation, counts, starts = match_literal(self._modes.background, key, args, columns)
        except QueryError:
            return None
        if counts.sum() > max_rows:
            return None

        source_rows, new_columns = relation.expand_matches(counts, starts)
        columns = np.concatenate([columns.take(source_rows, axis=1), new_columns])
        types = self._bias.get_variable_types(body)
        if _are_new_columns_duplicates(columns, types, len(parent.columns)):
            return BindingTable(example_indices[:0], columns[:, :0], parent.types)
        return self._build_table(example_indices.take(source_rows), columns, body)

    def _build_table(
        self, example_indices: np.ndarray, columns: np.ndarray, body: Body
    ) -> BindingTable:
        table = BindingTable(example_indices, columns, self._bias.get_variable_types(body))
        if self.example_count:
            matches = self._modes.iter_satisfiable_literals(table.types, columns, self._budget)
            for (literal, variable_count, used, inputs), rows in matches:
                table.refinements[literal] = Refinement(literal, rows, variable_count, used, inputs)
        return table


def _are_new_columns_duplicates(
    columns: np.ndarray, types: tuple[str, ...], old_count: int
) -> bool:
    """Return whether each column after the first ``old_count`` equals one of those."""
    return all(
        any(
            types[old] == types[new] and np.array_equal(columns[old], columns[new])
            for old in range(old_count)
        )
        for new in range(old_count, len(columns))
    )
