"""The ``rdq`` graph: gym_bridge → perception → policy, and the learners that the policy calls."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ruleshield.agents.settings import ADC_AGENTS
from ruleshield.config import apply_overrides, declare_setting, flatten_settings
from ruleshield.training.run_config import RunConfig, read_overrides
from ruleshield.training.run_directory import OutputSettings, resolve_run_config
from ruleshield_nodes.graphs.plan import GraphSpec, NodeSpec, partition_arguments

#: Parameter of the policy node: the simulator node's name, for error messages.
SIMULATOR_NODE_PARAMETER = "simulator_node"
DEFAULT_SIMULATOR_NODE = "gym_bridge"

_NODE_NAMES = ("gym_bridge", "nao_sim", "perception", "rule_induction", "concepts", "policy")


@dataclass(frozen=True)
class PolicySettings(OutputSettings):
    """The settings of the policy node that are not part of the run's configuration."""

    timeout: float = declare_setting(60.0, "Seconds to wait for another node's response.", low=0.1)


def split_settings(arguments: Mapping[str, Any]) -> tuple[PolicySettings, dict[str, Any]]:
    """Split ``arguments`` into the policy node's settings and the overrides of ``RunConfig``."""
    policy_arguments, run_overrides = partition_arguments(arguments, PolicySettings())
    settings = apply_overrides(PolicySettings(), policy_arguments)
    if not settings.out:
        settings = replace(settings, out=time.strftime("runs/rdq-%Y%m%d-%H%M%S"))
    return replace(settings, out=str(settings.path)), run_overrides


def build_nodes(arguments: dict[str, Any], simulator: NodeSpec | None = None) -> list[NodeSpec]:
    """Return the graph's nodes for the launch ``arguments``. ``simulator`` replaces gym_bridge."""
    settings, run_overrides = split_settings(arguments)
    config = resolve_run_config(settings, run_overrides)
    domain_parameters = {
        key: value
        for key, value in flatten_settings(config).items()
        if key.startswith(("domain", "env."))
    }
    simulator = simulator or NodeSpec(DEFAULT_SIMULATOR_NODE, domain_parameters)
    nodes = [
        simulator,
        NodeSpec("perception", domain_parameters),
        NodeSpec("rule_induction", flatten_settings(config.induction)),
    ]
    if config.agent in ADC_AGENTS:
        nodes.append(NodeSpec("concepts", flatten_settings(config.adc.discovery)))
    policy_parameters = {
        **flatten_settings(settings),
        **run_overrides,
        SIMULATOR_NODE_PARAMETER: simulator.name,
    }
    return [*nodes, NodeSpec("policy", policy_parameters)]


GRAPH = GraphSpec(
    settings=(PolicySettings(), RunConfig()),
    build_nodes=build_nodes,
    simulated=True,
    read_arguments=read_overrides,
    configured_nodes=_NODE_NAMES,
)
