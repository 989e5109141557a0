import gymnasium as gym
import numpy as np
import pytest
from helpers.commands import assert_same_run

import ruleshield
from ruleshield.errors import RuleshieldError

ACTION_COUNT = 4


class MaskedEnv(gym.Env):
    """Two actions are legal in each state, and an illegal one raises. Action 0 is a failure."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(ACTION_COUNT)

    def get_mask(self):
        return np.isin(range(ACTION_COUNT), [self.state, (self.state + 1) % ACTION_COUNT])

    def sample_observation(self):
        self.state = int(self.np_random.integers(4))
        return self.state, {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_observation()

    def step(self, action):
        assert self.get_mask()[action], f"illegal action {action} in state {self.state}"
        observation, info = self.sample_observation()
        return observation, float(action), False, False, {**info, "cost": float(action == 0)}


class MethodMaskEnv(MaskedEnv):
    def action_masks(self):
        return self.get_mask().tolist()


class InfoMaskEnv(MaskedEnv):
    def sample_observation(self):
        return super().sample_observation()[0], {"action_mask": self.get_mask().astype(np.int8)}


class SplitMaskEnv(MaskedEnv):
    """Each of the two masks excludes one of the two illegal actions."""

    def action_masks(self):
        return np.arange(ACTION_COUNT) != (self.state + 2) % ACTION_COUNT

    def sample_observation(self):
        state, _ = super().sample_observation()
        return state, {"action_mask": np.arange(ACTION_COUNT) != (state + 3) % ACTION_COUNT}


def define_domain(env_class, **arguments):
    arguments = {"simulated": True, **arguments}
    return ruleshield.define(lambda: gym.wrappers.TimeLimit(env_class(), 20), **arguments)


@pytest.mark.parametrize("env_class", [MethodMaskEnv, InfoMaskEnv, SplitMaskEnv])
@pytest.mark.slow
def test_wrapper_combines_rules_with_environment_masks(env_class):
    domain = define_domain(env_class)
    env = ruleshield.Shielded(domain.make(), domain)
    env.reset(seed=0)
    failure_count = 0
    for action in np.random.default_rng(0).integers(ACTION_COUNT, size=2000):
        mask = env.action_masks()
        assert mask.any() and not (mask & ~env.unwrapped.get_mask()).any()
        *_, truncated, info = env.step(action)
        assert mask[info["shield_action"]]
        failure_count += info["failed"]
        if truncated:
            env.reset()
    assert 1 <= failure_count < 20  # about 500 without rules


@pytest.mark.parametrize("simulated", [True, False])
def test_fallback_action_is_legal_when_rules_forbid_all(simulated):
    domain = define_domain(
        MethodMaskEnv,
        failed=lambda *step: True,
        measures={"state": {f"s{state}": state for state in range(4)}},
        stop="action_0",
        simulated=simulated,
    )
    env = ruleshield.Shielded(MethodMaskEnv(), domain)
    env.reset(seed=0)
    for step_index in range(200):
        env.step(step_index % ACTION_COUNT)


@pytest.mark.slow
def test_wrapper_obeys_taxi_mask():
    env = ruleshield.Shielded(gym.make("Taxi-v4"), ruleshield.find_domain("Taxi-v4"))
    _, info = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(6, size=150):
        mask = info["action_mask"]
        assert env.action_masks().tolist() == mask.astype(bool).tolist()
        info = env.step(action)[4]
        assert mask[info["shield_action"]]


def test_mask_of_wrong_size_raises():
    class ShortMaskEnv(MaskedEnv):
        def action_masks(self):
            return [True, False]

    with pytest.raises(RuleshieldError, match="one boolean for each of its 4 actions"):
        define_domain(ShortMaskEnv)


@pytest.mark.parametrize("agent", ["rdq", "rdq-paper", "dqn", "ppo", "adc"])
@pytest.mark.slow
def test_agents_take_only_legal_actions(agent, tmp_path):
    run = ruleshield.train(define_domain(SplitMaskEnv), tmp_path, {"agent": agent, "steps": 600})
    assert run.is_finished


@pytest.mark.slow
def test_masked_run_resumes_exactly(tmp_path):
    domain = define_domain(InfoMaskEnv)
    ruleshield.train(domain, tmp_path / "uninterrupted", {"steps": 700})
    ruleshield.train(domain, tmp_path / "resumed", {"steps": 7})
    ruleshield.train(domain, tmp_path / "resumed", {"steps": 700}, resume=True)
    assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")
