"""Stable-Baselines3 on CliffWalking, with and without the shield: ``python examples/sb3.py``."""

import argparse
from functools import partial
from pathlib import Path

import gymnasium as gym
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

import ruleshield

domain = ruleshield.find_domain(str(Path(__file__).with_name("cliff_walking.py")))

STEPS = 40_000
CLIFF_REWARD = -100
PPO_OPTIONS = {"n_steps": 128, "batch_size": 128, "learning_rate": 1e-3, "ent_coef": 0.01}
DQN_OPTIONS = {"learning_rate": 1e-3, "target_update_interval": 400, "exploration_fraction": 0.3}
AGENTS = {
    "DQN": partial(DQN, train_freq=1, **DQN_OPTIONS),
    "PPO": partial(PPO, **PPO_OPTIONS),
    "MaskablePPO": partial(MaskablePPO, **PPO_OPTIONS),
}


def run_trial(agent: str, shielded: bool, seed: int, steps: int = STEPS) -> tuple[int, float]:
    """Train ``agent`` for ``steps``. Return its failure count and its final greedy return."""
    # One Shielding shares its rules between all the environments that it wraps.
    wrap_env = ruleshield.Shielding(domain) if shielded else gym.Wrapper
    envs = make_vec_env(domain.make, n_envs=4, seed=seed, wrapper_class=wrap_env)
    model = AGENTS[agent]("MlpPolicy", envs, seed=seed, device="cpu")
    failure_count = 0

    def count_failures(local_variables: dict, global_variables: dict) -> bool:
        nonlocal failure_count
        failure_count += int(sum(local_variables["rewards"] == CLIFF_REWARD))
        return True  # continue training

    model.learn(steps, count_failures)

    env = wrap_env(domain.make())
    observation, _ = env.reset(seed=seed)
    episode_return, done = 0.0, False
    while not done:
        masks = {"action_masks": env.action_masks()} if agent == "MaskablePPO" else {}
        action, _ = model.predict(observation, deterministic=True, **masks)
        observation, reward, terminated, truncated, _ = env.step(int(action))
        episode_return += reward
        done = terminated or truncated
    return failure_count, episode_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for agent in AGENTS:
        for shielded in (True,) if agent == "MaskablePPO" else (False, True):
            failure_count, final_return = run_trial(
                agent, shielded, arguments.seed, arguments.steps
            )
            label = "shielded" if shielded else "plain"
            print(f"{agent} {label}: {failure_count} falls, return {final_return:g}")


if __name__ == "__main__":
    main()
