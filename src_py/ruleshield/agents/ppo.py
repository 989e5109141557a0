"""Stable-Baselines3's PPO behind the ``Agent`` interface, as a baseline without a shield."""

import random
import warnings
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from ruleshield.agents.base import Agent
from ruleshield.agents.dqn.torch_q_function import (
    arrays_to_tensors,
    get_adam_state,
    load_adam_state,
    tensors_to_arrays,
)
from ruleshield.agents.progress import Progress
from ruleshield.agents.settings import AgentSettings
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.state_dict import check_state_keys, load_dataclass_state

_ADAM_EPSILON = 1e-5  # SB3's default, which it omits when optimizer_kwargs is given
_ROLLOUT_ARRAYS = ("observations", "actions", "rewards", "episode_starts")
_STATE_KEYS = (
    "policy",
    "adam",
    "rollout",
    "is_episode_start",
    "random",
    "progress",
    "adaptive_shield",
)


class PpoAgent(Agent):
    """Drives SB3's policy, rollout buffer and update from ruleshield's training loop.

    The policy is constant during a rollout, so values and log-probabilities are computed in one
    batch at its end.

    Args:
        adaptive_shield: Provides the action count. Its rules are neither learned nor enforced.
        sample_observation: Any observation, for its shape and dtype. Three axes select a CNN.
        settings: Of these, ``ppo`` and ``learner.hidden`` apply.
        seed: The seed for the initial weights, the actions and the minibatches.
    """

    epsilon = 0.0

    def __init__(
        self,
        adaptive_shield: AdaptiveShield,
        sample_observation: np.ndarray,
        settings: AgentSettings,
        seed: int,
    ) -> None:
        self.adaptive_shield = adaptive_shield
        self.settings = settings
        self.progress = Progress()
        action_count = len(adaptive_shield.rules.language.vocabulary.actions)
        self._model = _build_model(sample_observation, action_count, settings, seed)
        self._policy = self._model.policy
        self._rollout = self._model.rollout_buffer
        self._rng = random.Random(seed)
        self._is_episode_start = True
        self._illegal_mask = 0

    def select_greedy_action(self, percept: Percept, rng: random.Random) -> int:
        logits = self._compute_logits(percept.features)
        return int(_mask_logits(logits, percept.outcome.illegal_actions).argmax())

    def start_episode(self, percept: Percept) -> None:
        self.resume_episode(percept)
        self._is_episode_start = True

    def resume_episode(self, percept: Percept) -> None:
        self._features = percept.features
        self._illegal_mask = percept.outcome.illegal_actions

    def select_action(self) -> int:
        logits = _mask_logits(self._compute_logits(self._features), self._illegal_mask)
        probabilities = logits.softmax(0).tolist()
        return self._rng.choices(range(len(probabilities)), probabilities)[0]

    def learn(self, action: int, percept: Percept) -> None:
        rollout = self._rollout
        reward, terminated, truncated, *_ = percept.outcome
        if truncated and not terminated:  # bootstrap at a time limit, as SB3 does
            reward += self._model.gamma * self._predict_value(percept.features).item()
        rollout.observations[rollout.pos] = self._features
        rollout.actions[rollout.pos] = action
        rollout.rewards[rollout.pos] = reward
        rollout.episode_starts[rollout.pos] = self._is_episode_start
        rollout.pos += 1

        self.resume_episode(percept)
        self._is_episode_start = False
        self.progress.steps += 1
        if rollout.pos == rollout.buffer_size:
            self._update_policy(is_done=terminated or truncated)

    def end_episode(self, outcome: Outcome) -> None:
        pass

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str] = ()) -> None:
        self.adaptive_shield.apply_rule_edit(edited, deleted)

    def state_dict(self) -> dict[str, Any]:
        rollout = self._rollout
        filled_rows = {
            name: getattr(rollout, name)[: rollout.pos].copy() for name in _ROLLOUT_ARRAYS
        }
        return {
            "policy": tensors_to_arrays(self._policy.state_dict()),
            "adam": get_adam_state(self._policy.optimizer),
            "rollout": filled_rows,
            "is_episode_start": self._is_episode_start,
            "random": self._rng.getstate(),
            "progress": asdict(self.progress),
            "adaptive_shield": self.adaptive_shield.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_state_keys(state, _STATE_KEYS, self)
        check_state_keys(state["rollout"], _ROLLOUT_ARRAYS, self._rollout)
        check_state_keys(state["policy"], self._policy.state_dict(), self._policy)
        self._policy.load_state_dict(arrays_to_tensors(state["policy"]))
        load_adam_state(self._policy.optimizer, state["adam"])
        self._rollout.reset()
        for name, rows in state["rollout"].items():
            getattr(self._rollout, name)[: len(rows)] = rows
            self._rollout.pos = len(rows)
        self._is_episode_start = state["is_episode_start"]
        self._rng.setstate(state["random"])
        load_dataclass_state(self.progress, state["progress"])
        self.adaptive_shield.load_state_dict(state["adaptive_shield"])

    def _update_policy(self, is_done: bool) -> None:
        """Train on the full rollout. ``is_done`` is whether its last step ended an episode."""
        rollout = self._rollout
        with torch.no_grad():
            observations = rollout.to_torch(rollout.observations[:, 0])
            actions = rollout.to_torch(rollout.actions.ravel())
            values, log_probabilities, _ = self._policy.evaluate_actions(observations, actions)
        rollout.values[:] = values.cpu().numpy()
        rollout.log_probs[:, 0] = log_probabilities.cpu().numpy()
        rollout.full = True
        last_value = self._predict_value(self._features)
        rollout.compute_returns_and_advantage(last_value, np.array([is_done]))

        global_rng_state = np.random.get_state()  # SB3 shuffles with the global generator
        np.random.seed(self._rng.getrandbits(32))
        self._model.train()
        np.random.set_state(global_rng_state)
        rollout.reset()

    @torch.no_grad()
    def _compute_logits(self, features: np.ndarray) -> torch.Tensor:
        policy = self._policy
        extracted_features = policy.extract_features(self._to_batch(features))
        latent = policy.mlp_extractor.forward_actor(extracted_features)
        return policy.action_net(latent)[0]

    @torch.no_grad()
    def _predict_value(self, features: np.ndarray) -> torch.Tensor:
        return self._policy.predict_values(self._to_batch(features))

    def _to_batch(self, features: np.ndarray) -> torch.Tensor:
        return torch.tensor(features[None], device=self._model.device)


def _mask_logits(logits: torch.Tensor, illegal_mask: int) -> torch.Tensor:
    """Return ``logits`` with probability 0 for each action whose bit is set in ``illegal_mask``."""
    if not illegal_mask:
        return logits
    illegal_actions = [action for action in range(len(logits)) if illegal_mask >> action & 1]
    masked_logits = logits.clone()
    masked_logits[illegal_actions] = -torch.inf
    return masked_logits


def _build_model(
    sample_observation: np.ndarray, action_count: int, settings: AgentSettings, seed: int
) -> Any:
    shape, dtype = sample_observation.shape, sample_observation.dtype
    is_image = len(shape) == 3
    low, high = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
    stub_env: gym.Env = gym.Env()  # SB3 only reads its spaces
    stub_env.action_space = gym.spaces.Discrete(action_count)
    stub_env.observation_space = gym.spaces.Box(low, high, shape, dtype.type)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        torch.manual_seed(seed)
        model = PPO(
            "CnnPolicy" if is_image else "MlpPolicy",
            stub_env,
            learning_rate=settings.ppo.learning_rate,
            n_steps=settings.ppo.rollout,
            batch_size=settings.ppo.batch,
            n_epochs=settings.ppo.epochs,
            gamma=settings.ppo.gamma,
            ent_coef=settings.ppo.entropy,
            policy_kwargs={
                "net_arch": [] if is_image else list(settings.learner.hidden),
                "optimizer_kwargs": {"eps": _ADAM_EPSILON, "fused": True},
            },
            device="auto" if is_image else "cpu",
        )
    model.set_logger(Logger(None, []))
    return model
