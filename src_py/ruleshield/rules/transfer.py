"""Transfer rules to another vocabulary through a mapping of names (RDQ, section 1)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.logic.terms import (
    Clause,
    Struct,
    Term,
    Var,
    apply_bindings,
    iter_variables,
    substitute_variable,
)
from ruleshield.logic.validation import NOT, ClauseError
from ruleshield.rules.conditions import find_unsatisfiable_rules, get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.serialization import MAX_RULES
from ruleshield.rules.type_checker import EQUALITIES, iter_literals
from ruleshield.scene.vocabulary import Vocabulary

#: The target names of each source name. A measure with none has its conditions removed.
NameMapping = Mapping[str, Sequence[str]]

_MEMBERSHIP_PREDICATES = {("action_is", 2), ("class_is", 2)}
_INEQUALITIES = {("\\=", 2), ("\\==", 2)}
_VARIABLE_SUFFIXES = ("", *range(99))


def transfer_rules(
    rules: RuleSet, target: RuleLanguage, names: NameMapping
) -> tuple[RuleSet, list[str]]:
    """Translate ``rules`` to the ``target`` language.

    A rule about a group is translated for each member that has a counterpart. Rules keep their
    evidence. They also keep the source's cone count, which determines the width of a named cone.

    Args:
        names: The counterparts of each name, which may be groups. Other names are unchanged.

    Returns:
        The translated rules, and a message for each rule that could not be translated.

    Raises:
        RuleshieldError: ``names`` is invalid, or the result has more than ``MAX_RULES`` rules.
    """
    source = rules.language
    target_vocabulary = replace(target.vocabulary, cones=source.vocabulary.cones)
    target = RuleLanguage(target_vocabulary, target.definitions)
    names = _resolve_class_names(names, source.vocabulary, target_vocabulary)
    _check_mapping(names, source.vocabulary, target_vocabulary)
    translated: dict[Clause, Rule] = {}
    messages = []
    for rule in rules.rules:
        clauses, reason = _translate_rule(rule.clause, source, target, names)
        for clause in clauses:
            translated.setdefault(clause, replace(rule, clause=clause))
        if len(translated) > MAX_RULES:
            raise RuleshieldError(f"these pairs give more than {MAX_RULES:,} rules")
        if not clauses:
            messages.append(f"left out: {rule.text}\n    {reason}")
    return RuleSet(target, tuple(translated.values())), messages


def _resolve_class_names(names: NameMapping, source: Vocabulary, target: Vocabulary) -> NameMapping:
    """Respell the classes in ``names``, and pair those that the vocabularies spell differently."""

    def resolve_name(name: str, vocabulary: Vocabulary) -> str:
        is_declared = any(name in declared for declared in vocabulary.sorts.values())
        return name if is_declared else vocabulary.resolve_class(name)

    respelled = {name: target.resolve_class(name) for name in source.classes}
    implicit_pairs = {name: [other] for name, other in respelled.items() if other != name}
    explicit_pairs = {
        resolve_name(name, source): [resolve_name(other, target) for other in counterparts]
        for name, counterparts in names.items()
    }
    return implicit_pairs | explicit_pairs


def _check_mapping(names: NameMapping, source: Vocabulary, target: Vocabulary) -> None:
    """Check that each name and its counterparts exist and have the same sort."""
    for name, counterparts in names.items():
        sorts = {
            sort.removesuffix(" group")
            for sort, declared in source.sorts.items()
            if name in declared
        }
        if not sorts:
            source_names = chain.from_iterable(source.sorts.values())
            raise RuleshieldError(format_unknown_name_error("name", name, source_names))
        if not counterparts and "measure" not in sorts:
            raise RuleshieldError(f"only a measure can be left out, and '{name}' is not one")
        valid_counterparts = [
            counterpart
            for sort, declared in target.sorts.items()
            if sort.removesuffix(" group") in sorts
            for counterpart in declared
        ]
        for counterpart in counterparts:
            if counterpart not in valid_counterparts:
                category = f"counterpart of '{name}'"
                message = format_unknown_name_error(category, counterpart, valid_counterparts)
                raise RuleshieldError(message)


def _translate_rule(
    rule: Clause, source: RuleLanguage, target: RuleLanguage, names: NameMapping
) -> tuple[list[Clause], str]:
    """Return the valid translations of ``rule``, and the reason to report if there are none."""
    if reason := next(_iter_semantic_changes(rule.body, source, target, names), ""):
        return [], reason
    clauses = list(_iter_translations(rule, source.vocabulary, target.vocabulary, names))
    if not clauses:
        return [], "no scene makes it fire"
    errors = [_find_clause_error(clause, target) for clause in clauses]
    valid_clauses = [clause for clause, error in zip(clauses, errors, strict=True) if not error]
    # The most informative error is that of the translation that uses the most mapped names.
    mapped_names = set(chain.from_iterable(names.values()))
    mapped_counts = [
        len(mapped_names.intersection(_iter_atoms((head, *body)))) for head, body in clauses
    ]
    return valid_clauses, errors[mapped_counts.index(max(mapped_counts))]


def _iter_semantic_changes(
    body: Sequence[Struct], source: RuleLanguage, target: RuleLanguage, names: NameMapping
) -> Iterator[str]:
    """Yield each reason why applying ``names`` would change the meaning of ``body``."""
    get_dependencies = get_condition_compiler(source).get_scene_dependencies
    if get_dependencies(body) and not get_dependencies(_remove_dropped_goals(body, names)):
        yield "none of its conditions is left"
    for goal in iter_literals(body):
        if goal.key in _MEMBERSHIP_PREDICATES and isinstance(goal.args[1], Var):
            yield f"{goal.name} names no group"
    for name in _iter_differing_definitions(body, source, target):
        yield f"it depends on this file's own definition of {name}"
    for atom in _iter_negated_atoms(body):
        if len(names.get(atom, ())) > 1:
            yield f"'{atom}' is negated, so it can have only one counterpart"


def _iter_differing_definitions(
    goals: Sequence[Struct], source: RuleLanguage, target: RuleLanguage
) -> Iterator[str]:
    """Yield the predicates that ``goals`` depend on and that the languages define differently."""
    for goal in iter_literals(goals):
        clauses = source.clauses_by_predicate.get(goal.key, [])
        if clauses != target.clauses_by_predicate.get(goal.key, []):
            yield goal.name
        for clause in clauses:
            yield from _iter_differing_definitions(clause.body, source, target)


def _find_clause_error(clause: Clause, target: RuleLanguage) -> str:
    """Return why ``clause`` is invalid or unsatisfiable in ``target``, or ""."""
    try:
        target.check_rules([clause])
    except ClauseError as error:
        return error.problem
    if any(find_unsatisfiable_rules(RuleSet(target, (Rule(clause, pinned=True),)))):
        return "no scene of this domain makes it fire"
    return ""


def _remove_dropped_goals(body: Sequence[Struct], names: NameMapping) -> list[Struct]:
    """Return ``body`` without the goals that mention a name that is mapped to nothing."""
    return [goal for goal in body if all(names.get(atom, True) for atom in _iter_atoms([goal]))]


def _iter_translations(
    clause: Clause, source: Vocabulary, target: Vocabulary, names: NameMapping
) -> Iterator[Clause]:
    for expanded in _expand_source_groups(clause, source, names):
        goals = expanded.head, *_remove_dropped_goals(expanded.body, names)
        atoms = list(dict.fromkeys(_iter_atoms(goals)))
        for counterparts in product(*(names.get(atom, [atom]) for atom in atoms)):
            substitution = dict(zip(atoms, counterparts, strict=True))
            head, *body = (apply_bindings(goal, substitution) for goal in goals)
            yield _add_membership_goals(Clause(head, tuple(body)), target)


def _expand_source_groups(
    clause: Clause, source: Vocabulary, names: NameMapping
) -> Iterator[Clause]:
    """Instantiate ``clause`` for each member of its groups, and for a group that is mapped."""
    membership_goals = [
        goal
        for goal in clause.body
        if goal.key in _MEMBERSHIP_PREDICATES and isinstance(goal.args[0], Var)
    ]
    if not membership_goals:
        if simplified := _evaluate_ground_comparisons(clause):
            yield simplified
        return
    membership = membership_goals[0]
    variable, group = membership.args
    other_goals = [goal for goal in clause.body if goal is not membership]
    groups = source.action_groups if membership.name == "action_is" else source.class_groups
    members = dict(groups)[str(group)]
    distinguishes_members = any(
        goal.key in EQUALITIES and variable in goal.args for goal in iter_literals(other_goals)
    )
    if group in names and not distinguishes_members:
        members = (str(group), *(member for member in members if member in names))
    for member in members:
        head = substitute_variable(clause.head, variable, member)
        body = tuple(substitute_variable(goal, variable, member) for goal in other_goals)
        yield from _expand_source_groups(Clause(head, body), source, names)


def _evaluate_ground_comparisons(clause: Clause) -> Clause | None:
    """Return ``clause`` without its comparisons of two atoms, or None if one is false."""
    body = []
    for goal in clause.body:
        if goal.key in EQUALITIES and all(isinstance(term, str) for term in goal.args):
            left, right = goal.args
            is_true = left != right if goal.key in _INEQUALITIES else left == right
            if not is_true:
                return None
        else:
            body.append(goal)
    return Clause(clause.head, tuple(body))


def _add_membership_goals(clause: Clause, target: Vocabulary) -> Clause:
    """Replace each group that is used as an action or a class by a variable over its members."""
    used_variables = set(iter_variables(clause))
    candidates = (Var(f"{letter}{suffix}") for suffix in _VARIABLE_SUFFIXES for letter in "CA")
    unused_variables = (variable for variable in candidates if variable not in used_variables)
    body: list[Struct] = []
    for goal in clause.body:
        if goal.key == ("object", 2) and goal.args[1] in target.sorts["class group"]:
            subject, group = goal.args
            class_variable = next(unused_variables)
            body.append(Struct("object", (subject, class_variable)))
            body.append(Struct("class_is", (class_variable, group)))
        else:
            body.append(goal)
    (action,) = clause.head.args
    if action not in target.sorts["action group"]:
        return Clause(clause.head, tuple(body))
    action_variable = next(variable for variable in unused_variables if variable.name[0] == "A")
    membership = Struct("action_is", (action_variable, action))
    return Clause(Struct("unsafe", (action_variable,)), (membership, *body))


def _iter_atoms(terms: Iterable[Term]) -> Iterator[str]:
    """Yield the atoms in ``terms``, except for functors."""
    for term in terms:
        if isinstance(term, Struct):
            yield from _iter_atoms(term.args)
        elif isinstance(term, str):
            yield term


def _iter_negated_atoms(terms: Iterable[Term]) -> Iterator[str]:
    """Yield the atoms in ``terms`` that occur in a negation or an inequality."""
    for term in terms:
        if isinstance(term, Struct):
            is_negation = term.key == NOT or term.key in _INEQUALITIES
            yield from _iter_atoms(term.args) if is_negation else _iter_negated_atoms(term.args)
