"""Declare, validate, read and write settings.

Settings are frozen dataclasses, from which command-line options, YAML keys, ROS parameters and the
reference page are derived. A field that is itself a dataclass is a section, and its settings have
dotted keys, such as ``learner.gamma``.
"""

import dataclasses
import io
import logging
import math
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from ruleshield.errors import RuleshieldError, SourceError, format_unknown_name_error
from ruleshield.file_io import read_text, write_text
from ruleshield.migrations import GENERATED_CONFIG_MARKER
from ruleshield.ros_parameters import Section, find_sections, qualify_name, remove_sections

T = TypeVar("T")

FORMAT = 1

#: YAML aliases may add this many characters to a document, plus ten times its length.
MAX_ALIAS_EXPANSION = 200_000

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_MAX_SECTION_DEPTH = 4

logger = logging.getLogger(__name__)


def declare_setting(default: T, help: str, *, low: float = -math.inf, high: float = math.inf) -> T:
    """Declare a field of a settings dataclass.

    Args:
        default: The default value.
        help: The description for ``--help``, ROS parameters and the reference page.
        low, high: Inclusive bounds on a number, or on each number of a tuple.
    """
    return dataclasses.field(default=default, metadata={"help": help, "range": (low, high)})


class Setting(NamedTuple):
    """One field of a settings object, with its dotted ``key`` and its declaration."""

    key: str
    value: Any
    type: Any
    help: str
    range: tuple[float, float]


def iter_settings(settings: Any, prefix: str = "") -> Iterator[Setting]:
    """Yield each field of ``settings`` and of its sections, with ``prefix`` before its key."""
    field_types = typing.get_type_hints(type(settings))
    for field in dataclasses.fields(settings):
        key = prefix + field.name
        value = getattr(settings, field.name)
        if dataclasses.is_dataclass(value):
            yield from iter_settings(value, f"{key}.")
        else:
            yield Setting(key, value, field_types[field.name], **field.metadata)


def flatten_settings(settings: Any) -> dict[str, Any]:
    """Return the values of ``settings`` by dotted key."""
    return {setting.key: setting.value for setting in iter_settings(settings)}


