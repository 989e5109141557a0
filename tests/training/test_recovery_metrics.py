"""The trainer's recovery metrics, evaluation schedule and episode seeds."""

import pytest

from ruleshield.envs.perception_env import Level
from ruleshield.scene.percept import Outcome
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run_config import build_run_config

pytestmark = pytest.mark.slow


def make_trainer(**overrides):
    return build_local_trainer(build_run_config(overrides))


@pytest.mark.parametrize(("recovers_at", "counted"), [(0, 20), (4, 20), (40, 40), (None, 1000)])
def test_metrics_count_until_recovery_window_or_cap(recovers_at, counted):
    trainer, evaluated = make_trainer(agent="dqn", **{"learner.warm_up": 10**9}), []
    trainer.agent.select_action = lambda: 0

    def evaluate():
        evaluated.append(len(trainer.episodes))
        return len(trainer.episodes) == recovers_at

    trainer.evaluate = evaluate
    while len(trainer.episodes) < 1020:
        trainer.step()
    last = 1000 if recovers_at is None else recovers_at
    assert evaluated == [index for index in (0, 1, 2, 4, *range(8, 1001, 8)) if index <= last]
    assert trainer.metrics.episodes_to_recover == last
    assert trainer.metrics.recovered == (recovers_at is not None)
    assert (
        trainer.metrics.failures
        == sum(episode.failures for episode in trainer.episodes[:counted])
        > 0
    )


def test_first_success_counts_from_level_start():
    trainer = make_trainer(domain="frozenlake", agent="dqn", **{"env.size": 4})
    for level in (Level(), Level("flipped", 1)):
        trainer.set_level(level)
        first, start = len(trainer.episodes), trainer.agent.progress.steps
        for _ in range(1500):
            trainer.step()
        first_success = next(
            index
            for index, episode in enumerate(trainer.episodes)
            if index >= first and episode.succeeded
        )
        results = trainer.metrics.to_dict()
        assert results["first_success_step"] == trainer.episodes[first_success].step - start
        failures = sum(episode.failures for episode in trainer.episodes[first:first_success])
        assert results["failures_before_success"] == failures > 0


def test_endless_episode_is_truncated_and_failures_count(monkeypatch):
    monkeypatch.setattr("ruleshield.training.trainer.MAX_EPISODE_STEPS", 5)
    monkeypatch.setattr("ruleshield.agents.rollout.MAX_EPISODE_STEPS", 5)
    trainer = make_trainer(agent="dqn")
    trainer.evaluate = lambda: False
    trainer.agent.select_action = lambda: 4
    step = trainer.env.step
    trainer.env.step = lambda action: step(action)._replace(outcome=Outcome(failed=True))
    for _ in range(7):
        trainer.step()
    assert [(episode.length, episode.truncated) for episode in trainer.episodes] == [(5, True)]
    assert trainer.failures == trainer.metrics.failures == 7


def test_evaluation_does_not_affect_training():
    evaluated, unevaluated = make_trainer(), make_trainer()
    unevaluated.evaluate = lambda: False
    for _ in range(2000):
        evaluated.step()
        unevaluated.step()
    assert evaluated.metrics.evaluations > 4
    assert evaluated.episodes == unevaluated.episodes
    assert evaluated.agent.adaptive_shield.history == unevaluated.agent.adaptive_shield.history


def test_episodes_are_identical_across_agents():
    scenes = []
    for agent in ("rdq", "dqn"):
        trainer = make_trainer(agent=agent, seed=3)
        trainer.set_level(Level("random-speeds", 7))
        trainer.agent.select_action = lambda: 4
        trainer.step()
        scenes.append(trainer.percept.scene)
    assert scenes[0] == scenes[1]
