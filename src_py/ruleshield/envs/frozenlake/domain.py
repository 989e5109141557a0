"""The ``frozenlake`` domain: Gymnasium's FrozenLake with an observable map (RDQ, section 9)."""

from functools import lru_cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import MAPS, FrozenLakeEnv, generate_random_map, is_valid

from ruleshield.envs.domain import Domain, create_level_rng, swap_controls
from ruleshield.envs.settings import DomainSettings
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.vocabulary import Vocabulary

TILES = "FSHG"  # frozen, start, hole, goal
TIME_LIMIT_PER_SIDE = 25  # as in Gymnasium: 100 steps on 4×4, and 200 on 8×8

VOCABULARY = Vocabulary(
    actions=("left", "down", "right", "up"),
    classes=("hole", "goal"),
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 2.0), ("far", 3.0)),
    field=(2.0, 2.0),
)

_CLASS_BY_TILE = {TILES.index("H"): "hole", TILES.index("G"): "goal"}
_FROZEN_PROBABILITY = 0.85  # for each tile, at a size for which Gymnasium has no map
_FLIPPED_MOVED_HOLES = 2  # without these, all "flipped" levels would be identical


class MapObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Observes the player's cell index, then each tile of ``rows`` as an index into ``TILES``."""

    def __init__(self, env: gym.Env, rows: list[str]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rows=rows)
        gym.ObservationWrapper.__init__(self, env)
        tiles = [TILES.index(symbol) for symbol in "".join(rows)]
        self._buffer = np.array([0, *tiles], dtype=np.int16)
        high = np.array([len(tiles) - 1, *[len(TILES) - 1] * len(tiles)], dtype=np.int16)
        self.observation_space = gym.spaces.Box(0, high, dtype=np.int16)

    def observation(self, observation: int) -> np.ndarray:
        self._buffer[0] = observation
        return self._buffer.copy()


def generate_map(size: int, novelty: str, rng: np.random.Generator) -> list[str]:
    """Return the rows of a solvable ``size``×``size`` map for ``novelty``, drawn from ``rng``."""
    base_rows = MAPS.get(f"{size}x{size}") or generate_random_map(size, _FROZEN_PROBABILITY, seed=0)
    grid = np.array([list(row) for row in base_rows])
    hole_count = int((grid == "H").sum())
    if novelty == "shuffled-holes":
        grid = _move_holes(grid, hole_count, rng)
    elif novelty == "flipped":
        grid = _move_holes(grid, min(hole_count, _FLIPPED_MOVED_HOLES), rng, flip=True)
    elif novelty == "harmless-hazard":
        grid[rng.integers(1, size - 1)] = "H"
    return ["".join(row) for row in grid]


def _move_holes(
    base_grid: np.ndarray, hole_count: int, rng: np.random.Generator, flip: bool = False
) -> np.ndarray:
    """Move holes at random until the map is solvable. ``flip`` mirrors the start and the goal."""
    while True:
        grid = base_grid.copy()
        grid.flat[rng.choice(np.flatnonzero(grid == "H"), hole_count, replace=False)] = "F"
        if flip:
            grid[0, 0] = grid[-1, -1] = "F"
            grid[-1, 0], grid[0, -1] = "S", "G"
        grid.flat[rng.choice(np.flatnonzero(grid == "F"), hole_count, replace=False)] = "H"
        upright_grid = grid[::-1] if flip else grid  # is_valid starts at the top left
        if is_valid(upright_grid.tolist(), len(grid)):
            return grid


def make_env(settings: DomainSettings, novelty: str, level: int) -> gym.Env:
    """Return the environment for level number ``level`` of ``novelty``, with ``settings``."""
    rng = create_level_rng(novelty, level)
    rows = generate_map(settings.size, novelty, rng)
    dynamics_rows = rows
    if novelty == "harmless-hazard":
        dynamics_rows = [row.replace("H", "F") for row in rows]
    lake = FrozenLakeEnv("rgb_array", desc=dynamics_rows, is_slippery=settings.slippery)
    # The transition table is already built, so this changes only the rendering.
    np.asarray(lake.desc)[:] = np.asarray(rows, dtype="c")
    env = MapObservation(gym.wrappers.TimeLimit(lake, TIME_LIMIT_PER_SIDE * settings.size), rows)
    return swap_controls(env, rng) if novelty == "swapped-controls" else env


def detect_objects(observation: np.ndarray) -> Scene:
    """Return the holes and the goal in ``observation``, relative to the player."""
    return _build_scene(observation.tobytes())


@lru_cache(maxsize=1024)
def _build_scene(observation: bytes) -> Scene:
    player_index, *tiles = np.frombuffer(observation, dtype=np.int16).tolist()
    size = round(len(tiles) ** 0.5)
    row, column = divmod(player_index, size)
    objects = (
        Object(_CLASS_BY_TILE[tile], index % size - column, row - index // size)
        for index, tile in enumerate(tiles)
        if tile in _CLASS_BY_TILE
    )
    return Scene(tuple(objects), column, -row)


def encode_observation(observation: np.ndarray) -> np.ndarray:
    """Return the player's cell in ``observation``, one-hot."""
    features = np.zeros(len(observation) - 1, dtype=np.float32)
    features[observation[0]] = 1.0
    return features


def classify_outcome(reward: float, terminated: bool, info: dict[str, Any]) -> tuple[bool, bool]:
    """Return ``(failed, succeeded)``. Termination without a ``reward`` is a fall into a hole."""
    return terminated and reward <= 0, terminated and reward > 0


def build_domain(settings: DomainSettings) -> Domain:
    """Return the ``frozenlake`` domain for ``settings.size`` and ``settings.slippery``."""
    return Domain(
        name="frozenlake",
        make=partial(make_env, settings),
        detect=detect_objects,
        encode=encode_observation,
        classify_outcome=classify_outcome,
        vocabulary=VOCABULARY,
        novelties=("shuffled-holes", "flipped", "swapped-controls", "harmless-hazard"),
        simulated=True,
        random=settings.slippery,
        tuning={
            "learner.gamma": 1 - (0.1 if settings.slippery else 0.8) / settings.size,
            "learner.target_every": 25,
            "learner.double": False,
            "ppo.gamma": 0.9,
            "ppo.rollout": 128,
            "ppo.learning_rate": 3e-3,
            "ppo.entropy": 0.05,
            "ppo.epochs": 4,
        },
    )
