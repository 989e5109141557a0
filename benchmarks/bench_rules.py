"""Accuracy of the rules learned on Crossroad, and safety of the distilled policy without them."""

import argparse
from statistics import fmean
from typing import TYPE_CHECKING, Any

from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from benchmarks.trainers import build_config, build_trainer, train_steps

if TYPE_CHECKING:
    from ruleshield.agents.rdq.agent import RDQAgent

SEEDS = range(100, 105)
PAPER_NOVELTY_COUNT = 9  # the first novelties of the domain are those of the RDQ paper
RULE_EPISODES = 60
POLICY_EPISODES = 200


def run_benchmark(arguments: argparse.Namespace) -> list[BenchmarkResult]:
    from ruleshield.envs.perception_env import Level
    from ruleshield.envs.registry import find_domain
    from ruleshield.studies.crossroad_oracle import compute_unsafe_action_rate, evaluate_rules

    def compute_unsafe_percentage(agents: list["RDQAgent"]) -> float:
        rates = (compute_unsafe_action_rate(agent, Level(), POLICY_EPISODES) for agent in agents)
        return 100 * fmean(rates)

    distilled = [train_agent({"seed": seed}) for seed in SEEDS]
    undistilled = [train_agent({"seed": seed, "learner.distillation": 0}) for seed in SEEDS]
    rule_sets = [agent.adaptive_shield.rules for agent in distilled]
    novelties = find_domain("crossroad").novelties[:PAPER_NOVELTY_COUNT]
    levels = [Level(), *(Level(novelty, 100) for novelty in novelties)]
    rates = [evaluate_rules(rules, level, RULE_EPISODES) for rules in rule_sets for level in levels]
    fatal_forbidden_rates, safe_forbidden_rates = zip(*rates, strict=True)
    return [
        check_maximum("crossroad rules: most", max(len(rules.rules) for rules in rule_sets), 12),
        check_minimum("fatal moves forbidden: least %", 100 * min(fatal_forbidden_rates), 99),
        check_maximum("safe moves forbidden: most %", 100 * max(safe_forbidden_rates), 5),
        check_maximum(
            "fatal picks, shield off, beside λ = 0: %",
            compute_unsafe_percentage(distilled),
            0.1,
            compute_unsafe_percentage(undistilled),
        ),
    ]


def train_agent(overrides: dict[str, Any]) -> "RDQAgent":
    config = build_config(overrides)
    trainer = build_trainer(config)
    train_steps(trainer, config.steps)
    return trainer.agent
