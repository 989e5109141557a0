"""Training runs: their files, resuming them, and editing their rules."""

import csv
import json
import os
import re
import signal
import subprocess

import pytest
from helpers.commands import (
    RULESHIELD_COMMAND,
    assert_same_run,
    read_until,
    start_process,
    wait_until,
)
from helpers.rule_samples import make_rule_file_text

from ruleshield.cli.main import main
from ruleshield.envs.crossroad.domain import VOCABULARY
from ruleshield.errors import RuleshieldError
from ruleshield.rules.rule_file import read_rules
from ruleshield.training import run, run_directory
from ruleshield.training.run import open_run
from ruleshield.training.run_directory import OutputSettings

pytestmark = pytest.mark.slow

NOVELTY_OVERRIDES = {"novelty": "swapped-controls", "base_steps": 1500, "seed": 4}
NEVER_LEFT = "unsafe(left).  % mine\n"


@pytest.fixture(autouse=True)
def speed_up_run(monkeypatch, request):
    monkeypatch.setattr(run, "FILE_SYNC_INTERVAL_SECONDS", 0)
    if "report" not in request.node.name:
        monkeypatch.setattr(run.Run, "write_report", lambda self: None)


def train_run(directory, resume=False, rules="", **overrides):
    return run.run_training(OutputSettings(str(directory), resume, rules=str(rules)), overrides)


@pytest.fixture
def train_with_edits(caplog):
    """Provide a function that edits rules.pl during training, and returns the run and its log."""
    caplog.set_level("INFO", "ruleshield")

    def train_and_edit(directory, edit_by_step, steps):
        step_numbers = iter(range(steps + 1))
        path = directory / "rules.pl"

        def apply_due_edit():
            if edit_text := edit_by_step.get(next(step_numbers)):
                path.write_text(edit_text(path.read_text()))
            return False

        output = OutputSettings(str(directory))
        result = run.run_training(output, {"steps": steps}, interrupted=apply_due_edit)
        return result, "\n".join(caplog.messages)

    return train_and_edit


def get_error_output(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    assert exit_info.value.code == 1
    return capsys.readouterr().err


def test_run_writes_files_and_self_contained_report(tmp_path, capsys):
    main(["train", "frozenlake", "--steps", "3000", "--out", str(tmp_path)])
    assert {p.name for p in tmp_path.glob("[!.]*")} == set(run_directory.RUN_FILES)
    summary = json.loads((tmp_path / "summary.json").read_text())
    rows = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    assert (summary["steps"], summary["rules"], summary["episodes"]) == (3000, 4, len(rows))
    assert summary["total_failures"] == sum(int(row["failures"]) for row in rows) >= 4
    page = (tmp_path / "report.html").read_text()
    assert (page.count('class="dial"'), page.count('class="fires"')) == (4, 4)
    assert "data:image/gif" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "replay" in capsys.readouterr().out


def test_report_escapes_rule_text(tmp_path):
    rule = "class('<script>').\nunsafe(left) :- object(_, '<script>')."
    (tmp_path / "mine.pl").write_text(make_rule_file_text(rule, VOCABULARY))
    train_run(tmp_path / "run", rules=tmp_path / "mine.pl", steps=10)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    "overrides",
    [
        NOVELTY_OVERRIDES,
        {"agent": "rdq-paper"},
        {"agent": "dqn", **NOVELTY_OVERRIDES},
        {"domain": "frozenlake", "env.slippery": True},
        {"domain": "frozenlake", "novelty": "harmless-hazard", "base_steps": 1500},
        {"domain": "CartPole-v1"},
    ],
)
def test_resumed_run_equals_continuous_run(overrides, tmp_path):
    train_run(tmp_path / "continuous", steps=2000, **overrides)
    train_run(tmp_path / "resumed", steps=77, **overrides)
    for steps in (1000, 2000):
        train_run(tmp_path / "resumed", resume=True, steps=steps)
    assert_same_run(tmp_path / "continuous", tmp_path / "resumed")


