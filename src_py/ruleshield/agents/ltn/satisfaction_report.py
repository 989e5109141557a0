"""The satisfaction of the axioms by the learned predicates, and the diagnosis of violations."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch

from ruleshield.agents.ltn import real_logic
from ruleshield.agents.ltn.conflicts import find_conflicts
from ruleshield.agents.ltn.formulas import AVOID, DERIVE, GOTO, Axiom
from ruleshield.agents.ltn.real_logic import TruthTables

_MAX_SCENES_PER_AXIOM = 4  # in which to search for a contradiction


class Contradiction(NamedTuple):
    """Axioms that are jointly unsatisfiable in a scene.

    Attributes:
        has_overlap: Whether that scene has a cell with several objects.
    """

    axioms: list[Axiom]
    has_overlap: bool

    def __str__(self) -> str:
        *first_lines, last_line = (str(axiom.line) for axiom in self.axioms)
        if not first_lines:
            return f"line {last_line} is false in some scenes, whatever is derived"
        condition = " where objects share a cell" if self.has_overlap else ""
        return f"lines {', '.join(first_lines)} and {last_line} contradict each other{condition}"


class SatisfactionReport(NamedTuple):
    """The evaluation of the axioms on held-out scenes.

    Attributes:
        satisfaction: A value from 0 to 1 for each axiom.
        violated_axioms: The axioms that are false in some scene.
        overgeneral_predicates: The derived predicates that hold where no axiom requires it.
        unused_predicates: The map predicates, other than ``goto`` and ``avoid``, in no axiom.
    """

    satisfaction: dict[Axiom, float]
    violated_axioms: list[Axiom]
    contradictions: list[Contradiction]
    overgeneral_predicates: list[str]
    unused_predicates: list[str]

    def format_lines(self) -> list[str]:
        """Return the lines of ``format_table``, then a warning for each problem."""
        warnings = [f"warning: {problem}" for problem in self.format_problems()]
        return self.format_table() + warnings

    def format_table(self) -> list[str]:
        """Return a line for each axiom, with its satisfaction and its text."""
        return [f"{value:.3f}  {axiom.text}" for axiom, value in self.satisfaction.items()]

    def format_problems(self) -> list[str]:
        """Describe the contradictions or, if there are none, the other problems."""
        if self.contradictions:
            return [str(contradiction) for contradiction in self.contradictions]
        hint = f"define a subformula with '{DERIVE}'"
        violated = [
            f"line {axiom.line} is not met in every scene; {hint}" for axiom in self.violated_axioms
        ]
        overgeneral = [
            f"{name} holds in more cells than the axioms require; {hint}"
            for name in self.overgeneral_predicates
        ]
        unused = [f"no axiom uses {name}, so its map is empty" for name in self.unused_predicates]
        return (violated or overgeneral) + unused


def evaluate_axioms(
    axioms: Sequence[Axiom],
    tables: TruthTables,
    derived_predicates: Collection[str],
    map_predicates: Sequence[str],
) -> SatisfactionReport:
    """Evaluate ``axioms`` on the scenes in ``tables``.

    Args:
        axioms: The axioms to evaluate.
        tables: The truth values of all predicates.
        derived_predicates: The predicates in ``tables`` that were learned.
        map_predicates: The predicates that the policy receives as maps.
    """
    violations = find_violated_axioms(axioms, tables)
    facts = {name: table for name, table in tables.items() if name not in derived_predicates}
    return SatisfactionReport(
        satisfaction={
            axiom: real_logic.compute_satisfaction(axiom.formula, tables) for axiom in axioms
        },
        violated_axioms=list(violations),
        contradictions=_find_contradictions(axioms, violations, facts),
        overgeneral_predicates=[
            name for name in derived_predicates if _is_overgeneral(name, axioms, tables)
        ],
        unused_predicates=[
            name for name in map_predicates if name not in (GOTO, AVOID, *derived_predicates)
        ],
    )


def find_violated_axioms(axioms: Sequence[Axiom], tables: TruthTables) -> dict[Axiom, list[int]]:
    """Map each of ``axioms`` that is violated to the indices of those scenes in ``tables``."""
    violations = {}
    for axiom in axioms:
        is_violated = ~real_logic.evaluate_crisp(axiom.formula, tables)
        if is_violated.any():
            violations[axiom] = is_violated.nonzero()[:, 0].tolist()
    return violations


def _find_contradictions(
    axioms: Sequence[Axiom], violations: Mapping[Axiom, list[int]], facts: TruthTables
) -> list[Contradiction]:
    """Search the scenes in ``violations``, first those without overlapping objects."""
    type_tables = [table for table in facts.values() if table.ndim == 2]
    object_counts = torch.stack(type_tables).sum(0)  # shape (scenes, cells)
    cell_count = object_counts.shape[1]
    overlap_by_scene = (object_counts > 1).any(1).tolist()

    contradictions: list[Contradiction] = []
    unexplained = list(axioms)
    for has_overlap in (False, True):
        for axiom, scenes in violations.items():
            selected_scenes = [scene for scene in scenes if overlap_by_scene[scene] == has_overlap]
            for scene in selected_scenes[:_MAX_SCENES_PER_AXIOM]:
                if axiom not in unexplained:
                    break
                scene_facts = {name: table[scene].numpy() for name, table in facts.items()}
                for core in list(find_conflicts(unexplained, scene_facts, cell_count)):
                    contradictions.append(Contradiction(core, has_overlap))
                    unexplained = [other for other in unexplained if other not in core]
    return sorted(contradictions, key=lambda contradiction: contradiction.axioms[0].line)


def _is_overgeneral(name: str, axioms: Sequence[Axiom], tables: TruthTables) -> bool:
    """Return whether, in some scene, a strict subset of the predicate satisfies its axioms.

    The subset is the least fixed point of adding the required atoms that were also learned.
    """
    formulas = [axiom.formula for axiom in axioms if name in axiom.predicates]
    rounded = {predicate: table.round() for predicate, table in tables.items()}
    learned = rounded[name]
    minimal = rounded[name] = torch.zeros_like(learned)
    while True:
        required = real_logic.find_required_truths(name, formulas, rounded) * learned
        missing = required > minimal
        if not missing.any():
            break
        minimal += missing  # in place, so ``rounded`` is updated too
    is_strict_subset = (minimal < learned).flatten(1).any(1)
    is_satisfied = [real_logic.evaluate_crisp(formula, rounded) for formula in formulas]
    return bool(torch.stack([is_strict_subset, *is_satisfied]).all(0).any())
