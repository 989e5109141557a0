"""Deserialization of messages, with fallback between candidate definitions of their type."""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import (
    Stores,
    TypesysError,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)
from rosbags.typesys.store import Typestore

from ruleshield.bags.storage.base import TopicMetadata
from ruleshield.bags.storage.message_definitions import (
    DEFINITION_SEPARATOR,
    DISTROS,
    MessageDefinitions,
    UndefinedTypeError,
    get_standard_typestore,
)
from ruleshield.errors import RuleshieldError

_DECODE_ERRORS = (SerdeError, AssertionError, IndexError, ValueError, struct.error)
_MAX_ERROR_DETAIL_LENGTH = 160


class Decoder:
    """Decodes the messages of ``topic`` with the first definition that matches their data.

    The order is: the user's ``definitions``, the bag's definition, the standard types.

    Raises:
        RuleshieldError: The encoding is unsupported, or the type has no definition.
    """

    def __init__(self, topic: TopicMetadata, definitions: MessageDefinitions) -> None:
        if topic.encoding not in ("cdr", "ros1"):
            raise RuleshieldError(f"its encoding must be 'cdr' or 'ros1', got {topic.encoding!r}")
        self.topic = topic
        self.decode_error_count = 0
        self._untried_typestores = _iter_typestores(topic, definitions)
        self._deserializers: list[Callable[[bytes, str], Any]] = []
        self._add_next_deserializer()

    def __call__(self, data: bytes) -> Any:
        """Return the message in ``data``, or count an error and return None."""
        for deserialize in self._deserializers:  # the list grows after each failure
            try:
                return deserialize(data, self.topic.type)
            except _DECODE_ERRORS:
                with suppress(RuleshieldError):
                    self._add_next_deserializer()
        self.decode_error_count += 1
        return None

    def _add_next_deserializer(self) -> None:
        if store := next(self._untried_typestores, None):
            is_cdr = self.topic.encoding == "cdr"
            self._deserializers.append(store.deserialize_cdr if is_cdr else store.deserialize_ros1)


def attach_definition(
    topic: TopicMetadata, sample_data: bytes, definitions: MessageDefinitions
) -> TopicMetadata:
    """Return ``topic`` with a definition, if it has none and a matching one is available.

    Args:
        topic: The topic as the bag declares it.
        sample_data: A serialized message that the definition must decode; empty to accept any.
        definitions: The user's and the workspace's definitions.
    """
    if topic.definition or topic.encoding != "cdr":
        return topic
    with suppress(RuleshieldError):
        for store in _iter_typestores(topic, definitions):
            with suppress(*_DECODE_ERRORS):
                if sample_data:
                    store.deserialize_cdr(sample_data, topic.type)
                text = store.generate_msgdef(topic.type, ros_version=2)[0]
                return topic._replace(definition_encoding="ros2msg", definition=text)
    return topic


def _iter_typestores(topic: TopicMetadata, definitions: MessageDefinitions) -> Iterator[Typestore]:
    """Yield the typestores that define ``topic.type``, by priority. Raise if there is none."""
    type_name = topic.type
    is_defined = False
    undefined_error: RuleshieldError = UndefinedTypeError(type_name)
    if definitions.has_user_definition(type_name):
        yield _build_typestore(type_name, "ros2msg", definitions.get_definition_text(type_name))
        is_defined = True
    if topic.definition:
        try:
            yield _build_typestore(type_name, topic.definition_encoding, topic.definition)
            is_defined = True
        except RuleshieldError as error:
            undefined_error = RuleshieldError(f"{error}; pass a valid one with --msg-path")
    for store in map(get_standard_typestore, DISTROS):
        if type_name in store.fielddefs:
            yield store
            is_defined = True
    if not is_defined:
        try:
            workspace_definition = definitions.get_definition_text(type_name)
        except UndefinedTypeError:
            raise undefined_error from None
        yield _build_typestore(type_name, "ros2msg", workspace_definition)


@lru_cache(maxsize=64)
def _build_typestore(type_name: str, definition_encoding: str, definition: str) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    try:
        if definition_encoding.endswith("idl"):
            types = _parse_idl(definition)
        else:
            types = get_types_from_msg(definition, type_name)
        store.register({key: value for key, value in types.items() if key not in store.fielddefs})
        store.get_msgdef(type_name)  # raises if a nested type is missing
    except (TypesysError, AssertionError, KeyError, RecursionError, SyntaxError) as error:
        detail = " ".join(str(error).split())[:_MAX_ERROR_DETAIL_LENGTH]
        raise RuleshieldError(f"the definition of {type_name} cannot be read ({detail})") from None
    return store


def _parse_idl(definition: str) -> dict[str, Any]:
    sections = definition.split(f"{DEFINITION_SEPARATOR}\nIDL: ")
    sources = [section.partition("\n")[2] for section in sections[1:]] or sections
    return {key: value for source in sources for key, value in get_types_from_idl(source).items()}
