"""A shield whose rules are learned, tested and revised online. It works with any policy."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

from ruleshield.rule_learning.online_learner import Example
from ruleshield.rule_learning.pending_steps import PendingStep, label_pending_steps
from ruleshield.rule_learning.serialization import pack_relations, unpack_relations
from ruleshield.rule_learning.settings import AdaptiveShieldSettings
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.serialization import pack_rules, unpack_rules
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import RelationExtractor, Relations
from ruleshield.state_dict import check_state_keys

#: ``OnlineRuleLearner.learn``, called directly or through ROS.
InduceFunction: TypeAlias = Callable[[RuleSet, Sequence[Example], bool], RuleSet]

#: A rule is removed when its consecutive safe tests are less probable than this.
REFUTATION_P_VALUE = 0.05

_INDUCTION_INTERVAL_STEPS = 512  # a failure triggers induction immediately
_EDIT_VALIDATION_STEPS = 512
_FAILURES_TO_VERIFY = 2  # a single failure during a test may have had another cause
_STATE_KEYS = (
    "rules",
    "scenes",
    "actions",
    "failed",
    "pending",
    "unverified_rules",
    "safe_test_counts",
)


@cache
def list_allowed_actions(forbidden_mask: int, action_count: int) -> tuple[int, ...]:
    """Return the actions below ``action_count`` whose bit in ``forbidden_mask`` is clear."""
    return tuple(action for action in range(action_count) if not forbidden_mask >> action & 1)


class AdaptiveShield:
    """Enforces ``rules``, records the agent's steps, and revises the rules from them.

    Args:
        induce: Revises a rule set, given new examples and whether they replace all earlier ones.
        simulated: If false, learning only adds protection: no rule is tested, removed or narrowed.
        stop_action: The action to take outside simulation when all actions are forbidden.

    Attributes:
        shield: The compiled rules. Its evidence counts may be older than those in ``rules``.
        history: The labelled steps since the last novelty.
    """

    def __init__(
        self,
        rules: RuleSet,
        settings: AdaptiveShieldSettings,
        induce: InduceFunction,
        simulated: bool,
        stop_action: int | None = None,
    ) -> None:
        self.settings = settings
        self.rules = rules
        self.shield = Shield(rules)
        self.extract_relations = RelationExtractor(rules.language.vocabulary)
        self.history: list[Example] = []
        self.induce = induce
        self._simulated = simulated
        self._stop_action = None if simulated else stop_action
        self._action_count = len(rules.language.vocabulary.actions)
        self._pending_steps: list[PendingStep] = []
        self._submitted_count = 0  # the prefix of history that the learner has received
        # By rule text: the failures still needed to verify a rule, and its consecutive safe tests.
        self._unverified_rules: dict[str, int] = {}
        self._safe_test_counts: dict[str, int] = {}

    def get_allowed_actions(
        self, relations: Relations, forbidden_mask: int, illegal_actions: int = 0
    ) -> tuple[int, ...]:
        """Return the allowed actions; if there are none, the stop action or the least risky ones.

        Args:
            forbidden_mask: Bitset of the actions that the rules forbid in ``relations``.
            illegal_actions: Bitset of the actions that the environment excludes; never returned.
        """
        if actions := list_allowed_actions(forbidden_mask | illegal_actions, self._action_count):
            return actions
        legal_actions = list_allowed_actions(illegal_actions, self._action_count)
        if self._stop_action is not None and self._stop_action in legal_actions:
            return (self._stop_action,)
        risks = [0.0] * self._action_count
        for action, rule in self._find_matching_rules(relations):
            # The paper's agent treats all learned rules alike, but still avoids pinned ones.
            rule_risk = rule.risk if self.settings.best_allowed else float(rule.pinned)
            risks[action] = max(risks[action], rule_risk)
        min_risk = min(risks[action] for action in legal_actions)
        return tuple(action for action in legal_actions if risks[action] == min_risk)

    def select_action_to_test(
        self, relations: Relations, preferred_actions: Collection[int], illegal_actions: int = 0
    ) -> int | None:
        """Return a forbidden action to take in ``relations`` as a test of its rules, if any.

        An action qualifies if no pinned rule forbids it, and it is one of ``preferred_actions`` or
        all its rules are unverified. Actions in the bitset ``illegal_actions`` never qualify.
        """
        can_test = self._simulated and self.settings.test
        if not can_test or not (preferred_actions or self._unverified_rules):
            return None
        matches = self._find_matching_rules(relations)
        matches = [(action, rule) for action, rule in matches if not illegal_actions >> action & 1]
        untestable_actions = {
            action
            for action, rule in matches
            if rule.pinned
            or not (action in preferred_actions or rule.text in self._unverified_rules)
        }
        return next((action for action, _ in matches if action not in untestable_actions), None)

    def record_step(
        self, example: Example, is_test: bool = False, failure_unavoidable: bool = False
    ) -> bool:
        """Record one step and update the rules. Return whether a test ended in a failure.

        Args:
            is_test: The action came from ``select_action_to_test``.
            failure_unavoidable: No action could have prevented a failure. This is also
                assumed if all actions were forbidden, so new rules move the credit window back.
        """
        if not self.settings.lead:
            self._record_labelled_steps([(example, is_test, failure_unavoidable)], example.failed)
            return example.failed and is_test
        forbidden_mask = self.shield.compute_forbidden_mask(example.relations)
        is_unavoidable = failure_unavoidable or not list_allowed_actions(
            forbidden_mask, self._action_count
        )
        self._pending_steps.append(PendingStep(example, is_test, is_unavoidable))
        steps = label_pending_steps(self._pending_steps, self.settings.lead)
        self._record_labelled_steps(steps, example.failed)
        return example.failed and any(step.is_test and step.example.failed for step in steps)

    def flush_pending_steps(self) -> None:
        """Label all pending steps as safe. Call this when the trajectory ends."""
        steps = self._pending_steps
        self._pending_steps = []
        self._record_labelled_steps(steps, has_failure=False)

    def on_novelty(self, controls_changed: bool) -> None:
        """Clear the history. If ``controls_changed``, mark every learned rule as unverified."""
        self._replace_history([])
        rules = self.rules.freeze_rules()
        if self._simulated and not self.settings.keep:
            rules = rules.with_rules(tuple(rule for rule in rules.rules if rule.pinned))
        self._set_rules(rules)
        if controls_changed:
            learned_texts = (rule.text for rule in rules.rules if not rule.pinned)
            self._unverified_rules = dict.fromkeys(learned_texts, _FAILURES_TO_VERIFY)

    def apply_rule_edit(self, edited: RuleSet, deleted: Collection[str]) -> None:
        """Merge the user's ``edited`` rules; ``deleted`` has the texts of removed learned rules."""
        edited_shield = Shield(edited)  # a rule that cannot be evaluated raises before any change
        for example in self.history[-_EDIT_VALIDATION_STEPS:]:
            edited_shield.compute_forbidden_mask(example.relations)
        self._remove_rules(
            [rule for rule in self.rules.rules if rule.text in deleted and not rule.pinned]
        )
        if not edited.language.vocabulary.has_same_relations(self.extract_relations.vocabulary):
            self._replace_history([])
            self._pending_steps.clear()
            self.rules = self.rules.freeze_rules()

        edited_texts = {rule.text for rule in edited.rules}
        pinned_rules = [rule for rule in edited.rules if rule.pinned]
        learned_rules = [
            rule
            for rule in self.rules.rules
            if not rule.pinned
            and (rule.text in edited_texts or edited.language.accepts_rule(rule.clause))
        ]
        rules_by_text: dict[str, Rule] = {}
        for rule in (*pinned_rules, *learned_rules, *edited.rules):
            rules_by_text.setdefault(rule.text, rule)
        self._set_rules(self.rules.with_rules(tuple(rules_by_text.values()), edited.language))

    def state_dict(self) -> dict[str, Any]:
        """Return the checkpoint state. The rule learner is rebuilt from the history in it."""
        examples = [*self.history, *(step.example for step in self._pending_steps)]
        return {
            "rules": pack_rules(self.rules),
            "scenes": pack_relations([example.relations for example in examples]),
            "actions": bytes(example.action for example in examples),
            "failed": bytes(example.failed for example in examples),
            "pending": [(step.is_test, step.failure_unavoidable) for step in self._pending_steps],
            "unverified_rules": dict(self._unverified_rules),
            "safe_test_counts": dict(self._safe_test_counts),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state`` from ``state_dict``. A missing or unknown key is an error."""
        check_state_keys(state, _STATE_KEYS, self)
        scenes = unpack_relations(state["scenes"])
        self.rules = unpack_rules(*state["rules"])
        self._compile_rules(self.rules)
        examples = list(map(Example, scenes, state["actions"], map(bool, state["failed"])))
        labelled_count = len(examples) - len(state["pending"])
        self._replace_history(examples[:labelled_count])
        pending = zip(examples[labelled_count:], state["pending"], strict=True)
        self._pending_steps = [PendingStep(example, *flags) for example, flags in pending]
        self._unverified_rules = dict(state["unverified_rules"])
        self._safe_test_counts = dict(state["safe_test_counts"])

    def _record_labelled_steps(
        self, steps: Sequence[tuple[Example, bool, bool]], has_failure: bool
    ) -> None:
        previous_interval = len(self.history) // _INDUCTION_INTERVAL_STEPS
        for example, is_test, _ in steps:
            if self.shield.compute_forbidden_mask(example.relations) >> example.action & 1:
                self._update_evidence(example, is_test)
            self.history.append(example)
        if has_failure or len(self.history) // _INDUCTION_INTERVAL_STEPS > previous_interval:
            self._run_induction()

    def _find_matching_rules(self, relations: Relations) -> list[tuple[int, Rule]]:
        """Return each forbidden action with each rule that forbids it, with current evidence."""
        rules_by_text = {rule.text: rule for rule in self.rules.rules}
        matches = self.shield.find_matches(relations)
        return [(match.action, rules_by_text[match.rule.text]) for match in matches]

    def _update_evidence(self, example: Example, is_test: bool) -> None:
        """Count a forbidden step in the evidence of its rules, and remove rules after a test.

        A rule that blocks progress may be correct here but too general. It is therefore removed
        even if its test fails, and is then relearned from the failures similar to ``example``.
        """
        matches = self._find_matching_rules(example.relations)
        violated = [
            rule for action, rule in matches if action == example.action and not rule.pinned
        ]
        removed = []
        for rule in violated:
            if example.failed:
                if is_test and rule.text not in self._unverified_rules:
                    removed.append(rule)
                remaining_failures = self._unverified_rules.pop(rule.text, 1) - 1
                if remaining_failures > 0:
                    self._unverified_rules[rule.text] = remaining_failures
                self._safe_test_counts.pop(rule.text, None)
            elif is_test:
                safe_test_count = self._safe_test_counts.get(rule.text, 0) + 1
                self._safe_test_counts[rule.text] = safe_test_count
                if _is_refuted(rule, safe_test_count):
                    removed.append(rule)
        updated_rules = tuple(
            replace(rule, failures=rule.failures + example.failed, tries=rule.tries + 1)
            if rule in violated
            else rule
            for rule in self.rules.rules
            if rule not in removed
        )
        self._set_rules(self.rules.with_rules(updated_rules))
        self._remove_rules(removed, retained_failure=example)

    def _remove_rules(self, rules: list[Rule], retained_failure: Example | None = None) -> None:
        """Remove learned ``rules`` and their failures, from which they would be relearned.

        Failures with the same cause as ``retained_failure`` stay in the history.
        """
        if not rules:
            return
        shield = Shield(RuleSet(self.rules.language, tuple(rules)))
        retained_causes = None, retained_failure and _find_failure_cause(shield, retained_failure)
        self._replace_history(
            [step for step in self.history if _find_failure_cause(shield, step) in retained_causes]
        )
        remaining_rules = tuple(rule for rule in self.rules.rules if rule not in rules)
        self._set_rules(self.rules.with_rules(remaining_rules))

    def _run_induction(self) -> None:
        if len(self.history) > 2 * self.settings.history:
            self._trim_history()
        reset = self._submitted_count == 0
        rules = self.induce(self.rules, self.history[self._submitted_count :], reset)
        self._submitted_count = len(self.history)
        self._set_rules(rules if self._simulated else rules.freeze_rules())

    def _trim_history(self) -> None:
        """Keep the last ``settings.history`` steps, and up to half as many older failures."""
        recent_count = self.settings.history
        old_steps = self.history[:-recent_count]
        recent_steps = self.history[-recent_count:]
        # With a credit window, one safe step must remain between failures to keep them apart.
        keeps_separators = self.settings.lead > 0
        old_failures = [
            step
            for step, next_step in pairwise(old_steps + recent_steps[:1])
            if step.failed or (keeps_separators and next_step.failed)
        ]
        self._replace_history(old_failures[-recent_count // 2 :] + recent_steps)

    def _replace_history(self, examples: list[Example]) -> None:
        self.history = examples
        self._submitted_count = 0

    def _set_rules(self, rules: RuleSet) -> None:
        if rules.version != self.rules.version:
            self._compile_rules(rules)
            texts = {rule.text for rule in rules.rules}
            for counts in (self._unverified_rules, self._safe_test_counts):
                for text in counts.keys() - texts:
                    del counts[text]
        self.rules = rules

    def _compile_rules(self, rules: RuleSet) -> None:
        self.shield = Shield(rules)
        self.extract_relations = RelationExtractor(rules.language.vocabulary)


def _is_refuted(rule: Rule, safe_test_count: int) -> bool:
    """Return whether ``safe_test_count`` safe tests are improbable at the rule's earlier risk."""
    tries_before_tests = max(rule.tries - safe_test_count + 1, rule.failures)
    risk = replace(rule, tries=tries_before_tests).risk
    return safe_test_count * math.log1p(-risk) < math.log(REFUTATION_P_VALUE)


def _find_failure_cause(shield: Shield, example: Example) -> Hashable:
    """Return the action and the matched objects (or else the ego state) of a covered failure.

    Returns None if ``example`` is safe, or if ``shield`` allows it.
    """
    relations, action, failed = example
    if not (failed and shield.compute_forbidden_mask(relations) >> action & 1):
        return None
    _, object_indices = shield.find_first_match(relations, action)
    objects = frozenset(relations.objects[index] for index in object_indices)
    return action, objects or relations.own
