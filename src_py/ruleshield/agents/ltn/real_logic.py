"""Evaluation of formulas in LTNtorch's fuzzy logic, over a batch of scenes."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache

import torch

from ruleshield.agents.ltn.formulas import (
    AND,
    EXISTS,
    FORALL,
    IFF,
    IMPLIES,
    NOT,
    OR,
    TRUTH_THRESHOLD,
    Formula,
)

with warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)  # its docstrings have invalid escape sequences
    import ltn
    from ltn import fuzzy_ops

_SCENE_AXIS = "scene"
_LOG_EPSILON = 1e-8
_REQUIRED_GRADIENT = -0.5  # a required atom has a log-loss gradient of about -1 or less

_NEGATION = ltn.Connective(fuzzy_ops.NotStandard())
_FORALL_MIN = ltn.Quantifier(fuzzy_ops.AggregMin(), "f")
_FORALL_MEAN_ERROR = ltn.Quantifier(fuzzy_ops.AggregPMeanError(p=2), "f")

#: Truth values by predicate, of shape (scenes, cells) or (scenes, cells, cells).
TruthTables = Mapping[str, torch.Tensor]


def compute_satisfaction(axiom: Formula, tables: TruthTables) -> float:
    """Return 1 minus the RMS error of ``axiom`` in ``tables``, over all its instances.

    An instance is a scene with an assignment to the variables of the leading ``forall``.
    """
    instances = _evaluate_instances(axiom, tables)
    variables = [_build_variable(label) for label in instances.free_vars]
    return _FORALL_MEAN_ERROR(variables, instances).value.item()


def compute_log_loss(axiom: Formula, tables: TruthTables) -> torch.Tensor:
    """Return the sum of -log(truth) over the instances of ``axiom`` in ``tables``.

    Unlike a mean, it is sensitive to rare violations.
    """
    return -(_evaluate_instances(axiom, tables).value + _LOG_EPSILON).log().sum()


def evaluate_crisp(axiom: Formula, tables: TruthTables) -> torch.Tensor:
    """Return whether ``axiom`` holds with ``tables`` rounded, as booleans of shape (scenes,)."""
    rounded = {name: table.round() for name, table in tables.items()}
    return _evaluate_formula(axiom, rounded, stable=False).value > TRUTH_THRESHOLD


def find_required_truths(
    name: str, axioms: Sequence[Formula], rounded: TruthTables
) -> torch.Tensor:
    """Return 1 where ``axioms`` require the predicate ``name``, given ``rounded``, else 0."""
    tables = {**rounded, name: rounded[name].clone().requires_grad_()}
    loss = torch.stack([compute_log_loss(axiom, tables) for axiom in axioms]).sum()
    [gradient] = torch.autograd.grad(loss, tables[name])
    return (gradient < _REQUIRED_GRADIENT).float()


def _evaluate_instances(axiom: Formula, tables: TruthTables) -> ltn.LTNObject:
    body = axiom
    while body.name == FORALL:
        (body,) = body.operands
    # The stable connectives map false to 0.0001, which would accumulate over pairs of cells.
    return _evaluate_formula(body, tables, stable=len(body.free_variables) < 2)


@cache
def _get_connectives(stable: bool) -> dict[str, ltn.Connective]:
    conjunction = fuzzy_ops.AndProd(stable)
    implication = fuzzy_ops.ImpliesReichenbach(stable)
    return {
        NOT: _NEGATION,
        AND: ltn.Connective(conjunction),
        OR: ltn.Connective(fuzzy_ops.OrProbSum(stable)),
        IMPLIES: ltn.Connective(implication),
        IFF: ltn.Connective(fuzzy_ops.Equiv(conjunction, implication)),
    }


def _evaluate_formula(formula: Formula, tables: TruthTables, stable: bool) -> ltn.LTNObject:
    """Evaluate ``formula`` with min and max as quantifiers, so that a single cell can decide."""
    name, variables, operands = formula
    if not operands:
        table = tables[name]
        if formula.free_variables != variables:  # a repeated variable, as in p(x, x)
            table = table.diagonal(dim1=1, dim2=2)
        return ltn.LTNObject(table, [_SCENE_AXIS, *map(_format_axis, formula.free_variables)])

    values = [_evaluate_formula(operand, tables, stable) for operand in operands]
    if name not in (FORALL, EXISTS):
        return _get_connectives(stable)[name](*values)
    variable = _build_variable(_format_axis(*variables))
    if name == FORALL:
        return _FORALL_MIN(variable, *values)
    return _NEGATION(_FORALL_MIN(variable, _NEGATION(*values)))


def _format_axis(variable: str) -> str:
    """Return an axis label for ``variable`` that cannot collide with ``_SCENE_AXIS``."""
    return f"?{variable}"


def _build_variable(label: str) -> ltn.Variable:
    """Return a variable without values. A quantifier reads only its label."""
    return ltn.Variable(label, torch.empty(0, 1))
