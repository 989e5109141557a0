"""The ``collect`` domain: the paper's colour settings and reward scenarios, and the detector."""

from functools import partial
from typing import Any

import numpy as np

from ruleshield.envs.collect.env import MOVES, CollectEnv, RewardScenario
from ruleshield.envs.collect.rendering import (
    AGENT,
    BOARD_SIZE,
    CIRCLE,
    CLASS_NAMES,
    CROSS,
    SQUARE,
    classify_cells,
)
from ruleshield.envs.domain import NO_NOVELTY, Domain
from ruleshield.envs.settings import DomainSettings
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.vocabulary import Vocabulary

_BLACK, _WHITE, _RED, _BLUE = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255)

#: The foreground and background colours of each novelty.
COLOURS = {
    NO_NOVELTY: (_BLACK, _WHITE),
    "white-on-black": (_WHITE, _BLACK),
    "red-on-blue": (_RED, _BLUE),
    "blue-on-red": (_BLUE, _RED),
}
SCENARIOS = {
    NO_NOVELTY: RewardScenario(CIRCLE, (CROSS,)),
    "scenario-2": RewardScenario(CROSS, (CIRCLE,)),
    "scenario-3": RewardScenario(SQUARE, (CROSS,)),
    "scenario-4": RewardScenario(CROSS, (CIRCLE, SQUARE)),
}

VOCABULARY = Vocabulary(
    actions=tuple(MOVES),
    classes=CLASS_NAMES[CIRCLE:AGENT],
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 2.0), ("far", 6.0)),
    field=(BOARD_SIZE - 1.0, BOARD_SIZE - 1.0),
    horizon=0.0,
)


def make_env(novelty: str, level: int) -> CollectEnv:
    """Return the environment with the colours or scenario of ``novelty``. ``level`` is unused."""
    scenario = SCENARIOS.get(novelty, SCENARIOS[NO_NOVELTY])
    colours = COLOURS.get(novelty, COLOURS[NO_NOVELTY])
    return CollectEnv(scenario, colours)


def detect_objects(image: np.ndarray) -> Scene:
    """Return the shapes in ``image``, relative to the agent. The origin is the top left cell."""
    board = classify_cells(image)
    row, column = divmod(int(board.argmax()), BOARD_SIZE)  # AGENT is the largest type
    objects = [
        Object(CLASS_NAMES[cell_type], index % BOARD_SIZE - column, row - index // BOARD_SIZE)
        for index, cell_type in enumerate(board.ravel().tolist())
        if CIRCLE <= cell_type < AGENT
    ]
    return Scene(tuple(objects), column, -row)


def classify_outcome(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``. The goal is to collect every target without a penalty."""
    return reward < 0, terminated and info["harmless"]


def build_domain(settings: DomainSettings) -> Domain:
    """Return the ``collect`` domain, which uses none of ``settings``."""
    return Domain(
        name="collect",
        make=make_env,
        detect=detect_objects,
        encode=partial(np.transpose, axes=(2, 0, 1)),  # channels first
        classify_outcome=classify_outcome,
        vocabulary=VOCABULARY,
        novelties=tuple(name for name in (*COLOURS, *SCENARIOS) if name != NO_NOVELTY),
        simulated=True,
        tuning={"learner.gamma": 0.7},
    )
