"""Enumerate the literals that can extend a clause, and the bindings that satisfy each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, count, permutations
from typing import NamedTuple, TypeAlias

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.background import Background, QueryError
from ruleshield.ilp.bias import Bias, Literal
from ruleshield.ilp.budget import SearchBudget
from ruleshield.logic.bitset import pack_bits
from ruleshield.logic.row_index import RowIndex
from ruleshield.logic.terms import format_indicator

#: The limit on the facts of one mode group, and separately on its lookup table.
MAX_INDEX_BYTES = 1 << 30

# Budget costs, in candidates: a fixed part, and one more for each so many rows.
_LOOKUP_COST = 20
_LOOKUP_ROWS_PER_CANDIDATE = 100
_STORED_MODE_COST = 4
_STORED_MODE_ROWS_PER_CANDIDATE = 2000
_COMPUTED_MODE_COST = 60
_COMPUTED_MODE_ROWS_PER_CANDIDATE = 8

#: A literal, the clause's variable count with it, and bitsets of its used and its input variables.
LiteralTemplate: TypeAlias = tuple[Literal, int, int, int]


class _Mode(NamedTuple):
    """One way to call a predicate: the argument position of each bound variable."""

    predicate_index: int
    positions: tuple[int, ...]


class _ModeGroup:
    """All modes whose bound variables have the same types. One lookup tests all stored modes."""

    def __init__(self, modes: Sequence[_Mode], bias: Bias, background: Background) -> None:
        self._keys = {mode: bias.body[mode.predicate_index].key for mode in modes}
        self.computed_modes = [mode for mode in modes if self._keys[mode] in background.solvers]
        self.stored_modes = [mode for mode in modes if self._keys[mode] not in background.solvers]
        self._background = background
        self._indexed_version = -1

    def iter_satisfiable_modes(
        self, values: list[np.ndarray], row_count: int
    ) -> Iterator[tuple[int, int]]:
        """Yield the index of each stored mode with an answer, and the bitset of rows with one.

        Args:
            values: For each bound variable, its symbol ids, with shape ``(row_count,)``.
        """
        if self._indexed_version != self._background.version:
            self._build_index()
        mode_bits = self._mode_bits.take(self._index.find_ranks(values, row_count), axis=1)
        satisfiable_bits = np.bitwise_or.reduce(mode_bits, axis=1).tolist()
        for byte_index, bits in enumerate(satisfiable_bits):
            for bit_index in range(bits.bit_length()):
                if bits >> bit_index & 1:
                    rows = pack_bits(mode_bits[byte_index] & (1 << bit_index))
                    yield 8 * byte_index + bit_index, rows

    def _build_index(self) -> None:
        """Map each distinct tuple of bound values to one bit per mode that has a matching fact."""
        fact_arrays = [self._background.get_facts(self._keys[mode]) for mode in self.stored_modes]
        self._check_size(sum(facts.nbytes for facts in fact_arrays))
        projections = [
            facts[list(mode.positions)]
            for facts, mode in zip(fact_arrays, self.stored_modes, strict=True)
        ]
        merged = np.concatenate(projections, axis=1)
        self._index = RowIndex(list(merged), merged.shape[1])

        mode_count = len(projections)
        self._check_size(mode_count // 8 * self._index.size)
        # The last column is for values that match no fact.
        self._mode_bits = np.zeros(((mode_count + 7) // 8, self._index.size + 1), np.uint8)
        end_offsets = np.cumsum([projection.shape[1] for projection in projections])
        for mode_index, ranks in enumerate(np.split(self._index.ranks, end_offsets[:-1])):
            byte_index, bit_index = divmod(mode_index, 8)
            self._mode_bits[byte_index, ranks] |= 1 << bit_index
        self._indexed_version = self._background.version

    def _check_size(self, byte_count: int) -> None:
        if byte_count > MAX_INDEX_BYTES:
            widest_key = max(self._keys.values(), key=lambda key: key[1])
            raise RuleshieldError(
                f"indexing the ways to call {format_indicator(widest_key)} and predicates of the "
                f"same types needs over {MAX_INDEX_BYTES >> 30} GB; "
                "declare types or directions, or use predicates with fewer arguments"
            )


class _Lookup(NamedTuple):
    """A mode group applied to specific variables. Templates of stored modes come first."""

    variables: tuple[int, ...]
    group: _ModeGroup
    templates: list[LiteralTemplate]


class ModeDeclarations:
    """The call modes that ``bias`` allows, for the predicates that ``background`` defines."""

    def __init__(self, bias: Bias, background: Background) -> None:
        self.bias = bias
        self.background = background
        self._defined_indices = self._find_defined_predicates()
        arities = (len(bias.body[index].types) for index in self._defined_indices)
        self._max_arity = max(arities, default=0)
        self._groups_by_modes: dict[tuple[_Mode, ...], _ModeGroup] = {}
        self._groups_by_signature: dict[tuple[tuple[str, ...], int], _ModeGroup | None] = {}
        self._lookups_by_types: dict[tuple[str, ...], list[_Lookup]] = {}

    @property
    def is_stale(self) -> bool:
        """Whether the background has gained a predicate. New facts alone need no rebuild."""
        return self._defined_indices != self._find_defined_predicates()

    def iter_satisfiable_literals(
        self, types: tuple[str, ...], columns: np.ndarray, budget: SearchBudget
    ) -> Iterator[tuple[LiteralTemplate, int]]:
        """Yield each literal with an answer for some binding, and the bitset of those bindings.

        Args:
            types: The type of each variable of the clause.
            columns: The bindings, with shape ``(len(types), row_count)``.
            budget: Charged for each lookup.
        """
        row_count = columns.shape[1]
        lookup_cost = _LOOKUP_COST + row_count // _LOOKUP_ROWS_PER_CANDIDATE
        stored_cost = _STORED_MODE_COST + row_count // _STORED_MODE_ROWS_PER_CANDIDATE
        computed_cost = _COMPUTED_MODE_COST + row_count // _COMPUTED_MODE_ROWS_PER_CANDIDATE
        for variables, group, templates in self._get_lookups(types):
            values = [columns[variable] for variable in variables]
            budget.consume(lookup_cost)
            if group.stored_modes:
                for mode_index, rows in group.iter_satisfiable_modes(values, row_count):
                    budget.consume(stored_cost)
                    yield templates[mode_index], rows
            computed_templates = templates[len(group.stored_modes) :]
            for mode, template in zip(group.computed_modes, computed_templates, strict=True):
                budget.consume(computed_cost)
                with suppress(QueryError):
                    if rows := self._solve_mode(mode, values, row_count):
                        yield template, rows

    def _find_defined_predicates(self) -> list[int]:
        predicates = enumerate(self.bias.body)
        return [index for index, predicate in predicates if predicate.key in self.background]

    def _solve_mode(self, mode: _Mode, values: list[np.ndarray], row_count: int) -> int:
        """Return the bitset of the rows of ``values`` for which a computed mode has an answer."""
        bound_positions = tuple(sorted(mode.positions))
        values = [values[mode.positions.index(position)] for position in bound_positions]
        key = self.bias.body[mode.predicate_index].key
        relation = self.background.get_relation(key, bound_positions, values)
        match_counts, _ = relation.find_matches(values, row_count)
        return pack_bits(match_counts > 0)

    def _get_lookups(self, types: tuple[str, ...]) -> list[_Lookup]:
        """Return a lookup for each subset of the variables, of ``types``, that has a mode."""
        if types in self._lookups_by_types:
            return self._lookups_by_types[types]
        variable_count = len(types)
        max_new_variables = self.bias.max_vars - variable_count
        # A literal with only new variables is useful only to bind the input of another literal.
        allows_unconnected = self.bias.directed or self.background.solvers or not types
        lookups = []
        for bound_count in range(0 if allows_unconnected else 1, self._max_arity + 1):
            for subset in combinations(range(variable_count), bound_count):
                variables = tuple(sorted(subset, key=types.__getitem__))
                bound_types = tuple(types[variable] for variable in variables)
                if group := self._get_group(bound_types, max_new_variables):
                    templates = [
                        self._build_template(mode, variables, variable_count)
                        for mode in group.stored_modes + group.computed_modes
                    ]
                    lookups.append(_Lookup(variables, group, templates))
        self._lookups_by_types[types] = lookups
        return lookups

    def _get_group(self, bound_types: tuple[str, ...], max_new_variables: int) -> _ModeGroup | None:
        signature = bound_types, max_new_variables
        if signature not in self._groups_by_signature:
            modes = tuple(self._iter_modes(bound_types, max_new_variables))
            if modes and modes not in self._groups_by_modes:
                self._groups_by_modes[modes] = _ModeGroup(modes, self.bias, self.background)
            self._groups_by_signature[signature] = self._groups_by_modes.get(modes)
        return self._groups_by_signature[signature]

    def _iter_modes(self, bound_types: tuple[str, ...], max_new_variables: int) -> Iterator[_Mode]:
        for predicate_index in self._defined_indices:
            predicate = self.bias.body[predicate_index]
            arity = len(predicate.types)
            if arity > len(bound_types) + max_new_variables:
                continue
            for positions in permutations(range(arity), len(bound_types)):
                argument_types = tuple(predicate.types[position] for position in positions)
                if argument_types == bound_types and predicate.inputs.issubset(positions):
                    yield _Mode(predicate_index, positions)

    def _build_template(
        self, mode: _Mode, bound_variables: tuple[int, ...], variable_count: int
    ) -> LiteralTemplate:
        predicate = self.bias.body[mode.predicate_index]
        new_variables = count(variable_count)
        variable_at = dict(zip(mode.positions, bound_variables, strict=True))
        args = tuple(
            variable_at[position] if position in variable_at else next(new_variables)
            for position in range(len(predicate.types))
        )
        new_variable_count = next(new_variables)
        used_variables = sum(1 << variable for variable in bound_variables)
        input_variables = sum(1 << args[position] for position in predicate.inputs)
        return (mode.predicate_index, args), new_variable_count, used_variables, input_variables
