"""The evaluation loop, with a scripted environment."""

from types import SimpleNamespace

import numpy as np
import pytest

from ruleshield.envs.perception_env import Level
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.training.evaluation import EpisodeResult, evaluate_policy, is_reliable

AGENT = SimpleNamespace(select_greedy_action=lambda percept, rng: 0)


class ScriptedEnv:
    """Visits x = 0, 1, 2, 1, 3. The step to 2 is a failure, and the step to 3 reaches the goal."""

    def __init__(self):
        self.seeds = []

    def reset(self, level, seed):
        self.seeds.append(seed)
        self._positions = iter([1, 2, 1, 3])
        return Percept(Scene((), x=0), np.zeros(1), Outcome())

    def step(self, action):
        x = next(self._positions)
        outcome = Outcome(reward=0.5, terminated=x == 3, failed=x == 2, succeeded=x == 3)
        return Percept(Scene((), x=x), np.zeros(1), outcome)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, EpisodeResult(2.0, 4, 1, succeeded=True, failed=False)),
        ({"max_steps": 3}, EpisodeResult(1.5, 3, 1, succeeded=False, failed=False)),
        ({"stop_on_repeat": True}, EpisodeResult(1.0, 2, 1, succeeded=False, failed=True)),
    ],
)
def test_evaluate_policy_ends_episode(options, expected):
    assert list(evaluate_policy(AGENT, ScriptedEnv(), Level(), [0], **options)) == [expected]


def test_is_reliable_stops_at_first_excess_miss():
    env = ScriptedEnv()
    assert not is_reliable(evaluate_policy(AGENT, env, Level(), range(9), max_steps=1), 1)
    assert env.seeds == [0, 1]
