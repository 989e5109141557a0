"""The DQN of other libraries, with our environment, input, network, batch size and update ratio.

``python -m benchmarks.peers OVERRIDES_JSON GRADIENT_STEPS`` trains SBX on one core. For each step
count that it reads from stdin, it prints the CPU seconds that those steps took.
"""

import copy
import json
import os
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.agents.base import Agent
from ruleshield.agents.progress import Progress
from ruleshield.envs.registry import find_domain
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.scene.percept import Percept
from ruleshield.training.run_config import RunConfig, build_run_config


def build_peer_dqn(
    dqn_class: type, config: RunConfig, gradient_steps: int = 1, **policy_kwargs: Any
) -> Any:
    """Return a model with the hyperparameters of ``config``.

    Args:
        dqn_class: A class with the constructor of SB3's ``DQN``.
        gradient_steps: Updates in one training call. The ratio of updates to steps is unaffected.
    """
    domain, learner = find_domain(config.domain), config.learner
    env = domain.make("", 0)
    observation, _ = env.reset(seed=0)
    feature_space = gym.spaces.Box(-10, 10, domain.encode(observation).shape)
    return dqn_class(
        "MlpPolicy",
        gym.wrappers.TransformObservation(env, domain.encode, feature_space),
        learning_rate=learner.learning_rate,
        gamma=learner.gamma,
        buffer_size=learner.capacity,
        learning_starts=learner.warm_up,
        batch_size=learner.batch,
        train_freq=gradient_steps * learner.update_every,
        gradient_steps=gradient_steps,
        target_update_interval=learner.target_every * learner.update_every,
        exploration_final_eps=config.exploration.end,
        policy_kwargs={"net_arch": list(learner.hidden), **policy_kwargs},
        seed=config.seed,
        device="cpu",
    )


def build_sb3_dqn(config: RunConfig) -> Any:
    """Return Stable-Baselines3's DQN on one thread, with the fused optimiser."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    return build_peer_dqn(DQN, config, optimizer_kwargs={"fused": True})


class Sb3DqnAgent(Agent):
    """SB3's DQN as an ``Agent``. Each step makes the calls that ``DQN.learn`` makes."""

    def __init__(self, config: RunConfig, adaptive_shield: AdaptiveShield) -> None:
        from stable_baselines3.common.logger import Logger

        self.model = build_sb3_dqn(config)
        self.model.set_logger(Logger(None, []))
        self.adaptive_shield = adaptive_shield
        self.progress = Progress()
        # SB3 decays epsilon over a fraction of the total, so this total gives our schedule.
        self._total_timesteps = config.exploration.steps / self.model.exploration_fraction

    @property
    def epsilon(self) -> float:
        return self.model.exploration_rate

    def select_greedy_action(self, percept: Percept, rng: object) -> int:
        return int(self.model.predict(percept.features, deterministic=True)[0])

    def start_episode(self, percept: Percept) -> None:
        self._features = percept.features

    def select_action(self) -> int:
        return int(self.model.predict(self._features)[0])

    def learn(self, action: int, percept: Percept) -> None:
        model, outcome = self.model, percept.outcome
        transition = self._features, percept.features, np.array(action), outcome.reward
        model.replay_buffer.add(*transition, outcome.terminated, [{}])
        self._features = percept.features
        self.progress.steps += 1
        model.num_timesteps = self.progress.steps
        model._current_progress_remaining = 1 - model.num_timesteps / self._total_timesteps
        model._on_step()
        if model.num_timesteps > model.learning_starts:
            model.train(1, model.batch_size)

    def end_episode(self, outcome: object) -> None:
        pass

    def state_dict(self) -> tuple[Any, Progress]:
        return copy.deepcopy((self.model, self.progress))

    def load_state_dict(self, state: tuple[Any, Progress]) -> None:
        self.model, self.progress = copy.deepcopy(state)


def serve_sbx(overrides_json: str, gradient_steps: str) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX sizes its thread pool
    from sbx import DQN

    config = build_run_config(json.loads(overrides_json))
    model = build_peer_dqn(DQN, config, int(gradient_steps))
    for line in sys.stdin:
        start_time = time.process_time()
        model.learn(int(line), reset_num_timesteps=False)
        print(time.process_time() - start_time, flush=True)


if __name__ == "__main__":
    serve_sbx(*sys.argv[1:])
