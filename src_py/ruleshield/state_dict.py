"""Strict loading for ``load_state_dict`` methods: a missing or unknown key is an error."""

import copy
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from ruleshield.errors import RuleshieldError


def check_state_keys(
    state: Mapping[str, Any], expected_keys: Collection[str], owner: object
) -> None:
    """Check that ``state`` has exactly ``expected_keys``.

    Args:
        state: The stored state.
        expected_keys: The keys that ``owner.state_dict()`` returns.
        owner: The object that loads ``state``, or its name, for the error message.

    Raises:
        RuleshieldError: A key is missing or unknown.
    """
    problems = [f"missing key {key!r}" for key in expected_keys if key not in state]
    problems += [f"unknown key {key!r}" for key in state if key not in expected_keys]
    if problems:
        name = owner if isinstance(owner, str) else type(owner).__name__
        raise RuleshieldError(f"invalid checkpoint state for {name}: {', '.join(problems)}")


def load_dataclass_state(instance: Any, state: Mapping[str, Any]) -> None:
    """Set each field of the dataclass ``instance`` to a deep copy of its value in ``state``.

    This is the inverse of ``dataclasses.asdict``, for fields that are not dataclasses.

    Raises:
        RuleshieldError: The keys of ``state`` differ from the names of the fields.
    """
    field_names = [field.name for field in dataclasses.fields(instance)]
    check_state_keys(state, field_names, instance)
    for name in field_names:
        setattr(instance, name, copy.deepcopy(state[name]))
