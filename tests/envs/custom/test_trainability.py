"""Every domain that ``ruleshield check`` accepts must train."""

import pytest

from ruleshield.cli.main import main
from ruleshield.envs.perception_env import DomainSimulator, Level
from ruleshield.envs.registry import find_domain
from ruleshield.training.run import open_run

DOMAIN_FILE = """\
import gymnasium as gym
import numpy as np
import ruleshield

class BaseEnv(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)
    render_mode = "rgb_array"
    def set_seed(self, seed): pass
    def get_limit(self): return 10
    def render(self): return np.zeros((8, 8, 3), np.uint8)
    def reset(self, *, seed=None, options=None):
        self.set_seed(seed)
        super().reset(seed=seed)
        self.last_seed, self.step_count = seed, 0
        return np.zeros(2, np.float32), {{}}
    def step(self, action):
        self.step_count += 1
        observation = self.np_random.random(2, np.float32)
        return observation, 1.0, self.step_count >= self.get_limit(), False, {{}}

class Env(BaseEnv):
    {method}

domain = ruleshield.define(Env, failed=lambda r, terminated, i: terminated, simulated=True, {extra})
"""


def write_domain(directory, method="pass", extra=""):
    path = directory / "custom.py"
    path.write_text(DOMAIN_FILE.format(method=method, extra=extra))
    return str(path)


@pytest.mark.filterwarnings("ignore:cannot record a video")
@pytest.mark.parametrize(
    "method",
    [
        "def set_seed(self, seed): np.random.RandomState(seed)",
        "def set_seed(self, seed): np.int32(seed)",
        "def render(self): return np.full((8, 8, 3), 0.5)",
        "def render(self): raise NotImplementedError",
        "def render(self): return None",
        "metadata = {'render_fps': None}",
    ],
)
@pytest.mark.slow
def test_accepted_domain_trains_and_resumes(tmp_path, method):
    path, output_option = write_domain(tmp_path, method), f"--out={tmp_path / 'run'}"
    main(["check", path, "--steps=50"])
    main(["train", path, "--steps=25", output_option])
    main(["train", path, "--steps=50", "--resume", output_option])
    main(["play", str(tmp_path / "run"), "--domain", path, "--seed=1000000000", "--episodes=1"])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("encode=lambda _: np.zeros((7, 7, 3), np.uint8)", "channels-first image"),
        ("tuning={'learner.frames': 4}", "learner.frames"),
    ],
)
@pytest.mark.slow
def test_check_rejects_untrainable_domain(tmp_path, capsys, extra, message):
    with pytest.raises(SystemExit, match="1"):
        main(["check", write_domain(tmp_path, extra=extra), "--steps=50"])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "expected_seed"),
    [("pass", 2**55 + 5), ("def set_seed(self, seed): np.random.RandomState(seed)", 5)],
)
def test_seed_is_reduced_only_if_rejected(tmp_path, method, expected_seed):
    simulator = DomainSimulator(find_domain(write_domain(tmp_path, method)))
    simulator.reset(Level(), 2**55 + 5)
    assert simulator.env.last_seed == expected_seed


@pytest.mark.slow
def test_resume_truncates_episode_that_ends_during_replay(tmp_path):
    main(["train", write_domain(tmp_path), "--steps=8", f"--out={tmp_path / 'run'}"])
    run = open_run(tmp_path / "run", write_domain(tmp_path, "def get_limit(self): return 3"))
    assert run.trainer.percept is None and run.trainer.episodes[-1].truncated
