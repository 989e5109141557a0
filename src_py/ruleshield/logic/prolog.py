"""Run SWI-Prolog through pyswip. Loaded text is executed. Not thread-safe."""

from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.formatter import format_term
from ruleshield.logic.parser import parse_clauses
from ruleshield.logic.terms import String, Struct, Term

_module_ids = count()


class PrologError(RuleshieldError):
    """An exception that a Prolog goal raised."""


class PrologModule:
    """A new, empty Prolog module. As a context manager, it unloads its clauses on exit."""

    def __init__(self) -> None:
        self.name = f"ruleshield_{next(_module_ids)}"
        self._source_ids: list[str] = []

    def __enter__(self) -> "PrologModule":
        return self

    def __exit__(self, *_: object) -> None:
        for source_id in self._source_ids:
            _call_bridge("unload_source", self.name, source_id)

    def consult(self, text: str, source: str = "text") -> None:
        """Load ``text``, resolving the files that it loads relative to the path ``source``.

        Raises:
            SourceError: SWI-Prolog reported an error while loading.
        """
        source_id = f"{Path(source).absolute()}#{self.name}_{len(self._source_ids)}"
        self._source_ids.append(source_id)
        reply = _call_bridge("load_source", self.name, source_id, String(text))
        if reply.name == "load_error":
            line, message = reply.args
            raise SourceError(source, line, message.text.strip())

    def query(self, goal: str) -> list[dict[str, Any]]:
        """Return all solutions of ``goal`` by variable name, omitting names that start with ``_``.

        Raises:
            PrologError: ``goal`` raised an exception.
        """
        [solutions] = _call_bridge("run_query", self.name, String(goal)).args
        return [dict(binding.args for binding in solution.args) for solution in solutions.args]


def query_program(text: str, goal: str) -> list[dict[str, Any]]:
    """Load ``text`` into a temporary module, and return every solution of ``goal``."""
    with PrologModule() as module:
        module.consult(text)
        return module.query(goal)


@cache
def _start_engine() -> Any:
    try:
        from pyswip import Prolog
    except Exception as error:  # pyswip's exception classes cannot be imported if it fails
        raise RuleshieldError(f"this needs SWI-Prolog, which failed to start: {error}") from None
    bridge_path = format_term(str(Path(__file__).with_name("bridge.pl")))
    list(Prolog.query(f"use_module({bridge_path})"))
    return Prolog


def _call_bridge(predicate: str, *args: Term) -> Any:
    """Call a ``predicate`` of bridge.pl, and return the term that it puts in its last argument."""
    goal = format_term(Struct(predicate, args))
    [solution] = _start_engine().query(f"ruleshield_bridge:handle_request({goal}, Reply)")
    reply_text = solution["Reply"].decode()
    reply: Any = parse_clauses(reply_text, "SWI-Prolog's reply")[0].clause.head
    if reply.name == "raised":
        raise PrologError(reply.args[0].text.strip())
    return reply
