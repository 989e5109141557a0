"""The ``perception`` node: runs a domain's detector and encoder on each Observation message."""

from typing import Any

from gymnasium.spaces import unflatten

from ruleshield.envs.domain import NO_NOVELTY
from ruleshield.envs.registry import find_domain
from ruleshield_interfaces.msg import Observation, Percept
from ruleshield_nodes.conversions.messages import (
    build_array_field,
    message_to_flat_observation,
    scene_to_message,
)
from ruleshield_nodes.lockstep import DomainParameters, Responder
from ruleshield_nodes.runtime.executor import read_settings, run_node


class PerceptionNode(Responder):
    """Responds to each Observation with a Percept: the scene and the policy's input."""

    def __init__(self, **options: Any) -> None:
        super().__init__("perception", **options)
        settings = read_settings(self, DomainParameters())
        self._domain = find_domain(settings.domain, settings.env)
        with self._domain.make(NO_NOVELTY, 0) as env:
            self._observation_space = env.observation_space
        self.serve((Observation, "observation"), (Percept, "percept"))

    def answer(self, request: Observation) -> Percept:
        observation = unflatten(self._observation_space, message_to_flat_observation(request))
        features = self._domain.encode(observation)
        scene = self._domain.detect(observation)
        return Percept(
            episode=request.episode,
            step=request.step,
            scene=scene_to_message(scene),
            shape=list(features.shape),
            outcome=request.outcome,
            **build_array_field(features, "features", "f"),
        )


create_node = PerceptionNode


def main() -> None:
    run_node(create_node)
