"""The LTN agents: a Q-learning agent whose input includes maps of the derived predicates."""

import random
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ruleshield.agents.base import Agent
from ruleshield.agents.ltn.contact_outcomes import ContactOutcomes, find_touched_class
from ruleshield.agents.ltn.encoders import (
    AVOID_COLUMN,
    GOTO_COLUMN,
    ConcatEncoder,
    EgocentricEncoder,
)
from ruleshield.agents.ltn.formulas import AVOID, TRUTH_THRESHOLD
from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.ltn.settings import PriorSettings
from ruleshield.agents.ltn.theory import Theory, get_theory
from ruleshield.agents.rdq.agent import RDQAgent
from ruleshield.file_io import read_text
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.state_dict import check_state_keys

_STATE_KEYS = ("axioms", "contact_labels", "epsilon_reset_step")  # besides the base agent's

# Values of "noticed" in summary.json.
_REWARD_CHANGE_CAUSE = "a class brings another reward"
_UNREACHABLE_GOAL_CAUSE = "what it avoids bars every way to a goto"


class LtnAgent(Agent):
    """Wraps an ``RDQAgent``, and preprocesses its percepts with a Logic Tensor Network.

    The shield receives each cell in which ``avoid`` holds as an object of the class ``avoid``.

    Args:
        base_agent: Learns the policy and the rules.
        priors: The ``priors.*`` settings.
        encoder: Builds the Q-network's input.
        grid: The cells of the maps.
        get_level_axioms: Maps a novelty and a level number to that level's axioms, or to "".
        allow_unsafe_retry: Whether, after a change, it may touch a class that caused a failure.

    Attributes:
        level_axioms: The latest axioms that a level supplied, or that the agent induced.
    """

    def __init__(
        self,
        base_agent: RDQAgent,
        priors: PriorSettings,
        encoder: ConcatEncoder | EgocentricEncoder,
        grid: Grid,
        get_level_axioms: Callable[[str, int], str],
        allow_unsafe_retry: bool,
    ) -> None:
        self.adaptive_shield = base_agent.adaptive_shield
        self.settings = base_agent.settings
        self.progress = base_agent.progress
        self.learner = base_agent.learner
        self.grid = grid
        self.contact_outcomes = ContactOutcomes()

        self._base_agent = base_agent
        self._encoder = encoder
        self._get_level_axioms = get_level_axioms
        self._allow_unsafe_retry = allow_unsafe_retry
        self._priors = priors
        self._epsilon_reset_step = 0
        map_predicates = self._priors.map_predicates
        self._avoid_column = AVOID_COLUMN - len(map_predicates)  # the derived maps come last
        self._get_theory = lru_cache(maxsize=1)(
            partial(get_theory, grid=grid, map_predicates=map_predicates)
        )
        if self._priors.induce:
            self.level_axioms = self.contact_outcomes.format_axioms(grid)
        else:
            self.level_axioms = get_level_axioms("", 0)

    @cached_property
    def pinned_axioms(self) -> str:
        """The user's axioms, which override ``level_axioms``, or "".

        The file is read lazily, because a checkpoint sets this value and may outlive the file.
        """
        path = self._priors.axioms
        if not path:
            return ""
        return self._get_theory(read_text(Path(path).expanduser()), source=path).text

    @property
    def theory(self) -> Theory:
        """The active axioms, with their trained predicates."""
        return self._get_theory(self.pinned_axioms or self.level_axioms)

    @property
    def epsilon(self) -> float:
        return self._base_agent.epsilon

    def pin_axioms(self, axioms: str, source: str) -> None:
        """Activate the user's ``axioms``. During an episode, call ``resume_episode`` next.

        Raises:
            SourceError: If they are invalid. It names the file ``source``.
        """
        self.pinned_axioms = self._get_theory(axioms, source=source).text

    def on_level_change(self, novelty: str, level: int) -> None:
        """Load the axioms of ``novelty`` and ``level``, unless the agent induces its own."""
        if self._priors.induce:
            return
        self.level_axioms = self._get_level_axioms(novelty, level) or self.level_axioms
        if self._priors.reset_epsilon:
            self._epsilon_reset_step = self.progress.steps
        if isinstance(self._encoder, ConcatEncoder):
            # The paper's phases are much longer than any replay buffer.
            self.learner.replay_buffer.clear()

    def select_greedy_action(self, percept: Percept, rng: random.Random) -> int:
        return self._base_agent.select_greedy_action(self.preprocess_observation(percept), rng)

    def start_episode(self, percept: Percept) -> None:
        self._base_agent.start_episode(self._observe_percept(percept))

    def resume_episode(self, percept: Percept) -> None:
        self._base_agent.resume_episode(self._observe_percept(percept))

    def select_action(self) -> int:
        if self._epsilon_reset_step:
            schedule = self.settings.exploration
            elapsed_steps = self.progress.steps - self._epsilon_reset_step
            remaining_fraction = max(1 - elapsed_steps / schedule.steps, 0.0)
            epsilon_range = schedule.start - schedule.end
            self.progress.epsilon_floor = schedule.end + epsilon_range * remaining_fraction
        return self._base_agent.select_action()

    def learn(self, action: int, percept: Percept) -> None:
        if self._priors.induce:
            class_name = find_touched_class(self._current_percept.scene, percept.scene)
            if class_name:
                self._record_contact(class_name, percept.outcome)
        if self._has_entered_avoid_cell(percept.scene):
            # The shield must learn to prevent this, even if the environment reports no failure.
            percept = percept._replace(outcome=percept.outcome._replace(failed=True))
        self._base_agent.learn(action, self._observe_percept(percept))

    def end_episode(self, outcome: Outcome) -> None:
        self._base_agent.end_episode(outcome)
        # The shield prevents contact with a class to avoid, so an unreachable goal is the only
        # evidence that such a class has become safe.
        may_retry = self._priors.induce and self._allow_unsafe_retry and not self.pinned_axioms
        if may_retry and not outcome.terminated and self._is_goal_unreachable():
            self.progress.novelties.append((self.progress.steps, _UNREACHABLE_GOAL_CAUSE))
            self.contact_outcomes.clear_avoid_labels()
            self.level_axioms = self.contact_outcomes.format_axioms(self.grid)

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str] = ()) -> None:
        self._base_agent.apply_rule_edit(edited, deleted)

    def state_dict(self) -> dict[str, Any]:
        return {
            **self._base_agent.state_dict(),
            "axioms": (self.pinned_axioms, self.level_axioms),
            "contact_labels": dict(self.contact_outcomes.labels),
            "epsilon_reset_step": self._epsilon_reset_step,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        base_state = dict(state)
        ltn_state = {key: base_state.pop(key) for key in _STATE_KEYS if key in state}
        check_state_keys(ltn_state, _STATE_KEYS, self)
        self._base_agent.load_state_dict(base_state)
        self.pinned_axioms, self.level_axioms = state["axioms"]
        self.contact_outcomes = ContactOutcomes(dict(state["contact_labels"]))
        self._epsilon_reset_step = state["epsilon_reset_step"]

    def preprocess_observation(self, percept: Percept, optimistic: bool = False) -> Percept:
        """Return ``percept`` with the encoded features, and with the ``avoid`` objects appended.

        ``optimistic`` is passed to ``compute_maps``.
        """
        scene = percept.scene
        maps = self.compute_maps(percept, optimistic)
        if self.settings.shield.enabled and self._priors.has_facts:
            avoid_mask = maps[:, self._avoid_column] > TRUTH_THRESHOLD
            avoid_objects = self.grid.mask_to_objects(scene, avoid_mask, AVOID)
            scene = scene._replace(objects=(*scene.objects, *avoid_objects))
        return Percept(scene, self._encoder(percept, maps), percept.outcome)

    def compute_maps(self, percept: Percept, optimistic: bool = False) -> np.ndarray:
        """Return the maps of ``percept`` that ``priors.input`` selects, of shape (cells, maps).

        If ``optimistic`` and the axioms are induced, ``goto`` also holds for unlabelled classes.
        """
        if self._priors.input == "none":
            return np.empty(0)
        type_maps = self.grid.compute_type_maps(percept.scene)
        if self._priors.input == "types":
            return type_maps[:, :-1]  # without ``empty``
        derived_maps = self.theory.compute_maps(type_maps)
        if optimistic and self._priors.induce and not self.pinned_axioms:
            for class_index in self.contact_outcomes.find_unlabelled_classes(self.grid):
                goto_map = derived_maps[:, GOTO_COLUMN]
                np.maximum(goto_map, type_maps[:, class_index], out=goto_map)
        if self._priors.input == "facts":
            return np.concatenate([type_maps[:, :-1], derived_maps], 1)
        return derived_maps

    def _observe_percept(self, percept: Percept) -> Percept:
        """Store ``percept`` as the current training percept, and return it preprocessed."""
        preprocessed = self.preprocess_observation(percept, optimistic=True)
        self._current_percept = percept
        self._avoid_objects = preprocessed.scene.objects[len(percept.scene.objects) :]
        return preprocessed

    def _has_entered_avoid_cell(self, next_scene: Scene) -> bool:
        scene = self._current_percept.scene
        if (scene.x, scene.y) == (next_scene.x, next_scene.y):
            return False
        avoid_scene = scene._replace(objects=self._avoid_objects)
        return find_touched_class(avoid_scene, next_scene) is not None

    def _is_goal_unreachable(self) -> bool:
        """Return whether there are ``goto`` cells, and ``avoid`` cells block every path to them."""
        scene = self._current_percept.scene
        masks = self.theory.compute_maps(self.grid.compute_type_maps(scene)) > TRUTH_THRESHOLD
        goto_mask, avoid_mask = masks[:, GOTO_COLUMN], masks[:, AVOID_COLUMN]
        row, column = self.grid.locate_agent(scene)
        agent_cell = row * self.grid.columns + column
        directions, _ = self.grid.find_shortest_paths(agent_cell, goto_mask, avoid_mask)
        return any(np.delete(goto_mask, agent_cell)) and not any(directions)

    def _record_contact(self, class_name: str, outcome: Outcome) -> None:
        previous_labels = self.contact_outcomes.labels
        if self.contact_outcomes.record_contact(class_name, outcome, self._allow_unsafe_retry):
            self.progress.novelties.append((self.progress.steps, _REWARD_CHANGE_CAUSE))
        if self.contact_outcomes.labels != previous_labels:
            self.level_axioms = self.contact_outcomes.format_axioms(self.grid)
            # The shield must learn from this step as the new axioms describe it.
            self.resume_episode(self._current_percept)
