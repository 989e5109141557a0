"""The ``nao`` domain: its vocabulary, levels and default settings."""

from typing import Any

from ruleshield.envs.domain import Domain
from ruleshield.envs.nao import sensors
from ruleshield.envs.nao.env import NaoEnv
from ruleshield.envs.nao.room import ACTIONS, COLOURS, NOVELTIES, generate_room
from ruleshield.envs.settings import DomainSettings
from ruleshield.scene.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    actions=ACTIONS,
    classes=tuple(COLOURS),
    bands=(("reach", 0.6), ("near", 1.5), ("far", 5.0)),
    field=(5.0, 5.0),
    horizon=0.0,
    unit="m",
    own=(("heading", (("as_started", 45), ("left", 135), ("back", 225), ("right", 315))),),
)


def make_env(novelty: str, level: int) -> NaoEnv:
    """Return the environment for level number ``level`` of ``novelty``."""
    return NaoEnv(generate_room(novelty, level))


def classify_outcome(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``. Only the goal sets ``terminated``."""
    return info["failed"], terminated


def build_domain(settings: DomainSettings) -> Domain:
    """Return the ``nao`` domain, which uses none of ``settings``."""
    return Domain(
        name="nao",
        make=make_env,
        detect=sensors.detect_objects,
        encode=sensors.encode_observation,
        classify_outcome=classify_outcome,
        vocabulary=VOCABULARY,
        novelties=NOVELTIES,
        simulated=True,
        tuning={
            "steps": 1000,
            "base_steps": 1000,
            "exploration.steps": 600,
            "detection.surprise": False,  # it predicts from position, and ignores the heading
            "learner.gamma": 0.8,
            "learner.warm_up": 50,
            "learner.target_every": 25,
            "adc.knowledge": "mobility",
        },
    )
