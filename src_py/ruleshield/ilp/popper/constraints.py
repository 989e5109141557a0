"""Check clauses against the constraints in bias.pl, using clingo."""

import math
import re
from collections.abc import Hashable, Iterator
from itertools import permutations

from clingo import Control, Function, Number, Symbol, SymbolType, Tuple_

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.bias import Bias, Body, Literal
from ruleshield.ilp.popper.asp import ground_program, strip_comments_and_strings

MAX_GROUND_LITERALS = 200_000

_LITERAL_PREDICATES = re.compile(r"\b(body_literal|bad_body|body_size|size|singleton)\s*\(")
_VARIABLE_PREDICATES = re.compile(
    r"\b(clause|clause_var|body_var|head_var|var_type|head_literal)\s*\("
)
# Popper's predicates for describing the clause under construction.
_CLAUSE_ENCODING = """
clause(0).
var_member(V, Vs) :- var_pos(V, Vs, _).
head_var(0, V) :- head_literal(0, _, _, Vs), var_member(V, Vs).
clause_var(0, V) :- head_var(0, V).
clause_var(0, V) :- body_var(0, V).
body_var(0, V) :- body_literal(0, _, _, Vs), var_member(V, Vs).
var_type(0, V, T) :- head_literal(0, P, A, Vs), var_pos(V, Vs, I), _type(P, A, I, T).
var_type(0, V, T) :- body_literal(0, P, A, Vs), var_pos(V, Vs, I), _type(P, A, I, T).
{ body_literal(0, P, A, Vs) } :- _well_typed(P, A, Vs).
:- body_literal(0, P, _, Vs), bad_body(P, Vs).
"""
# Aggregates are expensive to ground, so each is added only if its pattern occurs in bias.pl.
_OPTIONAL_ENCODINGS = {
    r"size\s*\(": """body_size(0, N) :- N = 1..{max_body},
        N = #count {{ P, Vs : body_literal(0, P, _, Vs) }}.
        size(N + 1) :- body_size(0, N).""",
    r"singleton\s*\(": """singleton(V) :- var(V), not head_var(0, V),
        1 = #count {{ P, Vs : body_literal(0, P, _, Vs), var_member(V, Vs) }}.""",
}
_MISSING_ATOM = 0  # clingo numbers program literals from 1


def get_predicate_name(symbol: Symbol) -> str:
    """Return the predicate name in ``symbol``, which is a constant or a string."""
    return symbol.string if symbol.type == SymbolType.String else str(symbol)


def has_clause_constraints(text: str) -> bool:
    """Return whether the bias program ``text`` refers to the clause under construction."""
    code = strip_comments_and_strings(text)
    return bool(_LITERAL_PREDICATES.search(code) or _VARIABLE_PREDICATES.search(code))


class AspConstraints:
    """Allows a body if the bias program has an answer set that contains its literals.

    Args:
        text: The bias program.
        source: Its file name, for error messages.
        bias: The declarations parsed from it.
        declarations: The result of grounding ``text`` alone.
    """

    def __init__(self, text: str, source: str, bias: Bias, declarations: Control) -> None:
        arities = (len(predicate.types) for predicate in bias.body)
        if sum(math.perm(bias.max_vars, arity) for arity in arities) > MAX_GROUND_LITERALS:
            raise RuleshieldError(
                f"{source}: with max_vars({bias.max_vars}), constraints exceed the limit of "
                f"{MAX_GROUND_LITERALS:,} literals; lower max_vars"
            )
        self._bias = bias
        self._name_symbols = {
            get_predicate_name(atom.symbol.arguments[0]): atom.symbol.arguments[0]
            for declaration in ("head_pred", "body_pred")
            for atom in declarations.symbolic_atoms.by_signature(declaration, 2)
        }
        code = strip_comments_and_strings(text)
        self._depends_on_literals = bool(_LITERAL_PREDICATES.search(code))
        optional_rules = [
            rules.format(max_body=bias.max_body)
            for pattern, rules in _OPTIONAL_ENCODINGS.items()
            if re.search(pattern, code)
        ]
        encoding = "\n".join([_CLAUSE_ENCODING, *optional_rules, *self._iter_bias_facts()])
        self._control = ground_program(text, source, encoding)
        atoms = self._control.symbolic_atoms.by_signature("body_literal", 4)
        self._atom_ids = {atom.symbol: atom.literal for atom in atoms}
        self._result_cache: dict[Hashable, bool] = {}

    def allows_body(self, body: Body) -> bool:
        return self._is_satisfiable(body, is_exact=True)

    def allows_extension(self, body: Body) -> bool:
        return self._is_satisfiable(body, is_exact=False)

    def _is_satisfiable(self, body: Body, is_exact: bool) -> bool:
        """Solve with the literals of ``body`` true and, if ``is_exact``, all others false."""
        variables = (variable for _, args in body for variable in args)
        relevant = frozenset(body if self._depends_on_literals else variables)
        cache_key = is_exact, relevant, self._bias.get_variable_types(body)
        if cache_key not in self._result_cache:
            self._result_cache[cache_key] = self._solve_with_assumptions(body, is_exact)
        return self._result_cache[cache_key]

    def _solve_with_assumptions(self, body: Body, is_exact: bool) -> bool:
        symbols = map(self._build_literal_symbol, body)
        true_atoms = {self._atom_ids.get(symbol, _MISSING_ATOM) for symbol in symbols}
        if _MISSING_ATOM in true_atoms:
            return False
        assumptions = list(true_atoms)
        if is_exact:
            assumptions += [-atom for atom in self._atom_ids.values() if atom not in true_atoms]
        return bool(self._control.solve(assumptions=[*assumptions]).satisfiable)

    def _build_literal_symbol(self, literal: Literal) -> Symbol:
        predicate_index, args = literal
        name = self._name_symbols[self._bias.body[predicate_index].name]
        variables = Tuple_([Number(variable) for variable in args])
        return Function("body_literal", [Number(0), name, Number(len(args)), variables])

    def _iter_bias_facts(self) -> Iterator[str]:
        """Yield the facts that ``_CLAUSE_ENCODING`` needs: variable tuples, types and literals."""
        bias = self._bias
        head = bias.head
        predicates = head, *bias.body
        yield f"var(0..{bias.max_vars - 1})."
        head_args = tuple(range(bias.arity))
        yield f"head_literal(0, {self._name_symbols[head.name]}, {bias.arity}, {head_args})."

        for arity in {len(predicate.types) for predicate in predicates}:
            for args in permutations(range(bias.max_vars), arity):
                yield f"vars({arity}, {args})."
                for position, variable in enumerate(args):
                    yield f"var_pos({variable}, {args}, {position})."

        for predicate in predicates:
            arity = len(predicate.types)
            signature = f"{self._name_symbols[predicate.name]}, {arity}"
            for position, type_name in enumerate(predicate.types):
                yield f"_type({signature}, {position}, {type_name})."
            if predicate == head:
                continue
            for args in permutations(range(bias.max_vars), arity):
                matches_head_types = all(
                    variable >= bias.arity or head.types[variable] == type_name
                    for variable, type_name in zip(args, predicate.types, strict=True)
                )
                if matches_head_types:
                    yield f"_well_typed({signature}, {args})."
