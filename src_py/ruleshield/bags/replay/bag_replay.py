"""Convert a bag into steps for the velocity shield, and resolve the settings for them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ruleshield.bags.replay.clocks import ReceivedEvent, assign_timestamps, choose_clock
from ruleshield.bags.replay.frame_resolver import FrameResolver, parse_transform
from ruleshield.bags.replay.journal import JournalReader, find_shield_nodes
from ruleshield.bags.replay.message_reader import MessageReader
from ruleshield.bags.replay.steps import ReplayStep
from ruleshield.bags.replay.topic_resolver import (
    ROLES,
    TopicResolver,
    TopicsByRole,
    as_topic_list,
    build_topics,
    strip_field_selector,
)
from ruleshield.bags.storage.bag import Bag
from ruleshield.bags.storage.message_definitions import MessageDefinitions
from ruleshield.config import apply_overrides, flatten_settings
from ruleshield.errors import RuleshieldError
from ruleshield.robot.events import SECOND, Contact, Link, Reading, Transforms, Unreadable
from ruleshield.robot.messages import FailureSource, Translator
from ruleshield.robot.settings import Topics, VelocitySettings

_TOPICS_PREFIX = "topics."
_MAX_STALE_FRACTION = 0.05  # of a sensor's messages; more is a warning


@dataclass(frozen=True)
class ReplayOptions:
    """The user's options for a replay. Anything unspecified is inferred from the bag.

    Attributes:
        overrides: Values of ``VelocitySettings``, by dotted key.
        transforms: Sensor poses in the base frame, as ``FRAME:X,Y,Z,YAW[,PITCH,ROLL]``.
        msg_paths: ``.msg`` files, and directories that contain them.
        clock: ``auto``, ``received``, ``stamps`` or ``restamp``.
        use_journal: Follow the shield node's journal, if it is compatible with these options.
    """

    overrides: Mapping[str, Any] = field(default_factory=dict)
    transforms: Sequence[str] = ()
    msg_paths: Sequence[str] = ()
    clock: str = "auto"
    use_journal: bool = True


class BagReplay:
    """Resolves the topics, frames and clock of a bag, and yields its steps.

    Args:
        bag: The bag to replay.
        options: The user's options.
        prefer_base_commands: Prefer the commands that the base received to a shield's input.

    Attributes:
        settings: The shield's settings for this replay.
        journal: The shield node's journal if the steps come from it, otherwise None.
        clock: The resolved clock mode, or ``journal``.
        notes: An ordered set of descriptions of what was assumed or ignored.

    Raises:
        RuleshieldError: The bag lacks commands, a sensor or a transform.
    """

    def __init__(
        self, bag: Bag, options: ReplayOptions, prefer_base_commands: bool = False
    ) -> None:
        if not +bag.counts:
            raise RuleshieldError(f"{bag.path} is empty: it has no messages")
        self.bag = bag
        self.notes: dict[str, None] = {}
        self.topic_resolver = TopicResolver(bag, self._add_note)
        self._options = options
        self._warnings: dict[str, None] = {}
        self._reader = MessageReader(bag, MessageDefinitions(options.msg_paths), self._add_warning)

        self.journal = self._open_journal()
        self.clock = "journal"
        self.settings = self._resolve_settings(prefer_base_commands)
        if self.journal and self._can_follow_journal(self.journal):
            self.settings = replace(self.settings, topics=self.journal.settings.topics)
        else:
            if self.journal:
                self._add_note(
                    "the shield's journal is not used, so its decisions are not compared"
                )
            self.journal = None
            self._resolve_frames_and_clock()
        for topic in self.get_failure_topics():
            if not self._reader.count_messages(topic):
                self._add_note(f"{topic} has no messages: nothing failed, or nothing reported it")

    @property
    def warnings(self) -> list[str]:
        """Descriptions of what the replay omits. Complete once all steps have been read."""
        return [*self.bag.warnings, *self._warnings]

    def get_failure_topics(self) -> list[str]:
        """Return the failure topics that the bag declares, including those without messages."""
        declared_topics = {topic.name for topic in self.bag.counts}
        failure_topics = map(strip_field_selector, self.settings.topics.failures)
        return sorted(declared_topics.intersection(failure_topics))

    def iter_steps(self) -> Iterator[ReplayStep | None]:
        """Yield the shield's inputs in order, and None at each restart of the shield."""
        if self.journal:
            return self.journal.iter_steps()
        timeout_seconds = max(self.settings.sensor_timeout, self.settings.command_timeout)
        first_sensor = self.settings.topics.sensors[0]
        return assign_timestamps(self._iter_events(), self.clock, first_sensor, timeout_seconds)

    def _add_note(self, note: str) -> None:
        self.notes[note] = None

    def _add_warning(self, warning: str) -> None:
        self._warnings[warning] = None

    def _open_journal(self) -> JournalReader | None:
        node_names = find_shield_nodes(self._reader)
        if len(node_names) == 1:
            return JournalReader(self._reader, node_names[0])
        if node_names:
            self._add_note(f"no journal is used, as there are several: {', '.join(node_names)}")
        return None

    def _resolve_settings(self, prefer_base_commands: bool) -> VelocitySettings:
        topic_overrides, other_overrides = {}, {}
        for key, value in self._options.overrides.items():
            if key.startswith(_TOPICS_PREFIX):
                topic_overrides[key.removeprefix(_TOPICS_PREFIX)] = value
            else:
                other_overrides[key] = value
        defaults = self.journal.settings if self.journal else VelocitySettings()
        if other_overrides.keys() & {"radius", "footprint"}:  # either one replaces both
            defaults = replace(defaults, radius=0.0, footprint=())

        parsed_topics = flatten_settings(apply_overrides(Topics(), topic_overrides))
        requested = {
            role: value for role, value in parsed_topics.items() if role in topic_overrides
        }
        if self.journal:
            recorded = self._filter_nonempty_topics(defaults.topics)
            if prefer_base_commands:
                del recorded["command"]
            requested = recorded | requested
        topics = self.topic_resolver.resolve_topics(requested, prefer_base_commands)
        topics = self._filter_decodable_topics(topics)
        return replace(apply_overrides(defaults, other_overrides), topics=topics)

    def _filter_nonempty_topics(self, topics: Topics) -> TopicsByRole:
        return {
            role: tuple(
                text
                for text in as_topic_list(value)
                if self._reader.count_messages(strip_field_selector(text))
            )
            for role, value in flatten_settings(topics).items()
        }

    def _filter_decodable_topics(self, topics: Topics) -> Topics:
        """Drop undecodable topics with a warning. Raise if no command topic or sensor remains."""
        decodable: TopicsByRole = {}
        errors: list[str] = []
        for role, value in flatten_settings(topics).items():
            error_by_topic = {
                text: self._reader.get_decode_error(strip_field_selector(text))
                for text in as_topic_list(value)
            }
            errors += filter(None, error_by_topic.values())
            decodable[role] = tuple(text for text, error in error_by_topic.items() if not error)
        topics = build_topics(decodable)
        if not topics.command or not topics.sensors:
            raise RuleshieldError("; ".join(errors))
        self._warnings |= dict.fromkeys(errors)
        for source in map(FailureSource.from_text, topics.failures):
            self._check_failure_source(source)
        return topics

    def _check_failure_source(self, source: FailureSource) -> None:
        """Raise if the field selector does not apply to the topic's first message."""
        for _, _, message in islice(self._reader.read_messages([source.topic]), 1):
            try:
                source.is_active(message)
            except (RuleshieldError, TypeError, ValueError) as error:
                fields = ",".join(name for name in vars(message) if not name.startswith("_"))
                raise RuleshieldError(
                    f"cannot detect failures on {source.topic}: {error}. Choose one or more of "
                    f"{source.topic}:{fields}"
                ) from None

    def _can_follow_journal(self, journal: JournalReader) -> bool:
        """Return whether the options leave the topics, transforms and clock as recorded."""
        options = self._options
        if not options.use_journal or options.clock != "auto" or options.transforms:
            return False
        recorded = self._filter_nonempty_topics(journal.settings.topics)
        resolved = self._filter_nonempty_topics(self.settings.topics)
        return all(
            _parse_sources(resolved[role]) == _parse_sources(recorded[role])
            for role in ROLES
            if _TOPICS_PREFIX + role in options.overrides
        )

    def _resolve_frames_and_clock(self) -> None:
        overrides, settings = self._options.overrides, self.settings
        pose_by_frame = dict(map(parse_transform, self._options.transforms))
        resolver = FrameResolver(self._reader, settings)
        is_base_frame_set = (
            "base_frame" in overrides or settings.base_frame != VelocitySettings.base_frame
        )
        requested_frame = settings.base_frame if is_base_frame_set else ""
        base_frame = resolver.resolve_base_frame(requested_frame, list(pose_by_frame))
        odom_frame = settings.odom_frame
        if "odom_frame" not in overrides:
            odom_frame = resolver.resolve_odom_frame(base_frame)
        self.settings = replace(settings, base_frame=base_frame, odom_frame=odom_frame)
        self._user_transforms = {
            frame: Link(base_frame, frame, 0, pose) for frame, pose in pose_by_frame.items()
        }
        self._initial_links = tuple((resolver.static_transforms | self._user_transforms).values())

        self.clock = self._options.clock
        if self.clock == "auto":
            self.clock, reason = choose_clock(resolver.clock_samples)
            if reason:
                self._add_note(f"{reason} (--clock {self.clock})")

    def _iter_events(self) -> Iterator[ReceivedEvent]:
        translate = Translator(self.settings)
        user_transforms = self._user_transforms
        sensor_topics = set(self.settings.topics.sensors)
        contact_counts: Counter[tuple[str, bool]] = Counter()  # by topic and state
        stale_counts: Counter[str] = Counter()
        max_age = self.settings.sensor_timeout * SECOND if self.clock == "received" else math.inf
        yield self.bag.start, Transforms("", True, self._initial_links)
        for receive_time, topic, message in self._reader.read_messages(translate.topics):
            event = translate(topic, message)
            if type(event) is Unreadable:
                self._add_warning(f"some messages of {topic} are unusable: {event.problem}")
            elif type(event) is Contact:
                contact_counts[topic, event.active] += 1
            elif topic in sensor_topics and isinstance(event, Reading):
                stale_counts[topic] += abs(receive_time - event.stamp) > max_age
            elif user_transforms and type(event) is Transforms:
                links = (link for link in event.links if link.child not in user_transforms)
                event = event._replace(links=tuple(links))
            yield receive_time, event
        self._check_contact_counts(contact_counts)
        self._check_stale_counts(stale_counts)

    def _check_contact_counts(self, contact_counts: Counter[tuple[str, bool]]) -> None:
        for (topic, is_active), count in contact_counts.items():
            if is_active and count > 1 and not contact_counts[topic, False]:
                self._add_warning(
                    f"all {count:,} messages of {topic} are active, which makes them one failure"
                )

    def _check_stale_counts(self, stale_counts: Counter[str]) -> None:
        for topic, count in stale_counts.items():
            if count > _MAX_STALE_FRACTION * self._reader.count_messages(topic):
                self._add_warning(
                    f"{count:,} messages of {topic} have stamps more than sensor_timeout from "
                    "their receive times, so commands at those times were not evaluated; "
                    "if a clock is wrong, use --clock restamp"
                )


def _parse_sources(texts: Sequence[str]) -> set[FailureSource]:
    return set(map(FailureSource.from_text, texts))
