"""Sarsa(λ) with accumulating traces, and the intrinsic reward (ADC, section 3.4)."""

import math
from dataclasses import dataclass, field
from functools import cache

from ruleshield.agents.adc.concept import AbstractState
from ruleshield.agents.adc.settings import AdcSettings, WundtSettings

_MIN_TRACE = 1e-4  # smaller traces are dropped
_PEAK_SEARCH_INTERVALS = 1000


def compute_wundt_reward(novelty: float, settings: WundtSettings) -> float:
    """Return the asymmetric Wundt curve of eq. 6 at ``novelty``, with the shape in ``settings``."""
    reward_exponent = settings.c1 * (settings.reward_from - novelty)
    punishment_exponent = -settings.c2 * (novelty - settings.punish_from)
    reward = settings.max_reward / (1 + math.exp(reward_exponent))
    punishment = settings.max_punish / (1 + math.exp(punishment_exponent))
    return (reward + punishment) / 2


@cache
def compute_peak_reward(settings: WundtSettings) -> float:
    """Return the maximum of the Wundt curve for ``settings``: the reward of an unvisited state."""
    return max(
        compute_wundt_reward(settings.most_visited * index / _PEAK_SEARCH_INTERVALS, settings)
        for index in range(_PEAK_SEARCH_INTERVALS + 1)
    )


@dataclass
class Sarsa:
    """A tabular Sarsa(λ) learner. Checkpoints store its fields by name.

    Attributes:
        tried_action_masks: A bitmask of the actions that were taken in each state.
        pending_step: The (state, action, reward) whose update waits for the next action.
    """

    q_values: dict[AbstractState, list[float]] = field(default_factory=dict)
    visit_counts: dict[AbstractState, int] = field(default_factory=dict)
    tried_action_masks: dict[AbstractState, int] = field(default_factory=dict)
    traces: dict[tuple[AbstractState, int], float] = field(default_factory=dict)
    pending_step: tuple[AbstractState, int, float] | None = None

    def start_episode(self) -> None:
        """Clear the traces and the pending step."""
        self.traces = {}
        self.pending_step = None

    def record_visit(
        self, state: AbstractState, action_count: int, settings: WundtSettings
    ) -> float:
        """Count a visit to ``state``, and return its intrinsic reward.

        The reward is 0 once all ``action_count`` actions were tried in the state, or after
        ``settings.visits`` visits per action.
        """
        visit_count = self.visit_counts.get(state, 0)
        max_visit_count = max(self.visit_counts.values(), default=0)
        self.visit_counts[state] = visit_count + 1

        all_actions_tried = self.tried_action_masks.get(state, 0).bit_count() == action_count
        is_explored = all_actions_tried or visit_count > action_count * settings.visits
        if is_explored or not settings.enabled:
            return 0.0
        if not visit_count:
            return compute_peak_reward(settings)
        novelty = visit_count * settings.most_visited / max_visit_count
        return compute_wundt_reward(novelty, settings)

    def record_step(self, state: AbstractState, action: int, reward: float) -> None:
        """Store ``state``, ``action`` and ``reward`` for the next ``update_values``."""
        self.tried_action_masks[state] = self.tried_action_masks.get(state, 0) | (1 << action)
        self.pending_step = state, action, reward

    def update_values(self, next_value: float, action_count: int, settings: AdcSettings) -> None:
        """Apply the TD update of the pending step, if there is one.

        Args:
            next_value: The Q-value of the next state and action, or 0 after a terminal step.
            action_count: The number of actions.
            settings: Provides ``gamma``, ``alpha`` and ``trace``.
        """
        if self.pending_step is None:
            return
        state, action, reward = self.pending_step
        self.pending_step = None
        q_value = self.q_values.setdefault(state, [0.0] * action_count)[action]
        td_error = reward + settings.gamma * next_value - q_value

        self.traces[state, action] = self.traces.get((state, action), 0.0) + 1.0
        for (traced_state, traced_action), trace in self.traces.items():
            self.q_values[traced_state][traced_action] += settings.alpha * td_error * trace
        decay = settings.gamma * settings.trace
        self.traces = {
            key: trace * decay for key, trace in self.traces.items() if trace > _MIN_TRACE
        }

    def copy_state_values(self, source: AbstractState, target: AbstractState) -> None:
        """Initialize ``target`` from ``source``, when a state has gained or lost concepts."""
        if source in self.q_values and target not in self.q_values:
            self.q_values[target] = list(self.q_values[source])
            self.visit_counts[target] = self.visit_counts.get(source, 1)
            self.tried_action_masks[target] = self.tried_action_masks.get(source, 0)
