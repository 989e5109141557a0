"""Learn rules from the failures in bags, with the robot's credit assignment and induction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ruleshield.bags.audit_statistics import Summary
from ruleshield.bags.replay.bag_replay import BagReplay, ReplayOptions
from ruleshield.bags.replay.steps import ReplayClock, ReplayTime
from ruleshield.bags.storage.bag import open_bag
from ruleshield.errors import RuleshieldError
from ruleshield.robot import lessons
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.settings import CreditAssignmentSettings
from ruleshield.robot.shield import VelocityShield
from ruleshield.robot.trail import UNATTRIBUTED_REASONS, Incident, Trail
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

SUMMARY_FORMAT_VERSION = 1
MIN_SUPPORTING_FAILURES = 3  # a new rule that explains fewer is reported as ``thin``

_MIN_MARGIN_METRES = 0.1  # of a learned rule, because sensors are noisy
_INDISTINGUISHABLE_REASON = "no rule distinguishes it from safe driving"


class BagFailure(NamedTuple):
    """A failure in one of the bags."""

    bag_path: str
    time: ReplayTime
    incident: Incident

    def to_dict(self) -> Summary:
        """Return the JSON object that identifies this failure."""
        return {"bag": self.bag_path, **self.time._asdict(), "topic": self.incident.topic}


@dataclass
class BagExamples:
    """The training examples from one or more bags.

    Attributes:
        failures: The positive examples.
        safe_situations: An ordered set of the situations that no failure followed.
        duration_seconds: The total replayed time.
        notes: The replays' notes, each prefixed with its bag.
        warnings: The replays' warnings, likewise.
    """

    failures: list[BagFailure] = field(default_factory=list)
    safe_situations: dict[Relations, None] = field(default_factory=dict)
    duration_seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_examples(self, other: "BagExamples") -> None:
        """Merge ``other`` into these examples."""
        self.failures += other.failures
        self.safe_situations |= other.safe_situations
        self.duration_seconds += other.duration_seconds
        self.notes += other.notes
        self.warnings += other.warnings


def create_empty_rules() -> RuleSet:
    """Return the robot's vocabulary without rules, so that learned rules depend on no others."""
    return RuleSet(shipped_rules().language)


def collect_examples(
    bag_paths: Sequence[Path],
    options: ReplayOptions,
    rules: RuleSet,
    credit_settings: CreditAssignmentSettings,
) -> BagExamples:
    """Replay bags, and return their failures and safe situations.

    Args:
        bag_paths: The bags. Paths that resolve to the same bag count once.
        options: The options of every replay.
        rules: Supplies the vocabulary of the examples.
        credit_settings: Selects the commands to which a failure is attributed.

    Raises:
        RuleshieldError: A bag is unusable, or no bag has a failure.
    """
    examples = BagExamples()
    failure_topics: dict[str, None] = {}
    unique_paths = {path.resolve(): path for path in bag_paths}.values()
    for path in unique_paths:
        with open_bag(path) as bag:
            replay = BagReplay(bag, options, prefer_base_commands=True)
            if not replay.get_failure_topics():
                listing = replay.topic_resolver.format_topic_list()
                hint = f"pass its failure topic with --failure-topic. It has {listing}"
                raise RuleshieldError("; ".join([*replay.warnings, f"{path}: {hint}"]))
            failure_topics |= dict.fromkeys(replay.settings.topics.failures)
            bag_examples = _extract_examples(replay, rules, credit_settings)
            if not _is_replay_exact(replay, rules):  # known only after the replay
                fallback_options = replace(options, use_journal=False)
                replay = BagReplay(bag, fallback_options, prefer_base_commands=True)
                bag_examples = _extract_examples(replay, rules, credit_settings)
            examples.add_examples(bag_examples)
    if not examples.failures:
        listing = ", ".join(failure_topics)
        problem = f"there are no failures to learn from: {listing} never becomes active"
        raise RuleshieldError("; ".join([problem, *examples.warnings]))
    return examples


def learn_rules(rules: RuleSet, examples: BagExamples) -> tuple[RuleSet, Summary]:
    """Return ``rules`` plus those learned from ``examples``, and the JSON of ``bag learn``."""
    failures = examples.failures
    band_mapping = _build_band_mapping(rules.language.vocabulary)
    coarsen = partial(_coarsen_bands, band_mapping=band_mapping)
    incidents = [
        incident._replace(blamed=tuple(map(coarsen, incident.blamed)))
        for _, _, incident in failures
    ]
    learned = lessons.learn(rules, incidents, map(coarsen, examples.safe_situations))

    initial_texts = {rule.text for rule in rules.rules}
    coverage = {rule: _find_covered_failures(learned, rule, failures) for rule in learned.rules}
    new_coverage = {rule: coverage[rule] for rule in coverage if rule.text not in initial_texts}
    for rule in _find_redundant_rules(new_coverage):
        del coverage[rule]
    covered_ids = {id(failure) for covered in coverage.values() for failure in covered}

    summary = {
        "format": SUMMARY_FORMAT_VERSION,
        "failures": len(failures),
        "seconds": round(examples.duration_seconds, 3),
        "safe_situations": len(examples.safe_situations),
        "rules": [
            _summarize_rule(rule, covered, is_new=rule.text not in initial_texts)
            for rule, covered in coverage.items()
        ],
        "unexplained": [
            {**failure.to_dict(), "why": _describe_unexplained(failure.incident)}
            for failure in failures
            if id(failure) not in covered_ids
        ],
        "notes": examples.notes,
        "warnings": examples.warnings,
    }
    return replace(learned, rules=tuple(coverage)), summary


