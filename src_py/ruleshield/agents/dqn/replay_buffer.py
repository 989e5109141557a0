"""A ring buffer that stores each observation once. A transition ends in the following slot."""

import os
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ruleshield.errors import RuleshieldError
from ruleshield.state_dict import check_state_keys

# The type of the step that starts in a slot.
NO_STEP = 0  # the newest observation, or the last one of an episode
NONTERMINAL_STEP = 1
TERMINAL_STEP = 2

MAX_MEMORY_FRACTION = 0.8

_SLOT_OVERHEAD_BYTES = 14  # action, reward, step type and mask
_ARRAY_NAMES = ("features", "actions", "rewards", "step_types", "forbidden_masks")

# Knuth's MMIX linear congruential generator. Passing a NumPy generator to numba would take longer
# than sampling the batch.
_LCG_MULTIPLIER = np.uint64(6364136223846793005)
_LCG_INCREMENT = np.uint64(1442695040888963407)
_HALF_WORD_BITS = np.uint64(32)


def get_memory_limit() -> int:
    """Return the physical memory of this machine, in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class TransitionBatch(NamedTuple):
    """Preallocated arrays for B n-step transitions.

    Attributes:
        slots: Shape (2B,). The B start slots, followed by the B end slots.
        features: Shape (2B, *observation shape). The observations in ``slots``.
        returns: Shape (B,). The discounted sum of each transition's rewards.
        discounts: Shape (B,). The factor of the end state's value; 0 if that state is terminal.
    """

    slots: np.ndarray
    features: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray

    @classmethod
    def allocate(cls, sample_observation: np.ndarray, batch_size: int) -> "TransitionBatch":
        """Return zeros for ``batch_size`` transitions of arrays like ``sample_observation``."""
        row_count = 2 * batch_size
        return cls(
            slots=np.zeros(row_count, np.int64),
            features=np.zeros((row_count, *sample_observation.shape), sample_observation.dtype),
            returns=np.zeros(batch_size, np.float32),
            discounts=np.zeros(batch_size, np.float32),
        )


class ReplayBuffer:
    """Stores observations, each with its forbidden actions and the step that was taken from it.

    Args:
        sample_observation: Any observation, for its shape and dtype.
        capacity: The number of observations to keep.
        seed: The seed for sampling.
        frame_count: If above 1, an observation is a stack of this many frames, newest last, padded
            with the episode's first frame. Only the newest frame is stored.

    Raises:
        RuleshieldError: The observation is not such a stack, or the buffer exceeds the memory.
    """

    def __init__(
        self, sample_observation: np.ndarray, capacity: int, seed: int, frame_count: int = 1
    ) -> None:
        if frame_count > 1 and len(sample_observation) != frame_count:
            raise RuleshieldError(
                f"learner.frames={frame_count} requires observation.shape[0] == {frame_count}, "
                f"got shape {sample_observation.shape}"
            )
        frame = sample_observation[-1] if frame_count > 1 else sample_observation
        self.nbytes = capacity * (frame.nbytes + _SLOT_OVERHEAD_BYTES)
        if self.nbytes > MAX_MEMORY_FRACTION * get_memory_limit():
            raise RuleshieldError(
                f"a replay buffer of {capacity:,} observations needs {self.nbytes / 1e9:.1f} GB, "
                f"and this machine has {get_memory_limit() / 1e9:.1f} GB; lower learner.capacity"
            )
        self.features = np.zeros((capacity, *frame.shape), dtype=frame.dtype)
        self.actions = np.zeros(capacity, dtype=np.uint8)
        self.rewards = np.zeros(capacity, dtype=np.float32)
        self.step_types = np.zeros(capacity, dtype=np.uint8)
        self.forbidden_masks = np.zeros(capacity, dtype=np.int64)
        self.size = 0
        self.transition_count = 0
        self.newest_slot = -1
        self._frame_count = frame_count
        self._flat_frames = self.features.reshape(capacity, -1)
        self._rng_state = np.random.SeedSequence(seed).generate_state(1, np.uint64)

    def add_observation(self, features: np.ndarray, forbidden_mask: int) -> None:
        """Store ``features`` in the next slot, with one bit per action in ``forbidden_mask``."""
        slot = self.newest_slot = (self.newest_slot + 1) % len(self.step_types)
        if slot == self.size:
            self.size += 1
        elif self.step_types[slot]:
            self.transition_count -= 1
        self.features[slot] = features[-1] if self._frame_count > 1 else features
        self.forbidden_masks[slot] = forbidden_mask
        self.actions[slot] = 0
        self.rewards[slot] = 0.0
        self.step_types[slot] = NO_STEP

    def add_action(self, action: int, reward: float, terminated: bool) -> None:
        """Store the step from the newest observation. Call ``add_observation`` next.

        Args:
            action: The action that was taken.
            reward: The reward of the step.
            terminated: The step ended in a terminal state. False for a time limit.
        """
        slot = self.newest_slot
        self.actions[slot] = action
        self.rewards[slot] = reward
        self.step_types[slot] = TERMINAL_STEP if terminated else NONTERMINAL_STEP
        self.transition_count += 1

    def clear(self) -> None:
        """Remove all observations."""
        self.size = 0
        self.transition_count = 0
        self.newest_slot = -1
        self.step_types[:] = NO_STEP

    def sample_batch(self, batch: TransitionBatch, max_steps: int, gamma: float) -> int:
        """Fill ``batch`` with uniformly sampled transitions. Requires ``transition_count > 0``.

        Args:
            batch: The output. Transitions whose start has no forbidden action come first.
            max_steps: The n of the n-step return. A transition never spans two episodes.
            gamma: The discount factor.

        Returns:
            The number of transitions whose start has no forbidden action.
        """
        return _sample_transitions(
            self._flat_frames,
            self.step_types,
            self.rewards,
            self.forbidden_masks,
            self.size,
            self._rng_state,
            max_steps,
            gamma,
            *batch,
        )

    def state_dict(self) -> dict[str, Any]:
        """Return copies of the filled slots and of the generator's state."""
        arrays = {name: getattr(self, name)[: self.size].copy() for name in _ARRAY_NAMES}
        return {**arrays, "newest_slot": self.newest_slot, "random": self._rng_state.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state``, a result of ``state_dict``."""
        check_state_keys(state, (*_ARRAY_NAMES, "newest_slot", "random"), self)
        self.clear()
        self.size = len(state["step_types"])
        self.newest_slot = int(state["newest_slot"])
        for name in _ARRAY_NAMES:
            getattr(self, name)[: self.size] = state[name]
        self.transition_count = int(np.count_nonzero(state["step_types"]))
        self._rng_state[:] = state["random"]


@njit(cache=True)
def _sample_transitions(
    frames: np.ndarray,
    step_types: np.ndarray,
    rewards: np.ndarray,
    forbidden_masks: np.ndarray,
    size: int,
    rng_state: np.ndarray,
    max_steps: int,
    gamma: float,
    slots: np.ndarray,
    features: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
) -> int:
    """Implement ``ReplayBuffer.sample_batch``. The last four arguments are the batch."""
    batch_size = len(returns)
    unmasked_count = 0
    masked_count = 0
    while unmasked_count + masked_count < batch_size:
        rng_state[0] = rng_state[0] * _LCG_MULTIPLIER + _LCG_INCREMENT
        random_bits = rng_state[0] >> _HALF_WORD_BITS
        start_slot = int(np.int64(random_bits * np.uint64(size) >> _HALF_WORD_BITS))

        slot = start_slot
        step_count = 0
        n_step_return = 0.0
        discount = 1.0
        while step_count < max_steps and step_types[slot] != NO_STEP:
            n_step_return += discount * rewards[slot]
            discount *= gamma * (step_types[slot] != TERMINAL_STEP)
            step_count += 1
            slot = slot + 1 if slot + 1 < len(step_types) else 0
        if not step_count:
            continue

        if forbidden_masks[start_slot]:
            masked_count += 1
            row = batch_size - masked_count
        else:
            row = unmasked_count
            unmasked_count += 1
        slots[row] = start_slot
        slots[batch_size + row] = slot
        returns[row] = n_step_return
        discounts[row] = discount
    _gather_frames(frames, step_types, slots, features.reshape(len(slots), -1, frames.shape[1]))
    return unmasked_count


@njit(cache=True)
def _gather_frames(
    frames: np.ndarray, step_types: np.ndarray, slots: np.ndarray, stacks: np.ndarray
) -> None:
    """Fill ``stacks``, shape (len(slots), frame count, frame size), from the newest frame back."""
    for row, slot in enumerate(slots):
        for frame_index in range(stacks.shape[1] - 1, -1, -1):
            source, target = frames[slot], stacks[row, frame_index]
            for column in range(len(source)):
                target[column] = source[column]
            if frame_index and step_types[slot - 1] != NO_STEP:  # else the episode starts here
                slot = (slot - 1) % len(step_types)
