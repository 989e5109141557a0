"""The syntax tree of first-order formulas."""

from collections.abc import Iterator
from typing import NamedTuple

GOTO, AVOID = "goto", "avoid"
CONNECTIVES = NOT, AND, OR, IMPLIES, IFF = "not", "and", "or", "implies", "iff"
QUANTIFIERS = FORALL, EXISTS = "forall", "exists"
DERIVE = "derive"
KEYWORDS = (*CONNECTIVES, *QUANTIFIERS, DERIVE)

#: A fuzzy truth value above this counts as true.
TRUTH_THRESHOLD = 0.5


class Formula(NamedTuple):
    """An atom, a connective or a quantifier.

    Attributes:
        name: The predicate, connective or quantifier.
        variables: The arguments of an atom, or the one variable that a quantifier binds.
        operands: The operands of a connective, or the one body of a quantifier.
    """

    name: str
    variables: tuple[str, ...] = ()
    operands: tuple["Formula", ...] = ()

    @property
    def free_variables(self) -> tuple[str, ...]:
        """The unbound variables, in order of first occurrence."""
        if not self.operands:
            return tuple(dict.fromkeys(self.variables))
        inner = (variable for operand in self.operands for variable in operand.free_variables)
        return tuple(dict.fromkeys(name for name in inner if name not in self.variables))

    @property
    def width(self) -> int:
        """The maximum number of free variables in any subformula."""
        return max(len(subformula.free_variables) for subformula in self.iter_subformulas())

    def iter_subformulas(self) -> Iterator["Formula"]:
        """Yield this formula and all its descendants, in pre-order."""
        yield self
        for operand in self.operands:
            yield from operand.iter_subformulas()


class Axiom(NamedTuple):
    """A closed formula, with its line number and source text."""

    formula: Formula
    line: int
    text: str

    @property
    def predicates(self) -> list[str]:
        """The predicate of each atom, including repetitions."""
        return [node.name for node in self.formula.iter_subformulas() if not node.operands]
