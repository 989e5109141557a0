"""Training runs of the ADC agents on FrozenLake."""

import json

import pytest
from helpers.commands import assert_same_run

from ruleshield.agents.rollout import run_greedy_episode
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.errors import RuleshieldError
from ruleshield.logic.prolog import PrologModule
from ruleshield.rules.serialization import format_rules
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run import open_run, run_training
from ruleshield.training.run_config import build_run_config
from ruleshield.training.run_directory import OutputSettings

pytestmark = pytest.mark.slow

BASE_SETTINGS = {"domain": "frozenlake", "agent": "adc", "env.size": 4, "steps": 250}


def train_agent(output_directory, resume=False, rules="", **overrides):
    output = OutputSettings(str(output_directory), resume, rules=rules)
    return run_training(output, {**BASE_SETTINGS, **overrides})


def test_agent_finds_shortest_path_and_exports_executable_plan(tmp_path):
    train_agent(tmp_path)
    run = open_run(tmp_path)
    percepts = list(run_greedy_episode(run.agent, LocalPerceptionEnv(run.domain), Level(), 0))
    assert percepts[-1].outcome.succeeded
    assert len(percepts) - 1 == 6
    with PrologModule() as module:
        module.consult((tmp_path / "concepts.pl").read_text())
        assert {solution["T"] for solution in module.query("do_action(T)")} == {"t0"}
        assert module.query("plan(_P), length(_P, N)") == [{"N": 6}]
        assert module.query("operator(_, _, _, _, _, ruin, _)")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["total_failures"] <= 4 < summary["concepts"]


def test_agent_detects_new_layout_and_fails_less(tmp_path):
    overrides = {"env.size": 8, "novelty": "shuffled-holes", "base_steps": 700, "steps": 700}
    run = train_agent(tmp_path, **overrides)
    assert run.trainer.metrics.recovered
    assert run.summary()["noticed"]
    assert 2 * run.trainer.metrics.failures < run.summary()["total_failures"] <= 8


@pytest.mark.parametrize("agent", ["adc", "adc-paper"])
def test_resume_matches_uninterrupted_run(agent, tmp_path):
    train_agent(tmp_path / "uninterrupted", agent=agent, steps=90)
    train_agent(tmp_path / "resumed", agent=agent, steps=41)
    train_agent(tmp_path / "resumed", agent=agent, steps=90, resume=True)
    assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_resume_rejects_changed_knowledge(tmp_path):
    path = tmp_path / "custom.pl"
    path.write_text("entity(O, C) :- object(O, C).\nrelation(O, n, me) :- direction(O, n).\n")
    train_agent(tmp_path / "run", steps=5, **{"adc.knowledge": str(path)})
    path.write_text(path.read_text().replace("n)", "s)"))
    with pytest.raises(RuleshieldError, match=r"custom\.pl has changed"):
        train_agent(tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("component", "key"),
    [(None, "experience"), ("sarsa", "q_values"), ("planner", "turns"), ("operators", "timestamp")],
)
def test_load_state_dict_names_missing_and_unknown_keys(component, key):
    agent = build_local_trainer(build_run_config(BASE_SETTINGS)).agent
    state = agent.state_dict()
    component_state = state[component] if component else state
    component_state["misspelt"] = component_state.pop(key)
    with pytest.raises(RuleshieldError, match=f"missing key '{key}', unknown key 'misspelt'"):
        agent.load_state_dict(state)


def test_plan_obeys_pinned_rules(tmp_path):
    empty_rules = train_agent(tmp_path / "first", steps=1).agent.adaptive_shield.rules
    rules_path = tmp_path / "custom.pl"
    rules_path.write_text("unsafe(left).\nunsafe(up).\n" + format_rules(empty_rules))
    run = train_agent(tmp_path / "second", rules=str(rules_path))
    taken_actions = {run.agent.actions[operator.action] for operator in run.agent.operators}
    assert taken_actions == {"down", "right"}
    assert run.trainer.metrics.recovered


def test_labels_are_escaped_in_html_and_prolog(tmp_path):
    path = tmp_path / "custom.pl"
    path.write_text(
        "entity(O, '<b>it''s') :- object(O, _).\nrelation(O, D, me) :- direction(O, D)."
    )
    train_agent(tmp_path / "run", steps=30, **{"adc.knowledge": str(path)})
    html = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;b&gt;it" in html
    assert "<b>it" not in html
    with PrologModule() as module:
        module.consult((tmp_path / "run" / "concepts.pl").read_text())
        assert module.query("'<b>it''s'(_)")
