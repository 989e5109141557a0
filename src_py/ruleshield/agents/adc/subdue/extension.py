"""Extension of a pattern and its instances by one edge.

A ``graph_index`` is ``POSITIVE`` or ``NEGATIVE``. The records below are plain tuples, because the
search creates millions of them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ruleshield.agents.adc.subdue.graph import (
    Edge,
    LabelledGraph,
    PatternInstance,
    canonicalize_graph,
)

POSITIVE, NEGATIVE = 0, 1
NEW_VERTEX = -1  # an endpoint that is not in the pattern yet
_NO_VERTEX = -1  # the added vertex of an edge between two existing vertices

# Limits on the overlapping instances and on their total degree, in addition to twice the
# values of the disjoint instances.
_MAX_EXTRA_INSTANCES = 200
_MAX_EXTRA_DEGREE = 10_000

#: The instances of a pattern in the positive graph and in the negative graph.
InstanceLists = tuple[list[PatternInstance], list[PatternInstance]]
#: An edge added to a pattern: (source, target, label, directed, label of ``NEW_VERTEX`` or "").
Extension = tuple[int, int, str, bool, str]
#: An extension of one instance: (graph_index, instance, edge index, added vertex).
Occurrence = tuple[int, PatternInstance, int, int]
ExtensionTable = dict[Extension, list[Occurrence]]
#: The indices of the edges that are incident to each vertex.
IncidenceLists = Sequence[Sequence[int]]


class ExtendedPattern(NamedTuple):
    """A pattern with one added edge. Its instances are built lazily, as most are never used.

    Attributes:
        derivations: The canonical vertex order and the occurrences of each extension that
            produces ``graph``.
    """

    graph: LabelledGraph
    derivations: list[tuple[list[int], list[Occurrence]]]

    def select_disjoint_instances(self) -> InstanceLists:
        """Greedily select the instances that share no vertex with an earlier one."""
        selected: InstanceLists = [], []
        used_by_graph = set[int](), set[int]()
        for vertex_order, occurrences in self.derivations:
            for graph_index, instance, edge_index, vertex in occurrences:
                used_vertices = used_by_graph[graph_index]
                if vertex not in used_vertices and used_vertices.isdisjoint(instance.vertices):
                    extended = _extend_instance(instance, edge_index, vertex, vertex_order)
                    selected[graph_index].append(extended)
                    used_vertices.update(extended.vertices)
        return selected

    def add_overlapping_instances(
        self, graph_index: int, disjoint: list[PatternInstance], incidence: IncidenceLists
    ) -> list[PatternInstance]:
        """Return ``disjoint`` plus a bounded number of overlapping instances.

        Without a bound, their number is exponential in the degree of a hub vertex.

        Args:
            graph_index: ``POSITIVE`` or ``NEGATIVE``.
            disjoint: The disjoint instances in that graph.
            incidence: The incidence lists of that graph.
        """
        instances = {instance.edges: instance for instance in disjoint}
        max_instances = 3 * len(disjoint) + _MAX_EXTRA_INSTANCES
        degrees = [len(incidence[vertex]) for instance in disjoint for vertex in instance.vertices]
        degree_budget = _MAX_EXTRA_DEGREE + 2 * sum(degrees)
        for candidate in self._iter_instances(graph_index):
            if degree_budget < 0 or len(instances) >= max_instances:
                break
            if instances.setdefault(candidate.edges, candidate) is candidate:
                degree_budget -= sum([len(incidence[vertex]) for vertex in candidate.vertices])
        return list(instances.values())

    def _iter_instances(self, graph_index: int) -> Iterator[PatternInstance]:
        for vertex_order, occurrences in self.derivations:
            for occurrence_graph, instance, edge_index, vertex in occurrences:
                if occurrence_graph == graph_index:
                    yield _extend_instance(instance, edge_index, vertex, vertex_order)


def find_extensions(
    instance_lists: InstanceLists,
    graphs: Sequence[LabelledGraph],
    incidences: Sequence[IncidenceLists],
) -> ExtensionTable:
    """Return all one-edge extensions of a pattern, with their occurrences.

    ``instance_lists``, ``graphs`` and ``incidences`` are indexed by ``graph_index``.
    """
    table: ExtensionTable = defaultdict(list)
    for graph_index, instances in enumerate(instance_lists):
        labels, edges = graphs[graph_index]
        incidence = incidences[graph_index]
        for instance in instances:
            pattern_indices = {vertex: index for index, vertex in enumerate(instance.vertices)}
            incident_edges = {index for vertex in pattern_indices for index in incidence[vertex]}
            for edge_index in incident_edges - instance.edges:
                source, target, label, directed = edges[edge_index]
                start = pattern_indices.get(source, NEW_VERTEX)
                end = pattern_indices.get(target, NEW_VERTEX)
                if not directed and start < end:
                    source, target, start, end = target, source, end, start
                if start == NEW_VERTEX:
                    added_vertex, added_label = source, labels[source]
                elif end == NEW_VERTEX:
                    added_vertex, added_label = target, labels[target]
                else:
                    added_vertex, added_label = _NO_VERTEX, ""
                extension = start, end, label, directed, added_label
                table[extension].append((graph_index, instance, edge_index, added_vertex))
    return table


def merge_inexact_extensions(
    parent: LabelledGraph, exact: ExtensionTable, max_extensions: int, threshold: float
) -> ExtensionTable:
    """Add to the most frequent extensions the occurrences of others with the same endpoints.

    Args:
        parent: The pattern that is extended.
        exact: The result of ``find_extensions``.
        max_extensions: The number of extensions to return.
        threshold: The maximum edits of an instance per vertex and edge. Each label or direction
            that differs is one edit.
    """
    merged = {}
    by_frequency = sorted(exact, key=lambda extension: -len(exact[extension]))
    for extension in by_frequency[:max_extensions]:
        endpoints = sorted(extension[:2])
        extended_size = parent.size + 1 + (NEW_VERTEX in endpoints)
        max_edits = threshold * extended_size
        occurrences = []
        for other, other_occurrences in exact.items():
            if sorted(other[:2]) != endpoints:
                continue
            added_edits = _count_edits(extension, other)
            for graph_index, instance, edge_index, vertex in other_occurrences:
                edit_count = instance.edit_count + added_edits
                if edit_count <= max_edits:
                    edited = instance._replace(edit_count=edit_count)
                    occurrences.append((graph_index, edited, edge_index, vertex))
        merged[extension] = sorted(occurrences, key=lambda occurrence: occurrence[1].edit_count)
    return merged


def build_extended_patterns(
    parent: LabelledGraph, extensions: ExtensionTable
) -> list[ExtendedPattern]:
    """Apply each of ``extensions`` to ``parent``, and merge the isomorphic results."""
    patterns: dict[LabelledGraph, ExtendedPattern] = {}
    new_index = len(parent.labels)
    for (source, target, label, directed, added_label), occurrences in extensions.items():
        labels = parent.labels
        if NEW_VERTEX in (source, target):
            labels = (*labels, added_label)
        added_edge = Edge(
            new_index if source == NEW_VERTEX else source,
            new_index if target == NEW_VERTEX else target,
            label,
            directed,
        )
        graph, vertex_order = canonicalize_graph(LabelledGraph(labels, (*parent.edges, added_edge)))
        pattern = patterns.setdefault(graph, ExtendedPattern(graph, []))
        pattern.derivations.append((vertex_order, occurrences))
    return list(patterns.values())


def _count_edits(first: Extension, second: Extension) -> int:
    direction_differs = (first[:2], first[3]) != (second[:2], second[3])
    edge_label_differs = first[2] != second[2]
    vertex_label_differs = first[4] != second[4]
    return direction_differs + edge_label_differs + vertex_label_differs


def _extend_instance(
    instance: PatternInstance, edge_index: int, added_vertex: int, vertex_order: list[int]
) -> PatternInstance:
    vertices = (*instance.vertices, added_vertex)
    ordered_vertices = tuple([vertices[index] for index in vertex_order])
    return PatternInstance(ordered_vertices, instance.edges | {edge_index}, instance.edit_count)
