"""Graph canonicalization, edit distance, pattern mining and Subdue's file format."""

import json
import math
import os
import random
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.agents.adc.subdue.description_length import ENCODINGS, AdjacencyMatrixEncoding
from ruleshield.agents.adc.subdue.edit_distance import compute_edit_distance
from ruleshield.agents.adc.subdue.extension import (
    POSITIVE,
    build_extended_patterns,
    find_extensions,
)
from ruleshield.agents.adc.subdue.graph import (
    Edge,
    LabelledGraph,
    PatternInstance,
    build_disjoint_union,
    canonicalize_graph,
    compress_graph,
)
from ruleshield.agents.adc.subdue.graph_file import format_graph, parse_graphs
from ruleshield.agents.adc.subdue.search import MiningSettings, mine_hierarchy, mine_patterns
from ruleshield.cli.main import main
from ruleshield.errors import SourceError


def make_graph(labels, *edges):
    return LabelledGraph(tuple(labels), tuple(Edge(*edge) for edge in edges))


TRIANGLE = make_graph("abc", (0, 1, "x"), (1, 2, "y"), (2, 0, "z"))


@st.composite
def draw_graph(draw, max_vertices=5):
    labels = draw(st.lists(st.sampled_from("ab"), min_size=1, max_size=max_vertices))
    vertices = st.integers(0, len(labels) - 1)
    edges = st.tuples(vertices, vertices, st.sampled_from("xy"), st.booleans())
    return make_graph(labels, *draw(st.lists(edges, max_size=max_vertices + 2)))


def permute_vertices(graph, new_indices):
    labels = [graph.labels[new_indices.index(vertex)] for vertex in range(len(new_indices))]
    edges = [
        (new_indices[source], new_indices[target], label, directed)
        for source, target, label, directed in graph.edges
    ]
    return make_graph(labels, *edges)


def extract_subgraph(graph, instance):
    get_index = instance.vertices.index
    edges = []
    for edge_index in instance.edges:
        source, target, label, directed = graph.edges[edge_index]
        edges.append((get_index(source), get_index(target), label, directed))
    return make_graph([graph.labels[vertex] for vertex in instance.vertices], *edges)


def make_noisy_triangles(triangle_count, noise_vertex_count, noise_edge_count, seed):
    rng = random.Random(seed)
    triangles = build_disjoint_union([TRIANGLE] * triangle_count)
    labels = (*triangles.labels, *rng.choices("abcdefgh", k=noise_vertex_count))
    noise_edges = [
        Edge(*rng.sample(range(len(labels)), 2), rng.choice("vwxyz"))
        for _ in range(noise_edge_count)
    ]
    return LabelledGraph(labels, (*triangles.edges, *noise_edges))


def run_mine_command(path, capsys):
    main(["concepts", "mine", str(path), "--json"])
    rows = json.loads(capsys.readouterr().out)
    return [(row["vertices"], row["edges"], row["instances"]) for row in rows]


@pytest.mark.slow
@given(draw_graph(), st.data())
def test_canonical_form_and_edit_distance_ignore_vertex_order(graph, data):
    permuted = permute_vertices(graph, data.draw(st.permutations(range(len(graph.labels)))))
    assert canonicalize_graph(permuted)[0] == canonicalize_graph(graph)[0]
    assert compute_edit_distance(graph, permuted) == 0


@pytest.mark.slow
@given(draw_graph(4), draw_graph(4), draw_graph(4))
def test_edit_distance_is_metric_and_respects_limit(first, second, third):
    distance = compute_edit_distance(first, second)
    assert distance == compute_edit_distance(second, first)
    assert (distance == 0) == (canonicalize_graph(first)[0] == canonicalize_graph(second)[0])
    assert distance <= compute_edit_distance(first, third) + compute_edit_distance(third, second)
    assert compute_edit_distance(first, second, limit=distance) == distance
    assert compute_edit_distance(first, second, limit=distance - 1) == math.inf


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (TRIANGLE._replace(labels=tuple("abd")), 1),
        (make_graph("abc", (0, 1, "x"), (1, 2, "y")), 1),
        (make_graph("abc", (1, 0, "x"), (1, 2, "y"), (2, 0, "z")), 1),
        (make_graph("abc", (0, 1, "w", False), (1, 2, "y"), (2, 0, "z")), 2),
        (make_graph("ab", (0, 1, "x")), 3),
    ],
)
def test_edit_distance_has_unit_costs(edited, expected):
    assert compute_edit_distance(TRIANGLE, edited) == expected


@pytest.mark.slow
@given(draw_graph(), draw_graph(8), st.sampled_from(sorted(ENCODINGS)))
def test_instances_are_disjoint_and_isomorphic(repeated, noise, encoding):
    graph = build_disjoint_union([repeated, noise, repeated])
    for pattern in mine_patterns(graph, settings=MiningSettings(measure=encoding)):
        vertices = [vertex for instance in pattern.instances for vertex in instance.vertices]
        assert len(vertices) == len(set(vertices)) >= 2 * len(pattern.graph.labels)
        for instance in pattern.instances:
            assert compute_edit_distance(extract_subgraph(graph, instance), pattern.graph) == 0


@pytest.mark.parametrize("seed", range(3))
def test_matrix_encoding_matches_compressed_graph(seed):
    graph = make_noisy_triangles(8, 20, 60, seed)
    instances = mine_patterns(graph)[0].instances
    encoding = AdjacencyMatrixEncoding(graph, label_count=13)
    compressed = AdjacencyMatrixEncoding(compress_graph(graph, instances, "SUB"), label_count=14)
    expected = compressed.compute_length() + encoding._compute_instance_bits(instances)
    assert encoding.compute_length(instances) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_mining_finds_planted_pattern_in_noise(seed):
    best = mine_patterns(make_noisy_triangles(30, 200, 450, seed))[0]
    assert (best.graph, len(best.instances)) == (TRIANGLE, 30)
    assert best.value > 1


