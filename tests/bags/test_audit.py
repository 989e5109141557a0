"""``ruleshield bag audit`` on synthetic bags."""

import math
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.bag_samples import (
    BUMPER,
    WALL_CLOCK,
    SyntheticDrive,
    make_header,
    make_message,
    make_transform,
    remove_topics,
    rename_topics,
    write_bag,
)

from ruleshield.robot.rules import SHIPPED_RULES_PATH

MESSAGES = SyntheticDrive().generate_messages()
COUNT_KEYS = ("commands", "changed", "stopped", "causes", "timeouts", "verdicts")


@pytest.fixture
def run_audit(cli, tmp_path):
    def write_and_audit(messages, *options, storage="mcap"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{'.bag' * (storage == 'ros1')}"
        return cli.run_json("audit", write_bag(path, messages, storage), *options)

    return write_and_audit


@pytest.fixture
def expected_counts(cli, drive_bag):
    return get_counts(cli.run_json("audit", drive_bag))


def get_counts(summary):
    return {key: summary[key] for key in COUNT_KEYS}


def write_rule_file(path, *rules):
    text = SHIPPED_RULES_PATH.read_text()
    start, end = text.index("unsafe(A) :- action"), text.index("% Learned rules")
    path.write_text(text[:start] + "\n".join(rules) + "\n" + text[end:])
    return path


def test_audit_stops_at_wall_and_warns_of_bump(cli, drive_bag):
    summary = cli.run_json("audit", drive_bag)
    (intervention,) = summary["interventions"]
    (failure,) = summary["failures"]
    assert summary["commands"] == 110
    assert 5 <= summary["changed"] == intervention["commands"] <= 15
    assert intervention["stopped"]
    assert intervention["object"]["x"] > 0.3
    assert failure["verdict"] == "warned"
    assert failure["time"] == pytest.approx(5.04)
    assert failure["lead"] == pytest.approx(failure["time"] - intervention["time"])


@pytest.mark.parametrize("storage", ["sqlite3", "ros1"])
@pytest.mark.slow
def test_audit_is_independent_of_storage_format(run_audit, expected_counts, storage):
    assert get_counts(run_audit(MESSAGES, storage=storage)) == expected_counts


@pytest.mark.parametrize(
    ("start", "clock_rate"), [(12.0, 0.2), (12.0, 40.0), (WALL_CLOCK + 3600, 1.0)]
)
@pytest.mark.slow
def test_clock_follows_offset_stamps(run_audit, expected_counts, start, clock_rate):
    summary = run_audit(
        SyntheticDrive(stamps_from=start, clock_rate=clock_rate).generate_messages()
    )
    assert summary["clock"] == "stamps"
    assert abs(summary["changed"] - expected_counts["changed"]) <= 1
    assert summary["timeouts"] == expected_counts["timeouts"]
    assert summary["failures"][0]["time"] == pytest.approx(5.04, abs=0.1)


@pytest.mark.parametrize("topic", ["/scan", "/odom"])
@pytest.mark.parametrize("get_stamp", [lambda time: 0, lambda time: 77 + time])
@pytest.mark.slow
def test_clock_restamps_invalid_stamps(run_audit, expected_counts, topic, get_stamp):
    messages = []
    for time, name, message in MESSAGES:
        if name == topic:
            message = replace(message, header=make_header(get_stamp(time), message.header.frame_id))
        messages.append((time, name, message))
    summary = run_audit(messages)
    assert summary["clock"] == "restamp"
    assert summary["timeouts"] == expected_counts["timeouts"]
    assert summary["verdicts"] == expected_counts["verdicts"]


def test_clock_follows_simulator_reset(run_audit):
    first, second = (SyntheticDrive(stamps_from=start).generate_messages() for start in (50.0, 1.0))
    summary = run_audit([*first, *((time + 11, *rest) for time, *rest in second)])
    assert summary["timeouts"]["sensor"] == 0
    assert [failure["time"] for failure in summary["failures"]] == pytest.approx(
        [5.04, 16.0], abs=0.1
    )


@pytest.mark.parametrize("start", [WALL_CLOCK, 12.0])
def test_audit_counts_timeouts_separately(run_audit, start):
    def is_kept(time, topic, _):
        if topic == "/scan":
            return 0.5 < time < 1.5 or time > 3.5
        return topic != "/cmd_vel" or not 7 < time < 9

    messages = SyntheticDrive(stamps_from=start, glass=True).generate_messages()
    summary = run_audit([entry for entry in messages if is_kept(*entry)])
    assert summary["before_first_scan"] == 5
    assert summary["timeouts"]["command"] == 1
    assert 10 <= summary["timeouts"]["sensor"] <= 12
    assert summary["causes"] == {"contact": 1}


@pytest.mark.slow
def test_verdict_is_unseen_or_not_warned(run_audit, tmp_path):
    glass_wall = run_audit(SyntheticDrive(glass=True).generate_messages())
    assert glass_wall["failures"][0]["verdict"] == "unseen"
    no_rules = "--rules", write_rule_file(tmp_path / "none.pl")
    default_radius = run_audit(MESSAGES, *no_rules)
    assert (default_radius["by_rule"], default_radius["failures"][0]["verdict"]) == ({}, "warned")
    small_radius = run_audit(
        MESSAGES, *no_rules, "--radius", 0.05, "--braking", 5, "--command-latency", 0
    )
    assert small_radius["failures"][0]["verdict"] == "not_warned"


@pytest.mark.slow
def test_against_reports_rule_set_difference(cli, drive_bag, tmp_path):
    wide_rule = "unsafe(A) :- action(A), passes_within(_O, cm60)."
    paths = write_rule_file(tmp_path / "wide.pl", wide_rule), SHIPPED_RULES_PATH
    forward, reverse = (
        cli.run_json("audit", drive_bag, "--rules", rules_path, "--against", baseline_path)
        for rules_path, baseline_path in (paths, paths[::-1])
    )
    assert forward["against"]["added"] == reverse["against"]["removed"] == [wide_rule]
    assert forward["against"]["stricter"] == reverse["against"]["looser"] > 5
    assert forward["against"]["looser"] == 0
    assert forward["against"]["changed"] == reverse["changed"]
    assert forward["failures"][0]["lead"] > forward["against"]["failures"][0]["lead"]


@pytest.mark.slow
def test_limits_set_exit_status(cli, drive_bag, tmp_path):
    assert cli.run("audit", drive_bag, "--limit", "not_warned=0", "--limit", "changed=20%")[0] == 0
    status, stdout, _ = cli.run("audit", drive_bag, "--limit", "changed=2%")
    assert status == 3
    assert "FAILED: changed is" in stdout
    assert "did you mean 'changed'" in cli.get_error("audit", drive_bag, "--limit", "chnged=1")
    no_failure_topic = write_bag(tmp_path / "blind", remove_topics(MESSAGES, "/bump"))
    assert "--failure-topic" in cli.get_error("audit", no_failure_topic, "--limit", "not_warned=0")
    (no_failure_topic / "metadata.yaml").unlink()
    assert cli.run("audit", no_failure_topic, "--limit", "changed=20%")[0] == 3


@pytest.mark.slow
def test_topics_resolve_by_type_or_namespace(run_audit, expected_counts):
    renamed = rename_topics(
        MESSAGES, scan="/lidar/front", cmd_vel="/drive", odom="/wheels", bump="/r/bump"
    )
    assert get_counts(run_audit(renamed)) == expected_counts


@pytest.mark.slow
def test_ambiguous_topics_require_option(cli, expected_counts, tmp_path):
    rear_scans = [
        (time, "/rear", message)
        for time, topic, message in SyntheticDrive(glass=True).generate_messages()
        if topic == "/scan"
    ]
    path = write_bag(tmp_path / "two", [*rename_topics(MESSAGES, scan="/front"), *rear_scans])
    assert "/front, /rear. Choose with --scan-topic" in cli.get_error("audit", path)
    summary = cli.run_json("audit", path, "--scan-topic", "front")
    assert get_counts(summary) == expected_counts
    assert "/rear left unused" in summary["notes"][0]


def test_missing_topics_are_errors(cli, drive_bag, tmp_path):
    assert "no topic /laser, for --scan-topic. It has /scan" in cli.get_error(
        "audit", drive_bag, "--scan-topic", "/laser"
    )
    assert "has type Odometry" in cli.get_error("audit", drive_bag, "--command-topic", "/odom")
    assert "no commands" in cli.get_error(
        "audit", write_bag(tmp_path / "a", remove_topics(MESSAGES, "/cmd_vel"))
    )
    assert "no sensor" in cli.get_error(
        "audit", write_bag(tmp_path / "b", remove_topics(MESSAGES, "/scan"))
    )
    assert "is empty" in cli.get_error("audit", write_bag(tmp_path / "c", []))


@pytest.mark.slow
def test_missing_transform_suggests_option(cli, expected_counts, tmp_path):
    path = write_bag(
        tmp_path / "a",
        remove_topics(SyntheticDrive(sensor_yaw=math.pi).generate_messages(), "/tf_static"),
    )
    assert "--transform laser:X,Y,Z,YAW" in cli.get_error("audit", path)
    assert (
        get_counts(cli.run_json("audit", path, "--transform", f"laser:0,0,0.2,{math.pi}"))
        == expected_counts
    )


@pytest.mark.slow
def test_transform_option_overrides_bag(run_audit, expected_counts):
    messages = [
        *remove_topics(SyntheticDrive(sensor_yaw=math.pi).generate_messages(), "/tf_static"),
        MESSAGES[0],
    ]
    assert (
        get_counts(run_audit(messages, "--transform", f"laser:0,0,0,{math.pi}")) == expected_counts
    )


def test_late_static_transform_and_base_frame_resolve(run_audit, expected_counts):
    late_transform = (3.0, "/tf_static", make_transform(0, "/robot/base_footprint", "/laser"))
    summary = run_audit([late_transform, *remove_topics(MESSAGES, "/tf_static")])
    assert summary["settings"]["base_frame"] == "robot/base_footprint"
    assert get_counts(summary) == expected_counts


@pytest.mark.slow
def test_msg_path_supplies_undefined_type(cli, expected_counts, tmp_path):
    bumps = [
        (time, "/hit", make_message("acme_msgs/Bumper", 2, message.data))
        for time, topic, message in MESSAGES
        if topic == "/bump"
    ]
    path = write_bag(tmp_path / "a", [*remove_topics(MESSAGES, "/bump"), *bumps], "sqlite3")
    with closing(sqlite3.connect(path / "a.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    options = "audit", path, "--failure-topic", "/hit:state"
    undefined = cli.run_json(*options)
    assert undefined["changed"] == expected_counts["changed"]
    assert "acme_msgs/msg/Bumper" in undefined["warnings"][0]
    assert "--msg-path" in undefined["warnings"][0]
    (tmp_path / "Bumper.msg").write_text(BUMPER)
    assert get_counts(cli.run_json(*options, "--msg-path", tmp_path)) == expected_counts
    assert "/hit:side,state" in cli.get_error(*options[:3], "/hit", "--msg-path", tmp_path)
    (tmp_path / "Bumper.msg").write_text("float64 state")
    assert "do not match" in cli.run_json(*options, "--msg-path", tmp_path)["warnings"][0]


def test_config_supplies_settings(cli, drive_bag, tmp_path):
    (tmp_path / "p.yaml").write_text("shield:\n  ros__parameters:\n    radius: 0.1\n    learn: no")
    summary = cli.run_json("audit", drive_bag, "--config", tmp_path / "p.yaml")
    assert summary["settings"]["radius"] == 0.1
    assert summary["changed"] < cli.run_json("audit", drive_bag)["changed"]


def test_shipped_config_matches_unshielded_bag(cli, tmp_path):
    path = write_bag(tmp_path / "a", remove_topics(MESSAGES, "/bump"))
    config = Path(__file__).parents[2] / "launch" / "shield.yaml"
    assert cli.run("audit", path, "--config", config) == cli.run("audit", path)


@pytest.mark.parametrize("scans", ["", "scans: [scan], "])
@pytest.mark.slow
def test_config_with_sonar_keeps_lidar(run_audit, tmp_path, scans):
    (tmp_path / "p.yaml").write_text(f"topics: {{{scans}ranges: [sonar]}}")
    sonar = [
        (time, "/sonar", make_message("sensor_msgs/Range", scan.header, 0, 0.5, 0.02, 4.0, 4.0))
        for time, topic, scan in MESSAGES
        if topic == "/scan"
    ]
    summary = run_audit([*MESSAGES, *sonar], "--config", tmp_path / "p.yaml")
    assert summary["settings"]["topics.ranges"] == ["/sonar"]
    assert summary["by_rule"] == run_audit(MESSAGES)["by_rule"] != {}


def test_config_unknown_key_is_noted(cli, drive_bag, tmp_path):
    (tmp_path / "p.yaml").write_text("radious: 1")
    _, _, stderr = cli.run("audit", drive_bag, "--config", tmp_path / "p.yaml")
    assert "'radious' is ignored, as it is not a setting" in stderr


def test_lagging_scans_cause_warning(run_audit):
    start = MESSAGES[0][0]
    lagging = [
        (time + 2 * (name == "/scan" and time > start + 3), name, message)
        for time, name, message in MESSAGES
    ]
    warnings = run_audit(lagging)["warnings"]
    assert any("--clock restamp" in warning for warning in warnings)


def test_repair_skips_only_damaged_page(cli, tmp_path):
    bag_path = write_bag(tmp_path / "drive", MESSAGES, "sqlite3")
    with next(bag_path.glob("*.db3")).open("r+b") as file:
        file.seek(file.seek(0, 2) // 3 // 4096 * 4096)
        file.write(bytes(4096))
    assert 0.9 * len(MESSAGES) < cli.run_json("repair", bag_path)["messages"] < len(MESSAGES)


@pytest.mark.slow
def test_backward_receive_times_cause_warning(cli, tmp_path):
    bag_path = write_bag(tmp_path / "drive", MESSAGES, "sqlite3")
    with closing(sqlite3.connect(next(bag_path.glob("*.db3")))) as database, database:
        database.execute("UPDATE messages SET timestamp = timestamp - 3000000000 WHERE id > 220")
    assert any("go back" in warning for warning in cli.run_json("audit", bag_path)["warnings"])