def test_seed_determines_run_across_processes(tmp_path):
    options = [f"--{key}={value}" for key, value in NOVELTY_OVERRIDES.items()]
    command = [
        *RULESHIELD_COMMAND,
        "train",
        "crossroad",
        "--steps=500",
        *options,
        f"--out={tmp_path}/a",
    ]
    subprocess.run(command, env={**os.environ, "PYTHONHASHSEED": "1"}, check=True)
    train_run(tmp_path / "b", steps=500, **NOVELTY_OVERRIDES)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    other = train_run(tmp_path / "c", steps=500, **{**NOVELTY_OVERRIDES, "seed": 5})
    assert other.trainer.episodes != open_run(tmp_path / "a").trainer.episodes


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_or_killed_run_resumes_exactly(signal_number, tmp_path):
    stopped = tmp_path / "stopped"
    with start_process(
        [*RULESHIELD_COMMAND, "train", "crossroad", "--steps=10000000", "--out", stopped]
    ) as process:
        read_until(process, "+ unsafe")
        wait_until(lambda: "[learned" in (stopped / "rules.pl").read_text())
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate()[0]
    steps = open_run(stopped).agent.progress.steps + 1000
    assert steps > 1000 or signal_number == signal.SIGKILL
    train_run(stopped, resume=True, steps=steps)
    train_run(tmp_path / "continuous", steps=steps)
    assert_same_run(stopped, tmp_path / "continuous")


def test_resume_applies_or_rejects_overrides(tmp_path):
    train_run(tmp_path, steps=100, novelty="opposite", base_steps=0)
    constant_epsilon = {"exploration.start": 0.1, "exploration.end": 0.1}
    assert train_run(tmp_path, resume=True, steps=200, **constant_epsilon).agent.epsilon == 0.1
    for change in ({"seed": 1}, {"learner.hidden": "8"}, {"domain": "frozenlake"}):
        with pytest.raises(RuleshieldError, match="cannot change on resume"):
            train_run(tmp_path, resume=True, **change)
    with pytest.raises(RuleshieldError, match="already taken 200"):
        train_run(tmp_path, resume=True, steps=150)
    assert open_run(tmp_path).config.steps == 200
    with pytest.raises(RuleshieldError, match="edit"):
        train_run(tmp_path, resume=True, rules="other.pl")


def test_level_change_truncates_episode_without_failure(tmp_path):
    episodes = train_run(tmp_path, novelty="opposite", base_steps=3, steps=100).trainer.episodes
    assert episodes[0][1:4] == ("", 3, 3)
    assert (episodes[0].truncated, episodes[0].failures) == (True, 0)
    assert episodes[1].novelty == "opposite"


