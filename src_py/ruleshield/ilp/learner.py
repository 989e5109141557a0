"""Learn a non-recursive program from positive and negative examples."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from random import Random
from typing import NamedTuple

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.background import Background, QueryError
from ruleshield.ilp.bias import Bias, Body
from ruleshield.ilp.binding_tables import BindingTableCache
from ruleshield.ilp.bottom_clause import BottomClause
from ruleshield.ilp.budget import SearchBudget
from ruleshield.ilp.clause_search import SearchProblem
from ruleshield.ilp.coverage import compute_coverage
from ruleshield.ilp.examples import ExampleSet
from ruleshield.ilp.modes import ModeDeclarations
from ruleshield.ilp.program_search import ProgramSearch
from ruleshield.ilp.set_cover import CoverCandidate
from ruleshield.logic.bitset import pack_bits
from ruleshield.logic.terms import Clause, Struct

#: The default number of candidates without improvement, per literal, that ends a search.
MAX_STALLED_CANDIDATES = 120_000
MIN_ROUND_CANDIDATES = 20_000
#: How many pooled clauses are carried over when the sample changes.
MAX_RESCORED_CLAUSES = 100
#: How many positives, and how many negatives, one draw adds to a small sample.
MIN_DRAW_SIZE = 256

_GROWTH_DIVISOR = 8  # rounds and draws grow to this fraction of the total so far
_MAX_REPORTED_CONTRADICTIONS = 5

# The stall limit is multiplied by the program size, clamped to these bounds.
_MAX_STALL_SIZE = 20
_NOISY_MIN_STALL_SIZE = 10
_NOISY_MAX_STALL_SIZE = 16
_NOISY_STALL_FACTOR = 2
_INCOMPLETE_STALL_MULTIPLIER = 400

# Budget costs per literal, in candidates.
_RESCORE_COST = 60
_RESCORE_EXAMPLES_PER_CANDIDATE = 20
_BOTTOM_CLAUSE_COST = 5


class LearningResult(NamedTuple):
    """A program and its confusion matrix on all examples.

    Attributes:
        candidates: The budget that the search consumed.
        budget_exhausted: Whether the budget ran out before the search converged.
    """

    clauses: tuple[Clause, ...]
    true_positives: int
    false_negatives: int
    true_negatives: int
    false_positives: int
    candidates: int = 0
    budget_exhausted: bool = False

    @property
    def size(self) -> int:
        """The number of literals in the program, including heads."""
        return sum(1 + len(clause.body) for clause in self.clauses)


class Learner:
    """Searches for the smallest program that covers every positive and no negative example.

    The search runs on a sample of the examples, to which misclassified ones are added. Facts and
    examples can be added between calls of ``learn``, which resumes from the clauses found so far.

    Args:
        bias: The hypothesis space.
        background: The background knowledge.
        noisy: Minimise program size plus errors instead, on all examples.
        seeded: Start each clause search from the bottom clause of one example, as Progol does.
    """

    def __init__(
        self, bias: Bias, background: Background, noisy: bool = False, seeded: bool = False
    ) -> None:
        self.examples = ExampleSet(bias.head.key, background.symbols)
        self._bias = bias
        self._background = background
        self._noisy = noisy
        self._seeded = seeded
        self._budget = SearchBudget()
        self._rng = Random(0)
        self._modes = ModeDeclarations(bias, background)
        self._sample_indices = np.empty(0, int)
        self._coverage_cache: dict[Body, np.ndarray | None] = {}
        self._search = self._create_search(self._sample_indices)
        self._best_result: LearningResult | None = None

    @property
    def best_result(self) -> LearningResult:
        """The best result of the current or latest ``learn`` call. Other threads may read it."""
        positive_count = int(self.examples.labels.sum())
        negative_count = len(self.examples.labels) - positive_count
        return self._best_result or LearningResult((), 0, positive_count, negative_count, 0)

    def add(self, positives: Sequence[Struct] = (), negatives: Sequence[Struct] = ()) -> None:
        """Add ``positives`` and ``negatives``, which are ground goals of the head predicate."""
        self.examples.add_goals(positives, negatives)

    def learn(
        self,
        candidates: float = math.inf,
        seconds: float = math.inf,
        max_stalled_candidates: float = MAX_STALLED_CANDIDATES,
    ) -> LearningResult:
        """Search until the budget is exhausted or the program stops improving.

        Args:
            candidates: The work limit; see ``SearchBudget``.
            seconds: The time limit. Results are deterministic only without one.
            max_stalled_candidates: Stop after this many candidates per literal of the program
                without an improvement.

        Raises:
            RuleshieldError: If an example is both positive and negative, unless ``noisy``.
        """
        budget = self._budget
        start = last_progress = budget.consumed
        budget.set_limit(candidates, seconds)
        if not self._noisy:
            self._check_contradictions()
        self._prepare_search()
        self._best_result = self._evaluate_program()
        has_converged = not self.examples.labels.any()
        while not has_converged and not budget.is_exhausted:
            previous_cost = self._search.cost
            round_size = max(MIN_ROUND_CANDIDATES, (budget.consumed - start) // _GROWTH_DIVISOR)
            is_finished = self._search.run_round(round_size)
            has_improved = self._search.cost < previous_cost
            result = self._evaluate_program()
            self._best_result = min(self._best_result, result, key=self._compute_cost)
            misclassified = self._sample_misclassified()
            if len(misclassified):
                self._set_sample(np.union1d(self._sample_indices, misclassified))
            if has_improved or len(misclassified):
                last_progress = budget.consumed
                continue
            multiplier = self._get_stall_multiplier(self._best_result)
            stall_limit = max(max_stalled_candidates * multiplier, (last_progress - start) // 2)
            has_converged = is_finished or budget.consumed - last_progress > stall_limit
        return self._best_result._replace(
            candidates=budget.consumed - start, budget_exhausted=not has_converged
        )

    def _get_stall_multiplier(self, result: LearningResult) -> int:
        """Search longer for a large program, which may have a smaller form, or a partial one."""
        if self._noisy:
            size = min(max(result.size, _NOISY_MIN_STALL_SIZE), _NOISY_MAX_STALL_SIZE)
            return _NOISY_STALL_FACTOR * size
        if result.false_negatives:
            return _INCOMPLETE_STALL_MULTIPLIER
        return min(result.size, _MAX_STALL_SIZE)

    def _check_contradictions(self) -> None:
        contradictions = self.examples.find_contradictions()
        if not contradictions:
            return
        listing = ", ".join(contradictions[:_MAX_REPORTED_CONTRADICTIONS])
        omitted_count = len(contradictions) - _MAX_REPORTED_CONTRADICTIONS
        if omitted_count > 0:
            listing += f" and {omitted_count:,} more"
        raise RuleshieldError(
            f"these examples are both positive and negative: {listing}. "
            "Remove them, or learn with --noisy"
        )

    def _prepare_search(self) -> None:
        """Account for the facts and examples that were added since the last ``learn`` call."""
        if self._modes.is_stale:
            self._modes = ModeDeclarations(self._bias, self._background)
        self._coverage_cache.clear()
        all_indices = np.arange(len(self.examples.labels))
        if self._noisy:
            self._set_sample(all_indices)
        elif len(self._sample_indices):
            self._set_sample(np.union1d(self._sample_indices, self._sample_misclassified()))
        else:
            self._set_sample(np.sort(self._draw_stratified_sample(all_indices)))

    def _draw_stratified_sample(self, indices: np.ndarray) -> np.ndarray:
        """Draw from the examples at ``indices``, with the same limit for each label."""
        labels = self.examples.labels[indices]
        draw_size = max(MIN_DRAW_SIZE, len(self._sample_indices) // _GROWTH_DIVISOR)
        draws = []
        for stratum in (indices[labels], indices[~labels]):
            selection = self._rng.sample(range(len(stratum)), min(draw_size, len(stratum)))
            draws.append(stratum[selection])
        return np.concatenate(draws)

    def _create_search(self, sample_indices: np.ndarray) -> ProgramSearch:
        values = self.examples.values[:, sample_indices]
        positives = pack_bits(self.examples.labels[sample_indices])
        tables = BindingTableCache(self._modes, values, self._budget)
        problem = SearchProblem(self._bias, tables, positives, self._noisy, self._budget)
        get_bodies = cache(partial(_compute_initial_bodies, self._modes, values, self._budget))
        return ProgramSearch(problem, get_bodies if self._seeded else None, self._rng)

    def _set_sample(self, sample_indices: np.ndarray) -> None:
        """Restart the search on the examples at ``sample_indices``, from the best clauses."""
        program = self._search.program
        values = self.examples.values[:, sample_indices]
        positives = pack_bits(self.examples.labels[sample_indices])
        carried_over = program + self._search.pool[:MAX_RESCORED_CLAUSES]
        literal_cost = _RESCORE_COST + len(sample_indices) // _RESCORE_EXAMPLES_PER_CANDIDATE
        rescored = {}
        for body, size in dict.fromkeys((clause.rule, clause.size) for clause in carried_over):
            self._budget.consume(size * literal_cost)
            with suppress(QueryError):
                covered = pack_bits(compute_coverage(body, self._bias, self._background, values))
                negatives = covered & ~positives
                if self._noisy or not negatives:
                    rescored[body] = CoverCandidate(body, size, covered & positives, negatives)
        self._sample_indices = sample_indices
        self._search = self._create_search(sample_indices)
        valid_clauses = [rescored[clause.rule] for clause in program if clause.rule in rescored]
        self._search.warm_start(valid_clauses, list(rescored.values()))

    def _get_coverage(self, body: Body) -> np.ndarray | None:
        """Return the coverage mask of ``body`` on all examples, or None on a ``QueryError``."""
        if body not in self._coverage_cache:
            try:
                mask = compute_coverage(body, self._bias, self._background, self.examples.values)
            except QueryError:
                mask = None
            self._coverage_cache[body] = mask
        return self._coverage_cache[body]

    def _sample_misclassified(self) -> np.ndarray:
        """Draw misclassified examples outside the sample; any, if a clause cannot be evaluated."""
        labels = self.examples.labels
        masks = [self._get_coverage(clause.rule) for clause in self._search.program]
        if any(mask is None for mask in masks):
            is_misclassified = np.ones(len(labels), bool)
        else:
            predictions = np.any(np.array([np.zeros_like(labels), *masks]), axis=0)
            is_misclassified = predictions != labels
        is_misclassified[self._sample_indices] = False
        return self._draw_stratified_sample(np.flatnonzero(is_misclassified))

    def _evaluate_program(self) -> LearningResult:
        """Score the program on all examples. Unless noisy, omit clauses that cover a negative."""
        labels = self.examples.labels
        predictions = np.zeros(len(labels), bool)
        clauses = []
        for _, body in sorted((clause.size, clause.rule) for clause in self._search.program):
            mask = self._get_coverage(body)
            if mask is not None and (self._noisy or not mask[~labels].any()):
                predictions |= mask
                clauses.append(self._bias.build_clause(body))
        return LearningResult(
            tuple(clauses),
            true_positives=int(np.count_nonzero(predictions & labels)),
            false_negatives=int(np.count_nonzero(~predictions & labels)),
            true_negatives=int(np.count_nonzero(~predictions & ~labels)),
            false_positives=int(np.count_nonzero(predictions & ~labels)),
        )

    def _compute_cost(self, result: LearningResult) -> tuple[int, int]:
        """Return the quantity to minimise, and the program size to break ties."""
        error_count = result.false_negatives + result.false_positives
        cost = error_count + result.size if self._noisy else error_count
        return cost, result.size


def _compute_initial_bodies(
    modes: ModeDeclarations, examples: np.ndarray, budget: SearchBudget, seed_example: int
) -> list[Body]:
    """Return the initial bodies of the bottom clause of ``seed_example``, a one-bit bitset."""
    example_index = seed_example.bit_length() - 1
    bottom_clause = BottomClause(modes.bias, modes.background, examples[:, example_index].tolist())
    budget.consume(_BOTTOM_CLAUSE_COST * len(bottom_clause.body))
    return bottom_clause.get_initial_bodies()
