"""RDQ (Nikonova, Xue and Renz): a shielded DQN that learns rules and adapts to novelties."""

import random
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from ruleshield.agents.base import Agent
from ruleshield.agents.dqn.learner import QLearner
from ruleshield.agents.progress import Progress
from ruleshield.agents.rdq.exploration import (
    ActionRepeatState,
    FrontierExplorer,
    GridCell,
    get_grid_cell,
)
from ruleshield.agents.rdq.novelty_detection import (
    LayoutChangeDetector,
    NoveltyType,
    ReturnDropDetector,
    TransitionChangeDetector,
)
from ruleshield.agents.rdq.settings import RDQSettings
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield, list_allowed_actions
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rule_learning.serialization import pack_relations, unpack_relations
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.scene.relations import Relations
from ruleshield.state_dict import check_state_keys, load_dataclass_state

_NO_RELATIONS = Relations((), ())
_STATE_KEYS = ("learner", "adaptive_shield", "replay_relations", "illegal_actions", "random")


class _ShieldedObservation(NamedTuple):
    """A percept with the shield's result. The masks have one bit per action."""

    features: np.ndarray
    cell: GridCell
    relations: Relations
    forbidden_mask: int  # from the rules
    illegal_mask: int  # from the environment
    failure_unavoidable: bool

    @property
    def excluded_mask(self) -> int:
        return self.forbidden_mask | self.illegal_mask


