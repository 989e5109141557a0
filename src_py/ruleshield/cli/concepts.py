"""``ruleshield concepts``: mine patterns from a graph file in Subdue's format."""

import argparse
import gc
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruleshield.agents.adc.subdue.graph_file import format_graph, read_graphs
from ruleshield.agents.adc.subdue.search import MiningSettings, Pattern, mine_hierarchy
from ruleshield.cli.options import add_setting_options, add_subcommand, get_overrides
from ruleshield.config import apply_overrides, declare_setting

_MINE_HELP = "find the patterns that best compress a graph in Subdue's format"


@dataclass(frozen=True)
class MineSettings(MiningSettings):
    """The options of ``ruleshield concepts mine``."""

    iterations: int = declare_setting(
        1, "The number of mining passes. Each compresses the graph by its best pattern.", low=1
    )
    undirected: bool = declare_setting(False, "Treat edges written with 'e' as undirected.")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand ``mine`` to ``parser``."""
    subparsers = parser.add_subparsers(metavar="ACTION", required=True)
    mine_parser = add_subcommand(subparsers, "mine", _run_mine, _MINE_HELP)
    mine_parser.add_argument("graph", type=Path, metavar="GRAPH.g")
    mine_parser.add_argument("--json", action="store_true", help="print a list, best first")
    add_setting_options(mine_parser, MineSettings())


def run_command(arguments: argparse.Namespace) -> None:
    """Run the subcommand that ``arguments`` selects."""
    arguments.run_subcommand(arguments)


def _run_mine(arguments: argparse.Namespace) -> None:
    settings = apply_overrides(MineSettings(), get_overrides(arguments, MineSettings()))
    gc.disable()  # mining creates no reference cycles, and collections take 40% of its time
    try:
        positive_graph, negative_graph = read_graphs(arguments.graph, settings.undirected)
        patterns_by_iteration = list(
            mine_hierarchy(positive_graph, negative_graph, settings, settings.iterations)
        )
    finally:
        gc.enable()
    rows = [
        _summarize_pattern(pattern, iteration)
        for iteration, patterns in enumerate(patterns_by_iteration, 1)
        for pattern in patterns
    ]
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        negatives = f", {row['negative_instances']} negative" if negative_graph.labels else ""
        print(
            f"% iteration {row['iteration']}: value {row['value']:.4f}, "
            f"{row['instances']} instances{negatives}\n{row['graph']}"
        )
    if not rows:
        print("% no pattern occurs twice")


def _summarize_pattern(pattern: Pattern, iteration: int) -> dict[str, Any]:
    return {
        "vertices": len(pattern.graph.labels),
        "edges": len(pattern.graph.edges),
        "instances": len(pattern.instances),
        "negative_instances": len(pattern.negative_instances),
        "value": round(pattern.value, 6),
        "iteration": iteration,
        "graph": format_graph(pattern.graph),
    }
