"""An audit passes only what it has judged, with the configured node's settings and rules."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers.bag_samples import WALL_CLOCK, SyntheticDrive, remove_messages, write_bag

from ruleshield.robot.rules import SHIPPED_RULES_PATH

MESSAGES = SyntheticDrive().generate_messages()
LIMITS = ("--limit", "not_warned=0", "--limit", "changed=100%")
TWO_ROBOTS = (
    "/shield: {ros__parameters: {radius: 0.55}}\n"
    "/other/shield: {ros__parameters: {radius: 0.1, report_only: true}}\n"
)
STOP_RULE = "unsafe(backward) :- action(backward)."


@pytest.fixture
def get_breaches(cli):
    def run_audit(path, *options):
        status, output, _ = cli.run("audit", path, "--json", *LIMITS, *options)
        breaches = json.loads(output)["breaches"]
        assert status == (3 if breaches else 0)
        return {breach.split()[0] for breach in breaches}

    return run_audit


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "shield.yaml"


@pytest.mark.parametrize("stamps_from", [WALL_CLOCK, 12.0])
@pytest.mark.slow
def test_silent_lidar_fails_unless_limits_allow_it(get_breaches, tmp_path, stamps_from):
    messages = SyntheticDrive(laps=3, stamps_from=stamps_from).generate_messages()
    path = write_bag(tmp_path / "a", remove_messages(messages, "/scan", lambda time: time >= 3))
    assert get_breaches(path) >= {"unjudged"}
    for measure in ("unjudged", "timeouts"):
        options = "--limit", f"{measure}=1000", "--limit", "unseen=3"
        assert get_breaches(path, *options) <= {"not_warned"}


@pytest.mark.slow
def test_commands_before_first_scan_are_unjudged(cli, get_breaches, tmp_path):
    path = write_bag(tmp_path / "a", remove_messages(MESSAGES, "/scan", lambda time: time <= 1))
    assert cli.run_json("audit", path)["unjudged_causes"] == {"before_first_scan": 10}
    assert get_breaches(path, "--limit", "timeouts=1000") == {"unjudged"}
    assert not get_breaches(path, "--limit", "unjudged=10")


def test_commands_without_sensor_transform_are_unjudged(get_breaches, tmp_path):
    messages = [
        (time, topic, replace(message, header=replace(message.header, frame_id="unknown")))
        if topic == "/scan" and time > 7
        else (time, topic, message)
        for time, topic, message in MESSAGES
    ]
    assert get_breaches(write_bag(tmp_path / "a", messages)) == {"unjudged"}


def test_unseen_failure_fails_unless_limit_allows_it(get_breaches, tmp_path):
    path = write_bag(tmp_path / "a", SyntheticDrive(glass=True).generate_messages())
    assert get_breaches(path) == {"unseen"}
    assert not get_breaches(path, "--limit", "unseen=1")


@pytest.mark.slow
def test_config_uses_sections_of_audited_node(cli, drive_bag, config_path, tmp_path):
    def get_radius(path, *options):
        return cli.run_json("audit", path, "--config", config_path, *options)["settings"]["radius"]

    config_path.write_text(TWO_ROBOTS)
    namespaced = [(time, f"/other{topic}", message) for time, topic, message in MESSAGES]
    assert get_radius(drive_bag) == 0.55
    assert get_radius(drive_bag, "--node", "other/shield") == 0.1
    assert get_radius(write_bag(tmp_path / "other", namespaced)) == 0.1


def test_config_without_matching_section_fails_limits(get_breaches, drive_bag, config_path):
    config_path.write_text("/other/shield: {ros__parameters: {radius: 0.1}}")
    assert get_breaches(drive_bag, "--config", config_path) == {"warnings"}


@pytest.mark.parametrize(
    ("text", "file_with_rule"),
    [
        ("rules: user.pl", "user.pl"),
        ("rules: user.pl", "user.learned.pl"),
        ("learned_rules: learned.pl", "learned.pl"),
    ],
)
@pytest.mark.slow
def test_config_rules_are_audited(cli, drive_bag, config_path, text, file_with_rule):
    config_path.write_text(text)
    shutil.copy(SHIPPED_RULES_PATH, config_path.with_name("user.pl"))
    config_path.with_name(file_with_rule).write_text(SHIPPED_RULES_PATH.read_text() + STOP_RULE)
    assert cli.run_json("audit", drive_bag, "--config", config_path)["by_rule"][STOP_RULE] == 49
    overridden = cli.run_json(
        "audit", drive_bag, "--config", config_path, "--rules", SHIPPED_RULES_PATH
    )
    assert STOP_RULE not in overridden["by_rule"]
    report = config_path.with_name(file_with_rule)
    assert "overwritten" in cli.get_error(
        "audit", drive_bag, "--config", config_path, "--csv", report
    )


def test_missing_config_rules_are_an_error(cli, drive_bag, config_path):
    config_path.write_text("rules: missing.pl")
    assert "cannot read missing.pl" in cli.get_error("audit", drive_bag, "--config", config_path)


@pytest.mark.parametrize("message_count", [1, 20, len(MESSAGES)])
@pytest.mark.parametrize("stem", ["a (copy)", "backup", "a_1", "a_7"])
@pytest.mark.parametrize(("storage", "suffix"), [("sqlite3", "db3"), ("mcap", "mcap")])
@pytest.mark.slow
def test_unlisted_copy_is_not_counted(cli, tmp_path, storage, suffix, stem, message_count):
    path = write_bag(tmp_path / "a", MESSAGES[:message_count], storage)
    shutil.copy(path / f"a.{suffix}", path / f"{stem}.{suffix}")
    summary = cli.run_json("info", path)
    assert summary["messages"] == message_count
    assert f"{stem}.{suffix} is skipped" in summary["warnings"][0]
    (path / "metadata.yaml").unlink()
    assert cli.run_json("info", path)["messages"] == message_count


@pytest.mark.parametrize(
    ("stems", "expected_count"),
    [(("a_1", "a_2"), 300), (("a_1", "a_3"), 200), (("a_2", "a_1"), 200), (("b_1", "b_2"), 100)],
)
@pytest.mark.slow
def test_unlisted_file_is_read_only_if_it_continues_sequence(cli, tmp_path, stems, expected_count):
    path = write_bag(tmp_path / "a", MESSAGES[:100], "sqlite3")
    for index, stem in enumerate(stems, 1):
        split = write_bag(tmp_path / stem, MESSAGES[100 * index : 100 * index + 100], "sqlite3")
        shutil.copy(split / f"{stem}.db3", path)
    assert cli.run_json("info", path)["messages"] == expected_count
