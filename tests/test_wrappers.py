"""The Gymnasium wrapper ``Shielded``, and the rule set that wrappers share."""

import copy
import pickle
import warnings
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ruleshield import Object, Scene, Shielded, Shielding, define, find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.rules.rule_file import read_rules

FROZENLAKE = find_domain("frozenlake")
make_frozenlake = partial(FROZENLAKE.make, "", 0)
RIGHT = 1  # in CliffWalking's initial state, this action is a failure


@pytest.fixture(scope="module")
def cliff():
    return find_domain("CliffWalking-v1")


def run_random_steps(env, steps):
    """Take random actions. Yield each step's action mask, requested action and ``info``."""
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=steps):
        mask = env.action_masks()
        _, _, terminated, truncated, info = env.step(action)
        yield mask, action, info
        if terminated or truncated:
            env.reset()


def collect_infos(env, steps):
    return [info for *_, info in run_random_steps(env, steps)]


def list_failures(shielding):
    return [example for example in shielding.adaptive_shield.history if example.failed]


@pytest.mark.slow
def test_wrapper_learns_hole_rules_and_keeps_allowed_actions():
    env = Shielded(make_frozenlake(), FROZENLAKE)
    steps = list(run_random_steps(env, 5000))
    assert sum(info["failed"] for *_, info in steps) == env.rules().count("unsafe") == 4
    assert sum(not mask[action] for mask, action, _ in steps) > 100
    for mask, action, info in steps:
        assert mask[info["shield_action"]]
        assert (info["shield_action"] == action) == mask[action]
    repeated_infos = collect_infos(Shielded(make_frozenlake(), FROZENLAKE), 5000)
    assert repeated_infos == [info for *_, info in steps]


@pytest.mark.slow
def test_saved_rules_apply_from_first_step(tmp_path):
    env = Shielded(make_frozenlake(), FROZENLAKE)
    list(run_random_steps(env, 5000))
    env.save_rules(tmp_path / "rules.pl")
    assert len(read_rules(tmp_path / "rules.pl").rules) == 4
    loaded = Shielding(FROZENLAKE, tmp_path / "rules.pl")(FROZENLAKE.make("shuffled-holes", 3))
    assert not any(info["failed"] for *_, info in run_random_steps(loaded, 2000))
    with pytest.raises(RuleshieldError, match="this domain's actions are"):
        Shielding(find_domain("crossroad"), tmp_path / "rules.pl")


@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_keeps_rules_and_learns_independently(cliff, copy_env):
    env = Shielded(gym.make("CliffWalking-v1"), cliff)
    env.reset(seed=0)
    env.step(RIGHT)
    env_copy, first = copy_env(env), env.rules()
    assert not env_copy.action_masks()[RIGHT]
    steps = collect_infos(env_copy, 300)
    assert env.rules() == first != env_copy.rules()
    assert steps == collect_infos(env, 300)
    assert env.rules() == env_copy.rules()


def make_env_with_detector(number):
    def detect(cell):
        row, column = divmod(cell, 12)
        edge = Object("cliff", 5.5 - column, number(row) - number(3), number(4))
        return Scene([edge], x=number(column), own=[number(row)])

    measures = {"row": {"top": 1, "bottom": 3}}
    domain = define(
        "CliffWalking-v1",
        detect=detect,
        classes=["cliff"],
        measures=measures,
        failed=lambda reward, terminated, info: reward == -100,
    )
    return Shielded(gym.make("CliffWalking-v1"), domain)


@pytest.mark.parametrize("number", [np.array, np.float32, lambda value: np.array([value])])
def test_detector_may_return_numpy_numbers(number):
    plain, other = make_env_with_detector(float), make_env_with_detector(number)
    assert collect_infos(other, 200) == collect_infos(plain, 200)
    assert "unsafe" in other.rules() == plain.rules()


def test_detector_array_for_scalar_is_rejected():
    with pytest.raises(RuleshieldError, match=r"array\(\[0, 0\]\) where one number belongs"):
        make_env_with_detector(lambda value: np.array([value, value])).reset()


def test_wrapper_enforces_without_learning():
    env = Shielding(FROZENLAKE, learn=False)(make_frozenlake())
    assert sum(info["failed"] for *_, info in run_random_steps(env, 1000)) > 10


@pytest.mark.slow
def test_wrapper_passes_gymnasium_env_checker():
    domain = find_domain("CartPole-v1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(different from the unwrapped|infinity)")
        check_env(Shielded(gym.make("CartPole-v1"), domain), skip_render_check=True)


def test_sync_vector_env_shares_rules(cliff):
    envs = gym.make_vec(cliff.name, 3, "sync", wrappers=[Shielding(cliff)], max_episode_steps=1)
    envs.reset(seed=0)
    assert envs.step([RIGHT] * 3)[4]["failed"].tolist() == [True, False, False]
    envs.step([RIGHT] * 3)  # resets them
    assert not np.stack(envs.call("action_masks"))[:, RIGHT].any()
    assert envs.step([RIGHT] * 3)[1].tolist() == [-1, -1, -1]


@pytest.mark.slow
def test_async_vector_workers_learn_independently(cliff):
    options = {"context": "spawn"}
    envs = gym.make_vec(cliff.name, 2, "async", options, wrappers=[Shielding(cliff)])
    envs.reset(seed=0)
    failures = [envs.step([RIGHT] * 2)[4]["failed"].tolist() for _ in range(2)]
    envs.close()
    assert failures == [[True, True], [False, False]]


