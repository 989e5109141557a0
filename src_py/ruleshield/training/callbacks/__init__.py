"""Agent-specific hooks that add files and results to a training run."""
