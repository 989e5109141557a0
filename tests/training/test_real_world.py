"""A domain that is not simulated may be a physical robot, which only training may move."""

import gc
from dataclasses import replace

import gymnasium as gym
import pytest

from ruleshield import define
from ruleshield.envs.checker import check_domain
from ruleshield.envs.registry import find_domain, get_domain_name
from ruleshield.training.run import run_training
from ruleshield.training.run_directory import OutputSettings


class CallRecorder(gym.Wrapper):
    def __init__(self, calls):
        super().__init__(find_domain("frozenlake").make("", 0))
        self.calls = calls

    def reset(self, **options):
        self.calls.append(("reset", id(self)))
        return super().reset(**options)

    def step(self, action):
        self.calls.append(("step", id(self)))
        return super().step(action)

    def close(self):
        self.calls.append(("close", id(self)))


def test_define_and_check_close_each_environment_once():
    calls_by_env = []

    def make_env():
        calls_by_env.append([])
        return CallRecorder(calls_by_env[-1])

    check_domain(
        define(make_env, detect=lambda _: [], classes=["hole"], simulated=True), step_count=20
    )
    gc.collect()
    assert [[event for event, _ in calls].count("close") for calls in calls_by_env] == [1, 1, 1, 1]
    assert all(calls[-1][0] == "close" for calls in calls_by_env)


@pytest.mark.parametrize("agent", ["rdq", "adc", "ltn-learned"])
@pytest.mark.slow
def test_interrupted_run_only_closes_its_single_env(tmp_path, agent):
    calls = []
    robot = replace(find_domain("frozenlake"), make=lambda *_: CallRecorder(calls), simulated=False)

    def is_interrupted():
        if len(calls) > 100:
            calls.append(("stop", None))
        return len(calls) > 100

    overrides = {"domain": get_domain_name(robot), "agent": agent}
    run_training(OutputSettings(str(tmp_path)), overrides, interrupted=is_interrupted)
    gc.collect()
    (training_env,) = {env for event, env in calls if event in ("reset", "step")}
    assert calls[calls.index(("stop", None)) + 1 :] == [("close", training_env)]
    assert (tmp_path / "report.html").exists()
