"""Check that clauses are safe, non-recursive Datalog: solutions do not depend on the call mode."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.logic.builtins import (
    BUILTIN_TESTS,
    COMPARISONS,
    RESERVED_PREDICATES,
    evaluate_number,
)
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.terms import (
    CONS,
    DIRECTIVE,
    LIST,
    Clause,
    PredicateKey,
    Struct,
    Var,
    format_indicator,
    iter_variables,
)

MAX_CALL_DEPTH = 64

AND = (",", 2)
OR = (";", 2)
NOT = ("\\+", 1)
UNIFY = ("=", 2)
CONNECTIVES = {AND, OR, NOT}


class ClauseError(RuleshieldError):
    """``clause`` is outside the language, for the reason in ``problem``."""

    def __init__(self, clause: Clause, problem: str) -> None:
        super().__init__(clause, problem)
        self.clause = clause
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}, in: {format_clause(self.clause)}"


def get_subgoals(goal: Struct) -> tuple[Struct, ...]:
    """Return the operands of ``goal``, which is a conjunction, a disjunction or a negation."""
    subgoals = (Struct(arg, ()) if isinstance(arg, str) else arg for arg in goal.args)
    return cast(tuple[Struct, ...], tuple(subgoals))


def iter_called_predicates(
    goals: Sequence[Struct], depth: int = 1
) -> Iterator[tuple[PredicateKey, int]]:
    """Yield each predicate that ``goals`` call, with ``depth`` plus its nesting in connectives."""
    for goal in goals:
        if goal.key in CONNECTIVES:
            yield from iter_called_predicates(get_subgoals(goal), depth + 1)
        else:
            yield goal.key, depth


def check_program(
    definitions: Mapping[PredicateKey, Sequence[Clause]],
    given: Collection[PredicateKey],
    checked_predicates: Collection[PredicateKey],
) -> None:
    """Raise ``ClauseError`` if a definition is outside the language.

    Args:
        definitions: All clauses, by predicate.
        given: The extensional predicates, which clauses may call but not define.
        checked_predicates: The keys of ``definitions`` to check.
    """
    known_predicates = {*definitions, *given}
    for key in checked_predicates:
        for clause in definitions[key]:
            try:
                _check_head(clause.head, given)
                bound = check_goals(clause.body, known_predicates)
                _require_bound(clause.head, bound, "the head")
            except RuleshieldError as error:
                raise ClauseError(clause, str(error)) from None
    depths: dict[PredicateKey, int] = {}
    for key in checked_predicates:
        _compute_call_depth(key, definitions, depths, ())


def check_goals(goals: Sequence[Struct], known_predicates: Collection[PredicateKey]) -> set[Var]:
    """Validate a body or a query, and return the variables that every proof binds.

    Raises:
        RuleshieldError: One of ``goals`` is unsafe, or calls none of ``known_predicates``.
    """
    return _propagate_bindings(goals, known_predicates, set(), set())


def _check_head(head: Struct, given: Collection[PredicateKey]) -> None:
    if head == DIRECTIVE:
        raise RuleshieldError("a directive is not a rule")
    if head.key in given:
        raise RuleshieldError(f"{format_indicator(head.key)} is given, so a rule cannot define it")
    if head.key in RESERVED_PREDICATES or head.name in (LIST, CONS) or head.name.startswith("$"):
        indicator = format_indicator(head.key)
        raise RuleshieldError(f"{indicator} is built into Prolog; choose another name")
    _check_arguments(head)


def _check_arguments(goal: Struct) -> None:
    for argument in goal.args:
        if not isinstance(argument, str | int | float | Var):
            raise RuleshieldError(
                f"the argument {format_term(argument)} is not an atom, a number or a variable"
            )


def _require_bound(goal: Struct, bound: set[Var], location: str) -> None:
    for variable in iter_variables(goal):
        if variable not in bound:
            raise RuleshieldError(
                f"{format_term(variable)} can be unbound in {location}; "
                "an earlier goal must bind it"
            )


def _propagate_bindings(
    goals: Sequence[Struct],
    known_predicates: Collection[PredicateKey],
    bound: set[Var],
    negated: set[Var],
) -> set[Var]:
    """Validate ``goals``, and return the variables that are bound after them.

    Args:
        bound: The variables that are bound before ``goals``.
        negated: Updated in place with the variables that can be unbound in a negation.
    """
    for goal in goals:
        subgoals = get_subgoals(goal) if goal.key in CONNECTIVES else ()
        if not all(isinstance(subgoal, Struct) for subgoal in subgoals):
            raise RuleshieldError(f"{format_term(goal)} has an operand that is not a goal")
        if goal.key == AND:
            bound = _propagate_bindings(subgoals, known_predicates, bound, negated)
        elif goal.key == OR:
            left_negated, right_negated = set(negated), set(negated)
            left_bound = _propagate_bindings(subgoals[:1], known_predicates, bound, left_negated)
            right_bound = _propagate_bindings(subgoals[1:], known_predicates, bound, right_negated)
            bound = left_bound & right_bound
            negated.update(left_negated, right_negated)
        elif goal.key == NOT:
            _propagate_bindings(subgoals, known_predicates, bound, set())
            negated.update(set(iter_variables(goal)) - bound)
        else:
            _check_predicate_exists(goal, known_predicates)
            _check_call(goal, bound, negated)
            bound = bound | set(iter_variables(goal))
    return bound


def _check_predicate_exists(goal: Struct, known_predicates: Collection[PredicateKey]) -> None:
    if goal.key in known_predicates or goal.key in BUILTIN_TESTS or goal.key == UNIFY:
        return
    indicator = format_indicator(goal.key)
    other_arities = sorted(key for key in known_predicates if key[0] == goal.name)
    if goal.key in RESERVED_PREDICATES and not other_arities:
        raise RuleshieldError(f"{indicator} is outside the rule language")
    valid_indicators = map(format_indicator, other_arities or sorted(known_predicates))
    raise RuleshieldError(format_unknown_name_error("predicate", indicator, valid_indicators))


def _check_call(goal: Struct, bound: set[Var], negated: set[Var]) -> None:
    _check_arguments(goal)
    unbound = [variable for variable in iter_variables(goal) if variable not in bound]
    if unbound and (goal.key in BUILTIN_TESTS or (goal.key == UNIFY and len(unbound) == 2)):
        _require_bound(goal, bound, format_term(goal))
    if goal.key in COMPARISONS:
        for argument in goal.args:
            if not isinstance(argument, Var):
                evaluate_number(argument)
    if bound_too_late := negated.intersection(iter_variables(goal)):
        raise RuleshieldError(
            f"{min(bound_too_late).name} can be unbound in a negation; "
            f"put {format_term(goal)} before it"
        )


def _compute_call_depth(
    key: PredicateKey,
    definitions: Mapping[PredicateKey, Sequence[Clause]],
    depths: dict[PredicateKey, int],
    callers: tuple[PredicateKey, ...],
) -> int:
    """Return the length of the longest call chain below ``key``, memoised in ``depths``.

    Raises:
        ClauseError: A definition is recursive, or a chain is longer than ``MAX_CALL_DEPTH``.
    """
    if key in depths or key not in definitions:
        return depths.get(key, 0)
    depth = 0
    call_stack = (*callers, key)
    for clause in definitions[key]:
        for callee, nesting in iter_called_predicates(clause.body):
            if callee in call_stack:
                cycle = (*call_stack[call_stack.index(callee) :], callee)
                cycle_text = " calls ".join(map(format_indicator, cycle))
                raise ClauseError(clause, f"recursion is not supported ({cycle_text})")
            if len(call_stack) <= MAX_CALL_DEPTH:
                callee_depth = _compute_call_depth(callee, definitions, depths, call_stack)
                depth = max(depth, nesting + callee_depth)
            if max(depth, len(call_stack)) > MAX_CALL_DEPTH:
                raise ClauseError(clause, f"definitions nest past the limit of {MAX_CALL_DEPTH}")
    depths[key] = depth
    return depth
