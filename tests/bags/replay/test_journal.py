"""Replay of the shield node's journal."""

import re
import time
from unittest import mock

import pytest
from helpers.graphs import decode_bag, run_graph
from helpers.node_harness import open_node_harness
from helpers.shield_harness import FORWARD
from std_msgs.msg import Bool, String

from ruleshield.bags.storage.bag import open_bag
from ruleshield.bags.storage.writer import BagWriter
from ruleshield.robot.events import SECOND, Detections
from ruleshield.robot.rules import SHIPPED_RULES_PATH
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.robot.sim.trial import ShieldFilter, run_trial
from ruleshield.rules.rule_file import read_rules
from ruleshield_nodes.conversions.sensors import event_to_message
from ruleshield_nodes.runtime.qos import make_latched_qos
from ruleshield_nodes.runtime.recorder_handshake import CONFIRMATION_TOPIC, RecordingGate

pytestmark = pytest.mark.slow

STEP_COUNT = 400


@pytest.fixture(scope="module")
def shielded_bag(tmp_path_factory):
    """A run among heaters with no initial rules, so that it fails and its rules change."""
    output_path = tmp_path_factory.mktemp("shielded")
    text = SHIPPED_RULES_PATH.read_text()
    start, end = text.index("unsafe(A) :- action"), text.index("% Learned rules")
    (output_path / "none.pl").write_text(text[:start] + text[end:])
    scenario = {"seed": 3, "novelty": "heater", "novelty_at": 0, "steps": STEP_COUNT}
    run_graph(
        "shield_sim",
        out=output_path,
        rules=output_path / "none.pl",
        record=True,
        **scenario,
    )
    return output_path / "bag"


def get_topic_name(message):
    return message[2].name


def copy_with_edit(source, output_directory, edit):
    """Copy a bag, with ``edit`` applied to the list of its messages."""
    writer = BagWriter(output_directory)
    with open_bag(source) as bag:
        writer.write(list(edit(list(bag.read_messages()))))
    writer.close()
    return output_directory


def test_audit_reproduces_decisions_across_rule_change(cli, shielded_bag):
    messages, summary = decode_bag(shielded_bag), cli.run_json("audit", shielded_bag)
    decisions = [message.state for message in messages["shield/decisions"] if message.decided]
    assert len({state.rule_version for state in decisions} - {0}) > 1
    assert len(messages["scan"]) == summary["commands"] == STEP_COUNT
    assert summary["recorded"]["reproduced"] == summary["recorded"]["decisions"] == len(decisions)
    assert summary["changed"] > 0
    assert summary["warnings"] == []


def test_lockstep_journal_uses_simulated_time(shielded_bag):
    entries = [
        entry
        for message in decode_bag(shielded_bag)["shield/decisions"]
        for entry in message.journal
    ]
    assert [entry.steady for entry in entries] == [entry.time for entry in entries] != []


def test_audit_reproduces_run_with_late_recorder(cli, tmp_path):
    with open_node_harness(tmp_path) as harness:
        harness.command = FORWARD
        harness.tick_callback = lambda: harness.publish(
            "seen", event_to_message(Detections("", harness.clock(), "base_link", ()))
        )
        harness.start(await_recorder=60, await_recorder_inputs=600, topics__detections="seen")
        harness.wait_until(lambda: harness.node.count_subscribers(f"{harness.namespace}/scan"))
        harness.start("recorder", bag=tmp_path / "bag", nodes="shield")
        harness.drive()
    summary = cli.run_json("audit", tmp_path / "bag")
    assert summary["recorded"]["reproduced"] == summary["recorded"]["decisions"]
    assert summary["commands"] > 0
    assert summary["warnings"] == []


def test_shield_accepts_only_failures_before_recording(tmp_path):
    with open_node_harness(tmp_path) as harness:
        harness.command = FORWARD
        harness.start(await_recorder_inputs=600)
        harness.tick_callback = lambda: harness.publish("bump", Bool(data=True))
        harness.wait_until(
            lambda: (
                harness.state.failures
                and harness.node.count_subscribers(f"{harness.namespace}/scan")
            )
        )
        harness.tick_callback = lambda: harness.publish("bump", Bool(data=False))
        harness.spin_for(0.3)
        assert harness.state.cause == "no_sensor"
        assert FORWARD not in harness.outputs
        harness.publish(
            CONFIRMATION_TOPIC,
            String(data=f"{harness.namespace}/odom\n{harness.namespace}/scan"),
            make_latched_qos(1),
        )
        harness.drive()


def test_recording_gate_timeout_starts_at_first_message(monkeypatch):
    node = mock.Mock(**{"get_parameter.return_value.value": "5"})
    gate, ignored = RecordingGate(node, ["/scan"]), []
    for seconds in (1e9, 1e9 + 4, 1e9 + 6):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda now=seconds: now)
            ignored.append(gate.should_drop("/scan"))
    assert ignored == [True, True, False]


def test_audit_compares_other_rules_with_recording(cli, shielded_bag):
    recorded = cli.run_json("audit", shielded_bag)
    for options in (("--rules", SHIPPED_RULES_PATH), ("--radius", 0.6)):
        other = cli.run_json("audit", shielded_bag, *options)
        assert other["recorded"] == recorded["recorded"]
        assert 0 < other["changed"] != recorded["changed"]


