"""Subdue's text format: ``v 1 label``, ``d 1 2 label``, and examples headed ``XP`` or ``XN``."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph, build_disjoint_union
from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.file_io import read_text

MAX_FILE_BYTES = 256 << 20

_MAX_VERTEX_DIGITS = 11
_MAX_QUOTED_CHARACTERS = 40  # of a token in an error message
_TOKEN_PATTERN = re.compile(r'"[^"]*"?|%.*|[^\s%]+')
_NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_STATEMENT_SYNTAX = {
    "v": "v NUMBER LABEL",
    "d": "d FROM TO LABEL",
    "u": "u FROM TO LABEL",
    "e": "e FROM TO LABEL",
    "XP": "XP",
    "XN": "XN",
}


def read_graphs(path: Path, undirected: bool = False) -> tuple[LabelledGraph, LabelledGraph]:
    """Apply ``parse_graphs`` to the file at ``path``, which must have a positive graph."""
    positive, negative = parse_graphs(read_text(path, MAX_FILE_BYTES), str(path), undirected)
    if not positive.labels:
        raise RuleshieldError(f"{path} has no positive graph; a vertex is written 'v 1 label'")
    return positive, negative


def parse_graphs(
    text: str, source: str, undirected: bool = False
) -> tuple[LabelledGraph, LabelledGraph]:
    """Return the union of the positive examples and the union of the negative examples.

    Args:
        text: Graphs in Subdue's format. Statements before the first header are positive.
        source: The file name for error messages.
        undirected: Whether ``e`` edges are undirected.
    """
    labels: list[str] = []
    edges: list[Edge] = []
    examples = {"XP": [(labels, edges)], "XN": []}
    for line_number, (keyword, *arguments) in _iter_statements(text, source):
        try:
            if keyword in examples:
                labels, edges = [], []
                examples[keyword].append((labels, edges))
            elif keyword == "v":
                expected_number = str(len(labels) + 1)
                if arguments[0] != expected_number:
                    raise RuleshieldError(
                        f"expected vertex {expected_number}, not '{arguments[0]}'"
                    )
                labels.append(_parse_label(arguments[1]))
            else:
                start = _parse_vertex_index(arguments[0], len(labels))
                end = _parse_vertex_index(arguments[1], len(labels))
                directed = keyword == "d" or (keyword == "e" and not undirected)
                edges.append(Edge(start, end, _parse_label(arguments[2]), directed))
        except RuleshieldError as error:
            raise SourceError(source, line_number, str(error)) from None
    return _merge_examples(examples["XP"]), _merge_examples(examples["XN"])


def format_graph(graph: LabelledGraph) -> str:
    """Return ``graph`` in Subdue's format. Each of its labels must be one valid token."""
    lines = [f"v {number} {label}\n" for number, label in enumerate(graph.labels, 1)]
    for source, target, label, directed in graph.edges:
        keyword = "d" if directed else "u"
        lines.append(f"{keyword} {source + 1} {target + 1} {label}\n")
    return "".join(lines)


def _merge_examples(examples: list[tuple[list[str], list[Edge]]]) -> LabelledGraph:
    graphs = (LabelledGraph(tuple(labels), tuple(edges)) for labels, edges in examples)
    return build_disjoint_union(graphs)


def _iter_statements(text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the tokens of each statement. A line may have several."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if '"' in line or "%" in line:
            tokens = [token for token in _TOKEN_PATTERN.findall(line) if token[0] != "%"]
        else:
            tokens = line.split()
        while tokens:
            syntax = _STATEMENT_SYNTAX.get(tokens[0])
            if syntax is None:
                message = (
                    f"expected v, d, u, e, XP or XN, not '{tokens[0][:_MAX_QUOTED_CHARACTERS]}'; "
                    "a label with spaces needs quotes"
                )
                raise SourceError(source, line_number, message)
            token_count = syntax.count(" ") + 1
            if len(tokens) < token_count:
                raise SourceError(source, line_number, f"expected '{syntax}'")
            yield line_number, tokens[:token_count]
            tokens = tokens[token_count:]


def _parse_vertex_index(token: str, vertex_count: int) -> int:
    is_number = token.isdecimal() and len(token) <= _MAX_VERTEX_DIGITS
    if not (is_number and 0 < int(token) <= vertex_count):
        raise RuleshieldError(
            f"vertex '{token[:_MAX_QUOTED_CHARACTERS]}' is not defined earlier in this example"
        )
    return int(token) - 1


def _parse_label(token: str) -> str:
    """Normalize a label. As in Subdue, quotes are part of it, and numbers compare by value."""
    if token[0] == '"' and token.count('"') < 2:
        raise RuleshieldError(f"the label {token[:_MAX_QUOTED_CHARACTERS]} has no closing quote")
    if not token[0].isalpha() and _NUMBER_PATTERN.fullmatch(token):
        value = float(token) + 0.0  # converts -0.0 to 0.0
        return repr(value).removesuffix(".0")
    return token