class RDQAgent(Agent):
    """The agents ``rdq``, ``rdq-paper`` and ``dqn``, which differ only in ``settings``.

    Args:
        learner: The Q-learner, with its replay buffer.
        adaptive_shield: Learns and enforces the rules.
        settings: The agent's settings.
        seed: The seed for exploration.
    """

    def __init__(
        self, learner: QLearner, adaptive_shield: AdaptiveShield, settings: RDQSettings, seed: int
    ) -> None:
        self.learner = learner
        self.adaptive_shield = adaptive_shield
        self.settings = settings
        self.progress = Progress()
        self._action_count = len(adaptive_shield.rules.language.vocabulary.actions)
        self._rng = random.Random(seed)
        self._explorer = FrontierExplorer(self._action_count)
        self._action_repeat = ActionRepeatState()
        self._return_detector = ReturnDropDetector()
        self._transition_detector = TransitionChangeDetector()
        self._layout_detector = LayoutChangeDetector()
        # Both are indexed by replay buffer slot, to recompute its masks when the rules change.
        self._replay_relations: list[Relations] = []
        self._replay_illegal_masks: dict[int, int] = {}  # nonzero masks only
        self._is_testing_rule = False

    @property
    def epsilon(self) -> float:
        exploration = self.settings.exploration
        decay_fraction = min(self.progress.steps / exploration.steps, 1.0)
        scheduled = exploration.start + (exploration.end - exploration.start) * decay_fraction
        is_idle = 0 < exploration.idle <= self._action_repeat.idle_steps
        idle_floor = exploration.lost if is_idle else 0.0
        return max(scheduled, self.progress.epsilon_floor, idle_floor)

    def select_greedy_action(self, percept: Percept, rng: random.Random) -> int:
        observation = self._apply_shield(percept)
        return self._select_best_action(observation, self._get_allowed_actions(observation), rng)

    def start_episode(self, percept: Percept) -> None:
        self.progress.episode_return = 0.0
        self._action_repeat = ActionRepeatState()
        self.adaptive_shield.flush_pending_steps()
        self._store_observation(self._apply_shield(percept))
        self._detect_layout_change(percept)

    def resume_episode(self, percept: Percept) -> None:
        self._observation = self._apply_shield(percept)

    def select_action(self) -> int:
        """Select an action by safe ε-greedy (the paper's algorithm 1), or to test a rule."""
        observation = self._observation
        if observation.forbidden_mask:
            test_action = self._select_test_action(observation)
            if test_action is not None:
                self._is_testing_rule = True
                return test_action

        allowed = self._get_allowed_actions(observation)
        repeat = self._action_repeat
        if repeat.remaining_steps > 1 and repeat.action in allowed:
            repeat.remaining_steps -= 1
            return repeat.action
        repeat.remaining_steps = 0

        if self._rng.random() >= self.epsilon:
            return self._select_best_action(observation, allowed, self._rng)

        exploration = self.settings.exploration
        candidates: Sequence[int] = allowed
        if exploration.directed:
            candidates = self._explorer.get_frontier_actions(observation.cell, allowed)
        repeat.action = self._rng.choice(candidates)
        max_repeats = exploration.hold
        repeat.remaining_steps = self._rng.randint(1, max_repeats) if max_repeats > 1 else 1
        return repeat.action

    def learn(self, action: int, percept: Percept) -> None:
        progress, settings = self.progress, self.settings
        previous, outcome = self._observation, percept.outcome
        progress.steps += 1
        progress.episode_return += outcome.reward
        self._action_repeat.record_return(progress.episode_return)

        next_cell = get_grid_cell(percept.scene)
        if settings.detection.surprise:
            self._detect_transition_change(action, next_cell)
        if settings.shield.enabled:
            self._update_rules(Example(previous.relations, action, outcome.failed))

        self.learner.replay_buffer.add_action(action, outcome.reward, outcome.terminated)
        self._store_observation(self._apply_shield(percept))
        # A safe test leaves the pair untried, so that exploration returns to test it again.
        if not self._is_testing_rule or outcome.failed:
            next_actions: tuple[int, ...] = ()
            if not outcome.terminated:
                excluded_mask = self._observation.excluded_mask
                next_actions = list_allowed_actions(excluded_mask, self._action_count)
            self._explorer.record_transition(previous.cell, action, next_cell, next_actions)
        self._is_testing_rule = False
        self._detect_layout_change(percept)

        is_update_step = progress.steps % settings.learner.update_every == 0
        if is_update_step and progress.steps >= settings.learner.warm_up:
            self._update_q_function()

    def end_episode(self, outcome: Outcome) -> None:
        progress, detection = self.progress, self.settings.detection
        has_dropped = self._return_detector.detect_drop(progress.episode_return, detection.drop)
        if has_dropped and not progress.is_relearning:
            self._handle_novelty(NoveltyType.RETURN)
        if progress.is_relearning:
            for _ in range(detection.rehearsal):
                self._update_q_function()
        visited_cell_count = len(self._explorer.distances)
        progress.record_episode(outcome, visited_cell_count, self.settings.exploration.lost)

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str] = ()) -> None:
        adaptive_shield = self.adaptive_shield
        old_vocabulary = adaptive_shield.extract_relations.vocabulary
        old_version = adaptive_shield.rules.version
        adaptive_shield.apply_rule_edit(edited, deleted)
        if not old_vocabulary.has_same_relations(adaptive_shield.extract_relations.vocabulary):
            self._replay_relations = [_NO_RELATIONS] * len(self._replay_relations)
        if adaptive_shield.rules.version != old_version:
            self._recompute_replay_masks()

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "adaptive_shield": self.adaptive_shield.state_dict(),
            "replay_relations": pack_relations(self._replay_relations),
            "illegal_actions": np.array(sorted(self._replay_illegal_masks.items()), np.int64),
            "random": self._rng.getstate(),
            **{key: asdict(component) for key, component in self._get_components().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        components = self._get_components()
        check_state_keys(state, (*_STATE_KEYS, *components), self)
        self.learner.load_state_dict(state["learner"])
        self.adaptive_shield.load_state_dict(state["adaptive_shield"])
        self._replay_relations = unpack_relations(state["replay_relations"])
        self._replay_illegal_masks = dict(np.asarray(state["illegal_actions"]).tolist())
        self._rng.setstate(state["random"])
        for key, component in components.items():
            load_dataclass_state(component, state[key])

    def _get_components(self) -> dict[str, Any]:
        """Return the dataclasses that are part of the state, by checkpoint key."""
        return {
            "progress": self.progress,
            "explorer": self._explorer,
            "action_repeat": self._action_repeat,
            "return_detector": self._return_detector,
            "transition_detector": self._transition_detector,
            "layout_detector": self._layout_detector,
        }

    def _apply_shield(self, percept: Percept) -> _ShieldedObservation:
        features, scene = percept.features, percept.scene
        cell = get_grid_cell(scene)
        illegal_mask = percept.outcome.illegal_actions
        if not self.settings.shield.enabled:
            return _ShieldedObservation(features, cell, _NO_RELATIONS, 0, illegal_mask, False)
        relations = self.adaptive_shield.extract_relations(scene)
        forbidden_mask = self.adaptive_shield.shield.compute_forbidden_mask(relations)
        return _ShieldedObservation(
            features, cell, relations, forbidden_mask, illegal_mask, scene.helpless
        )

    def _get_allowed_actions(self, observation: _ShieldedObservation) -> tuple[int, ...]:
        return self.adaptive_shield.get_allowed_actions(
            observation.relations, observation.forbidden_mask, observation.illegal_mask
        )

    def _select_test_action(self, observation: _ShieldedObservation) -> int | None:
        blocked_actions: Collection[int] = ()
        if self.progress.is_stuck:
            blocked_actions = self._explorer.get_always_forbidden_actions(observation.cell)
        return self.adaptive_shield.select_action_to_test(
            observation.relations, blocked_actions, observation.illegal_mask
        )

    def _select_best_action(
        self, observation: _ShieldedObservation, allowed: tuple[int, ...], rng: random.Random
    ) -> int:
        q_values = self.learner.compute_q_values(observation.features)
        if self.settings.shield.best_allowed:
            return max(allowed, key=q_values.__getitem__)
        legal_actions = list_allowed_actions(observation.illegal_mask, self._action_count)
        best_action = max(legal_actions, key=q_values.__getitem__)
        return best_action if best_action in allowed else rng.choice(allowed)

    def _store_observation(self, observation: _ShieldedObservation) -> None:
        """Make ``observation`` the current one, and add it to the replay buffer."""
        self._observation = observation
        self._explorer.record_visit(observation.cell, observation.forbidden_mask)
        replay_buffer = self.learner.replay_buffer
        replay_buffer.add_observation(observation.features, observation.excluded_mask)
        slot = replay_buffer.newest_slot
        self._replay_relations[slot : slot + 1] = [observation.relations]  # overwrites or appends
        if observation.illegal_mask:
            self._replay_illegal_masks[slot] = observation.illegal_mask
        else:
            self._replay_illegal_masks.pop(slot, None)

    def _update_q_function(self) -> None:
        has_rules = bool(self.adaptive_shield.rules.rules)
        force_target_sync = self.progress.is_relearning and self.settings.detection.hurry
        self.learner.train_step(has_rules, force_target_sync)

    def _update_rules(self, example: Example) -> None:
        old_version = self.adaptive_shield.rules.version
        has_test_failed = self.adaptive_shield.record_step(
            example, self._is_testing_rule, self._observation.failure_unavoidable
        )
        if self.adaptive_shield.rules.version != old_version:
            self._recompute_replay_masks()
        if has_test_failed:
            self.progress.record_failed_test()

    def _recompute_replay_masks(self) -> None:
        """Apply the current rules to every observation in the replay buffer."""
        self._explorer.forbidden_history.clear()
        compute_mask = self.adaptive_shield.shield.compute_forbidden_mask
        new_masks = list(map(compute_mask, self._replay_relations))
        stored_masks = self.learner.replay_buffer.forbidden_masks
        stored_masks[: len(new_masks)] = new_masks
        for slot, illegal_mask in self._replay_illegal_masks.items():
            if slot < len(new_masks):
                stored_masks[slot] |= illegal_mask

    def _detect_transition_change(self, action: int, next_cell: GridCell) -> None:
        """Handle a mispredicted transition.

        The first misprediction may be a real change that came too early to count as a novelty, so
        the rules are tested anyway. In a stochastic environment it occurs before most rules exist.
        """
        detector = self._transition_detector
        was_deterministic = detector.is_deterministic
        if detector.detect_change((self._observation.cell, action), next_cell):
            self._handle_novelty(NoveltyType.CONTROLS)
        elif was_deterministic and not detector.is_deterministic:
            self.adaptive_shield.on_novelty(controls_changed=True)

    def _detect_layout_change(self, percept: Percept) -> None:
        if self.settings.detection.surprise:
            novelty = self._layout_detector.detect_novelty(self._observation.cell, percept)
            if novelty is not None:
                self._handle_novelty(novelty)

    def _handle_novelty(self, novelty: NoveltyType) -> None:
        """Discard the experience that ``novelty`` may invalidate. The weights are kept."""
        self.progress.record_novelty(novelty.value, novelty.invalidates_replay)
        self.adaptive_shield.on_novelty(controls_changed=novelty is NoveltyType.CONTROLS)
        self._return_detector = ReturnDropDetector()
        self._explorer = FrontierExplorer(self._action_count)
        if novelty.invalidates_replay:
            self.learner.replay_buffer.clear()
            self._replay_relations.clear()
            observation = self._observation
            mask = self.adaptive_shield.shield.compute_forbidden_mask(observation.relations)
            self._store_observation(observation._replace(forbidden_mask=mask))
