"""The first version of ruleshield wrote the files in ``robot/``. Later ones must load them fully.

They are never regenerated. They come from ``graph shield_sim seed:=1 steps:=70 beams:=60
novelty:=none record:=true namespace:=sim``, started with a rule file that has no rules.
"""

from collections import Counter
from pathlib import Path

from ruleshield.bags.audit import Audit
from ruleshield.bags.replay.bag_replay import BagReplay, ReplayOptions
from ruleshield.bags.replay.message_reader import MessageReader
from ruleshield.bags.storage.bag import open_bag
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.robot.learning.rule_store import RuleStore
from ruleshield.robot.rules import SHIPPED_RULES_PATH

DATA_DIRECTORY = Path(__file__).with_name("robot")
LEARNED_RULE = "unsafe(A) :- action(A), object(O, obstacle), passes_within(O, cm5)."


def test_format_1_bag_decodes_completely():
    with open_bag(DATA_DIRECTORY / "bag") as bag:
        reader = MessageReader(bag, MessageDefinitions(), print)
        messages = list(reader.read_messages(bag.get_summary()["topics"]))
        assert (len(messages), bag.warnings) == (608, [])


def test_format_1_journal_yields_all_steps():
    with open_bag(DATA_DIRECTORY / "bag") as bag:
        replay = BagReplay(bag, ReplayOptions())
        steps = list(replay.iter_steps())
        assert (replay.clock, replay.settings.radius, replay.warnings) == ("journal", 0.25, [])
        assert not replay.journal.missing_counts
    event_counts = Counter(type(step.event).__name__ for step in steps)
    assert [event_counts[name] for name in ("Command", "Scan", "Detections", "Rules")] == [
        70,
        70,
        70,
        2,
    ]
    decisions = [step.recorded_decision for step in steps if step.recorded_decision]
    assert (
        len(decisions),
        sum(decision.reason.detail == LEARNED_RULE for decision in decisions),
    ) == (73, 3)


def test_format_1_learned_rule_loads_with_evidence():
    store = RuleStore(SHIPPED_RULES_PATH, DATA_DIRECTORY / "shield.learned.pl")
    store.poll_files()
    rule = store.rules.rules[-1]
    assert (rule.text, rule.pinned, rule.failures, store.error) == (LEARNED_RULE, False, 1, "")


def test_audit_reproduces_format_1_decisions():
    with open_bag(DATA_DIRECTORY / "bag") as bag:
        summary = Audit(BagReplay(bag, ReplayOptions())).run()
    assert summary["recorded"] == {"decisions": 73, "reproduced": 73, "first_unlike": []}
