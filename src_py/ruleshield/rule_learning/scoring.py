"""Costs of candidate rules, and selection among them.

The unit of cost is one false positive: a safe step that a rule forbids.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from ruleshield.ilp.budget import SearchBudget
from ruleshield.ilp.set_cover import ALL_EXAMPLES, CoverCandidate, SetCoverSolver
from ruleshield.logic.terms import Struct

Goals: TypeAlias = tuple[Struct, ...]

RULE_COST = 2.0
CONDITION_COST = 2.0

_LOCAL_SEARCH_CANDIDATES = 10_000
_FIXED_POINT_SCALE = 1000  # SetCoverSolver needs integer costs


class CandidateRule(NamedTuple):
    """A rule body and its evidence.

    Attributes:
        prior_cost: The regularisation term: higher for longer and for more general rules.
        failures: Bitset of the failures that the rule covers.
        safe_count: The number of safe steps that it covers.
    """

    body: Goals
    prior_cost: float
    failures: int
    safe_count: int

    @property
    def cost(self) -> float:
        return self.prior_cost + self.safe_count

    def has_positive_gain(self, failure_cost: float, target_failures: int = ALL_EXAMPLES) -> bool:
        """Return whether the covered ``target_failures``, at ``failure_cost`` each, exceed cost."""
        return self.cost < failure_cost * (self.failures & target_failures).bit_count()


def select_cover(
    candidates: Iterable[CandidateRule], target_failures: int, failure_cost: float
) -> list[CandidateRule]:
    """Select a low-cost subset of ``candidates`` by weighted set cover with local search.

    Args:
        target_failures: Bitset of the failures to cover.
        failure_cost: The cost of each one left uncovered.
    """
    pool = [
        CoverCandidate(rule, round(_FIXED_POINT_SCALE * rule.cost), rule.failures & target_failures)
        for rule in candidates
        if rule.has_positive_gain(failure_cost, target_failures)
    ]
    budget = SearchBudget()
    budget.set_limit(_LOCAL_SEARCH_CANDIDATES)
    solver = SetCoverSolver(target_failures, round(_FIXED_POINT_SCALE * failure_cost), budget)
    return [selected.rule for selected in solver.improve_program([], pool, pool)]
