"""The options of the built-in domains. This module does not import Gymnasium, which is slow."""

from dataclasses import dataclass
from typing import Literal

from ruleshield.config import declare_setting
from ruleshield.errors import RuleshieldError

_DOMAIN_BY_SETTING = {
    "size": "frozenlake",
    "slippery": "frozenlake",
    "perception": "mario",
    "input": "mario",
}


@dataclass(frozen=True)
class DomainSettings:
    size: int = declare_setting(8, "FrozenLake: the map's side length, in cells.", low=4, high=32)
    slippery: bool = declare_setting(False, "FrozenLake: moves go sideways with probability 2/3.")
    perception: Literal["ram", "pixels"] = declare_setting("ram", "Mario: the detector's input.")
    input: Literal["relations", "frames"] = declare_setting(
        "relations", "Mario: the policy input, either scene features or four frames for a CNN."
    )

    def check_domain(self, domain_name: str) -> None:
        """Raise RuleshieldError for a non-default value that ``domain_name`` would ignore."""
        for name, value in vars(self).items():
            owner = _DOMAIN_BY_SETTING[name]
            if owner != domain_name and value != getattr(DomainSettings, name):
                raise RuleshieldError(f"env.{name} is a setting of {owner}, not of {domain_name}")


def is_domain_file(domain_name: str) -> bool:
    """Return whether ``domain_name`` is the path of a Python file."""
    return domain_name.lower().endswith(".py")
