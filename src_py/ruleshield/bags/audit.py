"""Replay a bag through the velocity shield, and report what the shield would have changed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from ruleshield.bags.audit_statistics import MERGE_GAP_SECONDS, AuditStatistics, Summary
from ruleshield.bags.replay.bag_replay import BagReplay
from ruleshield.bags.replay.journal import is_reproduced
from ruleshield.bags.replay.lookahead import StepBatch, batch_steps
from ruleshield.bags.replay.steps import ReplayClock, ReplayStep, ReplayTime
from ruleshield.config import flatten_settings
from ruleshield.robot.decision import Decision
from ruleshield.robot.events import Command, Contact, Reading, Rules
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.settings import CreditAssignmentSettings, VelocitySettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.trail import Trail
from ruleshield.rules.rule_set import RuleSet

SUMMARY_FORMAT_VERSION = 1

ChangeCallback = Callable[[Decision, ReplayTime], None]

_FORMAT_1_WARNING = (
    "the bag was recorded by an earlier shield, whose obstacle memory and sensor checks differ "
    "from those of the replay"
)
_MAX_LISTED_MISMATCHES = 10


class NamedRuleSet(NamedTuple):
    """A rule set and its name in reports. If ``rules`` is None, the journal's rules are used."""

    name: str
    rules: RuleSet | None


_RECORDED_RULES = NamedRuleSet("the recorded rules", None)


@dataclass
class RuleSetDifference:
    """The commands on which two rule sets disagree. The field names are JSON keys.

    Attributes:
        stricter: The number of commands of which the audited rules allow less than the baseline.
        looser: The number of the other differing commands.
        spans: Consecutive differences of the same kind and rule, merged.
    """

    stricter: int = 0
    looser: int = 0
    spans: list[dict[str, Any]] = field(default_factory=list)

    def add_disagreement(self, audited: Decision, baseline: Decision, now: ReplayTime) -> None:
        """Count one command on which the ``audited`` and ``baseline`` decisions differ."""
        is_stricter = sum(map(abs, audited.allowed)) < sum(map(abs, baseline.allowed))
        self.stricter += is_stricter
        self.looser += not is_stricter
        kind = "stricter" if is_stricter else "looser"
        detail = (audited if is_stricter else baseline).reason.detail
        if self.spans:
            span = self.spans[-1]
            has_same_reason = span["kind"] == kind and span["detail"] == detail
            if has_same_reason and now.time - span["end"] <= MERGE_GAP_SECONDS:
                span["end"] = now.time
                span["commands"] += 1
                return
        self.spans.append(
            {**now._asdict(), "end": now.time, "commands": 1, "kind": kind, "detail": detail}
        )


class _AuditInstance:
    """One shield and its statistics."""

    def __init__(
        self,
        settings: VelocitySettings,
        rule_set: NamedRuleSet,
        capture_scenes: bool = False,
        is_format_1: bool = False,
    ) -> None:
        self.rule_set = rule_set
        self._create_shield = partial(
            VelocityShield, settings, rule_set.rules, replays_format_1=is_format_1
        )
        self.shield = self._create_shield()
        self.statistics = AuditStatistics(settings.command_timeout, capture_scenes)
        self.on_change: ChangeCallback | None = None

    def restart_shield(self) -> None:
        self.shield = self._create_shield()

    def process_step(self, step: ReplayStep, clock: ReplayClock) -> Decision | None:
        event, time, steady_time, _, _ = step
        statistics = self.statistics
        if isinstance(event, Command):
            statistics.add_command()
        elif self.rule_set.rules and type(event) is Rules:
            return None  # explicit rules override the recorded ones
        elif not statistics.has_sensor_reading:
            statistics.has_sensor_reading = isinstance(event, Reading)
        decision = self.shield.step(event, time, steady_time)
        if decision and statistics.is_relevant(decision):
            if isinstance(event, Command):
                statistics.count_unjudged(decision)
            now = clock.timestamp_step(step)
            is_change = statistics.add_decision(decision, self.shield, now)
            if is_change and self.on_change:
                self.on_change(decision, now)
        return decision

    def get_rule_texts(self) -> list[str]:
        limiter = self.shield.limiter
        return [rule.text for rule in limiter.rulebook.rules.rules] if limiter else []


