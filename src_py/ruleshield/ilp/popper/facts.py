"""Read files of ground facts without Prolog.

Consecutive facts with simple arguments are split with string operations, which is much faster than
parsing. All other clauses go through the parser.
"""

import re
from collections.abc import Iterator

import numpy as np

from ruleshield.errors import SourceError
from ruleshield.ilp.background import SymbolTable
from ruleshield.logic.formatter import format_term
from ruleshield.logic.parser import parse_next_clause
from ruleshield.logic.terms import DIRECTIVE, Clause, PredicateKey, Struct, iter_variables

# The fast path accepts only constants that are already in the form that format_term writes.
_ATOM = r"[a-z][a-zA-Z0-9_]*"
_FLOAT = r"-?(?:0|[1-9][0-9]{0,6})\.(?:0|(?!0000)[0-9]{0,7}[1-9])"
_CONSTANT = rf"(?:{_ATOM}|-?[1-9][0-9]{{0,99}}|0|{_FLOAT})"
_GOAL = rf"{_ATOM}\({_CONSTANT}(?:, ?{_CONSTANT})*\)"
_SIMPLE_FACTS = re.compile(rf"(?:{_GOAL}\.[ \t\n]+){{1,2000}}")
_SIMPLE_EXAMPLES = re.compile(rf"(?:(?:pos|neg)\({_GOAL}\)\.[ \t\n]+){{1,2000}}")
_WHITESPACE_AND_COMMENTS = re.compile(r"(?:[ \t\n]+|%[^\n]*){0,2000}")
_EXAMPLE_RULE = re.compile(r"^(?:pos|neg)\(.*\)\s*:-", re.MULTILINE)
_SEPARATORS_TO_SPACES = str.maketrans("(,", "  ")

_END_OF_FACT = ")"  # not the text of any term
_TOKENS_PER_CHUNK = 10_000
_ARITY_BITS = 32
_MAX_QUOTED_CHARACTERS = 80
_IGNORED_DIRECTIVES = {("dynamic", 1), ("discontiguous", 1), ("style_check", 1)}
_SPECIAL_HEADS = ":", "-->", "=>", "end_of_file"  # Prolog does not load these as facts


class NonGroundError(Exception):
    """The text contains a rule, a directive or a variable, so Prolog must load it."""


def read_facts(
    text: str, source: str, symbols: SymbolTable, is_example_file: bool = False
) -> dict[PredicateKey, np.ndarray]:
    """Return the facts of each predicate, as symbol ids with shape ``(arity, fact_count)``.

    Args:
        text: Prolog source text.
        source: Its file name, for error messages.
        symbols: Encodes the arguments.
        is_example_file: Accept only examples, and read ``pos(f(a, b))`` as ``pos(f, a, b)``.

    Raises:
        NonGroundError: If ``text`` contains more than ground facts.
    """
    token_chunks = _iter_token_chunks(text + "\n", source, is_example_file)
    encoded_chunks = [symbols.encode(chunk) for chunk in token_chunks]
    if not encoded_chunks:
        return {}
    tokens = np.concatenate(encoded_chunks)
    ends = np.flatnonzero(tokens == symbols.encode([_END_OF_FACT])[0])
    starts = np.concatenate([[0], ends[:-1] + 1])
    arities = ends - starts - 1
    packed_keys = (tokens[starts].astype(np.int64) << _ARITY_BITS) | arities
    order = np.argsort(packed_keys, kind="stable")
    group_boundaries = np.flatnonzero(np.diff(packed_keys[order])) + 1

    facts = {}
    for fact_indices in np.split(order, group_boundaries):
        name_id, arity = divmod(int(packed_keys[fact_indices[0]]), 1 << _ARITY_BITS)
        argument_offsets = starts[fact_indices] + np.arange(1, arity + 1)[:, None]
        [name] = symbols.decode([name_id])
        facts[name, arity] = tokens[argument_offsets]
    return facts


def _iter_token_chunks(text: str, source: str, is_example_file: bool) -> Iterator[list[str]]:
    """Yield lists of tokens: the name of each fact, its arguments, and ``_END_OF_FACT``."""
    simple_facts = _SIMPLE_EXAMPLES if is_example_file else _SIMPLE_FACTS
    terminator = "))." if is_example_file else ")."
    tokens: list[str] = []
    offset = 0
    while offset < len(text):
        if match := simple_facts.match(text, offset):
            terminated = match[0].replace(terminator, f" {_END_OF_FACT}")
            tokens += terminated.translate(_SEPARATORS_TO_SPACES).split()
            offset = match.end()
        elif (match := _WHITESPACE_AND_COMMENTS.match(text, offset)) and match.end() > offset:
            offset = match.end()
        elif parsed := parse_next_clause(text, source, offset):
            clause, start, offset = parsed
            if is_example_file and (message := _find_example_error(clause)):
                if _EXAMPLE_RULE.search(text):  # a rule that generates examples may use this fact
                    raise NonGroundError
                raise SourceError(source, text.count("\n", 0, start) + 1, message)
            tokens += _tokenize_fact(clause, is_example_file)
        else:
            break
        if len(tokens) > _TOKENS_PER_CHUNK:
            yield tokens
            tokens = []
    if tokens:
        yield tokens


def _find_example_error(clause: Clause) -> str | None:
    """Return an error message if ``clause`` is a fact but not a valid example."""
    if clause.body:
        return None
    head = clause.head
    if head.key not in (("pos", 1), ("neg", 1)) or not isinstance(head.args[0], Struct | str):
        excerpt = format_term(head)[:_MAX_QUOTED_CHARACTERS]
        return f"expected pos(Goal) or neg(Goal), but found {excerpt}"
    if any(iter_variables(head)):
        return "an example must not contain a variable; quote names that start in upper case"
    return None


def _tokenize_fact(clause: Clause, is_example_file: bool) -> list[str]:
    head, body = clause
    if head == DIRECTIVE and all(goal.key in _IGNORED_DIRECTIVES for goal in body):
        return []
    if body or any(iter_variables(head)) or head.name in _SPECIAL_HEADS:
        raise NonGroundError
    args = head.args
    if is_example_file and isinstance(goal := args[0], Struct):
        args = (goal.name, *goal.args)
    return [*map(format_term, (head.name, *args)), _END_OF_FACT]
