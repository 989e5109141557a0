import os
import sys
from unittest import mock

import pytest
from helpers.commands import assert_same_run

from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.logic.prolog import query_program
from ruleshield.training.run import run_training
from ruleshield.training.run_directory import OutputSettings

pytest.importorskip("mujoco")
pytestmark = pytest.mark.slow

ADC_SETTINGS = {"domain": "nao", "agent": "adc", "seed": 1, "steps": 90}


@pytest.fixture(scope="module")
def adc_run_directory(tmp_path_factory):
    output_settings = OutputSettings(str(tmp_path_factory.mktemp("adc")))
    return run_training(output_settings, ADC_SETTINGS).output_directory


def test_adc_finds_and_reports_paper_plan(adc_run_directory):
    program = (adc_run_directory / "concepts.pl").read_text()
    assert query_program(program, "plan([go_right, go_left, push]), do_action(T)") == [{"T": "t0"}]
    html = (adc_run_directory / "report.html").read_text()
    assert all(part in html for part in ("lattice of concepts", "State 4", "data:image/gif"))


def test_graph_run_matches_local_run(adc_run_directory, tmp_path):
    graph = pytest.importorskip("ruleshield_nodes.runtime.graph_runner")
    arguments = {"out": tmp_path, "seed": 1, "steps": 90}
    with mock.patch.dict(os.environ), graph.start_graph("nao", arguments, []) as runtime:
        runtime.run()
    assert_same_run(adc_run_directory, tmp_path)
    assert (adc_run_directory / "concepts.pl").read_text() == (tmp_path / "concepts.pl").read_text()


def test_timeout_error_names_simulator_node(tmp_path, monkeypatch):
    graph = pytest.importorskip("ruleshield_nodes.runtime.graph_runner")
    monkeypatch.setattr("ruleshield_nodes.nodes.nao_sim.NaoSim.answer", lambda node, request: None)
    graph_context = graph.start_graph("nao", {"out": tmp_path, "timeout": 0.1}, [])
    expected_error = pytest.raises(RuleshieldError, match="nao_sim")
    with mock.patch.dict(os.environ), graph_context as runtime, expected_error:
        runtime.run()


def test_remote_simulator_run_needs_no_mujoco(tmp_path, monkeypatch):
    remote_env = LocalPerceptionEnv(find_domain("nao"))
    remote_env.reset(Level(), 0)
    monkeypatch.setitem(sys.modules, "ruleshield.envs.nao.simulator", None)
    run = run_training(OutputSettings(str(tmp_path)), {**ADC_SETTINGS, "steps": 51}, env=remote_env)
    assert run.trainer.percept is not None  # the report must skip this unfinished episode
    program, html = ((tmp_path / name).read_text() for name in ("concepts.pl", "report.html"))
    assert query_program(program, "plan(P), last(P, push), do_action(t0)")
    assert "The last episode of training." in html and "data:image/gif" not in html


def test_rdq_solves_room_and_forbids_pushing_boxes(tmp_path):
    run = run_training(OutputSettings(str(tmp_path)), {"domain": "nao", "steps": 700})
    assert run.summary()["recovered"]
    rules = "\n".join(rule.text for rule in run.agent.adaptive_shield.rules.rules)
    assert rules.count("unsafe(") == rules.count("unsafe(push)")
    assert "blue" in rules and "yellow" in rules and "red" not in rules


def test_background_concepts_give_one_rule_for_both_colours(adc_run_directory, tmp_path):
    output_settings = OutputSettings(str(tmp_path), rules=str(adc_run_directory / "background.pl"))
    run = run_training(output_settings, {"domain": "nao", "steps": 100})
    [rule] = run.agent.adaptive_shield.rules.rules
    assert rule.text.startswith("unsafe(push) :- equal_after_push(O)")
