"""Loading of the settings that a shield node recorded."""

from types import SimpleNamespace

import pytest

from ruleshield.bags.replay.journal import JournalReader
from ruleshield.errors import RuleshieldError


def open_journal(values):
    config = SimpleNamespace(keys=list(values), values=list(values.values()), rules="")
    reader = SimpleNamespace(read_messages=lambda topics: iter([(0, topics[0], config)]))
    return JournalReader(reader, "/shield")


def test_journal_rejects_unknown_setting():
    with pytest.raises(RuleshieldError, match=r"/shield/config: unknown setting 'radious'"):
        open_journal({"radious": "0.2"})


def test_journal_accepts_node_only_settings():
    journal = open_journal({"radius": "0.2", "learn": "false", "blame.history": "3"})
    assert journal.settings.radius == 0.2


@pytest.mark.parametrize(
    ("values", "expected"), [({}, (True, 0.0)), ({"command_latency": "0.2"}, (False, 0.2))]
)
def test_journal_without_command_latency_is_format_1(values, expected):
    journal = open_journal(values)
    assert (journal.is_format_1, journal.settings.command_latency) == expected
