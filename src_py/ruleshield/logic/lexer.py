"""Split Prolog text into tokens."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ruleshield.logic.terms import String, Term, Var

MAX_DIGITS = 1000

_ESCAPE = r"\\(?:x[0-9a-fA-F]+\\?|[0-7]+\\?|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_TOKEN = re.compile(
    rf"""(?P<skip>[ \t\r\n\f\v\xa0]+|%[^\n]*|/\*.*?\*/)
    |(?P<name>[^\W\d]\w*)
    |(?P<punctuation>[()\[\]{{}},|])
    |(?P<end>\.(?=\s|%|\Z))
    |(?P<character>0'(?:''|{_ESCAPE}|[^'\\\n]))
    |(?P<number>0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|1\.0Inf|1\.5NaN
        |[0-9]+(?:_[0-9]+)+|[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)
    |(?P<quote>['"])
    |(?P<symbol>(?!/\*)[-+*/\\^<>=~:.?@\#&$]+|[!;])""",
    re.VERBOSE | re.DOTALL,
)
# A segment of quoted text is a run of plain characters, a doubled quote or an escape sequence.
_SEGMENT_BY_QUOTE = {
    quote: re.compile(rf"[^{quote}\\\n]+|{quote}{quote}|{_ESCAPE}", re.DOTALL) for quote in "'\""
}
_CHARACTER_BY_ESCAPE = dict(zip("abefnrstv\\'\"`", "\a\b\x1b\f\n\r \t\v\\'\"`", strict=True))
_MAX_ESCAPE_EXCERPT_LENGTH = 12


class Token(NamedTuple):
    """The token at ``text[start:end]``.

    ``kind`` is "atom", "quoted" (atom), "value" (variable, number or string), "end" (full stop),
    "eof" or a punctuation mark.
    """

    kind: str
    value: Term
    start: int
    end: int


class SyntaxErrorAtOffset(Exception):
    """A syntax error at a character ``offset``, which the parser converts to a line number."""

    def __init__(self, offset: int, problem: str) -> None:
        self.offset = offset
        self.problem = problem


def tokenize(text: str, offset: int) -> Iterator[Token]:
    """Yield the tokens of ``text`` from ``offset``, then "eof" tokens indefinitely."""
    last_token_end = offset
    while offset < len(text):
        match = _TOKEN.match(text, offset)
        if match is None:
            if text.startswith("/*", offset):
                raise SyntaxErrorAtOffset(offset, "this comment is never closed")
            raise SyntaxErrorAtOffset(offset, f"unexpected {text[offset]!r}")
        if match.lastgroup == "skip":
            offset = match.end()
        else:
            token = _build_token(match)
            offset = last_token_end = token.end
            yield token
    while True:
        yield Token("eof", "", last_token_end, last_token_end)


def _build_token(match: re.Match[str]) -> Token:
    group, lexeme = match.lastgroup, match[0]
    start, end = match.span()
    if group == "name" and not lexeme.isidentifier():
        raise SyntaxErrorAtOffset(start, f"put {lexeme} in single quotes")
    if group == "name" and (lexeme[0] == "_" or lexeme[0].isupper()):
        return Token("value", Var(lexeme), start, end)
    if group == "punctuation":
        return Token(lexeme, lexeme, start, end)
    if group == "number":
        return Token("value", _parse_number(lexeme, start), start, end)
    if group == "character":
        character = _unescape_segment(lexeme.removeprefix("0'"), "'", start)
        return Token("value", ord(character), start, end)
    if group == "quote":
        return _read_quoted_token(match.string, start)
    return Token("end" if group == "end" else "atom", lexeme, start, end)


def _parse_number(lexeme: str, offset: int) -> int | float:
    if len(lexeme) > MAX_DIGITS:
        problem = f"a number is longer than the limit of {MAX_DIGITS:,} digits"
        raise SyntaxErrorAtOffset(offset, problem)
    if lexeme.startswith(("0x", "0o", "0b")):
        return int(lexeme, 0)
    if lexeme.replace("_", "").isdigit():
        return int(lexeme)
    if lexeme[-1].isalpha():
        return math.inf if lexeme.endswith("Inf") else math.nan
    number = float(lexeme)
    has_underflowed = number == 0 and float(lexeme.lower().partition("e")[0]) != 0
    if math.isinf(number) or has_underflowed:
        raise SyntaxErrorAtOffset(offset, f"{lexeme} is outside the range of a float")
    return number


def _read_quoted_token(text: str, start: int) -> Token:
    quote = text[start]
    offset = start + 1
    segments = []
    while match := _SEGMENT_BY_QUOTE[quote].match(text, offset):
        segments.append(_unescape_segment(match[0], quote, offset))
        offset = match.end()
    if not text.startswith(quote, offset):
        raise SyntaxErrorAtOffset(start, f"the quote {quote} is not closed on this line")
    content = "".join(segments)
    if quote == '"':
        return Token("value", String(content), start, offset + 1)
    return Token("quoted", content, start, offset + 1)


def _unescape_segment(segment: str, quote: str, offset: int) -> str:
    if not segment.startswith("\\"):
        return quote if segment == quote * 2 else segment
    if segment[1] in _CHARACTER_BY_ESCAPE:
        return _CHARACTER_BY_ESCAPE[segment[1]]
    digits = segment[1:].rstrip("\\")
    try:
        code_point = int(digits[1:], 16) if digits[0] in "xuU" else int(digits, 8)
        chr(code_point).encode()  # raises for a lone surrogate
    except (ValueError, OverflowError):
        excerpt = segment[:_MAX_ESCAPE_EXCERPT_LENGTH].strip()
        problem = f"unknown escape {excerpt}; write a backslash as \\\\"
        raise SyntaxErrorAtOffset(offset, problem) from None
    return chr(code_point)
