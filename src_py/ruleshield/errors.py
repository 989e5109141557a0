"""The errors that ruleshield reports to its users."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

_MIN_SUGGESTION_SIMILARITY = 0.5  # as a difflib ratio
_MAX_LISTED_NAMES = 16


class RuleshieldError(Exception):
    """An error that the user can fix. Commands print its message without a traceback."""


class SourceError(RuleshieldError):
    """A ``problem`` at ``line`` (from 1) of the user's file ``source``."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source = source
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.problem}"


def format_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> str:
    """Return an error message for ``name`` that suggests the closest of ``valid_names``.

    Args:
        category: What ``name`` should denote, such as "setting".
    """
    candidates = list(valid_names)
    suggestion = _find_closest_name(str(name), candidates)
    message = f"unknown {category} '{name}'"
    message += "." if suggestion is None else f"; did you mean '{suggestion}'?"
    if suggestion is None or len(candidates) <= _MAX_LISTED_NAMES:
        message += f" Valid: {', '.join(candidates) or 'none'}."
    return message


def _find_closest_name(name: str, candidates: list[str]) -> str | None:
    def get_sort_key(candidate: str) -> tuple[float, bool]:
        similarity = SequenceMatcher(None, candidate, name).ratio()
        return -similarity, candidate[:1] != name[:1]  # ties go to the same first letter

    matches = get_close_matches(name, candidates, cutoff=_MIN_SUGGESTION_SIMILARITY)
    return min(matches, key=get_sort_key, default=None)
