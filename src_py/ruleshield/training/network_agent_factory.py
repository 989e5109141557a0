"""Build the RDQ, DQN and PPO agents."""

import numpy as np

from ruleshield.agents.base import Agent
from ruleshield.agents.dqn.learner import QLearner
from ruleshield.agents.dqn.q_function import AnyNetwork, build_mlp
from ruleshield.agents.rdq.agent import RDQAgent
from ruleshield.extras import import_optional
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.training.run_config import RunConfig


def build_network_agent(
    config: RunConfig, adaptive_shield: AdaptiveShield, sample_observation: np.ndarray
) -> Agent:
    """Return an untrained agent.

    Args:
        config: The run's settings.
        adaptive_shield: The agent's shield.
        sample_observation: Shape (features,) for an MLP, or (channels, height, width) for a CNN.
    """
    if config.agent == "ppo":
        import_optional("stable_baselines3", "agent=ppo")
        from ruleshield.agents.ppo import PpoAgent

        return PpoAgent(adaptive_shield, sample_observation, config, config.seed)

    action_count = len(adaptive_shield.rules.language.vocabulary.actions)
    network = _build_q_network(config, sample_observation.shape, action_count)
    learner = QLearner(network, sample_observation, config.learner, config.seed)
    return RDQAgent(learner, adaptive_shield, config, config.seed)


def _build_q_network(config: RunConfig, shape: tuple[int, ...], action_count: int) -> AnyNetwork:
    if len(shape) != 3:
        return build_mlp(shape[0], config.learner.hidden, action_count, config.seed)
    import_optional("torch", f"the convolutional network for observation shape {shape}")
    from ruleshield.agents.dqn.cnn import NatureCnn

    return NatureCnn(shape, action_count, config.seed)
