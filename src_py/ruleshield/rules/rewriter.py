"""Update the learned rules in a rule file, preserving everything that the user wrote."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ruleshield.errors import SourceError
from ruleshield.logic.formatter import format_clause
from ruleshield.logic.parser import Statement, parse_clauses
from ruleshield.logic.terms import Clause, Struct
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.serialization import (
    CHECKSUMS_HEADER,
    LEARNED_RULES_HEADER,
    RULE_PREDICATE,
    format_checksum_comment,
    format_evidence_comment,
    parse_rule_statement,
)

_CHECKSUM_COMMENT = re.compile(rf"^{re.escape(CHECKSUMS_HEADER)}(.*)\n?", re.MULTILINE)


class _TextEdit(NamedTuple):
    """A replacement for ``text[start:end]``."""

    start: int
    end: int
    replacement: str


def parse_written_checksums(text: str) -> set[str]:
    """Return the checksums of the learned rules that ``text`` had when ruleshield wrote it.

    A listed rule that is absent was deleted by the user. A rule that is absent because an editor
    saved an outdated copy is not listed in that copy.
    """
    return {checksum for line in _CHECKSUM_COMMENT.findall(text) for checksum in line.split()}


def rewrite_learned_rules(text: str, rules: RuleSet) -> str:
    """Return the valid rule file ``text`` with its learned rules replaced by those of ``rules``.

    Classes of ``rules`` that the file does not declare are appended.
    """
    if not text.endswith("\n"):
        text += "\n"
    statements = parse_clauses(text, "rules")
    text = _apply_edits(text, _compute_rule_edits(text, statements, rules))

    existing_heads = {statement.clause.head for statement in statements}
    for class_name in rules.language.vocabulary.classes:
        if (fact := Struct("class", (class_name,))) not in existing_heads:
            text += f"{format_clause(Clause(fact))}\n"

    checksum_comment = format_checksum_comment(rules)
    text, replacement_count = _CHECKSUM_COMMENT.subn(checksum_comment, text, count=1)
    return text if replacement_count else text + checksum_comment


def _compute_rule_edits(text: str, statements: list[Statement], rules: RuleSet) -> list[_TextEdit]:
    """Return the edits that update, delete and insert learned rules."""
    unwritten_rules = {rule.text: rule for rule in rules.rules if not rule.pinned}
    edits = []
    retained_rules = []
    for statement in statements:
        if statement.clause.head.key != RULE_PREDICATE:
            continue
        old_rule, comment_start = parse_rule_statement(text, statement)
        if old_rule.pinned:
            continue
        if old_rule.text in unwritten_rules:
            comment = format_evidence_comment(unwritten_rules.pop(old_rule.text))
            edits.append(_TextEdit(comment_start, statement.start, comment))
            next_line_start = text.index("\n", statement.end) + 1
            retained_rules.append((old_rule, next_line_start))
        else:
            ends_line = text.startswith("\n", statement.end)
            edits.append(_TextEdit(comment_start, statement.end + ends_line, ""))

    actions = rules.language.vocabulary.actions
    for rule, offset in _find_insertions(text, unwritten_rules.values(), retained_rules, actions):
        if not _is_between_clauses(text, statements, offset):
            offset = len(text)
        edits.append(_TextEdit(offset, offset, f"{format_evidence_comment(rule)}{rule.text}\n"))
    return edits


def _find_insertions(
    text: str,
    new_rules: Iterable[Rule],
    retained_rules: list[tuple[Rule, int]],
    actions: tuple[str, ...],
) -> Iterator[tuple[Rule, int]]:
    """Yield each of ``new_rules`` with its offset in ``text``.

    Rules are sorted by action and text, so that the result is independent of earlier writes.

    Args:
        retained_rules: The learned rules that remain, each with the offset of the line after it.
    """

    def get_sort_key(entry: tuple[Rule, int | None]) -> tuple[int, str]:
        rule, _ = entry
        action = rule.clause.head.args[0]
        return actions.index(action) if action in actions else -1, rule.text

    header_start = text.find(LEARNED_RULES_HEADER)
    section_start = len(text) if header_start < 0 else header_start + len(LEARNED_RULES_HEADER)
    entries: list[tuple[Rule, int | None]] = [*retained_rules]
    entries += [(rule, None) for rule in new_rules]
    predecessor_end = 0
    for rule, end in sorted(entries, key=get_sort_key):
        if end is None:
            yield rule, predecessor_end or section_start
        else:
            predecessor_end = max(predecessor_end, end)


def _is_between_clauses(text: str, statements: list[Statement], offset: int) -> bool:
    """Return whether ``offset`` is outside every clause and every block comment."""
    preceding_count = bisect_right(statements, offset, key=lambda statement: statement.end)
    previous_end = statements[preceding_count - 1].end if preceding_count else 0
    try:
        return not parse_clauses(text[previous_end:offset], "rules")
    except SourceError:
        return False


def _apply_edits(text: str, edits: list[_TextEdit]) -> str:
    segments: list[str] = []
    offset = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        segments += text[offset : edit.start], edit.replacement
        offset = edit.end
    return "".join(segments) + text[offset:]
