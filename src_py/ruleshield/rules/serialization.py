"""The rule file format: Prolog that SWI-Prolog loads unmodified, and that ruleshield only parses.

A learned rule follows a comment with its evidence and the checksum of its clause. Every other rule
is pinned, including a learned rule that the user has edited.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby

from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.formatter import format_clause
from ruleshield.logic.parser import Statement, parse_clauses
from ruleshield.logic.terms import DIRECTIVE, Clause, PredicateKey, Struct
from ruleshield.logic.validation import ClauseError
from ruleshield.rules.class_names import rename_class_constants
from ruleshield.rules.language import RuleLanguage, read_standard_definitions
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.type_checker import iter_literals
from ruleshield.scene.facts import (
    DECLARATIONS,
    SCENE_PREDICATES,
    iter_vocabulary_facts,
    parse_vocabulary,
)

FORMAT_VERSION = 1
MAX_RULES = 2000
RULE_PREDICATE = ("unsafe", 1)

_FORMAT_PREDICATE = ("ruleshield_format", 1)
_ALLOWED_DIRECTIVES = {"dynamic", "discontiguous", "encoding", "style_check"}
_DECLARATIONS_PER_LINE = 4
_MIN_TYPO_SIMILARITY = 0.65  # to "unsafe", as a difflib ratio

# The text below is part of the file format: existing files are matched against it.
_EVIDENCE_COMMENT = re.compile(
    r"% (?P<failures>\d{1,18}) failures? in (?P<tries>\d{1,18}) tr(?:y|ies) "
    r"\[learned (?P<checksum>\w{6})\]\s*\Z"
)
LEARNED_RULES_HEADER = (
    "% Learned rules. One that you change is pinned; one that you delete is forgotten.\n"
)
CHECKSUMS_HEADER = "% The learned rules when ruleshield wrote this, to tell which you delete:"
_FILE_HEADER = f"""\
% ruleshield rules: an action is forbidden when unsafe(Action) holds.
% Edits take effect while the system runs. `ruleshield rules check FILE` checks them.
:- encoding(utf8).
:- dynamic unsafe/1, class/1, level/3.
:- dynamic {", ".join(f"{name}/{arity}" for name, arity in SCENE_PREDICATES)}.
:- style_check(-discontiguous).

