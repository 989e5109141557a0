"""Evaluate non-recursive Datalog with comparisons, negation and disjunction.

Solutions match SWI-Prolog's, including their order and duplicates.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

from ruleshield.errors import RuleshieldError
from ruleshield.logic.builtins import BUILTIN_TESTS
from ruleshield.logic.terms import (
    Clause,
    PredicateKey,
    Struct,
    Term,
    Var,
    is_identical,
    make_term_key,
    substitute_variable,
)
from ruleshield.logic.validation import (
    AND,
    NOT,
    OR,
    UNIFY,
    ClauseError,
    check_goals,
    check_program,
    get_subgoals,
)

__all__ = [
    "Bindings",
    "ClauseError",
    "FactDatabase",
    "Program",
    "StepBudget",
    "StepLimitError",
    "group_by_predicate",
]

MAX_STEPS = 200_000

Bindings: TypeAlias = dict[Var, Term]

_WILDCARD = Var("_")
_MAX_UNINDEXED_CLAUSES = 2  # scanning this few is faster than an index lookup


class StepLimitError(RuleshieldError):
    """A ``StepBudget`` is exhausted."""


class StepBudget:
    """A deterministic limit on the inference steps of one or more queries."""

    def __init__(self, max_steps: int = MAX_STEPS) -> None:
        self._max_steps = self._remaining_steps = max_steps

    def consume(self, step_count: int = 1) -> None:
        """Raise ``StepLimitError`` unless ``step_count`` more steps are within the limit."""
        self._remaining_steps -= step_count
        if self._remaining_steps < 0:
            raise StepLimitError(
                f"the rules need more than the limit of {self._max_steps:,} steps; simplify them"
            )


class _ClauseIndex:
    """One predicate's clauses, indexed lazily by each argument of their heads."""

    def __init__(self, clauses: list[Clause]) -> None:
        self._clauses = clauses
        self._buckets_by_position: dict[int, dict[Hashable, list[Clause]]] = {}

    def find_candidates(self, arguments: Sequence[Term]) -> list[Clause]:
        """Return a superset of the clauses whose heads match ``arguments``, in clause order."""
        candidates = self._clauses
        for position, value in enumerate(arguments):
            if len(candidates) > _MAX_UNINDEXED_CLAUSES and not isinstance(value, Var):
                buckets = self._buckets_by_position.get(position) or self._build_buckets(position)
                bucket = buckets.get(make_term_key(value), buckets[_WILDCARD])
                candidates = min(candidates, bucket, key=len)
        return candidates

    def _build_buckets(self, position: int) -> dict[Hashable, list[Clause]]:
        """Group the clauses by one argument. A clause with a variable there is in every bucket."""
        buckets: dict[Hashable, list[Clause]] = {_WILDCARD: []}
        for clause in self._clauses:
            value = clause.head.args[position]
            if isinstance(value, Var):
                for bucket in buckets.values():
                    bucket.append(clause)
            elif (key := make_term_key(value)) in buckets:
                buckets[key].append(clause)
            else:
                buckets[key] = [*buckets[_WILDCARD], clause]
        self._buckets_by_position[position] = buckets
        return buckets


def group_by_predicate(clauses: Iterable[Clause]) -> dict[PredicateKey, list[Clause]]:
    """Group ``clauses`` by the predicate of their heads, preserving their order."""
    groups: dict[PredicateKey, list[Clause]] = {}
    for clause in clauses:
        groups.setdefault(clause.head.key, []).append(clause)
    return groups


class FactDatabase:
    """Ground ``facts`` for a program's given predicates. Indexes persist between queries."""

    def __init__(self, facts: Iterable[Struct] = ()) -> None:
        groups = group_by_predicate(map(Clause, facts))
        self.indexes = {key: _ClauseIndex(group) for key, group in groups.items()}


class Program:
    """A validated Datalog program.

    Args:
        clauses: The program's rules and facts.
        given: The extensional predicates, whose facts each query supplies.

    Raises:
        ClauseError: One of ``clauses`` is outside the language.
    """

    def __init__(self, clauses: Iterable[Clause], given: Iterable[PredicateKey]) -> None:
        self.clauses = tuple(clauses)
        self.given_predicates = frozenset(given)
        self.definitions = group_by_predicate(self.clauses)
        check_program(self.definitions, self.given_predicates, checked_predicates=self.definitions)
        self._indexes = {key: _ClauseIndex(group) for key, group in self.definitions.items()}
        self._known_predicates = self.given_predicates | self.definitions.keys()

    def check_clauses(self, clauses: Iterable[Clause]) -> None:
        """Raise ``ClauseError`` unless ``clauses``, which define new predicates, could be added."""
        added = group_by_predicate(clauses)
        check_program(self.definitions | added, self.given_predicates, checked_predicates=added)

    def solve(
        self, goals: Sequence[Struct], facts: FactDatabase, max_steps: int = MAX_STEPS
    ) -> Iterator[Bindings]:
        """Validate ``goals``, then lazily yield their variables' values once per proof.

        Args:
            goals: A conjunction.
            facts: The facts of the given predicates.
            max_steps: Number of inference steps after which ``StepLimitError`` is raised.
        """
        check_goals(goals, self._known_predicates)
        return self.prove(goals, facts, StepBudget(max_steps))

    def prove(
        self, goals: Sequence[Struct], facts: FactDatabase, budget: StepBudget | None = None
    ) -> Iterator[Bindings]:
        """Like ``solve``, but without validation, so ``goals`` may call any predicate in ``facts``.

        Several queries can share one ``budget``. By default, each has ``MAX_STEPS``.
        """
        resolver = _Resolver(self._indexes, facts.indexes, budget or StepBudget())
        return resolver.prove_conjunction(goals, {})


