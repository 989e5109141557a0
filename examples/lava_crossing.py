"""MiniGrid's LavaCrossing: ``ruleshield train examples/lava_crossing.py --out runs/lava``."""

import gymnasium as gym
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.wrappers import ImgObsWrapper

import ruleshield

LAVA, WALL, GOAL = (OBJECT_TO_IDX[name] for name in ("lava", "wall", "goal"))


def make_env(river_count: int = 1) -> gym.Env:
    name = f"MiniGrid-LavaCrossingS9N{river_count}-v0"
    return ImgObsWrapper(gym.make(name, render_mode="rgb_array"))


def detect_lava(view: np.ndarray) -> list[ruleshield.Object]:
    """Return the lava cells in the egocentric ``view``, where the agent is at (3, 6)."""
    cells = np.argwhere(view[:, :, 0] == LAVA).tolist()
    return [ruleshield.Object("lava", x=column - 3, y=6 - row) for column, row in cells]


domain = ruleshield.define(
    make_env,
    actions=["left", "right", "forward", "pickup", "drop", "toggle", "done"],
    detect=detect_lava,
    classes=["lava"],
    encode=lambda view: view[:, :, :1] == [LAVA, WALL, GOAL],
    failed=lambda reward, terminated, info: terminated and reward == 0,
    novelties={"two-rivers": lambda level: make_env(river_count=2)},
    simulated=True,
    tuning={  # the reward is sparse, so training needs more steps than the default
        "steps": 150_000,
        "exploration.steps": 40_000,
        "exploration.end": 0.1,
        "learner.gamma": 0.85,
        "learner.lookahead": 2,
        "learner.learning_rate": 2e-4,
        "learner.capacity": 100_000,
        "learner.update_every": 2,
        "learner.target_every": 250,
        "learner.distillation": 0,
    },
)
