"""Minimal unsatisfiable subsets of the axioms in one scene, computed with clingo."""

from collections.abc import Iterator, Mapping, Sequence

import clingo
import numpy as np

from ruleshield.agents.ltn.formulas import (
    AND,
    EXISTS,
    FORALL,
    IFF,
    IMPLIES,
    NOT,
    OR,
    Axiom,
    Formula,
)

_MAX_SOLVER_CONFLICTS = 20_000  # at this limit, a set of axioms counts as satisfiable

#: The ASP rule bodies of each operator. {0} and {1} are its operands, {bound} its variable.
_BODY_TEMPLATES = {
    NOT: ["not {0}"],
    AND: ["{0}, {1}"],
    OR: ["{0}", "{1}"],
    IMPLIES: ["not {0}", "{1}"],
    IFF: ["{0}, {1}", "not {0}, not {1}"],
    FORALL: ["{0} : cell({bound})"],
    EXISTS: ["{0}"],
}


def find_conflicts(
    axioms: Sequence[Axiom], facts: Mapping[str, np.ndarray], cell_count: int
) -> Iterator[list[Axiom]]:
    """Yield disjoint minimal subsets of ``axioms`` that no derived predicates can satisfy.

    Args:
        axioms: Axioms with distinct line numbers.
        facts: The truth values of each non-derived predicate, of shape (cells,) or (cells, cells).
        cell_count: The size of the domain of a variable.
    """
    program = "\n".join([f"cell(0..{cell_count - 1}).", *_iter_asp_rules(axioms, facts)])
    control = clingo.Control(["--warn=none", f"--solve-limit={_MAX_SOLVER_CONFLICTS}"])
    control.add("base", [], program)
    control.ground([("base", [])])

    def is_unsatisfiable(subset: list[Axiom]) -> bool:
        selectors = [clingo.Function("on", [clingo.Number(axiom.line)]) for axiom in subset]
        return bool(control.solve([(selector, True) for selector in selectors]).unsatisfiable)

    remaining = list(axioms)
    while is_unsatisfiable(remaining):
        core = remaining
        for axiom in remaining:
            reduced_core = [other for other in core if other != axiom]
            if is_unsatisfiable(reduced_core):
                core = reduced_core
        yield core
        remaining = [axiom for axiom in remaining if axiom not in core]


def _iter_asp_rules(axioms: Sequence[Axiom], facts: Mapping[str, np.ndarray]) -> Iterator[str]:
    """Yield a program with a predicate per subformula, and a selector ``on(line)`` per axiom.

    User-supplied names are replaced by indices, so they cannot inject code into the program.
    """
    formulas = dict.fromkeys(node for axiom in axioms for node in axiom.formula.iter_subformulas())
    names = dict.fromkeys(name for node in formulas for name in (node.name, *node.variables))
    indices = {key: index for index, key in enumerate([*formulas, *names])}

    def format_atom(key: Formula | str, variables: Sequence[str]) -> str:
        arguments = ",".join(f"V{indices[variable]}" for variable in variables)
        return f"p{indices[key]}({arguments})"

    for name in names:
        if name in facts:
            for cells in np.argwhere(facts[name]).tolist():
                yield f"p{indices[name]}({','.join(map(str, cells))})."

    for formula in formulas:
        name, variables, operands = formula
        head = format_atom(formula, formula.free_variables)
        domain_atoms = [f"cell(V{indices[variable]})" for variable in formula.free_variables]
        if operands:
            atoms = [format_atom(operand, operand.free_variables) for operand in operands]
            bound = f"V{indices[variables[0]]}" if variables else ""
            bodies = [template.format(*atoms, bound=bound) for template in _BODY_TEMPLATES[name]]
        else:
            bodies = [format_atom(name, variables)]
            if name not in facts:  # the solver chooses where a derived predicate holds
                yield f"{{ {bodies[0]} }} :- {', '.join(domain_atoms)}."
        for body in bodies:
            yield f"{head} :- {', '.join([*domain_atoms, body])}."

    for axiom in axioms:
        yield f"{{ on({axiom.line}) }}. :- on({axiom.line}), not {format_atom(axiom.formula, ())}."
