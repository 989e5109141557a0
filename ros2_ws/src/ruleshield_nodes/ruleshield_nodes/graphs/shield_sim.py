"""The ``shield_sim`` graph: the ``shield`` graph, with a simulated robot that ignores obstacles."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruleshield.config import apply_overrides, declare_setting, flatten_settings
from ruleshield.extras import import_optional
from ruleshield.robot.rules import check_robot_rules
from ruleshield.robot.sim.scenario import SHIELD_SETTINGS, DriveScenario
from ruleshield.rules.rule_file import read_rules
from ruleshield_nodes.graphs import shield
from ruleshield_nodes.graphs.plan import LOCK_STEP_PARAMETER, GraphSpec, NodeSpec


@dataclass(frozen=True)
class RobotSimSettings(DriveScenario):
    """The parameters of the ``robot_sim`` node."""

    pace: float = declare_setting(
        0.0, "Real-time factor, such as 1 for viewing; 0 is unlimited.", low=0
    )
    out: str = declare_setting(
        "", "The output directory for the learned rules.pl. Default: a new one under runs/."
    )


@dataclass(frozen=True)
class ShieldSimGraphSettings(RobotSimSettings):
    """The arguments of the ``shield_sim`` graph."""

    rules: str = declare_setting("", "A rule file that replaces the default one.")
    learn: bool = declare_setting(True, "Learn rules from failures.")
    report_only: bool = declare_setting(False, "Report decisions, but pass commands unchanged.")


def build_nodes(arguments: dict[str, Any]) -> list[NodeSpec]:
    """Return the graph's nodes for the launch ``arguments``."""
    settings = apply_overrides(ShieldSimGraphSettings(), arguments)
    if settings.rules:
        # Fail early: the shield would otherwise wait indefinitely for a valid rule file.
        rules_path = Path(settings.rules).expanduser()
        check_robot_rules(read_rules(rules_path), rules_path)
    import_optional("mujoco", "the graph shield_sim")

    output_directory = settings.out or time.strftime("runs/shield_sim-%Y%m%d-%H%M%S")
    values = flatten_settings(settings)
    shield_arguments = {
        **flatten_settings(SHIELD_SETTINGS),
        **{key: values[key] for key in ("rules", "learn", "report_only")},
        "learned_rules": Path(output_directory, "rules.pl"),
        "use_sim_time": True,
    }
    shield_node, *other_nodes = shield.build_nodes(shield_arguments)
    shield_parameters = {**shield_node.parameters, LOCK_STEP_PARAMETER: True}
    simulator_parameters = {key: values[key] for key in flatten_settings(RobotSimSettings())}
    simulator_parameters["out"] = output_directory
    return [
        NodeSpec(shield_node.name, shield_parameters),
        *other_nodes,
        NodeSpec("robot_sim", simulator_parameters),
    ]


GRAPH = GraphSpec(
    settings=(ShieldSimGraphSettings(),),
    build_nodes=build_nodes,
    simulated=True,
    configured_nodes=("shield", "robot_sim"),
)
