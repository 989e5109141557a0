"""Ground answer set programs with clingo, and translate its error messages."""

import re
from collections.abc import Sequence

import clingo

from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.parser import MAX_NESTING

MAX_GROUND_RULES = 100_000

_COMMENT_OR_STRING = re.compile(r'%\*.*?\*%|%[^\n]*|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_CLINGO_ERROR = re.compile(r"<block>:(?P<line>\d+):[-:\d]+ error: (?P<message>.*)")
# Non-ASCII and control characters, opening single quotes, unsafe directives and parentheses.
_CHECKED_TOKEN = re.compile(r"[^\t\n\f -~]|(?<!\w)'|#script|#include|[()]")
_NESTING_CHANGES = {"(": 1, ")": -1}


class _RuleLimitObserver(clingo.Observer):
    """Aborts grounding after ``MAX_GROUND_RULES`` rules."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._rule_count = 0

    def rule(self, choice: bool, head: Sequence[int], body: Sequence[int]) -> None:
        self._rule_count += 1
        if self._rule_count > MAX_GROUND_RULES:
            raise RuleshieldError(
                f"{self._source}: grounding exceeds the limit of {MAX_GROUND_RULES:,} rules"
            )


def strip_comments_and_strings(text: str) -> str:
    """Return ``text`` without comments and strings, preserving line numbers."""
    return _COMMENT_OR_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)


def ground_program(text: str, source: str, generated_program: str = "") -> clingo.Control:
    """Ground an answer set program.

    Args:
        text: The user's program.
        source: Its file name, for error messages.
        generated_program: Additional rules. ``MAX_GROUND_RULES`` applies only if there are none.
    """
    _check_tokens(strip_comments_and_strings(text), source)
    messages: list[str] = []
    control = clingo.Control(["--warn=none"], logger=lambda _, message: messages.append(message))
    if not generated_program:
        control.register_observer(_RuleLimitObserver(source))
    try:
        control.add("base", [], text)
        control.add("base", [], generated_program)
        control.ground([("base", [])])
    except RuntimeError as error:
        if match := _CLINGO_ERROR.search("\n".join([*messages, str(error)])):
            last_line = text.rstrip().count("\n") + 1
            line = min(int(match["line"]), last_line)
            raise SourceError(source, line, match["message"].rstrip(": ")) from None
        raise RuleshieldError(f"{source}: {error}") from None
    return control


def _check_tokens(code: str, source: str) -> None:
    """Reject input that would crash clingo, or make it read a file or run a script."""
    depth = 0
    for match in _CHECKED_TOKEN.finditer(code):
        token = match[0]
        depth += _NESTING_CHANGES.get(token, 0)
        if depth > MAX_NESTING:
            message = f"term nesting exceeds the limit of {MAX_NESTING}"
        elif token.startswith("#"):
            message = f"{token} is not supported"
        elif token not in _NESTING_CHANGES:
            message = f"unexpected {token!r}; write a name that contains it in double quotes"
        else:
            continue
        raise SourceError(source, code.count("\n", 0, match.start()) + 1, message)
