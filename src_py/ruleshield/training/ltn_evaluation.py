"""The normalised reward, which is the LTN paper's evaluation metric on the Collect domain."""

from statistics import fmean

from ruleshield.agents.base import Agent
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.training.evaluation import evaluate_policy

DOMAIN = "collect"
EPISODES = 50


def compute_normalised_reward(
    agent: Agent, level: Level, seed: int, episodes: int = EPISODES
) -> float:
    """Return the mean ratio of the greedy policy's return to the maximum return of the board.

    Args:
        agent: The agent to evaluate.
        level: A level of the Collect domain.
        seed: Selects a block of ``episodes`` consecutive episode seeds.
        episodes: The number of episodes.
    """
    env = LocalPerceptionEnv(find_domain(DOMAIN))
    seeds = range(seed * episodes, (seed + 1) * episodes)
    ratios = []
    for result in evaluate_policy(agent, env, level, seeds, stop_on_repeat=True):
        max_return = env.simulator.env.get_wrapper_attr("potential")
        ratios.append(result.total_reward / max_return)
    return fmean(ratios)
