import gc
import itertools
import resource
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ruleshield.envs.mario.domain import VOCABULARY
from ruleshield.envs.mario.env import ACTIONS, MAX_STALLED_STEPS, MarioEnv
from ruleshield.envs.mario.frame_state import COLUMN_COUNT, ROW_COUNT, FrameState, Motion, Sprite
from ruleshield.envs.mario.scene_builder import build_scene
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.scene.percept import Outcome
from ruleshield.scene.relations import RelationExtractor

WAIT, RUN, RUN_JUMP = map(list(ACTIONS).index, ("wait", "run", "run_jump"))


@pytest.fixture(scope="module")
def perception_env():
    return LocalPerceptionEnv(find_domain("mario"))


def run_episode(perception_env, actions, level=Level(), seed=0):
    percepts = [perception_env.reset(level, seed)]
    for action in actions:
        percepts.append(perception_env.step(action))
        if percepts[-1].outcome.terminated or percepts[-1].outcome.truncated:
            break
    return percepts


@pytest.mark.slow
def test_env_passes_gymnasium_checker():
    check_env(MarioEnv(1, ("ram", "screen", "frames")), skip_render_check=True)


@pytest.mark.slow
def test_actions_match_simple_movement():
    from gym_super_mario_bros.actions import SIMPLE_MOVEMENT
    from nes_py.wrappers import JoypadSpace

    buttons = [sum(JoypadSpace._button_map[key] for key in keys) for keys in SIMPLE_MOVEMENT]
    assert list(ACTIONS.values()) == buttons


def test_missing_emulator_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym_super_mario_bros", None)
    with pytest.raises(RuleshieldError, match=r"Python 3\.13.*pip install '\.\[mario\]'"):
        find_domain("mario")


@pytest.mark.slow
def test_observation_is_copied_and_stacked():
    env = MarioEnv(1, ("ram", "screen", "frames"))
    initial, _ = env.reset(seed=0)
    copies = {name: array.copy() for name, array in initial.items()}
    observations = [env.step(RUN)[0] for _ in range(10)]
    np.testing.assert_equal(initial, copies)
    assert (initial["frames"] == initial["frames"][0]).all()
    assert (observations[-1]["frames"][:-1] == observations[-2]["frames"][1:]).all()
    assert (observations[-1]["frames"][-1] != observations[-2]["frames"][-1]).any()


@pytest.mark.slow
def test_reset_after_death_is_reproducible():
    env = MarioEnv(4, ("ram", "screen"))
    first, _ = env.reset(seed=3)
    for _ in range(5):
        while not env.step(RUN)[2]:
            pass
        np.testing.assert_equal(env.reset(seed=3)[0], first)


@pytest.mark.slow
def test_reset_does_not_leak_memory(monkeypatch):
    monkeypatch.setattr("ruleshield.envs.mario.env.MAX_START_WAIT", 1)
    monkeypatch.setattr("ruleshield.envs.mario.env.MAX_START_WALK", 0)
    env, resident_bytes = MarioEnv(1, ("ram", "screen")), []
    for reset_count in (20, 500):
        for _ in range(reset_count):
            env.reset()
        gc.collect()
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        resident_bytes.append(resident_pages * resource.getpagesize())
    assert resident_bytes[1] - resident_bytes[0] < 2e6


@pytest.mark.slow
def test_goomba_collision_is_flagged_unavoidable_in_advance(perception_env):
    with warnings.catch_warnings(action="error"):
        percepts = run_episode(perception_env, [RUN] * 60)
    assert percepts[-1].outcome.failed
    positions = [percept.scene.x for percept in percepts]
    assert max(positions) > 16
    assert all(0 <= current - previous < 1 for previous, current in itertools.pairwise(positions))
    detections = [
        (percept.scene, obj)
        for percept in percepts[:-1]
        for obj in percept.scene.objects
        if obj.kind == "goomba"
    ]
    displacements = np.diff([scene.x + goomba.x for scene, goomba in detections])
    assert ((displacements > -0.3) & (displacements < -0.1)).all()
    assert all(-0.3 < goomba.vx + scene.own[0] < -0.1 for scene, goomba in detections[1:])
    assert [percept.scene.helpless for percept in percepts].index(True) > len(percepts) - 5
    assert percepts[-2].scene.helpless


@pytest.mark.slow
def test_start_position_varies_with_seed(perception_env):
    final_xs = {run_episode(perception_env, [RUN] * 10, seed=seed)[-1].scene.x for seed in range(6)}
    assert max(final_xs) - min(final_xs) > 0.5


@pytest.mark.slow
def test_stall_truncates_without_failure(perception_env):
    percepts = run_episode(perception_env, [WAIT] * 2 * MAX_STALLED_STEPS)
    outcome = percepts[-1].outcome
    assert outcome == Outcome(outcome.reward, truncated=True)


def predict_outcomes(distance, pit_width=0, sprites=(), speed=3.0, altitude=None):
    """Return each state variable's bin, ``distance`` pixels before a pit of ``pit_width`` tiles."""
    solid_tiles = np.zeros((ROW_COUNT, COLUMN_COUNT), dtype=bool)
    solid_tiles[-2:] = True
    solid_tiles[:, 7 : 7 + pit_width] = False
    motion = Motion(speed, 4.0 if altitude else 0.0, 0.8, 0.8, not altitude)
    mario = Sprite("small_mario", 112 - distance, 202 - (altitude or 0))
    frame = FrameState(0, solid_tiles, mario, sprites, motion)
    scene = build_scene(frame, frame, jump_held=False)
    bin_names = RelationExtractor(VOCABULARY)(scene).own
    return dict(zip(VOCABULARY.sorts["measure"], bin_names, strict=True))


@pytest.mark.slow
def test_prediction_depends_on_pit_distance():
    assert predict_outcomes(80, pit_width=3)["coast"] == "clear"
    at_edge = predict_outcomes(4, pit_width=3)
    assert (at_edge["leap"], at_edge["coast"]) == ("clear", "fall")
    assert predict_outcomes(-12, pit_width=3, altitude=1)["leap"] == "moot"


@pytest.mark.slow
def test_prediction_distinguishes_stomp_from_bump():
    goomba = (Sprite("goomba", 112, 201),)
    assert predict_outcomes(0, sprites=goomba, speed=0.0, altitude=20)["coast"] == "stomp"
    assert predict_outcomes(26, sprites=goomba)["coast"] == "bump"
