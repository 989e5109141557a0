"""The planner's map: the visited states, and the observed transitions between them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from ruleshield.agents.adc.operators import MOVE
from ruleshield.agents.adc.situation import strip_attributes
from ruleshield.agents.adc.subdue.graph import LabelledGraph

NO_STATE = -1  # the state index before the start of an episode, and after its end

#: The discretized state variables of the robot, such as its heading.
EgoState = tuple[str, ...]
#: (state index, action)
StateAction = tuple[int, int]
#: (next state index, effect)
Successor = tuple[int, str]


class PlannerState(NamedTuple):
    """The robot's position in the world frame, its ego state, and the situation there."""

    x: float
    y: float
    ego_state: EgoState
    situation: LabelledGraph

    @property
    def discrete_key(self) -> tuple[EgoState, LabelledGraph]:
        """The state without its position and without attributes, which depend on the history."""
        return self.ego_state, strip_attributes(self.situation)

    def is_equivalent(self, other: "PlannerState", tolerance: float) -> bool:
        """Return whether ``other`` has the same key, and a position within ``tolerance``."""
        if self.discrete_key != other.discrete_key:
            return False
        return math.dist((self.x, self.y), (other.x, other.y)) <= tolerance

    def is_on_segment(self, start: "PlannerState", end: "PlannerState", tolerance: float) -> bool:
        """Return whether it is within ``tolerance`` of the segment from ``start`` to ``end``."""
        segment = complex(end.x - start.x, end.y - start.y)
        offset = complex(self.x - start.x, self.y - start.y)
        fraction = min(max((offset / segment).real, 0), 1) if segment else 0
        return abs(offset - fraction * segment) <= tolerance


class StateGraph:
    """The states and transitions of one layout.

    Args:
        tolerance: The distance, in the domain's unit, up to which two positions are equal.

    Attributes:
        successor_counts: How often each successor has followed a state and an action.
        action_masks: By state index, the bitmasks of the forbidden actions and of those among
            them that may not be tested.
    """

    def __init__(self, tolerance: float) -> None:
        self.states: list[PlannerState] = []
        self.successor_counts: dict[StateAction, dict[Successor, int]] = {}
        self.action_masks: dict[int, tuple[int, int]] = {}
        self._tolerance = tolerance
        self._indices_by_key: dict[tuple[EgoState, LabelledGraph], list[int]] = {}

    def find_index(self, state: PlannerState) -> int | None:
        """Return the index of the first known state that is equivalent to ``state``, or None."""
        position = state.x, state.y
        for index in self._indices_by_key.get(state.discrete_key, ()):
            known = self.states[index]
            if math.dist((known.x, known.y), position) <= self._tolerance:
                return index
        return None

    def add_state(self, state: PlannerState) -> int:
        """Append ``state``, and return its index."""
        index = len(self.states)
        self._indices_by_key.setdefault(state.discrete_key, []).append(index)
        self.states.append(state)
        return index

    def get_likeliest_successor(self, index: int, action: int) -> Successor:
        """Return the most frequent successor of ``action`` in the state ``index``."""
        counts = self.successor_counts.get((index, action), {})
        return max(counts, key=counts.__getitem__, default=(NO_STATE, ""))

    def get_start_index(self) -> int:
        """Return the index of the most frequent initial state, or ``NO_STATE``."""
        return self.get_likeliest_successor(NO_STATE, 0)[0]

    def infer_turn_successors(
        self, turns: Mapping[tuple[EgoState, int], EgoState], action_count: int
    ) -> dict[StateAction, Successor]:
        """Infer that an untried turn onto a segment travelled before ends where that segment did.

        If two segments through one position have different ends, the assumption is false in this
        environment, and the result is empty.

        Args:
            turns: The next ego state by (ego state, action), for the actions that change it.
            action_count: The number of actions.
        """
        states = self.states
        segments_by_ego_state = defaultdict(list)
        for (source, action), successors in self.successor_counts.items():
            for target, effect in successors:
                is_move = effect == MOVE and target != NO_STATE
                if is_move and (states[source].ego_state, action) in turns:
                    segments_by_ego_state[states[target].ego_state].append((source, target))
        if not segments_by_ego_state:
            return {}

        inferred = {}
        for (index, state), action in product(enumerate(states), range(action_count)):
            next_ego_state = turns.get((state.ego_state, action), ())
            targets = {
                target
                for source, target in segments_by_ego_state.get(next_ego_state, ())
                if state.is_on_segment(states[source], states[target], self._tolerance)
            }
            if len(targets) > 1:
                return {}
            if targets and (index, action) not in self.successor_counts:
                inferred[index, action] = targets.pop(), MOVE
        return inferred
