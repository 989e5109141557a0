"""Detect from experience that the environment has changed. Field names are checkpoint keys."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Any
from zlib import crc32

from ruleshield.agents.rdq.exploration import GridCell
from ruleshield.scene.percept import Percept

MIN_HIT_STREAK = 200  # consecutive correct predictions before a misprediction is a novelty
MAX_CONTEXTS = 100_000  # bounds the memory of a detector

BASELINE_EPISODES = 20
MIN_GOOD_BASELINE_EPISODES = 17
DROP_EPISODES = 5

# Slices of the fields of an Object.
_GEOMETRY_AND_VELOCITY = slice(1, None)
_VELOCITY = slice(5, None)


class NoveltyType(Enum):
    """The evidence for a novelty. The values are stored in summary.json."""

    CONTROLS = "an action has another effect"
    LAYOUT = "things stand or move differently"
    HIDDEN_LAYOUT = "things stand elsewhere, and the policy's input does not show it"
    RETURN = "the return has dropped"

    @property
    def invalidates_replay(self) -> bool:
        """Whether stored transitions may contradict new ones that have the same features."""
        return self is not NoveltyType.LAYOUT


@dataclass
class TransitionChangeDetector:
    """Predicts that each context has the same outcome as on its previous occurrence.

    A misprediction counts as a change only after ``MIN_HIT_STREAK`` correct predictions, so
    stochastic outcomes cause no detection.

    Attributes:
        predictions: The latest outcome of each context.
        hit_streak: The number of correct predictions since the latest misprediction.
        is_deterministic: No misprediction has occurred since the start or the latest change.
    """

    predictions: dict[Any, Any] = field(default_factory=dict)
    hit_streak: int = 0
    is_deterministic: bool = True

    def detect_change(self, context: Any, outcome: Any) -> bool:
        """Record the ``outcome`` of ``context``. Return whether a reliable prediction failed."""
        prediction = self.predictions.get(context)
        if prediction == outcome:
            self.hit_streak += 1
            return False
        is_miss = prediction is not None
        is_change = is_miss and self.hit_streak >= MIN_HIT_STREAK
        is_first_miss = is_miss and self.is_deterministic
        if is_change or is_first_miss or len(self.predictions) >= MAX_CONTEXTS:
            self.predictions.clear()
        if is_miss:
            self.hit_streak = 0
            self.is_deterministic = is_change
        self.predictions[context] = outcome
        return is_change


@dataclass
class LayoutChangeDetector(TransitionChangeDetector):
    """Predicts, for each cell, the positions of static objects and the velocities of moving ones.

    Attributes:
        feature_checksums: The CRC-32 of the policy's input on the latest visit to each cell.
    """

    feature_checksums: dict[GridCell, int] = field(default_factory=dict)

    def detect_novelty(self, cell: GridCell, percept: Percept) -> NoveltyType | None:
        """Record ``percept``, observed in ``cell``. Return the novelty that it shows, if any."""
        objects = percept.scene.objects
        # hash() of a string differs between processes, so it cannot be stored in a checkpoint.
        class_checksum = crc32("".join([obj.kind for obj in objects]).encode())
        invariants = [
            obj[_VELOCITY] if obj.vx or obj.vy else obj[_GEOMETRY_AND_VELOCITY] for obj in objects
        ]
        layout_hash = hash((class_checksum, *invariants))

        if len(self.feature_checksums) >= MAX_CONTEXTS:
            self.feature_checksums.clear()
        previous_checksum = self.feature_checksums.get(cell)
        checksum = self.feature_checksums[cell] = crc32(percept.features.tobytes())

        if not self.detect_change(cell, layout_hash):
            return None
        return NoveltyType.HIDDEN_LAYOUT if checksum == previous_checksum else NoveltyType.LAYOUT


@dataclass
class ReturnDropDetector:
    """Detects a sustained drop in the episode return (RDQ, section 6)."""

    recent_returns: list[float] = field(default_factory=list)
    best_return: float = -math.inf

    def detect_drop(self, episode_return: float, drop_fraction: float) -> bool:
        """Record a return. Return whether ``DROP_EPISODES`` low ones follow a good baseline.

        Args:
            episode_return: The return of the episode that has just ended.
            drop_fraction: A return is low if it is more than this fraction below the best one.
        """
        window_size = BASELINE_EPISODES + DROP_EPISODES
        self.recent_returns = [*self.recent_returns, episode_return][-window_size:]
        self.best_return = max(self.best_return, episode_return)
        if len(self.recent_returns) < window_size:
            return False
        threshold = self.best_return - drop_fraction * abs(self.best_return)
        is_good = [value >= threshold for value in self.recent_returns]
        has_good_baseline = sum(is_good[:BASELINE_EPISODES]) >= MIN_GOOD_BASELINE_EPISODES
        return has_good_baseline and not any(is_good[BASELINE_EPISODES:])
