"""The novelty protocol: train on the base level, then measure recovery on others."""
