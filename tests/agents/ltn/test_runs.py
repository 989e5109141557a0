"""Run directories of the LTN agents, their axiom file, and the ``axioms`` command."""

import os
import re
from argparse import Namespace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers.commands import assert_same_run

from ruleshield.cli import axioms
from ruleshield.envs.perception_env import Level
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.training import run
from ruleshield.training.ltn_agent_factory import get_level_axioms
from ruleshield.training.run import open_run, run_training
from ruleshield.training.run_directory import OutputSettings
from ruleshield_nodes.runtime.graph_runner import start_graph

pytestmark = pytest.mark.slow

COLLECT = find_domain("collect")
SCENARIO_2_AXIOMS = get_level_axioms(COLLECT, Level("scenario-2"))
NOVELTY_SETTINGS = {"domain": "collect", "novelty": "scenario-2", "base_steps": 210, "steps": 60}
MIN_SATISFACTION = 0.97


@pytest.fixture(autouse=True)
def disable_report(request, monkeypatch):
    """Skip the slow HTML report, except in tests with "report" in their name."""
    if "report" not in request.node.name:
        monkeypatch.setattr(run.Run, "write_report", lambda self: None)


def read_documented_axioms(file_name):
    markdown = (Path(__file__).parents[3] / "docs/ltn.md").read_text()
    return re.search(f"```text\n(# {file_name}.*?)```", markdown, re.DOTALL)[1]


@pytest.mark.parametrize("agent", ["ltn-facts", "ltn-learned"])
def test_resumed_ros_run_matches_local_run(agent, tmp_path):
    overrides = {
        **NOVELTY_SETTINGS,
        "agent": agent,
        "priors.reset_epsilon": True,
        "learner.warm_up": 150,
    }
    local_directory, ros_directory = tmp_path / "local", tmp_path / "ros"
    run_training(OutputSettings(str(local_directory)), overrides)
    final_axioms = (local_directory / "axioms.txt").read_text()
    assert final_axioms.startswith(SCENARIO_2_AXIOMS)

    arguments = {**overrides, "steps": 1, "out": ros_directory}
    with patch.dict(os.environ), start_graph("priors", arguments, []) as runtime:
        runtime.run()
    # After a crash, the axiom file can be newer than the checkpoint.
    (ros_directory / "axioms.txt").write_text(final_axioms)
    run_training(OutputSettings(str(ros_directory), resume=True), {"steps": 60})
    assert_same_run(ros_directory, local_directory)


def test_axiom_file_applies_valid_edits_and_ignores_invalid_ones(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "ruleshield")
    monkeypatch.setattr(run, "FILE_SYNC_INTERVAL_SECONDS", -1)
    path = tmp_path / "axioms.txt"
    edits_by_step = {5: SCENARIO_2_AXIOMS, 9: "", 12: "forall x: crosss(x)"}
    steps = count()

    def apply_edit():
        if (step := next(steps)) in edits_by_step:
            path.write_text(edits_by_step[step], encoding="utf-8-sig", newline="\r\n")

    overrides = {**NOVELTY_SETTINGS, "agent": "ltn-facts", "novelty": "scenario-4"}
    overrides["base_steps"] = 20
    result = run_training(OutputSettings(str(tmp_path)), overrides, interrupted=apply_edit)
    assert result.agent.theory.text == SCENARIO_2_AXIOMS  # the edit overrides scenario 4's axioms
    assert sum("The earlier axioms stay in force" in line for line in caplog.messages) == 2
    assert "axioms.txt is broken" in result.format_summary()
    with pytest.raises(RuleshieldError, match=r"axioms.txt:1: .*did you mean 'cross'"):
        open_run(tmp_path)


def test_axiom_file_survives_truncation_and_unpins_on_revert(tmp_path):
    overrides = {**NOVELTY_SETTINGS, "agent": "ltn-robust", "base_steps": 1}
    result = run_training(OutputSettings(str(tmp_path)), overrides)
    path = tmp_path / "axioms.txt"
    generated_text = path.read_text()

    path.write_text("")  # editors truncate a file before they write it
    assert not result.callback.sync()
    assert path.read_text() == ""
    with pytest.raises(RuleshieldError, match="no axiom"):
        open_run(tmp_path)

    path.write_text(get_level_axioms(COLLECT, Level()))
    assert result.callback.sync()
    path.write_text(generated_text.rstrip())  # some editors drop the final newline
    assert result.callback.sync()
    assert result.agent.pinned_axioms == ""
    assert result.agent.theory.text == SCENARIO_2_AXIOMS


def test_invalid_axioms_are_rejected_before_overwrite(tmp_path):
    (tmp_path / "rules.pl").write_text("unchanged")
    path = tmp_path / "custom.txt"
    path.write_text("forall x: goto(x, x)")
    overrides = {"domain": "collect", "agent": "ltn-robust", "priors.axioms": path}
    with pytest.raises(RuleshieldError, match=r"custom.txt:1: goto takes 1"):
        run_training(OutputSettings(str(tmp_path), overwrite=True), overrides)
    assert (tmp_path / "rules.pl").read_text() == "unchanged"


def test_documented_frozenlake_axioms_appear_in_report(tmp_path):
    path = tmp_path / "lake.txt"
    path.write_text(read_documented_axioms("lake.txt"))
    overrides = {"domain": "frozenlake", "agent": "ltn-facts", "steps": 220, "priors.axioms": path}
    run_training(OutputSettings(str(tmp_path / "run")), overrides)
    path.unlink()
    summary = open_run(tmp_path / "run").summary()
    assert min(axiom["satisfaction"] for axiom in summary["axioms"]) > MIN_SATISFACTION
    assert "hole(x) &lt;-&gt; avoid(x)" in (tmp_path / "run/report.html").read_text()


def test_axioms_command_prints_satisfaction_and_rejects_contradiction(tmp_path, capsys):
    arguments = Namespace(file=tmp_path / "wary.txt", domain="collect", more_maps="")
    arguments.file.write_text(read_documented_axioms("wary.txt"))
    axioms.run_command(arguments)
    lines = capsys.readouterr().out.splitlines()
    assert [float(line[:5]) > MIN_SATISFACTION for line in lines] == [True] * 3

    arguments.file.write_text("forall x: goto(x)\nexists x: not goto(x)")
    with pytest.raises(RuleshieldError, match="lines 1 and 2 contradict"):
        axioms.run_command(arguments)


def test_resume_does_not_execute_stored_domain_path(tmp_path):
    overrides = {"domain": "collect", "agent": "ltn-none", "steps": 1}
    run_training(OutputSettings(str(tmp_path)), overrides)
    domain_path = tmp_path / "untrusted.py"
    domain_path.write_text("raise SystemExit")
    (tmp_path / "config.yaml").write_text(f"domain: {domain_path}")
    with pytest.raises(RuleshieldError, match="cannot change on resume"):
        run_training(OutputSettings(str(tmp_path), resume=True), {})
