"""``ruleshield bag learn`` on synthetic bags."""

import pytest
from helpers.bag_samples import (
    TYPES,
    SyntheticDrive,
    make_header,
    make_message,
    make_vector,
    make_yaw_quaternion,
    remove_topics,
    rename_topics,
    write_bag,
)
from rosbags.typesys import get_types_from_msg

from ruleshield.bags import learn
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.robot.rules import SHIPPED_RULES_PATH
from ruleshield.rules.rule_file import read_rules

DETECTIONS_TYPE = "vision_msgs/msg/Detection3DArray"


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "rules.pl"


@pytest.mark.slow
def test_learned_rules_explain_and_warn_of_failures(cli, tmp_path, output_path):
    path = write_bag(tmp_path / "a", SyntheticDrive(laps=3).generate_messages())
    summary = cli.run_json("learn", path, "--failure-topic", "/bump", "--out", output_path)
    (rule,) = summary["rules"]
    assert [failure["time"] for failure in rule["explains"]] == pytest.approx([5.04, 16.04, 27.04])
    assert not rule["thin"]
    assert "cm5)" not in rule["rule"]
    assert summary["unexplained"] == []
    assert read_rules(output_path).rules[0].failures == 3
    audit = cli.run_json("audit", path, "--rules", output_path)
    assert audit["verdicts"]["warned"] == 3
    assert audit["changed"] < audit["commands"] / 5
    assert all(intervention["command"][0] > 0 for intervention in audit["interventions"])


def test_credit_options_override_config(cli, drive_bag, tmp_path):
    (config := tmp_path / "p.yaml").write_text("blame:\n  history: 0")
    command = "learn", drive_bag, "--config", config
    assert cli.run_json(*command, "--out", tmp_path / "a.pl")["safe_situations"] == 0
    assert (
        cli.run_json(*command, "--out", tmp_path / "b.pl", "--history", 2)["safe_situations"] == 2
    )


def test_single_failure_is_thin_evidence(cli, drive_bag, output_path):
    _, text, _ = cli.run("learn", drive_bag, "--out", output_path)
    assert "The evidence is thin" in text
    assert "the failures at 5.0 s" in text


def test_bags_are_pooled_without_duplicates(cli, drive_bag, tmp_path, output_path):
    messages = rename_topics(
        SyntheticDrive(stamps_from=3.0).generate_messages(), bump="/r2/bump", scan="/r2/scan"
    )
    second_bag = write_bag(tmp_path / "b.bag", messages, "ros1")
    summary = cli.run_json(
        "learn", drive_bag, second_bag, drive_bag, "--failure-topic", "/bump", "--out", output_path
    )
    assert [failure["bag"] for failure in summary["rules"][0]["explains"]] == [
        str(drive_bag),
        str(second_bag),
    ]


def test_unseen_failure_yields_no_rule(cli, tmp_path, output_path):
    path = write_bag(tmp_path / "a", SyntheticDrive(glass=True).generate_messages())
    summary = cli.run_json("learn", path, "--out", output_path)
    assert summary["rules"] == []
    assert [failure["why"] for failure in summary["unexplained"]] == ["no sensor saw it coming"]


def test_commands_after_failure_get_no_credit(cli, tmp_path, output_path):
    early_bumps = [
        (0.0, "/bump", make_message("std_msgs/Bool", True)),
        (1.0, "/bump", make_message("std_msgs/Bool", False)),
    ]
    path = write_bag(
        tmp_path / "a",
        [*early_bumps, *remove_topics(SyntheticDrive().generate_messages(), "/bump")],
    )
    summary = cli.run_json("learn", path, "--out", output_path)
    assert (summary["failures"], summary["rules"]) == (1, [])


def test_failure_is_rising_edge_of_field(cli, tmp_path, output_path):
    messages = SyntheticDrive(laps=2).generate_messages()
    bumps = [
        (time, "/hit", make_message("acme_msgs/Bumper", 2 * message.data, 7))
        for time, topic, message in messages
        if topic == "/bump"
    ]
    path = write_bag(tmp_path / "a", [*remove_topics(messages, "/bump"), *bumps])
    assert (
        cli.run_json("learn", path, "--failure-topic", "/hit:side=2", "--out", output_path)[
            "failures"
        ]
        == 2
    )


