"""Agents that learn readable rules from their failures and enforce them with a shield."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ruleshield.envs.custom import define
    from ruleshield.envs.registry import find_domain
    from ruleshield.scene.objects import Object, Scene
    from ruleshield.training.api import train
    from ruleshield.wrappers import Shielded, Shielding

__all__ = ["Object", "Scene", "Shielded", "Shielding", "define", "find_domain", "train"]

_MODULE_BY_NAME = {
    "Object": "scene.objects",
    "Scene": "scene.objects",
    "Shielded": "wrappers",
    "Shielding": "wrappers",
    "define": "envs.custom",
    "find_domain": "envs.registry",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    """Import the public ``name`` on first use, so that ``import ruleshield`` is fast."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'ruleshield' has no attribute '{name}'")
    return getattr(import_module(f"ruleshield.{_MODULE_BY_NAME[name]}"), name)
