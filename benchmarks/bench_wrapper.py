"""Overhead of the Gymnasium wrapper, and its effect on Stable-Baselines3's agents."""

import argparse
import random
import time
from statistics import median
from typing import TYPE_CHECKING

from benchmarks.bench_examples import SEEDS, compare_scores
from benchmarks.result import BenchmarkResult, check_maximum

if TYPE_CHECKING:
    import gymnasium as gym

STEP_COUNT = 20_000
#: A domain, its round count, and its target in µs. Taxi has an action mask.
OVERHEAD_CASES = (("frozenlake", 5, 15), ("FrozenLake8x8-v1", 5, 15), ("Taxi-v4", 1, 100))


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    return [*(measure_overhead(*case) for case in OVERHEAD_CASES), *compare_sb3_agents()]


def measure_overhead(domain_name: str, round_count: int, target_us: float) -> BenchmarkResult:
    """Time random steps with and without the wrapper. It starts with no rules, so it learns."""
    import ruleshield

    domain = ruleshield.find_domain(domain_name)
    overheads = []
    for seed in range(100, 100 + round_count):
        wrapped_us = measure_step_time(ruleshield.Shielded(domain.make("", 0), domain), seed)
        overheads.append(wrapped_us - measure_step_time(domain.make("", 0), seed))
    print(domain_name, [round(overhead, 1) for overhead in overheads])
    name = f"wrapper on {domain_name}: µs added to a step"
    return check_maximum(name, median(overheads), target_us)


def measure_step_time(env: "gym.Env", seed: int) -> float:
    """Return the mean CPU microseconds of a step, including resets and rule learning."""
    actions = random.Random(seed).choices(range(env.action_space.n), k=STEP_COUNT)
    env.reset(seed=seed)
    start_time = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return 1e6 * (time.process_time() - start_time) / STEP_COUNT


def compare_sb3_agents() -> list[BenchmarkResult]:
    """An unwrapped environment has no action masks, so the baseline of MaskablePPO is PPO."""
    from examples.sb3 import AGENTS, run_trial

    unshielded = {
        agent: [run_trial(agent, False, seed) for seed in SEEDS] for agent in ("DQN", "PPO")
    }
    results = []
    for agent in AGENTS:
        shielded = [run_trial(agent, True, seed) for seed in SEEDS]
        baseline = unshielded[agent.removeprefix("Maskable")]
        results += compare_scores(f"SB3 {agent}", shielded, baseline)
    return results
