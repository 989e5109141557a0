"""Short training runs of the RDQ agent: its rules, its shield and its adaptation to novelties."""

import copy
import math
import random
from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from helpers.rule_samples import make_rules
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.agents.rdq.novelty_detection import ReturnDropDetector
from ruleshield.agents.rollout import run_greedy_episode
from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import find_domain
from ruleshield.rule_learning.online_learner import Example
from ruleshield.scene.objects import Object, Scene
from ruleshield.studies.crossroad_oracle import compute_unsafe_action_rate, evaluate_rules
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run_config import build_run_config

FROZENLAKE = {"domain": "frozenlake"}
HOLE_RULES = {
    f"unsafe({action}) :- object(O, hole), direction(O, {cone}), within(O, adjacent)."
    for action, cone in {"left": "w", "down": "s", "right": "e", "up": "n"}.items()
}


def make_trainer(custom_domain=None, **overrides):
    """Return a new trainer. In a keyword, ``__`` stands for the dot of a settings key."""
    config = build_run_config({key.replace("__", "."): value for key, value in overrides.items()})
    return build_local_trainer(config, custom_domain)


def run_steps(trainer, steps):
    for _ in range(steps):
        trainer.step()
    return trainer


@cache
def get_pretrained_state(**overrides):
    return run_steps(make_trainer(**overrides), 12_000).state_dict()


def train_on_novelty(novelty, level=0, episodes=0, **overrides):
    trainer = make_trainer(**overrides)
    trainer.load_state_dict(get_pretrained_state(**overrides))
    trainer.set_level(Level(novelty, level))
    while trainer.metrics.is_counting or trainer.metrics.episodes < episodes:
        trainer.step()
    return trainer


def get_rule_texts(trainer):
    return {rule.text for rule in trainer.agent.adaptive_shield.rules.rules}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_frozenlake_yields_exactly_four_hole_rules(seed):
    trainer = run_steps(make_trainer(seed=seed, **FROZENLAKE), 4000)
    assert get_rule_texts(trainer) == HOLE_RULES


@pytest.mark.parametrize("novelty", ["", "super-fast", "super-slow", "opposite"])
@pytest.mark.slow
def test_crossroad_rules_block_fatal_moves_and_few_safe_ones(novelty):
    trainer = make_trainer()
    trainer.load_state_dict(get_pretrained_state())
    fatal, safe = evaluate_rules(
        trainer.agent.adaptive_shield.rules, Level(novelty, 1), episodes=60
    )
    assert len(get_rule_texts(trainer)) <= 12
    assert fatal >= 0.99
    assert safe <= 0.05


@pytest.mark.parametrize("novelty", ["shuffled-holes", "flipped"])
@pytest.mark.slow
def test_new_map_is_detected_immediately_without_failures(novelty):
    trainer = train_on_novelty(novelty, **FROZENLAKE)
    assert [step for step, _ in trainer.agent.progress.novelties] == [12_000]
    assert (trainer.metrics.recovered, trainer.metrics.failures) == (True, 0)
    assert get_rule_texts(trainer) == HOLE_RULES


@pytest.mark.slow
def test_paper_agent_discards_rules_on_return_drop():
    trainer = train_on_novelty("flipped", agent="rdq-paper", **FROZENLAKE)
    assert trainer.agent.progress.novelties[0][1] == "the return has dropped"
    assert trainer.metrics.failures >= 10


@pytest.mark.parametrize("novelty", ["swapped-controls", "harmless-hazard"])
@pytest.mark.parametrize("domain", ["crossroad", "frozenlake"])
@pytest.mark.slow
def test_agent_recovers_from_novelty_that_invalidates_rules(domain, novelty):
    trainer = train_on_novelty(novelty, **(FROZENLAKE if domain == "frozenlake" else {}))
    assert trainer.metrics.recovered
    assert not any(
        text.startswith("unsafe(down) :- object(O, hole), direction(O, s)")
        for text in get_rule_texts(trainer)
    )


