"""Top-down, best-first search for single clauses.

There is one priority queue for each body length and variable count, ordered by information gain.
The queues share the budget, with more for shorter bodies. Long clauses are therefore reached early,
and a literal that only introduces a variable competes only with literals of the same kind.
"""

import heapq
from collections.abc import Sequence
from itertools import count
from math import log
from typing import NamedTuple, TypeAlias

import numpy as np

from ruleshield.ilp.bias import Bias, Body
from ruleshield.ilp.binding_tables import BindingTable, BindingTableCache
from ruleshield.ilp.budget import SearchBudget
from ruleshield.ilp.set_cover import CoverCandidate
from ruleshield.logic.bitset import unpack_bits

MAX_RESULTS = 40
#: A longer queue is truncated to its better half.
MAX_QUEUE_LENGTH = 10_000
#: Clauses that score less than this fraction of the best score are pruned.
MIN_SCORE_RATIO = 0.35

# Budget costs, in candidates.
_VISIT_COST = 15
_COVERAGE_COST = 30
_RESULT_COST = 25
_COVERAGE_ROWS_PER_CANDIDATE = 300
_TEST_COST = 2
_TEST_ROWS_PER_CANDIDATE = 2000
_SCANNED_LITERALS_PER_CANDIDATE = 4

# Body length and variable count.
_QueueKey: TypeAlias = tuple[int, int]
# Negated information gain, insertion order and body.
_QueueEntry: TypeAlias = tuple[float, int, Body]


class SearchProblem(NamedTuple):
    """The state shared by all searches on one set of examples.

    Attributes:
        positives: Bitset of the positive examples. All others are negative.
        noisy: Whether a clause may cover negative examples.
    """

    bias: Bias
    tables: BindingTableCache
    positives: int
    noisy: bool
    budget: SearchBudget


class SearchObjective(NamedTuple):
    """The scoring function of one search.

    Attributes:
        positives: Bitset of the positive examples to cover.
        negatives: Bitset of the negative examples to avoid.
        max_size: The maximum number of literals in a clause, including the head.
        seed_example: Bitset of one example that every clause must cover, or 0 for none. It
            restricts the search to clauses that subsume the bottom clause of that example.
        baseline_score: The score of the clauses to be replaced, which is used for pruning.
        negative_weight: In a noisy problem, the cost of a negative relative to a positive.
    """

    positives: int
    negatives: int
    max_size: int
    seed_example: int = 0
    baseline_score: float = 0.0
    negative_weight: float = 1.0


