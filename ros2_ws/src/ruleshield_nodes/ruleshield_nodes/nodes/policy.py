"""The ``policy`` node: runs the training loop of an agent and its shield, in lock-step."""

from typing import TYPE_CHECKING, Any

from rclpy.node import Node

from ruleshield.training.run_directory import resolve_run_config
from ruleshield_nodes.graphs.rdq import (
    DEFAULT_SIMULATOR_NODE,
    SIMULATOR_NODE_PARAMETER,
    split_settings,
)
from ruleshield_nodes.runtime.executor import (
    OPEN_NODE_OPTIONS,
    Runtime,
    declare_parameters,
    get_parameter_overrides,
    run_node,
)
from ruleshield_nodes.runtime.remote import RemotePerceptionEnv

if TYPE_CHECKING:
    from ruleshield.training.run import Run


class PolicyNode(Node):
    """Trains an agent whose environment and learners are other nodes."""

    def __init__(self, **options: Any) -> None:
        super().__init__("policy", **OPEN_NODE_OPTIONS, **options)
        parameters = get_parameter_overrides(self)
        self._simulator_name = parameters.pop(SIMULATOR_NODE_PARAMETER, DEFAULT_SIMULATOR_NODE)
        self._settings, self._run_overrides = split_settings(parameters)
        declare_parameters(self, self._settings)
        declare_parameters(self, resolve_run_config(self._settings, self._run_overrides))

    def run_main_loop(self, runtime: Runtime) -> "Run":
        """Train until the run ends or ``runtime`` is interrupted, and print the summary."""
        # This import is slow, and here it overlaps with ROS discovery.
        from ruleshield.training.run import run_training

        remote_env = RemotePerceptionEnv(
            self, self._simulator_name, runtime.spin_once, self._settings.timeout
        )
        runtime.wait_for_recorder()
        run = run_training(
            self._settings,
            self._run_overrides,
            env=remote_env,
            induce=remote_env.induce_rules,
            discover=remote_env.discover_concepts,
            interrupted=runtime.is_interrupted,
        )
        print(run.format_summary(), flush=True)
        return run


create_node = PolicyNode


def main() -> None:
    run_node(create_node)
