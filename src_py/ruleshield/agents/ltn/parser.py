"""The parser of axiom files. It never executes their contents."""

import re
from collections.abc import Collection, Mapping

from ruleshield.agents.ltn.formulas import (
    AND,
    DERIVE,
    EXISTS,
    FORALL,
    IFF,
    IMPLIES,
    KEYWORDS,
    NOT,
    OR,
    QUANTIFIERS,
    Axiom,
    Formula,
)
from ruleshield.errors import SourceError, format_unknown_name_error

MAX_TOKENS = 1500  # per file
MAX_NESTING = 40
MAX_DECLARATIONS = 16
MAX_GROUNDINGS = 100_000  # assignments of cells to the free variables of one subformula

_MAX_QUOTED_CHARACTERS = 40  # of a token in an error message
_SYMBOLS_BY_KEYWORD = {
    FORALL: ("∀",),
    EXISTS: ("∃",),
    NOT: ("¬", "~"),
    AND: ("∧", "&"),
    OR: ("\N{LOGICAL OR}", "|"),
    IMPLIES: ("→", "⇒", "->", "=>"),
    IFF: ("↔", "⇔", "<->", "<=>"),
}
_KEYWORD_BY_SYMBOL = {
    symbol: keyword for keyword, symbols in _SYMBOLS_BY_KEYWORD.items() for symbol in symbols
}
_TOKEN_PATTERN = re.compile(r"\w+|<?[-=]>|\S")
_BINARY_CONNECTIVES = (IFF, IMPLIES, OR, AND)  # by increasing precedence; all right-associative
_UNARY_PRECEDENCE = len(_BINARY_CONNECTIVES)


class _LineError(Exception):
    """An error in the current line. ``parse_axioms`` adds the file name and line number."""


def parse_axioms(
    text: str,
    source: str,
    known_arities: Mapping[str, int],
    cell_count: int,
    map_predicates: Collection[str] = (),
) -> tuple[list[Axiom], dict[str, int]]:
    """Return the axioms in ``text``, and the arity of each predicate that it declares.

    Args:
        text: One axiom or declaration per line.
        source: The file name for error messages.
        known_arities: The arity of each predicate that needs no declaration.
        cell_count: The size of the domain of a variable.
        map_predicates: The derived predicates in ``known_arities``, which may be declared again.

    Raises:
        SourceError: If a line is invalid, a limit is exceeded, or there is no axiom.
    """
    axioms = []
    arities = dict(known_arities)
    token_count = 0
    for line_number, line in enumerate(text.split("\n"), 1):
        code = re.split("[#%]", line)[0].strip().removesuffix(".")
        tokens = _TOKEN_PATTERN.findall(code)
        if not tokens:
            continue
        token_count += len(tokens)
        try:
            if token_count > MAX_TOKENS:
                raise _LineError(f"the file exceeds the limit of {MAX_TOKENS:,} tokens")
            if formula := _LineParser(tokens, arities, map_predicates).parse_statement():
                _check_grounding_count(formula, cell_count)
                axioms.append(Axiom(formula, line_number, " ".join(code.split())))
            if len(arities) - len(known_arities) > MAX_DECLARATIONS:
                raise _LineError(f"the file exceeds the limit of {MAX_DECLARATIONS} declarations")
        except _LineError as error:
            raise SourceError(source, line_number, str(error)) from None
    if not axioms:
        raise SourceError(source, 1, "there is no axiom in this file")
    return axioms, {name: arity for name, arity in arities.items() if name not in known_arities}


def _check_grounding_count(formula: Formula, cell_count: int) -> None:
    if cell_count**formula.width > MAX_GROUNDINGS:
        raise _LineError(
            f"{formula.width} free variables over {cell_count} cells exceed the limit of "
            f"{MAX_GROUNDINGS:,} combinations; define a subformula with '{DERIVE}'"
        )


