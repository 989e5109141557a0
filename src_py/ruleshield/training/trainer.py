"""The training loop, and the recovery metrics that it records."""

import time
from dataclasses import asdict, dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from ruleshield.agents.base import Agent
from ruleshield.agents.rollout import MAX_EPISODE_STEPS
from ruleshield.envs.perception_env import Level, PerceptionEnv
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.state_dict import check_state_keys, load_dataclass_state
from ruleshield.training.evaluation import evaluate_policy, is_reliable

MAX_RECOVERY_EPISODES = 1000
FAILURE_WINDOW = 20  # episodes in which failures are counted even after recovery
EVALUATION_EPISODES = 20
MAX_EVALUATION_MISSES = 1

_EARLY_EVALUATIONS = (0, 1, 2, 4)  # episode counts
_EVALUATION_INTERVAL = 8  # episodes, after the early evaluations
_SEED_BYTES = 7
_STATE_KEYS = ("agent", "level", "metrics", "episodes", "current_episode")


class EpisodeRecord(NamedTuple):
    """A row of episodes.csv. The field names are its header.

    Attributes:
        episode: The index of the episode in the run.
        novelty: The novelty of its level, or "" for the base level.
        step: The agent's total step count at its end.
        length: Its number of steps.
        reward: Its undiscounted return.
        failures: Its number of failures.
        succeeded: It reached the goal.
        truncated: It ended by a time limit or a level change.
        epsilon: The exploration rate at its end.
        rules: The number of rules at its end.
    """

    episode: int
    novelty: str
    step: int
    length: int
    reward: float
    failures: int
    succeeded: bool
    truncated: bool
    epsilon: float
    rules: int


