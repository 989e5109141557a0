"""Read a bag's decoded messages by topic name."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from ruleshield.bags.storage.bag import Bag
from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.decoding import Decoder
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.errors import RuleshieldError


class MessageReader:
    """Decodes the messages of a bag, and skips those that match no definition.

    Args:
        bag: The bag to read.
        definitions: Definitions that add to or override those in ``bag``.
        add_warning: Called with a description of each topic's skipped messages.
    """

    def __init__(
        self, bag: Bag, definitions: MessageDefinitions, add_warning: Callable[[str], None]
    ) -> None:
        self.bag = bag
        self.add_warning = add_warning
        self._definitions = definitions

    def get_decode_error(self, topic_name: str) -> str:
        """Return why ``topic_name`` cannot be decoded, or "" if it can."""
        try:
            self._create_decoders([topic_name])
        except RuleshieldError as error:
            return f"cannot read {topic_name}: {error}"
        return ""

    def count_messages(self, topic_name: str) -> int:
        """Return the message count of ``topic_name``, which is 0 if the bag has no such topic."""
        return sum(count for topic, count in self.bag.counts.items() if topic.name == topic_name)

    def read_messages(self, topic_names: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Yield the receive time (ns), topic name and message, for all of ``topic_names``."""
        decoders = self._create_decoders(topic_names)
        for receive_time, _, topic, data in self.bag.read_messages(decoders):
            if (message := decoders[topic](data)) is not None:
                yield receive_time, topic.name, message
        for topic, decoder in decoders.items():
            if decoder.decode_error_count:
                self.add_warning(
                    f"{decoder.decode_error_count:,} of the {self.bag.counts[topic]:,} messages of "
                    f"{topic.name} do not match the definition of {topic.type}, and are skipped; "
                    "pass the definition that they were recorded with as --msg-path"
                )

    def _create_decoders(self, topic_names: Collection[str]) -> dict[TopicMetadata, Decoder]:
        topics = [topic for topic in +self.bag.counts if topic.name in topic_names]
        return {topic: Decoder(topic, self._definitions) for topic in topics}
