"""Examples for multiple-instance learning, where a failure is attributed to several steps."""

from collections.abc import Iterable
from typing import TypeAlias

from ruleshield.rule_learning.example_index import ExampleIndex
from ruleshield.scene.relations import Relations

#: The index key of the sentinel entry that follows each bag.
SENTINEL_KEY = "end"

#: The relations and the action of each step to which one failure is attributed.
PositiveBag: TypeAlias = list[tuple[Relations, int]]


class PositiveBags:
    """Groups consecutive positive steps into bags, one for each failure.

    Attributes:
        safe_steps: The steps to which no failure is attributed.
        positive_steps: The steps of all bags, with a sentinel entry after each bag. A set of bags
            is represented by the bitset of their sentinels.
    """

    def __init__(self) -> None:
        self.safe_steps = ExampleIndex()
        self.positive_steps = ExampleIndex()
        self.bags: list[PositiveBag] = []
        self._has_open_bag = False

    def add_step(self, relations: Relations, action: int, is_positive: bool) -> None:
        """Append a step. If ``is_positive``, it joins the open bag; otherwise it closes it."""
        if not is_positive:
            self.close_bag()
            self.safe_steps.add_example(relations, action)
            return
        if not self._has_open_bag:
            self.bags.append([])
            self._has_open_bag = True
        self.bags[-1].append((relations, action))
        self.positive_steps.add_example(relations, action)

    def close_bag(self) -> None:
        """End the open bag, if there is one."""
        if self._has_open_bag:
            self._has_open_bag = False
            self.positive_steps.add_entry([SENTINEL_KEY])

    def to_sentinel_bitset(self, mask: Iterable[bool]) -> int:
        """Return the bitset of the bags selected by ``mask``, which has one value per bag."""
        sentinels = 0
        sentinel_index = -1
        for bag, is_selected in zip(self.bags, mask, strict=True):
            sentinel_index += len(bag) + 1
            sentinels |= is_selected << sentinel_index
        return sentinels