def format_setting_value(value: Any) -> str:
    """Return ``value`` as text that ``apply_overrides`` accepts."""
    if isinstance(value, tuple | list):
        return ",".join(map(format_setting_value, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def apply_overrides(settings: T, overrides: Mapping[str, Any]) -> T:
    """Return a copy of ``settings`` with ``overrides``: text or typed values, by dotted key.

    Raises:
        RuleshieldError: A key is unknown, or a value has the wrong type or is out of range.
    """
    setting_by_key = {setting.key: setting for setting in iter_settings(settings)}
    section_keys = {key.rpartition(".")[0] for key in setting_by_key}
    overrides = {  # YAML parses an empty section as None
        key: value
        for key, value in overrides.items()
        if value is not None or key not in section_keys
    }
    for key in overrides:
        if key not in setting_by_key:
            raise RuleshieldError(_format_unknown_key_error(key, list(setting_by_key)))
    values = {}
    for key, raw_value in overrides.items():
        setting = setting_by_key[key]
        values[key] = _convert_value(setting, setting.type, raw_value)
    return _replace_values(settings, values, "")


def read_config(path: Path, node_names: Sequence[str] = (), namespace: str = "") -> dict[str, Any]:
    """Return the settings in a YAML file: a user's, ROS's or one from ``write_config``.

    In a ROS parameter file, only the sections that match a node apply, and later ones override.

    Args:
        path: The file.
        node_names: The nodes to configure, relative to ``namespace``. By default, any in it.
        namespace: The ROS namespace of those nodes.
    """
    document = read_yaml_document(path)
    values = flatten_mapping(remove_sections(document))
    sections = find_sections(document)
    selected = [section for section in sections if _is_selected(section, node_names, namespace)]
    if sections and not selected:
        nodes = " or ".join(qualify_name(namespace, name) for name in node_names or ["*"])
        patterns = ", ".join(section.pattern for section in sections)
        logger.warning(
            "warning: %s has no section for %s, so none applies; it has %s", path, nodes, patterns
        )
    for pattern, parameters in selected:
        if not isinstance(parameters, dict | None):
            raise RuleshieldError(f"{path}: ros__parameters of {pattern} must be a mapping")
        values |= flatten_mapping(parameters or {})
    if str(values.pop("format", FORMAT)) != str(FORMAT):
        raise RuleshieldError(f"{path} has a format that needs a newer ruleshield")
    return values


def write_config(path: Path, values: Mapping[str, Any]) -> None:
    """Write ``values``, by dotted key, to the YAML file ``path``."""
    document = format_yaml({"format": FORMAT, **values})
    write_text(path, f"{GENERATED_CONFIG_MARKER}\n{document}")


def read_flat_yaml(path: Path) -> dict[str, Any]:
    """Return the values in the YAML file ``path`` by dotted key."""
    return flatten_mapping(read_yaml_document(path))


def read_yaml_document(path: Path) -> dict[Any, Any]:
    """Return the top-level mapping of the YAML file ``path``.

    Raises:
        RuleshieldError: The file is unreadable, empty, malformed or not a mapping.
    """
    from ruamel.yaml import YAMLError  # slow to import, and seldom needed

    if not (text := read_text(path)).strip():
        raise SourceError(str(path), 1, "the file is empty")
    try:
        document = load_yaml(text)
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error)
        if "\N{NO-BREAK SPACE}" in text:
            problem += "; the file has no-break spaces"
        raise SourceError(str(path), mark.line + 1 if mark else 1, problem) from None
    except (KeyError, TypeError, ValueError) as error:  # no line is known, as for date 2027-13-01
        raise RuleshieldError(f"{path} has a value that YAML cannot read: {error}") from None
    if document is not None and not isinstance(document, dict):
        raise SourceError(str(path), 1, "expected lines of the form 'key: value'")
    return document or {}


def load_yaml(text: str) -> Any:
    """Parse the YAML document ``text``, with a bound on the size to which its aliases expand.

    Raises:
        ruamel.yaml.YAMLError: ``text`` is malformed, or an alias is recursive or too large.
    """
    from ruamel.yaml import YAML

    if "&" in text and "*" in text:
        _check_alias_expansion(text)
    return YAML(typ="safe").load(text)


def _check_alias_expansion(text: str) -> None:
    """Measure the expansion from parser events: merge keys expand already during construction."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import MarkedYAMLError

    limit = MAX_ALIAS_EXPANSION + 10 * len(text)
    anchor_sizes: dict[str | None, float] = {}
    open_collections: list[tuple[str | None, float]] = []  # each anchor, and the size before it
    total_size = 0.0
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.AliasEvent):
            total_size += anchor_sizes.get(event.anchor, 0)
            if total_size > limit:
                problem = f"alias *{event.anchor} is recursive or expands past {limit:,} characters"
                raise MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        elif isinstance(event, events.ScalarEvent):
            anchor_sizes[event.anchor] = len(event.value) + 1
            total_size += anchor_sizes[event.anchor]
        elif isinstance(event, events.CollectionStartEvent):
            anchor_sizes[event.anchor] = math.inf  # an alias inside its own anchor is recursive
            open_collections.append((event.anchor, total_size))
            total_size += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, size_before = open_collections.pop()
            # If the name was defined again inside this collection, aliases may refer to either.
            anchor_sizes[anchor] = total_size - size_before


def _is_selected(section: Section, node_names: Sequence[str], namespace: str) -> bool:
    names = node_names or [section.pattern.rpartition("/")[2]]
    return any(section.matches_node(qualify_name(namespace, name)) for name in names)


def flatten_mapping(document: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the values in the nested mappings of ``document`` by dotted key."""
    values: dict[str, Any] = {}
    for key, value in _iter_dotted_items(document, ""):
        if key in values:
            raise RuleshieldError(f"{key} is given twice, once nested and once with dots")
        values[key] = value
    return values


def format_yaml(document: Mapping[str, Any]) -> str:
    """Return ``document`` as YAML, preserving the order of its keys."""
    from ruamel.yaml import YAML

    text = io.StringIO()
    YAML().dump(dict(document), text)
    return text.getvalue()


def _iter_dotted_items(document: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict) and prefix.count(".") < _MAX_SECTION_DEPTH:
            yield from _iter_dotted_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _format_unknown_key_error(key: str, valid_keys: list[str]) -> str:
    """Suggest a setting with the same name in another section, or else the most similar key."""
    name = key.rpartition(".")[2]
    same_name_keys = [valid for valid in valid_keys if valid.rpartition(".")[2] == name]
    if "." not in key:
        same_name_keys = same_name_keys[:1]
    return format_unknown_name_error("setting", key, same_name_keys or valid_keys)


def _replace_values(settings: Any, values: dict[str, Any], prefix: str) -> Any:
    fields = {}
    for field in dataclasses.fields(settings):
        key = prefix + field.name
        current_value = getattr(settings, field.name)
        if dataclasses.is_dataclass(current_value):
            fields[field.name] = _replace_values(current_value, values, f"{key}.")
        else:
            fields[field.name] = values.get(key, current_value)
    return dataclasses.replace(settings, **fields)


def _convert_value(setting: Setting, value_type: Any, raw_value: Any) -> Any:
    """Convert and validate ``raw_value``, the value of ``setting`` or one of its items."""
    if typing.get_origin(value_type) is tuple:
        item_type = typing.get_args(value_type)[0]
        return tuple(_convert_value(setting, item_type, item) for item in _split_items(raw_value))
    if typing.get_origin(value_type) is Literal:
        choices = typing.get_args(value_type)
        if raw_value not in choices:
            raise RuleshieldError(format_unknown_name_error(setting.key, raw_value, choices))
        return raw_value
    try:
        value = _parse_scalar(value_type, raw_value)
    except (KeyError, ValueError, OverflowError):
        expected, actual = _TYPE_DESCRIPTIONS[value_type], _describe_value(raw_value)
        raise RuleshieldError(f"{setting.key} must be {expected}, not {actual}") from None
    low, high = setting.range
    if value_type in (int, float) and not low <= value <= high:
        raise RuleshieldError(f"{setting.key} must be from {low:g} to {high:g}, not {raw_value}")
    return value


def _describe_value(raw_value: Any) -> str:
    if isinstance(raw_value, list):
        return "a list"
    return "empty" if raw_value is None else repr(raw_value)


def _split_items(raw_value: Any) -> list[Any]:
    """Return the items of comma-separated text, or of a list, flattening pairs like ``[x, y]``."""
    if isinstance(raw_value, list | tuple):
        items = []
        for item in raw_value:
            items += item if isinstance(item, list) else [item]
        return items
    text = "" if raw_value is None else str(raw_value)
    stripped_items = (item.strip("[]'\" \n") for item in text.split(","))
    return [item for item in stripped_items if item]


def _parse_scalar(value_type: type, raw_value: Any) -> Any:
    if isinstance(raw_value, list | dict):
        raise ValueError
    text = "" if raw_value is None else str(raw_value)
    if value_type is str:
        return text
    if value_type is bool:
        return _BOOLEANS[text.strip().lower()]
    number = float(text)
    if not math.isfinite(number) or (value_type is int and not number.is_integer()):
        raise ValueError
    if value_type is int and text.isdigit():
        return int(text)  # exact, even above 2**53
    return value_type(number)
