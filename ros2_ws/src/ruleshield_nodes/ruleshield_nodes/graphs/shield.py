"""The ``shield`` graph: the velocity shield and rule_induction, on a real robot."""

from dataclasses import dataclass
from typing import Any

from ruleshield.config import (
    apply_overrides,
    declare_setting,
    flatten_settings,
    format_setting_value,
)
from ruleshield.errors import RuleshieldError
from ruleshield.robot.footprint import build_footprint
from ruleshield.robot.lessons import ROBOT_INDUCTION_SETTINGS
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield_nodes.graphs.plan import GraphSpec, NodeSpec

_STAMPED_VALUES = {
    "auto": None,
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}


@dataclass(frozen=True)
class ShieldGraphSettings(ShieldNodeSettings):
    """The arguments of the ``shield`` graph."""

    use_sim_time: bool = declare_setting(False, "Read the time from /clock.")


def parse_stamped(settings: ShieldNodeSettings, key: str) -> bool | None:
    """Return the setting ``key``, stamped_in or stamped_out, as a bool, or None for ``auto``."""
    text = format_setting_value(getattr(settings, key)).strip().lower()
    if text not in _STAMPED_VALUES:
        raise RuleshieldError(f"{key} must be auto, true or false, got '{text}'")
    return _STAMPED_VALUES[text]


def build_nodes(arguments: dict[str, Any]) -> list[NodeSpec]:
    """Return the graph's nodes for the launch ``arguments``, the shield first."""
    settings = apply_overrides(ShieldGraphSettings(), arguments)
    # These calls raise on invalid values, before any process starts.
    build_footprint(settings, settings.padding)
    parse_stamped(settings, "stamped_in")
    parse_stamped(settings, "stamped_out")

    values = flatten_settings(settings)
    nodes = [NodeSpec("shield", {key: values[key] for key in arguments})]
    if settings.learn:
        nodes.append(NodeSpec("rule_induction", flatten_settings(ROBOT_INDUCTION_SETTINGS)))
    return nodes


GRAPH = GraphSpec(settings=(ShieldGraphSettings(),), build_nodes=build_nodes, simulated=False)
