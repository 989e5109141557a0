"""The webots_ros2_driver plugin. It has the same topics as the ``nao_sim`` node."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from ruleshield.envs.nao.room import generate_room
from ruleshield.envs.nao.sensors import build_observation_space
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield_interfaces.msg import Action, Observation
from ruleshield_nodes.lockstep import Responder
from ruleshield_nodes.nodes.gym_bridge import build_observation_message
from ruleshield_nodes.nodes.nao_sim import SensorPublisher
from ruleshield_webots.episode import ActionCoroutine, EpisodeController
from ruleshield_webots.installation import NAMESPACE_VARIABLE

_IDLE_SPIN_TIMEOUT = 0.02  # seconds; throttles Webots while no action is running


@contextmanager
def exit_on_error(robot: Any) -> Iterator[None]:
    """On an exception, quit Webots through ``robot``, and exit. The driver would continue."""
    try:
        yield
    except Exception as error:
        is_user_error = isinstance(error, RuleshieldError)
        message = f"error: {error}" if is_user_error else traceback.format_exc()
        print(message, file=sys.stderr, flush=True)
        if robot.getSupervisor():
            robot.simulationQuit(1)
        sys.exit(1)


class WebotsBridge(Responder):
    """Executes each Action with ``controller``.

    An action spans many time steps, so ``answer`` only starts it, and ``advance_action`` responds.
    """

    def __init__(self, controller: EpisodeController, **options: Any) -> None:
        super().__init__("nao_sim", **options)
        self._controller = controller
        self._sensor_publisher = SensorPublisher(self)
        self._request: Action | None = None
        self._response: Observation | None = None
        self._coroutine: ActionCoroutine | None = None
        self.serve((Action, "action"), (Observation, "observation"))

    @property
    def is_busy(self) -> bool:
        """Whether an action or a reset is running."""
        return self._coroutine is not None

    def answer(self, request: Action) -> Observation | None:
        if self._request and self.identify(request) == self.identify(self._request):
            return self._response
        if request.step == 0:
            find_domain("nao").check_novelty(request.novelty)
            if self._coroutine:
                self._coroutine.close()
            self._coroutine = self._controller.reset(generate_room(request.novelty, request.level))
        elif self._is_next_step(request):
            self._coroutine = self._controller.step(request.action)
        else:
            return None
        self._request, self._response = request, None
        return None

    def advance_action(self) -> None:
        """Run the current action for one time step, and publish the response if it completes."""
        if self._coroutine is None or self._request is None:
            return
        try:
            next(self._coroutine)
        except StopIteration as completion:
            self._coroutine = None
            readings, outcome = completion.value
            self._response = build_observation_message(
                self._request, build_observation_space(), readings, outcome
            )
            self._sensor_publisher.publish_readings(readings)
            self._on_request(self._request)

    def _is_next_step(self, request: Action) -> bool:
        if self._request is None or self._response is None:
            return False
        return self.identify(request) == (self._request.episode, self._request.step + 1)


class NaoPlugin:
    """The driver calls ``init`` once, ``step`` after every time step, and ``stop`` at exit."""

    def init(self, webots_node: Any, properties: dict[str, str]) -> None:
        self._robot = webots_node.robot
        self._context = rclpy.Context()
        with exit_on_error(self._robot):
            controller = EpisodeController(self._robot)
            namespace = os.environ.get(NAMESPACE_VARIABLE) or None
            rclpy.init(
                args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO
            )
            self._bridge = WebotsBridge(controller, namespace=namespace, context=self._context)
            self._executor = SingleThreadedExecutor(context=self._context)
            self._executor.add_node(self._bridge)

    def step(self) -> None:
        with exit_on_error(self._robot):
            self._executor.spin_once(timeout_sec=0 if self._bridge.is_busy else _IDLE_SPIN_TIMEOUT)
            self._bridge.advance_action()

    def stop(self) -> None:
        self._executor.shutdown()
        self._bridge.destroy_node()
        self._context.try_shutdown()
