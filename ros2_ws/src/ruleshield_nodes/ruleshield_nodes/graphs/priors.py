"""The ``priors`` graph: the ``rdq`` graph, by default with an LTN agent on ``collect``."""

import time
from typing import Any

from ruleshield.training.run_config import RunConfig
from ruleshield_nodes.graphs import rdq
from ruleshield_nodes.graphs.plan import NodeSpec

_DEFAULT_ARGUMENTS: dict[str, Any] = {"domain": "collect", "agent": "ltn-robust"}


def build_nodes(arguments: dict[str, Any]) -> list[NodeSpec]:
    """Return the graph's nodes for the launch ``arguments``."""
    policy_settings, _ = rdq.split_settings(arguments)
    if policy_settings.resume:
        return rdq.build_nodes(arguments)
    default_output = time.strftime("runs/priors-%Y%m%d-%H%M%S")
    return rdq.build_nodes({**_DEFAULT_ARGUMENTS, "out": default_output, **arguments})


GRAPH = rdq.GRAPH._replace(
    settings=(rdq.PolicySettings(), RunConfig(**_DEFAULT_ARGUMENTS)), build_nodes=build_nodes
)
