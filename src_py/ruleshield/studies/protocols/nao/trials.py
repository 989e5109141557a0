"""The jobs of the Nao study. They use the room's true layout for scoring; the agents do not."""

import time
from dataclasses import replace
from typing import Any, cast

from ruleshield.agents.adc.agent import AdcAgent
from ruleshield.envs.nao.room import generate_room
from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import find_domain
from ruleshield.studies.jobs import JobOutput
from ruleshield.studies.protocols.nao.push_prediction import evaluate_push_predictions
from ruleshield.studies.results import Row
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.evaluation import evaluate_policy
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer

#: An ablation of ``adc`` that has its planner but no concepts.
NO_CONCEPTS_CONDITION = "adc-no-concepts"
TRANSFER_NOVELTIES = ("new-layout", "unmarked-layout")
MAX_EPISODES = 200
REQUIRED_STREAK = 3  # consecutive evaluations


def run_trial(condition: str, config: RunConfig) -> JobOutput:
    """Train in the paper's room, and for ``adc`` also run the transfer tests.

    The result is a list of rows, of which the first is for the paper's room.
    """
    trainer = _build_trainer(config)
    row = {"agent": condition, **train_until_converged(trainer, Level()), "level": config.seed}
    agent, trained_state = trainer.agent, trainer.state_dict()
    if isinstance(agent, AdcAgent):
        states = {agent.get_abstract_state(situation) for situation in agent.operators.situations}
        row |= {"states": len(states), **agent.concept_library.count_concepts()}
    rows = [row]
    if condition == "adc":
        row |= evaluate_push_predictions(cast(AdcAgent, agent), config.seed)
        for novelty in TRANSFER_NOVELTIES:
            trainer.load_state_dict(trained_state)
            rows += _run_transfer_tests(trainer, trained_state, config, Level(novelty, config.seed))
    return JobOutput(rows)


def train_until_converged(trainer: Trainer, level: Level) -> Row:
    """Train on ``level``, with a greedy evaluation before each episode, and return the metrics.

    ``episodes_to_recover`` differs from that of the other protocols. It is the number of training
    episodes before the first of ``REQUIRED_STREAK`` consecutive evaluations that take a shortest
    route. ``episodes_to_solve`` is the same for routes of any length. Both are at most
    ``MAX_EPISODES``. ``failures`` and the CPU time ``seconds`` cover the whole call.
    """
    start_time, first_episode = time.process_time(), len(trainer.episodes)
    trainer.set_level(level)
    shortest_length = len(generate_room(*level).routes[None])
    solved, optimal = _StreakDetector(), _StreakDetector()
    for episode_count in range(MAX_EPISODES + REQUIRED_STREAK):
        max_steps = shortest_length if solved.is_complete else None  # then only optimality matters
        [result] = evaluate_policy(
            trainer.agent, trainer.env, level, [episode_count], max_steps=max_steps
        )
        solved.update(result.succeeded, episode_count)
        optimal.update(result.succeeded and result.length == shortest_length, episode_count)
        if optimal.is_complete:
            break
        while trainer.step() is None:
            pass
    return {
        "novelty": level.novelty,
        "level": level.number,
        "recovered": optimal.is_complete,
        "episodes_to_recover": optimal.start_episode,
        "episodes_to_solve": solved.start_episode,
        "failures": sum(episode.failures for episode in trainer.episodes[first_episode:]),
        "seconds": time.process_time() - start_time,
    }


class _StreakDetector:
    """Finds the first streak of ``REQUIRED_STREAK`` passed evaluations.

    Attributes:
        start_episode: The episode count at its start, or ``MAX_EPISODES`` until it is complete.
    """

    def __init__(self) -> None:
        self.is_complete = False
        self.start_episode = MAX_EPISODES
        self._length = 0

    def update(self, has_passed: bool, episode_count: int) -> None:
        self._length = self._length + 1 if has_passed else 0
        if self._length == REQUIRED_STREAK and not self.is_complete:
            self.is_complete = True
            self.start_episode = episode_count + 1 - REQUIRED_STREAK


def _run_transfer_tests(
    trainer: Trainer, trained_state: dict[str, Any], config: RunConfig, level: Level
) -> list[Row]:
    """Compare the trained agent, one with only its concepts, and an untrained one on ``level``."""
    full_transfer = train_until_converged(trainer, level)
    concept_transfer = train_until_converged(_build_concept_trainer(config, trained_state), level)
    no_transfer = train_until_converged(_build_trainer(config), level)
    return [
        {"agent": "adc", **full_transfer},
        {"agent": "adc-concepts", **concept_transfer},
        {"agent": "adc-afresh", **no_transfer},
    ]


def _build_concept_trainer(config: RunConfig, trained_state: dict[str, Any]) -> Trainer:
    """Return a new agent with the trained concepts and operators, but no route, values or rules."""
    trainer = _build_trainer(config)
    transferred = {key: trained_state["agent"][key] for key in ("concepts", "operators")}
    trainer.agent.load_state_dict({**trainer.agent.state_dict(), **transferred})
    return trainer


def _build_trainer(config: RunConfig) -> Trainer:
    return build_local_trainer(config, replace(find_domain("nao"), random=False))
