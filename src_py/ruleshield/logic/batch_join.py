"""Evaluate a conjunction of goals on many examples at once.

The caller supplies the join with one goal, because that depends on how its facts are stored.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Table = TypeVar("Table")


def join_conjunction(
    table: Table, goal_count: int, join_goal: Callable[[int, Table], Iterable[tuple[int, Table]]]
) -> Iterator[Table]:
    """Yield the tables of bindings that satisfy all goals.

    The traversal is depth first, which bounds the number of tables in memory.

    Args:
        table: The initial bindings, with one row per example.
        goal_count: Number of goals in the conjunction.
        join_goal: Maps a goal's index and a table to pairs of the next goal's index and a table.
            To split a table that is too large, it returns the parts with the same index.
    """
    stack = [(0, table)]
    while stack:
        goal_index, table = stack.pop()
        if goal_index == goal_count:
            yield table
        else:
            stack.extend(join_goal(goal_index, table))
