"""Prolog terms. Atoms are ``str`` and numbers are ``int`` or ``float``."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, Union

PredicateKey: TypeAlias = tuple[str, int]
Term: TypeAlias = Union[str, int, float, "Var", "Struct", "String"]

LIST = "[]"
CONS = "[|]"


class Var(NamedTuple):
    """A variable. The parser names a clause's anonymous variables ``_#0``, ``_#1`` and so on."""

    name: str

    @property
    def is_anonymous(self) -> bool:
        return self.name == "_" or self.name.startswith("_#")


@dataclass(frozen=True)
class String:
    """Text in double quotes, which SWI-Prolog distinguishes from atoms."""

    text: str


class Struct(NamedTuple):
    """A goal or a compound term. The list ``[a, b]`` is ``Struct(LIST, ("a", "b"))``.

    As in Prolog, and unlike in Python, ``p(1)`` and ``p(1.0)`` differ.
    """

    name: str
    args: tuple[Term, ...]

    @property
    def key(self) -> PredicateKey:
        return self.name, len(self.args)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Struct)
            and self.key == other.key
            and all(map(is_identical, self.args, other.args))
        )

    def __ne__(self, other: object) -> bool:
        return not self == other


# Several times faster than a Python method. A NaN hashes by identity, so the lexer always
# returns the same object, math.nan.
Struct.__hash__ = tuple.__hash__  # type: ignore[method-assign]


class Clause(NamedTuple):
    """``head :- body``. A fact has an empty body, and a directive has the head ``DIRECTIVE``."""

    head: Struct
    body: tuple[Struct, ...] = ()


DIRECTIVE = Struct(":-", ())


def make_term_key(term: Term) -> Hashable:
    """Return a key for ``term`` under which 1 != 1.0, 0.0 != -0.0 and NaN == NaN."""
    return term.hex().encode() if isinstance(term, float) else term


def is_identical(left: Term, right: Term) -> bool:
    """Return whether Prolog's ``left == right`` holds."""
    if isinstance(left, float) or isinstance(right, float):
        return make_term_key(left) == make_term_key(right)
    return left == right


def iter_variables(term: Term | Clause) -> Iterator[Var]:
    """Yield every occurrence of a variable in ``term``, from left to right."""
    if isinstance(term, Var):
        yield term
    elif isinstance(term, Struct | Clause):
        subterms = term.args if isinstance(term, Struct) else (term.head, *term.body)
        for subterm in subterms:
            yield from iter_variables(subterm)


def apply_bindings(goal: Struct, bindings: Mapping[Any, Term]) -> Struct:
    """Return ``goal`` with each variable or constant that is a key of ``bindings`` replaced."""
    args = (
        apply_bindings(arg, bindings) if isinstance(arg, Struct) else bindings.get(arg, arg)
        for arg in goal.args
    )
    return Struct(goal.name, tuple(args))


def substitute_variable(goal: Struct, old: Term, new: Term) -> Struct:
    """Return ``goal`` with each occurrence of the variable ``old`` replaced by ``new``."""
    return apply_bindings(goal, {old: new})


def iter_conjuncts(term: Term) -> Iterator[Term]:
    """Yield the conjuncts of ``term``: ``a``, ``b`` and ``c`` for ``a, b, c``."""
    while isinstance(term, Struct) and term.key == (",", 2):
        yield from iter_conjuncts(term.args[0])
        term = term.args[1]
    yield term


def format_indicator(key: PredicateKey) -> str:
    """Return ``key`` as a Prolog predicate indicator, such as ``near/2``."""
    return f"{key[0]}/{key[1]}"
