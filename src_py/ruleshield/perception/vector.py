"""Treat each number in an observation as a binned state variable, so rules need no detector."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleshield.errors import RuleshieldError
from ruleshield.scene.objects import Scene
from ruleshield.scene.vocabulary import BinEdges

MAX_STATE_VARIABLES = 64
BIN_NAMES = ("lowest", "very_low", "low", "middle", "high", "very_high", "highest")

# An integer variable gets one bin per value, up to these counts.
_MAX_DISCRETE_SPACE_BINS = 1000
_MAX_OTHER_SPACE_BINS = 32

_OUTLIER_FRACTION = 0.01  # of the samples on each side, ignored when bins are fitted
_MAX_FINITE_RANGE = 1e9  # wider bounds are treated as unbounded


class _VariableSpec(NamedTuple):
    name: str
    low: float
    high: float
    max_integer_bins: int


def detect_state_variables(space: spaces.Space, observation: Any) -> Scene:
    """Return a scene with no objects, whose ego state is ``observation``, a member of ``space``."""
    return Scene((), own=tuple(_extract_values(space, observation)))


def get_state_variable_names(space: spaces.Space) -> list[str]:
    """Name each number in ``space`` after its key or its index, as in ``speed`` or ``obs_2``."""
    return [variable.name for variable in _iter_variable_specs(space, "")]


def fit_bin_edges(space: spaces.Space, observations: Sequence[Any]) -> list[BinEdges]:
    """Return the bins of each state variable of ``space``.

    An integer variable with few values gets one bin per value. Any other gets the equal-width
    bins ``BIN_NAMES``, over the range of its values in ``observations``.
    """
    samples = np.array([_extract_values(space, observation) for observation in observations], float)
    return [
        _fit_variable_bins(variable, values[np.isfinite(values)])
        for values, variable in zip(samples.T, _iter_variable_specs(space, ""), strict=True)
    ]


def _fit_variable_bins(variable: _VariableSpec, values: np.ndarray) -> BinEdges:
    _, low, high, max_integer_bins = variable
    if high - low < max_integer_bins and low.is_integer() and (values % 1 == 0).all():
        return tuple((f"v{value}", float(value)) for value in range(int(low), int(high) + 1))
    start = end = 0.0
    if len(values):
        start, end = np.quantile(values, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
    if start == end:  # the samples are constant
        is_bounded = 0 < high - low < _MAX_FINITE_RANGE
        start, end = (low, high) if is_bounded else (start - 1, end + 1)
    bin_width = (end - start) / len(BIN_NAMES)
    decimals = 1 - int(np.floor(np.log10(bin_width)))  # two significant digits of the width
    return tuple(
        (name, round(float(start + bin_width * bin_number), decimals))
        for bin_number, name in enumerate(BIN_NAMES, 1)
    )


def _extract_values(space: spaces.Space, observation: Any) -> list[float]:
    """Flatten ``observation``, keeping each ``Discrete`` value as one number and not one-hot."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        if getattr(observation, "size", 1) != 1 or not start <= observation < start + int(space.n):
            raise RuleshieldError(
                f"the domain observes {space}, but the environment returned {observation!r}. Check "
                "that it is the domain's environment, and that no wrapper changes its observations"
            )
        return [int(observation)]
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [
            value
            for key, subspace in _iter_subspaces(space)
            for value in _extract_values(subspace, observation[key])
        ]
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        observation = spaces.flatten(space, observation)  # such as Text and OneOf
    return np.ravel(observation).tolist()


def _iter_variable_specs(space: spaces.Space, prefix: str) -> Iterator[_VariableSpec]:
    """Yield the variables of ``space``, in the order of ``_extract_values``."""
    name = prefix or "obs"
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in _iter_subspaces(space):
            is_top_level_key = isinstance(key, str) and not prefix
            yield from _iter_variable_specs(subspace, key if is_top_level_key else f"{name}_{key}")
    elif isinstance(space, spaces.Discrete):
        last_value = space.start + space.n - 1
        yield _VariableSpec(name, float(space.start), float(last_value), _MAX_DISCRETE_SPACE_BINS)
    else:
        if isinstance(space, spaces.MultiDiscrete):
            space = spaces.Box(space.start, space.start + space.nvec - 1, dtype=np.int64)
        box: Any = spaces.flatten_space(space)
        for index, (low, high) in enumerate(zip(box.low, box.high, strict=True)):
            suffix = f"_{index}" if len(box.low) > 1 else ""
            yield _VariableSpec(name + suffix, float(low), float(high), _MAX_OTHER_SPACE_BINS)


def _iter_subspaces(space: spaces.Dict | spaces.Tuple) -> Iterable[tuple[Any, spaces.Space]]:
    return space.items() if isinstance(space, spaces.Dict) else enumerate(space)
