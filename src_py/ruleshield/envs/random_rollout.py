"""A reproducible rollout of the uniform random policy."""

import random
from collections.abc import Iterator
from itertools import count
from typing import Any

from ruleshield.envs.perception_env import DomainSimulator, Level
from ruleshield.scene.percept import Outcome


def run_random_rollout(
    simulator: DomainSimulator, level: Level = Level()
) -> Iterator[tuple[int | None, Any, Outcome]]:
    """Take random legal actions on ``level`` of ``simulator``, with episode seeds 0, 1, 2, ...

    Yields:
        ``(action, observation, outcome)``, indefinitely. ``action`` is None for a reset.
    """
    rng = random.Random(0)
    for seed in count():
        observation, outcome = simulator.reset(level, seed)
        yield None, observation, outcome
        while not (outcome.terminated or outcome.truncated):
            actions = range(simulator.env.action_space.n)  # type: ignore[attr-defined]
            illegal_mask = outcome.illegal_actions
            legal_actions = [action for action in actions if not (illegal_mask >> action) & 1]
            action = rng.choice(legal_actions)
            observation, outcome = simulator.step(action)
            yield action, observation, outcome
