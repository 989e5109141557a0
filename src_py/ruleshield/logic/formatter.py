"""Format terms and clauses so that both SWI-Prolog and ``parser`` read them back unchanged."""

import math
import re

from ruleshield.logic.operators import (
    ARGUMENT_PRIORITY,
    CLAUSE_PRIORITY,
    CONTROL_CONSTRUCTS,
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
)
from ruleshield.logic.terms import CONS, DIRECTIVE, LIST, Clause, String, Struct, Term, Var

_UNQUOTED_ATOM = re.compile(r"[a-z][a-zA-Z0-9_]*")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def format_term(term: Term) -> str:
    """Return ``term`` on one line. Atoms are quoted as needed, so no atom can inject syntax."""
    return _format_subterm(term, CLAUSE_PRIORITY)


def format_clause(clause: Clause) -> str:
    """Return ``clause`` on one line, with its full stop."""
    if clause.head == DIRECTIVE:
        max_priority = ARGUMENT_PRIORITY if len(clause.body) > 1 else CLAUSE_PRIORITY - 1
        body = ", ".join(_format_operand(goal, max_priority) for goal in clause.body)
        return f":- {body}."
    head = _format_operand(clause.head, ARGUMENT_PRIORITY)
    body = ", ".join(_format_operand(goal, ARGUMENT_PRIORITY) for goal in clause.body)
    return f"{head} :- {body}." if body else f"{head}."


def _format_subterm(term: Term, max_priority: int) -> str:
    """Format ``term``, in parentheses if its priority exceeds ``max_priority``."""
    if isinstance(term, str):
        return term if _UNQUOTED_ATOM.fullmatch(term) else _quote_text(term, "'")
    if isinstance(term, Var):
        return "_" if term.is_anonymous else term.name
    if isinstance(term, String):
        return _quote_text(term.text, '"')
    if not isinstance(term, Struct):
        # The conversions turn NumPy scalars and booleans into plain numbers.
        return _format_float(float(term)) if isinstance(term, float) else str(int(term))
    text, priority = _format_struct(term)
    return f"({text})" if priority > max_priority else text


def _format_struct(term: Struct) -> tuple[str, int]:
    """Return the text of ``term``, and the priority of its principal operator or else 0."""
    name, args = term
    if len(args) == 2 and name in INFIX_OPERATORS:
        priority, max_left_priority, max_right_priority = INFIX_OPERATORS[name]
        left = _format_operand(args[0], max_left_priority)
        right = _format_operand(args[1], max_right_priority)
        if name == "/" and left[-1].isalnum() and right.isdigit():  # a predicate indicator
            return f"{left}/{right}", priority
        separator = ", " if name == "," else f" {name} "
        return left + separator + right, priority
    is_prefix_operation = len(args) == 1 and name in PREFIX_OPERATORS
    if is_prefix_operation and (term.key in CONTROL_CONSTRUCTS or name[0].isalpha()):
        priority, max_operand_priority = PREFIX_OPERATORS[name]
        return f"{name} {_format_operand(args[0], max_operand_priority)}", priority
    arguments = [_format_subterm(arg, ARGUMENT_PRIORITY) for arg in args]
    if name == LIST:
        return f"[{', '.join(arguments)}]", 0
    if term.key == (CONS, 2):
        return f"[{arguments[0]} | {arguments[1]}]", 0
    functor = _format_subterm(name, 0)
    return (f"{functor}({', '.join(arguments)})" if arguments else functor), 0


def _format_operand(term: Term, max_priority: int) -> str:
    """Like ``_format_subterm``, but also parenthesise an atom that is an operator."""
    atom = term.name if isinstance(term, Struct) and not term.args else term
    is_operator = isinstance(atom, str) and (atom in INFIX_OPERATORS or atom in PREFIX_OPERATORS)
    text = _format_subterm(term, max_priority)
    return f"({text})" if is_operator else text


def _format_float(number: float) -> str:
    if math.isnan(number):
        return "1.5NaN"
    if math.isinf(number):
        return "1.0Inf" if number > 0 else "-1.0Inf"
    text = repr(number)
    return text if "." in text else text.replace("e", ".0e")


def _quote_text(text: str, quote: str) -> str:
    escapes = {**_ESCAPES, quote: f"\\{quote}"}
    characters = (escapes.get(character) or _escape_unprintable(character) for character in text)
    return quote + "".join(characters) + quote


def _escape_unprintable(character: str) -> str:
    # SWI-Prolog 9.2 rejects some escapes above U+FFFF, so those characters are written literally.
    is_literal = character.isprintable() or character > "\uffff"
    return character if is_literal else f"\\x{ord(character):x}\\"
