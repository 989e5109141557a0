"""Labelled graphs, their canonical form, and their compression."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Edge(NamedTuple):
    """A labelled edge between the vertex indices ``source`` and ``target``."""

    source: int
    target: int
    label: str
    directed: bool = True


class LabelledGraph(NamedTuple):
    """A multigraph that may have self-loops. ``labels[i]`` is the label of vertex ``i``."""

    labels: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()

    @property
    def size(self) -> int:
        """The number of vertices plus the number of edges."""
        return len(self.labels) + len(self.edges)

    def build_incidence_lists(self) -> list[list[int]]:
        """Return the indices of the edges that are incident to each vertex."""
        incidence: list[list[int]] = [[] for _ in self.labels]
        for edge_index, (source, target, _, _) in enumerate(self.edges):
            incidence[source].append(edge_index)
            if target != source:
                incidence[target].append(edge_index)
        return incidence


class PatternInstance(NamedTuple):
    """An occurrence of a pattern in a graph.

    Attributes:
        vertices: The graph's vertex index for each vertex of the pattern.
        edges: The indices of the graph's edges that the occurrence covers.
        edit_count: The number of labels and directions that differ from the pattern's.
    """

    vertices: tuple[int, ...]
    edges: frozenset[int]
    edit_count: int = 0


def build_disjoint_union(graphs: Iterable[LabelledGraph]) -> LabelledGraph:
    """Return the disjoint union of ``graphs``, with the vertices in input order."""
    labels: list[str] = []
    edges: list[Edge] = []
    for graph in graphs:
        offset = len(labels)
        edges += [
            Edge(source + offset, target + offset, label, directed)
            for source, target, label, directed in graph.edges
        ]
        labels += graph.labels
    return LabelledGraph(tuple(labels), tuple(edges))


def canonicalize_graph(graph: LabelledGraph) -> tuple[LabelledGraph, list[int]]:
    """Renumber the vertices of ``graph`` by colour refinement and individualization.

    Equal results imply isomorphic inputs. The converse holds except for some regular graphs.

    Returns:
        The canonical graph, and the index in ``graph`` of each of its vertices.
    """
    colours = _refine_colours(graph, _compute_ranks(graph.labels))
    while len(set(colours)) < len(colours):
        tied_colour = min(colour for colour in colours if colours.count(colour) > 1)
        pivot = colours.index(tied_colour)
        split_colours = [(colour, vertex != pivot) for vertex, colour in enumerate(colours)]
        colours = _refine_colours(graph, _compute_ranks(split_colours))

    vertex_order = sorted(range(len(colours)), key=colours.__getitem__)
    labels = tuple(graph.labels[vertex] for vertex in vertex_order)
    edges = []
    for source, target, label, directed in graph.edges:
        endpoints = colours[source], colours[target]
        new_source, new_target = endpoints if directed else sorted(endpoints)
        edges.append(Edge(new_source, new_target, label, directed))
    return LabelledGraph(labels, tuple(sorted(edges))), vertex_order


def compress_graph(
    graph: LabelledGraph, instances: Sequence[PatternInstance], label: str
) -> LabelledGraph:
    """Contract each of the disjoint ``instances`` in ``graph`` to one vertex with ``label``.

    The contracted vertices come first in the result.
    """
    new_indices = {
        vertex: index for index, instance in enumerate(instances) for vertex in instance.vertices
    }
    labels = [label] * len(instances)
    for vertex, vertex_label in enumerate(graph.labels):
        if vertex not in new_indices:
            new_indices[vertex] = len(labels)
            labels.append(vertex_label)
    contracted_edges = {edge_index for instance in instances for edge_index in instance.edges}
    edges = (
        edge._replace(source=new_indices[edge.source], target=new_indices[edge.target])
        for edge_index, edge in enumerate(graph.edges)
        if edge_index not in contracted_edges
    )
    return LabelledGraph(tuple(labels), tuple(edges))


def _compute_ranks(keys: Sequence[Any]) -> list[int]:
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return [ranks[key] for key in keys]


def _refine_colours(graph: LabelledGraph, colours: list[int]) -> list[int]:
    """Split the colour classes by their neighbourhoods until a fixed point is reached."""
    while len(set(colours)) < len(colours):
        neighbourhoods: list[list[tuple[int, str, int]]] = [[] for _ in colours]
        for source, target, label, directed in graph.edges:
            # 0: undirected, 1: directed, 2: undirected self-loop, 3: directed self-loop.
            edge_type = 2 + directed if source == target else int(directed)
            neighbourhoods[source].append((edge_type, label, colours[target]))
            neighbourhoods[target].append((-edge_type, label, colours[source]))
        signatures = [
            (colour, *sorted(neighbourhood))
            for colour, neighbourhood in zip(colours, neighbourhoods, strict=True)
        ]
        refined_colours = _compute_ranks(signatures)
        if refined_colours == colours:
            break
        colours = refined_colours
    return colours
