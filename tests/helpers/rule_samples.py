"""Rule files for tests."""

from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rules, parse_rules
from ruleshield.scene.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    actions=("up", "down", "stay"),
    classes=("car", "hole"),
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 3.0)),
    field=(4.0, 4.0),
    cones=8,
    own=(("speed", (("slow", 0.2), ("brisk", 0.6), ("fast", 1.0))),),
)


def make_rule_file_text(clauses, vocabulary=VOCABULARY):
    """Return a new rule file's text, with ``clauses`` in the section for the user's rules."""
    empty = format_rules(RuleSet(RuleLanguage(vocabulary)))
    return empty.replace("drops them.\n", f"drops them.\n{clauses}\n", 1)


def make_rules(clauses, vocabulary=VOCABULARY):
    return parse_rules(make_rule_file_text(clauses, vocabulary), "rules.pl")
