"""The axiom parser, and the agreement of the fuzzy logic and the solver with classical logic."""

import re
from contextlib import suppress
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.agents.ltn import real_logic
from ruleshield.agents.ltn.conflicts import find_conflicts
from ruleshield.agents.ltn.formulas import Axiom, Formula
from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.ltn.parser import parse_axioms
from ruleshield.agents.ltn.theory import get_theory
from ruleshield.errors import RuleshieldError, SourceError

pytestmark = pytest.mark.slow  # imports torch

GRID = Grid(("circle", "square", "cross"), 5, 5, is_board=True, one_per_cell=True)
ARITIES = {"circle": 1, "cross": 1, "goto": 1, "next_to": 2}
SYMBOLS = {
    "and": "∧",
    "or": "|",
    "implies": "->",
    "iff": "↔",
    "not": "¬",
    "forall": "∀",
    "exists": "∃",
}
QUANTIFIERS = st.sampled_from(["forall", "exists"])
BINARY_CONNECTIVES = st.sampled_from(["and", "or", "implies", "iff"])
ATOMS = [
    Formula(name, variables)
    for name, arity in ARITIES.items()
    for variables in product("xy", repeat=arity)
]


def bind_all_variables(quantifier, formula):
    for variable in formula.free_variables:
        formula = Formula(quantifier, (variable,), (formula,))
    return formula


def bind_first_variable(quantifier, formula):
    if not formula.free_variables:
        return formula
    return Formula(quantifier, formula.free_variables[:1], (formula,))


def build_compound_strategy(operands):
    return (
        st.builds(Formula, BINARY_CONNECTIVES, st.just(()), st.tuples(operands, operands))
        | st.builds(Formula, st.just("not"), st.just(()), st.tuples(operands))
        | st.builds(bind_first_variable, QUANTIFIERS, operands)
    )


OPEN_FORMULAS = st.recursive(st.sampled_from(ATOMS), build_compound_strategy, max_leaves=6)
CLOSED_FORMULAS = st.builds(bind_all_variables, QUANTIFIERS, OPEN_FORMULAS)


def format_formula(formula, symbols):
    name, variables, operands = formula
    if not operands:
        return f"{name}({', '.join(variables)})"
    operator = symbols.get(name, name)
    operand_texts = [f"({format_formula(operand, symbols)})" for operand in operands]
    if len(operands) == 2:
        return f" {operator} ".join(operand_texts)
    binding = f"{variables[0]}:" if variables else ""
    return f"{operator} {binding} {operand_texts[0]}"


def evaluate_classically(formula, tables, cell_count, assignment):
    name, variables, operands = formula
    if not operands:
        return bool(tables[name][tuple(assignment[variable] for variable in variables)])
    if variables:
        assignments = [{**assignment, variables[0]: cell} for cell in range(cell_count)]
        values = [evaluate_classically(operands[0], tables, cell_count, a) for a in assignments]
        return all(values) if name == "forall" else any(values)
    left = evaluate_classically(operands[0], tables, cell_count, assignment)
    right = evaluate_classically(operands[-1], tables, cell_count, assignment)
    return {
        "not": not left,
        "and": left and right,
        "or": left or right,
        "implies": right or not left,
        "iff": left == right,
    }[name]


def parse_formulas(text):
    axioms, _ = parse_axioms(text, "axioms.txt", ARITIES, GRID.cell_count)
    return [axiom.formula for axiom in axioms]


@settings(max_examples=50)
@given(CLOSED_FORMULAS, st.sampled_from([{}, SYMBOLS]))
def test_parser_round_trip(formula, symbols):
    assert parse_formulas(format_formula(formula, symbols)) == [formula]


@given(st.lists(st.sampled_from([*SYMBOLS, *ARITIES, *"(),:xy\n#\0“", "derive", "p"]), max_size=20))
def test_parser_returns_closed_formulas_or_source_error(tokens):
    with suppress(SourceError):
        assert not any(formula.free_variables for formula in parse_formulas(" ".join(tokens)))


def test_parser_uses_standard_precedence():
    implicit = "FORALL x: not goto(x) and cross(x) or goto(x) -> cross(x) -> goto(x) iff goto(x)."
    explicit = "∀x: ((((¬goto(x)) & cross(x)) | goto(x)) → (cross(x) → goto(x))) <=> goto(x) % same"
    assert parse_formulas(implicit) == parse_formulas(explicit)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forall x: circel(x) <-> goto(x)", "did you mean 'circle'"),
        ("forall x: next_to(x) -> goto(x)", "takes 2 arguments, not 1: write next_to(x, y)"),
        ("forall x, y: goto(x, y)", "takes 1 argument, not 2"),
        ("forall x: circle(x) implys goto(x)", "did you mean 'implies'"),
        ("forall x: (circle(x) adn goto(x))", "did you mean 'and'"),
        ("foral x: circle(x)", "did you mean 'forall'"),
        ("forall x: goto(y)", "unknown variable 'y'"),
        ("forall x, y: goto(x)", "'forall y' binds a variable that is never used"),
        ("forall x: (circle(x) -> goto(x)", "or ')', but found the end of the line"),
        ("forall x: circle(x) \N{EN DASH}> goto(x)", "but found '\N{EN DASH}'"),
        ("forall x goto(x)", "expected ':'"),
        ("derive circle(x)", "already a predicate"),
        ("derive goto(x, y)", "becomes a map, so it takes 1 argument"),
        ("derive between(x, y, z)", "1 or 2 arguments"),
        ("forall x: " + "not " * 99 + "goto(x)", "limit of 40"),
        ("forall x: " + "(" * 5000, "limit of 1,500"),
        ("forall a, b, c, d: same(a, b) and same(c, d)", "limit of 100,000"),
        ("__import__('os').system('touch ran')", "unknown predicate '__import__'"),
    ],
    ids=lambda text: text[:40],
)
def test_parser_reports_line(line, message):
    text = f"# comment\nforall x: cross(x) -> avoid(x)\n{line}\n"
    with pytest.raises(SourceError, match=f"^custom.txt:3: .*{re.escape(message)}"):
        get_theory(text, GRID, source="custom.txt")


def test_theory_rejects_empty_file():
    with pytest.raises(SourceError, match="no axiom"):
        get_theory("# comment\n", GRID)


def test_theory_rejects_builtin_map_predicate():
    with pytest.raises(RuleshieldError, match="cross is built in"):
        get_theory("forall x: goto(x)", GRID, ("goto", "cross"))


@settings(max_examples=60)
@given(CLOSED_FORMULAS, st.integers(0, 999))
def test_fuzzy_logic_and_solver_match_classical_logic(formula, seed):
    cell_count = 3
    rng = np.random.default_rng(seed)
    tables = {
        name: rng.integers(2, size=(cell_count,) * arity).astype(np.float32)
        for name, arity in ARITIES.items()
    }
    batch = {name: torch.from_numpy(table[None]) for name, table in tables.items()}
    expected = evaluate_classically(formula, tables, cell_count, {})
    assert real_logic.evaluate_crisp(formula, batch).item() == expected

    del tables["goto"]
    is_satisfiable = any(
        evaluate_classically(formula, {**tables, "goto": np.array(goto)}, cell_count, {})
        for goto in product((0, 1), repeat=cell_count)
    )
    conflicts = list(find_conflicts([Axiom(formula, 1, "")], tables, cell_count))
    assert is_satisfiable == (not conflicts)
