"""Every later version must open and resume the stored runs.

Those in ``runs/`` have checkpoint format 1, and those in ``runs_format_2/`` have format 2. Never
regenerate them. Their reports are omitted, because nothing reads a report.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from ruleshield.cli.main import main
from ruleshield.rules.rule_file import read_rules
from ruleshield.training.run import open_run

pytestmark = pytest.mark.slow

RUNS = Path(__file__).with_name("runs")
FORMAT_2_RUNS = Path(__file__).with_name("runs_format_2")


def read_csv_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "source",
    [RUNS / "rdq", RUNS / "ppo", RUNS / "adc", RUNS / "ltn-learned", FORMAT_2_RUNS / "rdq"],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_stored_run_opens_and_resumes(source, tmp_path):
    directory = shutil.copytree(source, tmp_path / "run")
    stored, episodes = (
        json.loads((directory / "summary.json").read_text()),
        read_csv_rows(directory / "episodes.csv"),
    )
    run = open_run(directory)
    keys = ("steps", "episodes", "total_failures", "seconds", "first_success_step", "noticed")
    assert [*map(run.summary().get, keys)] == [stored[key] for key in keys]
    rules = [rule.text for rule in read_rules(directory / "rules.pl").rules]
    assert rules == [rule.text for rule in run.agent.adaptive_shield.rules.rules]
    assert bool(rules) == (stored["agent"] != "ppo")
    # The runs of format 1 predate this setting, and the run of format 2 enables it.
    assert run.config.detection.hurry == (source.parent == FORMAT_2_RUNS)

    main(
        [
            "train",
            stored["domain"],
            "--resume",
            f"--steps={stored['steps'] + 60}",
            f"--out={directory}",
        ]
    )
    assert open_run(directory).agent.progress.steps == stored["steps"] + 60
    assert read_csv_rows(directory / "episodes.csv")[: len(episodes)] == episodes


def test_stored_study_keeps_results_and_extends(tmp_path, capsys):
    directory = shutil.copytree(RUNS / "study", tmp_path / "study")
    [stored] = read_csv_rows(directory / "levels.csv")
    options = ["--agents=rdq", "--novelties=flipped", "--levels=2", "--episodes=0", "--workers=1"]
    settings = directory / "settings" / "frozenlake.rdq.yaml"
    with pytest.raises(SystemExit):  # the defaults have changed since
        main(["study", "frozenlake", *options, f"--out={directory}"])
    assert f"--config {settings}" in capsys.readouterr().err
    main(["study", "frozenlake", *options, f"--config={settings}", f"--out={directory}"])
    first, second = read_csv_rows(directory / "levels.csv")
    assert stored.items() <= first.items() and second["recovered"] == "1"
