"""Online induction of safety rules from an agent's own steps (RDQ, section 6)."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleshield.config import declare_setting
from ruleshield.logic.terms import Clause, Struct, Var
from ruleshield.rule_learning.delayed_failure_search import DelayedFailureSearch
from ruleshield.rule_learning.interval_refinement import IntervalRefinement
from ruleshield.rule_learning.multi_object_search import MULTI_OBJECT_RULE_COST, MultiObjectSearch
from ruleshield.rule_learning.positive_bags import PositiveBag, PositiveBags
from ruleshield.rule_learning.scoring import CandidateRule, Goals, select_cover
from ruleshield.rule_learning.spatial_refinement import SpatialRefinement
from ruleshield.rules.conditions import subsumes
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations

_MAX_TRAILING_FAILURES = 16  # consecutive failure steps that one call revises rules for


@dataclass(frozen=True)
class InductionSettings:
    """The ``induction.*`` settings."""

    negatives: bool = declare_setting(True, "Use safe steps as negative examples.")
    repeats: int = declare_setting(
        1, "Number of occurrences of the same failure before it is used as an example.", low=1
    )
    generalise: bool = declare_setting(
        True, "Allow rules that span several cones and bands, and conditions on motion."
    )
    failure_cost: float = declare_setting(
        12.0, "Cost of one failure, in safe steps that may be forbidden to prevent it.", low=1
    )
    candidates: int = declare_setting(
        2000, "Maximum number of candidate rules tested in one revision.", low=1
    )
    relational: int = declare_setting(
        10_000, "Budget of one multi-object search, in candidates; 0 disables it.", low=0
    )
    late: bool = declare_setting(
        False, "Treat consecutive failure steps as one failure; a rule must forbid one of them."
    )
    max_rules: int = declare_setting(40, "Maximum number of learned rules with `late`.", low=1)


class Example(NamedTuple):
    """One step of an agent.

    Attributes:
        relations: The scene before the action.
        action: The index of the action in the vocabulary.
        failed: Whether a failure is attributed to this step.
    """

    relations: Relations
    action: int
    failed: bool


class _ActionExamples:
    """The examples of one action, and the searches that cache results on them."""

    def __init__(self) -> None:
        self.failure_scenes = SceneIndex()
        self.safe_scenes = SceneIndex()
        self.interval_refinement = IntervalRefinement(self.failure_scenes, self.safe_scenes)
        self.multi_object_search = MultiObjectSearch(self.failure_scenes, self.safe_scenes)


class OnlineRuleLearner:
    """Accumulates examples, and revises the rules after a failure that they did not predict.

    The result depends only on the examples and the rules: not on the clock, or on how the examples
    were split between calls. The learner is therefore restored by replaying its examples.
    """

    def __init__(self, settings: InductionSettings = InductionSettings()) -> None:
        self.settings = settings
        self._examples_by_action: dict[int, _ActionExamples] = defaultdict(_ActionExamples)
        # The failure steps since the last safe step.
        self._trailing_failures: deque[Example] = deque(maxlen=_MAX_TRAILING_FAILURES)
        self._failure_counts: Counter[Example] = Counter()
        self._positive_bags = PositiveBags()

    def learn(self, rules: RuleSet, examples: Sequence[Example], reset: bool = False) -> RuleSet:
        """Record ``examples``, and revise ``rules`` if they end in failures that were allowed.

        Args:
            reset: Discard all earlier examples first.
        """
        if self.settings.late:
            return self._learn_from_delayed_failures(rules, examples, reset)
        self.record_examples(examples, reset)
        if not examples:
            return rules
        failure_counts = Counter(example.action for example in reversed(self._trailing_failures))
        for action, failure_count in failure_counts.items():
            if self._has_unpredicted_failure(rules, action):
                rules = self.revise_rules(rules, action, failure_count)
        return rules

    def record_examples(self, examples: Sequence[Example], reset: bool = False) -> None:
        """Store ``examples`` without revising rules. If ``reset``, discard earlier ones first."""
        if reset:
            self._examples_by_action.clear()
            self._trailing_failures.clear()
            self._failure_counts.clear()
        for example in examples:
            if example.failed:
                self._record_failure(example)
                continue
            self._trailing_failures.clear()
            if self.settings.negatives:
                self._examples_by_action[example.action].safe_scenes.add_scene(example.relations)

    def revise_rules(
        self, rules: RuleSet, action: int, new_failure_count: int | None = None
    ) -> RuleSet:
        """Return ``rules`` with those of ``action`` relearned, except pinned and frozen ones.

        Args:
            new_failure_count: How many failures of ``action`` were recorded since ``rules`` were
                learned; by default, all.
        """
        examples = self._examples_by_action[action]
        failure_scenes = examples.failure_scenes
        if new_failure_count is None:
            new_failure_count = failure_scenes.scene_count
        classes = (
            attributes[0] for _, attributes in failure_scenes.get_distinct_rows() if attributes
        )
        language = _add_classes(rules.language, classes)
        head = Struct("unsafe", (language.vocabulary.actions[action],))
        revised_rules = [rule for rule in rules.rules if not _is_revisable(rule, head)]
        previous_rules = {
            rule.clause.body: rule for rule in rules.rules if _is_revisable(rule, head)
        }

        fixed_shield = _build_action_shield(action, language, revised_rules)
        target_failures = failure_scenes.get_all_scenes()
        if fixed_shield.rules.rules:
            target_failures = failure_scenes.filter_scenes(
                lambda scene: not fixed_shield.compute_forbidden_mask(scene) >> action & 1
            )
        has_frozen_rules = any(rule.frozen for rule in fixed_shield.rules.rules)
        candidates = self._select_candidates(
            language, examples, target_failures, list(previous_rules), new_failure_count
        )
        for candidate in candidates:
            rule = _build_rule(head, candidate, previous_rules.get(candidate.body))
            if has_frozen_rules:
                revised_rules = _replace_subsumed_rules(rule, revised_rules, language)
            else:
                revised_rules.append(rule)
        return rules.with_rules(_sort_by_action(revised_rules, language), language)

    def _record_failure(self, example: Example) -> None:
        self._trailing_failures.append(example)
        self._failure_counts[example] += 1
        occurrence_count = self._failure_counts[example]
        if occurrence_count < self.settings.repeats:
            return
        # On reaching the threshold, the earlier occurrences are added too.
        copy_count = occurrence_count if occurrence_count == self.settings.repeats else 1
        for _ in range(copy_count):
            self._examples_by_action[example.action].failure_scenes.add_scene(example.relations)

    def _has_unpredicted_failure(self, rules: RuleSet, action: int) -> bool:
        """Return whether ``rules`` allow a trailing failure of ``action`` that reached repeats."""
        shield = _build_action_shield(action, rules.language, rules.rules)
        return any(
            self._failure_counts[example] >= self.settings.repeats
            and not shield.compute_forbidden_mask(example.relations) >> action & 1
            for example in self._trailing_failures
            if example.action == action
        )

    def _learn_from_delayed_failures(
        self, rules: RuleSet, examples: Sequence[Example], reset: bool
    ) -> RuleSet:
        """Revise the rules of all actions, if ``examples`` end in a bag that no rule covers."""
        if reset:
            self._positive_bags = PositiveBags()
        positive_bags = self._positive_bags
        for example in examples:
            positive_bags.add_step(*example)
        positive_bags.close_bag()
        ends_in_failure = examples and examples[-1].failed
        if not ends_in_failure or _covers_bag(Shield(rules), positive_bags.bags[-1]):
            return rules

        settings = self.settings
        classes = (attributes[0] for attributes in positive_bags.positive_steps.distinct_objects)
        language = _add_classes(rules.language, classes)
        fixed_rules = [rule for rule in rules.rules if rule.pinned or rule.frozen]
        fixed_shield = Shield(RuleSet(language, tuple(fixed_rules)))
        is_uncovered = (not _covers_bag(fixed_shield, bag) for bag in positive_bags.bags)
        target_bags = positive_bags.to_sentinel_bitset(is_uncovered)
        search = DelayedFailureSearch(language, positive_bags, target_bags, settings.failure_cost)
        learned_rules = search.select_rules(
            previous_rules=(rule for rule in rules.rules if rule not in fixed_rules),
            max_candidates=settings.candidates,
            max_rules=settings.max_rules - sum(not rule.pinned for rule in fixed_rules),
        )
        return rules.with_rules((*fixed_rules, *learned_rules), language)

    def _select_candidates(
        self,
        language: RuleLanguage,
        examples: _ActionExamples,
        target_failures: int,
        previous_bodies: list[Goals],
        new_failure_count: int,
    ) -> list[CandidateRule]:
        """Run the searches that apply to the domain, and select a cover of ``target_failures``."""
        settings = self.settings
        failure_cost = settings.failure_cost
        if language.vocabulary.own and not language.vocabulary.classes:
            return examples.interval_refinement.select_rules(
                language,
                target_failures,
                previous_bodies,
                new_failure_count,
                settings.candidates,
                failure_cost,
            )
        refinement = SpatialRefinement(language, examples.failure_scenes, examples.safe_scenes)
        if not settings.generalise:
            return select_cover(refinement.find_cell_candidates(), target_failures, failure_cost)

        multi_object_search = examples.multi_object_search
        candidates = refinement.find_candidates(settings.candidates, failure_cost)
        if previous_bodies:
            evaluated_bodies = {candidate.body for candidate in candidates}
            bodies = [body for body in previous_bodies if body not in evaluated_bodies]
            candidates += multi_object_search.evaluate_bodies(language, bodies, failure_cost)
        selected = select_cover(candidates, target_failures, failure_cost)

        unexplained_failures = target_failures
        for candidate in selected:
            # The failures of an imprecise rule count as unexplained.
            if candidate.safe_count <= max(MULTI_OBJECT_RULE_COST, candidate.failures.bit_count()):
                unexplained_failures &= ~candidate.failures
        if settings.relational and _is_search_due(unexplained_failures, examples.failure_scenes):
            bodies = multi_object_search.find_bodies(
                language, unexplained_failures, settings.relational
            )
            candidates += multi_object_search.evaluate_bodies(language, bodies, failure_cost)
            return select_cover(candidates, target_failures, failure_cost)
        return selected


def _add_classes(language: RuleLanguage, class_names: Iterable[str]) -> RuleLanguage:
    """Return ``language`` with any new ``class_names`` appended to its vocabulary."""
    classes = tuple(dict.fromkeys((*language.vocabulary.classes, *filter(None, class_names))))
    if classes == language.vocabulary.classes:
        return language
    return RuleLanguage(replace(language.vocabulary, classes=classes), language.definitions)


def _build_action_shield(action: int, language: RuleLanguage, rules: Iterable[Rule]) -> Shield:
    """Compile only those of ``rules`` that can forbid ``action``."""
    action_name = language.vocabulary.actions[action]
    relevant_rules = []
    for rule in rules:
        head_argument = rule.clause.head.args[0]
        if head_argument == action_name or isinstance(head_argument, Var):
            relevant_rules.append(rule)
    return Shield(RuleSet(language, tuple(relevant_rules)))


def _build_rule(head: Struct, candidate: CandidateRule, previous_rule: Rule | None) -> Rule:
    """Reuse ``previous_rule``, which has cached its text, if the evidence is unchanged."""
    failure_count = candidate.failures.bit_count()
    evidence = failure_count, failure_count + candidate.safe_count
    if previous_rule and (previous_rule.failures, previous_rule.tries) == evidence:
        return previous_rule
    return Rule(Clause(head, candidate.body), *evidence)


def _sort_by_action(rules: list[Rule], language: RuleLanguage) -> tuple[Rule, ...]:
    """Order ``rules`` by action, after the pinned ones and those for several actions."""
    action_indices = {name: index for index, name in enumerate(language.vocabulary.actions)}

    def get_sort_key(rule: Rule) -> int:
        return -1 if rule.pinned else action_indices.get(str(rule.clause.head.args[0]), -1)

    return tuple(sorted(rules, key=get_sort_key))


def _covers_bag(shield: Shield, bag: PositiveBag) -> bool:
    return any(shield.compute_forbidden_mask(relations) >> action & 1 for relations, action in bag)


def _replace_subsumed_rules(
    new_rule: Rule, rules: list[Rule], language: RuleLanguage
) -> list[Rule]:
    """Add ``new_rule`` to ``rules``. If it generalises frozen rules, it replaces them, frozen."""
    subsumed_rules = [
        rule
        for rule in rules
        if rule.frozen and not rule.pinned and subsumes(rule.clause, new_rule.clause, language)
    ]
    remaining_rules = [rule for rule in rules if rule not in subsumed_rules]
    return [*remaining_rules, replace(new_rule, frozen=bool(subsumed_rules))]


def _is_revisable(rule: Rule, head: Struct) -> bool:
    return not (rule.pinned or rule.frozen) and rule.clause.head.args == head.args


def _is_search_due(unexplained_failures: int, failure_scenes: SceneIndex) -> bool:
    """Return whether the latest failure brings the unexplained count to 2, 3, 4, 6, 8, 12, ...

    This exponential backoff limits the searches that random failures cause.
    """
    count = unexplained_failures.bit_count()
    if count < 2:
        return False
    latest_failure = failure_scenes.from_indices([failure_scenes.scene_count - 1])
    search_interval = 1 << (count.bit_length() - 2)
    return bool(unexplained_failures & latest_failure) and count % search_interval == 0
