import subprocess
import sys
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import ruleshield
from ruleshield.envs.failure_criteria import RewardStatistics
from ruleshield.envs.perception_env import DomainSimulator, Level, LocalPerceptionEnv
from ruleshield.envs.random_rollout import run_random_rollout
from ruleshield.envs.registry import (
    find_domain,
    get_domain_name,
    read_domain_source,
    register_domain_source,
    resolve_stored_domain,
)
from ruleshield.errors import RuleshieldError
from ruleshield.perception.vector import (
    detect_state_variables,
    fit_bin_edges,
    get_state_variable_names,
)
from ruleshield.scene.vocabulary import Vocabulary

PUDDLE_PATH = Path(__file__).with_name("puddle.py")


@pytest.mark.slow
def test_import_is_lazy_and_wrapper_avoids_torch():
    code = (
        "import sys, ruleshield; assert 'numpy' not in sys.modules;"
        "domain = ruleshield.find_domain('CartPole-v1');"
        "env = ruleshield.Shielded(domain.make(), domain); env.reset();"
        "assert any(env.step(0)[2] for _ in range(50)) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_registered_source_replaces_file(tmp_path):
    assert read_domain_source("crossroad") == read_domain_source("CartPole-v1") == ""
    register_domain_source("crossroad", "")
    assert find_domain("crossroad").name == "crossroad"
    missing_path = str(tmp_path / "missing.py")
    register_domain_source(missing_path, read_domain_source(str(PUDDLE_PATH)))
    assert find_domain(missing_path).vocabulary == find_domain(str(PUDDLE_PATH)).vocabulary


@pytest.mark.slow
def test_domain_file_supports_bom_and_sibling_import(tmp_path):
    (tmp_path / "sibling_module.py").write_text("ID = 'FrozenLake-v1'\n")
    lines = (
        "import ruleshield",
        "from sibling_module import ID",
        "domain = ruleshield.define(ID)",
    )
    (tmp_path / "custom.py").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert find_domain(str(tmp_path / "custom.py")).name == "FrozenLake-v1"
    with pytest.raises(RuleshieldError, match=r"did you mean '.*/custom.py'"):
        find_domain(str(tmp_path / "cusotm.py"))


@pytest.mark.slow
def test_stored_run_cannot_select_code():
    assert resolve_stored_domain("crossroad", "") == "crossroad"
    assert resolve_stored_domain("crossroad", "custom.py") == "crossroad"
    assert resolve_stored_domain("stored.py", "custom.py") == "custom.py"
    for stored_name in ("stored.py", get_domain_name(find_domain("CartPole-v1"))):
        for requested_name in ("", "crossroad"):
            with pytest.raises(RuleshieldError, match="never executed automatically"):
                resolve_stored_domain(stored_name, requested_name)


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("Pendulum-v1", {}, "continuous actions"),
        (gym.make("CartPole-v1"), {}, "a function that creates"),
        ("CartPole-v1", {"actions": ["left"]}, "actions must have 2 distinct names"),
        ("CartPole-v1", {"measures": ["x", "x", "y", "z"]}, "measures must have 4 distinct"),
        ("CartPole-v1", {"detect": list}, "classes must list the object classes"),
        ("CartPole-v1", {"bands": [1, 2]}, "bands must map names to upper edges"),
        ("CartPole-v1", {"failed": "cost"}, "failed must be a function of"),
        ("CartPole-v1", {"stop": "halt"}, "stop must be one of"),
        ("CartPole-v1", {"actions": [0, 1]}, "each name must be a non-empty string"),
        (
            "CartPole-v1",
            {"novelties": {"long": "CartPole-v0"}},
            "novelties must map names to functions",
        ),
    ],
)
def test_define_rejects_invalid_argument(env, arguments, message):
    with pytest.raises(RuleshieldError, match=message):
        ruleshield.define(env, **arguments)


