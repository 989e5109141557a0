"""Candidate rules about one object: an object type within a region around the agent.

A region is an arc of adjacent cones, out to a distance band. It is never wider than its failures
require, because an enforced rule receives no further evidence against it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from itertools import accumulate, product
from operator import and_, or_
from typing import NamedTuple, TypeAlias

from ruleshield.logic.terms import Struct, Var, substitute_variable
from ruleshield.rule_learning.features import get_feature_extractor
from ruleshield.rule_learning.scoring import CONDITION_COST, RULE_COST, CandidateRule, Goals
from ruleshield.rules.conditions import ATTRIBUTE_COLUMNS, get_condition_compiler
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.scene.relations import ObjectAttributes
from ruleshield.scene.vocabulary import MOTIONS

# Prior costs, in false positives.
_COST_PER_BAND = 0.5
_FULL_CIRCLE_COST = 6.0
_CUSTOM_TYPE_COST = 0.25
_CLOSEST_APPROACH_COST = 0.01  # breaks ties in favour of the current position

_BEAM_WIDTH = 12
_MAX_ADDED_CONDITIONS = 2
_NO_CONE = -1
_OBJECT = Var("O")

# A cone index, or _NO_CONE, and a band index.
_Cell: TypeAlias = tuple[int, int]


class _Geometry(NamedTuple):
    """The names of the predicates that locate an object, and the prior cost of using them."""

    cone_predicate: str
    arc_predicate: str
    band_predicate: str
    range_predicate: str
    cost: float


_CURRENT_POSITION = _Geometry("direction", "sector", "distance", "within", 0.0)
_CLOSEST_APPROACH = _Geometry(
    "passes", "passes_sector", "clearance", "passes_within", _CLOSEST_APPROACH_COST
)


class _RowFilter(NamedTuple):
    """Goals, and the bitsets of the ``SceneIndex`` rows that satisfy them."""

    goals: Goals
    failure_rows: int
    safe_rows: int


_MATCH_ALL = _RowFilter((), -1, -1)


class _SearchNode(NamedTuple):
    """A candidate and its filters. Storing their intersection would take too much memory."""

    candidate: CandidateRule
    filters: tuple[_RowFilter, ...]


class _Region(NamedTuple):
    """``cone_count`` cones from ``first_cone``; a count of 0 means every direction."""

    prior_cost: float
    type_filter: _RowFilter
    range_filter: _RowFilter
    geometry: _Geometry = _CURRENT_POSITION
    first_cone: int = _NO_CONE
    cone_count: int = 0


class SpatialRefinement:
    """Searches the examples of one action. Create a new instance after adding scenes.

    Args:
        language: The vocabulary and definitions that rules may use.
        failure_scenes: The scenes in which the action led to a failure.
        safe_scenes: The scenes in which it was safe.
    """

    def __init__(
        self, language: RuleLanguage, failure_scenes: SceneIndex, safe_scenes: SceneIndex
    ) -> None:
        self._language = language
        self._vocabulary = language.vocabulary
        self._extractor = get_feature_extractor(language)
        self._compiler = get_condition_compiler(language)
        self._failure_scenes = failure_scenes
        self._safe_scenes = safe_scenes
        self._geometries = [_CURRENT_POSITION]
        if self._vocabulary.horizon:
            self._geometries.append(_CLOSEST_APPROACH)
        self._cone_prefix_rows = {
            geometry: [
                self._compute_cone_prefix_rows(geometry, scenes)
                for scenes in (failure_scenes, safe_scenes)
            ]
            for geometry in self._geometries
        }
        self._goal_filters: dict[Struct, _RowFilter] = {}
        self._arc_filters: dict[tuple[_Geometry, int, int], _RowFilter] = {}

    def find_cell_candidates(self) -> list[CandidateRule]:
        """Return one rule for each class, cone and band seen at a failure, as in the RDQ paper."""
        geometry = _CURRENT_POSITION
        band_names = self._vocabulary.sorts["band"]
        regions = []
        for type_goal, cells in self._find_failure_cells(geometry).items():
            if type_goal.name != "object" or not (type_filter := self._get_filter(type_goal)):
                continue
            for cone, band in cells:
                band_goal = _build_object_goal(geometry.band_predicate, band_names[band])
                if band_filter := self._get_filter(band_goal):
                    cost = RULE_COST + _COST_PER_BAND * band
                    count = int(cone != _NO_CONE)
                    regions.append(_Region(cost, type_filter, band_filter, geometry, cone, count))
        return [node.candidate for node in self._evaluate_regions(regions, len(regions), math.inf)]

    def find_candidates(self, max_regions: int, failure_cost: float) -> list[CandidateRule]:
        """Return rules for regions, and specialisations of the best ones found by beam search.

        Args:
            max_regions: How many regions to evaluate, in order of increasing prior cost.
            failure_cost: The cost of an uncovered failure, in false positives.
        """
        regions = [
            region for geometry in self._geometries for region in self._iter_regions(geometry)
        ]
        nodes = frontier = self._evaluate_regions(regions, max_regions, failure_cost)
        condition_goals = dict.fromkeys(self._iter_condition_goals())
        conditions = list(filter(None, map(self._get_filter, condition_goals)))
        for _ in range(_MAX_ADDED_CONDITIONS):
            parents = [node for node in frontier if node.candidate.safe_count > CONDITION_COST]
            parents.sort(key=lambda node: node.candidate.cost / node.candidate.failures.bit_count())
            frontier = [
                child
                for parent in parents[:_BEAM_WIDTH]
                for child in self._iter_specializations(parent, conditions, failure_cost)
            ]
            nodes = nodes + frontier
        return [node.candidate for node in nodes]

    def _find_failure_cells(self, geometry: _Geometry) -> dict[Struct, dict[_Cell, None]]:
        """Map the goal of each object type to the cells in which it was seen at a failure."""
        cone_names = self._vocabulary.cone_names
        band_names = self._vocabulary.sorts["band"]
        cone_column = ATTRIBUTE_COLUMNS[geometry.cone_predicate, 2]
        band_column = ATTRIBUTE_COLUMNS[geometry.band_predicate, 2]
        cells_by_type: dict[Struct, dict[_Cell, None]] = defaultdict(dict)
        get_class_cells = cache(lambda name: cells_by_type[_build_object_goal("object", name)])
        for _, attributes in self._failure_scenes.get_distinct_rows():
            if not attributes or not attributes[band_column]:
                continue
            cone_name = attributes[cone_column]
            cone = cone_names.index(cone_name) if cone_name else _NO_CONE
            cell = cone, band_names.index(attributes[band_column])
            get_class_cells(attributes[0])[cell] = None
            for goal in self._iter_custom_goals(attributes):
                cells_by_type[goal][cell] = None
        return cells_by_type

    def _iter_regions(self, geometry: _Geometry) -> Iterator[_Region]:
        """Yield each region whose outer band and end cones contain an object at a failure."""
        total_cones = self._vocabulary.cones
        band_names = self._vocabulary.sorts["band"]
        allows_arcs = self._language.is_standard((geometry.arc_predicate, 3), ("clockwise", 3))
        max_cone_count = total_cones // 2 + 1 if allows_arcs else 1
        for type_goal, cells in self._find_failure_cells(geometry).items():
            if not (type_filter := self._get_filter(type_goal)):
                continue
            is_custom_type = type_goal.name != "object"
            type_cost = RULE_COST + geometry.cost + _CUSTOM_TYPE_COST * is_custom_type
            if is_custom_type:
                yield _Region(type_cost + _FULL_CIRCLE_COST, type_filter, _MATCH_ALL)
            for max_band in sorted({band for _, band in cells}):
                range_goal = _build_object_goal(geometry.range_predicate, band_names[max_band])
                if not (range_filter := self._get_filter(range_goal)):
                    continue
                cost = type_cost + _COST_PER_BAND * max_band
                cones = sorted(
                    {cone for cone, band in cells if cone != _NO_CONE and band <= max_band}
                )
                yield _Region(
                    cost + (_FULL_CIRCLE_COST if cones else 0.0), type_filter, range_filter
                )
                for first_cone, last_cone in product(cones, cones):
                    cone_count = (last_cone - first_cone) % total_cones + 1
                    if cone_count <= max_cone_count:
                        arc_cost = cost + _FULL_CIRCLE_COST * (cone_count - 1) / total_cones
                        yield _Region(
                            arc_cost, type_filter, range_filter, geometry, first_cone, cone_count
                        )

    def _evaluate_regions(
        self, regions: list[_Region], max_regions: int, failure_cost: float
    ) -> list[_SearchNode]:
        """Count the evidence of the ``max_regions`` regions with the lowest prior cost.

        A region is kept if its cost per failure is at most ``failure_cost``, or low enough for the
        beam. The safe count of a narrower arc is a lower bound that rejects most others early.
        """
        nodes = []
        beam_ratios = [math.inf] * _BEAM_WIDTH  # costs per failure, in increasing order
        narrower_evidence: dict[tuple[int, int, int], tuple[int, int]] = {}
        regions = sorted(regions, key=lambda region: region.prior_cost)[:max_regions]
        for prior_cost, type_filter, range_filter, geometry, first_cone, cone_count in regions:
            arc = (
                self._get_arc_filter(geometry, first_cone, cone_count) if cone_count else _MATCH_ALL
            )
            failure_rows = type_filter.failure_rows & arc.failure_rows & range_filter.failure_rows
            failures = self._failure_scenes.find_scenes_with_rows(failure_rows)
            failure_count = failures.bit_count()
            arc_key = id(type_filter), id(range_filter), first_cone
            narrower_failures, min_safe_count = narrower_evidence.get(arc_key, (0, 0))
            if failures == narrower_failures:
                continue
            max_ratio = max(failure_cost, beam_ratios[-1])
            if (prior_cost + min_safe_count) / failure_count > max_ratio:
                continue

            safe_rows = type_filter.safe_rows & arc.safe_rows & range_filter.safe_rows
            safe_count = self._safe_scenes.find_scenes_with_rows(safe_rows).bit_count()
            narrower_evidence[arc_key] = failures, safe_count
            ratio = (prior_cost + safe_count) / failure_count
            if ratio <= max_ratio:
                body = type_filter.goals + arc.goals + range_filter.goals
                candidate = CandidateRule(body, prior_cost, failures, safe_count)
                nodes.append(_SearchNode(candidate, (type_filter, arc, range_filter)))
                if safe_count > CONDITION_COST:
                    beam_ratios = sorted([*beam_ratios, ratio])[:-1]
        return nodes

    def _iter_specializations(
        self, node: _SearchNode, conditions: list[_RowFilter], failure_cost: float
    ) -> Iterator[_SearchNode]:
        """Yield ``node`` extended by each of ``conditions`` that lowers the total cost."""
        parent, filters = node
        failure_rows = reduce(and_, (row_filter.failure_rows for row_filter in filters))
        safe_rows = reduce(and_, (row_filter.safe_rows for row_filter in filters))
        prior_cost = parent.prior_cost + CONDITION_COST
        for condition in conditions:
            goals, condition_failure_rows, condition_safe_rows = condition
            failures = self._failure_scenes.find_scenes_with_rows(
                failure_rows & condition_failure_rows
            )
            if not failures:
                continue
            safe_scenes = self._safe_scenes.find_scenes_with_rows(safe_rows & condition_safe_rows)
            safe_count = safe_scenes.bit_count()
            uncovered_count = parent.failures.bit_count() - failures.bit_count()
            if prior_cost + safe_count + failure_cost * uncovered_count < parent.cost:
                child = CandidateRule(parent.body + goals, prior_cost, failures, safe_count)
                yield _SearchNode(child, (*filters, condition))

    def _iter_condition_goals(self) -> Iterator[Struct]:
        """Yield the goals that can specialise a rule: motion, ego state and user definitions."""
        if self._vocabulary.horizon:
            yield _build_object_goal("moving")
            yield from (_build_object_goal("motion", motion) for motion in MOTIONS)
        for variable, bins in self._vocabulary.own:
            yield from (Struct("at_least", (variable, bin_name)) for bin_name, _ in bins[1:])
            yield from (Struct("at_most", (variable, bin_name)) for bin_name, _ in bins[:-1])
        for ego_state, attributes in self._failure_scenes.get_distinct_rows():
            yield from self._iter_custom_goals(attributes)
            for key in self._language.custom_predicates:
                yield from self._extractor.get_ego_features(key, ego_state)

    def _iter_custom_goals(self, attributes: ObjectAttributes) -> Iterator[Struct]:
        """Yield the user-defined goals that hold for an object with ``attributes``."""
        if not attributes:
            return
        for key in self._language.custom_predicates:
            for feature in self._extractor.get_object_features(key, attributes):
                yield substitute_variable(feature, Var("O0"), _OBJECT)

    def _get_filter(self, goal: Struct) -> _RowFilter | None:
        """Return the filter of ``goal``, or None if it cannot be tested on a single row."""
        if goal not in self._goal_filters and (condition := self._compiler.compile_goal(goal)):
            failure_rows = self._failure_scenes.find_rows(condition)
            safe_rows = self._safe_scenes.find_rows(condition)
            self._goal_filters[goal] = _RowFilter((goal,), failure_rows, safe_rows)
        return self._goal_filters.get(goal)

    def _get_arc_filter(self, geometry: _Geometry, first_cone: int, cone_count: int) -> _RowFilter:
        key = geometry, first_cone, cone_count
        if key in self._arc_filters:
            return self._arc_filters[key]
        names = self._vocabulary.cone_names
        last_cone = (first_cone + cone_count - 1) % len(names)
        if cone_count > 1:
            goal = _build_object_goal(geometry.arc_predicate, names[first_cone], names[last_cone])
        else:
            goal = _build_object_goal(geometry.cone_predicate, names[first_cone])
        wraps_around = last_cone < first_cone
        failure_rows, safe_rows = (
            prefixes[last_cone + 1] ^ prefixes[first_cone] ^ (prefixes[-1] if wraps_around else 0)
            for prefixes in self._cone_prefix_rows[geometry]
        )
        arc_filter = self._arc_filters[key] = _RowFilter((goal,), failure_rows, safe_rows)
        return arc_filter

    def _compute_cone_prefix_rows(self, geometry: _Geometry, scenes: SceneIndex) -> list[int]:
        """Return the bitsets of the rows of ``scenes`` in the first 0, 1, 2, ... cones."""
        rows_by_cone = scenes.group_rows_by_value(ATTRIBUTE_COLUMNS[geometry.cone_predicate, 2])
        cone_rows = (rows_by_cone.get(name, 0) for name in self._vocabulary.cone_names)
        return list(accumulate(cone_rows, or_, initial=0))


def _build_object_goal(name: str, *constants: str) -> Struct:
    return Struct(name, (_OBJECT, *constants))
