"""Clustering of subgraphs, induction of definitions, and rounds of concept discovery."""

from dataclasses import replace

import pytest

from ruleshield.agents.adc.clustering import (
    compute_mean_match_cost,
    find_common_literals,
    find_group,
)
from ruleshield.agents.adc.concept import Concept, ConceptLibrary
from ruleshield.agents.adc.definitions import induce_definition
from ruleshield.agents.adc.discovery import ExperienceGraph, discover_concepts
from ruleshield.agents.adc.export import define_object_classes
from ruleshield.agents.adc.settings import DiscoverySettings
from ruleshield.agents.adc.situation import HAS, ROBOT, TrajectoryStep, graph_to_clause
from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph, canonicalize_graph
from ruleshield.logic.formatter import format_clause

PAPER_SETTINGS = DiscoverySettings(filter=False)


def make_facing_graph(colour, *attributes):
    """Return the situation in which the robot faces one object."""
    attribute_edges = [Edge(1, 2 + index, HAS) for index in range(len(attributes))]
    edges = (Edge(1, 0, "in_front_of_me"), *attribute_edges)
    return canonicalize_graph(LabelledGraph((ROBOT, colour, *attributes), edges))[0]


def make_hole_graph(directions):
    """Return the situation with a hole in each of ``directions``, such as "ne"."""
    labels = (ROBOT, *["hole"] * len(directions))
    edges = tuple(Edge(vertex, 0, direction) for vertex, direction in enumerate(directions, 1))
    return canonicalize_graph(LabelledGraph(labels, edges))[0]


def make_hole_concept(name, *directions_by_example, counts=None):
    examples = tuple(map(make_hole_graph, directions_by_example))
    definition = tuple(graph_to_clause(name, example) for example in examples)
    counts = counts or (1,) * len(examples)
    return Concept(name, examples, counts, definition, temporal=False, kept=True)


def make_start_step(colour):
    return TrajectoryStep("", make_facing_graph(colour))


def make_push_episode(colour, attribute):
    return [make_start_step(colour), TrajectoryStep("push", make_facing_graph(colour, attribute))]


def learn_object_classes(episodes):
    concepts, steps = [], []
    for episode in episodes:
        steps += episode
        concepts = discover_concepts(concepts, ExperienceGraph(steps, len(episode), True))
    return [format_clause(clause) for clause in define_object_classes(ConceptLibrary(concepts))]


def test_common_literals_have_at_least_mean_frequency():
    group = make_hole_concept("c1", "ne", "nw", counts=(3, 1))
    assert find_common_literals(group) == {ROBOT, "hole", "n"}
    assert compute_mean_match_cost(make_hole_graph("ne"), group, PAPER_SETTINGS) == 0.25


@pytest.mark.parametrize(
    ("similarity", "directions", "expected"),
    [
        ("both", "nw", True),
        ("both", "sw", False),
        ("literals", "sw", False),
        ("structure", "sw", True),
    ],
)
def test_find_group_applies_similarity_setting(similarity, directions, expected):
    settings = replace(PAPER_SETTINGS, similarity=similarity)
    groups = [make_hole_concept("c1", "ne")]
    assert bool(find_group(make_hole_graph(directions), groups, settings)) == expected


def test_find_group_rejects_by_edit_distance():
    settings = replace(PAPER_SETTINGS, th3=0.5)
    assert not find_group(make_hole_graph("nw"), [make_hole_concept("c1", "ne")], settings)


def test_definition_covers_examples_but_not_their_subgraphs():
    group = make_hole_concept("c1", "ne", "nw")
    concept = induce_definition(group, [make_hole_concept("c2", "s")], [])
    assert concept.induced
    library = ConceptLibrary([concept])
    cases = ("ne", "nw", "nes", "n", "e", "ew", "s")
    covered = [directions for directions in cases if library.get_state(make_hole_graph(directions))]
    assert covered == ["ne", "nw", "nes"]


def test_definition_reuses_earlier_concepts_as_lattice_parents():
    roots = [make_hole_concept("c1", "n"), make_hole_concept("c2", "e")]
    corner = induce_definition(make_hole_concept("c3", "ne"), roots, roots)
    assert corner.text == "c3(A) :- c1(A), c2(A)."
    dead_end = make_hole_concept("c4", "nes")
    lattice = ConceptLibrary([*roots, corner, dead_end]).build_lattice()
    assert lattice == {"c1": [], "c2": [], "c3": ["c1", "c2"], "c4": ["c3"]}


def test_object_classes_follow_latest_push_results():
    episodes = [make_push_episode("blue", "equal"), make_push_episode("red", "different")] * 2
    assert learn_object_classes(episodes) == [
        "different_after_push(O) :- object(O, red).",
        "equal_after_push(O) :- object(O, blue).",
    ]
    episodes += [make_push_episode("blue", "different"), make_push_episode("red", "equal")]
    assert learn_object_classes(episodes) == [
        "different_after_push(O) :- object(O, blue).",
        "equal_after_push(O) :- object(O, red).",
    ]


@pytest.mark.parametrize(
    ("settings", "expected_count"), [(DiscoverySettings(), 0), (PAPER_SETTINGS, 2)]
)
def test_filter_drops_unpredictive_transitions(settings, expected_count):
    steps = []
    for colour in ("red", "yellow"):
        steps += [make_start_step("blue"), TrajectoryStep("go_left", make_facing_graph(colour))]
    concepts = discover_concepts([], ExperienceGraph(steps * 3, 12), settings)
    concepts = discover_concepts(concepts, ExperienceGraph(steps * 4, 4), settings)
    assert sum(concept.temporal for concept in ConceptLibrary(concepts).kept) == expected_count


def test_discovery_counts_old_experience_once():
    steps = [make_start_step("blue")] * 2
    concepts = discover_concepts([], ExperienceGraph(steps, 2))
    extended_experience = ExperienceGraph([*steps, make_start_step("red")], 1)
    assert discover_concepts(concepts, extended_experience) == concepts
    assert concepts[0].is_singleton