class _Resolver:
    """Depth-first resolution. Every solution is ground, so no variable is bound to another."""

    def __init__(
        self,
        rule_indexes: dict[PredicateKey, _ClauseIndex],
        fact_indexes: dict[PredicateKey, _ClauseIndex],
        budget: StepBudget,
    ) -> None:
        self._rule_indexes = rule_indexes
        self._fact_indexes = fact_indexes
        self._consume_step = budget.consume

    def prove_conjunction(self, goals: Sequence[Struct], bindings: Bindings) -> Iterator[Bindings]:
        # Entry i iterates over the solutions of the first i goals.
        choice_points = [iter((bindings,))]
        while choice_points:
            solution = next(choice_points[-1], None)
            if solution is None:
                choice_points.pop()
            elif len(choice_points) > len(goals):
                yield solution
            else:
                choice_points.append(self._prove_goal(goals[len(choice_points) - 1], solution))

    def _prove_goal(self, goal: Struct, bindings: Bindings) -> Iterator[Bindings]:
        self._consume_step()
        key = goal.key
        if key == AND:
            yield from self.prove_conjunction(get_subgoals(goal), bindings)
        elif key == OR:
            for subgoal in get_subgoals(goal):
                yield from self._prove_goal(subgoal, bindings)
        elif key == NOT:
            if next(self.prove_conjunction(get_subgoals(goal), bindings), None) is None:
                yield bindings
        else:
            arguments = _resolve_arguments(goal, bindings)
            for row in self._call_predicate(key, arguments):
                if (extended := _match_terms(arguments, row, bindings)) is not None:
                    yield extended

    def _call_predicate(self, key: PredicateKey, arguments: list[Term]) -> Iterator[Sequence[Term]]:
        """Yield ground argument rows, which the caller must still match with ``arguments``."""
        if key in BUILTIN_TESTS:
            if BUILTIN_TESTS[key](*arguments):
                yield arguments
        elif key == UNIFY:
            constant = arguments[1] if isinstance(arguments[0], Var) else arguments[0]
            yield [constant, constant]
        elif index := self._rule_indexes.get(key) or self._fact_indexes.get(key):
            for clause in index.find_candidates(arguments):
                self._consume_step()
                head, body = _unify_aliased_parameters(clause, arguments) if clause.body else clause
                if not body:
                    yield head.args
                elif (inputs := _match_terms(head.args, arguments, {})) is not None:
                    for solution in self.prove_conjunction(body, inputs):
                        yield _resolve_arguments(head, solution)


def _unify_aliased_parameters(clause: Clause, arguments: list[Term]) -> Clause:
    """Unify those parameters of ``clause`` for which ``arguments`` repeat an unbound variable."""
    for position, argument in enumerate(arguments):
        if not isinstance(argument, Var) or argument == _WILDCARD:
            continue
        first_position = arguments.index(argument)
        if first_position == position:
            continue
        first, second = clause.head.args[first_position], clause.head.args[position]
        old, new = (first, second) if isinstance(first, Var) else (second, first)
        if isinstance(old, Var):
            head = substitute_variable(clause.head, old, new)
            body = tuple(substitute_variable(goal, old, new) for goal in clause.body)
            clause = Clause(head, body)
        elif not is_identical(first, second):
            return Clause(clause.head, (Struct("fail", ()),))
    return clause


def _resolve_arguments(goal: Struct, bindings: Bindings) -> list[Term]:
    return [bindings.get(arg, arg) if isinstance(arg, Var) else arg for arg in goal.args]


def _match_terms(
    terms: Sequence[Term], values: Sequence[Term], bindings: Bindings
) -> Bindings | None:
    """Extend ``bindings`` so that ``terms`` equal the constants in ``values``, or return None."""
    extended = dict(bindings)
    for term, value in zip(terms, values, strict=True):
        if isinstance(value, Var):
            continue
        if isinstance(term, Var):
            term = value if term == _WILDCARD else extended.setdefault(term, value)
        if not is_identical(term, value):
            return None
    return extended
