"""Exact coverage of one clause on any number of examples, in bounded memory."""

from typing import TypeAlias

import numpy as np

from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias, Body
from ruleshield.ilp.binding_tables import match_literal
from ruleshield.logic.batch_join import join_conjunction

#: A batch of bindings is split in two if a join would produce more rows.
MAX_BATCH_ROWS = 200_000

# The example index of each binding, and the values with shape (variable_count, row_count).
_Batch: TypeAlias = tuple[np.ndarray, np.ndarray]


def compute_coverage(
    body: Body, bias: Bias, background: Background, examples: np.ndarray
) -> np.ndarray:
    """Test which examples the clause ``bias.build_clause(body)`` proves from ``background``.

    Args:
        examples: Symbol ids of the head arguments, with shape ``(arity, example_count)``.

    Returns:
        A boolean mask with shape ``(example_count,)``.

    Raises:
        QueryError: If a computed predicate cannot be evaluated.
    """
    body = bias.order_literals(body)
    is_covered = np.zeros(examples.shape[1], bool)

    def join_literal(index: int, batch: _Batch) -> list[tuple[int, _Batch]]:
        example_indices, columns = batch
        is_unproved = ~is_covered[example_indices]
        example_indices = example_indices[is_unproved]
        columns = columns[:, is_unproved]
        if not len(example_indices):
            return []

        predicate_index, args = body[index]
        key = bias.body[predicate_index].key
        relation, counts, starts = match_literal(background, key, args, columns)
        new_variables = {variable for variable in args if variable >= len(columns)}
        if not any(new_variables.intersection(later_args) for _, later_args in body[index + 1 :]):
            counts = np.minimum(counts, 1)  # no later literal reads them, so one match suffices
        if len(example_indices) > 1 and counts.sum() > MAX_BATCH_ROWS:
            return [(index, (example_indices[half::2], columns[:, half::2])) for half in (0, 1)]

        source_rows, new_columns = relation.expand_matches(counts, starts)
        columns = np.concatenate([columns[:, source_rows], new_columns])
        return [(index + 1, (example_indices[source_rows], columns))]

    initial_batch: _Batch = np.arange(len(is_covered)), examples
    for proved_indices, _ in join_conjunction(initial_batch, len(body), join_literal):
        is_covered[proved_indices] = True
    return is_covered
