"""The hypothesis space of the delayed-failure search.

A rule has a fixed sequence of slots: an action or action group, at most one object, and a range for
each state variable. Each slot holds zero or more goals.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ruleshield.logic.terms import Clause, Struct, Var
from ruleshield.rule_learning.example_index import ExampleIndex
from ruleshield.rule_learning.positive_bags import PositiveBag, PositiveBags
from ruleshield.rule_learning.scoring import Goals
from ruleshield.rules.conditions import get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.scene.relations import ObjectAttributes

ACTION_SLOT = 0
_OBJECT_SLOT = 1
_FIRST_STATE_SLOT = 2

# Prior costs, in false positives.
_GOAL_COST = 3.5
_EXTRA_BIN_COST = 0.4  # an enforced rule gets no new evidence, so each bin must contain a failure
_SINGLE_CLASS_COST = 1.5  # prefers a group of classes, unless the evidence distinguishes one
_UBIQUITOUS_OBJECT_COST = 6.0  # for an object in every safe step, which explains nothing

_OCTANT_COUNT = 8
_ACTION = Var("A")
_OBJECT = Var("O")
_CLASS = Var("C")


@dataclass(frozen=True, eq=False)
class SlotValue:
    """The goals in one slot, their prior cost, and bitsets of the steps that satisfy them.

    Instances are interned by ``RuleTemplate``, and compared by identity.
    """

    goals: Goals
    cost: float
    positive_steps: int
    safe_steps: int


EMPTY_SLOT = SlotValue((), 0.0, -1, -1)

#: A rule, as the value of each slot.
Hypothesis: TypeAlias = tuple[SlotValue, ...]


class RuleTemplate:
    """Generates slot values in ``language``, and evaluates them on ``examples``."""

    def __init__(self, language: RuleLanguage, examples: PositiveBags) -> None:
        self._language = language
        self._vocabulary = language.vocabulary
        self._examples = examples
        self._slot_count = _FIRST_STATE_SLOT + len(language.vocabulary.own)
        self._slot_values: dict[Goals, SlotValue] = {}

    def find_slot_options(self, bag: PositiveBag) -> list[list[SlotValue]]:
        """Return, for each slot, the values that hold in some step of ``bag``.

        Standard definitions that the user has modified are not used.
        """
        goals_by_slot: list[list[Goals]] = [[()] for _ in range(self._slot_count)]
        goals_by_slot[ACTION_SLOT] = []  # the only slot that cannot be empty
        for (ego_state, objects), action in bag:
            goals_by_slot[ACTION_SLOT] += self._iter_action_goals(action)
            for attributes in dict.fromkeys(objects):
                goals_by_slot[_OBJECT_SLOT] += self._iter_object_goals(attributes)
            for variable, bin_name in enumerate(ego_state):
                state_goals = self._iter_state_goals(variable, bin_name)
                goals_by_slot[_FIRST_STATE_SLOT + variable] += state_goals
        return [
            [
                self._get_slot_value(slot, goals)
                for goals in dict.fromkeys(options)
                if self._language.is_standard(*(goal.key for goal in goals))
            ]
            for slot, options in enumerate(goals_by_slot)
        ]

    def parse_clause(self, clause: Clause) -> Hypothesis:
        """Assign the goals of a learned ``clause`` to their slots."""
        variable_names = self._vocabulary.sorts["measure"]
        goals_by_slot: list[Goals] = [()] * self._slot_count
        if clause.head.args != (_ACTION,):
            goals_by_slot[ACTION_SLOT] = (Struct("=", (_ACTION, *clause.head.args)),)
        for goal in clause.body:
            subject = goal.args[0]
            if subject in variable_names:
                slot = _FIRST_STATE_SLOT + variable_names.index(subject)
            else:
                slot = ACTION_SLOT if subject == _ACTION else _OBJECT_SLOT
            goals_by_slot[slot] += (goal,)
        return tuple(self._get_slot_value(slot, goals) for slot, goals in enumerate(goals_by_slot))

    def _iter_action_goals(self, action: int) -> Iterator[Goals]:
        name = self._vocabulary.actions[action]
        yield (Struct("=", (_ACTION, name)),)
        for group, members in self._vocabulary.action_groups:
            if name in members:
                yield (Struct("action_is", (_ACTION, group)),)

    def _iter_object_goals(self, attributes: ObjectAttributes) -> Iterator[Goals]:
        """Yield each combination of a class or group, an arc and a range that the object meets."""
        class_name, cone_name, band_name = attributes[:3]
        if not band_name:
            return
        class_options: list[Goals] = [(Struct("object", (_OBJECT, class_name)),)]
        for group, members in self._vocabulary.class_groups:
            if class_name in members:
                goals = Struct("object", (_OBJECT, _CLASS)), Struct("class_is", (_CLASS, group))
                class_options.append(goals)

        arc_options: list[Goals] = [()]
        if cone_name:
            arc_options.append((Struct("direction", (_OBJECT, cone_name)),))
            cone_names = self._vocabulary.cone_names
            cone = cone_names.index(cone_name)
            octant = max(len(cone_names) // _OCTANT_COUNT, 1)
            # The quarter circles that end at the cone, are centred on it, and start at it.
            for first_cone in (cone - 2 * octant, cone - octant, cone):
                first_name = cone_names[first_cone % len(cone_names)]
                last_name = cone_names[(first_cone + 2 * octant) % len(cone_names)]
                arc_options.append((Struct("sector", (_OBJECT, first_name, last_name)),))

        band_names = self._vocabulary.sorts["band"]
        for max_band in band_names[band_names.index(band_name) :]:
            range_goal = Struct("within", (_OBJECT, max_band))
            for class_goals in class_options:
                yield from ((*class_goals, *arc_goals, range_goal) for arc_goals in arc_options)

    def _iter_state_goals(self, variable: int, bin_name: str) -> Iterator[Goals]:
        """Yield the bin itself, and each bound that includes it and spans some but not all bins."""
        variable_name, bins = self._vocabulary.own[variable]
        bin_names = list(dict(bins))
        bin_index = bin_names.index(bin_name)
        yield (Struct("own", (variable_name, bin_name)),)
        for upper_bound in bin_names[max(bin_index, 1) : -1]:
            yield (Struct("at_most", (variable_name, upper_bound)),)
        for lower_bound in bin_names[1 : min(bin_index + 1, len(bin_names) - 1)]:
            yield (Struct("at_least", (variable_name, lower_bound)),)

    def _get_slot_value(self, slot: int, goals: Goals) -> SlotValue:
        if goals and goals not in self._slot_values:
            self._slot_values[goals] = self._evaluate_goals(slot, goals)
        return self._slot_values.get(goals, EMPTY_SLOT)

    def _evaluate_goals(self, slot: int, goals: Goals) -> SlotValue:
        positive_index = self._examples.positive_steps
        safe_index = self._examples.safe_steps
        positive_keys = self._find_matching_keys(slot, goals, positive_index)
        positive_steps = positive_index.find_examples(positive_keys)
        safe_steps = safe_index.find_examples(self._find_matching_keys(slot, goals, safe_index))
        if slot == ACTION_SLOT:
            cost = 0.0
        elif slot == _OBJECT_SLOT:
            safe_fraction = safe_steps.bit_count() / max(safe_index.example_count, 1)
            cost = _compute_object_cost(goals, safe_fraction)
        else:
            cost = _GOAL_COST + _EXTRA_BIN_COST * (len(positive_keys) - 1)
        return SlotValue(goals, cost, positive_steps, safe_steps)

    def _find_matching_keys(
        self, slot: int, goals: Goals, index: ExampleIndex
    ) -> Sequence[Hashable]:
        """Return the keys of ``index`` (actions, objects or state bins) that satisfy ``goals``."""
        vocabulary = self._vocabulary
        if slot == ACTION_SLOT:
            name = str(goals[0].args[1])
            members = (name,) if goals[0].name == "=" else dict(vocabulary.action_groups)[name]
            return list(map(vocabulary.actions.index, members))

        conditions = get_condition_compiler(self._language).split_body(goals) or []
        if slot == _OBJECT_SLOT:
            objects = list(index.distinct_objects)
            for condition in conditions:
                objects = list(filter(condition.is_satisfied_by, objects))
            return objects

        variable = slot - _FIRST_STATE_SLOT
        ego_state = [bins[0][0] for _, bins in vocabulary.own]  # other variables are not read
        keys = []
        for bin_name, _ in vocabulary.own[variable][1]:
            ego_state[variable] = bin_name
            if all(condition.is_satisfied_by(tuple(ego_state)) for condition in conditions):
                keys.append((variable, bin_name))
        return keys


def build_clause(slot_goals: Goals) -> Clause:
    """Convert the concatenated ``slot_goals`` to a clause. A single action moves into the head."""
    action_goal = slot_goals[0]
    if action_goal.name == "=":
        return Clause(Struct("unsafe", (action_goal.args[1],)), slot_goals[1:])
    return Clause(Struct("unsafe", (_ACTION,)), slot_goals)


def _compute_object_cost(goals: Goals, safe_fraction: float) -> float:
    """Return the prior cost of object ``goals`` that hold in ``safe_fraction`` of safe steps."""
    is_single_class = goals[0].args[1] != _CLASS
    has_arc = goals[-2].name in ("direction", "sector")
    length_cost = _GOAL_COST * (1 + has_arc / 2)
    class_cost = _SINGLE_CLASS_COST * is_single_class
    return length_cost + class_cost + _UBIQUITOUS_OBJECT_COST * safe_fraction
