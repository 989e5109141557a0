import os
import sys
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers.commands import start_process

import ruleshield
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.ros_env import RosEnv

pytestmark = pytest.mark.slow

CARTPOLE_SPACE = gym.make("CartPole-v1").observation_space
EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


@contextmanager
def start_bridge(domain):
    """Run gym_bridge for ``domain`` in a subprocess. Yield its namespace and the process."""
    namespace = f"bridge_{os.urandom(4).hex()}"
    command = [sys.executable, "-c", "from ruleshield_nodes.nodes.gym_bridge import main; main()"]
    command += ["--ros-args", "-r", f"__ns:=/{namespace}", "-p", f"domain:={domain}"]
    with start_process(command, env={**os.environ, **get_loopback_environment()}) as process:
        yield namespace, process
        process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def cartpole_namespace():
    with start_bridge("CartPole-v1") as (namespace, _):
        yield namespace


def test_ros_env_passes_checker_and_restores_environment(cartpole_namespace):
    original_environment = dict(os.environ)
    with RosEnv(CARTPOLE_SPACE, 2, cartpole_namespace) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(infinity|not having a spec)")
        check_env(env)
    env.close()
    assert os.environ == original_environment


def test_ros_env_episode_equals_local_episode(cartpole_namespace):
    local_env = gym.make("CartPole-v1")
    terminated = False
    with RosEnv(CARTPOLE_SPACE, 2, cartpole_namespace) as remote_env:
        np.testing.assert_equal(remote_env.reset(seed=7)[0], local_env.reset(seed=7)[0])
        while not terminated:
            *transition, info = remote_env.step(np.int64(1))
            np.testing.assert_equal(transition, list(local_env.step(1)[:4]))
            terminated = transition[2]
            assert info == {"cost": float(terminated), "is_success": False}


def test_ros_env_rejects_invalid_use(cartpole_namespace):
    with RosEnv(gym.spaces.Box(-1, 1, (3,)), 2, cartpole_namespace) as env:
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)
        with pytest.raises(RuleshieldError, match=r"sent 4 numbers, but .* has 3"):
            env.reset()
    with (
        RosEnv(CARTPOLE_SPACE, 2, cartpole_namespace) as env,
        pytest.raises(RuleshieldError, match="action 2 is not in"),
    ):
        env.reset()
        env.step(2)
    with pytest.raises(RuleshieldError, match="actions must be an integer"):
        RosEnv(CARTPOLE_SPACE, gym.spaces.Box(-1, 1), cartpole_namespace)
    unconnected_env = RosEnv(CARTPOLE_SPACE, 2, f"{cartpole_namespace}_typo", timeout=0.3)
    with (
        unconnected_env,
        pytest.raises(
            RuleshieldError, match=f"/{cartpole_namespace}_typo/observation did not start"
        ),
    ):
        unconnected_env.reset()


def test_shielded_ros_env_learns_and_detects_simulator_exit():
    with start_bridge(EXAMPLES_DIRECTORY / "cliff_walking.py") as (namespace, process):
        make_env = partial(RosEnv, gym.spaces.Discrete(48), 4, namespace)
        cells = {"cell": {f"c{cell}": cell for cell in range(48)}}
        domain = ruleshield.define(
            make_env, measures=cells, failed=lambda reward, terminated, info: info["cost"]
        )
        with ruleshield.Shielded(make_env(), domain) as env:
            env.reset(seed=0)
            assert env.step(1)[4]["failed"]
            assert "unsafe(action_1) :- own(cell, c36)." in env.rules()
            assert env.step(1)[4]["shield_action"] != 1
            process.terminate()
            process.wait()
            with pytest.raises(RuleshieldError, match="has exited"):
                env.step(0)


def test_ros_env_preserves_image_observation():
    name = str(EXAMPLES_DIRECTORY / "lava_crossing.py")
    local_env = ruleshield.find_domain(name).make()
    with (
        start_bridge(name) as (namespace, _),
        RosEnv(local_env.observation_space, 7, namespace) as remote_env,
    ):
        remote_image, local_image = (env.reset(seed=1)[0] for env in (remote_env, local_env))
    np.testing.assert_array_equal(remote_image, local_image, strict=True)
