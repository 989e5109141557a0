"""The jobs of the LTN studies. A trial is a sequence of phases, separated by level changes."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ruleshield.agents.ltn.agent import LtnAgent
from ruleshield.agents.ltn.theory import get_theory
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.studies.jobs import JobOutput
from ruleshield.training.agent_factory import build_agent
from ruleshield.training.ltn_agent_factory import get_level_axioms
from ruleshield.training.ltn_evaluation import compute_normalised_reward
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer

EPOCHS_PER_PHASE = 4  # the reward is evaluated before the first epoch, and after each
ADAPTATION_EPISODES = 10
AXIOM_TEST_BOARDS = 10

#: The recovery metrics of a phase, its adaptation metrics, and a ``curve`` of (step, reward).
Phase = dict[str, Any]


def run_first_phase(config: RunConfig, evaluation_episodes: int) -> JobOutput:
    """Train on the base level. The result does not depend on ``priors.reset_epsilon``."""
    trial = _LtnTrial(config, evaluation_episodes)
    phase = trial.run_phase(config.base_steps)
    # The level change clears the replay buffer, which keeps the stored state small.
    trial.trainer.set_level(Level(config.novelty, 1))
    return JobOutput(phase, trial.trainer.state_dict())


def run_later_phases(
    config: RunConfig, novelties: Sequence[str], evaluation_episodes: int, state: dict[str, Any]
) -> JobOutput:
    """Continue from the first phase's ``state``, with one phase for each of ``novelties``."""
    trial = _LtnTrial(config, evaluation_episodes)
    trial.trainer.load_state_dict(state)
    phases = []
    for number, novelty in enumerate(novelties, start=1):
        trial.trainer.set_level(Level(novelty, number))
        phases.append(trial.run_phase(config.steps))
    return JobOutput(phases)


class _LtnTrial:
    def __init__(self, config: RunConfig, evaluation_episodes: int) -> None:
        self._config = config
        self._evaluation_episodes = evaluation_episodes
        self._domain = find_domain(config.domain)
        env = LocalPerceptionEnv(self._domain)
        self._agent = cast(LtnAgent, build_agent(config, self._domain, env))
        self.trainer = Trainer(self._agent, env, config.seed, is_random=True, stop_on_repeat=True)

    def run_phase(self, step_count: int) -> Phase:
        """Train on the current level.

        Adaptation is measured after ``ADAPTATION_EPISODES``, or at the end of a shorter phase.
        """
        trainer, progress = self.trainer, self._agent.progress
        start_step, curve, adaptation = progress.steps, [], None
        for epoch in range(EPOCHS_PER_PHASE + 1):
            end_step = start_step + step_count * epoch // EPOCHS_PER_PHASE
            while progress.steps < end_step:
                finished_episode = trainer.step()
                if finished_episode and trainer.metrics.episodes == ADAPTATION_EPISODES:
                    adaptation = self._measure_adaptation()
            curve.append((progress.steps, self._measure_reward()))
        adaptation = adaptation or self._measure_adaptation()
        return {**trainer.metrics.to_dict(), **adaptation, "curve": curve}

    def _measure_reward(self) -> float:
        seed = self._config.seed << 32 | self._agent.progress.steps
        level = self.trainer.level
        return compute_normalised_reward(self._agent, level, seed, self._evaluation_episodes)

    def _measure_adaptation(self) -> dict[str, Any]:
        return {
            "reward_after_10_episodes": self._measure_reward(),
            "true_axioms": self._has_true_axioms(),
        }

    def _has_true_axioms(self) -> bool:
        """Return whether the agent's theory gives the level's true maps on sampled boards."""
        agent, priors = self._agent, self._config.priors
        if not priors.has_facts:
            return False
        true_axioms = get_level_axioms(self._domain, self.trainer.level)
        true_theory = get_theory(true_axioms, agent.grid, priors.map_predicates)
        for type_maps in agent.grid.sample_type_maps(np.random.default_rng(0), AXIOM_TEST_BOARDS):
            true_maps = true_theory.compute_maps(type_maps).round()
            if (agent.theory.compute_maps(type_maps).round() != true_maps).any():
                return False
        return True
