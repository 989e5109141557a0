"""Clients through which the training loop calls the simulator and the learner nodes."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.node import Node

from ruleshield.agents.adc.concept import Concept
from ruleshield.agents.adc.discovery import ExperienceGraph
from ruleshield.envs.perception_env import Level
from ruleshield.errors import RuleshieldError
from ruleshield.rule_learning.online_learner import Example
from ruleshield.rules.rule_set import RuleSet
from ruleshield.scene.percept import Percept
from ruleshield_interfaces import msg
from ruleshield_nodes.conversions import concepts as concept_messages
from ruleshield_nodes.conversions import messages
from ruleshield_nodes.runtime.qos import LOCK_STEP_QOS

_RETRY_PERIOD = 0.25  # seconds


class RequestClient:
    """Blocking request-response over two topics. Responses are matched by episode and step.

    Args:
        node: The node that owns the publisher and the subscription.
        request_topic: The message type and the topic of requests.
        response_topic: The message type and the topic of responses.
        peers: For each node that a response depends on, its name and a topic that it publishes.
        spin_once: Runs the callbacks of ``node`` that are ready.
        timeout: Seconds to wait for a response.
    """

    def __init__(
        self,
        node: Node,
        request_topic: tuple[type, str],
        response_topic: tuple[type, str],
        peers: dict[str, str],
        spin_once: Callable[[], None],
        timeout: float,
    ) -> None:
        self._node = node
        self._peers = peers
        self._spin_once = spin_once
        self._timeout = timeout
        self._publisher = node.create_publisher(*request_topic, LOCK_STEP_QOS)
        node.create_subscription(*response_topic, self._on_response, LOCK_STEP_QOS)
        self._expected_id: tuple[int, int] | None = None
        self._response: Any = None
        self._is_connected = False

    def send_request(self, request: Any, episode: int, step: int) -> Any:
        """Publish ``request``, and return the response with the same ``episode`` and ``step``.

        The first request is retransmitted, because messages are lost until discovery completes.

        Raises:
            RuleshieldError: A peer has exited, or the timeout has expired.
        """
        self._expected_id = episode, step
        self._response = None
        start_time = last_check_time = time.monotonic()
        self._publisher.publish(request)
        while self._response is None:
            self._spin_once()
            now = time.monotonic()
            if now - last_check_time > _RETRY_PERIOD and self._response is None:
                last_check_time = now
                self._check_peers(is_timed_out=now - start_time > self._timeout)
                if not self._is_connected:
                    self._publisher.publish(request)
        self._is_connected = True
        return self._response

    def _on_response(self, response: Any) -> None:
        if (response.episode, response.step) == self._expected_id:
            self._response = response

    def _check_peers(self, is_timed_out: bool) -> None:
        missing_peers = " and ".join(
            f"node {peer}"
            for peer, topic in self._peers.items()
            if not self._node.count_publishers(self._node.resolve_topic_name(topic))
        )
        if missing_peers and self._is_connected:
            raise RuleshieldError(f"{missing_peers} has exited")
        if missing_peers and is_timed_out:
            raise RuleshieldError(f"{missing_peers} did not start within {self._timeout:g} s")
        if is_timed_out:
            peers = " or ".join(f"node {peer}" for peer in self._peers)
            raise RuleshieldError(f"no response from {peers} within {self._timeout:g} s")


class StepClient:
    """Sends Action messages through ``client``, with consecutive episode and step ids."""

    def __init__(self, client: RequestClient) -> None:
        self._client = client
        self.episode = _make_initial_id()
        self.step = 0

    def request_reset(self, level: Level, seed: int) -> Any:
        """Start an episode on ``level`` with ``seed``, and return the response."""
        self.episode += 1
        self.step = 0
        return self._send_action(novelty=level.novelty, level=level.number, seed=seed)

    def request_step(self, action: int) -> Any:
        """Send the index ``action``, and return the response."""
        self.step += 1
        return self._send_action(action=int(action))

    def _send_action(self, **fields: Any) -> Any:
        request = msg.Action(episode=self.episode, step=self.step, **fields)
        return self._client.send_request(request, self.episode, self.step)


class RemotePerceptionEnv:
    """A ``PerceptionEnv`` over ROS topics, with clients of the two learner nodes.

    Args:
        node: The node that owns the publishers and subscriptions.
        simulator_name: The name of the node that responds to each Action, for error messages.
        spin_once: Runs the callbacks of ``node`` that are ready.
        timeout: Seconds to wait for each response.
    """

    def __init__(
        self, node: Node, simulator_name: str, spin_once: Callable[[], None], timeout: float
    ) -> None:
        create_client = partial(RequestClient, node, spin_once=spin_once, timeout=timeout)
        percept_client = create_client(
            (msg.Action, "action"),
            (msg.Percept, "percept"),
            peers={simulator_name: "observation", "perception": "percept"},
        )
        self._step_client = StepClient(percept_client)
        self._induction_client = create_client(
            (msg.Experience, "experience"),
            (msg.RuleSet, "rules"),
            peers={"rule_induction": "rules"},
        )
        self._discovery_client = create_client(
            (msg.ExperienceGraph, "experience_graph"),
            (msg.Concepts, "concepts"),
            peers={"concepts": "concepts"},
        )
        self._experience_id = _make_initial_id()

    def reset(self, level: Level, seed: int) -> Percept:
        return messages.message_to_percept(self._step_client.request_reset(level, seed))

    def step(self, action: int) -> Percept:
        return messages.message_to_percept(self._step_client.request_step(action))

    def induce_rules(self, rules: RuleSet, examples: Sequence[Example], reset: bool) -> RuleSet:
        """Revise ``rules`` with ``examples`` on ``rule_induction``; an ``InduceFunction``.

        Args:
            reset: Discard all earlier examples first.
        """
        self._experience_id += 1
        episode, step = self._step_client.episode, self._step_client.step
        request = msg.Experience(
            id=self._experience_id,
            rules=messages.rules_to_message(rules, episode, step),
            fresh=reset,
            examples=[messages.example_to_message(example) for example in examples],
        )
        response = self._induction_client.send_request(request, episode, step)
        return messages.message_to_rules(response)

    def discover_concepts(
        self, concepts: Sequence[Concept], experience: ExperienceGraph
    ) -> list[Concept]:
        """Update ``concepts`` from ``experience`` on the concepts node; a ``DiscoverFunction``."""
        episode, step = self._step_client.episode, self._step_client.step
        known_concepts = concept_messages.concepts_to_message(concepts, episode, step)
        request = concept_messages.experience_to_message(known_concepts, experience)
        response = self._discovery_client.send_request(request, episode, step)
        return concept_messages.message_to_concepts(response)


def _make_initial_id() -> int:
    """Return the time in microseconds, so that a restarted client does not reuse an id."""
    return time.time_ns() // 1000
