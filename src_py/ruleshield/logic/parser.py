"""Parse Prolog clauses as data. Nothing is executed, so ``op/3`` directives have no effect."""

from typing import NamedTuple

from ruleshield.errors import SourceError
from ruleshield.logic.lexer import SyntaxErrorAtOffset, Token, tokenize
from ruleshield.logic.operators import (
    ARGUMENT_PRIORITY,
    CLAUSE_PRIORITY,
    CONTROL_CONSTRUCTS,
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
)
from ruleshield.logic.terms import CONS, DIRECTIVE, LIST, Clause, Struct, Term, Var, iter_conjuncts

MAX_NESTING = 128

_NESTING_ERROR = f"the term depth or the goal count exceeds the limit of {MAX_NESTING}"
_TERMINATOR_KINDS = {")", "]", "}", ",", "|", "end", "eof"}
_MAX_EXCERPT_LENGTH = 40
_COMPARISON_OPERAND_PRIORITY = INFIX_OPERATORS["="][2]
_SIGN_OPERAND_PRIORITY = PREFIX_OPERATORS["-"][1]


class PrologSyntaxError(SourceError):
    """Text that this parser rejects. SWI-Prolog accepts slightly more, such as rationals."""


class Statement(NamedTuple):
    """A clause, its first ``line`` (from 1), and its span ``text[start:end]``, with full stop."""

    clause: Clause
    line: int
    start: int
    end: int


def parse_clauses(text: str, source: str) -> list[Statement]:
    """Return the clauses of ``text``.

    Raises:
        SourceError: ``text`` is malformed. The message gives ``source`` as the file name.
    """
    statements = []
    line = 1
    previous_start = end = 0
    while parsed := parse_next_clause(text, source, end):
        clause, start, end = parsed
        line += text.count("\n", previous_start, start)
        previous_start = start
        statements.append(Statement(clause, line, start, end))
    return statements


def parse_next_clause(text: str, source: str, offset: int) -> tuple[Clause, int, int] | None:
    """Return the first clause of ``text`` after ``offset`` with its start and end, or None.

    Raises:
        SourceError: That clause is malformed. The message gives ``source`` as the file name.
    """
    try:
        parser = _Parser(text, offset)
        if parser.lookahead.kind == "eof":
            return None
        start = parser.lookahead.start
        term, end = parser.parse_sentence()
        return _convert_to_clause(term, start), start, end
    except SyntaxErrorAtOffset as error:
        line = text.count("\n", 0, error.offset) + 1
        # Callers pass text with a PrologSyntaxError to SWI-Prolog, which must not lift the limit.
        error_class = SourceError if error.problem == _NESTING_ERROR else PrologSyntaxError
        raise error_class(source, line, f"syntax error: {error.problem}") from None


def _convert_to_clause(term: Term, offset: int) -> Clause:
    if isinstance(term, Struct) and term.key in ((":-", 1), ("?-", 1), (":-", 2)):
        head = _convert_to_goal(term.args[0], offset) if len(term.args) == 2 else DIRECTIVE
        body = tuple(_convert_to_goal(goal, offset) for goal in iter_conjuncts(term.args[-1]))
        return Clause(head, body)
    return Clause(_convert_to_goal(term, offset), ())


def _convert_to_goal(term: Term, offset: int) -> Struct:
    if isinstance(term, str) and term not in (DIRECTIVE.name, LIST):
        return Struct(term, ())
    if isinstance(term, Var):
        name = "_" if term.is_anonymous else term.name
        problem = f"the variable {name} is not a goal; a predicate's name starts in lower case"
        raise SyntaxErrorAtOffset(offset, problem)
    if not isinstance(term, Struct):
        raise SyntaxErrorAtOffset(offset, "a number or a string is not a goal")
    if term.key in CONTROL_CONSTRUCTS:
        return Struct(term.name, tuple(_convert_to_goal(goal, offset) for goal in term.args))
    return term


def _exceeds_max_nesting(term: Term) -> bool:
    """Measure the depth iteratively: left-associative operators nest without parser recursion."""
    subterms = [term]
    for _ in range(MAX_NESTING + 1):
        subterms = [arg for parent in subterms if isinstance(parent, Struct) for arg in parent.args]
        if not subterms:
            return False
    return True


def _build_list(items: list[Term], tail: Term) -> Term:
    if isinstance(tail, Struct) and tail.name == LIST:
        return Struct(LIST, (*items, *tail.args))
    for item in reversed(items):
        tail = Struct(CONS, (item, tail))
    return tail


