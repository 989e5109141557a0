"""The files and the report section of an ADC run."""

from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from gymnasium.error import DependencyNotInstalled

from ruleshield.agents.adc.agent import AdcAgent
from ruleshield.agents.adc.export import define_object_classes, format_program, number_states
from ruleshield.agents.adc.situation import TrajectoryStep, strip_attributes
from ruleshield.agents.rollout import run_greedy_episode
from ruleshield.envs.perception_env import LocalPerceptionEnv
from ruleshield.file_io import write_text
from ruleshield.logic.formatter import format_clause
from ruleshield.reporting.lattice_layout import compute_lattice_layout
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rules
from ruleshield.training.callbacks.base import RunCallback
from ruleshield.training.generated_files import record_checksums
from ruleshield.training.run_directory import BACKGROUND_FILE, CONCEPTS_FILE

MAX_LATTICE_NODES = 40
MAX_PLAN_STEPS = 60


class _ExampleEpisode(NamedTuple):
    """The episode that illustrates the agent's plan."""

    caption: str
    steps: list[TrajectoryStep]
    succeeded: bool


class ConceptCallback(RunCallback[AdcAgent]):
    """Exports the discovered concepts, with one episode as the plan."""

    template = "concepts.html"

    def compute_summary(self) -> dict[str, Any]:
        return self._agent.concept_library.count_concepts()

    def prepare_report(self) -> dict[str, Any]:
        episode = self._get_last_training_episode()
        if self._domain.simulated:  # a report must not move a physical robot
            with suppress(DependencyNotInstalled):  # the simulator runs in another process
                episode = self._record_greedy_episode()
        self._write_concept_file(episode.steps)
        self._write_background_file()
        record_checksums(self._output_directory, CONCEPTS_FILE, BACKGROUND_FILE)

        library = self._agent.concept_library
        plan = self._build_plan_rows(episode.steps)
        lattice = dict(islice(library.build_lattice().items(), MAX_LATTICE_NODES))
        return {
            "census": library.count_concepts(),
            "concepts": library.concepts,
            "lattice": compute_lattice_layout(lattice),
            "classes": list(map(format_clause, define_object_classes(library))),
            "plan": plan,
            "shown": episode.caption,
            "succeeded": episode.succeeded,
        }

    def format_summary(self) -> list[str]:
        concept_count = self.compute_summary()["concepts"]
        path = self._output_directory / CONCEPTS_FILE
        return [f"{concept_count} concepts, and the plan, are in {path}."]

    def _record_greedy_episode(self) -> _ExampleEpisode:
        agent = self._agent
        env = LocalPerceptionEnv(self._domain)
        percepts = run_greedy_episode(agent, env, self._trainer.level, self._config.seed)
        steps = []
        previous_scene = None
        for percept in islice(percepts, MAX_PLAN_STEPS):
            action = agent.actions[agent.last_greedy_action] if previous_scene else ""
            situation = agent.knowledge.describe_scene(percept.scene, previous_scene)
            steps.append(TrajectoryStep(action, situation))
            previous_scene = percept.scene
        return _ExampleEpisode("The greedy policy", steps, percept.outcome.succeeded)

    def _get_last_training_episode(self) -> _ExampleEpisode:
        """Return the last finished episode, or else the unfinished one."""
        episodes = self._agent.recent_episodes
        finished_episodes = episodes if self._trainer.percept is None else episodes[:-1]
        candidates = finished_episodes or episodes
        steps = candidates[-1][:MAX_PLAN_STEPS] if candidates else []
        succeeded = bool(finished_episodes) and self._trainer.episodes[-1].succeeded
        return _ExampleEpisode("The last episode of training", steps, succeeded)

    def _write_concept_file(self, steps: list[TrajectoryStep]) -> None:
        program = format_program(self._agent.operators, self._agent.actions, steps)
        write_text(self._output_directory / CONCEPTS_FILE, program)

    def _write_background_file(self) -> None:
        """Write a rule file that defines the discovered object classes and has no rules."""
        language = self._agent.adaptive_shield.rules.language
        class_clauses = define_object_classes(self._agent.concept_library)
        class_predicates = {clause.head.key for clause in class_clauses}
        other_clauses = [
            clause for clause in language.definitions if clause.head.key not in class_predicates
        ]
        extended_language = RuleLanguage(language.vocabulary, [*other_clauses, *class_clauses])
        text = format_rules(RuleSet(extended_language))
        write_text(self._output_directory / BACKGROUND_FILE, text)

    def _build_plan_rows(self, steps: list[TrajectoryStep]) -> list[dict[str, Any]]:
        state_numbers = number_states(self._agent.operators, steps)
        rows = []
        for action, situation in steps:
            state = self._agent.concept_library.get_state(situation)
            labels, edges = strip_attributes(situation)
            relations = [f"{labels[edge.source]} {edge.label}" for edge in edges]
            number = state_numbers[state]
            rows.append({"action": action, "state": state, "number": number, "seen": relations})
        return rows
