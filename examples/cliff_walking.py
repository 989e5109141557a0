"""Gymnasium's CliffWalking: ``ruleshield train examples/cliff_walking.py --out runs/cliff``."""

from functools import partial

import gymnasium as gym

import ruleshield

make_env = partial(gym.make, "CliffWalking-v1", max_episode_steps=200, render_mode="rgb_array")


def detect_cliff(cell: int) -> list[ruleshield.Object]:
    """Return the cliff's position relative to the agent, which is in cell number ``cell``."""
    row, column = divmod(cell, 12)  # the cliff is in row 3, from column 1 to 10
    return [ruleshield.Object("cliff", x=5.5 - column, y=row - 3, half_width=4.5)]


domain = ruleshield.define(
    make_env,
    actions=["up", "right", "down", "left"],
    detect=detect_cliff,
    classes=["cliff"],
    failed=lambda reward, terminated, info: reward == -100,
    novelties={"slippery": lambda level: make_env(is_slippery=True)},
    simulated=True,
)
