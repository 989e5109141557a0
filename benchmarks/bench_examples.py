"""Failures and final return on the example domains, with and without the shield."""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from benchmarks.trainers import build_config, build_trainer, disable_evaluation, train_steps

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
SEEDS = range(100, 103)
FINAL_EPISODE_COUNT = 20

#: The failure count during training, and the mean return of the final greedy policy.
RunScore = tuple[int, float]


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    results = []
    for name in ("cliff_walking", "lava_crossing", "highway"):
        domain = str(EXAMPLES_DIRECTORY / f"{name}.py")
        shielded = [train_and_score(domain, "rdq", seed) for seed in SEEDS]
        unshielded = [train_and_score(domain, "dqn", seed) for seed in SEEDS]
        results += compare_scores(name, shielded, unshielded)
    return results


def compare_scores(
    name: str, shielded: list[RunScore], unshielded: list[RunScore]
) -> list[BenchmarkResult]:
    """Print the score of each seed, and check the means against the targets."""
    print(f"{name}: shielded {shielded}, plain {unshielded}", flush=True)
    failures, final_return = map(fmean, zip(*shielded, strict=True))
    peer_failures, peer_return = map(fmean, zip(*unshielded, strict=True))
    return [
        check_maximum(f"{name}: failures", failures, 0.2, peer_failures),
        check_minimum(f"{name}: final return, less the unshielded", final_return - peer_return, 0),
    ]


def train_and_score(domain: str, agent: str, seed: int) -> RunScore:
    from ruleshield.agents.rollout import run_greedy_episode

    config = build_config({"domain": domain, "agent": agent, "seed": seed})
    trainer = build_trainer(config)
    disable_evaluation(trainer)
    train_steps(trainer, config.steps)
    failure_count = sum(episode.failures for episode in trainer.episodes)
    returns = []
    for episode_seed in range(seed * FINAL_EPISODE_COUNT, (seed + 1) * FINAL_EPISODE_COUNT):
        percepts = run_greedy_episode(trainer.agent, trainer.env, trainer.level, episode_seed)
        returns.append(sum(percept.outcome.reward for percept in percepts))
    return failure_count, round(fmean(returns), 2)
