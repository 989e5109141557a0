"""Reading, validation and evaluation of a background knowledge file."""

import os
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from ruleshield.agents.adc.situation import HAS, ROBOT, is_concept_name
from ruleshield.errors import RuleshieldError, SourceError, format_unknown_name_error
from ruleshield.file_io import read_text
from ruleshield.logic.builtins import RESERVED_PREDICATES
from ruleshield.logic.datalog import ClauseError, FactDatabase, Program
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.parser import Statement, parse_clauses
from ruleshield.logic.prolog import PrologModule
from ruleshield.logic.terms import Struct, Var, format_indicator
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.type_checker import TypeChecker
from ruleshield.scene.vocabulary import Vocabulary

#: The built-in files. A checkpoint stores their text and loads only if it is unchanged, so an edit
#: to one, even to a comment, needs a migration.
BUILTIN_KNOWLEDGE = ("nearby", "mobility")
SHIFT_PREDICATE = "shift"
#: If this environment variable is 1, SWI-Prolog executes the file. It is not a setting, because a
#: run directory stores the settings, and opening one must never execute code.
PROLOG_ENVIRONMENT_VARIABLE = "RULESHIELD_PROLOG"

_ENTITY, _RELATION, _ATTRIBUTE = ("entity", 2), ("relation", 3), ("attribute", 2)
_QUERY_KEYS = _ENTITY, _RELATION, _ATTRIBUTE
_QUERY_GOALS = [Struct(name, tuple(map(Var, "XYZ"[:arity]))) for name, arity in _QUERY_KEYS]
_EXPORTED_PREDICATES = ("state", "plan", "do_action")

_Rows = list[tuple[Any, ...]]
#: Maps the facts of a scene to the solutions of ``entity``, ``relation`` and ``attribute``.
KnowledgeSolver = Callable[[list[Struct]], list[_Rows]]


def read_knowledge(source: str) -> str:
    """Return the text of ``source``, which is the name of a built-in file or a path."""
    if source in BUILTIN_KNOWLEDGE:
        return (files("ruleshield.agents.adc") / f"{source}.pl").read_text(encoding="utf-8")
    path = Path(source)
    if not path.suffix and not path.exists():
        raise RuleshieldError(format_unknown_name_error("knowledge", source, BUILTIN_KNOWLEDGE))
    return read_text(path)


def build_solver(text: str, source: str, vocabulary: Vocabulary) -> KnowledgeSolver:
    """Load ``text`` as Datalog or, if ``RULESHIELD_PROLOG=1``, into SWI-Prolog.

    Args:
        text: The clauses of the knowledge file.
        source: The file name for error messages.
        vocabulary: Defines the scene predicates that the clauses can call.
    """
    if os.environ.get(PROLOG_ENVIRONMENT_VARIABLE) == "1":
        return _build_prolog_solver(text, source, vocabulary)
    return _build_datalog_solver(text, source, vocabulary)


def find_name_conflict(name: str, arity: int, vocabulary: Vocabulary) -> str:
    """Return an error message if ``name/arity`` is reserved or is an action, and otherwise "".

    Graph labels become predicates of ``concepts.pl``, as do the actions of ``vocabulary``.
    """
    is_generated = name in (ROBOT, HAS, *_EXPORTED_PREDICATES)
    is_concept = arity == 1 and is_concept_name(name)
    is_action = arity == 2 and name in vocabulary.actions
    if is_generated or is_concept or is_action or (name, arity) in RESERVED_PREDICATES:
        return f"the name {format_indicator((name, arity))} is reserved; rename that label"
    return ""


def _build_datalog_solver(text: str, source: str, vocabulary: Vocabulary) -> KnowledgeSolver:
    statements = parse_clauses(text, source)
    standard = RuleLanguage(vocabulary).program
    clauses = [*standard.clauses, *(statement.clause for statement in statements)]
    try:
        program = Program(clauses, _get_extensional_keys(standard))
    except ClauseError as error:
        lines = (statement.line for statement in statements if statement.clause == error.clause)
        message = error.problem if error.problem.endswith((".", "?")) else f"{error.problem}."
        hint = f"To execute the file as full Prolog, set {PROLOG_ENVIRONMENT_VARIABLE}=1"
        raise SourceError(source, next(lines, 1), f"{message} {hint}") from None
    _check_clauses(statements, source, vocabulary, TypeChecker(vocabulary, standard.definitions))
    _check_required_predicates(statements, source)

    def solve_goal(goal: Struct, database: FactDatabase) -> _Rows:
        solutions = program.solve([goal], database) if goal.key in program.definitions else ()
        return [tuple(solution[arg] for arg in goal.args) for solution in solutions]  # type: ignore[index]

    def solve_queries(facts: list[Struct]) -> list[_Rows]:
        database = FactDatabase(facts)
        return [solve_goal(goal, database) for goal in _QUERY_GOALS]

    return solve_queries


def _check_clauses(
    statements: list[Statement], source: str, vocabulary: Vocabulary, type_checker: TypeChecker
) -> None:
    """Raise ``SourceError`` for the first reserved label or type error."""
    for statement in statements:
        head = statement.clause.head
        if head.key in _QUERY_KEYS and isinstance(label := head.args[1], str):
            label_arity = len(head.args) - 1
            if conflict := find_name_conflict(label, label_arity, vocabulary):
                raise SourceError(source, statement.line, conflict)
        for message in type_checker.iter_errors(statement.clause):
            raise SourceError(source, statement.line, message)


def _check_required_predicates(statements: list[Statement], source: str) -> None:
    defined = {statement.clause.head.key for statement in statements}
    for name, arity in (_ENTITY, _RELATION):
        if (name, arity) not in defined:
            # A clause with the same name and another arity is the probable cause.
            lines = (other.line for other in statements if other.clause.head.name == name)
            message = f"the file must define {format_indicator((name, arity))}"
            raise SourceError(source, next(lines, 1), message)


def _build_prolog_solver(text: str, source: str, vocabulary: Vocabulary) -> KnowledgeSolver:
    module = PrologModule()
    standard = RuleLanguage(vocabulary).program
    extensional_keys = _get_extensional_keys(standard)
    indicators = ", ".join(map(format_indicator, (*extensional_keys, _ATTRIBUTE)))
    prelude = "\n".join([f":- dynamic {indicators}.", *map(format_clause, standard.clauses)])
    try:
        module.consult(prelude)
    except RuleshieldError as error:
        raise RuleshieldError(
            f"{error}. Install it, or unset {PROLOG_ENVIRONMENT_VARIABLE}"
        ) from None
    module.consult(text, source)
    heads = [Struct(name, (Var("_"),) * arity) for name, arity in extensional_keys]
    retractions = [f"retractall({format_term(head)})" for head in heads]

    def solve_goal(goal: Struct) -> _Rows:
        return [tuple(solution.values()) for solution in module.query(format_term(goal))]

    def solve_queries(facts: list[Struct]) -> list[_Rows]:
        assertions = [f"assertz({format_term(fact)})" for fact in facts]
        module.query(", ".join(retractions + assertions))
        return [solve_goal(goal) for goal in _QUERY_GOALS]

    return solve_queries


def _get_extensional_keys(standard: Program) -> list[tuple[str, int]]:
    """Return the (name, arity) of the predicates whose facts come from the scene."""
    return sorted({*standard.given_predicates, (SHIFT_PREDICATE, 2)})
