"""Background knowledge: ground facts stored as arrays, and predicates evaluated on demand.

Terms are encoded as integer symbol ids. An array of facts has shape ``(arity, fact_count)``.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from typing import TypeAlias

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.logic.formatter import format_term
from ruleshield.logic.row_index import IndexedRelation, RowIndex
from ruleshield.logic.terms import PredicateKey, Struct, iter_variables

#: A call pattern is disabled once more than this many of its batches raised ``QueryLimitError``.
MAX_OVER_LIMIT_BATCHES = 8

#: Evaluates a batch of calls. Takes the predicate, the positions of the bound arguments and their
#: values in each call; returns all arguments of each answer. Values are Prolog text.
PredicateSolver: TypeAlias = Callable[
    [PredicateKey, tuple[int, ...], list[list[str]]], list[list[str]]
]

# A predicate and the positions of its bound arguments.
_CallPattern: TypeAlias = tuple[PredicateKey, tuple[int, ...]]
# The symbol ids of the bound arguments of each call.
_Calls: TypeAlias = set[tuple[int, ...]]


class QueryError(Exception):
    """A computed predicate raised an error, did not terminate, or left a variable unbound."""


class QueryLimitError(QueryError):
    """A query exceeded a resource limit. Such queries are expensive, so they are not retried."""


class SymbolTable:
    """Maps ground terms, as written by ``format_term``, to consecutive integer ids."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = defaultdict(count().__next__)
        self._texts: list[str] = []

    def __len__(self) -> int:
        return len(self._ids)

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """Return the id of each of ``texts``, assigning ids to new ones."""
        return np.fromiter(map(self._ids.__getitem__, texts), np.int32)

    def encode_goals(self, goals: Sequence[Struct], arity: int) -> np.ndarray:
        """Return the ids of the arguments of ``goals``, with shape ``(arity, len(goals))``.

        Raises:
            RuleshieldError: If a goal is not ground.
        """
        for goal in goals:
            if any(iter_variables(goal)):
                raise RuleshieldError(f"{format_term(goal)} must not contain a variable")
        texts = (format_term(arg) for goal in goals for arg in goal.args)
        return self.encode(texts).reshape(len(goals), arity).T

    def decode(self, symbol_ids: Iterable[int]) -> list[str]:
        """Return the text of each of ``symbol_ids``."""
        if len(self._texts) < len(self._ids):
            self._texts += islice(self._ids, len(self._texts), None)
        return [self._texts[symbol_id] for symbol_id in symbol_ids]


class Background:
    """The predicates that a clause body can call. A predicate without facts is false.

    Args:
        facts: The initial ground facts.

    Attributes:
        symbols: The encoding of terms, shared with the examples.
        solvers: The solver of each computed predicate. All other predicates are stored facts.
        version: Incremented whenever facts are added, to invalidate caches.
    """

    def __init__(self, facts: Iterable[Struct] = ()) -> None:
        self.symbols = SymbolTable()
        self.solvers: dict[PredicateKey, PredicateSolver] = {}
        self.version = 0
        self._fact_chunks: dict[PredicateKey, list[np.ndarray]] = {}
        self._relations: dict[_CallPattern, IndexedRelation] = {}
        self._solved_calls: dict[_CallPattern, _Calls] = defaultdict(set)
        self._answers: dict[_CallPattern, np.ndarray] = {}
        self._over_limit_batches: dict[_CallPattern, list[_Calls]] = defaultdict(list)
        self.add(facts)

    def __contains__(self, key: PredicateKey) -> bool:
        return key in self._fact_chunks or key in self.solvers

    def add(self, facts: Iterable[Struct]) -> None:
        """Add ground ``facts`` of any predicates."""
        facts_by_key: dict[PredicateKey, list[Struct]] = defaultdict(list)
        for fact in facts:
            facts_by_key[fact.key].append(fact)
        for key, key_facts in facts_by_key.items():
            self.add_encoded(key, self.symbols.encode_goals(key_facts, arity=key[1]))

    def add_encoded(self, key: PredicateKey, facts: np.ndarray) -> None:
        """Add ``facts`` of predicate ``key``, as symbol ids with shape ``(arity, fact_count)``."""
        self._fact_chunks.setdefault(key, []).append(facts)
        self._relations.clear()
        self.version += 1

    def get_facts(self, key: PredicateKey) -> np.ndarray:
        """Return the stored facts of predicate ``key``, with shape ``(arity, fact_count)``."""
        chunks = self._fact_chunks.get(key, [np.empty((key[1], 0), np.int32)])
        if len(chunks) > 1:
            chunks[:] = [np.concatenate(chunks, axis=1)]
        return chunks[0]

    def get_relation(
        self, key: PredicateKey, bound_positions: tuple[int, ...], values: Sequence[np.ndarray]
    ) -> IndexedRelation:
        """Return distinct facts of predicate ``key``, including all that match a batch of calls.

        Args:
            bound_positions: The positions of the bound arguments, by which the result is indexed.
            values: For each bound argument, its symbol id in each call.

        Raises:
            QueryError: If the predicate is computed and its solver fails on these calls.
        """
        pattern = key, bound_positions
        if key in self.solvers:
            self._solve_new_calls(pattern, values)
        if pattern not in self._relations:
            facts = self._answers[pattern] if key in self.solvers else self.get_facts(key)
            ranks = RowIndex(list(facts), facts.shape[1]).ranks
            _, distinct_indices = np.unique(ranks, return_index=True)
            self._relations[pattern] = IndexedRelation(facts[:, distinct_indices], bound_positions)
        return self._relations[pattern]

    def _solve_new_calls(self, pattern: _CallPattern, values: Sequence[np.ndarray]) -> None:
        """Run the solver on the calls in ``values`` that are not cached, and cache the answers."""
        key, bound_positions = pattern
        arity = key[1]
        cached_answers = self._answers.setdefault(pattern, np.empty((arity, 0), np.int32))
        columns = [column.tolist() for column in values]
        calls: _Calls = set(zip(*columns, strict=True)) if bound_positions else {()}
        calls = calls - self._solved_calls[pattern]
        if not calls:
            return
        over_limit = self._over_limit_batches[pattern]
        if len(over_limit) > MAX_OVER_LIMIT_BATCHES or any(batch <= calls for batch in over_limit):
            raise QueryLimitError

        solve = self.solvers[key]
        call_texts = map(self.symbols.decode, sorted(calls))
        try:
            # Most batches that raise do so on the first call, so it is sent on its own.
            answers = solve(key, bound_positions, [next(call_texts)])
            if len(calls) > 1:
                answers += solve(key, bound_positions, list(call_texts))
        except QueryLimitError:
            over_limit.append(calls)
            raise

        symbol_ids = self.symbols.encode(text for answer in answers for text in answer)
        new_answers = symbol_ids.reshape(len(answers), arity).T
        self._solved_calls[pattern].update(calls)
        self._answers[pattern] = np.hstack([cached_answers, new_answers])
        self._relations.pop(pattern, None)
