"""Learn rules from a robot's incidents. Learning only adds rules, and never changes one."""

from collections import deque
from collections.abc import Iterable, Sequence

from ruleshield.logic.terms import Clause, Struct, Var, iter_variables
from ruleshield.robot.learning.examples import build_training_examples, mark_approaching
from ruleshield.robot.learning.incident import Incident
from ruleshield.robot.perception.object_layer import OBSTACLE
from ruleshield.rule_learning.online_learner import Example, InductionSettings, OnlineRuleLearner
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

#: Only rules about one object, which the shield checks in microseconds.
ROBOT_INDUCTION_SETTINGS = InductionSettings(relational=0)

_HEAD = Struct("unsafe", (Var("A"),))
_ANY_ACTION = Struct("action", (Var("A"),))
_MAX_UNEXPLAINED_INCIDENTS = 50

_Body = tuple[Struct, ...]


class RobotRuleLearner:
    """Learns from one incident at a time, and keeps those that have not yet produced a rule."""

    def __init__(self) -> None:
        self._incidents: deque[Incident] = deque(maxlen=_MAX_UNEXPLAINED_INCIDENTS)
        self._vocabulary: Vocabulary | None = None

    def learn_from_incident(
        self, rules: RuleSet, incident: Incident, safe: Iterable[Relations]
    ) -> RuleSet:
        """Call ``build_examples``, the search and ``merge_rules`` in this process."""
        task = self.build_examples(rules, incident, safe)
        induced = OnlineRuleLearner(ROBOT_INDUCTION_SETTINGS).learn(*task, reset=True)
        return self.merge_rules(rules, induced)

    def build_examples(
        self, rules: RuleSet, incident: Incident, safe: Iterable[Relations]
    ) -> tuple[RuleSet, list[Example]]:
        """Add ``incident``, and return the arguments of ``OnlineRuleLearner.learn``.

        Args:
            rules: The enforced rules. A situation that they already forbid is not an example.
            safe: Situations that no failure followed.
        """
        vocabulary = rules.language.vocabulary
        if self._vocabulary and not self._vocabulary.has_same_relations(vocabulary):
            self._incidents.clear()  # an edit has changed the names that describe them
        self._vocabulary = vocabulary
        self._incidents.append(incident)
        return RuleSet(rules.language), build_training_examples(rules, self._incidents, safe)

    def merge_rules(self, rules: RuleSet, induced: RuleSet) -> RuleSet:
        """Return ``rules``, followed by those that the search's result ``induced`` adds."""
        merged = _add_induced_rules(rules, induced, self._incidents)
        if len(merged.rules) > len(rules.rules):
            self._incidents.clear()  # or they would restore a rule that the user deletes
        return merged


def learn(
    rules: RuleSet,
    incidents: Sequence[Incident],
    safe: Iterable[Relations],
    settings: InductionSettings = ROBOT_INDUCTION_SETTINGS,
) -> RuleSet:
    """Return ``rules``, with new ones that cover ``incidents`` and few ``safe`` situations."""
    examples = build_training_examples(rules, incidents, safe)
    induced = OnlineRuleLearner(settings).learn(RuleSet(rules.language), examples, reset=True)
    return _add_induced_rules(rules, induced, incidents)


def explained(rules: RuleSet, incidents: Iterable[Incident]) -> list[Incident]:
    """Return the ``incidents`` in which ``rules`` forbid one of the blamed commands."""
    shield = Shield(rules)
    return [
        incident
        for incident in incidents
        if not incident.get_switch_fault()
        and any(map(shield.compute_forbidden_mask, map(mark_approaching, incident.blamed)))
    ]


def _add_induced_rules(rules: RuleSet, induced: RuleSet, incidents: Sequence[Incident]) -> RuleSet:
    """Generalise each of ``induced`` to every action, and add it if it explains an incident."""
    rules_by_text = {rule.text: rule for rule in rules.rules}
    for candidate in filter(_is_local_single_object_rule, induced.rules):
        unexplained = set(incidents)
        false_positive_count = candidate.tries - candidate.failures
        for body in _split_obstacle_rule(candidate.clause.body, induced.language.vocabulary):
            rule = Rule(Clause(_HEAD, (_ANY_ACTION, *_restrict_to_approach(body))))
            covered = explained(RuleSet(induced.language, (rule,)), incidents)
            if unexplained.intersection(covered):
                unexplained.difference_update(covered)
                try_count = len(covered) + false_positive_count
                with_evidence = Rule(rule.clause, len(covered), try_count, frozen=True)
                rules_by_text.setdefault(rule.text, with_evidence)
    return rules.with_rules(tuple(rules_by_text.values()), induced.language)


def _is_local_single_object_rule(rule: Rule) -> bool:
    """A rule with no distance limit would stop the robot for as long as it sees the object."""
    body = rule.clause.body
    has_distance_limit = any(goal.name in ("within", "passes_within") for goal in body)
    variables = {variable for goal in body for variable in iter_variables(goal)}
    return has_distance_limit and len(variables) == 1


def _split_obstacle_rule(body: _Body, vocabulary: Vocabulary) -> list[_Body]:
    """Replace a stop on the gap to obstacles by a stop on the path, and a speed limit on the gap.

    In a corridor every direction approaches a wall, so a stop on the gap would trap the robot.
    """
    predicates = {goal.name for goal in body}
    is_about_obstacles = any(OBSTACLE in goal.args for goal in body)
    if "within" not in predicates or "at_least" in predicates or not is_about_obstacles:
        return [body]
    path_goals = (
        Struct("passes_within", goal.args) if goal.name == "within" else goal for goal in body
    )
    bodies = [tuple(dict.fromkeys(path_goals))]
    speed_bins = dict(vocabulary.own).get("speed", ())
    if len(speed_bins) > 1:
        second_slowest, _ = speed_bins[1]
        bodies.append((*body, Struct("at_least", ("speed", second_slowest))))
    return bodies


def _restrict_to_approach(body: _Body) -> _Body:
    """Make ``body`` hold at any higher speed too, and never for motion away from its object."""
    body = tuple(goal for goal in body if goal.name != "at_most")
    gap_goal = next((goal for goal in body if goal.name == "within"), None)
    return (*body, Struct("motion", (gap_goal.args[0], "approaching"))) if gap_goal else body
