"""The jobs of a novelty study. They run on workers, which may not have the user's files."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import register_domain_source
from ruleshield.studies.jobs import JobOutput
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer

BASE_EPISODES_SHOWN = 20  # the curves start with this many episodes of the base level
MAX_PRETRAINING_FACTOR = 5  # times base_steps, for an agent that has not solved the base level
EVALUATIONS_PER_BASE_STEPS = 10  # during that extension


class TrialSpec(NamedTuple):
    """One agent in one domain, with one seed.

    Attributes:
        domain: The domain's label in the outputs.
        agent: The agent's label in the outputs.
        config: The settings of the run.
        domain_source: The text of the domain's file, or empty for a built-in domain.
    """

    domain: str
    agent: str
    config: RunConfig
    domain_source: str


def pretrain_agent(spec: TrialSpec) -> JobOutput:
    """Train on the base level. Every level of the study starts from the returned state."""
    trainer = _build_trainer(spec)
    is_solved = pretrain_until_solved(trainer, spec.config.base_steps)
    recent_episodes = [list(episode) for episode in trainer.episodes[-BASE_EPISODES_SHOWN:]]
    state = {**trainer.state_dict(), "episodes": recent_episodes}
    return JobOutput({"mastered": is_solved, "steps": trainer.agent.progress.steps}, state)


def pretrain_until_solved(trainer: Trainer, base_steps: int) -> bool:
    """Train for at least ``base_steps``, and return whether an evaluation has passed.

    Training continues until one does, for at most ``MAX_PRETRAINING_FACTOR * base_steps``. It
    always stops at the end of an episode.
    """
    last_index = MAX_PRETRAINING_FACTOR * EVALUATIONS_PER_BASE_STEPS
    for index in range(EVALUATIONS_PER_BASE_STEPS, last_index + 1):
        end_step = base_steps * index // EVALUATIONS_PER_BASE_STEPS
        while trainer.agent.progress.steps < end_step or trainer.percept is not None:
            trainer.step()
        if trainer.evaluate():
            return True
    return False


def run_level(
    spec: TrialSpec, level: Level, min_episodes: int, pretrained_state: dict[str, Any]
) -> JobOutput:
    """Train on ``level`` until the recovery metrics are final, and for ``min_episodes``."""
    trainer = _get_cached_trainer(spec)
    trainer.load_state_dict(pretrained_state)
    trainer.set_level(level)
    while trainer.metrics.is_counting or trainer.metrics.episodes < min_episodes:
        trainer.step()
    return _build_output(spec, level, trainer, len(pretrained_state["episodes"]))


def run_from_scratch(spec: TrialSpec, seed: int) -> JobOutput:
    """Train a new agent for ``spec.config.steps``. Its ``seed`` is reported as the level."""
    trainer = _build_trainer(spec._replace(config=replace(spec.config, seed=seed)))
    while trainer.agent.progress.steps < spec.config.steps:
        trainer.step()
    return _build_output(spec, Level(number=seed), trainer, base_episode_count=0)


def _build_trainer(spec: TrialSpec) -> Trainer:
    from ruleshield.training.agent_factory import build_local_trainer  # only workers import numba

    register_domain_source(spec.config.domain, spec.domain_source)
    return build_local_trainer(spec.config)


_get_cached_trainer = lru_cache(maxsize=1)(_build_trainer)


def _build_output(
    spec: TrialSpec, level: Level, trainer: Trainer, base_episode_count: int
) -> JobOutput:
    """Episodes of the base level get negative numbers."""
    row = {
        "domain": spec.domain,
        "agent": spec.agent,
        "novelty": level.novelty,
        "seed": spec.config.seed,
        "level": level.number,
        **trainer.metrics.to_dict(),
    }
    episodes = [
        (number, episode.length, episode.reward, episode.failures, episode.succeeded)
        for number, episode in enumerate(trainer.episodes, start=-base_episode_count)
    ]
    return JobOutput({"row": row, "episodes": episodes})
