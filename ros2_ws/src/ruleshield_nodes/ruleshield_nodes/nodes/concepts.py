"""The ``concepts`` node: runs ADC's concept discovery on each ExperienceGraph message."""

from typing import Any

from ruleshield.agents.adc.discovery import discover_concepts
from ruleshield.agents.adc.settings import DiscoverySettings
from ruleshield_interfaces.msg import Concepts, ExperienceGraph
from ruleshield_nodes.conversions.concepts import (
    concepts_to_message,
    message_to_concepts,
    message_to_experience,
)
from ruleshield_nodes.lockstep import Responder
from ruleshield_nodes.runtime.executor import read_settings, run_node


class ConceptDiscoveryNode(Responder):
    """Responds with the updated concepts. It is stateless, so checkpoints do not include it."""

    def __init__(self, **options: Any) -> None:
        super().__init__("concepts", **options)
        self._settings = read_settings(self, DiscoverySettings())
        self.serve((ExperienceGraph, "experience_graph"), (Concepts, "concepts"))

    def identify(self, request: ExperienceGraph) -> tuple[int, int]:
        return request.known.episode, request.known.step

    def answer(self, request: ExperienceGraph) -> Concepts:
        known_concepts = message_to_concepts(request.known)
        experience = message_to_experience(request)
        concepts = discover_concepts(known_concepts, experience, self._settings)
        return concepts_to_message(concepts, request.known.episode, request.known.step)


create_node = ConceptDiscoveryNode


def main() -> None:
    run_node(create_node)
