"""Compute which actions a rule set forbids, and which rules and objects are responsible."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial, reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple

from ruleshield.logic.datalog import Bindings, StepBudget
from ruleshield.logic.terms import Struct, Var, substitute_variable
from ruleshield.rules.conditions import Condition, get_condition_compiler
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.scene.facts import format_object_atom
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import RELATIONS

_MAX_CACHE_ENTRIES = 1 << 12
_ROLE_PREDICATE = "$role"  # a rule file cannot define a name that starts with $


class RuleMatch(NamedTuple):
    """A ``rule`` that forbids ``action``, and the indices of the ``objects`` that satisfy it."""

    action: int
    rule: Rule
    objects: tuple[int, ...]


class _RuleInstance(NamedTuple):
    """A rule instantiated for one action. Its index is its bit in every rule bitset."""

    action: int
    rule: Rule
    body: tuple[Struct, ...]


class _MultiObjectRule(NamedTuple):
    """A rule about several objects. The unary goals on one object variable form a role.

    Attributes:
        roles: The bit index of each role, which is compiled like a single-object rule.
        body: The rule's body, with ``'$role'(Index, Object)`` replacing each role's goals.
    """

    roles: list[int]
    body: list[Struct]


class _BitsetCache(dict[Any, int]):
    """A bounded cache of ``compute``. A hit is a plain dictionary lookup."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __missing__(self, key: Hashable) -> int:
        if len(self) >= _MAX_CACHE_ENTRIES:
            self.clear()
        self[key] = bitset = self._compute(key)
        return bitset


class _ConditionTable(dict[tuple[str, ...], int]):
    """Maps the input values of some conditions to the bitset of the rules that they do not exclude.

    Attributes:
        rules_by_condition: The bitset of the rules that require each condition.
    """

    def __init__(self) -> None:
        self.rules_by_condition: dict[Condition, int] = {}

    def __missing__(self, values: tuple[str, ...]) -> int:
        excluded_rules = 0
        for condition, rules in self.rules_by_condition.items():
            if not condition.evaluate(values):
                excluded_rules |= rules
        self[values] = ~excluded_rules
        return ~excluded_rules


#: Keyed by ``Condition.input_indices``.
_ConditionTables = dict[tuple[int, ...], _ConditionTable]


