"""Background knowledge with rules or directives, evaluated by SWI-Prolog."""

import re
from collections import Counter

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.background import QueryError, QueryLimitError
from ruleshield.logic.formatter import format_term
from ruleshield.logic.prolog import PrologModule
from ruleshield.logic.terms import PredicateKey, Struct, Var

#: Limits on one call of a background predicate.
MAX_INFERENCES = 1_000_000
MAX_ANSWERS = 10_000

# Matches two of the errors below, and SWI-Prolog's own resource errors.
_LIMIT_ERROR = re.compile("too long|too many|limit")
_SUPPORT_PROGRAM = f"""
has_only_ground_facts(M:Goal) :-
    \\+ predicate_property(M:Goal, built_in),
    predicate_property(M:Goal, number_of_rules(0)),
    forall(M:Goal, ground(Goal)).

format_answers(M, Goals, Text) :-
    with_output_to(string(Text), forall(
        ( member(Goal, Goals), M:Goal ),
        ( write_term(Goal, [quoted(true), ignore_ops(true)]), writeln('.') ))).

solve_goal(M, Goal, Args) :-
    ( ground(Goal) -> Max = 1 ; Max = {MAX_ANSWERS + 1} ),
    call_with_inference_limit(findall(Goal, limit(Max, M:Goal), All), {MAX_INFERENCES}, Result),
    ( Result == inference_limit_exceeded -> throw(format("it runs too long", [])) ; true ),
    ( length(All, N), N > {MAX_ANSWERS} -> throw(format("it has too many answers", [])) ; true ),
    ( ground(All) -> true ; throw(format("it leaves a variable unbound", [])) ),
    member(Goal, All),
    Goal =.. [_ | Args].
"""


class PrologBackground:
    """A Prolog module into which the files of a task are loaded.

    Attributes:
        query_errors: The first error of each predicate whose calls raised ``QueryError``.
        active_predicate: The predicate being evaluated, if any. Other threads may read it.
        answer_counts: The total number of answers of each predicate that has been called.
    """

    def __init__(self) -> None:
        self.module = PrologModule()
        self.query_errors: dict[PredicateKey, str] = {}
        self.active_predicate: PredicateKey | None = None
        self.answer_counts: Counter[PredicateKey] = Counter()
        self._support_module = PrologModule()
        self._support_module.consult(_SUPPORT_PROGRAM)

    def is_defined(self, key: PredicateKey) -> bool:
        """Return whether predicate ``key`` is callable, and not merely declared discontiguous."""
        goal = _format_open_goal(key)
        is_empty = f"predicate_property({goal}, discontiguous), \\+ clause({goal}, _)"
        return bool(self.module.query(f"predicate_property({goal}, visible), \\+ ({is_empty})"))

    def declare_dynamic(self, key: PredicateKey) -> None:
        """Make calls of the undefined predicate ``key`` fail instead of raising an error."""
        self.module.query(f"dynamic({_format_quoted_indicator(key)})")

    def has_clauses(self, key: PredicateKey) -> bool:
        """Return whether the task itself defines predicate ``key``, without autoloading it."""
        goal = _format_open_goal(key)
        exists = f"current_predicate({_format_quoted_indicator(key)})"
        is_local = f"\\+ predicate_property({goal}, imported_from(_))"
        return bool(self.module.query(f"{exists}, {is_local}, once(clause({goal}, _))"))

    def has_only_ground_facts(self, key: PredicateKey) -> bool:
        goal = f"{self.module.name}:{_format_open_goal(key)}"
        return bool(self._support_module.query(f"has_only_ground_facts({goal})"))

    def format_answers(self, keys: list[PredicateKey]) -> str:
        """Return all answers of the predicates ``keys``, as Prolog facts."""
        goals = ", ".join(map(_format_open_goal, keys))
        query = f"format_answers({self.module.name}, [{goals}], Text)"
        [answer] = self._support_module.query(query)
        return answer["Text"].text

    def solve_calls(
        self, key: PredicateKey, bound_positions: tuple[int, ...], calls: list[list[str]]
    ) -> list[list[str]]:
        """Evaluate a batch of ``calls`` of predicate ``key``. This is a ``PredicateSolver``."""
        name, arity = key
        args = [f"_A{position}" for position in range(arity)]
        bound_args = ", ".join(args[position] for position in bound_positions)
        call_list = ", ".join(map(_format_list, calls))
        goal = format_term(name) + (f"({', '.join(args)})" if args else "")
        query = (
            f"member([{bound_args}], [{call_list}]), solve_goal({self.module.name}, {goal}, Args)"
        )
        try:
            self.active_predicate = key
            answers = self._support_module.query(query)
        except RuleshieldError as error:
            self.query_errors.setdefault(key, str(error).splitlines()[0])
            error_type = QueryLimitError if _LIMIT_ERROR.search(str(error)) else QueryError
            raise error_type from None
        finally:
            self.active_predicate = None
        self.answer_counts[key] += len(answers)
        return [list(map(format_term, answer["Args"].args)) for answer in answers]

    def count_provable_goals(self, goals: list[str]) -> int:
        """Return how many of the ground ``goals`` succeed in the module."""
        query = f"aggregate_all(count, (member(_G, [{', '.join(goals)}]), once(_G)), N)"
        return int(str(self.module.query(query)[0]["N"]))


def _format_list(terms: list[str]) -> str:
    """Return a Prolog list. Elements are parenthesised because they may contain operators."""
    elements = ", ".join(f"({term})" for term in terms)
    return f"[{elements}]"


def _format_quoted_indicator(key: PredicateKey) -> str:
    name, arity = key
    return f"({format_term(name)})/{arity}"


def _format_open_goal(key: PredicateKey) -> str:
    name, arity = key
    return format_term(Struct(name, (Var("_"),) * arity))
