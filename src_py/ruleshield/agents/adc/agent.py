"""The ADC agent: concept discovery, abstract states made of concepts, and a policy over them."""

import random
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any, NamedTuple

from ruleshield.agents.adc.concept import (
    AbstractState,
    ConceptLibrary,
    pack_concept,
    unpack_concept,
)
from ruleshield.agents.adc.discovery import DiscoverFunction, ExperienceGraph
from ruleshield.agents.adc.knowledge import BackgroundKnowledge
from ruleshield.agents.adc.operators import (
    FAILURE,
    GOAL,
    MOVE,
    NO_EFFECT,
    TERMINAL_FAILURE,
    OperatorModel,
)
from ruleshield.agents.adc.planning import Planner
from ruleshield.agents.adc.sarsa import Sarsa
from ruleshield.agents.adc.settings import AdcSettings
from ruleshield.agents.adc.situation import TrajectoryStep, strip_attributes, unpack_graph
from ruleshield.agents.adc.state_graph import PlannerState
from ruleshield.agents.adc.subdue.graph import LabelledGraph
from ruleshield.agents.base import Agent
from ruleshield.agents.progress import Progress
from ruleshield.errors import RuleshieldError
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.scene.relations import RelationExtractor, Relations
from ruleshield.state_dict import check_state_keys, load_dataclass_state

_LAYOUT_CHANGE_CAUSE = "the way is not as it was"  # a value of "noticed" in summary.json
_ORDINARY_EFFECTS = (MOVE, NO_EFFECT)


class _Observation(NamedTuple):
    """A percept, preprocessed for the planner and the shield."""

    scene: Scene
    planner_state: PlannerState
    relations: Relations
    forbidden_mask: int
    illegal_mask: int


