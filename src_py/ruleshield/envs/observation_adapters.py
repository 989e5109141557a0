"""Validate and normalise the output of a custom domain's detector and encoder."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.errors import RuleshieldError
from ruleshield.scene.objects import Object, Scene

Detector = Callable[[Any], Scene | Iterable[Object]]


def is_flattenable(space: gym.Space) -> bool:
    """Return whether every member of ``space`` flattens to a numeric vector of one length."""
    try:
        return isinstance(gym.spaces.flatten_space(space), gym.spaces.Box)
    except NotImplementedError:
        return False


def check_flattenable(env_name: str, space: gym.Space) -> None:
    """Raise RuleshieldError unless ``space``, the observation space of ``env_name``, flattens."""
    if not is_flattenable(space):
        raise RuleshieldError(
            f"the observation space of {env_name}, {space}, does not flatten to a numeric vector. "
            "Select its numeric entries with a wrapper such as "
            "gymnasium.wrappers.FilterObservation, or pass both `detect` and `encode`"
        )


def run_encoder(encode: Callable[[Any], Any], observation: Any) -> np.ndarray:
    """Return a copy of ``encode(observation)``: a 3-D uint8 image, or else a float32 vector."""
    features = np.asarray(encode(observation))
    is_image = features.ndim == 3 and features.dtype == np.uint8
    return features.copy() if is_image else features.astype(np.float32).ravel()


def run_detector(detect: Detector, observation: Any) -> Scene:
    """Return ``detect(observation)`` as a scene of Python floats, as a ROS round trip would."""
    result: Any = detect(observation)
    scene = result if isinstance(result, Scene) else Scene(result)
    objects = tuple(scene.objects) if isinstance(scene.objects, Iterable) else None
    if objects is None or not all(isinstance(obj, Object) for obj in objects):
        raise RuleshieldError(
            f"detect must return a list of ruleshield.Object, or a Scene with one, got {result!r}"
        )
    objects = tuple(Object(obj.kind, *map(_to_float, obj[1:])) for obj in objects)
    x, y = _to_float(scene.x), _to_float(scene.y)
    half_width, half_height = _to_float(scene.half_width), _to_float(scene.half_height)
    ego_state = tuple(map(_to_float, scene.own))
    return Scene(objects, x, y, half_width, half_height, ego_state, bool(scene.helpless))


def detect_nothing(observation: Any) -> Scene:
    """Return an empty scene: the detector of a domain with no objects and no state variables."""
    return Scene(())


def _to_float(value: Any) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise RuleshieldError(f"the detector reported {value!r} where one number belongs") from None
