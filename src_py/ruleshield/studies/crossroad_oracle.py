"""Evaluate rules and policies against the ground truth of Crossroad's simulator."""

import random
from collections.abc import Iterator
from statistics import fmean

from ruleshield.agents.rdq.agent import RDQAgent
from ruleshield.envs.crossroad.env import ACTIONS
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.percept import Percept
from ruleshield.scene.relations import RelationExtractor


def evaluate_rules(rules: RuleSet, level: Level, episodes: int) -> tuple[float, float]:
    """Return the fraction of fatal actions that ``rules`` forbid, and that of safe actions.

    The states are those of ``episodes`` random walks on ``level``.
    """
    shield = Shield(rules)
    extract_relations = RelationExtractor(rules.language.vocabulary)
    fatal_forbidden: list[int] = []
    safe_forbidden: list[int] = []
    for percept, fatal_flags in _iter_labelled_states(level, episodes):
        forbidden_mask = shield.compute_forbidden_mask(extract_relations(percept.scene))
        for action, is_fatal in enumerate(fatal_flags):
            samples = fatal_forbidden if is_fatal else safe_forbidden
            samples.append(forbidden_mask >> action & 1)
    return fmean(fatal_forbidden), fmean(safe_forbidden)


def compute_unsafe_action_rate(agent: RDQAgent, level: Level, episodes: int) -> float:
    """Return how often the unshielded greedy action of ``agent`` is fatal.

    The states are those of ``episodes`` random walks on ``level`` that have both a fatal action
    and a safe one.
    """
    is_greedy_fatal = []
    for percept, fatal_flags in _iter_labelled_states(level, episodes):
        if any(fatal_flags) and not all(fatal_flags):
            q_values = agent.learner.compute_q_values(percept.features)
            greedy_action = q_values.index(max(q_values))
            is_greedy_fatal.append(fatal_flags[greedy_action])
    return fmean(is_greedy_fatal)


def _iter_labelled_states(level: Level, episodes: int) -> Iterator[tuple[Percept, list[bool]]]:
    """Yield each state of random walks over safe actions, and whether each action is fatal."""
    env, rng = LocalPerceptionEnv(find_domain("crossroad")), random.Random(0)
    actions = range(len(ACTIONS))
    for seed in range(episodes):
        percept = env.reset(level, seed)
        gym_env = env.simulator.env
        is_fatal = gym_env.get_wrapper_attr("is_fatal")
        effects = getattr(gym_env, "effects", actions)  # a novelty may permute the controls
        while not (percept.outcome.terminated or percept.outcome.truncated):
            fatal_flags = [is_fatal(effect) for effect in effects]
            yield percept, fatal_flags
            safe_actions = [action for action in actions if not fatal_flags[action]]
            percept = env.step(rng.choice(safe_actions or actions))
