"""Deep Q-learning: the learner, its Q-functions and its replay buffer."""
