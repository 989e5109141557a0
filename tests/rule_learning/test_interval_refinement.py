"""Box rules over state variables, in domains without objects."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.rule_learning.online_learner import Example, OnlineRuleLearner
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations
from ruleshield.scene.vocabulary import Vocabulary

BIN_NAMES = "abcde"
BIN_EDGES = tuple((name, float(edge)) for edge, name in enumerate(BIN_NAMES))
STATE_VARIABLES = tuple((variable, BIN_EDGES) for variable in "xyz")
LANGUAGE = RuleLanguage(Vocabulary(("go",), (), (("near", 1.0),), (1.0, 1.0), own=STATE_VARIABLES))
STATES = list(product(BIN_NAMES, repeat=3))
INTERVALS = st.builds(
    lambda start, size: BIN_NAMES[start : start + size], st.integers(0, 4), st.integers(1, 3)
)


def learn_rules(steps):
    learner = OnlineRuleLearner()
    learner.record_examples([Example(Relations(state, ()), 0, failed) for state, failed in steps])
    return learner.revise_rules(RuleSet(LANGUAGE), 0)


def find_forbidden_states(rules):
    shield = Shield(rules)
    return {state for state in STATES if shield.compute_forbidden_mask(Relations(state, ()))}


@settings(max_examples=25)
@given(INTERVALS, INTERVALS)
def test_target_box_is_learned_as_one_rule(x_bins, y_bins):
    box = set(product(x_bins, y_bins, BIN_NAMES))
    rules = learn_rules([(state, state in box) for state in STATES * 2])
    assert find_forbidden_states(rules) == box
    (rule,) = rules.rules
    assert "z" not in rule.text


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(STATES), st.booleans()), max_size=40))
def test_box_evidence_matches_shield(steps):
    steps = [*steps, (STATES[0], True)]
    for rule in learn_rules(steps).rules:
        forbidden_states = find_forbidden_states(RuleSet(LANGUAGE, (rule,)))
        covered = [failed for state, failed in steps if state in forbidden_states]
        assert (rule.failures, rule.tries) == (sum(covered), len(covered))


def test_box_spans_only_bins_with_failures():
    forbidden_states = find_forbidden_states(learn_rules([(tuple("ccc"), True)]))
    assert tuple("ccc") in forbidden_states
    assert len(forbidden_states) <= len(BIN_NAMES)
    forbidden_states = find_forbidden_states(
        learn_rules([(state, state[0] != "a") for state in STATES if state[0] in "abd"])
    )
    assert {x for x, _, _ in forbidden_states} == set("bd")


def test_uniform_failures_give_no_rule():
    assert not learn_rules(
        [(state, repetition == 0) for state in STATES for repetition in range(5)]
    ).rules


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(STATES), st.booleans()), max_size=30))
def test_replayed_examples_give_same_boxes(steps):
    examples = [Example(Relations(state, ()), 0, failed) for state, failed in steps]
    rules, learner = RuleSet(LANGUAGE), OnlineRuleLearner()
    for example_count, example in enumerate(examples, 1):
        previous_rules, rules = rules, learner.learn(rules, [example])
        assert (
            OnlineRuleLearner().learn(previous_rules, examples[:example_count], reset=True) == rules
        )


def test_action_without_failures_gets_no_rule():
    assert not learn_rules([(state, False) for state in STATES]).rules
