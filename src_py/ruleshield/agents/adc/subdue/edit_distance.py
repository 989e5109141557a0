"""The edit distance between two small graphs, which is Subdue's inexact match cost."""

import math
from collections import Counter, defaultdict

from ruleshield.agents.adc.subdue.graph import LabelledGraph

#: An edge's label and its direction: 1 for forwards, -1 for backwards, 0 for undirected.
_EdgeKey = tuple[str, int]
#: The parallel edges between two vertices.
_EdgeMultiset = Counter[_EdgeKey]
_NO_EDGES: _EdgeMultiset = Counter()


def compute_edit_distance(
    first: LabelledGraph, second: LabelledGraph, limit: float = math.inf
) -> float:
    """Return the minimum number of edits from ``first`` to ``second``, by branch and bound.

    Inserting, deleting or relabelling a vertex or an edge costs 1, as does a change of direction.
    The result is infinite if the distance exceeds ``limit``.
    """
    small, large = sorted((first, second), key=lambda graph: len(graph.labels))
    padded_labels = small.labels + (None,) * (len(large.labels) - len(small.labels))
    small_adjacency = _build_adjacency(small)
    large_adjacency = _build_adjacency(large)
    best_cost = math.inf

    def extend_mapping(images: list[int], cost: int) -> None:
        """Search on from ``images``, the vertices of ``large`` for the first ones of ``small``."""
        nonlocal best_cost
        vertex = len(images)
        free_images = [image for image in range(len(padded_labels)) if image not in images]
        free_labels: Counter[str | None] = Counter(large.labels[image] for image in free_images)
        unmatched_labels = Counter(padded_labels[vertex:]) - free_labels
        lower_bound = cost + unmatched_labels.total()
        if lower_bound >= best_cost or lower_bound > limit:
            return
        if not free_images:
            best_cost = cost

        branches = []
        for image in free_images:
            added_cost = int(padded_labels[vertex] != large.labels[image])
            for mapped_vertex, mapped_image in enumerate((*images, image)):
                small_edges = small_adjacency.get((mapped_vertex, vertex), _NO_EDGES)
                large_edges = large_adjacency.get((mapped_image, image), _NO_EDGES)
                if small_edges or large_edges:
                    added_cost += _compute_multiset_cost(small_edges, large_edges)
            branches.append((added_cost, image))
        for added_cost, image in sorted(branches):
            extend_mapping([*images, image], cost + added_cost)

    extend_mapping([], 0)
    return best_cost


def _build_adjacency(graph: LabelledGraph) -> dict[tuple[int, int], _EdgeMultiset]:
    adjacency: dict[tuple[int, int], _EdgeMultiset] = defaultdict(Counter)
    for source, target, label, directed in graph.edges:
        adjacency[source, target][label, int(directed)] += 1
        if source != target:
            adjacency[target, source][label, -int(directed)] += 1
    return adjacency


def _compute_multiset_cost(first: _EdgeMultiset, second: _EdgeMultiset) -> int:
    only_in_first = list((first - second).elements())
    only_in_second = list((second - first).elements())
    return _compute_assignment_cost(only_in_first, only_in_second)


def _compute_assignment_cost(first: list[_EdgeKey], second: list[_EdgeKey]) -> int:
    """Return the minimum edit cost over all assignments between two lists of edges."""
    if not first or not second:
        return len(first) + len(second)
    shorter, longer = sorted((first, second), key=len)
    label, direction = shorter[0]
    costs = []
    for index, other in enumerate(longer):
        if other not in longer[:index]:
            pair_cost = (label != other[0]) + (direction != other[1])
            remaining = longer[:index] + longer[index + 1 :]
            costs.append(pair_cost + _compute_assignment_cost(shorter[1:], remaining))
    return min(costs)
