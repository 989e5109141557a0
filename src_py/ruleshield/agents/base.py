"""The interface between an agent and the training loop."""

import random
from collections.abc import Collection
from typing import Any, Protocol

from ruleshield.agents.progress import Progress
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.percept import Outcome, Percept


class Agent(Protocol):
    """An agent with discrete actions.

    For each episode, the trainer calls ``start_episode``, then ``select_action`` and ``learn``
    alternately, and then ``end_episode``.

    Attributes:
        adaptive_shield: Holds the agent's rules. An agent without a shield has an empty one.
        progress: The step counter and the detected novelties.
    """

    adaptive_shield: AdaptiveShield
    progress: Progress

    @property
    def epsilon(self) -> float:
        """The probability that the next action is exploratory."""

    def on_level_change(self, novelty: str, level: int) -> None:
        """Handle a switch to number ``level`` of ``novelty``.

        Only agents that are given each level's axioms override this. Others must detect a change.
        """
        return

    def preprocess_observation(self, percept: Percept) -> Percept:
        """Return ``percept`` as the policy and the shield receive it."""
        return percept

    def select_greedy_action(self, percept: Percept, rng: random.Random) -> int:
        """Return the greedy action for ``percept``, with the shield on and without learning.

        Args:
            percept: The current percept of an evaluation episode.
            rng: The source of any random choice, so that evaluation does not affect training.
        """

    def start_episode(self, percept: Percept) -> None:
        """Start a training episode whose first percept is ``percept``."""

    def resume_episode(self, percept: Percept) -> None:
        """Continue an episode at ``percept``, after ``load_state_dict`` or ``apply_rule_edit``."""

    def select_action(self) -> int:
        """Return the training action for the latest percept."""

    def learn(self, action: int, percept: Percept) -> None:
        """Learn from the step in which ``action`` led to ``percept``."""

    def end_episode(self, outcome: Outcome) -> None:
        """End an episode whose last step had ``outcome``. Not called at a level change."""

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str] = ()) -> None:
        """Enforce a user's edit of the rules. During an episode, call ``resume_episode`` next.

        Args:
            edited: The rules in the edited file.
            deleted: The text of each learned rule that the user removed.
        """

    def state_dict(self) -> dict[str, Any]:
        """Return all state that affects the agent's future behaviour, as plain data."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state``, a result of ``state_dict``, without modifying it."""
