"""Sample a custom domain with random actions, to infer the defaults of ``define``."""

from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ruleshield.envs.domain import Domain
from ruleshield.envs.failure_ambiguity import SampledStep
from ruleshield.envs.failure_criteria import RewardStatistics
from ruleshield.envs.perception_env import DomainSimulator
from ruleshield.envs.random_rollout import run_random_rollout
from ruleshield.errors import RuleshieldError

_SAMPLE_SIZE = 1000  # observations, including those from resets

# Validation takes the minimum number of steps, and continues up to the maximum until this many
# episodes have terminated.
_MIN_VALIDATION_STEPS, _MAX_VALIDATION_STEPS = 2000, 8000
_VALIDATION_EPISODES = 30


class RolloutSample(NamedTuple):
    """The data from which bins and the default failure test are fitted."""

    observations: list[Any]
    reward_statistics: RewardStatistics


def sample_rollout(domain: Domain) -> RolloutSample:
    """Run a seeded random rollout. Raise RuleshieldError if ``domain`` is not simulated."""
    if not domain.simulated:
        raise RuleshieldError(
            f"{domain.name} is not known to be simulated, so no random actions are taken in it. "
            "Define it with simulated=True, or with `failed` and either `detect` or the bins of "
            "`measures`"
        )
    with closing(DomainSimulator(domain)) as simulator:
        # An environment may reuse one observation buffer.
        steps = [deepcopy(step) for step in islice(run_random_rollout(simulator), _SAMPLE_SIZE)]
    observations = [observation for _, observation, _ in steps]
    outcomes = [outcome for action, _, outcome in steps if action is not None]
    statistics = RewardStatistics.from_rewards(
        [outcome.reward for outcome in outcomes if not outcome.terminated],
        [outcome.reward for outcome in outcomes if outcome.terminated],
    )
    return RolloutSample(observations, statistics)


def sample_validation_steps(domain: Domain) -> list[SampledStep]:
    """Return seeded random steps of ``domain``, with the ``info`` that the default test reads."""
    labels: dict[str, Any] = {}

    def record_labels(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
        nonlocal labels
        labels = {key: info[key] for key in ("cost", "is_success") if key in info}
        return False, False

    steps: list[SampledStep] = []
    step_number = terminal_count = 0
    with closing(DomainSimulator(replace(domain, classify_outcome=record_labels))) as simulator:
        for action, _, outcome in run_random_rollout(simulator):
            step_number = 0 if action is None else step_number + 1
            if action is not None:
                steps.append(SampledStep(outcome.reward, outcome.terminated, labels, step_number))
            terminal_count += outcome.terminated
            has_enough_episodes = terminal_count >= _VALIDATION_EPISODES
            step_limit = _MIN_VALIDATION_STEPS if has_enough_episodes else _MAX_VALIDATION_STEPS
            if len(steps) >= step_limit:
                break
    return steps
