"""An agent's step counter, and the state of its adaptation to the latest novelty."""

from dataclasses import dataclass, field

from ruleshield.scene.percept import Outcome

SUCCESSES_TO_ADAPT = 6  # successful episodes after which the adaptation to a novelty ends
INITIAL_MAX_IDLE_EPISODES = 3


@dataclass(slots=True)
class Progress:
    """Counters that every agent has. The field names are checkpoint keys.

    Attributes:
        steps: The number of training steps.
        episode_return: The return of the current episode so far.
        visited_cell_count: The number of visited grid cells at the end of the previous episode.
        novelties: The step and the description of each detected novelty.
        remaining_successes: The successful episodes until the current adaptation ends.
        is_relearning: A novelty cleared the replay buffer, and the adaptation has not ended.
        epsilon_floor: A lower bound on ε, raised while the agent does not reach the goal.
        idle_episodes: The truncated episodes, since the last success, that visited no new cell.
        max_idle_episodes: The value of ``idle_episodes`` that sets ``is_stuck``.
        is_stuck: The agent may test the rules that block its progress.
    """

    steps: int = 0
    episode_return: float = 0.0
    visited_cell_count: int = 0
    novelties: list[tuple[int, str]] = field(default_factory=list)
    remaining_successes: int = 0
    is_relearning: bool = False
    epsilon_floor: float = 0.0
    idle_episodes: int = 0
    max_idle_episodes: int = INITIAL_MAX_IDLE_EPISODES
    is_stuck: bool = False

    def record_novelty(self, description: str, invalidates_replay: bool) -> None:
        """Start adapting to a novelty.

        Args:
            description: The text for the log and for summary.json.
            invalidates_replay: The agent clears its replay buffer.
        """
        self.novelties.append((self.steps, description))
        self.remaining_successes = SUCCESSES_TO_ADAPT
        self.is_relearning |= invalidates_replay
        self.visited_cell_count = 0
        self.idle_episodes = 0
        self.max_idle_episodes = INITIAL_MAX_IDLE_EPISODES
        self.is_stuck = False

    def record_episode(
        self, outcome: Outcome, visited_cell_count: int, high_epsilon: float
    ) -> None:
        """Update the counters at the end of an episode.

        Args:
            outcome: The outcome of its last step.
            visited_cell_count: The number of grid cells visited since the latest novelty.
            high_epsilon: The value of ``epsilon_floor`` while the agent searches for the goal.
        """
        is_idle = outcome.truncated and visited_cell_count == self.visited_cell_count
        self.visited_cell_count = visited_cell_count
        self.idle_episodes = 0 if outcome.succeeded else self.idle_episodes + is_idle
        self.is_stuck |= self.idle_episodes >= self.max_idle_episodes
        if not self.remaining_successes:
            return

        has_no_success_yet = self.remaining_successes == SUCCESSES_TO_ADAPT
        is_searching = outcome.truncated or (self.is_relearning and has_no_success_yet)
        if is_searching and not outcome.succeeded:
            self.epsilon_floor = high_epsilon
        else:
            self.epsilon_floor /= 2
        self.remaining_successes -= outcome.succeeded
        if not self.remaining_successes:
            self.epsilon_floor = 0.0
            self.is_relearning = False

    def record_failed_test(self) -> None:
        """Double the wait before the next rule test, as this one confirmed its rule."""
        if self.is_stuck:
            self.is_stuck = False
            self.idle_episodes = 0
            self.max_idle_episodes *= 2