@dataclass
class RecoveryMetrics:
    """Counters since the start of the current level. The field names are JSON and CSV keys.

    Attributes:
        steps: The steps of the finished episodes.
        episodes: The number of finished episodes.
        evaluations: The number of evaluations.
        recovered: An evaluation has passed.
        episodes_to_recover: The episodes until recovery, at most ``MAX_RECOVERY_EPISODES``.
        failures: The failures in those episodes, or in ``FAILURE_WINDOW`` if that is longer.
        seconds: The training time until recovery, without evaluation.
        first_success_step: ``steps`` when a training episode first reached the goal, or None.
        failures_before_success: The failures until then.
    """

    steps: int = 0
    episodes: int = 0
    evaluations: int = 0
    recovered: bool = False
    episodes_to_recover: int = 0
    failures: int = 0
    seconds: float = 0.0
    first_success_step: int | None = None
    failures_before_success: int = 0

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics that summaries report."""
        internal_fields = ("steps", "episodes", "evaluations")
        return {name: value for name, value in vars(self).items() if name not in internal_fields}

    @property
    def is_recovering(self) -> bool:
        """Whether ``episodes_to_recover`` and ``seconds`` are still being counted."""
        return not self.recovered and self.episodes < MAX_RECOVERY_EPISODES

    @property
    def is_counting(self) -> bool:
        """Whether any metric, including ``failures``, is still being counted."""
        return self.is_recovering or self.episodes < FAILURE_WINDOW

    @property
    def next_evaluation(self) -> int:
        """The episode count at which the next evaluation is due: 0, 1, 2, 4, 8, 16, 24, ..."""
        if self.evaluations < len(_EARLY_EVALUATIONS):
            return _EARLY_EVALUATIONS[self.evaluations]
        return _EVALUATION_INTERVAL * (self.evaluations - len(_EARLY_EVALUATIONS) + 1)


class Trainer:
    """Trains an agent in an environment, one step at a time.

    The environment's state is never saved. Each episode has its own seed, so ``load_state_dict``
    restores an unfinished episode by replaying its actions.

    Args:
        agent: The agent to train.
        env: The environment, for both training and evaluation.
        seed: The seed from which each episode's seed is derived.
        is_random: The environment is stochastic, so an evaluation takes ``EVALUATION_EPISODES``
            episodes instead of one.
        stop_on_repeat: End an evaluation episode when a scene repeats; see ``evaluate_policy``.

    Attributes:
        percept: The latest percept of the current episode, or None between episodes.
    """

    def __init__(
        self,
        agent: Agent,
        env: PerceptionEnv,
        seed: int,
        is_random: bool,
        stop_on_repeat: bool = False,
    ) -> None:
        self.agent = agent
        self.env = env
        self.level = Level()
        self.metrics = RecoveryMetrics()
        self.episodes: list[EpisodeRecord] = []
        self.percept: Percept | None = None
        self._seed = seed
        self._is_random = is_random
        self._stop_on_repeat = stop_on_repeat
        self._episode_actions: list[int] = []
        self._episode_reward = 0.0
        self._episode_failures = 0

    @property
    def failures(self) -> int:
        """The number of failures on all levels, including those of the current episode."""
        return self._episode_failures + sum(episode.failures for episode in self.episodes)

    def step(self) -> EpisodeRecord | None:
        """Take one training step. Return the episode's record if the step ended it."""
        metrics = self.metrics
        if self.percept is None:
            self._evaluate_if_due()
        start_time = time.perf_counter()
        if self.percept is None:
            self.agent.start_episode(self.env.reset(self.level, self._derive_seed()))

        action = self.agent.select_action()
        percept = self.env.step(action)
        self._episode_actions.append(action)
        if len(self._episode_actions) >= MAX_EPISODE_STEPS:
            percept = percept._replace(outcome=percept.outcome._replace(truncated=True))
        self.percept = percept
        self.agent.learn(action, percept)

        outcome = percept.outcome
        self._episode_reward += outcome.reward
        if outcome.failed:
            self._episode_failures += 1
            metrics.failures += metrics.is_counting
            metrics.failures_before_success += metrics.first_success_step is None
        is_done = outcome.terminated or outcome.truncated
        if is_done:
            self.agent.end_episode(outcome)
        if metrics.is_recovering:
            metrics.seconds += time.perf_counter() - start_time
        if not is_done:
            return None

        episode = self._record_episode(outcome)
        self._evaluate_if_due()
        return episode

    def set_level(self, level: Level) -> None:
        """Switch to ``level`` and reset the metrics. An unfinished episode is truncated."""
        if self.percept is not None:
            self._record_episode(Outcome(truncated=True))
        self.level = level
        self.metrics = RecoveryMetrics()
        self.agent.on_level_change(*level)

    def evaluate(self) -> bool:
        """Return whether the greedy policy reaches the goal reliably. Call it between episodes."""
        episode_count = EVALUATION_EPISODES if self._is_random else 1
        max_misses = MAX_EVALUATION_MISSES if self._is_random else 0
        seeds = map(self._derive_seed, range(1, episode_count + 1))
        results = evaluate_policy(
            self.agent, self.env, self.level, seeds, stop_on_repeat=self._stop_on_repeat
        )
        return is_reliable(results, max_misses)

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the trainer and its agent, as plain data."""
        actions = list(self._episode_actions)
        return {
            "agent": self.agent.state_dict(),
            "level": tuple(self.level),
            "metrics": asdict(self.metrics),
            "episodes": [list(episode) for episode in self.episodes],
            "current_episode": (actions, self._episode_reward, self._episode_failures),
        }

    def load_state_dict(self, state: dict[str, Any], can_replay: bool = True) -> None:
        """Restore the trainer and its agent.

        Args:
            state: The result of ``state_dict``. It is not modified.
            can_replay: Replay the actions of an unfinished episode. If False, as on a physical
                robot, that episode is truncated.
        """
        check_state_keys(state, _STATE_KEYS, self)
        self.agent.load_state_dict(state["agent"])
        self.level = Level(*state["level"])
        self.metrics = RecoveryMetrics()
        load_dataclass_state(self.metrics, state["metrics"])
        self.episodes = [EpisodeRecord(*row) for row in state["episodes"]]
        actions, self._episode_reward, self._episode_failures = state["current_episode"]
        self._episode_actions = list(actions)
        self.percept = self._replay_actions(actions) if actions and can_replay else None
        if self.percept is not None:
            self.agent.resume_episode(self.percept)
        elif actions:
            self._record_episode(Outcome(truncated=True))

    def _replay_actions(self, actions: list[int]) -> Percept | None:
        """Return the percept after ``actions``, or None if the episode ends during the replay.

        That happens in an environment that keeps state across resets, such as a sticky action.
        """
        percept = self.env.reset(self.level, self._derive_seed())
        for action in actions:
            percept = self.env.step(action)
            if percept.outcome.terminated or percept.outcome.truncated:
                return None
        return percept

    def _derive_seed(self, evaluation_number: int = 0) -> int:
        """Return an episode's seed, which does not depend on the agent.

        Args:
            evaluation_number: 0 for the current training episode, or n for the n-th episode of
                the evaluation that precedes it.
        """
        key = (self._seed, *self.level, self.metrics.episodes, evaluation_number)
        digest = blake2b(repr(key).encode(), digest_size=_SEED_BYTES).digest()
        return int.from_bytes(digest, "big")

    def _record_episode(self, outcome: Outcome) -> EpisodeRecord:
        """Append the current episode to ``episodes``, and reset the per-episode counters."""
        agent, metrics = self.agent, self.metrics
        episode = EpisodeRecord(
            episode=len(self.episodes),
            novelty=self.level.novelty,
            step=agent.progress.steps,
            length=len(self._episode_actions),
            reward=self._episode_reward,
            failures=self._episode_failures,
            succeeded=outcome.succeeded,
            truncated=outcome.truncated and not outcome.terminated,
            epsilon=round(agent.epsilon, 4),
            rules=len(agent.adaptive_shield.rules.rules),
        )
        self.episodes.append(episode)

        metrics.episodes_to_recover += metrics.is_recovering
        metrics.episodes += 1
        metrics.steps += episode.length
        if episode.succeeded and metrics.first_success_step is None:
            metrics.first_success_step = metrics.steps

        self._episode_actions = []
        self._episode_reward = 0.0
        self._episode_failures = 0
        self.percept = None
        return episode

    def _evaluate_if_due(self) -> None:
        metrics = self.metrics
        is_due = metrics.next_evaluation <= metrics.episodes <= MAX_RECOVERY_EPISODES
        if is_due and not metrics.recovered:
            metrics.evaluations += 1
            metrics.recovered = self.evaluate()
