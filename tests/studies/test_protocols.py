"""Short runs of the Mario, LTN and Nao protocols."""

import json

import pytest
from helpers.study_samples import get_result_mtimes

from ruleshield.cli.main import main
from ruleshield.errors import RuleshieldError
from ruleshield.studies.protocols.ltn import study as ltn_study
from ruleshield.studies.protocols.mario import report as mario_report
from ruleshield.studies.protocols.mario import study as mario_study
from ruleshield.studies.protocols.mario import trials as mario_trials
from ruleshield.studies.results import write_report
from ruleshield.studies.runner import run_study
from ruleshield.training.run_config import build_run_config
from ruleshield.training.trainer import Trainer

pytestmark = pytest.mark.slow


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


def test_mario_segments_transfer_and_report(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "evaluate", lambda trainer: False)
    monkeypatch.setattr(mario_study, "SEGMENT_STEPS", 60)
    monkeypatch.setattr(mario_trials, "FINAL_EPISODE_COUNT", 1)
    monkeypatch.setattr("ruleshield.training.trainer.MAX_EPISODE_STEPS", 25)
    monkeypatch.setattr("ruleshield.agents.rollout.MAX_EPISODE_STEPS", 25)
    small_learner = {"learner.capacity": 500, "learner.warm_up": 20}
    config = build_run_config({"domain": "mario", "base_steps": 90, "steps": 70, **small_learner})
    outputs = {}
    for novelty in ("", "1-4"):
        for job in mario_study.iter_trial_jobs(mario_trials.MarioTrial(config, novelty)):
            states = [outputs[job.dependency].state] if job.dependency else []
            outputs[job.name] = job.function(*job.arguments, *states)

    segments = [output.result for output in outputs.values()]
    write_report(tmp_path, mario_report.build_report(segments))
    assert [
        (row["novelty"], row["complete"], row["finished"], row["first_success_step"])
        for row in read_summary(tmp_path)["results"]
    ] == [("", 1, 0, 90), ("1-4", 1, 0, 70)]
    assert "1-1, in training" in (tmp_path / "report.html").read_text()

    transfer_segments = [output.result for name, output in outputs.items() if "1-4" in name]
    write_report(tmp_path, mario_report.build_report(transfer_segments))
    page = (tmp_path / "report.html").read_text()
    assert "1-4" in page
    assert "1-1, in training" not in page


def test_ltn_study_shares_first_phase(tmp_path, monkeypatch):
    monkeypatch.setattr(ltn_study, "CHANGE_COUNT", 2)
    overrides = {"agents": "ltn-none,ltn-none-reset", "levels": 2, "episodes": 3, "workers": 1}
    run_overrides = {"base_steps": 8, "steps": 4}
    run_study("ltn-colours", overrides, run_overrides, tmp_path)
    row, reset_row = read_summary(tmp_path)["results"]
    assert (row["agent"], row["novelty"], row["levels"]) == ("ltn-none", "colours", 4)
    assert row["reward_after_change"] == pytest.approx(sum(row["reward_after_each_change"]) / 2)
    assert row["reward_final"] == reset_row["reward_final"]  # neither has had a gradient update
    assert len(list((tmp_path / "cells").iterdir())) == 2 + 4
    assert (tmp_path / "report.html").read_text().count("<svg") == 2
    with pytest.raises(RuleshieldError, match="use another directory"):
        run_study("ltn-scenarios", overrides, run_overrides, tmp_path)


def test_nao_study_reports_findings_and_reuses_results(tmp_path):
    pytest.importorskip("mujoco")
    options = ["--agents=ps-intrinsic,adc", "--levels=1", "--seed=6", "--workers=1"]
    command = ["study", "nao", *options, f"--out={tmp_path}"]
    main(command)
    mtimes = get_result_mtimes(tmp_path)
    assert len(mtimes) == 2
    main(command)
    assert get_result_mtimes(tmp_path) == mtimes

    summary = read_summary(tmp_path)
    rows = {(row["agent"], row["novelty"]): row for row in summary["results"]}
    assert rows["adc", ""]["recovered"] == 1
    assert rows["adc", ""]["episodes_to_recover"] <= 10
    transferred, untrained = rows["adc", "new-layout"], rows["adc-afresh", "new-layout"]
    assert 2 * transferred["total_episodes"] <= untrained["total_episodes"]
    assert transferred["failures"] < untrained["failures"]
    findings = summary["findings"]
    assert findings["pushes predicted in unseen rooms"] >= 0.9
    assert findings["the same with colours swapped, after one push of each"] >= 0.9
    assert "reconstruction" in (tmp_path / "report.html").read_text()