def test_learn_keeps_pinned_rules_and_comments(cli, drive_bag, output_path):
    user_rules = "% user rules\nunsafe(backward) :- at_least(speed, fast).\n"
    text = SHIPPED_RULES_PATH.read_text()
    prefix = text[: text.index("% Stop short")] + user_rules
    output_path.write_text(prefix + text[text.index("% Learned rules") :])
    cli.run_json("learn", drive_bag, "--out", output_path)
    first_result = output_path.read_text()
    assert first_result.startswith(prefix)
    assert [rule.pinned for rule in read_rules(output_path).rules] == [True, False]
    cli.run_json("learn", drive_bag, "--out", output_path)
    assert output_path.read_text() == first_result


def test_learn_keeps_invalid_output_file(cli, drive_bag, output_path):
    output_path.write_text("shopping(list).")
    assert str(output_path) in cli.get_error("learn", drive_bag, "--out", output_path)
    assert output_path.read_text() == "shopping(list)."


def test_learn_keeps_concurrently_created_file(cli, drive_bag, output_path, monkeypatch):
    collect_examples = learn.collect_examples
    monkeypatch.setattr(
        learn,
        "collect_examples",
        lambda *args: output_path.write_text("%") and collect_examples(*args),
    )
    assert "modified concurrently" in cli.get_error("learn", drive_bag, "--out", output_path)
    assert output_path.read_text() == "%"


def test_learn_keeps_concurrently_modified_file(cli, drive_bag, output_path, monkeypatch):
    output_path.write_text(SHIPPED_RULES_PATH.read_text())
    modified_text = SHIPPED_RULES_PATH.read_text() + "% concurrent edit\n"
    monkeypatch.setattr(
        "ruleshield.cli.bag.check_robot_rules",
        lambda rules, _: output_path.write_text(modified_text) and rules,
    )
    assert "modified concurrently" in cli.get_error("learn", drive_bag, "--out", output_path)
    assert output_path.read_text() == modified_text


def test_bag_without_failures_is_error(cli, tmp_path, output_path):
    messages = SyntheticDrive(bumps=False).generate_messages()
    no_failures, no_failure_topic = (
        write_bag(tmp_path / "a", messages),
        write_bag(tmp_path / "b", remove_topics(messages, "/bump")),
    )
    assert "no failures to learn from" in cli.get_error("learn", no_failures, "--out", output_path)
    assert "--failure-topic" in cli.get_error("learn", no_failure_topic, "--out", output_path)
    assert not output_path.exists()


def test_class_name_from_bag_is_one_atom(cli, tmp_path, output_path):
    TYPES.register(
        get_types_from_msg(
            MessageDefinitions().get_definition_text(DETECTIONS_TYPE), DETECTIONS_TYPE
        )
    )

    def make_detections(scan_header, distance):
        pose = make_message(
            "geometry_msgs/Pose",
            make_message("geometry_msgs/Point", distance, 0.0, 0.0),
            make_yaw_quaternion(0),
        )
        result = make_message(
            "vision_msgs/ObjectHypothesisWithPose",
            make_message("vision_msgs/ObjectHypothesis", "X').\n:- halt. %", 1.0),
            make_message("geometry_msgs/PoseWithCovariance", pose, odometry.pose.covariance),
        )
        box = make_message("vision_msgs/BoundingBox3D", pose, make_vector(0.1, 0.1, 0.1))
        detection = make_message("vision_msgs/Detection3D", make_header(0, ""), [result], box, "")
        return make_message("vision_msgs/Detection3DArray", scan_header, [detection])

    messages = SyntheticDrive(glass=True).generate_messages()
    odometry = messages[1][2]
    detections = [
        (time, "/seen", make_detections(message.header, message.ranges[0] - 3))
        for time, topic, message in messages
        if topic == "/scan"
    ]
    cli.run_json("learn", write_bag(tmp_path / "a", [*messages, *detections]), "--out", output_path)
    rules = read_rules(output_path)
    assert "x_halt" in rules.language.vocabulary.classes
    assert "x_halt" in rules.rules[0].text
