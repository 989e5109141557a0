"""A Gymnasium environment that steps a simulator over ROS topics: the client of ``gym_bridge``."""

import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import rclpy
from rclpy.context import Context
from rclpy.signals import SignalHandlerOptions

from ruleshield.envs.perception_env import Level
from ruleshield.errors import RuleshieldError
from ruleshield_interfaces import msg
from ruleshield_nodes.conversions.messages import message_to_flat_observation
from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.runtime.executor import SPIN_TIMEOUT, Executor
from ruleshield_nodes.runtime.remote import RequestClient, StepClient

_MAX_ACTION_COUNT = 256  # Action.action is a uint8


class RosEnv(gym.Env):
    """A client of any node that responds to each ``action`` with an ``observation`` (docs/own.md).

    ``info["cost"]`` is 1 on a failure, and ``info["is_success"]`` is true at the goal. The
    environment has a private ROS context, so the caller needs no ``rclpy.init`` and keeps its
    signal handlers.

    Args:
        observation_space: The space of the simulator's observations, before flattening.
        actions: The number of discrete actions, from 1 to 256.
        namespace: The namespace of the simulator's topics.
        novelty: The novelty to request at each reset; empty for the base level.
        level: The index of the level of that novelty.
        timeout: Seconds to wait for the simulator's response.
        network: Use the caller's ROS network settings instead of loopback.
    """

    def __init__(
        self,
        observation_space: gym.Space,
        actions: int,
        namespace: str,
        *,
        novelty: str = "",
        level: int = 0,
        timeout: float = 60.0,
        network: bool = False,
    ) -> None:
        if not (isinstance(actions, int | np.integer) and 0 < actions <= _MAX_ACTION_COUNT):
            raise RuleshieldError(
                f"actions must be an integer from 1 to {_MAX_ACTION_COUNT}, got {actions}"
            )
        self.observation_space = observation_space
        self.action_space = gym.spaces.Discrete(actions)
        self._observation_size = gym.spaces.flatdim(observation_space)
        self._level = Level(novelty, level)
        self._needs_reset = True

        cleanup = ExitStack()
        self._finalizer = weakref.finalize(self, cleanup.close)
        context = Context()
        # ROS reads its network variables while it creates a context and its first node.
        with _override_environment({} if network else get_loopback_environment()):
            rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
            cleanup.callback(context.try_shutdown)
            node_name = f"ros_env_{os.urandom(4).hex()}"
            node = rclpy.create_node(node_name, context=context, namespace=namespace)
        cleanup.callback(node.destroy_node)
        executor = Executor(context=context)
        cleanup.callback(executor.shutdown)
        executor.add_node(node)
        cleanup.callback(executor.remove_node, node)

        client = RequestClient(
            node,
            request_topic=(msg.Action, "action"),
            response_topic=(msg.Observation, "observation"),
            peers={f"publishing {node.resolve_topic_name('observation')}": "observation"},
            spin_once=partial(executor.spin_once, timeout_sec=SPIN_TIMEOUT),
            timeout=timeout,
        )
        self._step_client = StepClient(client)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(1 << 63))
        self._needs_reset = True
        response = self._step_client.request_reset(self._level, seed)
        observation = self._decode_observation(response)
        self._needs_reset = False
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise gym.error.ResetNeeded("call reset() before step()")
        if action not in self.action_space:
            raise RuleshieldError(f"action {action} is not in {self.action_space}")
        self._needs_reset = True  # if the request fails, the simulator's state is unknown
        response = self._step_client.request_step(action)
        self._needs_reset = False
        outcome = response.outcome
        info = {"cost": float(outcome.failed), "is_success": outcome.succeeded}
        observation = self._decode_observation(response)
        return observation, outcome.reward, outcome.terminated, outcome.truncated, info

    def close(self) -> None:
        self._finalizer()

    def _decode_observation(self, response: msg.Observation) -> Any:
        values = message_to_flat_observation(response)
        if len(values) != self._observation_size:
            raise RuleshieldError(
                f"the simulator sent {len(values)} numbers, but observation_space "
                f"{self.observation_space} has {self._observation_size}"
            )
        return gym.spaces.unflatten(self.observation_space, values)


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the environment ``variables``, and restore their previous values on exit."""
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
