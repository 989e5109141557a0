"""Select the rules of a program from a pool, by weighted set cover with local search."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from ruleshield.ilp.budget import SearchBudget

#: An error penalty above any program size, so that errors are minimised first.
EXACT_COVER_PENALTY = 1 << 20
#: The bitset with every bit set, whatever the number of examples.
ALL_EXAMPLES = -1

_MAX_RULES_FOR_PAIR_REMOVAL = 12
_EXAMPLES_PER_CANDIDATE = 3000  # for the budget cost of one bitset operation
_SAVINGS_OPERATIONS_PER_RULE = 3


class CoverCandidate(NamedTuple):
    """A rule that can be selected.

    Attributes:
        rule: The rule in any representation. The solver does not inspect it.
        size: The cost of selecting it.
        positives: Bitset of the positive examples that it covers.
        negatives: Bitset of the negative examples that it covers.
    """

    rule: Any
    size: int
    positives: int
    negatives: int = 0

    def dominates(self, other: "CoverCandidate") -> bool:
        """Return whether this rule can replace ``other`` in any program at no additional cost."""
        return (
            self.size <= other.size
            and self.positives | other.positives == self.positives
            and self.negatives | other.negatives == other.negatives
        )


def get_covered_examples(program: Iterable[CoverCandidate]) -> tuple[int, int]:
    """Return the bitsets of the positives and of the negatives that ``program`` covers."""
    positives = negatives = 0
    for candidate in program:
        positives |= candidate.positives
        negatives |= candidate.negatives
    return positives, negatives


def find_shared_members(bitsets: Iterable[int]) -> int:
    """Return the bits that are set in at least two of ``bitsets``."""
    seen = shared = 0
    for bitset in bitsets:
        shared |= seen & bitset
        seen |= bitset
    return shared


class SetCoverSolver:
    """Minimises program size plus a penalty for each misclassified example.

    Sizes and the penalty are integers, so that ties are exact.

    Args:
        positives: Bitset of the examples to cover.
        error_penalty: The cost of one error. 1 gives the minimum description length, and
            ``EXACT_COVER_PENALTY`` the smallest program among those with the fewest errors.
        budget: Limits the local search. By default it is unlimited.
    """

    def __init__(
        self,
        positives: int,
        error_penalty: int = EXACT_COVER_PENALTY,
        budget: SearchBudget | None = None,
    ) -> None:
        self._positives = positives
        self._error_penalty = error_penalty
        self._budget = budget or SearchBudget()
        self._operation_cost = 1 + positives.bit_length() // _EXAMPLES_PER_CANDIDATE

    def compute_cost(self, program: Sequence[CoverCandidate]) -> tuple[int, int]:
        """Return the cost of ``program``, and its size to break ties."""
        positives, negatives = get_covered_examples(program)
        error_count = (self._positives & ~positives).bit_count() + negatives.bit_count()
        size = sum(candidate.size for candidate in program)
        return size + self._error_penalty * error_count, size

    def extend_greedily(
        self, program: Sequence[CoverCandidate], pool: Sequence[CoverCandidate]
    ) -> list[CoverCandidate]:
        """Add the best rule of ``pool`` to ``program`` while that lowers the cost, then prune.

        Ties go to the earlier rule in ``pool``.
        """
        program = list(program)
        penalty = self._error_penalty
        while True:
            positives, negatives = get_covered_examples(program)
            uncovered_positives = self._positives & ~positives
            uncovered_negatives = ~negatives
            self._budget.consume(self._operation_cost * len(pool) // 2)
            options = []
            for candidate in pool:
                gain = (candidate.positives & uncovered_positives).bit_count()
                if gain * penalty <= candidate.size:
                    continue
                gain -= (candidate.negatives & uncovered_negatives).bit_count()
                if gain * penalty > candidate.size:
                    options.append((gain, candidate))
            if not options:
                return self._prune_program(program)
            _, best_candidate = max(options, key=self._score_option)
            program.append(best_candidate)
            pool = [candidate for _, candidate in options]

    def improve_program(
        self,
        program: Sequence[CoverCandidate],
        pool: Sequence[CoverCandidate],
        insertions: Sequence[CoverCandidate],
    ) -> list[CoverCandidate]:
        """Run first-improvement local search from ``program``, and return the best program.

        A move inserts one of ``insertions``, or removes one or two rules; the result is then
        extended greedily from ``pool``.
        """
        best_program = self.extend_greedily(program, pool)
        while True:
            best_cost = self.compute_cost(best_program)
            for neighbor in self._iter_neighbors(best_program, pool, insertions):
                if self.compute_cost(neighbor) < best_cost:
                    best_program = neighbor
                    break
            else:
                return best_program

    def _iter_neighbors(
        self,
        program: list[CoverCandidate],
        pool: Sequence[CoverCandidate],
        insertions: Sequence[CoverCandidate],
    ) -> Iterator[list[CoverCandidate]]:
        for inserted in insertions:
            if self._budget.is_exhausted:
                return
            if not any(rule.dominates(inserted) for rule in program):
                pruned = self._prune_program([inserted, *program], fixed_count=1)
                if len(pruned) <= len(program):
                    yield self.extend_greedily(pruned, pool)

        removal_counts = (1, 2) if len(program) <= _MAX_RULES_FOR_PAIR_REMOVAL else (1,)
        for removal_count in removal_counts:
            for removed in combinations(program, removal_count):
                if self._budget.is_exhausted:
                    return
                removed_ids = set(map(id, removed))
                remaining = [rule for rule in program if id(rule) not in removed_ids]
                alternatives = [rule for rule in pool if id(rule) not in removed_ids]
                repaired = self.extend_greedily(remaining, alternatives)
                yield self.extend_greedily(repaired, removed)

    def _prune_program(
        self, program: Sequence[CoverCandidate], fixed_count: int = 0
    ) -> list[CoverCandidate]:
        """Remove rules while the cost does not rise, but none of the first ``fixed_count``."""
        program = list(program)
        while len(program) > fixed_count:
            savings = self._compute_removal_savings(program)
            index = max(range(fixed_count, len(program)), key=savings.__getitem__)
            if savings[index] < 0:
                break
            del program[index]
        return program

    def _score_option(self, option: tuple[int, CoverCandidate]) -> float:
        gain, candidate = option
        return gain / candidate.size if self._error_penalty > 1 else gain - candidate.size

    def _compute_removal_savings(self, program: list[CoverCandidate]) -> list[int]:
        """Return, for each rule, by how much removing only that rule would lower the cost."""
        self._budget.consume(_SAVINGS_OPERATIONS_PER_RULE * self._operation_cost * len(program))
        positive_counts = _count_unique_members(
            [rule.positives & self._positives for rule in program]
        )
        negative_counts = _count_unique_members([rule.negatives for rule in program])
        counts = zip(program, positive_counts, negative_counts, strict=True)
        return [
            rule.size + self._error_penalty * (negative_count - positive_count)
            for rule, positive_count, negative_count in counts
        ]


def _count_unique_members(bitsets: list[int]) -> list[int]:
    """Count the bits of each of ``bitsets`` that are set in no other."""
    unshared = ~find_shared_members(bitsets)
    return [(bitset & unshared).bit_count() for bitset in bitsets]