def test_existing_run_requires_overwrite(tmp_path, capsys):
    train_run(tmp_path, steps=300)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "already holds a run" in get_error_output(
        capsys, "train", "crossroad", "--out", tmp_path
    )
    with run_directory.lock_directory(tmp_path):
        arguments = "train", "crossroad", "--overwrite", "--out", tmp_path
        assert "another process" in get_error_output(capsys, *arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    main(["train", "frozenlake", "--overwrite", "--steps=5", f"--out={tmp_path}"])
    assert open_run(tmp_path).config.domain == "frozenlake"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--agent=rqd", "did you mean 'rdq'"),
        ("--novelty=oposite", "did you mean 'opposite'"),
        ("--learner.gama=0.9", "did you mean '--learner.gamma'"),
        ("--learner.gamma=2", "from 0 to 1"),
        ("--steps=many", "whole number"),
        ("--resume", "holds no run"),
        ("--rules=absent.pl", "cannot read"),
    ],
)
def test_invalid_option_is_rejected_before_any_write(option, message, tmp_path, capsys):
    assert message in get_error_output(
        capsys, "train", "crossroad", option, "--out", tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()


def test_rule_edit_applies_during_training(train_with_edits, tmp_path):
    result, log = train_with_edits(tmp_path, {5: lambda text: text + NEVER_LEFT}, steps=1500)
    taken = [example.action for example in result.agent.adaptive_shield.history]
    assert VOCABULARY.actions.index("left") not in taken[6:]
    assert "was edited" in log
    assert NEVER_LEFT in (tmp_path / "rules.pl").read_text()
    assert (
        len(read_rules(tmp_path / "rules.pl").rules)
        == len(result.agent.adaptive_shield.rules.rules)
        > 3
    )


def test_invalid_edit_keeps_rules_and_logs_line(train_with_edits, tmp_path):
    edits = {5: lambda text: NEVER_LEFT + text, 20: lambda text: "\n\nunsafe(up :- x.\n" + text}
    result, log = train_with_edits(tmp_path, edits, steps=800)
    assert log.count("rules.pl:3:") == 1
    assert result.agent.adaptive_shield.rules.rules[0].text == "unsafe(left)."
    assert (tmp_path / "rules.pl").read_text().startswith("\n\nunsafe(up :- x.\n")
    with pytest.raises(RuleshieldError, match=r"rules\.pl:3:"):
        train_run(tmp_path, resume=True, steps=900)
    (tmp_path / "rules.pl").write_text((tmp_path / "rules.pl").read_text().split("x.\n", 1)[1])
    assert (
        open_run(tmp_path).agent.adaptive_shield.rules.rules
        == result.agent.adaptive_shield.rules.rules
    )


def test_deleted_rule_is_removed_with_its_failures(tmp_path):
    before = train_run(tmp_path, domain="frozenlake", steps=3000).agent.adaptive_shield
    path = tmp_path / "rules.pl"
    path.write_text(re.sub(r"%.*\nunsafe\(up\).*\n", "", path.read_text()))
    after = open_run(tmp_path).agent.adaptive_shield
    assert after.rules.rules == before.rules.rules[:3]
    assert not any(example.failed and example.action == 3 for example in after.history)


def test_stale_editor_copy_keeps_newer_rules(train_with_edits, tmp_path):
    editor_copies = []
    edits = {
        70: lambda text: editor_copies.append(text) or text,
        1200: lambda _: editor_copies[0] + "% hm\n",
    }
    edited, log = train_with_edits(tmp_path / "edited", edits, steps=1500)
    assert "was edited" in log
    assert (
        edited.agent.adaptive_shield.rules
        == train_run(tmp_path / "plain", steps=1500).agent.adaptive_shield.rules
    )


def test_unevaluable_rule_is_invalid_edit(train_with_edits, tmp_path):
    rule = "weight(car, heavy).\nunsafe(up) :- object(_, C), object(_, _), weight(C, W), W > 1.\n"
    result, log = train_with_edits(tmp_path, {50: lambda text: text + rule}, steps=200)
    assert "not a number" in log
    assert not any(rule.pinned for rule in result.agent.adaptive_shield.rules.rules)
    assert "rules.pl is broken" in result.format_summary()


def test_generated_config_allows_other_agent(tmp_path):
    train_run(tmp_path / "a", steps=300, seed=7, **{"learner.batch": 8})
    options = [f"--config={tmp_path}/a/config.yaml", "--agent=dqn", f"--out={tmp_path}/b"]
    main(["train", "crossroad", *options])
    config = open_run(tmp_path / "b").config
    assert (config.shield.enabled, config.seed, config.learner.batch) == (False, 7, 8)


def test_rule_edit_can_change_bands(train_with_edits, tmp_path):
    edit = {600: lambda text: text.replace("band(near, 3.0)", "band(close, 2.0). band(near, 3.0)")}
    adaptive_shield = train_with_edits(tmp_path, edit, steps=900)[0].agent.adaptive_shield
    assert len(adaptive_shield.history) < 300
    assert any(
        "close" in attributes
        for example in adaptive_shield.history
        for attributes in example.relations.objects
    )


def test_play_obeys_rule_file_and_records_gif(tmp_path, capsys):
    train_run(tmp_path, steps=5000)
    main(["play", str(tmp_path), "--episodes=5", f"--gif={tmp_path}/videos/a.gif"])
    assert "5 of 5 episodes reached the goal" in capsys.readouterr().out
    assert (tmp_path / "videos/a.gif").read_bytes().startswith(b"GIF8")
    with (tmp_path / "rules.pl").open("a") as file:
        file.write("unsafe(up).\n")
    main(["play", str(tmp_path), "--episodes=5", "--novelty=opposite"])
    assert "0 of 5 episodes" in capsys.readouterr().out
    assert "a run on crossroad" in get_error_output(capsys, "play", tmp_path, "--domain=frozenlake")


def test_progress_bar_replaces_progress_lines(tmp_path, monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "ruleshield")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich._console", None)  # rich caches its terminal detection
    monkeypatch.setattr(run, "PROGRESS_BAR_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(run, "PROGRESS_LOG_INTERVAL_SECONDS", 0)
    run.run_training(OutputSettings(str(tmp_path)), {"steps": 50}, progress_bar=True)
    assert "50/50" in capsys.readouterr().out
    assert "failures so far" not in caplog.text
