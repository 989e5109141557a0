"""``ruleshield play``: run greedy episodes with a trained agent."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ruleshield.cli.options import add_setting_options, get_overrides
from ruleshield.config import apply_overrides, declare_setting
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import make_directory, write_bytes

if TYPE_CHECKING:
    from ruleshield.training.evaluation import EpisodeResult

_MAX_GIF_STEPS = 1000
_EPISODE_SEED_STRIDE = 1_000_000  # between the first episodes of consecutive values of --seed


@dataclass(frozen=True)
class PlaySettings:
    """The options of ``ruleshield play``."""

    novelty: str = declare_setting(
        "", "The kind of level, or 'base'. Default: the run's last level."
    )
    seed: int = declare_setting(
        0, "Seeds the episodes, and selects the level of a novelty.", low=0, high=1e9
    )
    episodes: int = declare_setting(10, "The number of episodes.", low=1)
    domain: str = declare_setting("", "The run's domain file, if it has one. This executes it.")
    gif: str = declare_setting("", "Write the first episode to this file.")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument("run_directory", type=Path, metavar="DIR", help="a run directory")
    add_setting_options(parser, PlaySettings())


def run_command(arguments: argparse.Namespace) -> None:
    """Play the agent in ``arguments.run_directory``, and print each episode's result."""
    settings = apply_overrides(PlaySettings(), get_overrides(arguments, PlaySettings()))

    # These are slow to import, so the options are validated first.
    from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
    from ruleshield.reporting.video import record_episode_gif
    from ruleshield.training.evaluation import evaluate_policy
    from ruleshield.training.run import open_run

    stored_run = open_run(arguments.run_directory, settings.domain)
    agent, domain, level = stored_run.agent, stored_run.domain, stored_run.trainer.level
    if settings.novelty:
        level = Level() if settings.novelty == "base" else Level(settings.novelty, settings.seed)
        domain.check_novelty(level.novelty)
        agent.on_level_change(*level)

    env = LocalPerceptionEnv(domain)
    first_seed = settings.seed * _EPISODE_SEED_STRIDE
    goal_count = failure_count = 0
    seeds = range(first_seed, first_seed + settings.episodes)
    for number, result in enumerate(evaluate_policy(agent, env, level, seeds), start=1):
        print(f"episode {number}: {_format_episode(result)}")
        goal_count += result.succeeded
        failure_count += result.failure_count
    print(
        f"{goal_count} of {settings.episodes} episodes reached the goal; {failure_count} failures"
    )

    if settings.gif:
        gif = record_episode_gif(agent, domain, level, first_seed, _MAX_GIF_STEPS)
        if gif is None:
            raise RuleshieldError(f"{domain.name} cannot render images")
        gif_path = Path(settings.gif)
        make_directory(gif_path.parent)
        write_bytes(gif_path, gif)


def _format_episode(result: "EpisodeResult") -> str:
    if result.succeeded:
        ending = "the goal"
    elif result.failed:
        ending = "a failure"
    else:
        ending = "no goal"
    return f"{ending} after {result.length} steps, return {result.total_reward:g}"