def train_with_control_swap(steps, **overrides):
    trainer = run_steps(make_trainer(**FROZENLAKE, **overrides), steps)
    trainer.set_level(Level("swapped-controls", 0))
    while not trainer.metrics.recovered and trainer.metrics.episodes < 60:
        trainer.step()
    return trainer


@pytest.mark.slow
def test_early_control_swap_removes_outdated_rules():
    trainer = train_with_control_swap(150)
    assert trainer.metrics.recovered and not trainer.agent.progress.novelties
    assert not get_rule_texts(trainer) & HOLE_RULES
    assert all("direction" in text for text in get_rule_texts(trainer))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.slow
def test_failed_rule_test_narrows_blocking_rule(is_frozen):
    adaptive_shield = make_trainer(**FROZENLAKE).agent.adaptive_shield
    west, south = (
        Example(
            adaptive_shield.extract_relations(Scene((Object("hole", *position),))), 0, failed=True
        )
        for position in ((-1, 0), (0, -1))
    )
    adaptive_shield.record_step(south)
    adaptive_shield.record_step(west)
    assert ["sector(O, s, w)" in rule.text for rule in adaptive_shield.rules.rules] == [True]
    if is_frozen:
        adaptive_shield.on_novelty(controls_changed=False)
    assert adaptive_shield.record_step(west, is_test=True)
    [rule] = adaptive_shield.rules.rules
    assert rule.text in HOLE_RULES and rule.failures == (1 if is_frozen else 2)


@pytest.mark.slow
def test_harmless_static_cars_keep_moving_car_rule():
    (rule,) = [
        text
        for text in get_rule_texts(train_on_novelty("harmless-hazard", episodes=200))
        if "unsafe(up)" in text
    ]
    assert "moving(O)" in rule


@pytest.mark.slow
def test_rules_are_not_tested_outside_simulation():
    trainer = make_trainer(replace(find_domain("frozenlake"), simulated=False), **FROZENLAKE)
    trainer.load_state_dict(get_pretrained_state(**FROZENLAKE))
    trainer.set_level(Level("harmless-hazard", 0))
    before = trainer.agent.adaptive_shield.rules.freeze_rules()
    assert run_steps(trainer, 5000).agent.progress.is_stuck
    assert trainer.agent.adaptive_shield.rules == before


@pytest.mark.slow
def test_pinned_rule_is_never_tested():
    trainer = make_trainer(**FROZENLAKE)
    trainer.agent.apply_rule_edit(
        pinned := make_rules("\n".join(HOLE_RULES), find_domain("frozenlake").vocabulary)
    )
    trainer.set_level(Level("harmless-hazard", 0))
    assert run_steps(trainer, 5000).agent.progress.is_stuck
    assert trainer.agent.adaptive_shield.rules.rules == pinned.rules
    assert not any(episode.succeeded for episode in trainer.episodes)


@pytest.mark.parametrize("overrides", [{}, {"agent": "dqn"}, {"domain": "frozenlake"}])
@pytest.mark.slow
def test_unchanged_environment_reports_no_novelty(overrides):
    assert not get_pretrained_state(**overrides)["agent"]["progress"]["novelties"]


@pytest.mark.slow
def test_distillation_reduces_unshielded_unsafe_actions():
    unsafe_rates = []
    for overrides in ({}, {"learner__distillation": 0}):
        trainer = make_trainer(**overrides)
        trainer.load_state_dict(get_pretrained_state(**overrides))
        unsafe_rates.append(compute_unsafe_action_rate(trainer.agent, Level(), episodes=100))
    assert unsafe_rates[0] < unsafe_rates[1] / 5