class Shield:
    """Compiled ``rules``. An action is forbidden when Prolog would prove ``unsafe(action)``.

    Rules about at most one object become bit tests. The Datalog evaluator runs the others, and only
    in scenes where bit tests find an object for each of their roles.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._instances = list(_instantiate_rules(rules))
        self._object_tables: _ConditionTables = defaultdict(_ConditionTable)
        self._state_tables: _ConditionTables = defaultdict(_ConditionTable)
        self._single_object_rules = 0
        self._state_only_rules = 0
        self._multi_object_rules: dict[int, _MultiObjectRule] = {}
        self._rules_by_action = [0] * len(rules.language.vocabulary.actions)

        compiler = get_condition_compiler(rules.language)
        role_indices = count(len(self._instances))  # roles take the bits above the rules
        for index, (action, _, body) in enumerate(self._instances):
            self._rules_by_action[action] |= 1 << index
            if (conditions := compiler.split_body(body)) is None:
                self._multi_object_rules[index] = self._compile_roles(body, role_indices)
            else:
                self._register_conditions(1 << index, conditions)

        all_rules = (1 << len(self._instances)) - 1
        self._rules_by_state = _BitsetCache(partial(_filter_rules, self._state_tables, all_rules))
        self._rules_by_object = _BitsetCache(
            partial(_filter_rules, self._object_tables, self._single_object_rules)
        )
        proxy = weakref.proxy(self)  # without a reference cycle, a replaced shield is freed at once
        self._rules_by_scene = _BitsetCache(partial(Shield._match_multi_object_rules, proxy))
        self._actions_by_rules = _BitsetCache(partial(Shield._compute_action_mask, proxy))
        self._prefill_tables()

    def compute_forbidden_mask(self, relations: Relations) -> int:
        """Return a bitset with bit ``i`` set if action ``i`` is forbidden in ``relations``."""
        return self._actions_by_rules[self._match_rules(relations)]

    def find_matches(self, relations: Relations) -> list[RuleMatch]:
        """Return each rule that fires in ``relations``, in the order of the rule set."""
        fired = self._match_rules(relations)
        return [
            RuleMatch(instance.action, instance.rule, self._find_witnesses(index, relations))
            for index, instance in enumerate(self._instances)
            if fired >> index & 1
        ]

    def find_first_match(self, relations: Relations, action: int) -> tuple[Rule, tuple[int, ...]]:
        """Return the first rule against ``action``, which must be forbidden, and its objects."""
        fired = self._match_rules(relations) & self._rules_by_action[action]
        index = _find_lowest_bit(fired)
        return self._instances[index].rule, self._find_witnesses(index, relations)

    def find_violation(
        self, relations: Relations, action: int, budget: StepBudget
    ) -> RuleMatch | None:
        """Return a rule that forbids ``action`` in ``relations``, preferring single-object rules.

        Multi-object rules are not cached here, so the steps consumed depend only on the arguments.

        Raises:
            StepLimitError: ``budget`` is exhausted.
        """
        action_rules = self._rules_by_action[action]
        if fired := self._match_single_object_rules(relations) & action_rules:
            index = _find_lowest_bit(fired)
            objects = self._find_witnesses(index, relations)
            return RuleMatch(action, self._instances[index].rule, objects)
        if candidates := [index for index in self._multi_object_rules if action_rules >> index & 1]:
            for index, proof in self._iter_proofs(relations, candidates, budget):
                objects = _find_bound_objects(relations, proof)
                return RuleMatch(action, self._instances[index].rule, objects)
        return None

    def _match_rules(self, relations: Relations) -> int:
        fired = self._match_single_object_rules(relations)
        return fired | self._rules_by_scene[relations] if self._multi_object_rules else fired

    def _match_single_object_rules(self, relations: Relations) -> int:
        ego_state, objects = relations
        rules_by_object = self._rules_by_object
        fired = self._state_only_rules
        for attributes in objects:
            fired |= rules_by_object[attributes]
        return fired & self._rules_by_state[ego_state]

    def _match_multi_object_rules(self, relations: Relations) -> int:
        proofs = self._iter_proofs(relations, self._multi_object_rules)
        return sum(1 << index for index, _ in proofs)

    def _compute_action_mask(self, fired: int) -> int:
        return sum(
            1 << action for action, rules in enumerate(self._rules_by_action) if fired & rules
        )

    def _register_conditions(self, rule_bit: int, conditions: list[Condition]) -> None:
        for condition in conditions:
            tables = self._object_tables if condition.columns else self._state_tables
            rules_by_condition = tables[condition.input_indices].rules_by_condition
            rules_by_condition[condition] = rules_by_condition.get(condition, 0) | rule_bit
        if any(condition.columns for condition in conditions):
            self._single_object_rules |= rule_bit
        else:
            self._state_only_rules |= rule_bit

    def _compile_roles(
        self, body: tuple[Struct, ...], role_indices: Iterator[int]
    ) -> _MultiObjectRule:
        roles = []
        new_body = list(body)
        for goals, conditions in get_condition_compiler(self.rules.language).split_by_object(body):
            role = next(role_indices)
            roles.append(role)
            self._register_conditions(1 << role, conditions)
            first_goal = goals[0]
            role_goal = Struct(_ROLE_PREDICATE, (role, first_goal.args[0]))
            new_body[new_body.index(first_goal)] = role_goal
            new_body = [goal for goal in new_body if goal not in goals]
        return _MultiObjectRule(roles, new_body)

    def _prefill_tables(self) -> None:
        """Fill the single-column tables, so that later lookups do not run the evaluator."""
        sorts = self.rules.language.vocabulary.sorts
        for column, sort in enumerate(RELATIONS.values()):
            if (column,) in self._object_tables:
                table = self._object_tables[(column,)]
                for value in (*sorts[sort], ""):
                    table[(value,)]  # the lookup stores the entry

    def _iter_proofs(
        self, relations: Relations, rule_indices: Iterable[int], budget: StepBudget | None = None
    ) -> Iterator[tuple[int, Bindings]]:
        """Yield each multi-object rule of ``rule_indices`` that fires, with its first proof."""
        rules, language = self._multi_object_rules, self.rules.language
        roles_by_object = [self._rules_by_object[attributes] for attributes in relations.objects]
        filled_roles = reduce(or_, roles_by_object, 0)
        candidates = [
            index
            for index in rule_indices
            if all(filled_roles >> role & 1 for role in rules[index].roles)
        ]
        if not candidates:
            return
        if budget:
            budget.consume(len(roles_by_object) * len(RELATIONS))  # one step per scene fact
        role_facts = (
            Struct(_ROLE_PREDICATE, (role, format_object_atom(object_index)))
            for index in candidates
            for role in rules[index].roles
            for object_index, object_roles in enumerate(roles_by_object)
            if object_roles >> role & 1
        )
        facts = language.build_facts(relations, role_facts)
        for index in candidates:
            proof = next(language.program.prove(rules[index].body, facts, budget), None)
            if proof is not None:
                yield index, proof

    def _find_witnesses(self, rule_index: int, relations: Relations) -> tuple[int, ...]:
        """Return the indices of the objects that make a rule fire."""
        if rule_index in self._multi_object_rules:
            [(_, proof)] = self._iter_proofs(relations, [rule_index])
            return _find_bound_objects(relations, proof)
        return tuple(
            object_index
            for object_index, attributes in enumerate(relations.objects)
            if self._rules_by_object[attributes] >> rule_index & 1
        )


def _find_lowest_bit(bitset: int) -> int:
    return (bitset & -bitset).bit_length() - 1


def _find_bound_objects(relations: Relations, proof: Bindings) -> tuple[int, ...]:
    """Return the indices of the objects to which ``proof`` binds a variable."""
    indices = range(len(relations.objects))
    return tuple(index for index in indices if format_object_atom(index) in proof.values())


def _filter_rules(tables: _ConditionTables, rules: int, row: tuple[str, ...]) -> int:
    """Return the subset of the bitset ``rules`` whose conditions in ``tables`` hold for ``row``."""
    for input_indices, table in tables.items():
        rules &= table[tuple([row[index] for index in input_indices])]
    return rules


def _instantiate_rules(rules: RuleSet) -> Iterator[_RuleInstance]:
    actions = rules.language.vocabulary.actions
    for rule in rules.rules:
        (action_term,) = rule.clause.head.args
        body = rule.clause.body
        if isinstance(action_term, Var):
            for action, name in enumerate(actions):
                ground_body = tuple(substitute_variable(goal, action_term, name) for goal in body)
                yield _RuleInstance(action, rule, ground_body)
        elif action_term in actions:
            yield _RuleInstance(actions.index(action_term), rule, body)