class AdcAgent(Agent):
    """An agent that discovers concepts, and acts on them by planning and Sarsa(λ).

    Args:
        adaptive_shield: Restricts the actions, and learns rules from failures.
        discover_concepts: Runs one round of concept discovery.
        settings: The ``adc.*`` settings.
        seed: The seed of exploration and tie-breaking.

    Attributes:
        actions: The name of each action index.
        last_greedy_action: The latest result of ``select_greedy_action``.
    """

    def __init__(
        self,
        adaptive_shield: AdaptiveShield,
        discover_concepts: DiscoverFunction,
        settings: AdcSettings,
        seed: int,
    ) -> None:
        vocabulary = adaptive_shield.extract_relations.vocabulary
        self.adaptive_shield = adaptive_shield
        self.progress = Progress()
        self.actions = vocabulary.actions
        self.knowledge = BackgroundKnowledge(settings.knowledge, vocabulary, settings.tolerance)
        self.operators = OperatorModel()
        self.sarsa = Sarsa()
        self.last_greedy_action = 0

        self._settings = settings
        self._action_count = len(self.actions)
        self._planner = Planner(self.operators, self._action_count, settings)
        self._extract_relations = RelationExtractor(vocabulary)
        self._discover_concepts = discover_concepts
        self._rng = random.Random(seed)
        self._recent_steps: deque[TrajectoryStep] = deque(maxlen=settings.window)
        self._new_step_count = 0  # since the last round of discovery
        self._is_testing_rule = False
        self._greedy_rng: random.Random | None = None
        self._greedy_scene: Scene | None = None

    @property
    def epsilon(self) -> float:
        return self._settings.epsilon

    @property
    def concept_library(self) -> ConceptLibrary:
        return self.operators.library

    @property
    def recent_episodes(self) -> list[list[TrajectoryStep]]:
        """The training steps in the experience window, by episode. The first may be partial."""
        steps = list(self._recent_steps)
        starts = [index for index, step in enumerate(steps) if index == 0 or not step.action]
        return [steps[start:end] for start, end in pairwise([*starts, None])]

    def get_abstract_state(self, situation: LabelledGraph) -> AbstractState:
        """Return the key of ``situation`` in Sarsa's table."""
        if self._settings.states == "learned":
            return self.concept_library.get_state(situation)
        labels, edges = strip_attributes(situation)
        return tuple(f"{labels[edge.source]} {edge.label} {labels[edge.target]}" for edge in edges)

    def select_greedy_action(self, percept: Percept, rng: random.Random) -> int:
        """Return the greedy action for ``percept``, without learning.

        Consecutive calls with the same ``rng`` object are treated as one episode.
        """
        previous_scene = self._greedy_scene if self._greedy_rng is rng else None
        self._greedy_rng, self._greedy_scene = rng, percept.scene
        situation = self.knowledge.describe_scene(percept.scene, previous_scene)
        observation = self._build_observation(percept, situation)
        self.last_greedy_action = self._select_best_action(
            observation, observation.forbidden_mask, rng, optimistic=False
        )
        return self.last_greedy_action

    def start_episode(self, percept: Percept) -> None:
        self.sarsa.start_episode()
        self._observe_step("", percept, previous_scene=None)
        planner_state = self._current.planner_state
        if self._settings.plan and self._planner.record_start(planner_state):
            self._on_layout_change()
        self._planner.reset_if_dead_end(planner_state)
        self._record_visit()

    def resume_episode(self, percept: Percept) -> None:
        self._current = self._build_observation(percept, self._recent_steps[-1].situation)

    def select_action(self) -> int:
        """Return an ε-greedy action. A plan may violate a learned rule that is testable."""
        current = self._current
        testable_mask = self._compute_testable_mask(current)
        enforced_mask = current.forbidden_mask & ~testable_mask
        if self._settings.plan:
            self._planner.record_action_masks(
                current.planner_state,
                current.forbidden_mask | current.illegal_mask,
                enforced_mask | current.illegal_mask,
            )
        if self._rng.random() < self.epsilon:
            allowed_actions = self.adaptive_shield.get_allowed_actions(
                current.relations, current.forbidden_mask, current.illegal_mask
            )
            action = self._rng.choice(allowed_actions)
        else:
            action = self._select_best_action(current, enforced_mask, self._rng, optimistic=True)
        self._is_testing_rule = bool((testable_mask >> action) & 1)
        self._update_sarsa(self._get_sarsa_values(current)[action])
        return action

    def learn(self, action: int, percept: Percept) -> None:
        previous = self._current
        previous_state = self.get_abstract_state(previous.planner_state.situation)
        outcome = percept.outcome
        self.progress.steps += 1
        if self.adaptive_shield.settings.enabled:
            example = Example(previous.relations, action, outcome.failed)
            self.adaptive_shield.record_step(example, self._is_testing_rule)

        self._observe_step(self.actions[action], percept, previous.scene)
        intrinsic_reward = self._record_visit()
        self.sarsa.record_step(previous_state, action, outcome.reward + intrinsic_reward)
        if outcome.terminated:
            self._update_sarsa(0.0)
        elif outcome.truncated:
            self._update_sarsa(max(self._get_sarsa_values(self._current)))
        self._update_model(previous.planner_state, action, outcome)

    def end_episode(self, outcome: Outcome) -> None:
        self._update_concepts(force_last_step=False)
        if outcome.succeeded and self._settings.plan:
            self._planner.update_route()

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str] = ()) -> None:
        self.adaptive_shield.apply_rule_edit(edited, deleted)

    def state_dict(self) -> dict[str, Any]:
        concepts = self.concept_library.concepts.values()
        return {
            "knowledge": self.knowledge.text,
            "concepts": [pack_concept(concept) for concept in concepts],
            "operators": self.operators.state_dict(),
            "planner": self._planner.state_dict(),
            "adaptive_shield": self.adaptive_shield.state_dict(),
            "sarsa": asdict(self.sarsa),
            "progress": asdict(self.progress),
            "experience": (list(self._recent_steps), self._new_step_count),
            "random": self._rng.getstate(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_state_keys(state, self.state_dict(), self)
        if state["knowledge"] != self.knowledge.text:
            raise RuleshieldError(
                f"{self.knowledge.source} has changed since the concepts were learned; restore "
                "this adc.knowledge file, or start a new run"
            )
        library = ConceptLibrary([unpack_concept(packed) for packed in state["concepts"]])
        self.operators.load_state_dict(state["operators"], library)
        self._planner.load_state_dict(state["planner"])
        self.adaptive_shield.load_state_dict(state["adaptive_shield"])
        load_dataclass_state(self.sarsa, state["sarsa"])
        load_dataclass_state(self.progress, state["progress"])
        packed_steps, self._new_step_count = state["experience"]
        steps = (TrajectoryStep(action, unpack_graph(graph)) for action, graph in packed_steps)
        self._recent_steps = deque(steps, self._settings.window)
        self._rng.setstate(state["random"])

    def _build_observation(self, percept: Percept, situation: LabelledGraph) -> _Observation:
        scene = percept.scene
        relations = self.adaptive_shield.extract_relations(scene)
        ego_state = self._extract_relations(scene._replace(objects=())).own
        return _Observation(
            scene=scene,
            planner_state=PlannerState(scene.x, scene.y, ego_state, situation),
            relations=relations,
            forbidden_mask=self.adaptive_shield.shield.compute_forbidden_mask(relations),
            illegal_mask=percept.outcome.illegal_actions,
        )

    def _observe_step(
        self, action_name: str, percept: Percept, previous_scene: Scene | None
    ) -> None:
        situation = self.knowledge.describe_scene(percept.scene, previous_scene)
        self._current = self._build_observation(percept, situation)
        self._recent_steps.append(TrajectoryStep(action_name, situation))
        self._new_step_count += 1

    def _record_visit(self) -> float:
        """Count a visit to the current state, and return its intrinsic reward."""
        state = self.get_abstract_state(self._current.planner_state.situation)
        return self.sarsa.record_visit(state, self._action_count, self._settings.wundt)

    def _update_sarsa(self, next_value: float) -> None:
        self.sarsa.update_values(next_value, self._action_count, self._settings)

    def _get_sarsa_values(self, observation: _Observation) -> Sequence[float]:
        state = self.get_abstract_state(observation.planner_state.situation)
        return self.sarsa.q_values.get(state) or [0.0] * self._action_count

    def _compute_testable_mask(self, observation: _Observation) -> int:
        """Return the forbidden actions that the plan may take in order to test their rules."""
        if not self._settings.plan or self._planner.is_stochastic:
            return 0  # with stochastic outcomes, one test cannot refute a rule
        select_test = self.adaptive_shield.select_action_to_test
        mask = 0
        for action in range(self._action_count):
            is_forbidden = (observation.forbidden_mask >> action) & 1
            if is_forbidden and select_test(observation.relations, [action]) == action:
                mask |= 1 << action
        return mask

    def _select_best_action(
        self, observation: _Observation, enforced_mask: int, rng: random.Random, optimistic: bool
    ) -> int:
        """Maximize the planner's value. Ties are broken by Sarsa's value, then by ``rng``."""
        allowed_actions = self.adaptive_shield.get_allowed_actions(
            observation.relations, enforced_mask, observation.illegal_mask
        )
        plan_values = sarsa_values = self._get_sarsa_values(observation)
        if self._settings.plan:
            plan_values = self._planner.compute_action_values(observation.planner_state, optimistic)
        scores = {action: (plan_values[action], sarsa_values[action]) for action in allowed_actions}
        best_score = max(scores.values())
        return rng.choice([action for action in allowed_actions if scores[action] == best_score])

    def _update_model(self, start: PlannerState, action: int, outcome: Outcome) -> None:
        """Record a transition in the operators and the planner, and run discovery if it is due."""
        settings = self._settings
        end = self._current.planner_state
        effect = _classify_effect(start, end, outcome, settings.tolerance)
        prediction = self.operators.predict_effect(start.situation, action)
        if prediction and prediction.is_certain and {prediction.effect, effect} == {GOAL, FAILURE}:
            self.operators.forget_action(action)
        self.operators.record_transition(start.situation, action, end.situation, effect)
        if self.operators.predict_effect(start.situation, action) != prediction:
            self._planner.invalidate_values()

        successor = None if outcome.terminated else end
        if settings.plan and self._planner.record_transition(start, action, successor, effect):
            self._on_layout_change()

        predicted_effect = prediction.effect if prediction else MOVE
        is_ordinary = effect in _ORDINARY_EFFECTS and predicted_effect in _ORDINARY_EFFECTS
        if settings.discovery.filter and not is_ordinary:
            self._update_concepts(force_last_step=True)
        elif self._new_step_count >= settings.window // 2:
            self._update_concepts(force_last_step=False)

    def _on_layout_change(self) -> None:
        self.progress.novelties.append((self.progress.steps, _LAYOUT_CHANGE_CAUSE))
        self.adaptive_shield.on_novelty(controls_changed=False)

    def _update_concepts(self, force_last_step: bool) -> None:
        """Run one round of discovery. With ``force_last_step``, that step becomes an example."""
        if self._settings.states == "given" or not self._new_step_count:
            return
        steps = list(self._recent_steps)
        experience = ExperienceGraph(steps, min(self._new_step_count, len(steps)), force_last_step)
        self._new_step_count = 0

        old_library = self.concept_library
        concepts = self._discover_concepts(list(old_library.concepts.values()), experience)
        new_library = ConceptLibrary(concepts)
        self.operators.set_library(new_library)
        for situation in self.operators.situations:
            old_state = old_library.get_state(situation)
            self.sarsa.copy_state_values(old_state, new_library.get_state(situation))
        self._planner.invalidate_values()


def _classify_effect(
    start: PlannerState, end: PlannerState, outcome: Outcome, tolerance: float
) -> str:
    if outcome.succeeded:
        return GOAL
    if outcome.failed:
        return TERMINAL_FAILURE if outcome.terminated else FAILURE
    return NO_EFFECT if start.is_equivalent(end, tolerance) else MOVE
