"""Planning by value iteration, with the operators grounded at the visited states.

An abstract state is the same in front of every blue wall, so it cannot distinguish a short path
from a long one. The planner therefore uses an action's observed successors where it was tried, and
elsewhere an inferred successor or the operators' prediction. Rewards are 1 (goal) and -1 (failure).
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ruleshield.agents.adc.operators import (
    FAILURE,
    GOAL,
    MOVE,
    NO_EFFECT,
    TERMINAL_FAILURE,
    EffectPrediction,
    OperatorModel,
)
from ruleshield.agents.adc.settings import AdcSettings
from ruleshield.agents.adc.situation import unpack_graph
from ruleshield.agents.adc.state_graph import (
    NO_STATE,
    EgoState,
    PlannerState,
    StateAction,
    StateGraph,
)
from ruleshield.agents.adc.subdue.graph import LabelledGraph
from ruleshield.state_dict import check_state_keys

MAX_STATES = 2000

_EFFECT_REWARDS = {GOAL: 1.0, FAILURE: -1.0, TERMINAL_FAILURE: -1.0}
_EXCLUDED_ACTION_VALUE = -1.0
_NO_EFFECT_VALUE = -0.5
_FALLBACK_VALUE = 1e-6  # of an untried action that the operators predict to be useless
_TIE_BREAK = 1e-3  # too small to make a longer path preferable
_MIN_REPEATS_IF_DETERMINISTIC = 2  # repeated successors before a new one implies a new layout
_MIN_SAMPLES_IF_STOCHASTIC = 4  # per state and action
_MAX_ITERATIONS = 300
_CONVERGENCE_TOLERANCE = 1e-12


class _OptimisticValue(NamedTuple):
    """The value of an untried action, and whether it also applies to a tried one."""

    value: float = 0.0
    needs_retry: bool = False


class Planner:
    """Builds a ``StateGraph`` from experience, and computes Q-values on it.

    Args:
        operators: Predicts the effects of untried actions.
        action_count: The number of actions.
        settings: Provides ``gamma`` and ``tolerance``.

    Attributes:
        route: The (situation, action) pairs of the last solution. It is a prior in a new layout.
        is_stochastic: Whether an action had two successors before the layout was assumed
            deterministic.
    """

    def __init__(self, operators: OperatorModel, action_count: int, settings: AdcSettings) -> None:
        self.route: list[tuple[LabelledGraph, int]] = []
        self._operators = operators
        self._action_count = action_count
        self._settings = settings
        self._turns: dict[tuple[EgoState, int], EgoState] = {}  # valid in every layout
        self._last_slip: StateAction | None  # the last step, if it was ignored as noise
        self.is_stochastic: bool
        self._reset_graph()

    def record_action_masks(
        self, state: PlannerState, forbidden_mask: int, excluded_mask: int
    ) -> None:
        """Store the action bitmasks of ``state``.

        Args:
            state: The current state.
            forbidden_mask: The actions that are illegal or that a rule forbids.
            excluded_mask: Those of them that may not be taken even to test a rule.
        """
        index = self._find_or_add_state(state)
        masks = forbidden_mask, excluded_mask
        if index is not None and self._graph.action_masks.get(index) != masks:
            self._graph.action_masks[index] = masks
            self.invalidate_values()

    def record_start(self, state: PlannerState | None) -> bool:
        """Record that an episode starts in ``state``. Returns as ``record_transition`` does."""
        return self.record_transition(None, 0, state, "")

    def record_transition(
        self, start: PlannerState | None, action: int, end: PlannerState | None, effect: str
    ) -> bool:
        """Record that ``action`` led from ``start`` to ``end``, which is None if terminal.

        A new successor in a deterministic layout implies a layout change. The graph is then reset,
        and this transition is discarded, as it may be noise. The ``effect`` ``NO_EFFECT``, as when
        a pushed ball blocks the robot once, implies a change only if it occurs twice in a row.

        Returns:
            Whether a layout change was detected.
        """
        source = self._find_or_add_state(start) if start else NO_STATE
        target = self._find_or_add_state(end) if end else NO_STATE
        if source is None or target is None:
            return False
        if start and end and effect == MOVE and start.ego_state != end.ego_state:
            self._turns[start.ego_state, action] = end.ego_state

        counts = self._graph.successor_counts.setdefault((source, action), {})
        successor = target, effect
        previous_slip, self._last_slip = self._last_slip, None
        if counts and successor not in counts:
            if self._repeat_count >= _MIN_REPEATS_IF_DETERMINISTIC and not self.is_stochastic:
                if effect == NO_EFFECT and previous_slip != (source, action):
                    self._last_slip = source, action
                    return False
                initial_state = self._graph.states[self._graph.get_start_index()] if start else end
                self._reset_graph()
                self.record_start(initial_state)
                return True
            self.is_stochastic = True

        self._repeat_count += successor in counts
        counts[successor] = counts.get(successor, 0) + 1
        if counts[successor] <= _MIN_SAMPLES_IF_STOCHASTIC:
            self.invalidate_values()
        return False

    def reset_if_dead_end(self, start: PlannerState) -> None:
        """Reset the graph if no goal and no untried action is reachable from ``start``.

        Such a graph contains a noisy transition.
        """
        if self._graph.find_index(start) is None:
            return
        if max(self.compute_action_values(start, optimistic=True)) <= 0:
            self._reset_graph()
            self.record_start(start)

    def invalidate_values(self) -> None:
        """Discard the cached Q-values."""
        self._q_tables: dict[bool, np.ndarray] = {}  # by ``optimistic``

    def compute_action_values(self, state: PlannerState, optimistic: bool) -> Sequence[float]:
        """Return the Q-values of ``state``. With ``optimistic``, untried actions rate highly."""
        index = self._graph.find_index(state)
        if index is not None:
            if optimistic not in self._q_tables:
                self._q_tables[optimistic] = self._compute_q_table(optimistic)
            q_values = self._q_tables[optimistic][index]
            if optimistic or q_values.max() > 0:
                return q_values.tolist()
        actions = range(self._action_count)
        return [self._estimate_value(state.situation, action) for action in actions]

    def update_route(self) -> None:
        """Set ``route`` to the most likely greedy path from the start, if it reaches the goal."""
        graph = self._graph
        inferred = graph.infer_turn_successors(self._turns, self._action_count)
        index = graph.get_start_index()
        route: list[tuple[LabelledGraph, int]] = []
        while index != NO_STATE and len(route) <= len(graph.states):
            state = graph.states[index]
            action = int(np.argmax(self.compute_action_values(state, optimistic=False)))
            successor = inferred.get((index, action))
            index, effect = successor or graph.get_likeliest_successor(index, action)
            route.append((state.situation, action))
            if effect == GOAL:
                self.route = route

    def state_dict(self) -> dict[str, Any]:
        """Return the planner's state as plain data."""
        graph = self._graph
        return {
            "route": list(self.route),
            "states": list(graph.states),
            "successor_counts": {key: dict(value) for key, value in graph.successor_counts.items()},
            "action_masks": dict(graph.action_masks),
            "determinism": (self._repeat_count, self.is_stochastic),
            "last_slip": self._last_slip,
            "turns": dict(self._turns),
            "q_tables": dict(self._q_tables),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state``, a result of ``state_dict``."""
        check_state_keys(state, self.state_dict(), self)
        graph = self._graph = StateGraph(self._settings.tolerance)
        for x, y, ego_state, situation in state["states"]:
            graph.add_state(PlannerState(x, y, ego_state, unpack_graph(situation)))
        graph.successor_counts = {
            key: dict(counts) for key, counts in state["successor_counts"].items()
        }
        graph.action_masks = dict(state["action_masks"])
        self.route = [(unpack_graph(situation), action) for situation, action in state["route"]]
        self._repeat_count, self.is_stochastic = state["determinism"]
        self._last_slip = state["last_slip"]
        self._turns = dict(state["turns"])
        self._q_tables = dict(state["q_tables"])

    def _reset_graph(self) -> None:
        self._graph = StateGraph(self._settings.tolerance)
        self._repeat_count = 0  # transitions that repeated a known successor
        self.is_stochastic = False
        self._last_slip = None
        self.invalidate_values()

    def _find_or_add_state(self, state: PlannerState) -> int | None:
        """Return the index of ``state``, or None if it is new and the graph is full."""
        index = self._graph.find_index(state)
        if index is None and len(self._graph.states) < MAX_STATES:
            index = self._graph.add_state(state)
            self.invalidate_values()
        return index

    def _estimate_value(self, situation: LabelledGraph, action: int) -> float:
        """Rate ``action`` without the graph: by its predicted effect, or its rate in ``route``."""
        prediction = self._operators.predict_effect(situation, action)
        if prediction and (prediction.prevents_progress or prediction.effect in _EFFECT_REWARDS):
            return _EFFECT_REWARDS.get(prediction.effect, _NO_EFFECT_VALUE)
        get_roots = self._operators.library.get_root_concepts
        roots = set(get_roots(situation))
        route_actions = [
            route_action
            for route_situation, route_action in self.route
            if roots.intersection(get_roots(route_situation))
        ]
        return route_actions.count(action) / (len(route_actions) + 1)

    def _compute_optimistic_values(self, situation: LabelledGraph) -> list[_OptimisticValue]:
        """Rate each action. If one is certain to reach the goal, the others are not explored."""
        actions = range(self._action_count)
        predictions = [self._operators.predict_effect(situation, action) for action in actions]
        goal_actions = [
            action
            for action, prediction in enumerate(predictions)
            if prediction and prediction.effect == GOAL and prediction.is_certain
        ]
        values = [_OptimisticValue(_FALLBACK_VALUE)] * self._action_count
        for action in goal_actions or actions:
            values[action] = self._compute_optimistic_value(situation, action, predictions[action])
        return values

    def _compute_optimistic_value(
        self, situation: LabelledGraph, action: int, prediction: EffectPrediction | None
    ) -> _OptimisticValue:
        if prediction and not prediction.is_confirmed:
            return _OptimisticValue(1 + _TIE_BREAK, needs_retry=True)
        if prediction and prediction.prevents_progress:
            return _OptimisticValue(_FALLBACK_VALUE)
        upper_bound = 1.0 if not prediction or prediction.effect == GOAL else self._settings.gamma
        penalty = _TIE_BREAK * (1 - self._estimate_value(situation, action))
        return _OptimisticValue(upper_bound * (1 - penalty))

    def _compute_q_table(self, optimistic: bool) -> np.ndarray:
        """Return Q-values of shape (states, actions). An untried action counts as terminal."""
        graph = self._graph
        min_samples = _MIN_SAMPLES_IF_STOCHASTIC if self.is_stochastic and optimistic else 1
        get_optimistic_values = cache(self._compute_optimistic_values)
        zero_values = [_OptimisticValue()] * self._action_count
        inferred = graph.infer_turn_successors(self._turns, self._action_count)
        successor_counts = {key: {successor: 1} for key, successor in inferred.items()}
        successor_counts.update(graph.successor_counts)

        rewards: list[float] = []
        transitions = [(0, NO_STATE, 0.0)]  # a placeholder that keeps the list non-empty
        for index, state in enumerate(graph.states):
            forbidden_mask, excluded_mask = graph.action_masks.get(index, (0, 0))
            untried_values = get_optimistic_values(state.situation) if optimistic else zero_values
            for action, (untried_value, needs_retry) in enumerate(untried_values):
                counts = successor_counts.get((index, action), {})
                sample_count = sum(counts.values())
                reward = 0.0
                if (excluded_mask >> action) & 1:
                    reward = _EXCLUDED_ACTION_VALUE
                elif needs_retry or sample_count < min_samples:
                    reward = untried_value
                    if (forbidden_mask >> action) & 1 and untried_value == _FALLBACK_VALUE:
                        reward *= _TIE_BREAK
                else:
                    for (target, effect), count in counts.items():
                        reward += _EFFECT_REWARDS.get(effect, 0.0) * count / sample_count
                        transitions.append((len(rewards), target, count / sample_count))
                rewards.append(reward)
        reward_table = np.reshape(rewards, (-1, self._action_count))
        return _run_value_iteration(reward_table, transitions, self._settings.gamma)


def _run_value_iteration(
    rewards: np.ndarray, transitions: list[tuple[int, int, float]], gamma: float
) -> np.ndarray:
    """Solve ``Q = rewards + γ P max Q``.

    Args:
        rewards: Shape (states, actions).
        transitions: The entries of P, as (flat index into Q, next state index, probability).
        gamma: The discount factor.
    """
    flat_indices, targets, probabilities = map(np.array, zip(*transitions, strict=True))
    q_values = rewards
    for _ in range(_MAX_ITERATIONS):
        state_values = np.append(q_values.max(axis=1), 0.0)  # NO_STATE indexes the appended 0
        weighted_values = probabilities * state_values[targets]
        expected_values = np.bincount(flat_indices, weighted_values, rewards.size)
        previous_q_values = q_values
        q_values = rewards + gamma * expected_values.reshape(rewards.shape)
        if abs(q_values - previous_q_values).max() < _CONVERGENCE_TOLERANCE:
            break
    return q_values
