"""Train the pixel detector on labels from RAM, and cache it on disk.

Its tables are derived from Nintendo's artwork, so they are built on the user's machine.
"""

import io
import logging
import os
import random
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from ruleshield.envs.mario.env import ACTIONS, import_emulator_class
from ruleshield.envs.mario.frame_state import FRAME_SKIP
from ruleshield.envs.mario.pixel_detector import PixelDetector, PixelDetectorTrainer
from ruleshield.envs.mario.ram_detector import (
    IS_SMALL_ADDRESS,
    POWERUP_ADDRESS,
    Y_ADDRESS,
    read_ram,
)
from ruleshield.file_io import wait_for_directory_lock, write_bytes

logger = logging.getLogger(__name__)

STAGES = (1, 2, 3, 4)
STEPS_PER_STAGE = 1000

_CACHE_FILE_NAME = "mario-detector-1.npz"  # increment the version when the detector changes
_CACHE_READ_ERRORS = (OSError, EOFError, KeyError, ValueError, RuntimeError, BadZipFile, zlib.error)

_ACTION_WEIGHTS = {"run_jump": 8, "run": 5, "walk_jump": 1, "jump": 1, "wait": 1, "back": 1}
_ACTION_REPEAT_RANGE = (1, 7)  # steps
_MAX_STALLED_STEPS = 15  # without a new maximum of x
_REWIND_RANGE = (4, 20)  # steps
_TELEPORT_PROBABILITY = 0.5
_TELEPORT_Y_RANGE = (16, 128)  # pixels
_TRAINING_BIG_MARIO_PROBABILITY = 0.2


class LabelledFrame(NamedTuple):
    """A greyscale ``screen``, and the ``ram`` that it renders, which is one frame older."""

    screen: bytes
    ram: bytes


def collect_frames(
    stage: int, seed: int, step_count: int, big_mario_probability: float = 0.0
) -> Iterator[LabelledFrame]:
    """Yield frames from random play, rewinding the emulator after each death or stall.

    Random actions alone cover little of a stage, so a rewind often teleports Mario upwards.

    Args:
        stage: The stage of world 1, from 1 to 4.
        seed: Seeds the actions and the rewinds.
        step_count: The number of steps. A step that causes a rewind yields no frame.
        big_mario_probability: The probability that Mario is big after a rewind.
    """
    game = import_emulator_class()(target=(1, stage))
    rng = random.Random(f"{stage} {seed}")
    game.reset()
    snapshots = [game.dump_state()]
    stalled_steps = max_x = remaining_repeats = 0
    for _ in range(step_count):
        remaining_repeats -= 1
        if remaining_repeats <= 0:
            [action] = rng.choices(list(_ACTION_WEIGHTS), list(_ACTION_WEIGHTS.values()))
            remaining_repeats = rng.randint(*_ACTION_REPEAT_RANGE)
        for _ in range(FRAME_SKIP):
            ram = game.ram.tobytes()
            _, _, is_game_over, _, info = game.step(ACTIONS[action])
            if is_game_over:
                break
        stalled_steps = 0 if info["x_pos"] > max_x else stalled_steps + 1
        max_x = max(max_x, info["x_pos"])
        if not is_game_over and stalled_steps < _MAX_STALLED_STEPS:
            snapshots.append(game.dump_state())
            yield LabelledFrame(game.observation("grayscale").tobytes(), ram)
            continue

        kept_count = 1 if info["flag_get"] else max(len(snapshots) - rng.randint(*_REWIND_RANGE), 1)
        del snapshots[kept_count:]
        game.load_state(snapshots[-1])
        is_big = rng.random() < big_mario_probability
        game.ram[POWERUP_ADDRESS] = is_big
        game.ram[IS_SMALL_ADDRESS] = not is_big
        if rng.random() < _TELEPORT_PROBABILITY:
            game.ram[Y_ADDRESS] = rng.randrange(*_TELEPORT_Y_RANGE)
        stalled_steps = max_x = remaining_repeats = 0
    game.close()


def train_detector(
    stages: tuple[int, ...] = STAGES, step_count: int = STEPS_PER_STAGE
) -> PixelDetector:
    """Train a detector on ``step_count`` steps of each of ``stages``."""
    trainer = PixelDetectorTrainer()
    for stage in stages:
        for frame in collect_frames(stage, 0, step_count, _TRAINING_BIG_MARIO_PROBABILITY):
            trainer.add_frame(frame.screen, read_ram(frame.ram))
    return trainer.build_detector()


@cache
def load_detector() -> PixelDetector:
    """Load the detector from the user's cache, or train it if the file is missing or corrupt."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ruleshield")
    path = cache_directory / _CACHE_FILE_NAME
    with wait_for_directory_lock(cache_directory):
        try:
            with path.open("rb") as file, np.load(file) as tables:
                return PixelDetector(*(tables[name] for name in PixelDetector._fields))
        except _CACHE_READ_ERRORS:
            logger.warning("No valid pixel detector is cached; training one into %s", path)
        detector = train_detector()
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **detector._asdict())
        write_bytes(path, buffer.getvalue())
        return detector
