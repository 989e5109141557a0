"""Assignment of a subgraph to a group of similar subgraphs (ADC, eqs. 1 to 5)."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from ruleshield.agents.adc.concept import Concept
from ruleshield.agents.adc.settings import DiscoverySettings
from ruleshield.agents.adc.situation import graph_to_literals
from ruleshield.agents.adc.subdue.edit_distance import compute_edit_distance
from ruleshield.agents.adc.subdue.graph import LabelledGraph

_compute_cached_distance = lru_cache(maxsize=1 << 14)(compute_edit_distance)


def find_group(
    graph: LabelledGraph, groups: Iterable[Concept], settings: DiscoverySettings
) -> Concept | None:
    """Return the one of ``groups`` that contains ``graph``, else the first similar one, or None.

    Only groups with the same vertex labels are eligible. The examples of one predicate share its
    head, and the paper writes colours and position equalities in the head.
    """
    eligible = [group for group in groups if group.examples[0].labels == graph.labels]
    for group in eligible:
        if graph in group.examples:
            return group
    return next((group for group in eligible if is_similar(graph, group, settings)), None)


def is_similar(graph: LabelledGraph, group: Concept, settings: DiscoverySettings) -> bool:
    """Return whether ``graph`` passes the tests of ``settings.similarity`` for ``group``."""
    if settings.similarity != "structure":
        graph_literals = get_literal_names(graph)
        group_literals = find_common_literals(group)
        shared_count = len(graph_literals & group_literals)
        if shared_count / len(graph_literals) < settings.th1:  # eq. 1
            return False
        if shared_count / len(group_literals) < settings.th2:  # eq. 2
            return False
    if settings.similarity == "literals":
        return True
    return compute_mean_match_cost(graph, group, settings) <= settings.th3  # eq. 5


def get_literal_names(graph: LabelledGraph) -> set[str]:
    """Return the predicate names in ``graph``, by which literals are compared (eq. 4)."""
    return {literal.name for literal in graph_to_literals(graph, int)}


def find_common_literals(group: Concept) -> set[str]:
    """Return the literal names of at least mean frequency in the examples of ``group`` (eq. 3)."""
    frequencies: Counter[str] = Counter()
    for example, count in zip(group.examples, group.counts, strict=True):
        frequencies.update(dict.fromkeys(get_literal_names(example), count))
    total = frequencies.total()
    return {name for name, count in frequencies.items() if count * len(frequencies) >= total}


def compute_mean_match_cost(
    graph: LabelledGraph, group: Concept, settings: DiscoverySettings
) -> float:
    """Return the mean edit distance from ``graph`` to the examples of ``group`` (eq. 5).

    The result is infinite if a single example raises the mean above ``settings.th3``.
    """
    total_count = sum(group.counts)
    total_cost = 0.0
    for example, count in zip(group.examples, group.counts, strict=True):
        limit = settings.th3 * total_count / count
        total_cost += count * _compute_cached_distance(graph, example, limit)
    return total_cost / total_count
