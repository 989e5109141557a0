"""Split single-object rules into conditions that can be evaluated by table lookup.

The Datalog evaluator defines the truth value of a condition, which is then cached for each
combination of the values that the condition reads.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import product

from ruleshield.logic.terms import (
    Clause,
    PredicateKey,
    Struct,
    Term,
    Var,
    iter_variables,
    substitute_variable,
)
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.type_checker import iter_literals
from ruleshield.scene.facts import SCENE_PREDICATES, format_object_atom
from ruleshield.scene.relations import ObjectAttributes, Relations
from ruleshield.scene.vocabulary import RELATIONS, Vocabulary

EGO_STATE_PREDICATE = ("own", 2)
#: The index in ``ObjectAttributes`` of each relation's value.
ATTRIBUTE_COLUMNS = {(name, 2): column for column, name in enumerate(RELATIONS)}

# A state variable can have 1,000 bins, so these goals bypass the Datalog evaluator.
_BIN_COMPARISONS = {
    EGO_STATE_PREDICATE: operator.eq,
    ("at_least", 2): operator.ge,
    ("at_most", 2): operator.le,
}
_CLASS_COLUMN = ATTRIBUTE_COLUMNS["object", 2]
_GOAL_CACHE_SIZE = 1 << 12


class Condition:
    """A conjunction of goals about either one object or the agent's state.

    Args:
        language: The language of ``goals``.
        goals: The conjunction, in which the object is ``o0``.
        dependencies: The scene predicates that ``goals`` depend on.
        state_terms: The state variables that ``goals`` read. Any other term denotes all of them.

    Attributes:
        columns: Indices of the object attributes that it reads; empty if it is about the agent.
        state_variables: Indices of the state variables that it reads.
        input_indices: ``columns`` if there are any, and otherwise ``state_variables``.
        evaluate: Cached function from the values at ``input_indices`` to the truth value.
    """

    def __init__(
        self,
        language: RuleLanguage,
        goals: tuple[Struct, ...],
        dependencies: set[PredicateKey],
        state_terms: set[Term],
    ) -> None:
        self._language = language
        self._goals = goals
        names = language.vocabulary.sorts["measure"]
        reads_all_variables = not state_terms.issubset(names)
        self.state_variables = tuple(
            index for index, name in enumerate(names) if reads_all_variables or name in state_terms
        )
        object_relations = dependencies - {EGO_STATE_PREDICATE}
        self.columns = tuple(sorted(ATTRIBUTE_COLUMNS[key] for key in object_relations))
        self.input_indices = self.columns or self.state_variables
        is_comparison = self._is_bin_comparison()
        self.evaluate = cache(self._compare_bins if is_comparison else self._prove_goals)

    def is_satisfied_by(self, row: ObjectAttributes) -> bool:
        """Evaluate the condition on ``row``: an object's attributes, or the agent's state bins."""
        return self.evaluate(tuple([row[index] for index in self.input_indices]))

    def _is_bin_comparison(self) -> bool:
        """Return whether this is one standard goal on a declared state variable and bin."""
        goal = self._goals[0]
        is_standard = goal.key in _BIN_COMPARISONS and self._language.is_standard(goal.key)
        names_bin = goal.args in self._language.vocabulary.edges
        return len(self._goals) == 1 and is_standard and names_bin

    def _compare_bins(self, values: tuple[str, ...]) -> bool:
        goal = self._goals[0]
        edges = self._language.vocabulary.edges
        edge = edges.get((goal.args[0], values[0]), math.nan)  # an unknown bin satisfies no goal
        return _BIN_COMPARISONS[goal.key](edge, edges[goal.args])

    def _prove_goals(self, values: tuple[str, ...]) -> bool:
        value_by_index = dict(zip(self.input_indices, values, strict=True))
        row_length = len(RELATIONS if self.columns else self._language.vocabulary.own)
        row = tuple(value_by_index.get(index, "") for index in range(row_length))
        scene = Relations((), (row,)) if self.columns else Relations(row, ())
        solutions = self._language.program.prove(self._goals, self._language.build_facts(scene))
        return next(solutions, None) is not None


class ConditionCompiler:
    """Compiles rule bodies of ``language`` to conditions. Equal goals share one ``Condition``.

    Attributes:
        compile_goal: Cached function from one goal to its condition, or to None if it has none.
    """

    def __init__(self, language: RuleLanguage) -> None:
        self._language = language
        self._conditions: dict[tuple[Struct, ...], Condition] = {}
        self._dependencies: dict[PredicateKey, set[PredicateKey]] = {
            key: {key} for key in SCENE_PREDICATES
        }
        self._is_local_by_predicate = dict.fromkeys(ATTRIBUTE_COLUMNS, True)
        self._compile_body_cached = cache(self._compile_body)
        self.compile_goal = lru_cache(maxsize=_GOAL_CACHE_SIZE)(self._compile_goal)

    def split_body(self, body: Sequence[Struct]) -> list[Condition] | None:
        """Return conditions that one object satisfies together exactly when ``body`` holds.

        Return None if ``body`` is about several objects, or about the absence of an object.
        """
        return self._compile_body_cached(tuple(body))

    def split_by_object(
        self, body: Sequence[Struct]
    ) -> Iterator[tuple[list[Struct], list[Condition]]]:
        """Yield, for each object variable of ``body``, its unary goals and their conditions."""
        unary_goals: dict[Var, list[Struct]] = defaultdict(list)
        for goal in body:
            if len(variables := set(iter_variables(goal))) == 1:
                unary_goals[variables.pop()].append(goal)
        for goals in unary_goals.values():
            conditions = self.split_body(goals)
            if conditions and all(condition.columns for condition in conditions):
                yield goals, conditions

    def get_scene_dependencies(self, goals: Sequence[Struct]) -> set[PredicateKey]:
        """Return the scene predicates that ``goals`` call, directly or through definitions."""
        keys = {goal.key for goal in iter_literals(goals)}
        for key in keys - self._dependencies.keys():
            clauses = self._language.clauses_by_predicate.get(key, ())
            subgoals = [goal for clause in clauses for goal in clause.body]
            self._dependencies[key] = self.get_scene_dependencies(subgoals)
        return set().union(*(self._dependencies[key] for key in keys))

    def _compile_goal(self, goal: Struct) -> Condition | None:
        is_known = goal.name in RELATIONS or self._language.clauses_by_predicate.get(goal.key)
        conditions = self.split_body([goal]) if is_known else None
        return conditions[0] if conditions and len(list(iter_variables(goal))) <= 1 else None

    def _compile_body(self, body: Sequence[Struct]) -> list[Condition] | None:
        subjects = (goal.args[0] for goal in body if goal.args and self._reads_objects([goal]))
        subject = next(subjects, None)
        if self._reads_objects(body) and not self._reads_only_subject(subject, body):
            return None
        if subject is not None:
            body = [substitute_variable(goal, subject, format_object_atom(0)) for goal in body]
        components = _find_connected_components(body)
        if any(self._reads_ego_state(goals) and self._reads_objects(goals) for goals in components):
            return None
        for goals in components:
            if goals not in self._conditions:
                state_terms = self._find_state_terms(goals)
                dependencies = self.get_scene_dependencies(goals)
                condition = Condition(self._language, goals, dependencies, state_terms)
                self._conditions[goals] = condition
        return [self._conditions[goals] for goals in components]

    def _find_state_terms(self, goals: Sequence[Struct]) -> set[Term]:
        """Return the state variables that ``goals`` read. Any other term denotes all of them."""
        state_terms: set[Term] = set()
        for goal in iter_literals(goals):
            if not self._reads_ego_state([goal]):
                continue
            reads_only_first_argument = goal.args and all(
                self._find_state_terms(clause.body) <= {clause.head.args[0]}
                for clause in self._language.clauses_by_predicate.get(goal.key, ())
            )
            state_terms.add(goal.args[0] if reads_only_first_argument else "")
        return state_terms

    def _reads_ego_state(self, goals: Sequence[Struct]) -> bool:
        return EGO_STATE_PREDICATE in self.get_scene_dependencies(goals)

    def _reads_objects(self, goals: Sequence[Struct]) -> bool:
        return bool(self.get_scene_dependencies(goals) - {EGO_STATE_PREDICATE})

    def _reads_only_subject(self, subject: Term | None, body: Sequence[Struct]) -> bool:
        """Return whether ``body`` first binds ``subject`` to an object, and reads no other."""
        if not isinstance(subject, Var):
            return False
        binding_goal = next((goal for goal in body if subject in iter_variables(goal)), None)
        if binding_goal is None or not self._is_local(binding_goal.key):
            return False
        return all(
            self._is_local(goal.key) and goal.args[0] == subject and subject not in goal.args[1:]
            for goal in iter_literals(body)
            if self._reads_objects([goal]) or subject in goal.args
        )

    def _is_local(self, key: PredicateKey) -> bool:
        """Return whether a predicate reads no object except its first argument."""
        if key not in self._is_local_by_predicate:
            _, arity = key
            clauses = self._language.clauses_by_predicate.get(key, ())
            self._is_local_by_predicate[key] = bool(clauses and arity) and all(
                self._reads_only_subject(head.args[0], body) and head.args[0] not in head.args[1:]
                for head, body in clauses
            )
        return self._is_local_by_predicate[key]


@lru_cache(maxsize=8)
def get_condition_compiler(language: RuleLanguage) -> ConditionCompiler:
    """Return the shared compiler of ``language``, so that callers share its caches."""
    return ConditionCompiler(language)


def subsumes(specific: Clause, general: Clause, language: RuleLanguage) -> bool:
    """Return whether ``general`` fires whenever ``specific`` does. Sound, but incomplete."""
    compiler = get_condition_compiler(language)
    premises = compiler.split_body(specific.body)
    conclusions = compiler.split_body(general.body)
    if specific.head != general.head or premises is None or conclusions is None:
        return False
    return all(
        conclusion in premises or _is_implied(conclusion, premises, language.vocabulary)
        for conclusion in conclusions
    )


def find_unsatisfiable_rules(rules: RuleSet) -> Iterator[str]:
    """Yield a warning for each pinned single-object rule of ``rules`` that can never fire."""
    for rule in rules.rules:
        if rule.pinned:
            conditions = get_condition_compiler(rules.language).split_body(rule.clause.body)
            if _are_contradictory(conditions or [], rules.language.vocabulary):
                yield f"warning: no scene makes this rule fire: {rule.text}"


def _is_implied(conclusion: Condition, premises: list[Condition], vocabulary: Vocabulary) -> bool:
    """Test the implication on every input of ``conclusion``, if those can be enumerated."""
    premises = [premise for premise in premises if premise.columns == conclusion.columns]
    reads_class = conclusion.columns == (_CLASS_COLUMN,)  # the set of classes is open
    if not premises or len(conclusion.columns) > 1 or reads_class:
        return False
    state_variables = set(conclusion.state_variables)
    premises = [premise for premise in premises if set(premise.state_variables) <= state_variables]
    if conclusion.columns:
        rows = _enumerate_attribute_rows(conclusion.columns[0], vocabulary)
    else:
        rows = _enumerate_state_rows(state_variables, vocabulary)
    return all(
        conclusion.is_satisfied_by(row)
        for row in rows
        if all(premise.is_satisfied_by(row) for premise in premises)
    )


def _are_contradictory(conditions: list[Condition], vocabulary: Vocabulary) -> bool:
    feasible: dict[str, set[str]] = {}
    for column, relation in enumerate(RELATIONS):
        constraints = [condition for condition in conditions if condition.columns == (column,)]
        feasible[relation] = {
            row[column]
            for row in _enumerate_attribute_rows(column, vocabulary)
            if all(constraint.is_satisfied_by(row) for constraint in constraints)
        }
    if not all(feasible.values()):
        return True
    # An object that overlaps the agent has no direction.
    overlap_bands = {name for name, edge in vocabulary.bands if edge <= 0}
    for direction, distance in (("direction", "distance"), ("passes", "clearance")):
        if "" not in feasible[direction] and feasible[distance] <= overlap_bands:
            return True
    return not vocabulary.horizon and "still" not in feasible["motion"]


def _enumerate_attribute_rows(column: int, vocabulary: Vocabulary) -> Iterable[ObjectAttributes]:
    """Return a row for each value of ``column``. The other columns are placeholders."""
    sort = list(RELATIONS.values())[column]
    return ((value,) * len(RELATIONS) for value in (*vocabulary.sorts[sort], ""))


def _enumerate_state_rows(variables: set[int], vocabulary: Vocabulary) -> Iterable[tuple[str, ...]]:
    """Return each combination of bins of ``variables``. The others stay in their first bin."""
    choices = []
    for index, (_, bin_edges) in enumerate(vocabulary.own):
        bin_names = [name for name, _ in bin_edges]
        choices.append(bin_names if index in variables else bin_names[:1])
    return product(*choices)


def _find_connected_components(goals: Sequence[Struct]) -> list[tuple[Struct, ...]]:
    """Group the ``goals`` that share variables, preserving their order within each group."""
    components: list[tuple[set[Var], list[int]]] = []
    for index, goal in enumerate(goals):
        variables, members = set(iter_variables(goal)), [index]
        overlapping = [component for component in components if component[0] & variables]
        for other_variables, other_members in overlapping:
            components.remove((other_variables, other_members))
            variables |= other_variables
            members += other_members
        components.append((variables, members))
    return [tuple(goals[index] for index in sorted(members)) for _, members in components]
