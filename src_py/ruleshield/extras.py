"""Check for an optional dependency, and name the extra that installs it."""

import sys
import warnings
from importlib import import_module
from types import ModuleType

from ruleshield.errors import RuleshieldError

#: The extra in pyproject.toml that provides each optional module.
EXTRA_BY_MODULE = {
    "cv2": "sim",
    "gym_super_mario_bros": "mario",
    "ltn": "torch",
    "mujoco": "sim",
    "ray": "ray",
    "stable_baselines3": "torch",
    "torch": "torch",
}

#: The modules that need a later Python than the library does.
MINIMUM_PYTHON_BY_MODULE = {"gym_super_mario_bros": "3.13", "mujoco": "3.11"}


def format_install_advice(module_name: str) -> str:
    """Return a sentence that says how to install ``module_name``, a key of ``EXTRA_BY_MODULE``."""
    minimum_python = MINIMUM_PYTHON_BY_MODULE.get(module_name)
    condition = f", with Python {minimum_python} or later" if minimum_python else ""
    return f"In a clone{condition}: pip install '.[{EXTRA_BY_MODULE[module_name]}]'"


def import_optional(module_name: str, feature: str) -> ModuleType:
    """Import and return an optional module.

    Args:
        module_name: A key of ``EXTRA_BY_MODULE``.
        feature: What requires it, as the subject of the error message, such as "agent=ppo".

    Raises:
        RuleshieldError: The module cannot be imported.
    """
    if module := sys.modules.get(module_name):
        return module
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)  # LTNtorch has invalid escapes
            return import_module(module_name)
    except ImportError as error:
        extra, advice = EXTRA_BY_MODULE[module_name], format_install_advice(module_name)
        raise RuleshieldError(
            f"{feature} requires the extra '{extra}' ({error}). {advice}"
        ) from None
