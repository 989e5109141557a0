"""Type inference for an untyped bias: arguments with disjoint values cannot share a variable."""

from dataclasses import replace

import numpy as np

from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias


def infer_argument_types(bias: Bias, background: Background, examples: np.ndarray) -> Bias:
    """Return ``bias`` with one type for each connected component of arguments that share values.

    The types exclude only clauses that cover no example, provided that no facts or examples are
    added later.

    Args:
        background: The facts of the body predicates.
        examples: Symbol ids of the head arguments, with shape ``(arity, example_count)``.
    """
    columns = list(examples)
    for predicate in bias.body:
        columns.extend(background.get_facts(predicate.key))

    type_ids = np.arange(len(columns))
    last_column_of_symbol = np.full(len(background.symbols), -1)
    for column_index, column in enumerate(columns):
        earlier_columns = last_column_of_symbol[column]
        overlapping_types = type_ids[earlier_columns[earlier_columns >= 0]]
        type_ids[np.isin(type_ids, overlapping_types)] = column_index
        last_column_of_symbol[column] = column_index

    type_names = map(str, type_ids.tolist())
    head, *body = (
        predicate._replace(types=tuple(next(type_names) for _ in predicate.types))
        for predicate in (bias.head, *bias.body)
    )
    return replace(bias, head=head, body=tuple(body))
