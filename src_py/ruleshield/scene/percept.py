"""An agent's input at one environment step."""

from typing import NamedTuple

import numpy as np

from ruleshield.scene.objects import Scene


class Outcome(NamedTuple):
    """The result of one step.

    Attributes:
        reward, terminated, truncated: As in Gymnasium's ``step``.
        failed: Whether the domain classifies the step as a failure. A time limit never is one.
        succeeded: Whether the step reached the goal.
        illegal_actions: Bitset of the next actions that the environment's masks exclude.
    """

    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    failed: bool = False
    succeeded: bool = False
    illegal_actions: int = 0


class Percept(NamedTuple):
    """The ``scene`` for the rules, the ``features`` for the policy, and the step's ``outcome``."""

    scene: Scene
    features: np.ndarray
    outcome: Outcome
