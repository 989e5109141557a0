"""Evaluate an agent's greedy policy, with the shield on and without learning."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ruleshield.agents.base import Agent
from ruleshield.agents.rollout import run_greedy_episode
from ruleshield.envs.perception_env import Level, PerceptionEnv
from ruleshield.scene.percept import Percept


class EpisodeResult(NamedTuple):
    """The result of one evaluation episode.

    Attributes:
        total_reward: The undiscounted return.
        length: The number of steps.
        failure_count: The number of steps that were failures.
        succeeded: The last step reached the goal.
        failed: The last step was a failure.
    """

    total_reward: float
    length: int
    failure_count: int
    succeeded: bool
    failed: bool


def evaluate_policy(
    agent: Agent,
    env: PerceptionEnv,
    level: Level,
    seeds: Iterable[int],
    *,
    max_steps: int | None = None,
    stop_on_repeat: bool = False,
) -> Iterator[EpisodeResult]:
    """Run one greedy episode for each of ``seeds``, and yield its result.

    An episode runs only when its result is requested, so the caller can stop early, and can
    inspect ``env`` at the end of each episode.

    Args:
        agent: The agent to evaluate. It neither explores nor learns.
        env: The environment. It is reset, so it must not be in the middle of a training episode.
        level: The level of every episode.
        seeds: The seed of each episode.
        max_steps: Truncate each episode after this many steps.
        stop_on_repeat: End an episode before the first scene that occurs twice. With a
            deterministic policy and environment, it would loop until the time limit.
    """
    max_percepts = None if max_steps is None else max_steps + 1  # reset() gives one too
    for seed in seeds:
        percepts = run_greedy_episode(agent, env, level, seed)
        if stop_on_repeat:
            percepts = _take_until_repeat(percepts)
        outcomes = [percept.outcome for percept in islice(percepts, max_percepts)]
        yield EpisodeResult(
            total_reward=sum(outcome.reward for outcome in outcomes),
            length=len(outcomes) - 1,
            failure_count=sum(outcome.failed for outcome in outcomes),
            succeeded=outcomes[-1].succeeded,
            failed=outcomes[-1].failed,
        )


def is_reliable(results: Iterable[EpisodeResult], max_misses: int) -> bool:
    """Return whether at most ``max_misses`` of ``results`` miss the goal. Stops at one more."""
    miss_count = 0
    for result in results:
        miss_count += not result.succeeded
        if miss_count > max_misses:
            return False
    return True


def _take_until_repeat(percepts: Iterable[Percept]) -> Iterator[Percept]:
    visited_scenes = set()
    for percept in percepts:
        if percept.scene in visited_scenes:
            return
        visited_scenes.add(percept.scene)
        yield percept
