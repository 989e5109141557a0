"""Read the action masks that an environment publishes."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.errors import RuleshieldError

_MASK_KEY = "action_mask"


class ActionMaskReader:
    """Combines ``action_masks()``, ``info["action_mask"]`` and ``observation["action_mask"]``."""

    def __init__(self, env: gym.Env) -> None:
        self._action_count = int(getattr(env.action_space, "n", 0))
        self._mask_owner = _find_mask_owner(env)

    def read_illegal_actions(self, observation: Any, info: Any) -> int:
        """Return the bitset of the actions that any mask excludes after a reset or a step.

        Masks that leave no action, as is usual in a terminal state, exclude nothing.
        """
        illegal_actions = 0
        if self._mask_owner is not None:
            mask = self._mask_owner.action_masks
            illegal_actions = self._encode_mask(
                "action_masks()", mask() if callable(mask) else mask
            )
        for name, values in (("info", info), ("observation", observation)):
            if isinstance(values, dict | Mapping) and _MASK_KEY in values:
                illegal_actions |= self._encode_mask(f"{name}[{_MASK_KEY!r}]", values[_MASK_KEY])
        return 0 if illegal_actions == (1 << self._action_count) - 1 else illegal_actions

    def _encode_mask(self, source: str, mask: Any) -> int:
        if mask is None:
            return 0
        flags = np.ravel(mask).tolist()
        if len(flags) != self._action_count or any(flag not in (0, 1) for flag in flags):
            raise RuleshieldError(
                f"the environment's {source} must have one boolean for each of its "
                f"{self._action_count} actions, got {mask!r}. A wrapper that changes the actions "
                "must translate the mask too"
            )
        return sum(1 << action for action, is_legal in enumerate(flags) if not is_legal)


def _find_mask_owner(env: gym.Env) -> Any:
    """Return the outermost layer of ``env`` that has ``action_masks``, or None."""
    while not hasattr(env, "action_masks"):
        if not isinstance(env, gym.Wrapper):
            return None
        env = env.env
    return env
