"""One level of Super Mario Bros as a Gymnasium environment, with four frames per step."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ruleshield.envs.mario.frame_state import FRAME_SKIP, SCREEN_HEIGHT, SCREEN_WIDTH
from ruleshield.extras import import_optional

_BUTTON_A, _BUTTON_B, _BUTTON_LEFT, _BUTTON_RIGHT = 0x01, 0x02, 0x40, 0x80

#: The button bitmask of each action in gym-super-mario-bros' ``SIMPLE_MOVEMENT``.
ACTIONS = {
    "wait": 0,
    "walk": _BUTTON_RIGHT,
    "walk_jump": _BUTTON_RIGHT | _BUTTON_A,
    "run": _BUTTON_RIGHT | _BUTTON_B,
    "run_jump": _BUTTON_RIGHT | _BUTTON_B | _BUTTON_A,
    "jump": _BUTTON_A,
    "back": _BUTTON_LEFT,
}
_BUTTONS_BY_ACTION = tuple(ACTIONS.values())

CNN_FRAME_COUNT = 4
CNN_FRAME_SIZE = 84  # pixels
MAX_START_WAIT, MAX_START_WALK = 30, 15  # frames
MAX_STALLED_STEPS = 150  # without a new maximum of x; the episode is then truncated

_PIXELS_PER_REWARD = 40
_DEATH_REWARD = -3.0
_GOAL_REWARD = 5.0
_MAX_STEP_DISPLACEMENT = 32  # pixels; a larger one is a teleport through a pipe


class ObservationSource(NamedTuple):
    """One entry of the observation.

    Attributes:
        shape: Its shape. The first axis stacks the most recent steps.
        read: Returns the data of the current step, given the emulator.
    """

    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]


def _read_ram(game: Any) -> np.ndarray:
    return game.ram.copy()


def _read_screen(game: Any) -> np.ndarray:
    return game.observation("grayscale")


def _read_downscaled_screen(game: Any) -> np.ndarray:
    import cv2  # slow to import, and only the CNN needs it

    size = CNN_FRAME_SIZE, CNN_FRAME_SIZE
    return cv2.resize(_read_screen(game), size, interpolation=cv2.INTER_AREA)


OBSERVATION_SOURCES = {
    "ram": ObservationSource((2, 2048), _read_ram),
    "screen": ObservationSource((2, SCREEN_HEIGHT, SCREEN_WIDTH), _read_screen),
    "frames": ObservationSource(
        (CNN_FRAME_COUNT, CNN_FRAME_SIZE, CNN_FRAME_SIZE), _read_downscaled_screen
    ),
}


def import_emulator_class() -> Any:
    """Return the emulator class, or raise RuleshieldError with the install command."""
    import_optional("gym_super_mario_bros", "domain=mario")
    from gym_super_mario_bros import SuperMarioBrosEnv

    class Emulator(SuperMarioBrosEnv):
        """Skips the package's reward and most of its ``info``, which are slow to compute."""

        def _get_reward(self) -> float:
            return 0.0

        def _get_info(self) -> dict[str, Any]:
            return {"x_pos": self._x_position, "flag_get": self._flag_get, "time": self._time}

    return Emulator


class MarioEnv(gym.Env):
    """One stage of world 1.

    An episode starts with a random wait and a random number of walking frames. Enemies spawn by
    scroll position, so with a wait alone one fixed action sequence would always succeed. The
    reward is the progress to the right, a penalty for a death, and a bonus for the flag or the axe.

    Args:
        stage: The stage, from 1 to 4.
        observation_keys: The keys of ``OBSERVATION_SOURCES`` to observe. The observation also has
            ``jump_held``, which is 1 if the last action pressed the jump button.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(
        self, stage: int, observation_keys: tuple[str, ...], render_mode: str = "rgb_array"
    ) -> None:
        self.game = import_emulator_class()(target=(1, stage))
        self.render_mode = render_mode
        self.action_space = gym.spaces.Discrete(len(ACTIONS))
        shapes = {key: OBSERVATION_SOURCES[key].shape for key in observation_keys}
        spaces = {key: gym.spaces.Box(0, 255, shape, np.uint8) for key, shape in shapes.items()}
        self.observation_space = gym.spaces.Dict(
            {**spaces, "jump_held": gym.spaces.Box(0, 1, (1,), np.uint8)}
        )
        self._histories = {key: deque[np.ndarray](maxlen=shape[0]) for key, shape in shapes.items()}
        self._is_open = True

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.game.reset()
        wait_frames, walk_frames = self.np_random.integers(
            (1, 0), (MAX_START_WAIT, MAX_START_WALK), endpoint=True
        )
        for buttons in [0] * wait_frames + [_BUTTON_RIGHT] * walk_frames:
            *_, info = self.game.step(buttons)
        self._x = self._max_x = info["x_pos"]
        self._stalled_steps = 0
        for history in self._histories.values():
            history.clear()
        return self._build_observation(0), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict[str, Any]]:
        buttons = _BUTTONS_BY_ACTION[action]
        for _ in range(FRAME_SKIP):
            _, _, is_game_over, _, game_info = self.game.step(buttons)
            if is_game_over:
                break
        x, reached_goal = game_info["x_pos"], game_info["flag_get"]
        timed_out = game_info["time"] == 0
        died = is_game_over and not reached_goal and not timed_out

        displacement = x - self._x
        teleported = abs(displacement) > _MAX_STEP_DISPLACEMENT
        self._x = x
        self._stalled_steps += 1
        if x > self._max_x or teleported:
            self._max_x, self._stalled_steps = x, 0

        progress_reward = displacement / _PIXELS_PER_REWARD * (not teleported)
        reward = progress_reward + _DEATH_REWARD * died + _GOAL_REWARD * reached_goal
        truncated = timed_out or self._stalled_steps >= MAX_STALLED_STEPS
        info = {"death": died, "goal": reached_goal, "x": x}
        return self._build_observation(buttons), reward, died or reached_goal, truncated, info

    def render(self) -> Any:
        return self.game.screen.copy()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.game.close()

    def _build_observation(self, buttons: int) -> dict[str, np.ndarray]:
        observation = {"jump_held": np.array([buttons & _BUTTON_A], dtype=np.uint8)}
        for key, history in self._histories.items():
            shape, read = OBSERVATION_SOURCES[key]
            copy_count = 1 if history else shape[0]  # a reset fills the whole stack
            history.extend([read(self.game)] * copy_count)
            observation[key] = np.array(history)
        return observation
