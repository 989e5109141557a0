"""Detect environments in which rewards do not determine which steps are failures."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from ruleshield.envs.failure_criteria import OutcomePredicate, RewardStatistics, reached_goal
from ruleshield.errors import RuleshieldError

#: More distinct non-terminal rewards than this indicate a shaped reward.
_MAX_DISCRETE_REWARDS = 8
#: Rewards are of different kinds if their magnitudes differ by this factor.
_SEPARATION_FACTOR = 4
#: Episodes that end at the maximum observed length indicate a time limit, if they are this many
#: and also this fraction of the failures.
_MIN_TIME_LIMIT_EPISODES = 3
_MIN_TIME_LIMIT_FRACTION = 0.25

_is_ambiguity_allowed = ContextVar("is_ambiguity_allowed", default=False)


class SampledStep(NamedTuple):
    """One random step. ``step_number`` counts from 1 in each episode."""

    reward: float
    terminated: bool
    info: dict[str, Any]
    step_number: int


@contextmanager
def allow_ambiguous_failure_test(is_allowed: bool = True) -> Iterator[None]:
    """If ``is_allowed``, downgrade the ambiguity error to a warning, so that stored runs open."""
    token = _is_ambiguity_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_ambiguity_allowed.reset(token)


def is_ambiguity_allowed() -> bool:
    """Return whether the caller is inside ``allow_ambiguous_failure_test``."""
    return _is_ambiguity_allowed.get()


def check_failure_test(
    env_name: str, statistics: RewardStatistics, steps: Sequence[SampledStep]
) -> None:
    """Raise RuleshieldError if ``statistics.is_failure`` is ambiguous on ``steps``."""
    # A step with a cost or a success flag is labelled by the environment.
    unlabelled_steps = [
        step for step in steps if "cost" not in step.info and not step.info.get("is_success")
    ]
    reason = _find_penalty_ambiguity(statistics, unlabelled_steps)
    reason = reason or _find_terminal_ambiguity(statistics, unlabelled_steps)
    if not reason:
        return
    message = (
        f"cannot infer which steps of {env_name} are failures: {reason}. Pass `failed` to "
        "ruleshield.define in a domain file, as in "
        "failed=lambda reward, terminated, info: terminated and reward <= -100"
    )
    if not is_ambiguity_allowed():
        raise RuleshieldError(message)
    warnings.warn(f"this run's failure and goal counts are unreliable; {message}", stacklevel=2)


def infer_goal_test(statistics: RewardStatistics, steps: Sequence[SampledStep]) -> OutcomePredicate:
    """Return the default goal test for an environment with these ``statistics`` and ``steps``.

    If failures carry no penalty, one may coincide with a regular reward, such as a point scored on
    the last step. The goal's reward must then exceed every non-terminal reward.
    """
    has_unpenalised_failure = any(
        step.terminated
        and step.reward == statistics.median
        and "cost" not in step.info
        and statistics.is_failure(step.reward, True, step.info)
        for step in steps
    )
    if not has_unpenalised_failure:
        return reached_goal
    regular_rewards = (step.reward for step in steps if not step.terminated)
    return partial(_is_goal_with_bonus, max(regular_rewards, default=statistics.median))


def _is_goal_with_bonus(
    max_regular_reward: float, reward: float, terminated: bool, info: dict[str, Any]
) -> bool:
    return bool(info.get("is_success", terminated and reward > max_regular_reward))


def _find_penalty_ambiguity(statistics: RewardStatistics, steps: Sequence[SampledStep]) -> str:
    """Return why non-terminal penalties are not one distinct kind of event, or ""."""
    rewards = [step.reward for step in steps if not step.terminated]
    penalties = [reward for reward in rewards if statistics.is_failure(reward, False, {})]
    if not penalties:
        return ""
    smallest_penalty = max(penalties)
    lowest_regular = min((reward for reward in rewards if reward > smallest_penalty), default=0.0)
    if smallest_penalty > _SEPARATION_FACTOR * lowest_regular:
        return (
            f"a reward of {smallest_penalty:.4g} would count as a failure, and the similar "
            f"{lowest_regular:.4g} would not"
        )
    largest_penalty = min(step.reward for step in steps)
    if largest_penalty < _SEPARATION_FACTOR * smallest_penalty:
        return (
            f"penalties range from {smallest_penalty:.4g} to {largest_penalty:.4g}, and the "
            "smaller ones may be reward shaping"
        )
    return ""


def _find_terminal_ambiguity(statistics: RewardStatistics, steps: Sequence[SampledStep]) -> str:
    """Return why terminal rewards do not separate failures from goals, or ""."""
    regular_rewards = {
        step.reward
        for step in steps
        if not step.terminated and not statistics.is_failure(step.reward, False, {})
    }
    if not regular_rewards:
        return ""
    low, high = min(regular_rewards), max(regular_rewards)
    terminal_steps = [step for step in steps if step.terminated]
    if len(regular_rewards) > _MAX_DISCRETE_REWARDS:
        return _find_shaping_ambiguity(low, high, terminal_steps)

    in_range_steps = [step for step in terminal_steps if low <= step.reward <= high]
    failures = [step for step in in_range_steps if statistics.is_failure(step.reward, True, {})]
    goals = [step for step in in_range_steps if not statistics.is_failure(step.reward, True, {})]
    # With a step cost, a termination without a bonus may be a failure if others have a bonus.
    has_bonus = statistics.median < 0 and any(step.reward > high for step in terminal_steps)
    if goals and (failures or statistics.median > 0 or has_bonus):
        return (
            f"a terminal reward of {goals[0].reward:.4g} would count as the goal, but it is in the "
            "range of the non-terminal rewards"
        )
    max_length = max(step.step_number for step in steps)
    at_limit_count = sum(step.step_number == max_length for step in failures)
    if at_limit_count >= max(_MIN_TIME_LIMIT_EPISODES, len(failures) * _MIN_TIME_LIMIT_FRACTION):
        return (
            f"{at_limit_count} episodes terminated at exactly step {max_length}, which may be a "
            "time limit"
        )
    return ""


def _find_shaping_ambiguity(low: float, high: float, terminal_steps: list[SampledStep]) -> str:
    """Return why terminal rewards overlap shaped rewards from ``low`` to ``high``, or ""."""
    prefix = f"non-terminal rewards vary from {low:.4g} to {high:.4g}"
    if not terminal_steps:
        return f"{prefix}, and no terminal reward was observed"
    margin = high - low  # a trained policy reaches rewards that random actions do not
    for step in terminal_steps:
        if low - margin <= step.reward <= high + margin:
            return f"{prefix}, so a terminal reward of {step.reward:.4g} may be a failure or a goal"
    return ""
