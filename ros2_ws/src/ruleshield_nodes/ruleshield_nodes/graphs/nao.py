"""The ``nao`` graph: the ``rdq`` graph with the Nao's room, in MuJoCo or Webots, as simulator."""

import time
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal

from ruleshield.config import apply_overrides, declare_setting, flatten_settings
from ruleshield.errors import RuleshieldError
from ruleshield.training.run_config import RunConfig
from ruleshield_nodes.graphs import rdq
from ruleshield_nodes.graphs.plan import NodeSpec, partition_arguments

# Seconds. Webots downloads the Nao model at its first start, and one action can take minutes.
_WEBOTS_TIMEOUT = "900"


@dataclass(frozen=True)
class SimulatorSettings:
    """The choice of simulator for the Nao's room."""

    simulator: Literal["auto", "mujoco", "webots"] = declare_setting(
        "auto", "mujoco or webots. auto selects Webots under ros2 launch, if it is installed."
    )
    gui: bool = declare_setting(True, "Show the Webots window.")


def build_nodes(arguments: dict[str, Any]) -> list[NodeSpec]:
    """Return the graph's nodes for the launch ``arguments``."""
    domain = arguments.get("domain", "nao")
    if domain != "nao":
        raise RuleshieldError(
            f"the nao graph requires domain:=nao, got '{domain}'; use the rdq graph instead"
        )
    simulator_arguments, other_arguments = partition_arguments(arguments, SimulatorSettings())
    settings = apply_overrides(SimulatorSettings(), simulator_arguments)

    default_output = time.strftime("runs/nao-%Y%m%d-%H%M%S")
    run_arguments = {"domain": "nao", "out": default_output, **other_arguments}
    policy_settings, _ = rdq.split_settings(run_arguments)
    if not policy_settings.resume:
        run_arguments.setdefault("agent", "adc")
    if settings.simulator != "mujoco" and find_spec("webots_ros2_driver"):
        run_arguments.setdefault("timeout", _WEBOTS_TIMEOUT)
    return rdq.build_nodes(run_arguments, NodeSpec("nao_sim", flatten_settings(settings)))


GRAPH = rdq.GRAPH._replace(
    settings=(rdq.PolicySettings(), RunConfig(domain="nao", agent="adc"), SimulatorSettings()),
    build_nodes=build_nodes,
)
