import shutil
from pathlib import Path

import pytest

from ruleshield.agents.adc.knowledge_file import read_knowledge
from ruleshield.cli.main import main
from ruleshield.studies.jobs import JobResults

STORED_STUDY = Path(__file__).parents[1] / "formats" / "runs" / "study"
DOMAIN_FILE = """\
import dataclasses, pathlib, ruleshield
import study_input_constants
pathlib.Path(__file__).with_name("map.txt").read_text()
with pathlib.Path(__file__).with_name("log.txt").open("a") as log:
    log.write("loaded")
frozenlake = ruleshield.find_domain("frozenlake")
domain = dataclasses.replace(
    frozenlake, novelties=("=1+1<script>",), make=lambda *_: frozenlake.make("", 0)
)
"""


@pytest.fixture
def stub_jobs(monkeypatch):
    """Store a placeholder instead of running jobs, since only the reuse decision is tested."""

    def run_jobs(jobs, output_directory, settings):
        (output_directory / "cells").mkdir(exist_ok=True)
        (output_directory / "cells" / "cell.json").write_text("null")
        return JobResults({}, {}, [])

    monkeypatch.setattr("ruleshield.studies.runner.run_jobs", run_jobs)


def run_study(directory, *arguments):
    main(["study", *map(str, arguments), "--workers=1", f"--out={directory / 'out'}"])


def get_error_message(capsys, directory, *arguments):
    with pytest.raises(SystemExit, match="1"):
        run_study(directory, *arguments)
    return capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "agent", "option"),
    [
        ("collect", "ltn-facts", "--priors.axioms"),
        ("ltn-colours", "ltn-facts", "--priors.axioms"),
        ("frozenlake", "adc", "--adc.knowledge"),
        ("nao", "adc", "--adc.knowledge"),
        ("mario", "adc", "--adc.knowledge"),
    ],
)
def test_changed_input_file_is_rejected(stub_jobs, tmp_path, capsys, name, agent, option):
    path = tmp_path / "input.pl"
    path.write_text(read_knowledge("nearby"))
    arguments = name, f"--agents={agent}", f"{option}={path}"
    run_study(tmp_path, *arguments)
    run_study(tmp_path, *arguments, "--levels=30")
    path.write_text(read_knowledge("mobility"))
    assert f"{path} has changed" in get_error_message(capsys, tmp_path, *arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["collect", "ltn-scenarios"])
@pytest.mark.parametrize("agent", ["ltn-none", "ltn-types"])
def test_changed_episode_count_is_rejected(stub_jobs, tmp_path, capsys, name, agent):
    run_study(tmp_path, name, "--agents=ltn-none", "--episodes=3")
    message = get_error_message(capsys, tmp_path, name, f"--agents={agent}", "--episodes=4")
    assert "episodes=3, not 4" in message


def test_other_study_design_is_rejected(stub_jobs, tmp_path, capsys):
    run_study(tmp_path, "nao", "--agents=adc")
    (tmp_path / "study.yaml").write_text("domains: nao\nagents: adc")
    assert "design=nao" in get_error_message(capsys, tmp_path, tmp_path / "study.yaml")


@pytest.mark.slow
def test_shared_first_phase_requires_equal_settings(stub_jobs, tmp_path, capsys):
    run_study(tmp_path, "ltn-colours", "--agents=ltn-none")
    arguments = "ltn-colours", "--agents=ltn-none-reset"
    assert "learner.batch" in get_error_message(capsys, tmp_path, *arguments, "--learner.batch=7")
    run_study(tmp_path, *arguments)


@pytest.mark.slow
def test_domain_dependencies_are_checked_and_names_escaped(tmp_path, capsys):
    (tmp_path / "custom.py").write_text(DOMAIN_FILE)
    dependencies = tmp_path / "study_input_constants.py", tmp_path / "map.txt"
    for path in dependencies:
        path.write_text("SIZE = 1")
    arguments = tmp_path / "custom.py", "--agents=rdq", "--levels=1", "--base-steps=1500"
    run_study(tmp_path, *arguments)
    for name in ("levels.csv", "episodes.csv"):
        assert ",'=1+1<script>," in (tmp_path / "out" / name).read_text()
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()
    for path in dependencies:
        path.write_text("SIZE = 2")
        assert f"{path} has changed" in get_error_message(capsys, tmp_path, *arguments)
        path.write_text("SIZE = 1")
    run_study(tmp_path, *arguments)


@pytest.mark.slow
def test_study_without_input_record_checks_episode_counts(tmp_path, capsys):
    directory = shutil.copytree(STORED_STUDY, tmp_path / "out")
    config_option = f"--config={directory / 'settings' / 'frozenlake.rdq.yaml'}"
    arguments = "frozenlake", "--agents=rdq", "--novelties=flipped", "--levels=1", config_option
    assert "has 20 episodes" in get_error_message(capsys, tmp_path, *arguments, "--episodes=50")
    run_study(tmp_path, *arguments, "--episodes=0")