class ClauseSearch:
    """A resumable search that refines the empty body and each of ``initial_bodies``."""

    def __init__(
        self,
        problem: SearchProblem,
        objective: SearchObjective,
        initial_bodies: Sequence[Body] = (),
    ) -> None:
        self._bias = problem.bias
        self._tables = problem.tables
        self._all_positives = problem.positives
        self._noisy = problem.noisy
        self._budget = problem.budget
        self._objective = objective

        required = objective.seed_example or objective.positives
        bitsets = objective.positives, objective.negatives, required
        example_count = self._tables.example_count
        self._example_masks = np.array([unpack_bits(bits, example_count) for bits in bitsets])
        self._positive_count = objective.positives.bit_count()
        scored_count = self._positive_count + objective.negatives.bit_count()
        self._log_prior = log(self._positive_count / scored_count)
        self._min_score = MIN_SCORE_RATIO * objective.baseline_score
        # The non-dominated clauses and their scores, by covered positives and negatives.
        self._results: dict[tuple[int, int], tuple[float, CoverCandidate]] = {}

        root_key = 0, self._bias.arity
        self._queues: dict[_QueueKey, list[_QueueEntry]] = {root_key: [(0.0, 0, ())]}
        self._weighted_queue_costs = {root_key: 0}
        self._priority_stack: list[Body] = []  # visited before any queue
        self._visited_hashes: set[int] = set()
        self._insertion_order = count(1)
        for body in initial_bodies:
            queue_key = len(body), len(self._bias.get_variable_types(body))
            self._enqueue_body(queue_key, (0.0, next(self._insertion_order), body))

    @property
    def is_finished(self) -> bool:
        return not self._queues and not self._priority_stack

    def run_for(
        self, candidates: int, known_clauses: Sequence[CoverCandidate]
    ) -> list[CoverCandidate]:
        """Continue the search, and return the clauses found so far by decreasing score.

        Args:
            candidates: The approximate budget of this call.
            known_clauses: A body is pruned if one of these dominates all its refinements.
        """
        budget = self._budget
        limit = budget.consumed + candidates
        queue_costs = self._weighted_queue_costs
        while not self.is_finished and budget.consumed < limit and not budget.is_exhausted:
            if self._priority_stack:
                self._visit_body(self._priority_stack.pop(), known_clauses)
                continue
            queue_key = min(self._queues, key=queue_costs.__getitem__)
            queue = self._queues[queue_key]
            consumed_before = budget.consumed
            _, _, body = heapq.heappop(queue)
            self._visit_body(body, known_clauses)
            length_weight = max(queue_key[0], 2) ** 2
            queue_costs[queue_key] += (budget.consumed - consumed_before) * length_weight
            if not queue:
                del self._queues[queue_key]
        ranked = sorted(self._results.values(), key=lambda result: -result[0])
        return [clause for _, clause in ranked]

    def _compute_score(self, positive_count: int, negative_count: int, size: int) -> float:
        if self._noisy:
            return positive_count - self._objective.negative_weight * negative_count - size
        return 0.0 if negative_count else positive_count / size

    def _compute_min_positives(self, size: int) -> float:
        """Return how many positives a clause of ``size`` must cover to reach the minimum score."""
        if size > self._objective.max_size:
            return self._positive_count + 1
        if self._noisy:
            return max(self._min_score, 1) + size
        return max(self._min_score * size, 1)

    def _visit_body(self, body: Body, known_clauses: Sequence[CoverCandidate]) -> None:
        """Expand ``body``, unless it is a duplicate or no refinement of it can be competitive."""
        self._budget.consume(_VISIT_COST)
        body_hash = _compute_canonical_hash(body, self._bias.arity)
        if body_hash in self._visited_hashes:
            return
        self._visited_hashes.add(body_hash)
        constraints = self._bias.constraints
        if constraints and not constraints.allows_extension(body):
            return
        bindings = self._tables.find_bindings(body)
        if bindings is None:
            return

        table, rows = bindings
        self._budget.consume(_COVERAGE_COST + table.row_count // _COVERAGE_ROWS_PER_CANDIDATE)
        covered = table.to_example_bitset(rows, self._tables.example_count)
        child_size = len(body) + 2  # the head, the body and one more literal
        positive_count = (covered & self._objective.positives).bit_count()
        if positive_count < self._compute_min_positives(child_size):
            return
        # At best, a refinement keeps every positive and excludes every negative.
        upper_bound = CoverCandidate(body, child_size, covered & self._all_positives)
        competitors = (*known_clauses, *(clause for _, clause in self._results.values()))
        if any(other.dominates(upper_bound) for other in competitors if not other.negatives):
            return
        self._expand_body(body, table, rows, is_consistent=not covered & self._objective.negatives)

    def _expand_body(self, body: Body, table: BindingTable, rows: int, is_consistent: bool) -> None:
        """Score each one-literal extension of ``body``, and enqueue the promising ones.

        Args:
            rows: Bitset of the rows of ``table`` that satisfy ``body``.
            is_consistent: Whether ``body`` covers no negative example.
        """
        positive_rows, negative_rows, required_rows = table.to_row_bitsets(self._example_masks)
        required_rows &= rows
        child_size = len(body) + 2
        parent_variable_count = len(table.types)
        unused_head_variables, unbound_outputs = self._find_unused_head_variables(body)
        min_positives = self._compute_min_positives(child_size)
        min_positives_to_enqueue = self._compute_min_positives(child_size + 1)
        tested_count = 0
        for literal, literal_rows, variable_count, used, inputs in table.refinements.values():
            if not literal_rows & required_rows or inputs & unbound_outputs:
                continue
            child_rows = rows & literal_rows
            is_redundant = child_rows == rows and variable_count == parent_variable_count
            if is_redundant and not (used & unused_head_variables or is_consistent):
                continue

            tested_count += 1
            covered = table.reduce_to_last_rows(child_rows)
            positive_count = (covered & positive_rows).bit_count()
            if positive_count < min_positives:
                continue
            negative_count = (covered & negative_rows).bit_count()
            child = (*body, literal)
            score = self._compute_score(positive_count, negative_count, child_size)
            is_complete = not unused_head_variables & ~used or not self._bias.datalog
            is_result = False
            if is_complete and score > 0 and score >= self._min_score:
                is_result = self._submit_result(child, score, table, child_rows)

            if positive_count >= min_positives_to_enqueue and (negative_count or not is_result):
                precision = positive_count / (positive_count + negative_count)
                information_gain = positive_count * (log(precision) - self._log_prior)
                entry = -information_gain, next(self._insertion_order), child
                self._enqueue_body((child_size - 1, variable_count), entry)

        scan_cost = len(table.refinements) // _SCANNED_LITERALS_PER_CANDIDATE
        test_cost = _TEST_COST + table.row_count // _TEST_ROWS_PER_CANDIDATE
        self._budget.consume(scan_cost + tested_count * test_cost)

    def _find_unused_head_variables(self, body: Body) -> tuple[int, int]:
        """Return bitsets of the head variables absent from ``body``: all, and the outputs only."""
        unused = (1 << self._bias.arity) - 1
        for _, args in body:
            for variable in args:
                unused &= ~(1 << variable)
        if not self._bias.directed:
            return unused, 0
        inputs = sum(1 << position for position in self._bias.head.inputs)
        return unused, unused & ~inputs

    def _enqueue_body(self, queue_key: _QueueKey, entry: _QueueEntry) -> None:
        if queue_key not in self._queues:
            # A new queue starts at the lowest cost of the active ones, so it cannot starve them.
            queue_costs = self._weighted_queue_costs
            min_cost = min((queue_costs[key] for key in self._queues), default=0)
            queue_costs[queue_key] = max(min_cost, queue_costs.get(queue_key, 0))
            self._queues[queue_key] = []
        queue = self._queues[queue_key]
        heapq.heappush(queue, entry)
        if len(queue) > MAX_QUEUE_LENGTH:
            queue[:] = sorted(queue)[: MAX_QUEUE_LENGTH // 2]

    def _submit_result(self, body: Body, score: float, table: BindingTable, rows: int) -> bool:
        """Add a clause to the results unless it is dominated. Return whether the bias allows it."""
        self._budget.consume(_RESULT_COST + table.row_count // _COVERAGE_ROWS_PER_CANDIDATE)
        if self._bias.constraints and not self._bias.constraints.allows_body(body):
            return False
        covered = table.to_example_bitset(rows, self._tables.example_count)
        positives = covered & self._all_positives
        negatives = covered & ~self._all_positives
        clause = CoverCandidate(body, len(body) + 1, positives, negatives)
        if any(other.dominates(clause) for _, other in self._results.values()):
            return True

        results = {
            coverage: result
            for coverage, result in self._results.items()
            if not clause.dominates(result[1])
        }
        results[positives, negatives] = score, clause
        self._results = results
        self._min_score = max(self._min_score, MIN_SCORE_RATIO * score)
        self._schedule_generalizations(body)
        if len(results) > MAX_RESULTS:
            worst_coverage = min(results, key=lambda coverage: results[coverage][0])
            worst_score, _ = results.pop(worst_coverage)
            self._min_score = max(self._min_score, worst_score)
        return True

    def _schedule_generalizations(self, body: Body) -> None:
        """Visit next each variant of ``body`` that lacks its last literal and one other filter."""
        generator_indices = set(self._bias.iter_generator_indices(body))
        for index, (_, args) in enumerate(body[:-1]):
            _, unbound_outputs = self._find_unused_head_variables(body[:index])
            binds_output = any(unbound_outputs >> variable & 1 for variable in args)
            if index not in generator_indices and not binds_output:
                self._priority_stack.append(body[:index] + body[index + 1 : -1])


def _compute_canonical_hash(body: Body, arity: int) -> int:
    """Return a hash that is equal for most literal orders and variable namings of ``body``."""
    # The signature of a non-head variable summarises where it occurs, regardless of its number.
    signatures: dict[int, int] = {}
    for predicate_index, args in body:
        literal_hash = hash((predicate_index, *[min(variable, arity) for variable in args]))
        for position, variable in enumerate(args):
            if variable >= arity:
                signatures[variable] = signatures.get(variable, 0) + hash((literal_hash, position))
    by_signature = sorted(signatures, key=signatures.__getitem__)
    mapping = {old: new for new, old in enumerate(by_signature, arity)}
    literals = sorted(
        (predicate_index, *[mapping.get(variable, variable) for variable in args])
        for predicate_index, args in body
    )
    return hash(tuple(literals))
