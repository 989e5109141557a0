"""The RDQ agent: shielded Q-learning with novelty detection."""
