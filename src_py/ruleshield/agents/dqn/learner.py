"""The Q-learner of the RDQ, DQN and LTN agents."""

from typing import Any

import numpy as np

from ruleshield.agents.dqn.kernels.loss import add_distillation_gradient, compute_td_gradient
from ruleshield.agents.dqn.q_function import AnyNetwork, build_q_function
from ruleshield.agents.dqn.replay_buffer import ReplayBuffer, TransitionBatch
from ruleshield.agents.dqn.settings import LearnerSettings
from ruleshield.state_dict import check_state_keys


class QLearner:
    """DQN with n-step returns, masked targets and distillation of the rules into the policy.

    Args:
        network: Maps a batch of observations to Q-values. It is trained in place.
        sample_observation: Any observation, for its shape and dtype.
        settings: The hyperparameters.
        seed: The seed for sampling from the replay buffer.
    """

    def __init__(
        self,
        network: AnyNetwork,
        sample_observation: np.ndarray,
        settings: LearnerSettings,
        seed: int,
    ) -> None:
        self.network = network
        self.settings = settings
        self.replay_buffer = ReplayBuffer(
            sample_observation, settings.capacity, seed, settings.frames
        )
        self.update_count = 0
        self._q_function = build_q_function(network, settings.learning_rate, settings.batch)
        # Every gradient step reuses these buffers.
        self._batch = TransitionBatch.allocate(sample_observation, settings.batch)
        self._features, self._next_features = np.split(self._batch.features, 2)
        action_count = len(self.compute_q_values(sample_observation))
        self._q_gradient = np.zeros((settings.batch, action_count), dtype=np.float32)

    def compute_q_values(self, features: np.ndarray) -> list[float]:
        """Return the Q-value of each action for one observation, ``features``."""
        return self._q_function.compute_q_values(features[None]).tolist()[0]

    def train_step(self, has_rules: bool, force_target_sync: bool = False) -> None:
        """Take one gradient step on a sampled batch. Does nothing if the buffer is empty.

        Args:
            has_rules: There are rules, so the loss includes the distillation term.
            force_target_sync: Sync the target network now, so that a changed reward propagates
                faster than ``settings.target_every`` allows.
        """
        settings, replay_buffer, q_function = self.settings, self.replay_buffer, self._q_function
        if not replay_buffer.transition_count:
            return
        use_distillation = has_rules and settings.distillation > 0
        unmasked_count = replay_buffer.sample_batch(self._batch, settings.lookahead, settings.gamma)
        slots, all_features, returns, discounts = self._batch

        q_values = q_function.forward(all_features if settings.double else self._features)
        # Distillation also needs the target network's values of the states that have a mask.
        target_input = all_features[unmasked_count:] if use_distillation else self._next_features
        target_values = q_function.compute_target_values(target_input)

        compute_td_gradient(
            q_values,
            q_values if settings.double else target_values,
            target_values,
            slots,
            returns,
            discounts,
            replay_buffer.actions,
            replay_buffer.forbidden_masks,
            settings.masked_targets,
            self._q_gradient,
        )
        if use_distillation:
            add_distillation_gradient(
                q_values,
                target_values,
                slots,
                replay_buffer.forbidden_masks,
                settings.distillation,
                settings.temperature,
                self._q_gradient,
            )
        q_function.apply_gradient(self._q_gradient)

        self.update_count += 1
        if force_target_sync or self.update_count % settings.target_every == 0:
            q_function.sync_target()

    def state_dict(self) -> dict[str, Any]:
        """Return copies of the networks, the optimiser state and the replay buffer."""
        return {
            "q_function": self._q_function.state_dict(),
            "replay_buffer": self.replay_buffer.state_dict(),
            "update_count": self.update_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state``, a result of ``state_dict``."""
        check_state_keys(state, ("q_function", "replay_buffer", "update_count"), self)
        self._q_function.load_state_dict(state["q_function"])
        self.replay_buffer.load_state_dict(state["replay_buffer"])
        self.update_count = state["update_count"]