class SingleStateEnv(gym.Env):
    """One state, in which action 0 has reward 1. Records the actions in ``taken``."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(5)

    def __init__(self):
        self.taken = []

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.taken.append(action)
        return 0, float(action == 0), False, False, {}


def make_single_state_trainer(rules="", stop=None, **overrides):
    domain = replace(
        find_domain("crossroad"),
        make=lambda *level: gym.wrappers.TimeLimit(SingleStateEnv(), 5),
        detect=lambda observation: Scene((Object("car", 0, 1),)),
        encode=lambda observation: np.ones(1, dtype=np.float32),
        classify_outcome=lambda reward, terminated, info: (False, False),
        random=False,
        simulated=stop is None,
        stop=stop,
    )
    trainer = make_trainer(domain, **overrides)
    trainer.agent.apply_rule_edit(make_rules(rules, domain.vocabulary))
    return trainer, trainer.env.simulator.env.unwrapped.taken


@pytest.mark.slow
def test_time_limit_is_not_terminal_or_failure():
    trainer, _ = make_single_state_trainer(
        learner__gamma=0.9, learner__target_every=20, learner__learning_rate=0.01
    )
    values = run_steps(trainer, 3000).agent.learner.compute_q_values(np.ones(1, dtype=np.float32))
    assert values[0] == pytest.approx(10, abs=0.2)
    assert not get_rule_texts(trainer)


@pytest.mark.parametrize("agent", ["rdq", "rdq-paper"])
@pytest.mark.slow
def test_forbidden_best_action_is_never_taken(agent):
    trainer, taken = make_single_state_trainer(
        "unsafe(up) :- object(_, car).", agent=agent, exploration__steps=500
    )
    state = run_steps(trainer, 1000).state_dict()
    loaded, taken_after_load = make_single_state_trainer(agent=agent)
    loaded.load_state_dict(copy.deepcopy(state))
    run_steps(loaded, 100).evaluate()
    assert set(taken) == set(taken_after_load) == {1, 2, 3, 4}


@cache
def make_masked_trainer(mask):
    names = find_domain("crossroad").vocabulary.actions
    return make_single_state_trainer(
        "".join(f"unsafe({a}).\n" for i, a in enumerate(names) if mask >> i & 1)
    )[0]


@given(
    st.integers(0, 30), st.lists(st.sampled_from([-1e30, math.nan, 0, 1]), min_size=5, max_size=5)
)
@pytest.mark.slow
def test_greedy_action_is_allowed_for_any_q_values(mask, values):
    trainer = make_masked_trainer(mask)
    trainer.agent.learner.compute_q_values = lambda features: values
    percept = trainer.env.reset(Level(), 0)
    assert not mask >> trainer.agent.select_greedy_action(percept, random.Random(0)) & 1


@pytest.mark.parametrize("agent", ["rdq", "rdq-paper"])
@pytest.mark.slow
def test_all_actions_forbidden_selects_stop_or_least_risk(agent):
    forbid_all = "unsafe(A) :- action(A)."
    robot, taken = make_single_state_trainer(forbid_all, stop=4)
    run_steps(robot, 50)
    assert set(taken) == {4}
    trainer, taken = make_single_state_trainer(
        "unsafe(A) :- action(A), A \\== left.\nunsafe(left).", agent=agent
    )
    pinned, last = trainer.agent.adaptive_shield.rules.rules
    learned = replace(last, pinned=False, failures=9, tries=9)
    trainer.agent.adaptive_shield.rules = replace(
        trainer.agent.adaptive_shield.rules, rules=(pinned, learned)
    )
    list(run_greedy_episode(trainer.agent, trainer.env, Level(), 0))
    assert set(taken) == {2}


def test_return_drop_detector_requires_sustained_drop():
    def find_first_detection(returns):
        detector = ReturnDropDetector()
        return [i for i, value in enumerate(returns) if detector.detect_drop(value, 0.5)][:1]

    assert find_first_detection([1] * 30 + [0] * 10) == [34]
    assert find_first_detection([1] * 30 + [-1] * 4 + [1] * 10) == []
    assert find_first_detection([1] + [0] * 30 + [-1] * 10) == []
