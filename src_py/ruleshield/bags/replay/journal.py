"""Replay a run of the shield node from its journal, with the same events, order and times."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any

from ruleshield.bags.replay.message_reader import MessageReader
from ruleshield.bags.replay.steps import ReplayStep
from ruleshield.config import apply_overrides, flatten_settings
from ruleshield.errors import RuleshieldError
from ruleshield.migrations import is_format_1_journal, upgrade_journal_settings
from ruleshield.robot.decision import Cause, Decision, Reason
from ruleshield.robot.events import SECOND, Command, Contact, Observation, Reading, Rules
from ruleshield.robot.journal import checksum, event_of
from ruleshield.robot.messages import (
    FailureSource,
    Translator,
    stamp_to_nanoseconds,
    twist_to_command,
)
from ruleshield.robot.rules import Rulebook
from ruleshield.robot.settings import ShieldNodeSettings, VelocitySettings
from ruleshield.rules.serialization import parse_rules
from ruleshield.scene.vocabulary import Vocabulary

_DECISION_TYPE = "ruleshield_interfaces/msg/ShieldDecision"
_INPUT_TIMEOUT_NS = 5 * SECOND  # for an input that was recorded after the decision that uses it
_INPUT_RETENTION_NS = 10 * SECOND  # of an input that no decision has referenced yet
_EVICTION_PERIOD_MESSAGES = 256
_NEVER_EVICTED = 2**63  # as a receive time


class JournalReader:
    """Reads the ``config`` and ``decisions`` topics of the shield node ``node_name``.

    Attributes:
        settings: The settings with which the node ran.
        is_format_1: The node had no stopping-distance limit, and assumed no command latency.
        missing_counts: By topic, the messages that the journal references and the bag lacks.

    Raises:
        RuleshieldError: The recorded settings are unreadable, or have an unknown key.
    """

    def __init__(self, reader: MessageReader, node_name: str) -> None:
        self._reader = reader
        self._config_topic = f"{node_name}/config"
        self._decisions_topic = f"{node_name}/decisions"
        _, _, config = next(reader.read_messages([self._config_topic]), (0, "", None))
        if config is None:
            raise RuleshieldError(f"{self._config_topic} cannot be read")
        recorded_values = dict(zip(config.keys, config.values, strict=True))
        self.is_format_1 = is_format_1_journal(recorded_values)
        self.settings = _load_settings(
            upgrade_journal_settings(recorded_values), self._config_topic
        )
        self.missing_counts: Counter[str] = Counter()

        self._rulebook_by_version: dict[int, Rulebook] = {}
        # (topic, checksum) -> (receive time, event)
        self._inputs: dict[tuple[str, int], tuple[int, Observation]] = {}
        # topic -> (checksum, event)
        self._last_used_inputs: dict[str, tuple[int, Observation]] = {}
        self._expected_sequence: int | None = None
        # The checksum determines a contact event, so failures survive gaps in the recording.
        for source in map(FailureSource.from_text, self.settings.topics.failures):
            for contact in (Contact(source.topic, False), Contact(source.topic, True)):
                self._inputs[source.topic, checksum(contact)] = _NEVER_EVICTED, contact
        self._add_rulebook(config)

    def get_vocabularies(self) -> list[Vocabulary]:
        """Return the vocabulary of each version of the rules read so far."""
        return [book.rules.language.vocabulary for book in self._rulebook_by_version.values()]

    def list_topics(self) -> list[str]:
        """Return the topics that a replay reads. The decisions contain the commands."""
        input_topics = set(Translator(self.settings).topics) - {self.settings.topics.command}
        readable_topics = [name for name in input_topics if not self._reader.get_decode_error(name)]
        return [*sorted(readable_topics), self._config_topic, self._decisions_topic]

    def iter_steps(self) -> Iterator[ReplayStep | None]:
        """Yield the node's steps, and None at each restart."""
        translate = Translator(self.settings)
        pending_decisions: deque[tuple[int, Any]] = deque()
        for receive_time, topic, message in self._reader.read_messages(self.list_topics()):
            if topic == self._decisions_topic:
                pending_decisions.append((receive_time, message))
            elif topic == self._config_topic:
                self._add_rulebook(message)
            elif not isinstance(event := translate(topic, message), Command | Contact):
                self._inputs[topic, checksum(event)] = receive_time, event
            while pending_decisions:
                oldest_time, oldest_message = pending_decisions[0]
                has_timed_out = receive_time - oldest_time > _INPUT_TIMEOUT_NS
                if not (has_timed_out or self._has_all_inputs(oldest_message)):
                    break
                yield from self._expand_journal(*pending_decisions.popleft())
        for receive_time, message in pending_decisions:
            yield from self._expand_journal(receive_time, message)

    def _add_rulebook(self, config: Any) -> None:
        if config.rules and config.rule_version not in self._rulebook_by_version:
            rules = parse_rules(config.rules, self._config_topic)
            self._rulebook_by_version[config.rule_version] = Rulebook(rules)

    def _has_all_inputs(self, message: Any) -> bool:
        for entry in reversed(message.journal):
            if entry.kind == "message":
                if (entry.name, entry.checksum) not in self._inputs:
                    last_checksum, _ = self._last_used_inputs.get(entry.name, (None, None))
                    if last_checksum != entry.checksum:
                        return False
            elif entry.kind == "rules" and entry.checksum not in self._rulebook_by_version:
                return False
        return True

    def _expand_journal(self, receive_time: int, message: Any) -> Iterator[ReplayStep | None]:
        """Yield a step for each journal entry of the ShieldDecision ``message``."""
        decision = _state_to_decision(message.state)
        if message.sequence != self._expected_sequence:
            yield from self._resynchronize(receive_time, message)
        self._expected_sequence = message.sequence + 1
        deciding_entry = message.journal[-1] if message.decided else None
        get_rulebook = self._rulebook_by_version.__getitem__
        for entry in message.journal:
            try:
                event = event_of(entry, decision.command, self._consume_input, get_rulebook)
            except KeyError:
                self.missing_counts[entry.name or self._config_topic] += 1
            else:
                recorded_decision = decision if entry is deciding_entry else None
                yield ReplayStep(event, entry.time, entry.steady, receive_time, recorded_decision)
        if message.sequence % _EVICTION_PERIOD_MESSAGES == 0:
            cutoff = receive_time - _INPUT_RETENTION_NS
            self._inputs = {key: item for key, item in self._inputs.items() if item[0] > cutoff}

    def _resynchronize(self, receive_time: int, message: Any) -> Iterator[ReplayStep | None]:
        """Handle a restart or a gap in the sequence, in which the rules may have changed."""
        if self._expected_sequence is not None and message.sequence < self._expected_sequence:
            self._expected_sequence = None
            yield None
        skipped_count = message.sequence - (self._expected_sequence or 0)
        self.missing_counts += Counter({self._decisions_topic: skipped_count})  # += omits zeros
        if message.sequence and message.journal:
            times = message.journal[0].time, message.journal[0].steady, receive_time
            if rulebook := self._rulebook_by_version.get(message.state.rule_version):
                yield ReplayStep(Rules(rulebook), *times)
            for (topic, _), (_, event) in self._inputs.items():
                if topic == self.settings.topics.tf_static:
                    yield ReplayStep(event, *times)

    def _consume_input(self, topic: str, input_checksum: int) -> Observation:
        """Return the input with ``input_checksum``, or raise KeyError if the bag lacks it."""
        key = topic, input_checksum
        if key in self._inputs:
            _, event = self._inputs[key]
            self._last_used_inputs[topic] = input_checksum, event
            if isinstance(event, Reading):  # large, so it is freed at once
                del self._inputs[key]
            return event
        last_checksum, event = self._last_used_inputs[topic]
        if last_checksum != input_checksum:
            raise KeyError(topic)
        return event


