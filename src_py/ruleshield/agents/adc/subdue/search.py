"""Subdue's beam search for the patterns that best compress a graph.

It differs from Subdue in two ways. Overlapping instances are extended too, so an early choice
between two of them loses neither. Extensions that cannot enter the beam are not scored.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ruleshield.agents.adc.subdue.description_length import ENCODINGS
from ruleshield.agents.adc.subdue.extension import (
    NEGATIVE,
    NEW_VERTEX,
    POSITIVE,
    ExtendedPattern,
    ExtensionTable,
    InstanceLists,
    build_extended_patterns,
    find_extensions,
    merge_inexact_extensions,
)
from ruleshield.agents.adc.subdue.graph import LabelledGraph, PatternInstance, compress_graph
from ruleshield.config import declare_setting

_MIN_INSTANCES = 2
_PRUNING_FACTOR = 0.75  # below 1, as saved bits are only roughly proportional to saved size
_INEXACT_EXTENSIONS_PER_BEAM_SLOT = 4


@dataclass(frozen=True)
class MiningSettings:
    """Settings of the beam search."""

    beam: int = declare_setting(4, "Beam width: patterns of each size to extend.", low=1)
    best: int = declare_setting(3, "Number of patterns to report.", low=1)
    measure: Literal["mdl", "mdl-matrix", "size"] = declare_setting(
        "mdl", "mdl: bits of an edge list. mdl-matrix: Subdue's bits. size: vertices plus edges."
    )
    threshold: float = declare_setting(
        0.0, "Labels and directions that may differ, as a fraction of the size.", low=0, high=1
    )
    max_edges: int = declare_setting(100, "Maximum number of edges in a pattern.", low=1)
    patience: int = declare_setting(
        8, "Stop after adding this many edges without finding a better pattern.", low=1
    )


class Pattern(NamedTuple):
    """A subgraph with its disjoint instances.

    Attributes:
        value: The compression ratio. Above 1, the pattern shortens the description.
        instances: The instances in the positive graph.
        negative_instances: The instances in the negative graph.
    """

    graph: LabelledGraph
    value: float
    instances: list[PatternInstance]
    negative_instances: list[PatternInstance]

    @property
    def size_reduction(self) -> int:
        """Vertices and edges saved in the positive graph, minus those in the negative graph."""
        return (len(self.instances) - len(self.negative_instances)) * (self.graph.size - 1)


def mine_patterns(
    positive: LabelledGraph,
    negative: LabelledGraph = LabelledGraph(),
    settings: MiningSettings = MiningSettings(),
) -> list[Pattern]:
    """Return the patterns that compress ``positive`` most and ``negative`` least, best first.

    Each of the up to ``settings.best`` patterns is connected, and has at least one edge and two
    positive instances.
    """
    return _BeamSearch(positive, negative, settings).find_best_patterns()


def mine_hierarchy(
    positive: LabelledGraph, negative: LabelledGraph, settings: MiningSettings, iterations: int
) -> Iterator[list[Pattern]]:
    """Yield the result of ``mine_patterns`` up to ``iterations`` times.

    After iteration N, the best pattern's instances in ``positive`` and ``negative`` are contracted
    to vertices with the label ``SUB_N``.
    """
    for iteration in range(1, iterations + 1):
        patterns = mine_patterns(positive, negative, settings)
        if not patterns:
            return
        yield patterns
        if iteration < iterations:
            label = f"SUB_{iteration}"
            positive = compress_graph(positive, patterns[0].instances, label)
            negative = compress_graph(negative, patterns[0].negative_instances, label)


class _ExtensionGroup(NamedTuple):
    """The extensions of ``parent`` that add the same labels, and so may be isomorphic."""

    positive_count: int  # occurrences in the positive graph
    parent: LabelledGraph
    extensions: ExtensionTable


class _BeamSearch:
    def __init__(
        self, positive: LabelledGraph, negative: LabelledGraph, settings: MiningSettings
    ) -> None:
        self._settings = settings
        self._graphs = positive, negative
        labels = {*positive.labels, *negative.labels}
        labels.update(edge.label for edge in (*positive.edges, *negative.edges))
        self._label_count = len(labels)
        self._encoding_class = ENCODINGS[settings.measure]
        self._encodings = [self._encoding_class(graph, len(labels)) for graph in self._graphs]
        self._incidences = [encoding.incidence for encoding in self._encodings]
        self._original_lengths = [encoding.compute_length() for encoding in self._encodings]

    def find_best_patterns(self) -> list[Pattern]:
        parents = self._find_single_vertex_patterns()
        best: list[Pattern] = []
        for parent_edge_count in range(self._settings.max_edges):
            beam, parents = self._extend_beam(parents)
            best = _sort_by_value(best + beam)[: self._settings.best]
            if not beam or parent_edge_count >= len(best[0].graph.edges) + self._settings.patience:
                break
        return best

    def _find_single_vertex_patterns(self) -> dict[LabelledGraph, InstanceLists]:
        patterns: dict[LabelledGraph, InstanceLists] = defaultdict(lambda: ([], []))
        no_edges = frozenset[int]()
        for graph_index, graph in enumerate(self._graphs):
            for vertex, label in enumerate(graph.labels):
                instance = PatternInstance((vertex,), no_edges)
                patterns[LabelledGraph((label,))][graph_index].append(instance)
        return patterns

    def _extend_beam(
        self, parents: dict[LabelledGraph, InstanceLists]
    ) -> tuple[list[Pattern], dict[LabelledGraph, InstanceLists]]:
        """Return the best patterns with one more edge, and their instances to extend next."""
        beam: list[Pattern] = []
        children: dict[LabelledGraph, ExtendedPattern] = {}
        groups = [group for parent in parents.items() for group in self._group_extensions(*parent)]
        groups.sort(key=lambda group: -group.positive_count)
        for positive_count, parent, extensions in groups:
            min_reduction = 0.0
            if len(beam) == self._settings.beam:
                min_reduction = _PRUNING_FACTOR * min(entry.size_reduction for entry in beam)
            reduction_bound = positive_count * (parent.size + 1)
            if positive_count < _MIN_INSTANCES or reduction_bound < min_reduction:
                continue
            for child in build_extended_patterns(parent, extensions):
                duplicate = next((entry for entry in beam if entry.graph == child.graph), None)
                pattern = self._score_pattern(child)
                if pattern and (not duplicate or len(pattern.instances) > len(duplicate.instances)):
                    others = [entry for entry in beam if entry is not duplicate]
                    beam = _sort_by_value([*others, pattern])[: self._settings.beam]
                    children[child.graph] = child
        next_parents = {
            pattern.graph: self._select_instances_to_extend(pattern, children[pattern.graph])
            for pattern in beam
        }
        return beam, next_parents

    def _group_extensions(
        self, parent: LabelledGraph, instance_lists: InstanceLists
    ) -> Iterator[_ExtensionGroup]:
        table = find_extensions(instance_lists, self._graphs, self._incidences)
        if threshold := self._settings.threshold:
            max_extensions = _INEXACT_EXTENSIONS_PER_BEAM_SLOT * self._settings.beam
            table = merge_inexact_extensions(parent, table, max_extensions, threshold)

        groups: dict[tuple, ExtensionTable] = defaultdict(dict)
        for extension, occurrences in table.items():
            source, target, label, directed, added_label = extension
            endpoints = [
                (True, added_label) if vertex == NEW_VERTEX else (False, parent.labels[vertex])
                for vertex in (source, target)
            ]
            if not directed:
                endpoints.sort()
            groups[(label, directed, *endpoints)][extension] = occurrences
        for extensions in groups.values():
            graph_indices = [
                occurrence[0] for occurrences in extensions.values() for occurrence in occurrences
            ]
            yield _ExtensionGroup(graph_indices.count(POSITIVE), parent, extensions)

    def _score_pattern(self, child: ExtendedPattern) -> Pattern | None:
        positives, negatives = child.select_disjoint_instances()
        if len(positives) < _MIN_INSTANCES:
            return None
        pattern_length = self._encoding_class(child.graph, self._label_count).compute_length()
        positive_length = self._encodings[POSITIVE].compute_length(positives)
        negative_length = self._encodings[NEGATIVE].compute_length(negatives)
        negative_penalty = max(self._original_lengths[NEGATIVE] - negative_length, 0.0)
        compressed_length = pattern_length + positive_length + negative_penalty
        value = sum(self._original_lengths) / compressed_length
        return Pattern(child.graph, value, positives, negatives)

    def _select_instances_to_extend(
        self, pattern: Pattern, child: ExtendedPattern
    ) -> InstanceLists:
        incidences = self._incidences
        return (
            child.add_overlapping_instances(POSITIVE, pattern.instances, incidences[POSITIVE]),
            child.add_overlapping_instances(
                NEGATIVE, pattern.negative_instances, incidences[NEGATIVE]
            ),
        )


def _sort_by_value(patterns: Iterable[Pattern]) -> list[Pattern]:
    return sorted(patterns, key=lambda pattern: (-pattern.value, pattern.graph))
