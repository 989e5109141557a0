"""The distance up to which objects can affect the rules. Further ones need no relations."""

import math
from typing import NamedTuple

from ruleshield.rules.conditions import Condition, get_condition_compiler
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.vocabulary import RELATIONS, BinEdges

_DISTANCE_COLUMN, _PASSES_COLUMN, _CLEARANCE_COLUMN = map(
    list(RELATIONS).index, ("distance", "passes", "clearance")
)


class RuleRange(NamedTuple):
    """Distances in metres, after braking. The defaults exclude nothing.

    Attributes:
        objects: The largest at which an object can make a rule fire.
        path: The largest at which an object's clearance along the path can.
    """

    objects: float = math.inf
    path: float = math.inf


def compute_rule_range(rules: RuleSet) -> RuleRange:
    """Return the range of ``rules``, which is unlimited if one of them has several objects."""
    bands = rules.language.vocabulary.bands
    compiler = get_condition_compiler(rules.language)
    object_range = path_range = -math.inf
    for rule in rules.rules:
        body = [goal for goal in rule.clause.body if goal.key != ("action", 1)]
        conditions = compiler.split_body(body)
        if conditions is None:
            return RuleRange()
        max_distances = []
        for condition in conditions:
            if condition.columns:
                max_distances.append(_get_max_distance(condition, bands))
            if {_PASSES_COLUMN, _CLEARANCE_COLUMN} & set(condition.columns):
                path_range = max(path_range, max_distances[-1])
        object_range = max(object_range, min(max_distances, default=-math.inf))
    return RuleRange(object_range, path_range)


def _get_max_distance(condition: Condition, bands: BinEdges) -> float:
    """Return the upper edge of the furthest of ``bands`` in which ``condition`` can hold."""
    if condition.columns not in ((_DISTANCE_COLUMN,), (_CLEARANCE_COLUMN,)):
        return math.inf
    all_bands = (*bands, ("", math.inf))
    edges = (
        edge for name, edge in all_bands if condition.is_satisfied_by((name,) * len(RELATIONS))
    )
    return max(edges, default=0)
