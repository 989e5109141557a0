"""Induction of a concept's definition, for which the paper uses Progol (ADC, section 3.2)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ruleshield.agents.adc.concept import Concept
from ruleshield.agents.adc.situation import (
    ROBOT,
    build_program,
    evaluate_concept,
    find_robot_vertex,
    graph_to_clause,
    graph_to_literals,
)
from ruleshield.agents.adc.subdue.graph import LabelledGraph
from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias, Predicate
from ruleshield.ilp.learner import Learner
from ruleshield.logic.datalog import FactDatabase
from ruleshield.logic.terms import Clause, Struct

CANDIDATE_BUDGET = 20_000  # candidate clauses per definition
MAX_OTHER_GROUP_NEGATIVES = 40

_ARGUMENT_TYPE = "vertex"


class GroundExample(NamedTuple):
    """An example graph as ground literals whose arguments are vertex indices."""

    robot_vertex: int | None
    literals: tuple[Struct, ...]


def induce_definition(
    group: Concept, other_groups: Sequence[Concept], background_concepts: Sequence[Concept]
) -> Concept:
    """Return ``group`` with the shortest consistent definition that the ILP engine finds.

    If it finds none, the definition has one clause for each example.

    Args:
        group: The concept to define. Its examples are the positive examples.
        other_groups: Concepts whose examples are negative, unless they contain a positive one.
        background_concepts: Concepts that the definition may call, with their dependencies.
    """
    example_clauses = [graph_to_clause(group.name, example) for example in group.examples]
    positives = [_graph_to_example(graph) for graph in group.examples]
    other_examples = [
        _graph_to_example(graph) for other in other_groups for graph in other.examples
    ]
    candidates = [negative for positive in positives for negative in generate_negatives(positive)]
    candidates += other_examples[-MAX_OTHER_GROUP_NEGATIVES:]

    program = build_program(example_clauses)
    negatives = []
    for candidate in dict.fromkeys(candidates):
        facts = FactDatabase(candidate.literals)
        if not evaluate_concept(program, group.name, facts, candidate.robot_vertex):
            negatives.append(candidate)

    clauses = _learn_clauses(
        group.name,
        _add_concept_literals(positives, background_concepts),
        _add_concept_literals(negatives, background_concepts),
    )
    return group._replace(definition=clauses or tuple(example_clauses), induced=bool(clauses))


def generate_negatives(positive: GroundExample) -> Iterator[GroundExample]:
    """Yield ``positive`` without relations, without objects, and without each single literal.

    The paper drops only relations one at a time. Objects are dropped too, because a definition
    could otherwise omit all but one of them.
    """
    robot_vertex, literals = positive
    robot_literals = tuple(literal for literal in literals if literal.name == ROBOT)
    objects = tuple(literal for literal in literals if len(literal.args) == 1)
    relations = tuple(literal for literal in literals if len(literal.args) == 2)
    yield GroundExample(robot_vertex, objects)
    yield GroundExample(robot_vertex, robot_literals + relations)
    for dropped in literals:
        if dropped not in robot_literals:
            remaining = tuple(literal for literal in literals if literal != dropped)
            yield GroundExample(robot_vertex, remaining)


def _graph_to_example(graph: LabelledGraph) -> GroundExample:
    return GroundExample(find_robot_vertex(graph), tuple(graph_to_literals(graph, int)))


def _add_concept_literals(
    examples: list[GroundExample], concepts: Sequence[Concept]
) -> list[GroundExample]:
    """Return ``examples``, each with a literal for each of ``concepts`` that holds in it."""
    program = build_program([clause for concept in concepts for clause in concept.definition])
    extended = []
    for robot_vertex, literals in examples:
        facts = FactDatabase(literals)
        concept_literals = [
            Struct(concept.name, (robot_vertex or 0,))
            for concept in concepts
            if evaluate_concept(program, concept.name, facts, robot_vertex)
        ]
        extended.append(GroundExample(robot_vertex, (*literals, *concept_literals)))
    return extended


def _learn_clauses(
    name: str, positives: list[GroundExample], negatives: list[GroundExample]
) -> tuple[Clause, ...]:
    """Return clauses for ``name`` that cover all ``positives`` and no ``negatives``, or ()."""
    facts, goals = [], []
    for index, example in enumerate(positives + negatives):
        # The index in each constant keeps the vertices of different examples distinct.
        for literal in example.literals:
            constants = tuple(f"v{index}_{vertex}" for vertex in literal.args)
            facts.append(Struct(literal.name, constants))
        goals.append(Struct(name, (f"v{index}_{example.robot_vertex}",)))

    learner = Learner(_build_bias(name, positives), Background(facts), seeded=True)
    learner.add(goals[: len(positives)], goals[len(positives) :])
    result = learner.learn(candidates=CANDIDATE_BUDGET)
    return () if result.false_negatives else result.clauses


def _build_bias(name: str, positives: list[GroundExample]) -> Bias:
    """Return a bias that admits clauses as large as the largest of ``positives``."""
    keys = sorted({literal.key for example in positives for literal in example.literals})
    vertex_counts = [
        len({vertex for literal in example.literals for vertex in literal.args})
        for example in positives
    ]
    return Bias(
        head=Predicate(name, (_ARGUMENT_TYPE,)),
        body=tuple(Predicate(label, (_ARGUMENT_TYPE,) * arity) for label, arity in keys),
        max_vars=max(vertex_counts),
        max_body=max(len(example.literals) for example in positives),
    )