class RealRobotEnv(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        raise AssertionError("reset() must not be called")


def test_unsimulated_domain_is_never_sampled():
    with pytest.raises(RuleshieldError, match="not known to be simulated"):
        ruleshield.define(RealRobotEnv)
    bins = {"gap": {"close": 0.2, "clear": 1}}
    assert not ruleshield.define(RealRobotEnv, measures=bins, failed=lambda *step: False).simulated


@pytest.mark.parametrize(
    ("median_reward", "step", "expected"),
    [
        (1, (1, True, {}), True),  # CartPole falls
        (1, (1, False, {}), False),
        (0, (0, True, {}), True),  # FrozenLake's hole, and its goal
        (0, (1, True, {}), False),
        (-1, (-1, True, {}), False),  # MountainCar's goal
        (-1, (-100, False, {}), True),  # the cliff
        (-1, (-2, False, {}), False),
        (0, (5, False, {"cost": 0.5}), True),
        (0, (-5, True, {"cost": 0.0}), False),
        (0, (0, True, {"is_success": True}), False),
    ],
)
def test_default_failure_test(median_reward, step, expected):
    assert RewardStatistics.from_rewards([median_reward]).is_failure(*step) == expected


def test_draw_is_not_failure_if_loss_is_penalised():
    classify_outcome = find_domain("Blackjack-v1").classify_outcome
    assert [classify_outcome(reward, True, {})[0] for reward in (-1, 0, 1)] == [True, False, False]


def test_define_accepts_nested_tuning_and_cones():
    domain = ruleshield.define("CartPole-v1", cones=8, tuning={"shield": {"lead": 5}})
    assert (domain.tuning["shield.lead"], domain.vocabulary.cones) == (5, 8)


def test_positive_step_reward_implies_survival_goal():
    env = LocalPerceptionEnv(find_domain("CartPole-v1"))
    percept = env.reset(Level(), 0)
    while not (percept.outcome.terminated or percept.outcome.truncated):
        assert not percept.outcome.succeeded
        percept = env.step(int(np.dot(percept.scene.own, [0.1, 0.5, 10, 2]) > 0))
    outcome = percept.outcome
    assert (outcome.truncated, outcome.failed, outcome.succeeded) == (True, False, True)


LEAF_SPACES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 2000), start=st.integers(-3, 3)),
    st.sampled_from([spaces.MultiBinary(2), spaces.MultiDiscrete([3, 90])]),
    st.builds(
        lambda size, low, shape: spaces.Box(low * size, size, shape, np.float64),
        st.sampled_from([1e-9, 1.0, 255.0, 1e12]),
        st.sampled_from([-np.inf, -1, 0]),
        st.sampled_from([(1,), (2, 2)]),
    ),
)
SPACES = st.one_of(
    LEAF_SPACES,
    st.builds(lambda a, b: spaces.Dict(a=a, b=spaces.Tuple([b, a])), LEAF_SPACES, LEAF_SPACES),
)


@given(SPACES, st.sampled_from([1, 20]))
@pytest.mark.slow
def test_state_variables_have_unique_names_and_increasing_edges(space, sample_count):
    space.seed(0)
    observations = [space.sample() for _ in range(sample_count)]
    names = get_state_variable_names(space)
    state_bins = tuple(zip(names, fit_bin_edges(space, observations), strict=True))
    Vocabulary(("act",), (), (("near", 1.0),), (1.0, 1.0), own=state_bins)
    assert len(set(names)) == len(detect_state_variables(space, observations[0]).own)


@pytest.mark.parametrize(
    "space", [spaces.Text(3), spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))])]
)
def test_non_array_space_uses_flattened_values(space):
    space.seed(0)
    observations = [space.sample() for _ in range(20)]
    state_variable_count = len(get_state_variable_names(space))
    assert len(fit_bin_edges(space, observations)) == state_variable_count
    for observation in observations:
        assert len(detect_state_variables(space, observation).own) == state_variable_count


def test_image_observation_has_no_state_variables():
    def make_env():
        space = spaces.Box(0, 255, (10, 10), np.uint8)
        blank = np.zeros(space.shape, np.uint8)
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda _: blank, space)

    domain = ruleshield.define(make_env, simulated=True)
    assert domain.vocabulary.own == ()
    _, observation, _ = next(islice(run_random_rollout(DomainSimulator(domain)), 1, None))
    assert domain.encode(observation).shape == (100,)


@pytest.mark.slow
def test_domain_object_resumes_and_learns_from_cost(tmp_path):
    domain = find_domain(str(PUDDLE_PATH))
    ruleshield.train(domain, tmp_path / "rdq", {"steps": 1000})
    shielded = ruleshield.train(domain, tmp_path / "rdq", {"steps": 3000}, resume=True).summary()
    baseline = ruleshield.train(domain, tmp_path / "dqn", {"steps": 3000, "agent": "dqn"}).summary()
    assert 0 < 3 * shielded["total_failures"] < baseline["total_failures"]
    assert "unsafe(east) :- " in (tmp_path / "rdq/rules.pl").read_text()
