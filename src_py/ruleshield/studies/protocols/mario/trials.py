"""The jobs of the Mario study. A trial is split into segments, so that it can be resumed."""

from typing import Any, NamedTuple

from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.rules.serialization import format_rule_listing
from ruleshield.studies.jobs import JobOutput
from ruleshield.training.evaluation import evaluate_policy
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer

BASE_LEVEL = "1-1"
FINAL_EPISODE_COUNT = 20  # greedy episodes after training on the base level

_FIRST_FINAL_SEED = 1 << 60  # above every seed of a training episode


class MarioTrial(NamedTuple):
    """One agent with one seed, on the level ``novelty``, or on 1-1 if that is empty."""

    config: RunConfig
    novelty: str = ""

    @property
    def max_steps(self) -> int:
        return self.config.steps if self.novelty else self.config.base_steps

    @property
    def start_step(self) -> int:
        """The agent's step count when the trial starts."""
        return self.config.base_steps if self.novelty else 0


def train_segment(
    trial: MarioTrial, end_step: int, state: dict[str, Any] | None = None
) -> JobOutput:
    """Continue ``trial`` from ``state`` up to ``end_step``, counted from the trial's start.

    A transfer level ends at its first success. The result of each later segment is None.
    """
    from ruleshield.training.agent_factory import build_local_trainer  # only workers import numba

    if state and state.get("is_over"):
        return JobOutput(None, state)
    trainer = build_local_trainer(trial.config)
    if state:
        trainer.load_state_dict(state)
    if trainer.level.novelty != trial.novelty:
        trainer.set_level(Level(trial.novelty, trial.config.seed))
    has_transferred = False
    while trainer.agent.progress.steps < trial.start_step + end_step and not has_transferred:
        episode = trainer.step()
        has_transferred = bool(trial.novelty and episode and episode.succeeded)
    is_complete = has_transferred or end_step == trial.max_steps
    result = _build_result(trial, trainer, is_complete)
    if is_complete and trial.novelty:  # no later job needs the agent
        return JobOutput(result, {"is_over": True})
    return JobOutput(result, trainer.state_dict())


def _build_result(trial: MarioTrial, trainer: Trainer, is_complete: bool) -> dict[str, Any]:
    episodes = [episode for episode in trainer.episodes if episode.novelty == trial.novelty]
    rules = trainer.agent.adaptive_shield.rules
    completes_base_level = is_complete and not trial.novelty
    row = {
        "agent": trial.config.agent,
        "novelty": trial.novelty,
        "seed": trial.config.seed,
        "steps": trainer.agent.progress.steps - trial.start_step,
        "is_complete": is_complete,
        **trainer.metrics.to_dict(),
        "total_failures": sum(episode.failures for episode in episodes),
        "rules": len(rules.rules),
        "finish_rate": _measure_finish_rate(trial, trainer) if completes_base_level else None,
    }
    curve = [
        (episode.step - trial.start_step, episode.failures, episode.succeeded)
        for episode in episodes
    ]
    return {"row": row, "episodes": curve, "rules": format_rule_listing(rules)}


def _measure_finish_rate(trial: MarioTrial, trainer: Trainer) -> float:
    # The trainer's environment may be in the middle of an episode, so it cannot be reset.
    env = LocalPerceptionEnv(find_domain(trial.config.domain, trial.config.env))
    seeds = range(_FIRST_FINAL_SEED, _FIRST_FINAL_SEED + FINAL_EPISODE_COUNT)
    results = evaluate_policy(trainer.agent, env, Level(), seeds)
    return sum(result.succeeded for result in results) / FINAL_EPISODE_COUNT
