"""Describe a rule in English."""

from ruleshield.logic.formatter import format_term
from ruleshield.logic.terms import Clause, Struct, Term, Var
from ruleshield.logic.validation import NOT

_TEMPLATES = {
    ("object", 2): "{0} is of class {1}",
    ("action_is", 2): "{0} is {1}",
    ("class_is", 2): "{0} is a kind of {1}",
    ("direction", 2): "{0} lies {1}",
    ("sector", 3): "{0} lies between {1} and {2}",
    ("distance", 2): "{0} is at distance {1}",
    ("within", 2): "{0} is no further than {1}",
    ("motion", 2): "{0} is {1}",
    ("moving", 1): "{0} is moving",
    ("beyond", 2): "{0} lies beyond {1}",
    ("passes", 2): "{0} will pass {1}",
    ("passes_sector", 3): "{0} will pass between {1} and {2}",
    ("clearance", 2): "{0} will pass at distance {1}",
    ("passes_within", 2): "{0} will come as near as {1}",
    ("own", 2): "{0} is {1}",
    ("at_most", 2): "{0} is at most {1}",
    ("at_least", 2): "{0} is at least {1}",
}


def describe_rule(rule: Clause) -> str:
    """Return ``rule`` as one sentence. Goals without a template remain in Prolog syntax."""
    (action,) = rule.head.args
    subject = f"Action {format_term(action)}" if isinstance(action, Var) else f"'{action}'"
    conditions = " and ".join(map(_describe_goal, rule.body))
    qualifier = f"when {conditions}" if conditions else "always"
    sentence = f"{subject} is forbidden {qualifier}"
    return " ".join(sentence.split())


def _describe_goal(goal: Term) -> str:
    if isinstance(goal, Struct) and goal.key == NOT:
        return f"not ({_describe_goal(goal.args[0])})"
    if isinstance(goal, Struct) and goal.key in _TEMPLATES:
        return _TEMPLATES[goal.key].format(*map(format_term, goal.args))
    return format_term(goal)
