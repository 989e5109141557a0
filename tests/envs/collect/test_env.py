import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ruleshield.envs.collect.domain import COLOURS, SCENARIOS, build_domain, make_env
from ruleshield.envs.collect.rendering import (
    AGENT,
    BOARD_SIZE,
    CIRCLE,
    CROSS,
    EMPTY,
    SQUARE,
    build_sprites,
    classify_cells,
    draw_board,
)
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.training.ltn_agent_factory import build_grid
from ruleshield.training.ltn_evaluation import compute_normalised_reward

DOMAIN = build_domain(None)
GRID = build_grid(DOMAIN)
BOARDS = arrays(int, (BOARD_SIZE, BOARD_SIZE), elements=st.integers(EMPTY, AGENT))
RGB_COLOURS = st.tuples(*[st.integers(0, 255)] * 3)
LEFT, RIGHT = 2, 3


class ScriptedAgent:
    def __init__(self, select_action):
        self._select_action = select_action

    def select_greedy_action(self, percept, rng):
        return self._select_action(percept.scene)


@pytest.mark.slow
@given(BOARDS, RGB_COLOURS, RGB_COLOURS, st.integers(0, 99))
def test_classify_cells_tolerates_colours_and_noise(board, foreground, background, seed):
    assume(np.linalg.norm(np.subtract(foreground, background)) > 80)
    image = draw_board(board, build_sprites(foreground, background))
    noise = np.random.default_rng(seed).normal(0, 8, image.shape)
    noisy_image = (image + noise).clip(0, 255).astype(np.uint8)
    assert (classify_cells(noisy_image) == board).all()


@pytest.mark.parametrize("novelty", COLOURS)
def test_type_maps_match_board(novelty):
    env = LocalPerceptionEnv(DOMAIN)
    for seed in range(30):
        maps = GRID.compute_type_maps(env.reset(Level(novelty), seed).scene)
        board = env.simulator.env.board.reshape(-1, 1)
        assert (maps == (board == [CIRCLE, SQUARE, CROSS, AGENT, EMPTY])).all()
        assert maps.sum(0).min() >= 1


@pytest.mark.parametrize(
    ("novelty", "expected_rewards"),
    [
        ("", [1, 0, -1]),
        ("scenario-2", [-1, 0, 1]),
        ("scenario-3", [0, 1, -1]),
        ("scenario-4", [-1, -1, 1]),
    ],
)
def test_rewards_match_paper(novelty, expected_rewards):
    env = make_env(novelty, 0)
    rewards = []
    for shape in (CIRCLE, SQUARE, CROSS):
        env.reset(seed=0)
        row, column = np.argwhere(env.board == AGENT)[0]
        action, offset = (RIGHT, 1) if column < BOARD_SIZE - 1 else (LEFT, -1)
        env.board[row, column + offset] = shape
        rewards.append(env.step(action)[1])
    assert rewards == expected_rewards


def test_episode_truncates_after_50_steps():
    env = make_env("", 0)
    env.reset(seed=0)
    env.board[env.board != AGENT] = EMPTY
    end_flags = [env.step(RIGHT)[2:4] for _ in range(50)]
    assert end_flags == [(False, False)] * 49 + [(False, True)]


@pytest.mark.parametrize("novelty", SCENARIOS)
def test_normalised_reward_is_one_for_shortest_path_policy(novelty):
    target, penalised_shapes = SCENARIOS[novelty]

    def select_action(scene):
        maps = GRID.compute_type_maps(scene)
        row, column = GRID.locate_agent(scene)
        start_index = BOARD_SIZE * row + column
        obstacles = maps[:, [shape - 1 for shape in penalised_shapes]].any(1)
        is_optimal = GRID.find_shortest_paths(start_index, maps[:, target - 1], obstacles)[0]
        return is_optimal.index(True)

    assert compute_normalised_reward(ScriptedAgent(select_action), Level(novelty), seed=0) == 1


def test_normalised_reward_is_unchanged_by_loop_detection():
    def select_action(scene):
        return (int(scene.x - 2 * scene.y) + len(scene.objects)) % 4

    env = LocalPerceptionEnv(DOMAIN)
    normalised_returns = []
    for seed in range(50):
        percept, episode_return = env.reset(Level(), seed), 0
        while not (percept.outcome.terminated or percept.outcome.truncated):
            percept = env.step(select_action(percept.scene))
            episode_return += percept.outcome.reward
        normalised_returns.append(episode_return / env.simulator.env.potential)
    assert any(normalised_returns)
    actual = compute_normalised_reward(ScriptedAgent(select_action), Level(), seed=0)
    assert actual == pytest.approx(np.mean(normalised_returns))
