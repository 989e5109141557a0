import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import MAPS, FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

from ruleshield.envs.crossroad.env import CrossroadEnv
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.envs.settings import DomainSettings
from ruleshield.errors import RuleshieldError

CROSSROAD, FROZENLAKE = find_domain("crossroad"), find_domain("frozenlake")
DOMAIN_NOVELTY_PAIRS = [
    (domain, novelty) for domain in (CROSSROAD, FROZENLAKE) for novelty in ("", *domain.novelties)
]
UP = 0


@pytest.mark.parametrize(
    ("domain", "novelty"), DOMAIN_NOVELTY_PAIRS, ids=lambda value: getattr(value, "name", value)
)
@pytest.mark.slow
def test_level_passes_gymnasium_checker_and_renders(domain, novelty, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = domain.make(novelty, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(different from the unwrapped|not having a spec)")
        check_env(env)
    env.reset(seed=0)
    image = env.render()
    assert image.dtype == np.uint8
    assert image.shape[2] == 3
    assert image.std() > 10


def test_crossroad_always_up_policy_mostly_collides():
    env, collision_count = CROSSROAD.make("", 0), 0
    for seed in range(1000):
        env.reset(seed=seed)
        while not (step := env.step(UP))[2]:
            pass
        collision_count += step[4]["hit"]
    assert 500 <= collision_count < 900


@pytest.mark.parametrize("novelty", CROSSROAD.novelties)
def test_crossroad_levels_are_solvable(novelty):
    for level in range(30):
        env = CROSSROAD.make(novelty, level).unwrapped
        env.reset(seed=level)
        rewards = [env.step(action)[1] for action in env.find_crossing()]
        assert rewards[-1] == sum(rewards) == 1


@pytest.mark.slow
def test_crossroad_without_crossing_raises(monkeypatch):
    monkeypatch.setattr("ruleshield.envs.crossroad.env.CAR_LENGTH", 24)
    with pytest.raises(RuleshieldError, match="no collision-free crossing"):
        CrossroadEnv().reset(seed=0)


def test_crossroad_varies_by_seed_and_level():
    env = CROSSROAD.make("baseline", 0)
    assert (env.reset(seed=0)[0] != env.reset(seed=1)[0]).sum() == 7
    assert env.speeds != CROSSROAD.make("baseline", 1).speeds
    assert env.speeds == CROSSROAD.make("baseline", 0).speeds


def test_frozenlake_uses_gymnasium_dynamics():
    lake = FROZENLAKE.make("", 0).unwrapped
    assert type(lake) is FrozenLakeEnv
    assert FrozenLakeEnv(desc=MAPS["8x8"], is_slippery=False).P == lake.P
    slippery = find_domain("frozenlake", DomainSettings(slippery=True)).make("", 0).unwrapped
    assert len(slippery.P[0][0]) == 3


@pytest.mark.parametrize("novelty", FROZENLAKE.novelties)
@pytest.mark.parametrize("size", [4, 8, 11])
@pytest.mark.slow
def test_frozenlake_levels_are_solvable(novelty, size):
    for level in range(15):
        lake = find_domain("frozenlake", DomainSettings(size)).make(novelty, level).unwrapped
        reached = {lake.reset()[0]}
        for _ in range(size * size):
            reached |= {lake.P[cell][action][0][1] for cell in reached for action in range(4)}
        assert b"G" in lake.desc.ravel()[list(reached)]


def test_harmless_hazard_spans_map_and_is_detected():
    holes = LocalPerceptionEnv(FROZENLAKE).reset(Level("harmless-hazard", 1), 0).scene.objects
    rows = [hole.y for hole in holes if hole.kind == "hole"]
    assert max(map(rows.count, rows)) == 8
    cars = LocalPerceptionEnv(CROSSROAD).reset(Level("harmless-hazard", 1), 0).scene.objects
    assert [car.vx for car in cars if car.half_width == 12] == [0]


def test_swapped_controls_are_derangement():
    for level in range(20):
        effects = CROSSROAD.make("swapped-controls", level).effects
        assert sorted(effects) == [0, 1, 2, 3, 4]
        assert [effect == action for action, effect in enumerate(effects)] == [*[False] * 4, True]


@pytest.mark.parametrize("domain", [CROSSROAD, FROZENLAKE], ids=lambda domain: domain.name)
def test_repeated_resets_match_single_reset(domain):
    single_reset_env, triple_reset_env = LocalPerceptionEnv(domain), LocalPerceptionEnv(domain)
    single_reset_env.reset(Level(), 5)
    for seed in (1, 2, 5):
        triple_reset_env.reset(Level(), seed)
    observation, _ = triple_reset_env.simulator.step(1)
    assert observation in triple_reset_env.simulator.env.observation_space
    assert (observation == single_reset_env.simulator.step(1)[0]).all()


def test_unknown_name_error_suggests_closest():
    with pytest.raises(RuleshieldError, match="did you mean 'crossroad'"):
        find_domain("crosroad")
    with pytest.raises(RuleshieldError, match="did you mean 'super-fast'"):
        CROSSROAD.check_novelty("superfast")
    with pytest.raises(RuleshieldError, match=r"continuous actions .* needs Discrete"):
        find_domain("Pendulum-v1")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("crossroad", {"size": 4}, "env.size is a setting of frozenlake, not of crossroad"),
        ("CartPole-v1", {"slippery": True}, "env.slippery is a setting of frozenlake"),
        ("frozenlake", {"input": "frames"}, "env.input is a setting of mario"),
        ("frozenlak", {"size": 4}, "unknown domain"),
    ],
)
def test_setting_of_other_domain_raises(name, settings, message):
    with pytest.raises(RuleshieldError, match=message):
        find_domain(name, DomainSettings(**settings))


class OldApiEnv(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, {}


def test_old_gym_api_raises(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Four-v0", OldApiEnv, max_episode_steps=5)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.raises(RuleshieldError, match=r"four values.*old Gym API"):
        find_domain(spec.id)
