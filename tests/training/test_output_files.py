"""Overwriting a run, recovery from a kill, and escaping in the output files."""

import csv
import json
from dataclasses import replace

import pytest
from helpers.commands import assert_same_run

import ruleshield
from ruleshield.cli.main import main
from ruleshield.training import checkpoint, run_directory
from ruleshield.training import run as run_module

USER_RULE = "unsafe(left) :- object(O, hole), direction(O, w).\n"


def run_train_command(directory, *options):
    main(["train", "frozenlake", "--steps=300", f"--out={directory}", *options])


def list_backups(directory):
    return {path.name: path.read_text() for path in directory.glob("*.backup-*")}


@pytest.mark.parametrize(
    ("domain", "agent"), [("frozenlake", "rdq"), ("nao", "adc"), ("collect", "ltn-learned")]
)
@pytest.mark.slow
def test_overwrite_makes_no_backup_of_generated_files(tmp_path, domain, agent):
    for _ in range(2):
        main(
            ["train", domain, f"--agent={agent}", "--steps=120", "--overwrite", f"--out={tmp_path}"]
        )
    assert not list_backups(tmp_path)


@pytest.mark.parametrize("addition", [USER_RULE, "% a comment\n", "unsafe(\n"])
@pytest.mark.slow
def test_overwrite_keeps_edited_rule_file(tmp_path, capsys, addition):
    run_train_command(tmp_path)
    path = tmp_path / "rules.pl"
    path.write_text(addition + path.read_text())
    if addition != "unsafe(\n":
        run_train_command(tmp_path, "--resume", "--steps=400")  # rewrites the file around the edit
    expected = path.read_text()
    run_train_command(tmp_path, "--overwrite")
    assert list_backups(tmp_path) == {"rules.backup-1.pl": expected}
    assert "rules.backup-1.pl" in capsys.readouterr().out


@pytest.mark.slow
def test_overwrite_keeps_every_user_file_and_earlier_backups(tmp_path):
    names = (*run_directory.RUN_FILES, *run_directory.AGENT_FILES)
    for version in (1, 2):
        for name in names:
            (tmp_path / name).write_text(f"{name} {version}")
        run_train_command(tmp_path, "--overwrite")
    expected = {f"{name} {version}" for name in names for version in (1, 2)}
    assert set(list_backups(tmp_path).values()) == expected


@pytest.mark.parametrize("has_rules", [False, True])
@pytest.mark.parametrize("is_checkpoint_written", [False, True])
@pytest.mark.slow
def test_run_killed_at_first_checkpoint_resumes_or_restarts(
    tmp_path, monkeypatch, has_rules, is_checkpoint_written
):
    options = []
    if has_rules:
        run_train_command(tmp_path / "source")
        path = tmp_path / "source" / "rules.pl"
        path.write_text(USER_RULE + path.read_text())
        options = [f"--rules={path}"]
    run_train_command(tmp_path / "continuous", *options)
    save = checkpoint.save_checkpoint

    def save_and_exit(path, state):
        if is_checkpoint_written:
            save(path, state)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(checkpoint, "save_checkpoint", save_and_exit)
        run_train_command(tmp_path / "killed", *options)
    run_train_command(tmp_path / "killed", *(["--resume"] if is_checkpoint_written else options))
    if has_rules and is_checkpoint_written:  # the rules are restored without the file's layout
        continuous, killed = (
            run_module.open_run(tmp_path / name) for name in ("continuous", "killed")
        )
        assert killed.trainer.episodes == continuous.trainer.episodes
        assert USER_RULE in (tmp_path / "killed" / "rules.pl").read_text()
    else:
        assert_same_run(tmp_path / "continuous", tmp_path / "killed")


@pytest.mark.slow
@pytest.mark.slow
def test_run_restarts_over_empty_rule_file_without_checkpoint(tmp_path):
    domain = ruleshield.find_domain("frozenlake")
    ruleshield.Shielded(domain.make("", 0), domain).save_rules(tmp_path / "rules.pl")
    run_train_command(tmp_path)


def test_csv_text_is_escaped_reversibly_and_numbers_are_not(tmp_path):
    texts = ["=SUM(1+1)", "+1", "-x", "@a", " =1", "\t=1", "\r=1", "'=1", "'a", 'a,"=1"\n=2', ""]
    run_directory.write_csv(tmp_path / "table.csv", ["text", "number"], [(t, -1.5) for t in texts])
    with (tmp_path / "table.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(row["text"].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert [row["text"].removeprefix("'") for row in rows] == texts
    assert {row["number"] for row in rows} == {"-1.5"}


@pytest.mark.slow
def test_novelty_name_stays_text_in_run_files(tmp_path):
    name, lake = "=SUM(1+1)<script>$x$", ruleshield.find_domain("frozenlake")
    domain = replace(lake, name="<script>", novelties=(name,), make=lambda *_: lake.make("", 0))
    ruleshield.train(domain, tmp_path, {"novelty": name, "base_steps": 50, "steps": 150})
    run = ruleshield.train(domain, tmp_path, {"steps": 300}, resume=True)
    assert run.trainer.episodes[-1].novelty == name
    assert json.loads((tmp_path / "summary.json").read_text())["novelty"] == name
    assert f",'{name}," in (tmp_path / "episodes.csv").read_text()
    report = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in report and "<script>" not in report