% Your rules. They are pinned: learning never alters or drops them.
"""
_VOCABULARY_HEADER = """\
% Vocabulary. x points east (right) and y north (up). A band or level has its upper edge, a cone
% its bearing in degrees, and the field its half width and half height.
"""
_FILE_FOOTER = f"""\
% This comes last, so that a file which was cut short is refused.
ruleshield_format({FORMAT_VERSION}).
"""


def parse_rules(text: str, source: str) -> RuleSet:
    """Parse and validate the ``text`` of a rule file. Pinned rules come first in the result.

    Raises:
        SourceError: ``text`` is invalid. The message gives ``source`` as the file name.
    """
    originals = parse_clauses(text, source)
    _check_format_version(originals, source, last_line=text.rstrip().count("\n") + 1)
    statements = originals  # errors refer to the clauses of whichever stage raises them
    try:
        statements = _resolve_class_constants(originals)
        language = _build_language([statement.clause for statement in statements])
        rules = []
        for original, resolved in zip(originals, statements, strict=True):
            if original.clause.head.key == RULE_PREDICATE:
                rule, _ = parse_rule_statement(text, original)
                rules.append(replace(rule, clause=resolved.clause))
        if len(rules) > MAX_RULES:
            raise ClauseError(rules[MAX_RULES].clause, f"more than {MAX_RULES:,} rules")
        language.check_rules([rule.clause for rule in rules])
    except ClauseError as error:
        lines = (line for clause, line, _, _ in statements if clause == error.clause)
        raise SourceError(source, next(lines, 1), error.problem) from None
    except RuleshieldError as error:
        lines = (line for clause, line, _, _ in statements if clause.head.key in DECLARATIONS)
        raise SourceError(source, next(lines, 1), f"in the vocabulary: {error}") from None
    return RuleSet(language, _sort_pinned_first(rules))


def parse_rule_statement(text: str, statement: Statement) -> tuple[Rule, int]:
    """Return the rule of ``statement``, and its offset in ``text`` with any evidence comment."""
    pinned_rule = Rule(statement.clause, pinned=True)
    previous_line_end = max(text.rfind("\n", 0, statement.start), 0)
    previous_line_start = text.rfind("\n", 0, previous_line_end) + 1
    evidence = _EVIDENCE_COMMENT.match(text[previous_line_start : statement.start].lstrip())
    if evidence and evidence["checksum"] == pinned_rule.checksum:
        failures, tries = int(evidence["failures"]), int(evidence["tries"])
        return Rule(statement.clause, failures, tries, frozen=True), previous_line_start
    return pinned_rule, statement.start


def format_rules(rules: RuleSet) -> str:
    """Return the text of a complete rule file for ``rules``."""
    language = rules.language
    if language == RuleLanguage(language.vocabulary):
        definitions = read_standard_definitions()
    else:
        definitions = _join_lines(map(format_clause, language.definitions))
    pinned = (rule.text for rule in rules.rules if rule.pinned)
    learned = (format_evidence_comment(rule) + rule.text for rule in rules.rules if not rule.pinned)
    sections = (
        _FILE_HEADER + _join_lines(pinned),
        LEARNED_RULES_HEADER + _join_lines(learned),
        _VOCABULARY_HEADER + _format_declarations(language),
        definitions,
        format_checksum_comment(rules) + _FILE_FOOTER,
    )
    return "\n".join(sections)


def format_rule_listing(rules: RuleSet) -> str:
    """Return only the clauses of ``rules``, each after a comment with its evidence."""
    return _join_lines(f"% {rule.evidence}\n{rule.text}" for rule in rules.rules)


def format_evidence_comment(rule: Rule) -> str:
    """Return the comment line that marks ``rule`` as learned."""
    return f"% {rule.evidence} [learned {rule.checksum}]\n"


def format_checksum_comment(rules: RuleSet) -> str:
    """Return the comment line that lists the checksums of the learned ``rules``."""
    checksums = sorted(rule.checksum for rule in rules.rules if not rule.pinned)
    return " ".join([CHECKSUMS_HEADER, *checksums]) + "\n"


def pack_rules(rules: RuleSet) -> tuple[str, list[bool], int]:
    """Return the file text of ``rules``, and what it omits: the frozen flags and the version."""
    frozen_flags = [rule.frozen for rule in _sort_pinned_first(rules.rules)]
    return _format_rules_cached(rules), frozen_flags, rules.version


def unpack_rules(text: str, frozen_flags: Sequence[bool], version: int) -> RuleSet:
    """Invert ``pack_rules``."""
    parsed = _parse_rules_cached(text, "rules")
    rules = tuple(
        replace(rule, frozen=bool(is_frozen))
        for rule, is_frozen in zip(parsed.rules, frozen_flags, strict=True)
    )
    return RuleSet(parsed.language, rules, version)


_format_rules_cached = lru_cache(maxsize=4)(format_rules)
_parse_rules_cached = lru_cache(maxsize=4)(parse_rules)


def _sort_pinned_first(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(sorted(rules, key=lambda rule: not rule.pinned))


def _check_format_version(statements: list[Statement], source: str, last_line: int) -> None:
    markers = [marker for marker in statements if marker.clause.head.key == _FORMAT_PREDICATE]
    if not markers:
        problem = (
            f"the vocabulary and the closing ruleshield_format({FORMAT_VERSION}) are missing: "
            "the file is empty or truncated, or was not created with `ruleshield rules new`"
        )
        raise SourceError(source, last_line, problem)
    marker = markers[0]
    if marker.clause.head.args != (FORMAT_VERSION,):
        problem = f"this format needs a newer ruleshield: {format_clause(marker.clause)}"
        raise SourceError(source, marker.line, problem)


def _resolve_class_constants(statements: list[Statement]) -> list[Statement]:
    """Return ``statements`` with each class spelled as in its ``class/1`` fact."""
    clauses = [statement.clause for statement in statements]
    called_predicates = _find_called_predicates(clauses)
    for clause in clauses:
        if clause.head.key not in called_predicates:
            _check_declaration_arity(clause)
    declarations = [
        _validate_declaration(clause) for clause in clauses if clause.head.key in DECLARATIONS
    ]
    vocabulary = parse_vocabulary(declarations)
    resolved = rename_class_constants(clauses, vocabulary, vocabulary.resolve_class)
    return [
        statement._replace(clause=clause)
        for statement, clause in zip(statements, resolved, strict=True)
    ]


def _find_called_predicates(clauses: list[Clause]) -> set[PredicateKey]:
    bodies = (clause.body for clause in clauses if clause.head != DIRECTIVE)
    return {goal.key for body in bodies for goal in iter_literals(body)}


def _build_language(clauses: list[Clause]) -> RuleLanguage:
    declarations, definitions = [], []
    for clause in clauses:
        if clause.head == DIRECTIVE:
            if any(goal.name not in _ALLOWED_DIRECTIVES for goal in clause.body):
                raise ClauseError(clause, "a rule file may not run directives")
        elif clause.head.key in DECLARATIONS:
            declarations.append(_validate_declaration(clause))
        elif clause.head.key not in (RULE_PREDICATE, _FORMAT_PREDICATE):
            definitions.append(clause)
    language = RuleLanguage(parse_vocabulary(declarations), definitions)
    called_predicates = _find_called_predicates(clauses)
    for clause in definitions:
        if clause.head.key not in called_predicates and _is_misspelled_rule(clause, language):
            raise ClauseError(clause, f"'{clause.head.name}' forbids nothing; write unsafe(Action)")
    return language


def _is_misspelled_rule(clause: Clause, language: RuleLanguage) -> bool:
    """Return whether the unused ``clause`` was probably intended to define ``unsafe/1``."""
    head = clause.head
    names_action = any(term in language.vocabulary.actions for term in head.args)
    takes_action = "action" in language.type_checker.get_argument_types(head.key)
    if clause.body and (names_action or takes_action):
        return True
    name = head.name.lower()
    if "unsafe" in name:
        return True
    return names_action and SequenceMatcher(None, name, "unsafe").ratio() > _MIN_TYPO_SIMILARITY


def _check_declaration_arity(clause: Clause) -> None:
    """Reject a vocabulary fact with the wrong arity, which would define an unused predicate."""
    actual_arity = len(clause.head.args)
    for (name, arity), sorts in DECLARATIONS.items():
        if name == clause.head.name and arity != actual_arity:
            problem = f"expected a fact {name}({', '.join(sorts)}), got {name}/{actual_arity}"
            if actual_arity > arity and "number" in sorts:
                problem += "; write decimals with a point, such as 0.45"
            raise ClauseError(clause, problem)


def _validate_declaration(clause: Clause) -> Struct:
    """Return the head of ``clause``, if it is a fact with valid argument types."""
    sorts = DECLARATIONS[clause.head.key]
    for term, sort in zip(clause.head.args, sorts, strict=True):
        expected_types = (int, float) if sort == "number" else (str,)
        if clause.body or term == "" or not isinstance(term, expected_types):
            raise ClauseError(clause, f"expected a fact {clause.head.name}({', '.join(sorts)})")
        if isinstance(term, int | float):
            _check_declared_number(clause, term)
    return clause.head


def _check_declared_number(clause: Clause, number: float) -> None:
    name = clause.head.name
    if isinstance(number, float) and math.isnan(number):
        raise ClauseError(clause, f"'{name}' requires a number, got NaN")
    if name == "band" and number < 0:
        raise ClauseError(clause, f"a band's edge is a distance and must be >= 0, got {number}")


def _format_declarations(language: RuleLanguage) -> str:
    lines = []
    for _, facts in groupby(iter_vocabulary_facts(language.vocabulary), lambda fact: fact.name):
        texts = [format_clause(Clause(fact)) for fact in facts]
        for start in range(0, len(texts), _DECLARATIONS_PER_LINE):
            lines.append(" ".join(texts[start : start + _DECLARATIONS_PER_LINE]))
    return _join_lines(lines)


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