def _extract_examples(
    replay: BagReplay, rules: RuleSet, credit_settings: CreditAssignmentSettings
) -> BagExamples:
    examples = BagExamples()
    bag_path = str(replay.bag.path)
    clock = ReplayClock(replay.bag.start)
    shield = _create_shield(replay, rules)
    trail = Trail(shield, credit_settings)
    for step in replay.iter_steps():
        if step is None:  # the shield node restarted
            examples.safe_situations |= trail.safe
            shield = _create_shield(replay, rules)
            trail = Trail(shield, credit_settings)
            continue
        clock.advance_to(step.time)
        shield.step(step.event, step.time, step.steady_time)
        if incident := trail.follow(step.event, step.time):
            examples.failures.append(BagFailure(bag_path, clock.timestamp_step(step), incident))
    examples.safe_situations |= trail.safe
    examples.duration_seconds = clock.elapsed_seconds
    examples.notes = [f"{bag_path}: {note}" for note in replay.notes]
    examples.warnings = [f"{bag_path}: {warning}" for warning in replay.warnings]
    return examples


def _create_shield(replay: BagReplay, rules: RuleSet) -> VelocityShield:
    """Without a journal, the base received the bag's commands, so the shield must pass them all."""
    settings = replay.settings if replay.journal else replace(replay.settings, report_only=True)
    is_format_1 = bool(replay.journal and replay.journal.is_format_1)
    return VelocityShield(settings, RuleSet(rules.language), replays_format_1=is_format_1)


def _is_replay_exact(replay: BagReplay, rules: RuleSet) -> bool:
    """A journal gives the base's commands only if complete, with its settings and vocabulary."""
    journal = replay.journal
    if not journal:
        return True
    vocabulary = rules.language.vocabulary
    has_same_vocabulary = all(
        replace(recorded, classes=vocabulary.classes) == vocabulary
        for recorded in journal.get_vocabularies()
    )
    has_same_settings = replay.settings == journal.settings
    return has_same_vocabulary and has_same_settings and not journal.missing_counts


def _build_band_mapping(vocabulary: Vocabulary) -> dict[str, str]:
    """Map each distance band below ``_MIN_MARGIN_METRES`` to the first band that is not."""
    wide_bands = [name for name, edge in vocabulary.bands if edge >= _MIN_MARGIN_METRES]
    if not wide_bands:
        return {}
    return {name: wide_bands[0] for name, edge in vocabulary.bands if edge < _MIN_MARGIN_METRES}


def _coarsen_bands(situation: Relations, band_mapping: dict[str, str]) -> Relations:
    objects = (
        (object_class, *(band_mapping.get(value, value) for value in attributes))
        for object_class, *attributes in situation.objects
    )
    return situation._replace(objects=tuple(objects))


def _find_covered_failures(
    rule_set: RuleSet, rule: Rule, failures: list[BagFailure]
) -> list[BagFailure]:
    single_rule_set = RuleSet(rule_set.language, (rule,))
    incidents = [failure.incident for failure in failures]
    covered_ids = set(map(id, lessons.explained(single_rule_set, incidents)))
    return [failure for failure in failures if id(failure.incident) in covered_ids]


def _find_redundant_rules(coverage: dict[Rule, list[BagFailure]]) -> Iterator[Rule]:
    """Yield the rules whose failures the remaining rules all cover, the least supported first."""
    remaining = {rule: set(map(id, failures)) for rule, failures in coverage.items()}
    for rule in sorted(remaining, key=lambda rule: len(remaining[rule])):
        other_coverage = (ids for other, ids in remaining.items() if other is not rule)
        if remaining[rule] <= set().union(*other_coverage):
            del remaining[rule]
            yield rule


def _describe_unexplained(incident: Incident) -> str:
    reason = incident.get_switch_fault() or incident.unattributed_reason
    return UNATTRIBUTED_REASONS.get(reason, _INDISTINGUISHABLE_REASON)


def _summarize_rule(rule: Rule, covered_failures: list[BagFailure], is_new: bool) -> Summary:
    return {
        "rule": rule.text,
        "evidence": rule.evidence,
        "pinned": rule.pinned,
        "new": is_new,
        "thin": is_new and len(covered_failures) < MIN_SUPPORTING_FAILURES,
        "explains": [failure.to_dict() for failure in covered_failures],
    }
