"""Improve a program on a fixed set of examples, by alternating clause search and set cover."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from random import Random

import numpy as np

from ruleshield.ilp.bias import Body
from ruleshield.ilp.clause_search import ClauseSearch, SearchObjective, SearchProblem
from ruleshield.ilp.set_cover import (
    ALL_EXAMPLES,
    EXACT_COVER_PENALTY,
    CoverCandidate,
    SetCoverSolver,
    get_covered_examples,
)
from ruleshield.logic.bitset import unpack_bits

MIN_SEARCH_CANDIDATES = 2500
#: The maximum number of pooled clauses, besides those of the program.
MAX_POOL_SIZE = 400

# Fractions of a round's budget.
_UNSEEDED_SHARE = 0.5
_SEEDED_SHARE = 0.25
_NEIGHBORHOOD_SHARE = 0.5  # for all replacements of one kind together

_MAX_RELATED_GROUPS = 4
_MAX_RELATED_GROUP_SIZE = 4
_DOMINANCE_TESTS_PER_CANDIDATE = 10

_RESTART_NEGATIVE_WEIGHTS = 2, 4, 1.5, 8  # used in turn, for noisy problems
_RESTART_KEEP_PROBABILITIES = 0, 0.5
_RESTART_EXPECTED_EXTRA_CLAUSES = 2
_RESTART_MAX_EXTRA_CLAUSES = 4


class ProgramSearch:
    """Large neighbourhood search: remove clauses from the program and search for replacements.

    Args:
        problem: The examples, the bias and the budget.
        get_initial_bodies: Maps a seed example to the bodies that its search starts from. If
            given, every clause search has a seed example.
        rng: Selects seed examples and neighbourhoods.

    Attributes:
        program: The best program so far.
        pool: The clauses of ``program``, followed by other clauses found, newest first.
    """

    def __init__(
        self,
        problem: SearchProblem,
        get_initial_bodies: Callable[[int], list[Body]] | None,
        rng: Random,
    ) -> None:
        self.program: list[CoverCandidate] = []
        self.pool: list[CoverCandidate] = []
        self._problem = problem
        self._get_initial_bodies = get_initial_bodies
        self._always_seeded = get_initial_bodies is not None
        self._rng = rng
        error_penalty = 1 if problem.noisy else EXACT_COVER_PENALTY
        self._solver = SetCoverSolver(problem.positives, error_penalty, problem.budget)
        self._searches: dict[SearchObjective, ClauseSearch] = {}
        self._negative_weights = cycle(_RESTART_NEGATIVE_WEIGHTS if problem.noisy else (1,))

    @property
    def cost(self) -> tuple[int, int]:
        """The cost and the size of ``program``."""
        return self._solver.compute_cost(self.program)

    def warm_start(self, program: list[CoverCandidate], pool: list[CoverCandidate]) -> None:
        """Start from an earlier ``program`` and ``pool``, rescored on this problem's examples."""
        self.pool = pool
        self.program = self._solver.extend_greedily(program, pool)

    def run_round(self, candidates: int) -> bool:
        """Search for about ``candidates`` candidates. Return whether all clause searches ended."""
        previous_searches = self._searches
        self._searches = {}
        for objective, budget_share in self._iter_objectives():
            if self._problem.budget.is_exhausted:
                return False
            search = (
                self._searches.get(objective)
                or previous_searches.get(objective)
                or self._create_clause_search(objective)
            )
            self._searches[objective] = search
            search_budget = max(int(candidates * budget_share), MIN_SEARCH_CANDIDATES)
            self._add_clauses(search.run_for(search_budget, self.program))
        self._try_restart(candidates // 2)
        self.program = self._solver.improve_program(self.program, self.pool, self.pool)
        return all(search.is_finished for search in self._searches.values())

    def _create_clause_search(self, objective: SearchObjective) -> ClauseSearch:
        if self._get_initial_bodies is None:
            return ClauseSearch(self._problem, objective)
        initial_bodies = self._get_initial_bodies(objective.seed_example)
        return ClauseSearch(self._problem, objective, initial_bodies)

    def _iter_objectives(self) -> Iterator[tuple[SearchObjective, float]]:
        """Yield each objective of a round and its budget share. ``program`` changes in between."""
        # Search for the uncovered positives for as long as that changes the cost.
        for seeded in (True,) if self._always_seeded else (False, True):
            previous_cost = None
            while (cost := self.cost) != previous_cost:
                previous_cost = cost
                if objective := self._build_objective(self.program, seeded):
                    yield objective, _SEEDED_SHARE if seeded else _UNSEEDED_SHARE

        # Then try to replace the whole program, each single clause, and groups of related clauses.
        program = tuple(self.program)
        single_clauses = [(clause,) for clause in program]
        group_count = min(len(program) - 2, _MAX_RELATED_GROUPS)
        related_groups = [self._sample_related_clauses(program) for _ in range(group_count)]
        for neighborhoods in ([program], single_clauses, related_groups):
            for removed in neighborhoods:
                if removed and (objective := self._build_replacement_objective(removed)):
                    yield objective, _NEIGHBORHOOD_SHARE / len(neighborhoods)

    def _sample_related_clauses(
        self, program: Sequence[CoverCandidate]
    ) -> Sequence[CoverCandidate]:
        """Draw a few clauses, preferring those that share predicates with a random one."""
        reference_predicates = {predicate for predicate, _ in self._rng.choice(program).rule}

        def sample_similarity(clause: CoverCandidate) -> float:
            shared = reference_predicates.intersection(predicate for predicate, _ in clause.rule)
            return len(shared) / len(reference_predicates) + self._rng.random()

        by_similarity = sorted(program, key=sample_similarity)
        group_size = self._rng.randint(2, min(len(program) - 1, _MAX_RELATED_GROUP_SIZE))
        return by_similarity[-group_size:]

    def _build_objective(
        self, fixed_clauses: Sequence[CoverCandidate], seeded: bool, eligible: int = ALL_EXAMPLES
    ) -> SearchObjective | None:
        """Target the positives in the bitset ``eligible`` that ``fixed_clauses`` do not cover."""
        covered_positives, covered_negatives = get_covered_examples(fixed_clauses)
        example_count = self._problem.tables.example_count
        positives = self._problem.positives & eligible & ~covered_positives
        if not positives:
            return None
        seed_example = 0
        if seeded:
            indices = np.flatnonzero(unpack_bits(positives, example_count))
            seed_example = 1 << int(indices[self._rng.randrange(len(indices))])
        all_examples = (1 << example_count) - 1
        negatives = all_examples & ~(self._problem.positives | covered_negatives)
        return SearchObjective(positives, negatives, self._problem.bias.max_body + 1, seed_example)

    def _build_replacement_objective(
        self, removed: Sequence[CoverCandidate]
    ) -> SearchObjective | None:
        """Target clauses that improve on ``removed``, if all of those are still in the program."""
        remaining = [clause for clause in self.program if clause not in removed]
        eligible = ALL_EXAMPLES if self._problem.noisy else get_covered_examples(removed)[0]
        objective = self._build_objective(remaining, self._always_seeded, eligible)
        if objective is None or len(remaining) + len(removed) != len(self.program):
            return None
        if self._problem.noisy:
            cost_increase = self._solver.compute_cost(remaining)[0] - self.cost[0]
            return objective._replace(baseline_score=cost_increase / len(removed))
        removed_size = sum(clause.size for clause in removed)
        max_size = removed_size - 1 if len(removed) == 1 else removed_size
        return objective._replace(
            max_size=min(objective.max_size, max_size),
            baseline_score=objective.positives.bit_count() / removed_size,
        )

    def _try_restart(self, candidates: int) -> None:
        """Rebuild the program with other seeds or negative weights, and keep it if no worse."""
        negative_weight = next(self._negative_weights)
        keep_probability = self._rng.choice(_RESTART_KEEP_PROBABILITIES)
        alternative = [clause for clause in self.program if self._rng.random() < keep_probability]
        removed_count = len(self.program) - len(alternative)
        expected_searches = removed_count + _RESTART_EXPECTED_EXTRA_CLAUSES
        search_budget = max(candidates // expected_searches, MIN_SEARCH_CANDIDATES)
        seeded = self._always_seeded or not self._problem.noisy
        for _ in range(removed_count + _RESTART_MAX_EXTRA_CLAUSES):
            objective = self._build_objective(alternative, seeded)
            if objective is None:
                break
            search = self._create_clause_search(objective._replace(negative_weight=negative_weight))
            clauses = search.run_for(search_budget, ())
            if not clauses:
                break
            self._add_clauses(clauses)
            alternative.append(clauses[0])
        alternative = self._solver.improve_program(alternative, self.pool, ())
        if self._solver.compute_cost(alternative) <= self.cost:
            self.program = alternative
            self._update_pool([])

    def _add_clauses(self, clauses: list[CoverCandidate]) -> None:
        """Add the non-dominated ``clauses`` to the pool, and improve the program with them."""
        test_count = len(clauses) * len(self.pool)
        self._problem.budget.consume(test_count // _DOMINANCE_TESTS_PER_CANDIDATE)
        new_clauses = [new for new in clauses if not any(old.dominates(new) for old in self.pool)]
        if new_clauses:
            pool = new_clauses + self.pool
            self.program = self._solver.improve_program(self.program, pool, new_clauses)
            self._update_pool(new_clauses)

    def _update_pool(self, new_clauses: list[CoverCandidate]) -> None:
        unused = [clause for clause in new_clauses + self.pool if clause not in self.program]
        self.pool = self.program + unused[:MAX_POOL_SIZE]
