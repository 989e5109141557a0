"""An inverted index from actions, object attributes and state bins to bitsets of examples."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from ruleshield.scene.relations import ObjectAttributes, Relations

# Setting a bit copies the whole integer. Buffering keeps the cost of an append nearly constant.
_BUFFER_SIZE = 1024


class ExampleIndex:
    """An append-only list of examples. Bit ``i`` of a bitset stands for example ``i``.

    Attributes:
        distinct_objects: The attributes of every object seen, as an ordered set.
    """

    def __init__(self) -> None:
        self.example_count = 0
        self.distinct_objects: dict[ObjectAttributes, None] = {}
        self._bitsets: dict[Hashable, int] = defaultdict(int)
        self._buffered_bitsets: dict[Hashable, int] = defaultdict(int)
        self._flushed_count = 0

    @property
    def all_examples(self) -> int:
        """The bitset of all examples."""
        return (1 << self.example_count) - 1

    def add_example(self, relations: Relations, action: int) -> None:
        """Append an example keyed by ``action``, its objects and its (variable, bin) pairs."""
        self.distinct_objects.update(dict.fromkeys(relations.objects))
        self.add_entry((action, *enumerate(relations.own), *relations.objects))

    def add_entry(self, keys: Iterable[Hashable]) -> None:
        """Append an example with arbitrary ``keys``."""
        bit = 1 << (self.example_count - self._flushed_count)
        buffered_bitsets = self._buffered_bitsets
        for key in keys:
            buffered_bitsets[key] |= bit
        self.example_count += 1
        if self.example_count - self._flushed_count >= _BUFFER_SIZE:
            self._flush_buffer()

    def find_examples(self, keys: Iterable[Hashable]) -> int:
        """Return the bitset of the examples that have any of ``keys``."""
        if self._buffered_bitsets:
            self._flush_buffer()
        examples = 0
        for key in keys:
            examples |= self._bitsets.get(key, 0)
        return examples

    def _flush_buffer(self) -> None:
        for key, bitset in self._buffered_bitsets.items():
            self._bitsets[key] |= bitset << self._flushed_count
        self._buffered_bitsets.clear()
        self._flushed_count = self.example_count
