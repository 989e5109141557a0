"""The description length of a graph, before and after compression by a pattern."""

from collections import Counter
from collections.abc import Sequence
from math import lgamma, log, log2

from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph, PatternInstance


class SizeEncoding:
    """Description length as the number of vertices, edges and edits.

    Args:
        graph: The graph to encode.
        label_count: The number of distinct vertex and edge labels.
    """

    def __init__(self, graph: LabelledGraph, label_count: int) -> None:
        self.graph = graph
        self.label_count = label_count
        self.incidence = graph.build_incidence_lists()

    def compute_length(self, instances: Sequence[PatternInstance] = ()) -> float:
        """Return the length of the graph with each of the disjoint ``instances`` contracted."""
        vertex_count, edge_count = self._count_remaining_elements(instances)
        return vertex_count + edge_count + sum([instance.edit_count for instance in instances])

    def _count_remaining_elements(self, instances: Sequence[PatternInstance]) -> tuple[int, int]:
        """Return the vertex count and the edge count after ``instances`` are contracted."""
        removed_vertices = sum([len(instance.vertices) - 1 for instance in instances])
        removed_edges = sum([len(instance.edges) for instance in instances])
        return len(self.graph.labels) - removed_vertices, len(self.graph.edges) - removed_edges

    def _compute_instance_bits(self, instances: Sequence[PatternInstance]) -> float:
        """Return the bits for the attachment vertex of each external edge, and for each edit."""
        incidence = self.incidence
        bits = 0.0
        for vertices, edges, edit_count in instances:
            total_degree = sum([len(incidence[vertex]) for vertex in vertices])
            external_degree = total_degree - 2 * len(edges)
            bits += max(external_degree, 0) * log2(len(vertices))
            if edit_count:
                bits += edit_count * log2((len(vertices) + len(edges)) * self.label_count)
        return bits


class EdgeListEncoding(SizeEncoding):
    """Description length in bits, of the vertex labels and an unordered list of labelled edges."""

    def compute_length(self, instances: Sequence[PatternInstance] = ()) -> float:
        vertex_count, edge_count = self._count_remaining_elements(instances)
        label_bits = _compute_index_bits(self.label_count + bool(instances))
        endpoint_bits = 0.0
        if edge_count:  # a multiset of vertex pairs
            pair_count = vertex_count * vertex_count
            endpoint_bits = _log2_binomial(pair_count + edge_count - 1, edge_count)
        header_bits = _compute_index_bits(vertex_count) + _compute_index_bits(edge_count + 1)
        vertex_bits = vertex_count * label_bits
        edge_bits = edge_count * (1 + label_bits)  # 1 bit for the directed flag
        graph_bits = header_bits + vertex_bits + edge_bits + endpoint_bits
        return graph_bits + self._compute_instance_bits(instances)


class AdjacencyMatrixEncoding(SizeEncoding):
    """Subdue's encoding in bits, by rows of the adjacency matrix (Cook and Holder, 1994).

    One pair of parallel edges adds a bit for every edge of the graph, so in a dense graph a
    fragment scores higher than the whole pattern.
    """

    def __init__(self, graph: LabelledGraph, label_count: int) -> None:
        super().__init__(graph, label_count)
        self._multiplicities = Counter(_get_matrix_entry(edge, {}) for edge in graph.edges)
        self._row_sizes = Counter(row for row, _ in self._multiplicities)
        self._row_size_histogram = Counter(self._row_sizes.values())
        self._multiplicity_histogram = Counter(self._multiplicities.values())

    def compute_length(self, instances: Sequence[PatternInstance] = ()) -> float:
        vertex_count, edge_count = self._count_remaining_elements(instances)
        label_bits = _compute_index_bits(self.label_count + bool(instances))
        row_sizes, multiplicities = self._compute_histograms(instances)

        vertex_bits = _compute_index_bits(vertex_count) + vertex_count * label_bits
        row_bits = (vertex_count + 1) * log2(max(row_sizes, default=0) + 1)
        row_bits += sum(
            row_count * _log2_binomial(vertex_count, size) for size, row_count in row_sizes.items()
        )
        multiplicity_bits = _compute_index_bits(max(multiplicities, default=0))
        edge_bits = edge_count * (1 + label_bits) + (multiplicities.total() + 1) * multiplicity_bits
        return vertex_bits + row_bits + edge_bits + self._compute_instance_bits(instances)

    def _compute_histograms(
        self, instances: Sequence[PatternInstance]
    ) -> tuple[Counter[int], Counter[int]]:
        """Return the histograms of non-zero entries per row and edges per entry, incrementally."""
        edges = self.graph.edges
        # Contracted vertices get negative indices, which cannot collide with the remaining ones.
        contracted = {
            vertex: -1 - index
            for index, instance in enumerate(instances)
            for vertex in instance.vertices
        }
        incident_edges = {index for vertex in contracted for index in self.incidence[vertex]}
        external_edges = incident_edges.difference(*(instance.edges for instance in instances))
        removed = {_get_matrix_entry(edges[index], {}) for index in incident_edges}
        added = Counter(_get_matrix_entry(edges[index], contracted) for index in external_edges)

        row_deltas = Counter(row for row, _ in added)
        row_deltas.subtract(row for row, _ in removed)
        new_row_sizes = Counter(self._row_sizes[row] + delta for row, delta in row_deltas.items())
        row_sizes = self._row_size_histogram + new_row_sizes
        row_sizes -= Counter(self._row_sizes[row] for row in row_deltas)

        old_multiplicities = Counter(self._multiplicities[entry] for entry in removed)
        multiplicities = self._multiplicity_histogram + Counter(added.values()) - old_multiplicities
        return row_sizes, multiplicities


ENCODINGS = {"mdl": EdgeListEncoding, "mdl-matrix": AdjacencyMatrixEncoding, "size": SizeEncoding}


def _get_matrix_entry(edge: Edge, contracted: dict[int, int]) -> tuple[int, int]:
    """Return the (row, column) of ``edge``. An undirected edge is in the upper triangle."""
    source = contracted.get(edge.source, edge.source)
    target = contracted.get(edge.target, edge.target)
    return (source, target) if edge.directed or source <= target else (target, source)


def _compute_index_bits(choice_count: int) -> float:
    return log2(max(choice_count, 1))


def _log2_binomial(n: int, k: int) -> float:
    return (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)) / log(2)
