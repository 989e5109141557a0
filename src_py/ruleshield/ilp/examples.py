"""Labelled examples of the target predicate."""

from collections.abc import Sequence

import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.ilp.background import SymbolTable
from ruleshield.logic.formatter import format_term
from ruleshield.logic.row_index import RowIndex
from ruleshield.logic.terms import PredicateKey, Struct, format_indicator


class ExampleSet:
    """Positive and negative examples of predicate ``key``, encoded with ``symbols``.

    Attributes:
        values: Symbol ids of the arguments, with shape ``(arity, example_count)``.
        labels: True for each positive example, with shape ``(example_count,)``.
    """

    def __init__(self, key: PredicateKey, symbols: SymbolTable) -> None:
        self.key = key
        self.values = np.empty((key[1], 0), np.int32)
        self.labels = np.empty(0, bool)
        self._symbols = symbols

    def add_goals(self, positives: Sequence[Struct], negatives: Sequence[Struct]) -> None:
        """Append ``positives`` and ``negatives``, which must be ground goals of the predicate."""
        goals = [*positives, *negatives]
        for goal in goals:
            if goal.key != self.key:
                raise RuleshieldError(
                    f"{format_term(goal)} is not an example of {format_indicator(self.key)}"
                )
        values = self._symbols.encode_goals(goals, arity=self.key[1])
        self.add_encoded(values, np.arange(len(goals)) < len(positives))

    def add_encoded(self, values: np.ndarray, labels: np.ndarray) -> None:
        """Append examples in the format of the ``values`` and ``labels`` attributes."""
        self.values = np.concatenate([self.values, values], axis=1)
        self.labels = np.concatenate([self.labels, labels])

    def format_example(self, index: int) -> str:
        """Return the example at ``index`` as the text of a Prolog goal."""
        name = format_term(self.key[0])
        args = ", ".join(self._symbols.decode(self.values[:, index].tolist()))
        return f"{name}({args})" if args else name

    def find_contradictions(self) -> list[str]:
        """Return the text of each example that is both positive and negative."""
        row_index = RowIndex(list(self.values), len(self.labels))
        has_negative = np.zeros(row_index.size, bool)
        has_negative[row_index.ranks[~self.labels]] = True
        contradicted = np.flatnonzero(self.labels & has_negative[row_index.ranks])
        return list(dict.fromkeys(map(self.format_example, contradicted.tolist())))
