"""The rule language: a vocabulary, and predicate definitions over it."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import chain

from ruleshield.logic.datalog import ClauseError, FactDatabase, Program, group_by_predicate
from ruleshield.logic.parser import parse_clauses
from ruleshield.logic.terms import Clause, PredicateKey, Struct
from ruleshield.rules.type_checker import TypeChecker
from ruleshield.scene.facts import (
    DECLARATIONS,
    SCENE_PREDICATES,
    iter_scene_facts,
    iter_vocabulary_facts,
)
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary


@cache
def read_standard_definitions() -> str:
    """Return the text of the definitions that a new rule file contains."""
    return (files("ruleshield.rules") / "definitions.pl").read_text(encoding="utf-8")


@cache
def _parse_standard_definitions() -> tuple[Clause, ...]:
    statements = parse_clauses(read_standard_definitions(), "definitions.pl")
    return tuple(statement.clause for statement in statements)


class RuleLanguage:
    """The predicates and constants that rules may use. Hashable, and compared by value.

    Args:
        vocabulary: The constants.
        definitions: Clauses of derived predicates, such as ``within/2``; by default the standard.

    Attributes:
        clauses_by_predicate: ``definitions``, grouped by predicate.
        custom_predicates: The predicates that the user has added.
        program: The vocabulary facts and the definitions, as a Datalog program.

    Raises:
        ClauseError: A definition is invalid.
    """

    def __init__(self, vocabulary: Vocabulary, definitions: Iterable[Clause] | None = None) -> None:
        standard_clauses = _parse_standard_definitions()
        self.vocabulary = vocabulary
        self.definitions = standard_clauses if definitions is None else tuple(definitions)
        self.clauses_by_predicate = group_by_predicate(self.definitions)
        standard = group_by_predicate(standard_clauses)
        self.custom_predicates = [key for key in self.clauses_by_predicate if key not in standard]
        self._modified = {
            key for key in standard if self.clauses_by_predicate.get(key) != standard[key]
        }

        declarations = [Clause(fact) for fact in iter_vocabulary_facts(vocabulary)]
        # A declaration with no facts, such as class_is/2 without groups, must still be callable.
        empty_predicates = DECLARATIONS.keys() - {clause.head.key for clause in declarations}
        given = [*SCENE_PREDICATES, *empty_predicates]
        self.program = Program([*declarations, *self.definitions], given)
        self.type_checker = TypeChecker(vocabulary, self.clauses_by_predicate)
        self._check_types(self.definitions)
        self._hash = hash((vocabulary, self.definitions))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleLanguage) and (
            (self.vocabulary, self.definitions) == (other.vocabulary, other.definitions)
        )

    def __hash__(self) -> int:
        return self._hash

    def is_standard(self, *keys: PredicateKey) -> bool:
        """Return whether none of ``keys`` is a standard definition that the user has modified."""
        return self._modified.isdisjoint(keys)

    def check_rules(self, rules: list[Clause]) -> None:
        """Raise ``ClauseError`` unless all ``rules`` are valid in this language."""
        self.program.check_clauses(rules)
        self._check_types(rules)

    def accepts_rule(self, rule: Clause) -> bool:
        """Return whether ``rule`` is valid in this language."""
        try:
            self.check_rules([rule])
        except ClauseError:
            return False
        return True

    def build_facts(self, relations: Relations, extra_facts: Iterable[Struct] = ()) -> FactDatabase:
        """Return ``relations`` and ``extra_facts`` as a database for ``program.solve``."""
        return FactDatabase(chain(iter_scene_facts(relations, self.vocabulary), extra_facts))

    def _check_types(self, clauses: Iterable[Clause]) -> None:
        for clause in clauses:
            for problem in self.type_checker.iter_errors(clause):
                raise ClauseError(clause, problem)
