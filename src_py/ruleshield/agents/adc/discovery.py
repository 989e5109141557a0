"""One round of concept discovery (ADC, section 3.2). The ``concepts`` node runs it.

Static subgraphs, which lie within one situation, are mined first. Each situation is then
compressed to one concept, and temporal subgraphs are mined from the resulting action sequences.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ruleshield.agents.adc.clustering import find_group
from ruleshield.agents.adc.concept import Concept, ConceptLibrary
from ruleshield.agents.adc.definitions import induce_definition
from ruleshield.agents.adc.settings import DiscoverySettings
from ruleshield.agents.adc.situation import HAS, TrajectoryStep, find_robot_vertex, graph_to_clause
from ruleshield.agents.adc.subdue.graph import (
    Edge,
    LabelledGraph,
    build_disjoint_union,
    canonicalize_graph,
)
from ruleshield.agents.adc.subdue.search import MiningSettings, mine_patterns

MAX_STATIC_EDGES = 6
MAX_TEMPORAL_EDGES = 3
MIN_PREDICTION_ACCURACY = 0.8


class ExperienceGraph(NamedTuple):
    """The paper's bounded experience graph, as a sequence of steps.

    Attributes:
        new_step_count: The number of trailing ``steps`` that no earlier round has processed.
        force_last_step: Whether the last step becomes an example regardless of its frequency.
    """

    steps: Sequence[TrajectoryStep]
    new_step_count: int
    force_last_step: bool = False


#: ``discover_concepts`` with its settings bound, in this process or in a ROS node.
DiscoverFunction = Callable[[Sequence[Concept], ExperienceGraph], Sequence[Concept]]


def discover_concepts(
    concepts: Sequence[Concept],
    experience: ExperienceGraph,
    settings: DiscoverySettings = DiscoverySettings(),
) -> list[Concept]:
    """Return ``concepts``, revised and extended with the subgraphs mined from ``experience``.

    With ``settings.filter``, only the concepts that help to predict an action are marked as kept.
    """
    groups = {concept.name: concept for concept in concepts}
    static_graphs = _mine_static_subgraphs(experience, settings)
    _cluster_subgraphs(groups, static_graphs, settings, temporal=False)

    library = ConceptLibrary(list(groups.values()))
    mine_temporal_subgraphs = _mine_transitions if settings.filter else _mine_action_sequences
    temporal_graphs = mine_temporal_subgraphs(experience, library, settings)
    _cluster_subgraphs(groups, temporal_graphs, settings, temporal=True)

    kept_names = set(groups)
    if settings.filter:
        kept_names = _select_useful_concepts(groups, experience, library)
    revised = [concept._replace(kept=name in kept_names) for name, concept in groups.items()]
    return _update_definitions(revised, concepts)


def _mine_frequent_subgraphs(
    old_graphs: list[LabelledGraph],
    new_graphs: list[LabelledGraph],
    settings: DiscoverySettings,
    max_edges: int,
    action_edges: Sequence[Edge] = (),
) -> list[LabelledGraph]:
    """Return Subdue's patterns that contain the robot and have an instance in ``new_graphs``."""
    union = build_disjoint_union(old_graphs + new_graphs)
    graph = LabelledGraph(union.labels, (*union.edges, *action_edges))
    first_new_vertex = sum(len(old_graph.labels) for old_graph in old_graphs)
    mining = MiningSettings(beam=settings.patterns, best=settings.patterns, max_edges=max_edges)
    return [
        pattern.graph
        for pattern in mine_patterns(graph, settings=mining)
        if find_robot_vertex(pattern.graph) is not None
        and any(max(instance.vertices) >= first_new_vertex for instance in pattern.instances)
    ]


def _mine_static_subgraphs(
    experience: ExperienceGraph, settings: DiscoverySettings
) -> list[LabelledGraph]:
    situations = [step.situation for step in experience.steps]
    old_count = len(situations) - experience.new_step_count
    old, new = situations[:old_count], situations[old_count:]
    subgraphs = _mine_frequent_subgraphs(old, new, settings, MAX_STATIC_EDGES)
    if settings.filter:  # larger patterns compress more, and would displace the root concepts
        subgraphs += _mine_frequent_subgraphs(old, new, settings, max_edges=1)
    if experience.force_last_step:
        subgraphs += _iter_robot_relations(situations[-2])
        if situations[-1].edges:
            subgraphs.append(situations[-1])
    return subgraphs


def _iter_robot_relations(situation: LabelledGraph) -> Iterator[LabelledGraph]:
    """Yield each relation between the robot and another entity as a one-edge graph."""
    for source, target, label, _ in situation.edges:
        if label != HAS and source != target and find_robot_vertex(situation) in (source, target):
            yield _build_edge_graph(situation.labels[source], label, situation.labels[target])


def _build_edge_graph(source_label: str, edge_label: str, target_label: str) -> LabelledGraph:
    graph = LabelledGraph((source_label, target_label), (Edge(0, 1, edge_label),))
    return canonicalize_graph(graph)[0]


