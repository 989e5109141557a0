"""The task of the ADC paper, to find the green wall, as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from ruleshield.envs.nao import sensors
from ruleshield.envs.nao.room import ACTIONS, PUSH, Room
from ruleshield.errors import RuleshieldError
from ruleshield.extras import format_install_advice
from ruleshield.scene.percept import Outcome

GOAL_REWARD = 10.0
TIME_LIMIT = 20  # actions
MIN_BALL_DISPLACEMENT = 0.05  # m; a smaller displacement counts as none


def compute_outcome(
    step_number: int, action: int, readings: sensors.Readings, ball_displacement: float
) -> Outcome:
    """Return the outcome of one action, in MuJoCo or in Webots.

    The goal is a camera image that shows green. A push that moves no ball is a failure.

    Args:
        step_number: The action's number in the episode, counted from 1.
        action: An index into ``ACTIONS``.
        readings: The sensor readings after the action.
        ball_displacement: The largest distance that a ball moved during the action, in metres.
    """
    succeeded = any(obj.kind == "green" for obj in sensors.detect_objects(readings).objects)
    return Outcome(
        reward=GOAL_REWARD * succeeded,
        terminated=succeeded,
        truncated=step_number >= TIME_LIMIT and not succeeded,
        failed=action == PUSH and ball_displacement < MIN_BALL_DISPLACEMENT,
        succeeded=succeeded,
    )


class MissingMujocoError(RuleshieldError, gym.error.DependencyNotInstalled):
    """MuJoCo cannot be imported in this process."""


class NaoEnv(gym.Env):
    """The Nao in ``room``, simulated in MuJoCo.

    ``info["moved"]`` is true if the action moved a ball, and ``info["failed"]`` if it failed.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, room: Room, render_mode: str | None = "rgb_array") -> None:
        self.room = room
        self.render_mode = render_mode
        self.observation_space = sensors.build_observation_space()
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        self._robot: Any = None  # created at the first reset, so that the spaces need no MuJoCo

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[sensors.Readings, dict[str, Any]]:
        super().reset(seed=seed)
        if self._robot is None:
            self._robot = _create_simulated_robot(self.room)
        self._robot.reset(self.np_random)
        self._step_count = 0
        self._readings = self._robot.read_sensors()
        return self._readings, {}

    def step(self, action: int) -> tuple[sensors.Readings, float, bool, bool, dict[str, Any]]:
        initial_positions = self._robot.get_ball_positions()
        self._robot.execute_action(int(action))
        self._step_count += 1
        self._readings = self._robot.read_sensors()
        ball_offsets = self._robot.get_ball_positions() - initial_positions
        displacement = float(np.linalg.norm(ball_offsets, axis=1).max())
        outcome = compute_outcome(self._step_count, int(action), self._readings, displacement)
        info = {"failed": outcome.failed, "moved": displacement >= MIN_BALL_DISPLACEMENT}
        return self._readings, outcome.reward, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        """Return an overhead view, with the camera image in its top left corner."""
        image = self._robot.render_overview()
        image[: sensors.IMAGE_HEIGHT, : sensors.IMAGE_WIDTH] = self._readings["camera"]
        return image


def _create_simulated_robot(room: Room) -> Any:
    try:
        from ruleshield.envs.nao.simulator import SimulatedNao
    except ImportError as error:
        advice = format_install_advice("mujoco")
        raise MissingMujocoError(
            f"domain=nao requires MuJoCo, from the extra 'sim' ({error}). {advice}"
        ) from None
    return SimulatedNao(room)
