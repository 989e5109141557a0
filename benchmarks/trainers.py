"""Trainers for the benchmarks that train in their own process."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ruleshield.training.run_config import RunConfig
    from ruleshield.training.trainer import Trainer


def build_config(overrides: Mapping[str, Any]) -> "RunConfig":
    """Return the settings of a run with ``overrides`` applied."""
    from ruleshield.training.run_config import build_run_config

    return build_run_config(overrides)


def build_trainer(config: "RunConfig") -> "Trainer":
    """Return an untrained agent in an environment of this process."""
    from ruleshield.training.agent_factory import build_local_trainer

    return build_local_trainer(config)


def disable_evaluation(trainer: "Trainer") -> None:
    """Skip the periodic evaluations of the current level, which end once it counts as recovered."""
    trainer.metrics.recovered = True


def train_steps(trainer: "Trainer", step_count: int) -> None:
    for _ in range(step_count):
        trainer.step()
