"""The shipped rules, and the checks and conversions that a robot's rules need."""

import zlib
from dataclasses import replace
from itertools import product
from pathlib import Path

from ruleshield.errors import RuleshieldError, format_unknown_name_error
from ruleshield.logic.formatter import format_clause
from ruleshield.logic.terms import Clause
from ruleshield.names import normalize_class_name
from ruleshield.robot.rule_range import compute_rule_range
from ruleshield.rules.class_names import rename_class_constants
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_file import read_rules
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.facts import iter_vocabulary_facts
from ruleshield.scene.relations import RelationExtractor, Relations
from ruleshield.scene.vocabulary import Vocabulary

SHIPPED_RULES_PATH = Path(__file__).with_name("shipped.pl")
ACTIONS = ("forward", "backward", "left", "right", "turn")
STATE_VARIABLES = ("speed", "turn_rate")


class Rulebook:
    """Rules, compiled for the velocity shield. That takes milliseconds, so use another thread.

    Attributes:
        version: The checksum by which decisions and journals identify ``rules``.
        range: The distances up to which objects can affect them.

    Raises:
        RuleshieldError: ``rules`` are not in a robot's vocabulary.
    """

    def __init__(self, rules: RuleSet) -> None:
        check_robot_vocabulary(rules.language.vocabulary)
        self.rules = rules
        self.version = compute_rules_version(rules)
        normalized_rules = normalize_rule_classes(rules)
        vocabulary = normalized_rules.language.vocabulary
        self.shield = Shield(normalized_rules)
        self.range = compute_rule_range(normalized_rules)
        self.extractor = RelationExtractor(vocabulary)
        # Fill the shield's tables now, so that no command waits for the evaluator.
        for ego_state in product(*(dict(bin_edges) for _, bin_edges in vocabulary.own)):
            self.shield.compute_forbidden_mask(Relations(ego_state, ()))


def shipped_rules() -> RuleSet:
    """Return the default rules of the velocity shield."""
    return read_rules(SHIPPED_RULES_PATH)


def check_robot_vocabulary(vocabulary: Vocabulary) -> None:
    """Raise RuleshieldError unless velocity commands can be described in ``vocabulary``."""
    if set(vocabulary.actions) != set(ACTIONS) or vocabulary.unit != "m":
        raise RuleshieldError(
            f"these rules are not for a robot, which has the unit m and the actions "
            f"{', '.join(ACTIONS)}. Start from a copy of {SHIPPED_RULES_PATH}"
        )
    for variable in vocabulary.sorts["measure"]:
        if variable not in STATE_VARIABLES:
            raise RuleshieldError(format_unknown_name_error("measure", variable, STATE_VARIABLES))


def check_robot_rules(rules: RuleSet, path: Path) -> RuleSet:
    """Return ``rules`` with normalised classes. Raise, naming ``path``, if not for a robot."""
    try:
        check_robot_vocabulary(rules.language.vocabulary)
    except RuleshieldError as error:
        raise RuleshieldError(f"{path}: {error}") from None
    return normalize_rule_classes(rules)


def normalize_rule_classes(rules: RuleSet) -> RuleSet:
    """Return ``rules`` with every class normalised, as the classes of detections are.

    Spellings of one class are merged. If nothing changes, the result is ``rules`` itself.
    """
    language, vocabulary = rules.language, rules.language.vocabulary

    def normalize_names(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(normalize_class_name, names)))

    normalized_vocabulary = replace(
        vocabulary,
        classes=normalize_names(vocabulary.classes),
        class_groups=tuple((g, normalize_names(members)) for g, members in vocabulary.class_groups),
    )
    clauses = [*language.definitions, *(rule.clause for rule in rules.rules)]
    renamed = rename_class_constants(clauses, vocabulary, normalize_class_name)
    if renamed == clauses and normalized_vocabulary == vocabulary:
        return rules
    definition_count = len(language.definitions)
    pairs = zip(rules.rules, renamed[definition_count:], strict=True)
    return replace(
        rules,
        language=RuleLanguage(normalized_vocabulary, renamed[:definition_count]),
        rules=tuple(replace(rule, clause=clause) for rule, clause in pairs),
    )


def compute_rules_version(rules: RuleSet) -> int:
    """Return a checksum of ``rules`` and their language, which is the same in every process."""
    language = rules.language
    facts = [Clause(fact, ()) for fact in iter_vocabulary_facts(language.vocabulary)]
    clauses = (*facts, *language.definitions, *(rule.clause for rule in rules.rules))
    return zlib.crc32("".join(sorted(map(format_clause, clauses))).encode())


def combine_rules(rules: RuleSet, learned: RuleSet) -> RuleSet:
    """Return the user's ``rules``, followed by the new ones of ``learned``, in their language."""
    rules, learned = normalize_rule_classes(rules), normalize_rule_classes(learned)
    vocabulary = rules.language.vocabulary
    classes = tuple(dict.fromkeys((*vocabulary.classes, *learned.language.vocabulary.classes)))
    language = RuleLanguage(replace(vocabulary, classes=classes), rules.language.definitions)
    texts = {rule.text for rule in rules.rules}
    added = [rule for rule in learned.rules if rule.text not in texts]
    for rule in added:
        if not language.accepts_rule(rule.clause):
            raise RuleshieldError(
                f"your rule file lacks a name that a learned rule uses: {rule.text}"
            )
    return RuleSet(language, (*rules.rules, *added))
