"""The default failure and goal tests of a custom domain."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

#: Tests one step, given ``(reward, terminated, info)``. The result is used as a boolean.
OutcomePredicate = Callable[[float, bool, dict[str, Any]], Any]

#: A negative reward of this many times the median magnitude is a failure.
_PENALTY_FACTOR = 10


class RewardStatistics(NamedTuple):
    """A summary of the rewards of a random rollout.

    Attributes:
        median: The median non-terminal reward.
        median_magnitude: The median absolute value of the non-terminal rewards.
        has_penalties: Whether ``median`` or any terminal reward is negative. A terminal reward
            equal to ``median`` is then a goal or a draw, and not a failure.
    """

    median: float
    median_magnitude: float
    has_penalties: bool

    @classmethod
    def from_rewards(
        cls, non_terminal_rewards: Sequence[float], terminal_rewards: Sequence[float] = ()
    ) -> "RewardStatistics":
        rewards = non_terminal_rewards or [0.0]
        median = statistics.median(rewards)
        has_penalties = median < 0 or any(reward < 0 for reward in terminal_rewards)
        return cls(median, statistics.median(map(abs, rewards)), has_penalties)

    def is_failure(self, reward: float, terminated: bool, info: dict[str, Any]) -> bool:
        """Test ``info["cost"]``; without it, test for a large penalty or a low terminal reward."""
        if "cost" in info:
            return info["cost"] > 0
        if info.get("is_success"):
            return False
        if reward < 0 and reward <= -_PENALTY_FACTOR * self.median_magnitude:
            return True
        is_low_reward = reward < self.median if self.has_penalties else reward <= self.median
        return terminated and is_low_reward


def reached_goal(reward: float, terminated: bool, info: dict[str, Any]) -> bool:
    """Return ``info["is_success"]``, Stable-Baselines3's convention, or else ``terminated``."""
    return info.get("is_success", terminated)


def classify_outcome(
    is_failure: OutcomePredicate,
    is_goal: OutcomePredicate,
    reward: float,
    terminated: bool,
    info: dict[str, Any],
) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``. ``is_failure`` takes precedence over ``is_goal``."""
    if is_failure(reward, terminated, info):
        return True, False
    return False, bool(is_goal(reward, terminated, info))


class SurvivalGoal(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Sets ``info["is_success"]`` on truncation, unless the environment has set it."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            info = {"is_success": True, **info}
        return observation, reward, terminated, truncated, info
