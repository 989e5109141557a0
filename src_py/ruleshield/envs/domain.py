"""The ``Domain`` type, and the helpers that built-in domains use to generate levels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.scene.objects import Scene
from ruleshield.scene.vocabulary import Vocabulary

NO_NOVELTY = ""

_DIRECTION_COUNT = 4


@dataclass(frozen=True)
class Domain:
    """An environment with its detector, encoder and failure test.

    Attributes:
        make: Creates the environment, given a novelty (or ``NO_NOVELTY``) and a level number.
        detect: Converts an observation to a scene.
        encode: Converts an observation to the policy input.
        classify_outcome: Converts ``(reward, terminated, info)`` to ``(failed, succeeded)``.
        vocabulary: The names that rules may use.
        novelties: The novelty names that ``make`` accepts.
        simulated: Whether failures are harmless and a seed reproduces an episode. Rules may then
            be tested and dropped, and a run can resume in mid-episode.
        random: Whether episodes differ, so that an evaluation needs several.
        stop: The action to take outside simulation when all actions are forbidden.
        tuning: Default settings for this domain, by dotted key.
        locate_agent: Given the environment, returns the agent's centre in the rendered image and
            the pixels per length unit. Videos use it to overlay the scene.
    """

    name: str
    make: Callable[[str, int], gym.Env]
    detect: Callable[[Any], Scene]
    encode: Callable[[Any], np.ndarray]
    classify_outcome: Callable[[float, bool, dict[str, Any]], tuple[bool, bool]]
    vocabulary: Vocabulary
    novelties: tuple[str, ...] = ()
    simulated: bool = False
    random: bool = True
    stop: int | None = None
    tuning: Mapping[str, Any] = field(default_factory=dict)
    locate_agent: Callable[[Any], tuple[float, float, float]] | None = None

    def check_novelty(self, novelty: str) -> None:
        """Raise RuleshieldError unless ``novelty`` is ``NO_NOVELTY`` or one of ``novelties``."""
        if novelty != NO_NOVELTY and novelty not in self.novelties:
            raise RuleshieldError(
                format_unknown_name_error(f"{self.name} novelty", novelty, self.novelties)
            )


def create_level_rng(novelty: str, level: int) -> np.random.Generator:
    """Return a generator whose seed depends only on ``novelty`` and ``level``."""
    return np.random.default_rng([level, *novelty.encode()])


class SwappedControls(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Maps action ``i`` to action ``effects[i]`` of the wrapped environment."""

    def __init__(self, env: gym.Env, effects: tuple[int, ...]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, effects=effects)
        gym.ActionWrapper.__init__(self, env)
        self.effects = effects

    def action(self, action: int) -> int:
        return self.effects[action]


def swap_controls(env: gym.Env, rng: np.random.Generator) -> gym.Env:
    """Wrap ``env`` with a derangement, drawn from ``rng``, of its first four (move) actions."""
    derangements = [
        permutation
        for permutation in permutations(range(_DIRECTION_COUNT))
        if all(action != effect for action, effect in enumerate(permutation))
    ]
    direction_effects = derangements[rng.integers(len(derangements))]
    other_actions = range(_DIRECTION_COUNT, int(env.action_space.n))  # type: ignore[attr-defined]
    return SwappedControls(env, (*direction_effects, *other_actions))
