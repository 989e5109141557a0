"""Process CPU time of ``ruleshield concepts mine`` on planted graphs, against C Subdue."""

import argparse
import json
import random
import resource
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import RULESHIELD_COMMAND
from benchmarks.result import BenchmarkResult, check_maximum, check_minimum
from ruleshield.agents.adc.subdue.graph import (
    Edge,
    LabelledGraph,
    build_disjoint_union,
    canonicalize_graph,
)
from ruleshield.agents.adc.subdue.graph_file import format_graph, parse_graphs

MINE_COMMAND = [*RULESHIELD_COMMAND, "concepts", "mine", "--json"]
ROUND_COUNT = 3
SMALL_VERTEX_COUNT, LARGE_VERTEX_COUNT = 1_000, 10_000
VERTICES_PER_INSTANCE = 20  # the graph has one instance of PATTERN for this many vertices
EDGES_PER_VERTEX = 2
VERTEX_LABEL_COUNT, EDGE_LABEL_COUNT = 10, 5

_PATTERN_EDGES = (0, 1, "e0"), (1, 2, "e1"), (2, 3, "e2"), (3, 0, "e3"), (0, 4, "e4"), (4, 2, "e0")
PATTERN = LabelledGraph(
    ("v0", "v1", "v2", "v3", "v4"), tuple(Edge(*edge) for edge in _PATTERN_EDGES)
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("concepts")
    group.add_argument(
        "--subdue",
        type=shlex.split,
        metavar="COMMAND",
        help="such as 'subdue -eval 2'; with its default measure it finds only a fragment",
    )
    group.add_argument("--graph-seed", type=int, default=100, metavar="S")


def run_benchmark(arguments: argparse.Namespace) -> Iterator[BenchmarkResult]:
    cpu_times = {}
    with TemporaryDirectory() as directory:
        for vertex_count in (SMALL_VERTEX_COUNT, LARGE_VERTEX_COUNT):
            name = f"mine {vertex_count:,} vertices"
            graph = generate_planted_graph(vertex_count, random.Random(arguments.graph_seed))
            graph_path = Path(directory, f"{vertex_count}.g")
            graph_path.write_text(format_graph(graph))
            cpu_times[vertex_count], output = time_command([*MINE_COMMAND, str(graph_path)])
            recall = compute_instance_recall(output, vertex_count)
            yield check_minimum(f"{name}: share of the whole pattern's instances", recall, 0.95)
            if arguments.subdue and vertex_count == SMALL_VERTEX_COUNT:
                peer_time, _ = time_command([*arguments.subdue, str(graph_path)])
                yield check_maximum(f"{name}: seconds", cpu_times[vertex_count], 0.2, peer_time)
    small_time, large_time = cpu_times.values()
    yield check_maximum(f"{name}: seconds, to those of 1,000", large_time, 20, small_time)


def compute_instance_recall(output: str, vertex_count: int) -> float:
    """Return the fraction of planted instances found, or 0 if the best pattern is not PATTERN."""
    best = json.loads(output)[0]
    best_graph = parse_graphs(best["graph"], "the best pattern")[0]
    is_pattern = best_graph == canonicalize_graph(PATTERN)[0]
    return is_pattern * best["instances"] * VERTICES_PER_INSTANCE / vertex_count


def generate_planted_graph(vertex_count: int, rng: random.Random) -> LabelledGraph:
    """Return instances of ``PATTERN`` among random vertices and edges, in random vertex order."""
    instances = build_disjoint_union([PATTERN] * (vertex_count // VERTICES_PER_INSTANCE))
    labels = list(instances.labels)
    while len(labels) < vertex_count:
        labels.append(f"v{rng.randrange(VERTEX_LABEL_COUNT)}")
    edge_labels = {edge[:2]: edge.label for edge in instances.edges}
    while len(edge_labels) < EDGES_PER_VERTEX * vertex_count:
        source, target = rng.sample(range(vertex_count), 2)
        edge_labels.setdefault((source, target), f"e{rng.randrange(EDGE_LABEL_COUNT)}")
    permutation = rng.sample(range(vertex_count), vertex_count)
    new_index = {old: new for new, old in enumerate(permutation)}
    edges = sorted(
        Edge(new_index[source], new_index[target], label)
        for (source, target), label in edge_labels.items()
    )
    return LabelledGraph(tuple(labels[old] for old in permutation), tuple(edges))


def time_command(command: list[str]) -> tuple[float, str]:
    """Return the minimum CPU seconds of ``command`` over ``ROUND_COUNT`` runs, and its stdout."""
    cpu_times = []
    for _ in range(ROUND_COUNT):
        start_time = _get_children_cpu_time()
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        cpu_times.append(_get_children_cpu_time() - start_time)
    return min(cpu_times), output


def _get_children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
