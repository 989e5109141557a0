"""Read bias.pl, which is an answer set program."""

from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from clingo import Control, Symbol, SymbolType

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.file_io import read_text
from ruleshield.ilp.bias import Bias, Predicate
from ruleshield.ilp.popper.asp import ground_program
from ruleshield.ilp.popper.constraints import (
    AspConstraints,
    get_predicate_name,
    has_clause_constraints,
)
from ruleshield.logic.builtins import RESERVED_PREDICATES
from ruleshield.logic.terms import PredicateKey, format_indicator

MAX_ARITY = 8
MAX_BODY_PREDICATES = 5000
MAX_VARIABLES = 12
MAX_BODY_LENGTH = 50
#: The type of every argument when the file declares no types.
DEFAULT_TYPE = "any"

_DIRECTIONS = "in", "out"
_UNSUPPORTED_FLAGS = {"enable_recursion": "recursion", "enable_pi": "predicate invention"}

# For each predicate, the type or the direction of each argument.
_ArgumentDeclarations: TypeAlias = dict[PredicateKey, tuple[str, ...]]


def read_bias(path: Path) -> Bias:
    """Return the bias in the file at ``path``, including its constraints on clauses."""
    text = read_text(path)
    control = ground_program(text, str(path))
    try:
        bias = _parse_bias(control)
    except RuleshieldError as error:
        raise RuleshieldError(f"{path}: {error}") from None
    if has_clause_constraints(text):
        return replace(bias, constraints=AspConstraints(text, str(path), bias, control))
    return bias


def _parse_bias(control: Control) -> Bias:
    for flag, feature in _UNSUPPORTED_FLAGS.items():
        if _get_atom_arguments(control, flag, 0):
            raise RuleshieldError(f"{feature} is not supported; remove {flag} to learn without it")
    head_key, body_keys = _parse_head_and_body_keys(control)
    types = _parse_argument_declarations(control, "type")
    directions = _parse_argument_declarations(control, "direction")
    bias = Bias(
        head=_build_predicate(head_key, types, directions),
        body=tuple(_build_predicate(key, types, directions) for key in body_keys),
        max_vars=_parse_limit(control, "max_vars", Bias.max_vars, MAX_VARIABLES),
        max_body=_parse_limit(control, "max_body", Bias.max_body, MAX_BODY_LENGTH),
        directed=bool(directions),
        datalog=not _get_atom_arguments(control, "non_datalog", 0),
    )
    if bias.arity > bias.max_vars:
        raise RuleshieldError(
            f"{format_indicator(head_key)} has more arguments than max_vars({bias.max_vars})"
        )
    return bias


def _parse_head_and_body_keys(control: Control) -> tuple[PredicateKey, list[PredicateKey]]:
    head_keys = _parse_predicate_keys(control, "head_pred")
    body_keys = _parse_predicate_keys(control, "body_pred")
    if len(head_keys) != 1:
        raise RuleshieldError(f"expected one head_pred(Name, Arity), but found {len(head_keys)}")
    [head_key] = head_keys
    if head_key in RESERVED_PREDICATES:
        raise RuleshieldError(
            f"{format_indicator(head_key)} is built into Prolog; choose another name"
        )
    if not 1 <= len(body_keys) <= MAX_BODY_PREDICATES:
        raise RuleshieldError(
            f"expected from 1 to {MAX_BODY_PREDICATES:,} body_pred(Name, Arity), "
            f"but found {len(body_keys):,}"
        )
    return head_key, sorted(set(body_keys) - {head_key})


def _get_atom_arguments(control: Control, name: str, arity: int) -> list[list[Symbol]]:
    return [atom.symbol.arguments for atom in control.symbolic_atoms.by_signature(name, arity)]


def _parse_predicate_keys(control: Control, declaration: str) -> list[PredicateKey]:
    return [
        (get_predicate_name(name), _parse_integer(arity, f"the arity of {name}", 0, MAX_ARITY))
        for name, arity in _get_atom_arguments(control, declaration, 2)
    ]


def _parse_limit(control: Control, name: str, default: int, maximum: int) -> int:
    """Return N of the last ``name(N)`` atom, or ``default`` if there is none."""
    declarations = _get_atom_arguments(control, name, 1)
    return _parse_integer(declarations[-1][0], name, 1, maximum) if declarations else default


def _parse_integer(symbol: Symbol, description: str, minimum: int, maximum: int) -> int:
    if symbol.type != SymbolType.Number or not minimum <= symbol.number <= maximum:
        raise RuleshieldError(
            f"{description} must be a number from {minimum} to {maximum}, not {symbol}"
        )
    return symbol.number


def _parse_argument_declarations(control: Control, declaration: str) -> _ArgumentDeclarations:
    declarations = {}
    for name, value in _get_atom_arguments(control, declaration, 2):
        is_tuple = value.type == SymbolType.Function and not value.name
        values = tuple(map(str, value.arguments if is_tuple else [value]))
        declarations[get_predicate_name(name), len(values)] = values
    return declarations


def _build_predicate(
    key: PredicateKey, types: _ArgumentDeclarations, directions: _ArgumentDeclarations
) -> Predicate:
    name, arity = key
    for declaration, declarations in (("type", types), ("direction", directions)):
        if declarations and arity and key not in declarations:
            raise RuleshieldError(
                f"{format_indicator(key)} has no {declaration} for its {arity} arguments; "
                f"declare {declaration}/2 for all predicates or for none"
            )
    inputs = set()
    for position, direction in enumerate(directions.get(key, ())):
        if direction not in _DIRECTIONS:
            raise RuleshieldError(format_unknown_name_error("direction", direction, _DIRECTIONS))
        if direction == "in":
            inputs.add(position)
    return Predicate(name, types.get(key, (DEFAULT_TYPE,) * arity), frozenset(inputs))
