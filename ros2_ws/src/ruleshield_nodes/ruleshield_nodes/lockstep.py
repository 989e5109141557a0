"""The base class of nodes that respond to the policy's requests in lock-step."""

from dataclasses import dataclass
from typing import Any

from rclpy.node import Node

from ruleshield.config import declare_setting
from ruleshield.envs.settings import DomainSettings
from ruleshield_nodes.runtime.executor import OPEN_NODE_OPTIONS
from ruleshield_nodes.runtime.qos import LOCK_STEP_QOS


@dataclass(frozen=True)
class DomainParameters:
    """The node parameters that select a domain."""

    domain: str = declare_setting("crossroad", "A built-in domain, a Gymnasium id, or FILE.py.")
    env: DomainSettings = DomainSettings()


class Responder(Node):
    """A node that publishes one response to each request.

    A subclass overrides ``answer`` and calls ``serve``. A retransmitted request gets the cached
    response, so ``answer`` runs once for it.

    Args:
        name: The node's name.
        options: Keyword arguments of ``rclpy.node.Node``.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **OPEN_NODE_OPTIONS, **options)
        self._last_request_id: Any = None
        self._last_response: Any = None

    def serve(self, request: tuple[type, str], answer: tuple[type, str]) -> None:
        """Subscribe to ``request`` and publish on ``answer``, each a (message type, topic)."""
        self._publisher = self.create_publisher(*answer, LOCK_STEP_QOS)
        self.create_subscription(*request, self._on_request, LOCK_STEP_QOS)

    def identify(self, request: Any) -> Any:
        """Return the id of ``request``, which is equal for a retransmission."""
        return request.episode, request.step

    def answer(self, request: Any) -> Any:
        """Return the response to a new ``request``, or None to ignore it."""
        raise NotImplementedError

    def is_needed(self) -> bool:
        """Return whether the policy node is running. After SIGINT it completes its current step."""
        return ("policy", self.get_namespace()) in self.get_node_names_and_namespaces()

    def _on_request(self, request: Any) -> None:
        request_id = self.identify(request)
        if request_id != self._last_request_id:
            response = self.answer(request)
            if response is None:
                return
            self._last_request_id, self._last_response = request_id, response
        self._publisher.publish(self._last_response)
