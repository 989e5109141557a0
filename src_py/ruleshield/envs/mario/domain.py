"""The ``mario`` domain: its vocabulary, its two detectors and its two policy inputs."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ruleshield.envs.domain import Domain
from ruleshield.envs.mario.detector_training import load_detector
from ruleshield.envs.mario.env import ACTIONS, CNN_FRAME_COUNT, MarioEnv, import_emulator_class
from ruleshield.envs.mario.features import encode_scene
from ruleshield.envs.mario.frame_state import TILE_SIZE, FrameState
from ruleshield.envs.mario.ram_detector import read_ram
from ruleshield.envs.mario.scene_builder import build_scene
from ruleshield.envs.settings import DomainSettings
from ruleshield.scene.objects import Scene
from ruleshield.scene.vocabulary import Vocabulary

NOVELTIES = ("1-2", "1-3", "1-4")

_ENEMY_CLASSES = (
    "goomba",
    "koopa",
    "paratroopa",
    "shell",
    "piranha",
    "firebar",
    "flame",
    "bowser",
    "creature",
)
#: The outcome codes of ``trajectory_prediction``.
_OUTCOME_BINS = (("fall", 0), ("bump", 1), ("stomp", 2), ("tight", 3), ("clear", 4), ("moot", 5))

VOCABULARY = Vocabulary(
    actions=tuple(ACTIONS),
    classes=(*_ENEMY_CLASSES, "powerup", "lift", "block", "pit"),
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 2.5), ("far", 6.0)),
    field=(6.0, 6.0),
    cones=8,
    horizon=0.0,
    unit="tile",
    own=(
        ("speed", (("backward", -0.05), ("slow", 0.2), ("walking", 0.45), ("running", 1.0))),
        ("climb", (("falling", -0.01), ("level", 0.0), ("rising", 2.0))),
        ("footing", (("air", 0), ("ground", 1))),
        ("jump_button", (("up", 0), ("down", 1))),
        ("leap", _OUTCOME_BINS),
        ("coast", _OUTCOME_BINS),
        ("brake", _OUTCOME_BINS),
    ),
    class_groups=(("enemy", _ENEMY_CLASSES),),
    action_groups=(
        ("jumping", ("walk_jump", "run_jump", "jump")),
        ("running_on", ("wait", "walk", "run")),
    ),
)

TUNING = {
    "steps": 100_000,
    "base_steps": 100_000,
    "learner.gamma": 0.95,
    "learner.hidden": (128, 64),
    "learner.learning_rate": 3e-4,
    "learner.lookahead": 5,
    "learner.capacity": 50_000,
    "learner.target_every": 200,
    "exploration.steps": 1000,
    "exploration.end": 0.002,
    "exploration.directed": False,
    "exploration.hold": 8,
    "exploration.idle": 12,
    "exploration.lost": 0.3,
    "detection.surprise": False,
    "detection.drop": 2.0,  # disabled: one level's replay buffer is still useful on the next
    "shield.lead": 2,
    "induction.late": True,
    "induction.failure_cost": 3.0,
    "ppo.gamma": 0.95,
    "ppo.rollout": 512,
    "ppo.epochs": 10,
    "ppo.learning_rate": 5e-4,
    "ppo.entropy": 0.01,
}
_CNN_TUNING = {
    "learner.frames": CNN_FRAME_COUNT,
    "learner.double": False,
    "learner.batch": 32,
    "learner.update_every": 4,
    "learner.learning_rate": 1e-4,
}


class _CachedSceneDetector:
    """Builds a scene from the two frames in ``observation[observation_key]``.

    Each frame occurs in two observations, and the encoder requests each scene a second time, so
    both are cached.
    """

    def __init__(self, observation_key: str, detect_frame: Callable[[bytes], FrameState]) -> None:
        self.observation_key = observation_key
        detect_frame = lru_cache(maxsize=4)(detect_frame)

        @lru_cache(maxsize=1)
        def detect_scene(previous: bytes, current: bytes, jump_held: bool) -> Scene:
            return build_scene(detect_frame(previous), detect_frame(current), jump_held)

        self._detect_scene = detect_scene

    def __call__(self, observation: dict[str, np.ndarray]) -> Scene:
        previous, current = observation[self.observation_key]
        jump_held = bool(observation["jump_held"][0])
        return self._detect_scene(previous.tobytes(), current.tobytes(), jump_held)


def make_env(observation_keys: tuple[str, ...], novelty: str, level: int) -> MarioEnv:
    """Return the stage that ``novelty`` names, or 1-1. ``level`` has no effect."""
    stage = int(novelty[-1]) if novelty else 1
    return MarioEnv(stage, observation_keys)


def classify_outcome(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``: a death is a failure, and the flag or the axe the goal."""
    return info["death"], info["goal"]


def locate_agent(env: Any) -> tuple[float, float, float]:
    """Return Mario's centre on the screen of ``env``, in pixels, and the pixels per tile."""
    _, x, y = read_ram(env.game.ram.tobytes()).mario
    return x, y, TILE_SIZE


def build_domain(settings: DomainSettings) -> Domain:
    """Return the ``mario`` domain for ``settings.perception`` and ``settings.input``."""
    import_emulator_class()  # report a missing package before a run writes any file
    if settings.perception == "pixels":
        detect = _CachedSceneDetector("screen", lambda screen: load_detector().detect_frame(screen))
    else:
        detect = _CachedSceneDetector("ram", read_ram)
    uses_cnn = settings.input == "frames"
    observation_keys = (detect.observation_key, "frames") if uses_cnn else (detect.observation_key,)

    def encode_observation(observation: dict[str, np.ndarray]) -> np.ndarray:
        return observation["frames"] if uses_cnn else encode_scene(detect(observation))

    return Domain(
        name="mario",
        make=partial(make_env, observation_keys),
        detect=detect,
        encode=encode_observation,
        classify_outcome=classify_outcome,
        vocabulary=VOCABULARY,
        novelties=NOVELTIES,
        simulated=True,
        locate_agent=locate_agent,
        tuning={**TUNING, **(_CNN_TUNING if uses_cnn else {})},
    )
