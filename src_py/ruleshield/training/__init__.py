"""The training loop, evaluation, agent construction, checkpoints and run directories."""
