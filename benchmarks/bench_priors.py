"""LTN priors: accuracy of the ``collect`` detector, cost of the maps, and sample efficiency."""

import argparse
import math
import time
from itertools import islice
from typing import TYPE_CHECKING

from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from benchmarks.timing import measure_cpu_time
from benchmarks.trainers import build_config, build_trainer, disable_evaluation, train_steps

if TYPE_CHECKING:
    from ruleshield.training.trainer import Trainer

SEEDS = range(100, 105)
IMAGE_COUNT = 10_000
TIMED_STEPS = 2000  # after as many warm-up steps
TRAINING_STEPS = 30_000
EVALUATION_INTERVAL = 1000  # steps
EVALUATION_EPISODES = 200
TARGET_REWARD = 0.95  # normalised
NEXT_TO_CROSS_AXIOMS = """
forall x: avoid(x) <-> cross(x) or exists y: cross(y) and next_to(x, y)
forall x: goto(x) <-> circle(x) and not avoid(x)
"""


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    from ruleshield.envs.collect.domain import COLOURS

    steps_to_target, final_rewards = zip(*map(train_robust_agent, SEEDS), strict=True)
    results = []
    for colours in COLOURS:
        name = f"pictures read right, {colours or 'black-on-white'}: %"
        results.append(check_minimum(name, measure_detector_accuracy(colours), 99.9))
    for name, agent, axioms in (
        ("maps add to a step of ltn-facts: %", "ltn-facts", ""),
        ("the same, next to a cross: %", "ltn-facts", NEXT_TO_CROSS_AXIOMS),
        ("maps add to a step of ltn-robust: %", "ltn-robust", ""),
    ):
        results.append(check_maximum(name, measure_map_overhead(agent, axioms), 10))
    return [
        *results,
        check_maximum("ltn-robust, steps to 0.95: most", max(steps_to_target), TRAINING_STEPS),
        check_minimum(
            "ltn-robust, reward at 30,000 steps: least", min(final_rewards), TARGET_REWARD
        ),
    ]


def measure_detector_accuracy(colours: str) -> float:
    """Return the percentage of images in which all 25 cells are classified correctly."""
    from ruleshield.envs.collect.rendering import classify_cells
    from ruleshield.envs.perception_env import DomainSimulator, Level
    from ruleshield.envs.random_rollout import run_random_rollout
    from ruleshield.envs.registry import find_domain

    simulator = DomainSimulator(find_domain("collect"))
    steps = islice(run_random_rollout(simulator, Level(colours)), IMAGE_COUNT)
    correct_count = sum(
        (classify_cells(image) == simulator.env.board).all() for _, image, _ in steps
    )
    return 100 * correct_count / IMAGE_COUNT


def build_collect_trainer(agent: str, seed: int) -> "Trainer":
    trainer = build_trainer(build_config({"domain": "collect", "agent": agent, "seed": seed}))
    disable_evaluation(trainer)
    return trainer


def measure_map_overhead(agent: str, axioms: str) -> float:
    """Return the CPU time of the type and derived maps, in percent of the rest of a step."""
    trainer = build_collect_trainer(agent, SEEDS[0])
    trainer.agent.pinned_axioms = axioms
    compute_maps, map_time = trainer.agent.compute_maps, 0.0

    def compute_maps_timed(*arguments: object) -> object:
        nonlocal map_time
        start_time = time.process_time()
        maps = compute_maps(*arguments)
        map_time += time.process_time() - start_time
        return maps

    train_steps(trainer, TIMED_STEPS)
    trainer.agent.compute_maps = compute_maps_timed
    total_time = measure_cpu_time(train_steps, trainer, TIMED_STEPS)
    return 100 * map_time / (total_time - map_time)


def train_robust_agent(seed: int) -> tuple[float, float]:
    """Return the first evaluated step with ``TARGET_REWARD`` (or inf), and the final reward."""
    from ruleshield.training.ltn_evaluation import compute_normalised_reward

    trainer, steps_to_target = build_collect_trainer("ltn-robust", seed), math.inf
    for step in range(EVALUATION_INTERVAL, TRAINING_STEPS + 1, EVALUATION_INTERVAL):
        train_steps(trainer, EVALUATION_INTERVAL)
        if step < steps_to_target or step == TRAINING_STEPS:
            evaluation_seed = seed << 32 | step
            reward = compute_normalised_reward(
                trainer.agent, trainer.level, evaluation_seed, EVALUATION_EPISODES
            )
            if reward >= TARGET_REWARD:
                steps_to_target = min(steps_to_target, step)
    return steps_to_target, reward
