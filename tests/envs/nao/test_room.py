import os
import random
import sys
from unittest import mock

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.envs.nao.env import TIME_LIMIT, NaoEnv
from ruleshield.envs.nao.room import LEFT, NOVELTIES, PAPER_ROOM, PUSH, RIGHT, generate_room
from ruleshield.envs.nao.sensors import compute_colour_masks, detect_objects
from ruleshield.errors import RuleshieldError

pytest.importorskip("mujoco")


def test_paper_room_solution_and_random_success_rate():
    assert PAPER_ROOM.routes[None] == (RIGHT, LEFT, PUSH)
    rng, success_count = random.Random(0), 0
    for _ in range(3000):
        pose = PAPER_ROOM.start
        for _ in range(10):
            pose = pose and PAPER_ROOM.get_next_pose(pose, rng.randrange(4))
        success_count += pose is None
    probability = PAPER_ROOM.compute_random_success_probability()
    assert success_count / 3000 == pytest.approx(probability, abs=0.02)
    assert probability <= 0.15


@settings(max_examples=30)
@given(st.sampled_from(NOVELTIES), st.integers(0, 10**9))
@pytest.mark.slow
def test_generated_room_is_valid_and_reproducible(novelty, level):
    room = generate_room(novelty, level)
    assert room == generate_room(novelty, level)
    assert {RIGHT, LEFT, PUSH} <= set(room.routes[None])
    assert room.compute_random_success_probability() <= 0.15
    assert (room.get_colour("R") != "red") == (novelty == "swapped-colours")


@pytest.mark.parametrize(
    "room", [PAPER_ROOM, *(generate_room(novelty, 3) for novelty in NOVELTIES)]
)
@pytest.mark.slow
def test_detections_match_map_and_goal_is_hidden(room):
    env = NaoEnv(room)
    for seed, (pose, route) in enumerate(room.routes.items()):
        readings, _ = env.reset(seed=seed)
        for action in route:
            readings, reward, terminated, _, info = env.step(action)
        if pose is None:
            assert (reward, terminated, info["moved"]) == (10, True, True)
            continue
        nearest = min(detect_objects(readings).objects, key=lambda obj: obj.y)
        assert nearest.kind == room.get_colour(room.get_cell_ahead(pose))
        assert 0.28 < nearest.y < 0.45
        assert not compute_colour_masks(readings["camera"])["green"].any()


@pytest.mark.slow
def test_box_push_fails_and_time_limit_does_not():
    env = NaoEnv(PAPER_ROOM)
    env.reset(seed=0)
    readings, _, terminated, _, info = env.step(PUSH)
    assert info == {"failed": True, "moved": False} and not terminated
    assert readings["odometry"][:2] == pytest.approx([0, 0], abs=0.1)
    *_, terminated, truncated, info = [env.step(LEFT) for _ in range(TIME_LIMIT - 1)][-1]
    assert truncated and not terminated and not info["failed"]


@pytest.mark.slow
def test_episode_depends_only_on_seed():
    def run_episode(env, seed):
        return [env.reset(seed=seed)[0], *(env.step(action)[0] for action in (RIGHT, LEFT, PUSH))]

    reused_env = NaoEnv(PAPER_ROOM)
    other_episode = run_episode(reused_env, 1)
    reused_env.reset(seed=2)
    np.testing.assert_equal(run_episode(reused_env, 3), run_episode(NaoEnv(PAPER_ROOM), 3))
    assert not np.array_equal(other_episode[0]["camera"], run_episode(reused_env, 3)[0]["camera"])


@pytest.mark.slow
def test_env_passes_gymnasium_checker():
    check_env(NaoEnv(PAPER_ROOM), skip_render_check=True)


def test_missing_mujoco_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruleshield.envs.nao.simulator", None)
    with pytest.raises(RuleshieldError, match=r"pip install '\.\[sim\]'"):
        NaoEnv(PAPER_ROOM).reset()


@pytest.mark.slow
def test_graph_requires_mujoco_only_for_mujoco_simulator(monkeypatch, tmp_path):
    graph = pytest.importorskip("ruleshield_nodes.runtime.graph_runner")
    monkeypatch.setitem(sys.modules, "mujoco", None)
    monkeypatch.delitem(sys.modules, "ruleshield.envs.nao.simulator", raising=False)
    arguments = {"simulator": "webots", "out": tmp_path}
    assert graph.build_launch_plan(graph.find_graph("nao"), arguments).nodes
    expected_error = pytest.raises(RuleshieldError, match=r"pip install '\.\[sim\]'")
    with (
        mock.patch.dict(os.environ),
        expected_error,
        graph.start_graph("nao", {"out": tmp_path}, []),
    ):
        pass


@pytest.mark.parametrize("agent", ["adc", "rdq"])
@pytest.mark.slow
def test_graph_has_concepts_node_only_for_adc(agent, tmp_path):
    graph = pytest.importorskip("ruleshield_nodes.runtime.graph_runner")
    plan = graph.build_launch_plan(graph.find_graph("nao"), {"agent": agent, "out": tmp_path})
    assert ("concepts" in dict(plan.nodes)) == (agent == "adc")
