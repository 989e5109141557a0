"""Rules with their evidence, and versioned sets of rules."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property

from ruleshield.logic.formatter import format_clause
from ruleshield.logic.terms import Clause
from ruleshield.rules.language import RuleLanguage


@dataclass(frozen=True)
class Rule:
    """A clause of ``unsafe/1``, with its evidence.

    Attributes:
        failures: Number of the covered steps that ended in a failure.
        tries: Number of observed steps that the clause covers.
        pinned: Whether the user wrote it. Learning never alters, tests or removes such a rule.
        frozen: Whether its examples were discarded, so that induction may not derive it again. It
            remains until a more general rule subsumes it, a test refutes it or the user deletes it.
    """

    clause: Clause
    failures: int = 0
    tries: int = 0
    pinned: bool = False
    frozen: bool = False

    @cached_property
    def text(self) -> str:
        """The clause in Prolog syntax."""
        return format_clause(self.clause)

    @cached_property
    def checksum(self) -> str:
        """The low 24 bits of the CRC-32 of ``text``, in hexadecimal."""
        return f"{zlib.crc32(self.text.encode()) & 0xFFFFFF:06x}"

    @property
    def evidence(self) -> str:
        """Either "pinned" or the counts, such as "2 failures in 3 tries"."""
        if self.pinned:
            return "pinned"
        failure_noun = "failure" if self.failures == 1 else "failures"
        try_noun = "try" if self.tries == 1 else "tries"
        return f"{self.failures} {failure_noun} in {self.tries} {try_noun}"

    @property
    def risk(self) -> float:
        """The failure probability by Laplace's rule of succession; infinite for a pinned rule."""
        return math.inf if self.pinned else (self.failures + 1) / (self.tries + 2)


@dataclass(frozen=True)
class RuleSet:
    """The ``rules`` in one ``language``. ``version`` increases when clauses or language change."""

    language: RuleLanguage
    rules: tuple[Rule, ...] = ()
    version: int = 0

    def with_rules(
        self, rules: tuple[Rule, ...], language: RuleLanguage | None = None
    ) -> "RuleSet":
        """Return a set of ``rules`` in ``language``, by default the current one.

        The version is incremented unless only the evidence or the flags differ.
        """
        language = language or self.language
        has_same_clauses = [rule.text for rule in rules] == [rule.text for rule in self.rules]
        is_equivalent = has_same_clauses and language == self.language
        return RuleSet(language, rules, self.version if is_equivalent else self.version + 1)

    def freeze_rules(self) -> "RuleSet":
        """Return a copy with every rule frozen, for use when the examples are discarded."""
        return replace(self, rules=tuple(replace(rule, frozen=True) for rule in self.rules))