class Audit:
    """Evaluates the commands of a bag, each at the pose at which it was recorded.

    Up to three shields run side by side: the audited one, the baseline, and a replica of the
    recorded shield node. If the rules and settings are as recorded, the first is also the replica.

    Args:
        replay: The bag's steps and settings.
        rules: The rules to audit. Defaults to the recorded rules, or else the shipped rules.
        baseline_rules: Rules to compare them with.
        capture_scenes: Store the obstacles at each intervention, for the HTML report.
    """

    def __init__(
        self,
        replay: BagReplay,
        rules: NamedRuleSet | None = None,
        baseline_rules: NamedRuleSet | None = None,
        capture_scenes: bool = False,
    ) -> None:
        self.replay = replay
        journal = replay.journal
        passive_settings = replace(replay.settings, report_only=True)
        is_as_recorded = journal is not None and not rules and replay.settings == journal.settings
        self._replica: _AuditInstance | None = None
        if journal:
            self._replica = _AuditInstance(
                journal.settings,
                _RECORDED_RULES,
                capture_scenes and is_as_recorded,
                journal.is_format_1,
            )
        if self._replica and is_as_recorded:
            self._audited = self._replica
        else:
            if journal:
                default_rules = _RECORDED_RULES
            else:
                default_rules = NamedRuleSet("the shipped rules", shipped_rules())
            self._audited = _AuditInstance(passive_settings, rules or default_rules, capture_scenes)
        self._baseline = None
        if baseline_rules:
            self._baseline = _AuditInstance(passive_settings, baseline_rules)
        instances = filter(None, (self._audited, self._replica, self._baseline))
        self._instances = list(dict.fromkeys(instances))

        self.statistics = self._audited.statistics
        self._clock = ReplayClock(replay.bag.start)
        self._difference = RuleSetDifference()
        self._decision_count = 0
        self._mismatch_count = 0
        self._first_mismatches: list[dict[str, float]] = []

    def run(self, on_change: ChangeCallback | None = None) -> Summary:
        """Replay the bag, and return the JSON document of ``bag audit``.

        Args:
            on_change: Called with each decision that changes a command, and its time.
        """
        self._audited.on_change = on_change
        trail = self._create_trail()
        for batch in batch_steps(self.replay.iter_steps(), CreditAssignmentSettings.horizon):
            if batch.is_restart:
                for instance in self._instances:
                    instance.restart_shield()
                trail = self._create_trail()
            if batch.steps:
                self._process_batch(batch, trail)
        return self._build_summary()

    def _create_trail(self) -> Trail:
        """Use the replica if there is one: only its output is what the base received."""
        return Trail((self._replica or self._audited).shield)

    def _process_batch(self, batch: StepBatch, trail: Trail) -> None:
        audited, clock = self._audited, self._clock
        needs_comparison = bool(self._replica or self._baseline)
        failure_window_start = batch.failure_window_start
        clock.advance_to(batch.steps[0].time)
        for step in batch.steps:
            if needs_comparison:
                self._compare_decisions(step)
            else:
                audited.process_step(step, clock)
            # Updating the trail costs as much as a decision, so it is done only before failures.
            needs_trail = step.time >= failure_window_start or type(step.event) is Contact
            if needs_trail and (incident := trail.follow(step.event, step.time)):
                for instance in self._instances:
                    instance.statistics.add_failure(incident, clock.timestamp_step(step))
        clock.advance_to(batch.steps[-1].time)

    def _compare_decisions(self, step: ReplayStep) -> None:
        """Step every shield; compare the replica with the bag, and the baseline with the audit."""
        clock, replica = self._clock, self._replica
        decision = self._audited.process_step(step, clock)
        if replica:
            replayed = decision if replica is self._audited else replica.process_step(step, clock)
            if step.recorded_decision or replayed:
                self._decision_count += 1
                if not is_reproduced(step.recorded_decision, replayed):
                    self._mismatch_count += 1
                    if self._mismatch_count <= _MAX_LISTED_MISMATCHES:
                        self._first_mismatches.append(clock.timestamp_step(step)._asdict())
        if self._baseline:
            baseline = self._baseline.process_step(step, clock)
            is_command = isinstance(step.event, Command)
            if is_command and decision and baseline and decision.allowed != baseline.allowed:
                self._difference.add_disagreement(decision, baseline, clock.timestamp_step(step))

    def _build_summary(self) -> Summary:
        replay = self.replay
        reproduction = {
            "decisions": self._decision_count,
            "reproduced": self._decision_count - self._mismatch_count,
            "first_unlike": self._first_mismatches,
        }
        journal_notes, journal_warnings = self._describe_journal_gaps()
        return {
            "format": SUMMARY_FORMAT_VERSION,
            "bag": str(replay.bag.path),
            "rules": self._audited.rule_set.name,
            "duration": round(self._clock.elapsed_seconds, 3),
            **self.statistics.to_dict(),
            "failure_topics": replay.get_failure_topics(),
            "recorded": reproduction if self._replica else None,
            "against": self._summarize_baseline(self._baseline) if self._baseline else None,
            "clock": replay.clock,
            "settings": flatten_settings(replay.settings),
            "notes": [*replay.notes, *journal_notes, *self._audited.shield.warnings.values()],
            "warnings": [*replay.warnings, *journal_warnings],
        }

    def _describe_journal_gaps(self) -> tuple[list[str], list[str]]:
        """Return the notes and the warnings on why the journal may not be reproduced."""
        journal = self.replay.journal
        if journal and journal.is_format_1 and self._mismatch_count:
            return [], [_FORMAT_1_WARNING]
        if not (journal and journal.missing_counts):
            return [], []
        missing_counts = journal.missing_counts
        listing = ", ".join(f"{count:,} of {topic}" for topic, count in missing_counts.items())
        problem = f"the bag lacks messages that the shield's journal references ({listing})"
        # A recorder often misses the first poses of a publisher that has just started.
        lacks_only_poses = missing_counts.keys() <= set(journal.settings.topics.poses)
        if lacks_only_poses and not self._mismatch_count:
            return [f"{problem}, but no decision depended on them"], []
        return [], [f"{problem}; --clock stamps replays it without the journal"]

    def _summarize_baseline(self, baseline: _AuditInstance) -> Summary:
        audited_texts = self._audited.get_rule_texts()
        baseline_texts = baseline.get_rule_texts()
        statistics = baseline.statistics.to_dict()
        return {
            "rules": baseline.rule_set.name,
            "added": [text for text in audited_texts if text not in baseline_texts],
            "removed": [text for text in baseline_texts if text not in audited_texts],
            "different": self._difference.stricter + self._difference.looser,
            **vars(self._difference),
            **{key: statistics[key] for key in ("changed", "stopped", "verdicts", "failures")},
        }
