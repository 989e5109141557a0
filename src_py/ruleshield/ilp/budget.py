"""Deterministic accounting of search work."""

import math
import time


class SearchBudget:
    """Counts work in candidates. One candidate is one clause tested on a small binding table.

    Larger tests and joins cost several candidates. The count is independent of the clock, so
    without a time limit the same examples always give the same program.

    Attributes:
        consumed: The total number of candidates charged so far.
    """

    def __init__(self) -> None:
        self.consumed = 0
        self._limit = math.inf
        self._deadline = math.inf

    @property
    def is_exhausted(self) -> bool:
        return self.consumed >= self._limit or time.monotonic() >= self._deadline

    def set_limit(self, candidates: float, seconds: float = math.inf) -> None:
        """Allow ``candidates`` more candidates, within ``seconds`` from now."""
        self._limit = self.consumed + candidates
        self._deadline = time.monotonic() + seconds

    def consume(self, candidates: int) -> None:
        self.consumed += candidates
