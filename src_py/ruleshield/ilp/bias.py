"""The language bias, which defines the hypothesis space of the learner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from ruleshield.logic.terms import Clause, PredicateKey, Struct, Var

#: An index into ``Bias.body``, and the index of the variable in each argument. The head variables
#: come first; the others are numbered in order of appearance.
Literal: TypeAlias = tuple[int, tuple[int, ...]]
Body: TypeAlias = tuple[Literal, ...]


class Predicate(NamedTuple):
    """The declaration of a predicate.

    Attributes:
        types: The type of each argument. Only arguments of equal type can share a variable.
        inputs: The positions of the arguments that must be bound in a call.
    """

    name: str
    types: tuple[str, ...]
    inputs: frozenset[int] = frozenset()

    @property
    def key(self) -> PredicateKey:
        return self.name, len(self.types)


class ClauseConstraints(Protocol):
    """Additional restrictions on clause bodies."""

    def allows_body(self, body: Body) -> bool:
        """Return whether a clause with exactly this ``body`` is allowed."""

    def allows_extension(self, body: Body) -> bool:
        """Return False only if no allowed clause contains ``body``."""


@dataclass(frozen=True)
class Bias:
    """The set of clauses to search. Clauses have no constants, and no literal repeats a variable.

    Attributes:
        head: The predicate to learn.
        body: The predicates that a clause body may call.
        max_vars: The maximum number of variables in a clause.
        max_body: The maximum number of literals in a clause body.
        directed: Head arguments outside ``head.inputs`` are outputs, which the body must bind.
        datalog: Every head variable must appear in the body.
        constraints: Additional restrictions, if any.
    """

    head: Predicate
    body: tuple[Predicate, ...]
    max_vars: int = 6
    max_body: int = 10
    directed: bool = False
    datalog: bool = True
    constraints: ClauseConstraints | None = None

    @property
    def arity(self) -> int:
        """The arity of the head."""
        return len(self.head.types)

    def get_variable_types(self, body: Body) -> tuple[str, ...]:
        """Return the type of each variable of the clause with ``body``."""
        types = list(self.head.types)
        for predicate_index, args in body:
            for variable, type_name in zip(args, self.body[predicate_index].types, strict=True):
                if variable == len(types):
                    types.append(type_name)
        return tuple(types)

    def iter_generator_indices(self, body: Body) -> Iterator[int]:
        """Yield the indices of the generators in ``body``: literals that introduce a variable."""
        variable_count = self.arity
        for index, (_, args) in enumerate(body):
            if args and max(args) >= variable_count:
                variable_count = max(args) + 1
                yield index

    def order_literals(self, body: Body) -> Body:
        """Reorder ``body`` so that each non-generator runs as soon as its arguments are bound."""
        generators = [body[index] for index in self.iter_generator_indices(body)]
        remaining = sorted(set(body) - set(generators)) + generators
        introduced = set(range(self.arity))
        bound = set(self.head.inputs if self.directed else introduced)

        def is_callable(literal: Literal) -> bool:
            predicate_index, args = literal
            if not introduced.issuperset(args) and literal not in generators:
                return False
            return all(args[position] in bound for position in self.body[predicate_index].inputs)

        ordered = []
        while remaining:
            literal = next(filter(is_callable, remaining))
            remaining.remove(literal)
            ordered.append(literal)
            introduced.update(literal[1])
            bound.update(literal[1])
        return tuple(ordered)

    def build_clause(self, body: Body) -> Clause:
        """Convert ``body`` to a clause with variables A, B, ...; singletons are anonymous."""
        body = self.order_literals(body)
        head_args = tuple(range(self.arity))
        occurrences = [*head_args, *(variable for _, args in body for variable in args)]

        def build_variable(variable: int) -> Var:
            is_singleton = occurrences.count(variable) == 1
            return Var(f"_#{variable}" if is_singleton else chr(ord("A") + variable))

        def build_goal(predicate: Predicate, args: tuple[int, ...]) -> Struct:
            return Struct(predicate.name, tuple(map(build_variable, args)))

        goals = tuple(build_goal(self.body[index], args) for index, args in body)
        return Clause(build_goal(self.head, head_args), goals)
