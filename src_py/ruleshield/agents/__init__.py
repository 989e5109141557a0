"""The agent interface and its implementations: DQN, RDQ, LTN, ADC and PPO."""
