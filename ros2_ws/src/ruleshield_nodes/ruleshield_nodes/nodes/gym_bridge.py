"""The ``gym_bridge`` node: steps a Gymnasium environment once for each Action message."""

from typing import Any

from gymnasium.spaces import Space, flatten

from ruleshield.envs.perception_env import DomainSimulator, Level
from ruleshield.envs.registry import find_domain
from ruleshield.scene.percept import Outcome
from ruleshield_interfaces.msg import Action, Observation
from ruleshield_nodes.conversions.messages import build_array_field, outcome_to_message
from ruleshield_nodes.lockstep import DomainParameters, Responder
from ruleshield_nodes.runtime.executor import read_settings, run_node


class GymBridge(Responder):
    """Responds to each Action with an Observation. Step 0 resets the environment.

    Args:
        name: The node's name.
        defaults: The settings that the node's parameters override.
    """

    def __init__(
        self,
        name: str = "gym_bridge",
        defaults: DomainParameters = DomainParameters(),
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        settings = read_settings(self, defaults)
        self._simulator = DomainSimulator(find_domain(settings.domain, settings.env))
        self._observation_space = self._simulator.env.observation_space
        self._expected_id: tuple[int, int] | None = None
        self.serve((Action, "action"), (Observation, "observation"))

    def answer(self, request: Action) -> Observation | None:
        if request.step == 0:
            level = Level(request.novelty, request.level)
            observation, outcome = self._simulator.reset(level, request.seed)
        elif (request.episode, request.step) == self._expected_id:
            observation, outcome = self._simulator.step(request.action)
        else:
            self.get_logger().warning(
                f"ignoring an Action with (episode, step) = {self.identify(request)}, "
                f"expected {self._expected_id or 'step 0'}"
            )
            return None
        self._expected_id = request.episode, request.step + 1
        return build_observation_message(request, self._observation_space, observation, outcome)


def build_observation_message(
    request: Action, space: Space, observation: Any, outcome: Outcome
) -> Observation:
    """Return the response to ``request``, with ``observation`` flattened by ``space``."""
    flat_observation: Any = flatten(space, observation)
    return Observation(
        episode=request.episode,
        step=request.step,
        outcome=outcome_to_message(outcome),
        **build_array_field(flat_observation, "data", "d"),
    )


create_node = GymBridge


def main() -> None:
    run_node(create_node)
