"""Rules about the agent's state variables only, for domains without objects.

A rule is a box: an interval of adjacent bins for some of the variables. An enforced rule receives
no further evidence against it, so every bin of an interval must contain a failure, and the volume
of a box is penalised.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, islice, product, takewhile
from typing import TypeAlias

from ruleshield.ilp.set_cover import find_shared_members
from ruleshield.logic.terms import Struct
from ruleshield.rule_learning.example_index import ExampleIndex
from ruleshield.rule_learning.scoring import (
    CONDITION_COST,
    RULE_COST,
    CandidateRule,
    Goals,
    select_cover,
)
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.scene_index import SceneIndex

#: Maps the index of each constrained state variable to a half-open interval of bin indices.
Box: TypeAlias = dict[int, tuple[int, int]]

_VOLUME_COST = 100.0  # a prior of this many safe steps, spread uniformly over the state space
_MIN_ODDS_RATIO = 2  # the odds of failure in a box, relative to those of the action overall
_LOSS_TOLERANCE = 1e-9
_BOX_CACHE_SIZE = 4096
_BOUND_PREDICATES = ("at_least", 2), ("at_most", 2)


class IntervalRefinement:
    """Fits boxes to the examples of one action.

    Args:
        failure_scenes: The scenes in which the action led to a failure. It may grow.
        safe_scenes: The scenes in which it was safe. It may grow.
    """

    def __init__(self, failure_scenes: SceneIndex, safe_scenes: SceneIndex) -> None:
        self._failure_scenes = failure_scenes
        self._safe_scenes = safe_scenes
        self._failure_index = ExampleIndex()
        self._safe_index = ExampleIndex()

    def select_rules(
        self,
        language: RuleLanguage,
        target_failures: int,
        previous_bodies: Iterable[Goals],
        new_failure_count: int,
        max_candidates: int,
        failure_cost: float,
    ) -> list[CandidateRule]:
        """Select among ``previous_bodies`` and boxes fitted around the latest failures.

        Args:
            target_failures: Bitset of the failure scenes to cover.
            new_failure_count: How many of the latest failures are used as seeds.
            max_candidates: The search budget. Optimising one variable's interval costs 1.
            failure_cost: The cost of an uncovered failure, in false positives.
        """
        scenes = self._failure_scenes
        codec = _get_box_codec(language)
        if not scenes.scene_count:
            return []
        _index_new_scenes(scenes, self._failure_index)
        _index_new_scenes(self._safe_scenes, self._safe_index)
        latest_state = scenes.get_scene(scenes.scene_count - 1).own
        fitter = _BoxFitter(
            codec, self._failure_index, self._safe_index, latest_state, failure_cost
        )
        candidates = {
            body: fitter.evaluate_body(body) for body in previous_bodies if codec.to_box(body)
        }

        covered_failures = 0
        used_seeds = set()
        remaining_budget = max_candidates
        for index in islice(reversed(range(scenes.scene_count)), new_failure_count):
            seed_state = scenes.get_scene(index).own
            if covered_failures >> index & 1 or seed_state in used_seeds or remaining_budget <= 0:
                continue
            used_seeds.add(seed_state)
            for body in map(codec.to_body, fitter.iter_improving_boxes(seed_state)):
                candidates[body] = best_candidate = fitter.evaluate_body(body)
                remaining_budget -= len(seed_state)
            if best_candidate.has_positive_gain(failure_cost):
                covered_failures |= best_candidate.failures
        return _select_boxes(
            candidates.values(), scenes.to_dense_bitset(target_failures), failure_cost
        )


def _index_new_scenes(scenes: SceneIndex, example_index: ExampleIndex) -> None:
    for index in range(example_index.example_count, scenes.scene_count):
        example_index.add_entry(enumerate(scenes.get_scene(index).own))


def _select_boxes(
    candidates: Iterable[CandidateRule], target_failures: int, failure_cost: float
) -> list[CandidateRule]:
    """Run set cover on overlapping boxes only: a tabular domain can have hundreds of others."""
    useful = [rule for rule in candidates if rule.has_positive_gain(failure_cost, target_failures)]
    shared_failures = find_shared_members([rule.failures for rule in useful])
    overlapping = [rule for rule in useful if rule.failures & shared_failures]
    disjoint = [rule for rule in useful if not rule.failures & shared_failures]
    return disjoint + select_cover(overlapping, target_failures, failure_cost)


class _BoxCodec:
    """Converts between boxes and rule bodies in ``language``.

    Attributes:
        allows_intervals: False if the user has redefined ``at_least`` or ``at_most``.
        bin_keys: For each state variable, the ``ExampleIndex`` key of each of its bins.
    """

    def __init__(self, language: RuleLanguage) -> None:
        self.allows_intervals = language.is_standard(*_BOUND_PREDICATES)
        self.bin_keys = [
            [(variable, bin_name) for bin_name, _ in bins]
            for variable, (_, bins) in enumerate(language.vocabulary.own)
        ]
        self.to_box = lru_cache(maxsize=_BOX_CACHE_SIZE)(self._parse_body)
        self._variable_names = language.vocabulary.sorts["measure"]
        self._indices_by_names: dict[object, tuple[int, int]] = {
            (self._variable_names[variable], bin_name): (variable, bin_index)
            for keys in self.bin_keys
            for bin_index, (variable, bin_name) in enumerate(keys)
        }

    def get_bin_indices(self, ego_state: tuple[str, ...]) -> list[int]:
        name_pairs = zip(self._variable_names, ego_state, strict=True)
        return [self._indices_by_names[names][1] for names in name_pairs]

    def to_body(self, box: Box) -> Goals:
        goals = []
        for variable in sorted(box):
            start, stop = box[variable]
            name = self._variable_names[variable]
            keys = self.bin_keys[variable]
            if stop - start == 1:
                goals.append(Struct("own", (name, keys[start][1])))
                continue
            if start > 0:
                goals.append(Struct("at_least", (name, keys[start][1])))
            if stop < len(keys):
                goals.append(Struct("at_most", (name, keys[stop - 1][1])))
        return tuple(goals)

    def _parse_body(self, body: Goals) -> Box:
        """Invert ``to_body``. Return an empty box if ``body`` has any other kind of goal."""
        box: Box = {}
        for goal in body:
            is_bound = self.allows_intervals and goal.key in _BOUND_PREDICATES
            if not (goal.name == "own" or is_bound) or goal.args not in self._indices_by_names:
                return {}
            variable, bin_index = self._indices_by_names[goal.args]
            start, stop = box.get(variable, (0, len(self.bin_keys[variable])))
            if goal.name != "at_most":
                start = bin_index
            if goal.name != "at_least":
                stop = bin_index + 1
            box[variable] = start, stop
        return box


_get_box_codec = lru_cache(maxsize=8)(_BoxCodec)


class _BoxFitter:
    """Scores and optimises boxes. ``observed_state`` is the ego state of any indexed example."""

    def __init__(
        self,
        codec: _BoxCodec,
        failure_index: ExampleIndex,
        safe_index: ExampleIndex,
        observed_state: tuple[str, ...],
        failure_cost: float,
    ) -> None:
        self._codec = codec
        self._failure_index = failure_index
        self._safe_index = safe_index
        self._failure_cost = failure_cost
        weighted_failures = _MIN_ODDS_RATIO * failure_cost * failure_index.example_count
        self._safe_step_cost = max(1.0, weighted_failures / max(safe_index.example_count, 1))
        has_varied = [
            any(
                index.find_examples([key]).bit_count() < index.example_count
                for index in (failure_index, safe_index)
            )
            for key in enumerate(observed_state)
        ]
        # Constraining a variable that has been constant, while others varied, saves no volume.
        self._affects_volume = has_varied if any(has_varied) else [True] * len(has_varied)

    def iter_improving_boxes(self, seed_state: tuple[str, ...]) -> Iterator[Box]:
        """Yield each step of a greedy coordinate descent over boxes that contain ``seed_state``."""
        seed_bins = self._codec.get_bin_indices(seed_state)
        box: Box = {}
        best_loss = math.inf
        while True:
            options = [
                self._optimize_interval(box, variable, seed_bin)
                for variable, seed_bin in enumerate(seed_bins)
            ]
            loss, box = min(options, key=lambda option: option[0])
            if loss >= best_loss - _LOSS_TOLERANCE:
                return
            best_loss = loss
            yield box

    def evaluate_body(self, body: Goals) -> CandidateRule:
        box = self._codec.to_box(body)
        failures, safe_steps = self._find_examples_in_box(box)
        safe_count = safe_steps.bit_count()
        prior_cost = (
            RULE_COST + CONDITION_COST * len(body) + _VOLUME_COST * self._compute_volume(box)
        )
        # CandidateRule.cost already adds 1 for each safe step.
        extra_safe_cost = (self._safe_step_cost - 1) * safe_count
        return CandidateRule(body, prior_cost + extra_safe_cost, failures, safe_count)

    def _find_examples_in_box(self, box: Box) -> tuple[int, int]:
        """Return the bitsets of the failures and of the safe steps in ``box``."""
        failures = self._failure_index.all_examples
        safe_steps = self._safe_index.all_examples
        for variable, (start, stop) in box.items():
            keys = self._codec.bin_keys[variable][start:stop]
            failures &= self._failure_index.find_examples(keys)
            safe_steps &= self._safe_index.find_examples(keys)
        return failures, safe_steps

    def _compute_volume(self, box: Box) -> float:
        volume = 1.0
        for variable, (start, stop) in box.items():
            volume *= self._compute_relative_width(variable, stop - start)
        return volume

    def _compute_relative_width(self, variable: int, bin_count: int) -> float:
        if not self._affects_volume[variable]:
            return 1.0
        return bin_count / len(self._codec.bin_keys[variable])

    def _optimize_interval(self, box: Box, variable: int, seed_bin: int) -> tuple[float, Box]:
        """Return the lowest loss and its box, over intervals of ``variable`` around ``seed_bin``.

        Leaving the variable unconstrained is also an option, unless the box would be empty.
        """
        other_intervals = {other: interval for other, interval in box.items() if other != variable}
        failures, safe_steps = self._find_examples_in_box(other_intervals)
        keys = self._codec.bin_keys[variable]
        volume_cost = _VOLUME_COST * self._compute_volume(other_intervals)

        def compute_loss(covered_failures: int, covered_safe_steps: int) -> float:
            penalty = self._safe_step_cost * covered_safe_steps.bit_count()
            return penalty - self._failure_cost * covered_failures.bit_count()

        def find_bin_failures(bin_index: int) -> int:
            return failures & self._failure_index.find_examples([keys[bin_index]])

        def compute_bin_loss(bin_index: int) -> float:
            bin_safe_steps = safe_steps & self._safe_index.find_examples([keys[bin_index]])
            return compute_loss(find_bin_failures(bin_index), bin_safe_steps)

        def iter_extensions(bin_indices: range) -> Iterable[tuple[int, float]]:
            """Yield the length and loss of each prefix whose bins all contain a failure."""
            allowed_bins = bin_indices if self._codec.allows_intervals else ()
            failure_bins = takewhile(find_bin_failures, allowed_bins)
            return enumerate(accumulate(map(compute_bin_loss, failure_bins), initial=0.0))

        seed_loss = compute_bin_loss(seed_bin)
        lower_extensions = iter_extensions(range(seed_bin - 1, -1, -1))
        upper_extensions = iter_extensions(range(seed_bin + 1, len(keys)))
        options = []
        for (lower_count, lower_loss), (upper_count, upper_loss) in product(
            lower_extensions, upper_extensions
        ):
            start = seed_bin - lower_count
            stop = seed_bin + 1 + upper_count
            needs_both_bounds = start > 0 and start + 1 < stop < len(keys)
            goal_count = 2 if needs_both_bounds else 1
            relative_width = self._compute_relative_width(variable, stop - start)
            prior_cost = CONDITION_COST * goal_count + volume_cost * relative_width
            loss = prior_cost + lower_loss + seed_loss + upper_loss
            options.append((loss, {**other_intervals, variable: (start, stop)}))
        if other_intervals:
            options.append((volume_cost + compute_loss(failures, safe_steps), other_intervals))
        best_loss, best_box = min(options, key=lambda option: option[0])
        return best_loss + CONDITION_COST * len(self._codec.to_body(other_intervals)), best_box
