"""The bottom clause of an example: the most specific clause that covers it (Muggleton, 1995)."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product

import numpy as np

from ruleshield.ilp.background import Background, QueryError
from ruleshield.ilp.bias import Bias, Body, Literal, Predicate

#: The maximum number of answers used from one call; Progol's "recall".
MAX_ANSWERS_PER_CALL = 8
MAX_LITERALS = 300


class BottomClause:
    """Saturates an example: a breadth-first expansion of its terms, as in Progol.

    Each distinct pair of a type and a term becomes one variable.

    Args:
        bias: The predicates to call, and the limit on the depth.
        background: The facts to expand over.
        example: The symbol id of each head argument.
    """

    def __init__(self, bias: Bias, background: Background, example: list[int]) -> None:
        self._bias = bias
        self._background = background
        self._typed_terms = list(zip(bias.head.types, example, strict=True))  # by variable
        input_variables = bias.head.inputs if bias.directed else range(bias.arity)
        # A path is the sequence of literals that connects a bound variable or literal to the head.
        self._variable_paths: dict[int, Body] = dict.fromkeys(sorted(input_variables), ())
        self._literal_paths: dict[Literal, Body] = {}
        for _ in range(bias.max_vars - bias.arity + 1):
            for literal in self._iter_layer(list(self._variable_paths)):
                if len(self._literal_paths) == MAX_LITERALS:
                    return
                self._add_literal(literal)

    @property
    def body(self) -> Body:
        return tuple(self._literal_paths)

    def get_initial_bodies(self) -> list[Body]:
        """Return the bodies to start a search from: each path within the bias, less its end."""
        bias = self._bias
        paths = map(self._renumber_variables, self._literal_paths.values())
        prefixes = (
            path[:-1]
            for path in paths
            if len(bias.get_variable_types(path)) <= bias.max_vars
            and 1 < len(path) <= bias.max_body
        )
        return list(dict.fromkeys(prefixes))

    def _iter_layer(self, bound_variables: list[int]) -> Iterator[Literal]:
        """Yield the true literals that can be called with ``bound_variables`` as inputs."""
        for predicate_index, predicate in enumerate(self._bias.body):
            if predicate.key not in self._background:
                continue
            if self._bias.directed or not predicate.types:
                call_patterns = [tuple(sorted(predicate.inputs))]
            else:
                call_patterns = [(position,) for position in range(len(predicate.types))]
            for bound_positions in call_patterns:
                with suppress(QueryError):
                    for answer in self._find_answers(predicate, bound_positions, bound_variables):
                        typed_terms = zip(predicate.types, answer, strict=True)
                        yield predicate_index, tuple(map(self._get_variable, typed_terms))

    def _find_answers(
        self, predicate: Predicate, bound_positions: tuple[int, ...], bound_variables: list[int]
    ) -> list[list[int]]:
        """Call ``predicate`` on each type-correct combination of ``bound_variables``."""
        typed_terms = [self._typed_terms[variable] for variable in bound_variables]
        terms_by_position = (
            [term for type_name, term in typed_terms if type_name == predicate.types[position]]
            for position in bound_positions
        )
        calls = list(islice(product(*terms_by_position), MAX_LITERALS))
        if not calls:
            return []
        inputs = np.array(calls, np.int32).T
        relation = self._background.get_relation(predicate.key, bound_positions, list(inputs))
        counts, starts = relation.find_matches(list(inputs), len(calls))
        counts = np.minimum(counts, MAX_ANSWERS_PER_CALL)
        call_indices, outputs = relation.expand_matches(counts, starts)

        positions = range(len(predicate.types))
        free_positions = [position for position in positions if position not in bound_positions]
        argument_order = np.argsort([*bound_positions, *free_positions])
        answers = np.concatenate([inputs[:, call_indices], outputs])
        return answers[argument_order].T.tolist()

    def _get_variable(self, typed_term: tuple[str, int]) -> int:
        """Return the variable of a term. If the head repeats the term, prefer a bound variable."""
        if typed_term not in self._typed_terms:
            self._typed_terms.append(typed_term)
        for variable in self._variable_paths:
            if self._typed_terms[variable] == typed_term:
                return variable
        return self._typed_terms.index(typed_term)

    def _add_literal(self, literal: Literal) -> None:
        predicate_index, args = literal
        repeats_variable = len(set(args)) < len(args)
        if literal in self._literal_paths or repeats_variable:
            return
        input_positions = self._bias.body[predicate_index].inputs
        prerequisites: dict[Literal, None] = {}
        for position, variable in enumerate(args):
            if variable >= self._bias.arity or position in input_positions:
                prerequisites.update(dict.fromkeys(self._variable_paths.get(variable, ())))
        path = (*prerequisites, literal)
        self._literal_paths[literal] = path
        for variable in args:
            self._variable_paths.setdefault(variable, path)

    def _renumber_variables(self, body: Body) -> Body:
        """Number the non-head variables of ``body`` in order of appearance."""
        mapping = {variable: variable for variable in range(self._bias.arity)}
        return tuple(
            (index, tuple(mapping.setdefault(variable, len(mapping)) for variable in args))
            for index, args in body
        )
