"""Detect constants that no scene can contain, since a typo would silently disable its rule.

The type of an argument is called its sort, as in ``Vocabulary.sorts``.
"""

from collections.abc import Iterable, Iterator

from ruleshield.errors import format_unknown_name_error
from ruleshield.logic.builtins import COMPARISONS
from ruleshield.logic.formatter import format_term
from ruleshield.logic.terms import Clause, PredicateKey, Struct, Term, Var
from ruleshield.logic.validation import CONNECTIVES
from ruleshield.scene.facts import DECLARATIONS, SCENE_PREDICATES
from ruleshield.scene.vocabulary import Vocabulary

EQUALITIES = {("=", 2), ("==", 2), ("\\=", 2), ("\\==", 2)}

_STATE_PREDICATES = {("own", 2), ("at_most", 2), ("at_least", 2)}


def iter_literals(goals: Iterable[Term]) -> Iterator[Struct]:
    """Yield the literals of ``goals``, including those inside negations and disjunctions."""
    for goal in goals:
        if not isinstance(goal, Struct):
            yield Struct(str(goal), ())
        elif goal.key in CONNECTIVES:
            yield from iter_literals(goal.args)
        else:
            yield goal


class TypeChecker:
    """Checks clauses against ``vocabulary``, inferring the argument sorts of ``definitions``."""

    def __init__(
        self, vocabulary: Vocabulary, definitions: dict[PredicateKey, list[Clause]]
    ) -> None:
        self._vocabulary = vocabulary
        self._definitions = definitions
        self._sorts_by_predicate: dict[PredicateKey, tuple[str, ...]] = {
            **SCENE_PREDICATES,
            **DECLARATIONS,
            ("unsafe", 1): ("action",),
        }

    def iter_errors(self, clause: Clause) -> Iterator[str]:
        """Yield a message for each unknown constant and each sort conflict in ``clause``."""
        sort_by_variable: dict[Term, str] = {}
        goals = list(iter_literals((clause.head, *clause.body)))
        for goal in goals:
            for term, sort in zip(goal.args, self.get_argument_types(goal.key), strict=True):
                if not isinstance(term, Var):
                    yield from self._iter_constant_errors(term, sort)
                elif sort and (first_sort := sort_by_variable.setdefault(term, sort)) != sort:
                    yield f"{format_term(term)} is used both as {first_sort} and as {sort}"
            if goal.key in _STATE_PREDICATES:
                yield from self._iter_bin_errors(*goal.args)
        for goal in goals:
            yield from self._iter_comparison_errors(goal, sort_by_variable)

    def get_argument_types(self, key: PredicateKey) -> tuple[str, ...]:
        """Return the sort of each argument of the predicate ``key``; "" where unconstrained."""
        if key not in self._sorts_by_predicate:
            self._sorts_by_predicate[key] = self._infer_argument_types(key)
        return self._sorts_by_predicate[key]

    def _infer_argument_types(self, key: PredicateKey) -> tuple[str, ...]:
        _, arity = key
        sorts = [""] * arity
        for head, body in self._definitions.get(key, ()):
            for goal in iter_literals(body):
                for term, sort in zip(goal.args, self.get_argument_types(goal.key), strict=True):
                    if sort and isinstance(term, Var) and term in head.args:
                        sorts[head.args.index(term)] = sort
        return tuple(sorts)

    def _iter_comparison_errors(
        self, goal: Struct, sort_by_variable: dict[Term, str]
    ) -> Iterator[str]:
        if goal.key in COMPARISONS:
            for term in goal.args:
                if (sort := sort_by_variable.get(term, "number")) != "number":
                    yield f"{format_term(term)} is the name of a {sort}, not a number"
        elif goal.key in EQUALITIES:
            left, right = goal.args
            for term, other in ((left, right), (right, left)):
                if not isinstance(term, Var):
                    yield from self._iter_constant_errors(term, sort_by_variable.get(other, ""))

    def _iter_constant_errors(self, constant: Term, sort: str) -> Iterator[str]:
        valid_names = self._vocabulary.sorts.get(sort)
        if sort == "object":
            yield f"expected an object's variable, such as O, got '{format_term(constant)}'"
        elif valid_names is not None and constant not in valid_names:
            name = constant if isinstance(constant, str) else format_term(constant)
            hint = " A new class needs a class/1 fact." if sort == "class" else ""
            yield format_unknown_name_error(sort, name, valid_names) + hint

    def _iter_bin_errors(self, variable: Term, bin_name: Term) -> Iterator[str]:
        """Yield an error if the state variable ``variable`` has no bin ``bin_name``."""
        if isinstance(bin_name, str) and (variable, bin_name) not in self._vocabulary.edges:
            for name, bin_edges in self._vocabulary.own:
                if name == variable:
                    yield format_unknown_name_error(f"level of {name}", bin_name, dict(bin_edges))
