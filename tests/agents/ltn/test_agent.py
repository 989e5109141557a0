"""Training of the LTN agents in memory, on the collect domain."""

import numpy as np
import pytest

from ruleshield.agents.ltn.contact_outcomes import find_touched_class
from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.migrations import upgrade_checkpoint
from ruleshield.reporting import video
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.percept import Outcome, Percept
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.ltn_agent_factory import get_level_axioms
from ruleshield.training.ltn_evaluation import compute_normalised_reward
from ruleshield.training.run_config import build_run_config

pytestmark = pytest.mark.slow

COLLECT = find_domain("collect")
ALL_ACTIONS_MASK = 0b1111


def train_agent(agent_name, step_count, **overrides):
    config = build_run_config({"domain": "collect", "agent": agent_name, **overrides})
    trainer = build_local_trainer(config)
    trainer.evaluate = lambda: False
    for _ in range(step_count):
        trainer.step()
    return trainer


def train_on_level(trainer, level, episode_count):
    trainer.set_level(level)
    while trainer.metrics.episodes < episode_count:
        trainer.step()


def test_baseline_agent_learns_from_pixels():
    agent = train_agent("ltn-none", 1600, **{"learner.update_every": 3}).agent
    assert compute_normalised_reward(agent, Level(), seed=0) > 0.35


def test_video_captions_show_avoid_rules(monkeypatch):
    captions = []

    def record_caption(image, lines):
        captions.extend(lines)
        return image

    monkeypatch.setattr(video, "_add_caption", record_caption)
    agent = train_agent("ltn-robust", 300).agent
    for seed in range(4):
        assert video.record_episode_gif(agent, COLLECT, Level(), seed, max_frames=5)
    assert any("object(O, avoid)" in line for line in captions)


def test_robust_agent_transfers_without_training():
    trainer = train_agent("ltn-robust", 2500)
    assert sum(episode.failures for episode in trainer.episodes) <= 6
    for level in map(Level, ("", "blue-on-red", "scenario-2", "scenario-4")):
        trainer.agent.on_level_change(*level)
        assert compute_normalised_reward(trainer.agent, level, seed=0, episodes=30) > 0.9


def test_shield_enforces_avoid_without_penalty():
    trainer = train_agent("ltn-robust", 0)
    agent = trainer.agent
    adaptive_shield = agent.adaptive_shield
    agent.pin_axioms("forall x: avoid(x) <-> square(x) or cross(x)", "custom.txt")
    violation_count = 0
    for step in range(1500):
        before = trainer.percept
        trainer.step()
        if step >= 500 and before and trainer.percept:
            scene = agent.preprocess_observation(before).scene
            relations = adaptive_shield.extract_relations(scene)
            forbidden_mask = adaptive_shield.shield.compute_forbidden_mask(relations)
            class_name = find_touched_class(before.scene, trainer.percept.scene)
            violation_count += class_name == "square" and forbidden_mask != ALL_ACTIONS_MASK
    assert len(adaptive_shield.rules.rules) == 4
    assert violation_count == 0


def test_learned_agent_recovers_axioms_after_change():
    trainer = train_agent("ltn-learned", 2500)
    agent = trainer.agent
    assert agent.level_axioms == get_level_axioms(COLLECT, Level())
    assert agent.progress.novelties == []

    level = Level("scenario-4")
    train_on_level(trainer, level, 10)
    assert agent.level_axioms == get_level_axioms(COLLECT, level)
    assert len(agent.progress.novelties) == 1
    assert sum(episode.failures for episode in trainer.episodes[-10:]) == 2  # one per class
    assert compute_normalised_reward(agent, level, seed=0, episodes=30) > 0.9

    level = Level("scenario-2")  # the only difference is that squares have no penalty
    train_on_level(trainer, level, 40)
    assert agent.level_axioms == get_level_axioms(COLLECT, level)


@pytest.mark.parametrize("allow_unsafe_retry", [True, False])
def test_unreachable_goal_clears_avoid_labels_only_if_allowed(allow_unsafe_retry):
    agent = train_agent("ltn-learned", 0).agent
    agent._allow_unsafe_retry = allow_unsafe_retry
    labels = {"circle": "avoid", "square": "avoid", "cross": "goto"}
    agent.contact_outcomes.labels = labels
    agent.level_axioms = agent.contact_outcomes.format_axioms(agent.grid)
    reachable = Object("cross", 3, 0), Object("square", 1, 0)
    unreachable = (*reachable, Object("circle", 0, -1))
    for objects in (reachable, unreachable):
        assert agent.contact_outcomes.labels == labels
        agent.start_episode(Percept(Scene(objects), np.zeros((3, 50, 50), np.uint8), Outcome()))
        agent.end_episode(Outcome(truncated=True))
    unlabelled = agent.contact_outcomes.find_unlabelled_classes(agent.grid)
    assert unlabelled == ([0, 1] if allow_unsafe_retry else [])
    assert ("not avoid" in agent.level_axioms) == allow_unsafe_retry
    assert bool(agent.progress.novelties) == allow_unsafe_retry


@pytest.mark.parametrize(("reset_epsilon", "expected"), [(True, 1.0), (False, 0.2)])
def test_level_change_resets_epsilon_if_configured(reset_epsilon, expected):
    overrides = {"exploration.steps": 10, "priors.reset_epsilon": reset_epsilon}
    trainer = train_agent("ltn-types", 20, **overrides)
    trainer.set_level(Level("red-on-blue"))
    trainer.step()
    assert trainer.agent.epsilon == pytest.approx(expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"domain": "frozenlake", "agent": "ltn-facts"}, "no axioms of its own"),
        ({"domain": "CartPole-v1", "agent": "ltn-types"}, "no objects to map"),
        ({"domain": "collect", "agent": "ltn-types", "priors.axioms": "a"}, "no use for axioms"),
    ],
)
def test_factory_rejects_invalid_configuration(overrides, message):
    with pytest.raises(RuleshieldError, match=message):
        build_local_trainer(build_run_config(overrides))


def test_load_state_dict_names_missing_and_unknown_keys():
    agent = train_agent("ltn-types", 0).agent
    state = agent.state_dict()
    with pytest.raises(RuleshieldError, match="unknown key 'misspelt'"):
        agent.load_state_dict({**state, "misspelt": 0})
    del state["contact_labels"]
    with pytest.raises(RuleshieldError, match="missing key 'contact_labels'"):
        agent.load_state_dict(state)


def test_migration_renames_stream_weights():
    format_1_weights = {"seeing.weight": 0, "knowing.weight": 1}
    networks = {"online": dict(format_1_weights), "target": dict(format_1_weights)}
    upgrade_checkpoint({"agent": {"learner": {"q": networks}}}, 1, "checkpoint.npz")
    current = train_agent("ltn-types", 0).agent.state_dict()["learner"]["q_function"]
    for name, weights in networks.items():
        assert len(weights.keys() & current[name].keys()) == 2
