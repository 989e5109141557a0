"""The environment interface of agents, which yields percepts, and its in-process implementation."""

import weakref
from typing import Any, NamedTuple, Protocol

import gymnasium as gym

from ruleshield.envs.domain import NO_NOVELTY, Domain
from ruleshield.errors import RuleshieldError
from ruleshield.scene.action_masks import ActionMaskReader
from ruleshield.scene.percept import Outcome, Percept

#: Seeds below this fit a C ``int`` and NumPy's legacy generator.
_PORTABLE_SEED_LIMIT = 1 << 31
_SEED_RANGE_ERRORS = (
    ValueError,
    OverflowError,
    TypeError,
    AssertionError,
    RuntimeError,
    gym.error.Error,
)


class Level(NamedTuple):
    """A novelty name, and the number that selects one of its levels."""

    novelty: str = NO_NOVELTY
    number: int = 0


class PerceptionEnv(Protocol):
    """An environment combined with its detector and encoder, in this process or over ROS."""

    def reset(self, level: Level, seed: int) -> Percept: ...

    def step(self, action: int) -> Percept: ...


class DomainSimulator:
    """Owns the Gymnasium environment of ``domain``, and recreates it when the level changes.

    ``env`` is closed exactly once: by ``close``, on garbage collection, or at process exit.
    """

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._open_level(Level())

    def reset(self, level: Level, seed: int) -> tuple[Any, Outcome]:
        """Start an episode of ``level`` with ``seed``. Return the observation and the outcome."""
        if level != self._level:
            self._domain.check_novelty(level.novelty)
            self.close()
            self._open_level(level)
        try:
            result = self._reset_env(seed)
        except TypeError as error:
            if "unexpected keyword" not in str(error):
                raise
            raise self._create_old_api_error("reset() takes no seed or options") from None
        if not isinstance(result, tuple) or len(result) != 2:
            raise self._create_old_api_error("reset() does not return (observation, info)")
        observation, info = result
        illegal_actions = self._mask_reader.read_illegal_actions(observation, info)
        return observation, Outcome(illegal_actions=illegal_actions)

    def step(self, action: int) -> tuple[Any, Outcome]:
        """Apply ``action``. Return the observation and the outcome."""
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ValueError as error:
            if "expected 5, got 4" not in str(error):
                raise
            raise self._create_old_api_error("step() returns four values, not five") from None
        reward, terminated = float(reward), bool(terminated)
        failed, succeeded = self._domain.classify_outcome(reward, terminated, info)
        illegal_actions = self._mask_reader.read_illegal_actions(observation, info)
        outcome = Outcome(reward, terminated, bool(truncated), failed, succeeded, illegal_actions)
        return observation, outcome

    def close(self) -> None:
        """Close ``env``. Further calls have no effect."""
        self._finalizer()

    def _open_level(self, level: Level) -> None:
        self.env = self._domain.make(level.novelty, level.number)
        self._level = level
        self._finalizer = weakref.finalize(self, self.env.close)
        self._mask_reader = ActionMaskReader(self.env)

    def _reset_env(self, seed: int) -> Any:
        """Reset with ``seed``, or with its low 31 bits if the environment rejects it.

        The full seed is tried every time, so that an episode depends on ``seed`` alone.
        """
        try:
            return self.env.reset(seed=seed)
        except _SEED_RANGE_ERRORS:
            if seed < _PORTABLE_SEED_LIMIT:
                raise
        return self.env.reset(seed=seed % _PORTABLE_SEED_LIMIT)

    def _create_old_api_error(self, detail: str) -> RuleshieldError:
        return RuleshieldError(
            f"{self._domain.name}: {detail}. That is the old Gym API, which does not distinguish "
            "truncation from termination. Port it to Gymnasium, or wrap it with Shimmy."
        )


def build_percept(domain: Domain, observation: Any, outcome: Outcome) -> Percept:
    """Run the detector and the encoder of ``domain`` on ``observation``, and add ``outcome``."""
    return Percept(domain.detect(observation), domain.encode(observation), outcome)


class LocalPerceptionEnv:
    """A ``PerceptionEnv`` that runs the simulator and the detector in this process."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self.simulator = DomainSimulator(domain)

    def reset(self, level: Level, seed: int) -> Percept:
        return build_percept(self._domain, *self.simulator.reset(level, seed))

    def step(self, action: int) -> Percept:
        return build_percept(self._domain, *self.simulator.step(action))