def find_shield_nodes(reader: MessageReader) -> list[str]:
    """Return the shield nodes whose decisions and settings are in the bag of ``reader``.

    If the decisions of any cannot be decoded, add a warning and return no nodes.
    """
    decision_topics = {topic.name for topic in +reader.bag.counts if topic.type == _DECISION_TYPE}
    candidates = {topic.rpartition("/")[0] for topic in decision_topics}
    node_names = sorted(name for name in candidates if reader.count_messages(f"{name}/config"))
    for name in node_names:
        if error := reader.get_decode_error(f"{name}/decisions"):
            reader.add_warning(error)
            return []
    return node_names


def is_reproduced(recorded: Decision | None, replayed: Decision | None) -> bool:
    """Compare ``recorded`` and ``replayed`` on the fields of a ShieldState. NaN equals NaN."""
    if recorded is None or replayed is None:
        return recorded is replayed
    replayed = replayed._replace(output=None)
    if replayed.reason.cause == recorded.reason.cause != Cause.RULE:
        # Except for a rule, the detail is prose, which may differ between versions.
        replayed = replayed._replace(reason=replayed.reason._replace(detail=recorded.reason.detail))
    return recorded == replayed or repr(recorded) == repr(replayed)


def _load_settings(values: Mapping[str, str], config_topic: str) -> VelocitySettings:
    """Ignore the keys that only the node has. Any other unknown key is an error."""
    defaults = VelocitySettings()
    node_keys = flatten_settings(ShieldNodeSettings()).keys() - flatten_settings(defaults).keys()
    overrides = {key: value for key, value in values.items() if key not in node_keys}
    try:
        return apply_overrides(defaults, overrides)
    except RuleshieldError as error:
        raise RuleshieldError(f"cannot load the settings on {config_topic}: {error}") from None


def _state_to_decision(state: Any) -> Decision:
    detail = state.rule if state.cause == Cause.RULE else state.detail
    reason = Reason(state.cause, detail, state.object_class, state.object_x, state.object_y)
    command, allowed = twist_to_command(state.input), twist_to_command(state.output)
    time = stamp_to_nanoseconds(state.stamp)
    return Decision(time, command, allowed, None, reason, state.rule_version)
