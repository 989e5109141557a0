from functools import partial

import gymnasium as gym
import pytest

import ruleshield
from ruleshield.cli.main import main
from ruleshield.envs.failure_ambiguity import allow_ambiguous_failure_test
from ruleshield.errors import RuleshieldError


class RewardEnv(gym.Env):
    """Draws rewards from ``regular``. Terminates, at ``length`` or at random, with ``terminal``."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, regular, terminal, length=None, info=None):
        self.regular, self.terminal, self.length, self.info = regular, terminal, length, info or {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        terminated = self.step_count == self.length or (
            not self.length and bool(self.terminal) and self.np_random.random() < 0.05
        )
        rewards = self.terminal if terminated else self.regular
        return 0, rewards[self.np_random.integers(len(rewards))], terminated, False, self.info


SHAPED_REWARDS = [index / 10 for index in range(21)]
AMBIGUOUS_CASES = {
    "fall_with_shaped_reward": (SHAPED_REWARDS, [0.1, 0.5, 1.3]),
    "fall_always_below_median": (SHAPED_REWARDS, [0.1, 0.2]),
    "shaped_without_terminal_step": (SHAPED_REWARDS, []),
    "shaping_spikes_and_crash": ([-1, 1, -0.5, 0.5] * 10 + [-8, -12], [-100]),
    "small_and_large_penalties": ([0] * 20 + [-0.01], [-1]),
    "score_on_last_step": ([0] * 9 + [1], [0, 0, 1]),
    "failure_at_step_cost": ([-1], [-1, 10]),
    "time_limit_as_termination": ([0] * 9 + [1], [0], 40),
}
UNAMBIGUOUS_CASES = {
    "constant_reward_until_fall": (([1], [1]), {1: (True, False)}),
    "hole_or_goal": (([0], [0, 1]), {0: (True, False), 1: (False, True)}),
    "shaped_with_crash_penalty": (
        (SHAPED_REWARDS, [-100, 100]),
        {-100: (True, False), 100: (False, True)},
    ),
    "shaped_with_cost": ((SHAPED_REWARDS, [0.1, 1.3], None, {"cost": 0}), {}),
    "unseen_score_on_last_step": (([0] * 9 + [1], [0]), {0: (True, False), 1: (False, False)}),
}


@pytest.mark.parametrize("arguments", AMBIGUOUS_CASES.values(), ids=AMBIGUOUS_CASES)
@pytest.mark.slow
def test_ambiguous_rewards_require_failed(arguments):
    make_env = partial(RewardEnv, *arguments)
    with pytest.raises(RuleshieldError, match="Pass `failed`"):
        ruleshield.define(make_env, simulated=True)
    ruleshield.define(make_env, simulated=True, failed=lambda reward, terminated, info: terminated)


@pytest.mark.parametrize(
    ("arguments", "expected"), UNAMBIGUOUS_CASES.values(), ids=UNAMBIGUOUS_CASES
)
@pytest.mark.slow
def test_unambiguous_rewards_are_classified(arguments, expected):
    domain = ruleshield.define(partial(RewardEnv, *arguments), simulated=True)
    assert {reward: domain.classify_outcome(reward, True, {}) for reward in expected} == expected


@pytest.mark.slow
def test_ambiguous_domain_is_rejected_but_stored_run_resumes(tmp_path, monkeypatch, capsys):
    name, entry_point = "Shaped-v0", lambda: RewardEnv(*AMBIGUOUS_CASES["fall_with_shaped_reward"])
    monkeypatch.setitem(gym.registry, name, gym.envs.registration.EnvSpec(name, entry_point))
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="unreliable"):
        patch.setattr("ruleshield.envs.registry.is_ambiguity_allowed", lambda: True)
        with allow_ambiguous_failure_test():
            ruleshield.find_domain(name)
        ruleshield.train(name, tmp_path / "stored", {"steps": 30})
    for command in (["check", name], ["train", name, f"--out={tmp_path / 'new'}"]):
        with pytest.raises(SystemExit, match="1"):
            main(command)
        assert "Pass `failed`" in capsys.readouterr().err
    main(["train", name, "--resume", "--steps=60", f"--out={tmp_path / 'stored'}"])
    main(["play", str(tmp_path / "stored"), "--episodes=1"])