def test_mining_finds_symmetric_star():
    star = make_graph("h" + "a" * 12, *((0, leaf, "x", False) for leaf in range(1, 13)))
    best = mine_patterns(build_disjoint_union([star] * 3))[0]
    assert (best.graph.size, len(best.instances)) == (star.size, 3)


def test_mining_penalizes_negative_instances():
    pair = make_graph("pq", (0, 1, "w"))
    positive = build_disjoint_union([TRIANGLE, pair] * 4)
    negative = build_disjoint_union([TRIANGLE] * 4)
    assert mine_patterns(positive)[0].graph == TRIANGLE
    assert mine_patterns(positive, negative)[0].graph == pair


@pytest.mark.parametrize(("threshold", "expected_count"), [(0.0, 3), (0.2, 5)])
def test_threshold_admits_inexact_instances(threshold, expected_count):
    inexact = [TRIANGLE._replace(labels=("a", "b", label)) for label in "de"]
    graph = build_disjoint_union([TRIANGLE] * 3 + inexact)
    patterns = mine_patterns(graph, settings=MiningSettings(threshold=threshold))
    instance_counts = {pattern.graph: len(pattern.instances) for pattern in patterns}
    assert instance_counts[TRIANGLE] == expected_count


@pytest.mark.slow
@given(draw_graph(), draw_graph(8), st.sampled_from([0.2, 0.4]))
def test_threshold_bounds_edit_distance(repeated, noise, threshold):
    graph = build_disjoint_union([repeated, noise, repeated])
    for pattern in mine_patterns(graph, settings=MiningSettings(threshold=threshold)):
        for instance in pattern.instances:
            distance = compute_edit_distance(extract_subgraph(graph, instance), pattern.graph)
            assert distance <= instance.edit_count <= threshold * pattern.graph.size


def test_threshold_ranks_exact_pattern_first():
    graph = make_noisy_triangles(30, 100, 150, seed=0)
    assert mine_patterns(graph, settings=MiningSettings(threshold=0.2))[0].graph == TRIANGLE


def test_overlapping_instances_are_bounded_in_clique():
    vertex_count = 150
    edges = [(source, target, "x") for source in range(vertex_count) for target in range(source)]
    clique = make_graph("a" * vertex_count, *edges)
    incidence = clique.build_incidence_lists()
    vertex_instances = [PatternInstance((vertex,), frozenset()) for vertex in range(vertex_count)]
    extensions = find_extensions((vertex_instances, []), [clique] * 2, [incidence] * 2)
    [pattern] = build_extended_patterns(make_graph("a"), extensions)
    disjoint = pattern.select_disjoint_instances()[POSITIVE]
    instances = pattern.add_overlapping_instances(POSITIVE, disjoint, incidence)
    assert 75 < len(instances) < 4 * 75


def test_hierarchy_builds_on_compressed_pattern():
    connections = [Edge(6 * index, 6 * index + 3, "on") for index in range(3)]
    triangles = build_disjoint_union([TRIANGLE] * 20)
    graph = triangles._replace(edges=(*triangles.edges, *connections))
    first, second = mine_hierarchy(graph, LabelledGraph(), MiningSettings(), 5)
    assert first[0].graph == TRIANGLE
    assert second[0].graph.labels == ("SUB_1", "SUB_1")


@pytest.mark.slow
@given(draw_graph())
def test_graph_file_round_trip(graph):
    assert parse_graphs(format_graph(graph), "g") == (graph, LabelledGraph())


def test_parse_graphs_follows_subdue_syntax():
    text = 'XP v 1 "a % b" % note\nv 2 1.50\ne 1 2 on\nXN\nv 1 1.5\nXP\nv 1 c\nu 1 1 2.0'
    positive, negative = parse_graphs(text, "g")
    assert positive == make_graph(['"a % b"', "1.5", "c"], (0, 1, "on"), (2, 2, "2", False))
    assert negative == make_graph(["1.5"])
    assert not parse_graphs(text, "g", undirected=True)[0].edges[0].directed


@pytest.mark.parametrize(
    "invalid_line", ["v 3 a", "v 2", "d 1 2 x", "d 1 one x", "w 1 a", "v 2 two words", 'v 2 "open']
)
def test_parse_graphs_reports_line(invalid_line):
    with pytest.raises(SourceError, match=r"^g:3: "):
        parse_graphs(f"% a graph\nv 1 a\n{invalid_line}\n", "g")


def test_mine_command_lists_best_first(tmp_path, capsys):
    triangles = [permute_vertices(TRIANGLE, order) for order in permutations(range(3))]
    path = tmp_path / "a.g"
    path.write_text(format_graph(build_disjoint_union(triangles)))
    assert run_mine_command(path, capsys) == [(3, 3, 6), (3, 2, 6), (3, 2, 6)]


@pytest.mark.skipif(
    "SUBDUE_GRAPHS" not in os.environ, reason="set SUBDUE_GRAPHS to Subdue's graphs directory"
)
@pytest.mark.parametrize(("name", "expected"), [("sample.g", (4, 3, 4)), ("house.g", (5, 4, 4))])
def test_mine_command_matches_subdue_samples(name, expected, capsys):
    assert run_mine_command(Path(os.environ["SUBDUE_GRAPHS"], name), capsys)[0] == expected
