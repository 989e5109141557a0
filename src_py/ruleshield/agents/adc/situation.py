"""Conversion of situation graphs and their subgraphs to logic (ADC, section 3.2).

A situation is the graph of one time step. An entity is a vertex labelled with its class. An
attribute is a vertex at the target of a ``HAS`` edge. A relation or an action is an edge. Every
concept is a unary predicate of the robot at one time step.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import Any, NamedTuple

from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph, canonicalize_graph
from ruleshield.logic.datalog import FactDatabase, Program
from ruleshield.logic.terms import Clause, Struct, Term, Var

ROBOT = "robot"  # vertex label
HAS = "has"  # edge label
SITUATION_CACHE_SIZE = 4096

_CONCEPT_NAME_PATTERN = re.compile(r"c[0-9]+")


class TrajectoryStep(NamedTuple):
    """A situation and the action that led to it. ``action`` is "" at the start of an episode."""

    action: str
    situation: LabelledGraph


def is_concept_name(label: str) -> bool:
    """Return whether ``label`` has the form of a generated concept name, such as ``c12``."""
    return _CONCEPT_NAME_PATTERN.fullmatch(label) is not None


@lru_cache(maxsize=SITUATION_CACHE_SIZE)
def find_robot_vertex(graph: LabelledGraph) -> int | None:
    """Return the vertex of the robot at the first time step of ``graph``, or None."""
    robot_vertices = [
        vertex
        for vertex, label in enumerate(graph.labels)
        if label == ROBOT or is_concept_name(label)
    ]
    successors = {
        edge.target
        for edge in graph.edges
        if edge.source in robot_vertices and edge.source != edge.target
    }
    return next((vertex for vertex in robot_vertices if vertex not in successors), None)


def graph_to_literals(graph: LabelledGraph, vertex_to_term: Callable[[int], Term]) -> list[Struct]:
    """Return a literal for each entity, attribute and relation in ``graph``.

    ``vertex_to_term`` maps a vertex index to the argument that represents it.
    """
    attribute_owners = {edge.target: edge.source for edge in graph.edges if edge.label == HAS}
    unary_literals = [
        Struct(label, (vertex_to_term(attribute_owners.get(vertex, vertex)),))
        for vertex, label in enumerate(graph.labels)
    ]
    binary_literals = [
        Struct(edge.label, (vertex_to_term(edge.source), vertex_to_term(edge.target)))
        for edge in graph.edges
        if edge.label != HAS
    ]
    return unary_literals + binary_literals


def graph_to_clause(name: str, graph: LabelledGraph) -> Clause:
    """Return a clause for the predicate ``name`` that holds wherever ``graph`` occurs.

    The body is ordered so that each literal shares a variable with an earlier one, if possible.
    """
    head_variable = Var("A")
    remaining = graph_to_literals(graph, int)
    variables: dict[Term | None, Term] = {find_robot_vertex(graph): head_variable}

    def get_sort_key(literal: Struct) -> tuple[bool, int, str]:
        is_disconnected = variables.keys().isdisjoint(literal.args)
        return is_disconnected, len(literal.args), literal.name

    body = []
    while remaining:
        literal = min(remaining, key=get_sort_key)
        remaining.remove(literal)
        for vertex in literal.args:
            variables.setdefault(vertex, Var(_format_variable_name(len(variables))))
        body.append(Struct(literal.name, tuple(variables[vertex] for vertex in literal.args)))
    return Clause(Struct(name, (head_variable,)), tuple(body))


@lru_cache(maxsize=SITUATION_CACHE_SIZE)
def graph_to_facts(graph: LabelledGraph) -> FactDatabase:
    """Return the literals of ``graph`` as facts whose arguments are vertex indices."""
    return FactDatabase(graph_to_literals(graph, int))


def evaluate_concept(program: Program, name: str, facts: FactDatabase, robot_vertex: Any) -> bool:
    """Return whether ``name(robot_vertex)`` follows from ``program`` and ``facts``."""
    solutions = program.solve([Struct(name, (robot_vertex,))], facts)
    return next(solutions, None) is not None


def build_program(clauses: Sequence[Clause]) -> Program:
    """Return a program in which each predicate that ``clauses`` do not define is extensional."""
    called = {goal.key for clause in clauses for goal in clause.body}
    defined = {clause.head.key for clause in clauses}
    return Program(clauses, called - defined)


@lru_cache(maxsize=SITUATION_CACHE_SIZE)
def strip_attributes(situation: LabelledGraph) -> LabelledGraph:
    """Return the canonical form of ``situation`` without its attribute vertices."""
    attributes = {edge.target for edge in situation.edges if edge.label == HAS}
    entities = [vertex for vertex in range(len(situation.labels)) if vertex not in attributes]
    labels = tuple(situation.labels[vertex] for vertex in entities)
    edges = tuple(
        Edge(entities.index(edge.source), entities.index(edge.target), edge.label)
        for edge in situation.edges
        if edge.label != HAS
    )
    return canonicalize_graph(LabelledGraph(labels, edges))[0]


def unpack_graph(packed: Any) -> LabelledGraph:
    """Rebuild a graph from ``packed``, the plain tuples that a checkpoint stores."""
    labels, edges = packed
    return LabelledGraph(labels, tuple(Edge(*edge) for edge in edges))


def _format_variable_name(index: int) -> str:
    """Return the name at ``index`` in the sequence A, ..., Z, A1, ..., Z1, A2, ..."""
    suffix, letter_index = divmod(index, len(ascii_uppercase))
    return ascii_uppercase[letter_index] + str(suffix or "")