class _LineParser:
    """A recursive descent parser for one line. It adds a declaration to ``arities``."""

    def __init__(
        self, tokens: list[str], arities: dict[str, int], map_predicates: Collection[str]
    ) -> None:
        self._token_stack = tokens[::-1]
        self._arities = arities
        self._map_predicates = map_predicates
        self._bound_variables: list[str] = []
        self._depth = 0

    def parse_statement(self) -> Formula | None:
        """Return the formula on the line, or None if the line is a declaration."""
        formula = None
        if self._accept_token(DERIVE):
            self._parse_declaration()
        else:
            formula = self._parse_formula()
        if self._token_stack:
            raise self._build_syntax_error("the end of the line", allow_connective=bool(formula))
        return formula

    @property
    def _lookahead(self) -> str:
        """The next token, with symbols and keywords normalized, or "" at the end of the line."""
        token = self._token_stack[-1] if self._token_stack else ""
        if token.lower() in KEYWORDS:
            return token.lower()
        return _KEYWORD_BY_SYMBOL.get(token, token)

    def _accept_token(self, token: str) -> bool:
        if self._lookahead != token:
            return False
        self._token_stack.pop()
        return True

    def _expect_token(self, token: str, allow_connective: bool = False) -> None:
        if not self._accept_token(token):
            raise self._build_syntax_error(f"'{token}'", allow_connective)

    def _build_syntax_error(self, expected: str, allow_connective: bool = False) -> _LineError:
        if allow_connective:
            if self._lookahead.isidentifier():
                hint = format_unknown_name_error("connective", self._lookahead, _BINARY_CONNECTIVES)
                return _LineError(f"syntax error: {hint}")
            expected = f"a connective or {expected}"
        actual = "the end of the line"
        if self._token_stack:
            actual = repr(self._token_stack[-1][:_MAX_QUOTED_CHARACTERS])
        return _LineError(f"syntax error: expected {expected}, but found {actual}")

    def _parse_identifier(self, expected: str) -> str:
        if not self._lookahead.isidentifier() or self._lookahead in KEYWORDS:
            raise self._build_syntax_error(expected)
        return self._token_stack.pop()

    def _parse_variables(self) -> tuple[str, ...]:
        variables = [self._parse_identifier("a variable")]
        while self._accept_token(","):
            variables.append(self._parse_identifier("a variable"))
        return tuple(variables)

    def _parse_arguments(self) -> tuple[str, ...]:
        self._expect_token("(")
        variables = self._parse_variables()
        self._expect_token(")")
        return variables

    def _parse_declaration(self) -> None:
        name = self._parse_identifier("a new predicate")
        arity = len(self._parse_arguments())
        if name in self._map_predicates and arity != 1:
            raise _LineError(f"{name} becomes a map, so it takes 1 argument, not {arity}")
        if name in self._arities and name not in self._map_predicates:
            raise _LineError(f"{name} is already a predicate, and needs no '{DERIVE}'")
        if arity > 2:
            raise _LineError(f"a predicate takes 1 or 2 arguments, not {arity}")
        self._arities[name] = arity

    def _increase_depth(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise _LineError(f"the axiom exceeds the limit of {MAX_NESTING} nested operators")

    def _parse_formula(self, precedence: int = 0) -> Formula:
        """Parse a formula whose top-level connectives have at least ``precedence``."""
        if precedence == _UNARY_PRECEDENCE:
            self._increase_depth()
            formula = self._parse_operand()
        else:
            left = self._parse_formula(precedence + 1)
            connective = _BINARY_CONNECTIVES[precedence]
            if not self._accept_token(connective):
                return left
            self._increase_depth()
            right = self._parse_formula(precedence)
            formula = Formula(connective, operands=(left, right))
        self._depth -= 1
        return formula

    def _parse_operand(self) -> Formula:
        if self._accept_token(NOT):
            return Formula(NOT, operands=(self._parse_formula(_UNARY_PRECEDENCE),))
        if self._lookahead in QUANTIFIERS:
            return self._parse_quantifier()
        if not self._accept_token("("):
            return self._parse_atom()
        formula = self._parse_formula()
        self._expect_token(")", allow_connective=True)
        return formula

    def _parse_quantifier(self) -> Formula:
        quantifier = self._lookahead
        self._token_stack.pop()
        variables = self._parse_variables()
        if self._lookahead not in QUANTIFIERS:
            self._expect_token(":")
        self._bound_variables += variables
        formula = self._parse_formula()
        del self._bound_variables[-len(variables) :]
        for variable in reversed(variables):
            if variable not in formula.free_variables:
                raise _LineError(f"'{quantifier} {variable}' binds a variable that is never used")
            formula = Formula(quantifier, (variable,), (formula,))
        return formula

    def _parse_atom(self) -> Formula:
        name = self._parse_identifier("a predicate, a quantifier, 'not' or '('")
        self._check_predicate_exists(name)
        variables = self._parse_arguments()
        self._check_arity(name, len(variables))
        for variable in variables:
            if variable not in self._bound_variables:
                message = format_unknown_name_error("variable", variable, self._bound_variables)
                raise _LineError(f"{message} Bind it with '{FORALL} {variable}:'")
        return Formula(name, variables)

    def _check_predicate_exists(self, name: str) -> None:
        if name in self._arities:
            return
        if self._lookahead.isidentifier():  # as in "foral x", so it is a misspelt keyword
            message = format_unknown_name_error("keyword", name, (*QUANTIFIERS, NOT, DERIVE))
            raise _LineError(f"syntax error: {message}")
        message = format_unknown_name_error("predicate", name, self._arities)
        raise _LineError(f"{message} Declare a new one on an earlier line: {DERIVE} {name}(x)")

    def _check_arity(self, name: str, argument_count: int) -> None:
        arity = self._arities[name]
        if argument_count == arity:
            return
        expected, example = ("1 argument", "x") if arity == 1 else ("2 arguments", "x, y")
        message = f"{name} takes {expected}, not {argument_count}: write {name}({example})"
        alternatives = [other for other, count in self._arities.items() if count == argument_count]
        if alternatives:
            message += f", or use one of {', '.join(alternatives)}"
        raise _LineError(message)
