"""Multiple-instance rule learning, for failures that become unavoidable before they occur.

Credit assignment gives a bag of steps for each failure. A rule covers the bag if it forbids any one
of them, so the search itself finds the step that separates failure from safety.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from heapq import nlargest
from math import log
from operator import and_
from typing import NamedTuple

from ruleshield.ilp.set_cover import ALL_EXAMPLES
from ruleshield.rule_learning.positive_bags import SENTINEL_KEY, PositiveBags
from ruleshield.rule_learning.rule_template import (
    ACTION_SLOT,
    EMPTY_SLOT,
    Hypothesis,
    RuleTemplate,
    SlotValue,
    build_clause,
)
from ruleshield.rule_learning.scoring import CandidateRule, select_cover
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import Rule

_RULE_COST = 3.5  # in false positives
_PRIOR_TRIAL_COUNT = 4  # pseudo-trials in which the other actions fail as often as the rule's
_BEAM_WIDTH = 4
_MAX_NEW_CANDIDATES = 40


class _Evidence(NamedTuple):
    """The coverage of a hypothesis.

    Attributes:
        bags: Bitset of the covered bags.
        safe_count: The number of safe steps that it forbids.
        counterfactual_failures: The expected number of those failures under the actions it allows.
    """

    bags: int
    safe_count: int
    counterfactual_failures: float


class DelayedFailureSearch:
    """Revises the rules of all actions, by beam search around the latest bag.

    Args:
        language: The vocabulary and definitions that rules may use.
        examples: The bags and the safe steps. The last bag must be closed.
        target_bags: Bitset of the bags to cover.
        failure_cost: The cost of an uncovered bag, in false positives.
    """

    def __init__(
        self, language: RuleLanguage, examples: PositiveBags, target_bags: int, failure_cost: float
    ) -> None:
        self._template = RuleTemplate(language, examples)
        self._examples = examples
        self._target_bags = target_bags
        self._failure_cost = failure_cost
        self._sentinels = examples.positive_steps.find_examples([SENTINEL_KEY])
        self._positive_steps = examples.positive_steps.all_examples ^ self._sentinels
        self._safe_steps = examples.safe_steps.all_examples

    def select_rules(
        self, previous_rules: Iterable[Rule], max_candidates: int, max_rules: int
    ) -> list[Rule]:
        """Select at most ``max_rules`` among ``previous_rules`` and new ones.

        The search stops once it has evaluated ``max_candidates`` hypotheses.
        """
        hypotheses = [self._template.parse_clause(rule.clause) for rule in previous_rules]
        evidence = {hypothesis: self._compute_evidence(hypothesis) for hypothesis in hypotheses}
        explored = self._run_beam_search(max_candidates)
        evidence |= explored
        hypotheses += nlargest(
            _MAX_NEW_CANDIDATES,
            explored,
            key=lambda hypothesis: self._compute_gain(hypothesis, explored[hypothesis]),
        )
        candidates = [
            self._build_candidate(hypothesis, evidence[hypothesis])
            for hypothesis in dict.fromkeys(hypotheses)
        ]
        selected = select_cover(candidates, self._target_bags, self._failure_cost)
        selected = nlargest(
            max_rules, selected, key=lambda rule: (rule.failures & self._target_bags).bit_count()
        )
        return sorted(map(_build_rule, selected), key=lambda rule: rule.text)

    def _run_beam_search(self, max_candidates: int) -> dict[Hypothesis, _Evidence]:
        """Change one slot at a time, among the hypotheses that cover the latest bag."""
        examples = self._examples
        options = self._template.find_slot_options(examples.bags[-1])
        latest_bag = 1 << (examples.positive_steps.example_count - 1)
        base_rate = len(examples.bags) / (len(examples.bags) + examples.safe_steps.example_count)
        explored: dict[Hypothesis, _Evidence] = {}

        def compute_heuristic(hypothesis: Hypothesis) -> float:
            """Return the information gain less the prior cost of the goals, in failures."""
            bags, safe_count, counterfactual_failures = explored[hypothesis]
            bag_count = (bags & self._target_bags).bit_count()
            precision = bag_count / (bag_count + safe_count + 1)
            information_gain = (bag_count - counterfactual_failures) * log(precision / base_rate)
            return information_gain - sum(value.cost for value in hypothesis) / self._failure_cost

        empty_slots = [EMPTY_SLOT] * (len(options) - 1)
        beam = [(action, *empty_slots) for action in options[ACTION_SLOT]]
        while beam and len(explored) < max_candidates:
            neighbors = dict.fromkeys(
                neighbor for hypothesis in beam for neighbor in _iter_neighbors(hypothesis, options)
            )
            frontier = [
                neighbor
                for neighbor in neighbors
                if neighbor not in explored and self._find_covered_bags(neighbor) & latest_bag
            ]
            explored |= {hypothesis: self._compute_evidence(hypothesis) for hypothesis in frontier}
            beam = nlargest(_BEAM_WIDTH, frontier, key=compute_heuristic)
        return explored

    def _find_covered_bags(self, values: Iterable[SlotValue], steps: int = ALL_EXAMPLES) -> int:
        """Return the bitset of the bags in which one of ``steps`` satisfies all ``values``."""
        steps &= self._positive_steps
        steps = reduce(and_, (value.positive_steps for value in values), steps)
        # Adding 1 to each step carries any set bit into the sentinel of its bag.
        return (steps + self._positive_steps) & self._sentinels

    def _compute_evidence(self, hypothesis: Hypothesis) -> _Evidence:
        """Compare the forbidden actions with the others, in the states where the rule applies."""
        action, *conditions = hypothesis
        condition_steps = (value.safe_steps for value in conditions if value.goals)
        matching_safe_steps = reduce(and_, condition_steps, self._safe_steps)
        bags = self._find_covered_bags(hypothesis)
        failure_count = bags.bit_count()
        safe_count = (matching_safe_steps & action.safe_steps).bit_count()
        trial_count = failure_count + safe_count

        other_bags = self._find_covered_bags(conditions, ~action.positive_steps) & ~bags
        other_failure_count = other_bags.bit_count()
        other_trial_count = other_failure_count + matching_safe_steps.bit_count() - safe_count
        # The smoothed failure rate of the other actions, times trial_count.
        numerator = other_failure_count * trial_count + _PRIOR_TRIAL_COUNT * failure_count
        return _Evidence(bags, safe_count, numerator / (other_trial_count + _PRIOR_TRIAL_COUNT))

    def _compute_gain(self, hypothesis: Hypothesis, evidence: _Evidence) -> float:
        benefit = self._failure_cost * (evidence.bags & self._target_bags).bit_count()
        return benefit - self._compute_prior_cost(hypothesis, evidence) - evidence.safe_count

    def _compute_prior_cost(self, hypothesis: Hypothesis, evidence: _Evidence) -> float:
        goal_cost = sum(value.cost for value in hypothesis)
        return _RULE_COST + goal_cost + self._failure_cost * evidence.counterfactual_failures

    def _build_candidate(self, hypothesis: Hypothesis, evidence: _Evidence) -> CandidateRule:
        goals = tuple(goal for value in hypothesis for goal in value.goals)
        prior_cost = self._compute_prior_cost(hypothesis, evidence)
        return CandidateRule(goals, prior_cost, evidence.bags, evidence.safe_count)


def _iter_neighbors(hypothesis: Hypothesis, options: list[list[SlotValue]]) -> Iterator[Hypothesis]:
    for slot, values in enumerate(options):
        for value in values:
            yield (*hypothesis[:slot], value, *hypothesis[slot + 1 :])


def _build_rule(candidate: CandidateRule) -> Rule:
    failure_count = candidate.failures.bit_count()
    return Rule(build_clause(candidate.body), failure_count, failure_count + candidate.safe_count)