def test_journal_waits_for_late_inputs(cli, shielded_bag, tmp_path):
    def delay_inputs(messages):
        for receive_time, publish_time, topic, data in messages:
            delay = SECOND if topic.name.endswith(("scan", "config")) else 0
            yield receive_time + delay, publish_time, topic, data

    summary = cli.run_json("audit", copy_with_edit(shielded_bag, tmp_path, delay_inputs))
    assert summary["recorded"] == cli.run_json("audit", shielded_bag)["recorded"]


def test_journal_reports_missing_inputs(cli, shielded_bag, tmp_path):
    def drop_inputs(messages):
        scans = [message for message in messages if get_topic_name(message).endswith("scan")]
        dropped_ids = set(map(id, scans[100:130]))
        return [message for message in messages if id(message) not in dropped_ids]

    summary = cli.run_json("audit", copy_with_edit(shielded_bag, tmp_path, drop_inputs))
    assert re.search(r"\(30 of \S+/scan\)", summary["warnings"][0])
    assert summary["recorded"]["reproduced"] < summary["recorded"]["decisions"]
    assert cli.run("audit", tmp_path, "--limit", "unreproduced=0", "--limit", "warnings=9")[0] == 3
    assert (
        "journal is not used"
        in cli.run_json("learn", tmp_path, "--out", tmp_path / "a")["notes"][0]
    )


def test_journal_restores_missing_failure(cli, shielded_bag, tmp_path):
    def drop_bumps(messages):  # byte 4 of the data is the Bool, after the CDR header
        return [
            message
            for message in messages
            if not (get_topic_name(message).endswith("bump") and message[3][4])
        ]

    summary = cli.run_json(
        "audit", copy_with_edit(shielded_bag, tmp_path, drop_bumps), "--limit", "unreproduced=0"
    )
    assert summary["failures"] == cli.run_json("audit", shielded_bag)["failures"] != []


def test_missing_pose_warns_only_on_mismatch(cli, shielded_bag, tmp_path, monkeypatch):
    def drop_inputs(messages):
        messages.remove(
            next(message for message in messages if get_topic_name(message).endswith("odom"))
        )
        return messages

    summary = cli.run_json(
        "audit", copy_with_edit(shielded_bag, tmp_path, drop_inputs), "--limit", "unreproduced=0"
    )
    assert "/odom), but no decision" in " ".join(summary["notes"])
    monkeypatch.setattr("ruleshield.bags.audit.is_reproduced", lambda *_: False)
    assert "/odom)" in cli.run_json("audit", tmp_path)["warnings"][0]


def test_journal_replays_each_node_restart(cli, shielded_bag, tmp_path):
    def repeat_run(messages):
        repeated = [(receive_time + 3600 * SECOND, *rest) for receive_time, *rest in messages]
        return [*messages, *repeated]

    decision_count = cli.run_json("audit", shielded_bag)["recorded"]["decisions"]
    recorded = cli.run_json("audit", copy_with_edit(shielded_bag, tmp_path, repeat_run))["recorded"]
    assert recorded["reproduced"] == recorded["decisions"] == 2 * decision_count


def test_audit_without_journal_is_similar(cli, shielded_bag, tmp_path):
    def drop_journal(messages):
        return [message for message in messages if "/shield/" not in get_topic_name(message)]

    without_journal = copy_with_edit(shielded_bag, tmp_path, drop_journal)
    exact = cli.run_json("audit", shielded_bag, "--rules", SHIPPED_RULES_PATH)
    approximate = cli.run_json("audit", without_journal, "--radius", 0.25)
    assert approximate["recorded"] is None
    assert approximate["changed"] == pytest.approx(exact["changed"], rel=0.2)
    assert approximate["timeouts"]["sensor"] == 0


def test_learn_with_other_settings_uses_base_commands(cli, shielded_bag, tmp_path):
    exact = cli.run_json("learn", shielded_bag, "--out", tmp_path / "a.pl")
    other = cli.run_json("learn", shielded_bag, "--out", tmp_path / "b.pl", "--braking", 0.6)
    assert "journal" not in " ".join(exact["notes"])
    assert "journal is not used" in other["notes"][0]
    assert exact["failures"] == other["failures"] > 0


def test_learned_rules_prevent_failures_in_new_scenario(cli, tmp_path):
    unshielded = {"report_only": True, "learn": False, "novelty": "none"}
    outcome = run_graph("shield_sim", out=tmp_path, seed=4, steps=600, record=True, **unshielded)
    output_path = tmp_path / "learned.pl"
    summary = cli.run_json(
        "learn", tmp_path / "bag", "--failure-topic", "/bump", "--out", output_path
    )
    assert summary["failures"] == len(outcome.failure_events)
    (rule,) = summary["rules"]
    assert "passes_within" in rule["rule"]
    scenario = DriveScenario(seed=20, novelty="none", steps=600)
    before = run_trial(scenario, lambda _, command, __: command)
    after = run_trial(scenario, ShieldFilter(read_rules(output_path), learn=False))
    assert len(after.failure_steps) <= len(before.failure_steps) / 10
    assert after.goals > 0
    assert before.failure_steps
