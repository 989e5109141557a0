"""Rename the object classes that clauses refer to."""

from collections.abc import Callable, Sequence

from ruleshield.logic.terms import Clause, PredicateKey, Struct, Term, Var
from ruleshield.logic.validation import CONNECTIVES
from ruleshield.rules.type_checker import EQUALITIES, iter_literals
from ruleshield.scene.facts import DECLARATIONS, SCENE_PREDICATES
from ruleshield.scene.vocabulary import Vocabulary

#: A predicate and the index of one of its arguments.
ArgumentPosition = tuple[PredicateKey, int]

_BUILTIN_CLASS_POSITIONS = frozenset(
    (key, index)
    for key, sorts in {**SCENE_PREDICATES, **DECLARATIONS}.items()
    for index, sort in enumerate(sorts)
    if sort == "class"
)


def rename_class_constants(
    clauses: Sequence[Clause], vocabulary: Vocabulary, rename: Callable[[str], str]
) -> list[Clause]:
    """Return ``clauses`` with ``rename`` applied to each atom that denotes a class.

    That includes the atoms of a custom predicate, such as ``fragile('Wine Glass')``, if any
    clause passes a class to it. Supply the rules and the definitions together for that reason.
    """
    class_positions = _infer_class_positions(clauses)
    other_names = {name for names in vocabulary.sorts.values() for name in names}
    other_names -= set(vocabulary.classes)

    def rename_goal(goal: Struct, class_variables: set[Var]) -> Struct:
        compares_class = goal.key in EQUALITIES and not class_variables.isdisjoint(goal.args)
        arguments: list[Term] = []
        for index, term in enumerate(goal.args):
            position = goal.key, index
            if isinstance(term, Struct) and goal.key in CONNECTIVES:
                term = rename_goal(term, class_variables)
            elif isinstance(term, str):
                # A user's predicate may take several sorts at one position.
                is_inferred = position in class_positions and term not in other_names
                if compares_class or is_inferred or position in _BUILTIN_CLASS_POSITIONS:
                    term = rename(term)
            arguments.append(term)
        return Struct(goal.name, tuple(arguments))

    renamed = []
    for clause in clauses:
        class_variables = _find_class_variables(clause, class_positions)
        head, *body = (rename_goal(goal, class_variables) for goal in (clause.head, *clause.body))
        renamed.append(Clause(head, tuple(body)))
    return renamed


def _infer_class_positions(clauses: Sequence[Clause]) -> set[ArgumentPosition]:
    """Propagate the class sort through shared variables, to a fixed point."""
    builtin_predicates = {("unsafe", 1), *SCENE_PREDICATES, *DECLARATIONS}
    defined = {clause.head.key for clause in clauses} - builtin_predicates
    positions = set(_BUILTIN_CLASS_POSITIONS)
    previous_count = 0
    while len(positions) > previous_count:
        previous_count = len(positions)
        for clause in clauses:
            class_variables = _find_class_variables(clause, positions)
            positions.update(
                (goal.key, index)
                for goal in iter_literals((clause.head, *clause.body))
                for index, term in enumerate(goal.args)
                if goal.key in defined and term in class_variables
            )
    return positions


def _find_class_variables(clause: Clause, class_positions: set[ArgumentPosition]) -> set[Var]:
    goals = list(iter_literals((clause.head, *clause.body)))
    class_variables = {
        term
        for goal in goals
        for index, term in enumerate(goal.args)
        if isinstance(term, Var) and (goal.key, index) in class_positions
    }
    equalities = [goal.args for goal in goals if goal.key in EQUALITIES]
    previous_count = 0
    while len(class_variables) > previous_count:
        previous_count = len(class_variables)
        for operands in equalities:
            if not class_variables.isdisjoint(operands):
                class_variables.update(term for term in operands if isinstance(term, Var))
    return class_variables
