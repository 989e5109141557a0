"""Greedy rollouts of an agent, for evaluation and for videos."""

import random
from collections.abc import Iterator

from ruleshield.agents.base import Agent
from ruleshield.envs.perception_env import Level, PerceptionEnv
from ruleshield.scene.percept import Percept

#: Truncates the episodes of an environment that has no time limit.
MAX_EPISODE_STEPS = 10_000


def run_greedy_episode(
    agent: Agent, env: PerceptionEnv, level: Level, seed: int
) -> Iterator[Percept]:
    """Yield each percept of one episode, starting with the result of ``env.reset``.

    Args:
        agent: The agent. It neither explores nor learns.
        env: The environment.
        level: The level to reset ``env`` to.
        seed: The seed for ``env`` and for the agent's random choices.
    """
    rng = random.Random(seed)
    percept = env.reset(level, seed)
    yield percept
    for _ in range(MAX_EPISODE_STEPS):
        percept = env.step(agent.select_greedy_action(percept, rng))
        yield percept
        if percept.outcome.terminated or percept.outcome.truncated:
            return