class _Parser:
    """An operator-precedence parser with one token of lookahead."""

    def __init__(self, text: str, offset: int) -> None:
        self._text = text
        self._tokens = tokenize(text, offset)
        self.lookahead = next(self._tokens)
        self._depth = 0
        self._anonymous_count = 0

    def parse_sentence(self) -> tuple[Term, int]:
        """Parse a term and its full stop. Return the term and the offset after the full stop."""
        start = self.lookahead.start
        term = self._parse_term(CLAUSE_PRIORITY)
        if _exceeds_max_nesting(term):
            raise SyntaxErrorAtOffset(start, _NESTING_ERROR)
        if self.lookahead.kind != "end":
            raise self._build_error(self.lookahead, "an operator, a comma or a full stop")
        return term, self.lookahead.end

    def _consume_token(self) -> Token:
        token = self.lookahead
        self.lookahead = next(self._tokens)
        return token

    def _expect_token(self, kind: str, expected: str) -> Token:
        if self.lookahead.kind != kind:
            raise self._build_error(self.lookahead, expected)
        return self._consume_token()

    def _build_error(self, token: Token, expected: str) -> SyntaxErrorAtOffset:
        excerpt = self._text[token.start : token.end][:_MAX_EXCERPT_LENGTH]
        actual = "the end of the file" if token.kind == "eof" else f"'{excerpt}'"
        return SyntaxErrorAtOffset(token.start, f"expected {expected}, but found {actual}")

    def _parse_term(self, max_priority: int) -> Term:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise SyntaxErrorAtOffset(self.lookahead.start, _NESTING_ERROR)
        term, term_priority = self._parse_operand(max_priority)
        while self.lookahead.kind in ("atom", ","):
            name = str(self.lookahead.value)
            if name not in INFIX_OPERATORS:
                break
            priority, max_left_priority, max_right_priority = INFIX_OPERATORS[name]
            if priority > max_priority or term_priority > max_left_priority:
                break
            self._consume_token()
            term = Struct(name, (term, self._parse_term(max_right_priority)))
            term_priority = priority
        self._depth -= 1
        return term

    def _parse_operand(self, max_priority: int) -> tuple[Term, int]:
        """Return the term before the next infix operator, and its priority."""
        token = self._consume_token()
        if token.kind in ("atom", "quoted"):
            return self._parse_after_atom(token, max_priority)
        if token.kind == "value":
            return self._parse_value(token), 0
        if token.kind == "[":
            return self._parse_list(), 0
        if token.kind == "{" and self.lookahead.kind == "}":
            self._consume_token()
            return "{}", 0
        if token.kind not in ("(", "{"):
            raise self._build_error(token, "a term")
        term = self._parse_term(CLAUSE_PRIORITY)
        if token.kind == "(":
            self._expect_token(")", "an operator or ')'")
            return term, 0
        self._expect_token("}", "an operator or '}'")
        return Struct("{}", (term,)), 0

    def _parse_value(self, token: Token) -> Term:
        if not isinstance(token.value, Var):
            return token.value
        if self.lookahead.kind == "(":
            raise self._build_error(token, "a name that starts in lower case")
        if token.value.name != "_":
            return token.value
        variable = Var(f"_#{self._anonymous_count}")
        self._anonymous_count += 1
        return variable

    def _parse_after_atom(self, token: Token, max_priority: int) -> tuple[Term, int]:
        """Parse an atom, a compound term, a negative number or a prefix operation."""
        name, following = str(token.value), self.lookahead
        is_adjacent = following.start == token.end
        if is_adjacent and following.kind == "(":
            return self._parse_compound(token), 0
        if token.kind == "quoted" or (name not in PREFIX_OPERATORS and name not in INFIX_OPERATORS):
            return name, 0
        if name == "-" and is_adjacent and isinstance(following.value, int | float):
            self._consume_token()
            return -following.value, 0
        is_terminated = following.kind in _TERMINATOR_KINDS
        if is_terminated and _can_operator_be_atom(name, following, max_priority):
            return name, 0
        has_operand = not is_terminated and not (is_adjacent and following.kind == "{")
        is_prefix = name in PREFIX_OPERATORS and PREFIX_OPERATORS[name][0] <= max_priority
        if not (is_prefix and has_operand):
            raise SyntaxErrorAtOffset(token.start, f"the operator {name} needs parentheses here")
        priority, max_operand_priority = PREFIX_OPERATORS[name]
        return Struct(name, (self._parse_term(max_operand_priority),)), priority

    def _parse_compound(self, functor: Token) -> Struct:
        if functor.value in (LIST, CONS, "."):
            problem = f"'{functor.value}' is reserved; write lists as [a, b]"
            raise SyntaxErrorAtOffset(functor.start, problem)
        self._consume_token()
        arguments = self._parse_arguments()
        self._expect_token(")", "',' or ')'")
        return Struct(str(functor.value), tuple(arguments))

    def _parse_arguments(self) -> list[Term]:
        arguments = [self._parse_term(ARGUMENT_PRIORITY)]
        while self.lookahead.kind == ",":
            self._consume_token()
            arguments.append(self._parse_term(ARGUMENT_PRIORITY))
        return arguments

    def _parse_list(self) -> Term:
        items = [] if self.lookahead.kind == "]" else self._parse_arguments()
        tail: Term = Struct(LIST, ())
        if self.lookahead.kind == "|":
            self._consume_token()
            tail = self._parse_term(ARGUMENT_PRIORITY)
        self._expect_token("]", "',' or ']'")
        return _build_list(items, tail)


def _can_operator_be_atom(name: str, terminator: Token, max_priority: int) -> bool:
    """Return whether SWI-Prolog reads the operator ``name`` before ``terminator`` as an atom."""
    if max_priority == ARGUMENT_PRIORITY:
        return True
    if max_priority in (CLAUSE_PRIORITY, _COMPARISON_OPERAND_PRIORITY):
        return terminator.kind != "," or name not in PREFIX_OPERATORS
    # Every rule file contains style_check(-discontiguous).
    is_signed = max_priority == _SIGN_OPERAND_PRIORITY
    return is_signed and name == "discontiguous" and terminator.kind == ")"