def _mine_action_sequences(
    experience: ExperienceGraph, library: ConceptLibrary, settings: DiscoverySettings
) -> list[LabelledGraph]:
    """Mine the episodes, with each situation compressed to one vertex."""
    vertices = [LabelledGraph((library.get_label(step.situation),)) for step in experience.steps]
    action_edges = [
        Edge(index - 1, index, step.action)
        for index, step in enumerate(experience.steps)
        if index and step.action
    ]
    old_count = len(vertices) - experience.new_step_count
    old, new = vertices[:old_count], vertices[old_count:]
    return _mine_frequent_subgraphs(old, new, settings, MAX_TEMPORAL_EDGES, action_edges)


def _mine_transitions(
    experience: ExperienceGraph, library: ConceptLibrary, settings: DiscoverySettings
) -> list[LabelledGraph]:
    """Mine single actions, from a root concept before to the most specific concept after."""
    graphs_by_step = [
        [
            _build_edge_graph(concept.name, action, library.get_label(after))
            for concept in library.find_matching_concepts(before)
            if concept.is_root and action and library.find_matching_concepts(after)
        ]
        for (_, before), (action, after) in pairwise(experience.steps)
    ]
    old_count = max(len(graphs_by_step) - experience.new_step_count, 0)
    old = [graph for graphs in graphs_by_step[:old_count] for graph in graphs]
    new = [graph for graphs in graphs_by_step[old_count:] for graph in graphs]
    subgraphs = _mine_frequent_subgraphs(old, new, settings, max_edges=1)
    if experience.force_last_step:
        subgraphs += graphs_by_step[-1]
    return subgraphs


def _cluster_subgraphs(
    groups: dict[str, Concept],
    subgraphs: Iterable[LabelledGraph],
    settings: DiscoverySettings,
    temporal: bool,
) -> None:
    """Add each of ``subgraphs`` to a similar group or to a new one, by modifying ``groups``."""
    for graph in sorted(set(subgraphs), key=lambda graph: (graph.size, graph)):
        eligible = [group for group in groups.values() if group.temporal == temporal]
        group = find_group(graph, eligible, settings)
        if group is None:
            if len(eligible) >= settings.groups:
                continue
            group = Concept(f"c{len(groups) + 1}", (), (), (), temporal)
        counts = dict(zip(group.examples, group.counts, strict=True))
        counts[graph] = counts.get(graph, 0) + 1
        if graph not in group.examples:
            clauses = tuple(graph_to_clause(group.name, example) for example in counts)
            group = group._replace(examples=tuple(counts), definition=clauses, induced=False)
        groups[group.name] = group._replace(counts=tuple(counts.values()))


def _select_useful_concepts(
    groups: dict[str, Concept], experience: ExperienceGraph, library: ConceptLibrary
) -> set[str]:
    """Return the names of the roots, the predictive transitions, and their dependencies."""
    # The (size of the result, name) of the most specific transition, by (precondition, action).
    most_specific: dict[tuple[str, str], tuple[int, str]] = {}
    for concept in groups.values():
        if concept.transition and _is_predictive(concept, experience, library):
            before, action, after = concept.transition
            rank = groups[after].size, concept.name
            most_specific[before, action] = max(most_specific.get((before, action), rank), rank)

    useful = {name for _, name in most_specific.values()}
    useful.update(name for name, concept in groups.items() if concept.is_root)
    for name in reversed(groups):
        if name in useful:
            useful.update(groups[name].dependencies)
    return useful


def _is_predictive(concept: Concept, experience: ExperienceGraph, library: ConceptLibrary) -> bool:
    """Accept a transition once it is accurate or forced, until its latest prediction fails."""
    before, action, after = concept.transition or ("", "", "")
    correct_by_index = {}
    for end_index, (start, end) in enumerate(pairwise(experience.steps), 1):
        if end.action != action:
            continue
        if library.concepts[before] in library.find_matching_concepts(start.situation):
            end_concepts = library.find_matching_concepts(end.situation)
            correct_by_index[end_index] = library.concepts[after] in end_concepts
    if not correct_by_index:
        return concept.kept

    latest_index = max(correct_by_index)
    is_forced = experience.force_last_step and latest_index == len(experience.steps) - 1
    min_correct = MIN_PREDICTION_ACCURACY * len(correct_by_index)
    is_accurate = not concept.is_singleton and sum(correct_by_index.values()) >= min_correct
    return correct_by_index[latest_index] and (concept.kept or is_forced or is_accurate)


def _update_definitions(concepts: list[Concept], previous: Sequence[Concept]) -> list[Concept]:
    """Induce a definition for each kept non-singleton that has changed and has none yet."""
    previous_by_name = {concept.name: concept for concept in previous}
    for index, concept in enumerate(concepts):
        has_changed = concept != previous_by_name.get(concept.name)
        if not (concept.kept and has_changed) or concept.induced or concept.is_singleton:
            continue
        other_groups = [
            other
            for other in concepts
            if other.temporal == concept.temporal and other is not concept
        ]
        background = []
        if not concept.temporal:
            background = [other for other in concepts[:index] if other.kept and not other.temporal]
        concepts[index] = induce_definition(concept, other_groups, background)
    return concepts
