"""Concepts, their evaluation on situations, and their lattice."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from ruleshield.agents.adc.situation import (
    HAS,
    ROBOT,
    build_program,
    evaluate_concept,
    find_robot_vertex,
    graph_to_facts,
    is_concept_name,
    unpack_graph,
)
from ruleshield.agents.adc.subdue.graph import LabelledGraph
from ruleshield.logic.formatter import format_clause
from ruleshield.logic.parser import parse_clauses
from ruleshield.logic.terms import Clause

#: The names of the concepts that hold in a situation (ADC, section 3.3).
AbstractState = tuple[str, ...]


class Concept(NamedTuple):
    """A cluster of similar subgraphs, and its definition.

    Attributes:
        counts: How often each of ``examples`` was mined from new experience.
        temporal: Whether it spans actions, as "pushing this moves it" does, or one time step.
        kept: Whether it is part of the agent's state representation, or only a candidate.
        induced: Whether ``definition`` was induced, or has one clause for each example.
    """

    name: str
    examples: tuple[LabelledGraph, ...]
    counts: tuple[int, ...]
    definition: tuple[Clause, ...]
    temporal: bool
    kept: bool = False
    induced: bool = False

    @property
    def is_singleton(self) -> bool:
        """Whether it was mined only once."""
        return sum(self.counts) == 1

    @property
    def is_root(self) -> bool:
        """Whether it consists of exactly one relation to one entity."""
        edges = self.examples[0].edges
        return not self.temporal and len(edges) == 1 and edges[0].label != HAS

    @property
    def size(self) -> int:
        """The number of vertices and edges in its first example."""
        return self.examples[0].size

    @property
    def dependencies(self) -> list[str]:
        """The concepts that its definition calls. If there are any, it is hierarchical."""
        names = (
            goal.name
            for clause in self.definition
            for goal in clause.body
            if len(goal.args) == 1 and is_concept_name(goal.name)
        )
        return list(dict.fromkeys(names))

    @property
    def text(self) -> str:
        """The definition as Prolog source."""
        return "\n".join(map(format_clause, self.definition))

    @property
    def transition(self) -> tuple[str, str, str] | None:
        """(concept before, action, concept after) if it spans exactly one action, else None."""
        labels, edges = self.examples[0]
        if not self.temporal or len(edges) > 1:
            return None
        return labels[edges[0].source], edges[0].label, labels[edges[0].target]


def pack_concept(concept: Concept) -> tuple[Any, ...]:
    """Return the fields of ``concept`` as a plain tuple, with the definition as text."""
    name, examples, counts, _, *flags = concept
    return (name, examples, counts, concept.text, *flags)


def unpack_concept(packed: Sequence[Any]) -> Concept:
    """Rebuild a concept from ``packed``, a result of ``pack_concept``."""
    name, examples, counts, text, *flags = packed
    definition = tuple(statement.clause for statement in parse_clauses(text, name))
    return Concept(name, tuple(map(unpack_graph, examples)), tuple(counts), definition, *flags)


class ConceptLibrary:
    """An immutable set of concepts that can be evaluated on situations.

    Args:
        concepts: In order of discovery. A definition calls only earlier concepts.
    """

    def __init__(self, concepts: Sequence[Concept] = ()) -> None:
        self.concepts = {concept.name: concept for concept in concepts}
        self.kept = [concept for concept in concepts if concept.kept]
        self._static_concepts = [concept for concept in concepts if not concept.temporal]
        self._match_cache: dict[LabelledGraph, tuple[Concept, ...]] = {}

    @cached_property
    def _matcher(self) -> Callable[[LabelledGraph], list[str]]:
        clauses = (clause for concept in self._static_concepts for clause in concept.definition)
        return _build_matcher(tuple(clauses))

    def find_matching_concepts(self, situation: LabelledGraph) -> tuple[Concept, ...]:
        """Return the non-temporal concepts that hold in ``situation``, including candidates."""
        if situation not in self._match_cache:
            names = self._matcher(situation)
            self._match_cache[situation] = tuple(self.concepts[name] for name in names)
        return self._match_cache[situation]

    def get_state(self, situation: LabelledGraph) -> AbstractState:
        """Return the names of the kept concepts that hold in ``situation``."""
        matches = self.find_matching_concepts(situation)
        return tuple(concept.name for concept in matches if concept.kept)

    def get_root_concepts(self, situation: LabelledGraph) -> tuple[str, ...]:
        """Return the root concepts in the state of ``situation``: the operators' preconditions."""
        matches = self.find_matching_concepts(situation)
        return tuple(concept.name for concept in matches if concept.kept and concept.is_root)

    def get_label(self, situation: LabelledGraph) -> str:
        """Return the name of the largest concept that holds in ``situation``, or ``ROBOT``."""
        matches = self.find_matching_concepts(situation)
        return max(matches, key=lambda concept: concept.size).name if matches else ROBOT

    def get_predictions(self, situation: LabelledGraph, action: str) -> list[Concept]:
        """Return the concepts that predict the result of ``action`` in ``situation``."""
        state = self.get_state(situation)
        return [
            concept
            for concept in self.kept
            if concept.transition
            and concept.transition[0] in state
            and concept.transition[1] == action
        ]

    def build_lattice(self) -> dict[str, list[str]]:
        """Return the direct parents of each kept concept: those that it specializes or calls."""
        ancestors = {concept.name: self._find_ancestors(concept) for concept in self.kept}
        lattice = {}
        for name, candidates in ancestors.items():
            indirect = set()
            if not self.concepts[name].temporal:
                indirect = {ancestor for parent in candidates for ancestor in ancestors[parent]}
            lattice[name] = [parent for parent in candidates if parent not in indirect]
        return lattice

    def count_concepts(self) -> dict[str, int]:
        """Return the counts of the paper's Table 3, and the number of discarded candidates."""
        singleton_count = sum(concept.is_singleton for concept in self.kept)
        return {
            "concepts": len(self.kept),
            "general": len(self.kept) - singleton_count,
            "singletons": singleton_count,
            "hierarchical": sum(bool(concept.dependencies) for concept in self.kept),
            "discarded": len(self.concepts) - len(self.kept),
        }

    def _find_ancestors(self, concept: Concept) -> list[str]:
        if concept.temporal:
            return concept.dependencies
        states = [set(self.get_state(example)) for example in concept.examples]
        common = set.intersection(*states)
        return [
            other.name for other in self.kept if other.name in common and other.size < concept.size
        ]


@lru_cache(maxsize=4)  # most discovery rounds leave the definitions unchanged
def _build_matcher(definitions: tuple[Clause, ...]) -> Callable[[LabelledGraph], list[str]]:
    """Return a memoized function from a situation to the ``definitions`` that hold in it."""
    program = build_program(definitions)
    names = dict.fromkeys(clause.head.name for clause in definitions)

    @cache
    def match_situation(situation: LabelledGraph) -> list[str]:
        facts = graph_to_facts(situation)
        robot_vertex = find_robot_vertex(situation)
        return [name for name in names if evaluate_concept(program, name, facts, robot_vertex)]

    return match_situation