def test_delayed_failure_is_not_attributed_to_other_env(cliff):
    shielding = Shielding(replace(cliff, tuning={"shield.lead": 1}))
    one, other = shielding(cliff.make()), shielding(cliff.make())
    one.reset(seed=0)
    other.reset(seed=0)
    one.step(3)
    other.step(0)
    one.step(RIGHT)
    assert [example.action for example in list_failures(shielding)] == [3, RIGHT]


class ConstantEnv(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(50), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


def test_all_actions_forbidden_selects_stop():
    cells = {"cell": {f"c{cell}": cell for cell in range(50)}}
    names = ["left", "right", "halt"]
    domain = define(
        ConstantEnv, failed=lambda *step: True, measures=cells, actions=names, stop="halt"
    )
    env = Shielded(ConstantEnv(), domain)
    env.reset(seed=0)
    assert [env.step(action)[4]["shield_action"] for action in (0, 1, 2, 0, 1)] == [0, 1, 2, 2, 2]
    assert env.action_masks().tolist() == [False, False, True]


def test_wrapper_rejects_invalid_space_order_and_action():
    with pytest.raises(RuleshieldError, match=r"action_space is Box.* requires Discrete\(4\)"):
        Shielded(gym.make("Pendulum-v1"), FROZENLAKE)
    env = Shielded(make_frozenlake(), FROZENLAKE)
    with pytest.raises(gym.error.ResetNeeded):
        env.action_masks()
    env.reset()
    with pytest.raises(RuleshieldError, match="action -1 is not in"):
        env.step(-1)


@pytest.mark.parametrize(
    ("make", "name", "message"),
    [
        (partial(gym.make, "CliffWalking-v1"), "FrozenLake-v1", r"observes Discrete\(16\), but"),
        (partial(gym.make, "Acrobot-v1"), "MountainCar-v0", "6 own measures"),
        (partial(gym.make_vec, "CartPole-v1", 2), "CartPole-v1", "wrap each of its"),
    ],
)
@pytest.mark.slow
def test_wrapper_rejects_env_of_other_domain(make, name, message):
    with pytest.raises(RuleshieldError, match=message):
        Shielded(make(), find_domain(name)).reset(seed=0)


def test_shielding_rejects_unknown_tuning_key():
    with pytest.raises(RuleshieldError, match=r"did you mean 'shield\.lead'"):
        Shielding(replace(FROZENLAKE, tuning={"shield.leed": 2}))


def test_shielding_applies_tuned_field(tmp_path):
    domain = replace(FROZENLAKE, tuning={"shield.field": 7})
    Shielded(make_frozenlake(), domain).save_rules(tmp_path / "a.pl")
    assert read_rules(tmp_path / "a.pl").language.vocabulary.field == (7, 7)


class DropInfo(gym.Wrapper):
    """Hides Taxi's ``info["action_mask"]``, which excludes every harmful move."""

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


@pytest.mark.slow
def test_tabular_env_fails_once_per_harmful_move():
    env = Shielded(DropInfo(gym.make("Taxi-v4")), find_domain("Taxi-v4"))
    state, _ = env.reset(seed=0)
    failures = []
    for action in np.random.default_rng(0).integers(6, size=600):
        moves = env.unwrapped.P[state]
        assert all(moves[a][0][2] == -10 for a in np.flatnonzero(~env.action_masks()))
        next_state, _, terminated, truncated, info = env.step(action)
        failures += [(state, info["shield_action"])] * info["failed"]
        state = env.reset()[0] if terminated or truncated else next_state
    assert len(set(failures)) == len(failures) > 30


def test_shielding_rejects_incompatible_rule_file(tmp_path):
    def define_cliff(kind, unit):
        return define("CliffWalking-v1", detect=lambda cell: [], classes=[kind], unit=unit)

    Shielded(gym.make("CliffWalking-v1"), define_cliff("cliff", "cell")).save_rules(tmp_path / "r")
    for other, message in (
        (define_cliff("edge", "cell"), "classes"),
        (define_cliff("cliff", "metre"), "unit"),
    ):
        with pytest.raises(RuleshieldError, match=message):
            Shielding(other, tmp_path / "r")


class OneStepEnv(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(0, 1, (1,))

    def __init__(self, cost=0.0):
        self._observation = np.float32([cost])

    def reset(self, seed=None, options=None):
        return self._observation, {}

    def step(self, action):
        return self._observation, 0.0, True, False, {"cost": self._observation[0]}


def define_one_step_domain():
    measures = {"cost": {"low": 0.5, "high": 1}}
    return define(OneStepEnv, measures=measures, simulated=True, tuning={"shield.lead": 2})


def test_failure_is_not_attributed_across_episodes():
    shielding = Shielding(define_one_step_domain())
    safe_env, unsafe_env = shielding(OneStepEnv(0.0)), shielding(OneStepEnv(1.0))
    for env, action in [(safe_env, 1), (safe_env, 1), (unsafe_env, 0)] * 3:
        env.reset()
        env.step(action)
        env.reset()
    assert {example.relations.own for example in list_failures(shielding)} == {("high",)}
    assert safe_env.action_masks().all()


def test_nan_state_variable_is_rejected():
    with pytest.raises(RuleshieldError, match="not a number"):
        Shielded(OneStepEnv(np.nan), define_one_step_domain()).reset()


def test_shielding_applies_tuned_motion():
    domain = find_domain("crossroad")
    without_motion = replace(domain, tuning={"shield.motion": False})
    horizons = [
        Shielding(candidate).adaptive_shield.extract_relations.vocabulary.horizon
        for candidate in (domain, without_motion)
    ]
    assert horizons == [1.0, 0.0]
