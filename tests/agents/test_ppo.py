"""The PPO baseline in ruleshield's training loop."""

import numpy as np
import pytest

from ruleshield.training import checkpoint
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run_config import build_run_config

pytestmark = pytest.mark.slow

SMALL_RUN = {"domain": "frozenlake", "agent": "ppo", "env.size": 4, "ppo.rollout": 128}


def train_ppo(steps, trainer=None, **overrides):
    trainer = trainer or build_local_trainer(build_run_config({**SMALL_RUN, **overrides}))
    for _ in range(steps):
        trainer.step()
    return trainer


def test_ppo_learns_small_frozenlake():
    episodes = train_ppo(4000, **{"ppo.learning_rate": 3e-3, "ppo.epochs": 4}).episodes
    assert sum(episode.succeeded for episode in episodes[:50]) < 10
    assert sum(episode.succeeded for episode in episodes[-50:]) > 35


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rollout", [16, 65])
def test_ppo_accepts_partial_minibatch(rollout):
    before, after = (
        train_ppo(step_count, **{"ppo.rollout": rollout}).agent.state_dict()
        for step_count in (0, rollout)
    )
    bias_change = after["policy"]["action_net.bias"] - before["policy"]["action_net.bias"]
    assert np.isfinite(bias_change).all() and bias_change.any()


def test_ppo_resumes_exactly_mid_rollout():
    continuous, resumed = train_ppo(200), train_ppo(0)
    resumed.load_state_dict(
        checkpoint.deserialize_state(checkpoint.serialize_state(continuous.state_dict()))
    )
    np.testing.assert_equal(
        *(train_ppo(200, trainer).agent.state_dict() for trainer in (continuous, resumed))
    )
