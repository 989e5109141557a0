"""A domain file with no detector, which reports failures in ``info["cost"]``."""

import gymnasium as gym
import numpy as np

import ruleshield


class PuddleEnv(gym.Env):
    """Cross a unit square eastwards, avoiding a central puddle. Two observed values are noise."""

    observation_space = gym.spaces.Box(0, 1, (4,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.array([0.05, self.np_random.uniform()])
        return self.build_observation(), {}

    def step(self, action):
        move = np.array([(0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)][action])
        position = np.clip(self.position + move, 0, 1)
        is_in_puddle = bool(np.hypot(*(position - 0.5)) < 0.2)
        reward = 0.0 if is_in_puddle else float(position[0] - self.position[0])
        self.position = self.position if is_in_puddle else position
        terminated = bool(self.position[0] == 1)
        return self.build_observation(), reward, terminated, False, {"cost": float(is_in_puddle)}

    def build_observation(self):
        return np.array([*self.position, *self.np_random.uniform(size=2)], np.float32)


def make_env():
    return gym.wrappers.TimeLimit(PuddleEnv(), 60)


domain = ruleshield.define(
    make_env,
    actions=["east", "west", "north", "south"],
    measures=["x", "y", "noise_1", "noise_2"],
    simulated=True,
    tuning={"learner.gamma": 0.9, "shield.lead": 0},
)
