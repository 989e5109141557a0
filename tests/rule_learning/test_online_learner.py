"""Single-object rules from the online learner."""

import random
from dataclasses import replace

import pytest
from helpers.rule_samples import VOCABULARY, make_rules
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.rule_learning.online_learner import Example, InductionSettings, OnlineRuleLearner
from ruleshield.rule_learning.spatial_refinement import SpatialRefinement
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations

NO_RULES = make_rules("")
UP = 0


def make_object(class_name, cone, band="adjacent", motion="still"):
    return class_name, cone, band, motion, cone, band


def make_example(failed, *objects, speed="slow"):
    return Example(Relations((speed,), objects), UP, failed)


def learn_online(examples, rules=NO_RULES, **settings):
    learner = OnlineRuleLearner(InductionSettings(**settings))
    for example in examples:
        rules = learner.learn(rules, [example])
    return rules


def format_bodies(rules):
    return [rule.text.removeprefix("unsafe(up) :- ") for rule in rules.rules]


def test_first_failure_gives_narrow_rule_for_nearest_object():
    rules = learn_online(
        [make_example(True, make_object("car", "e", "near"), make_object("hole", "n"))]
    )
    assert format_bodies(rules) == ["object(O, hole), direction(O, n), within(O, adjacent)."]
    assert rules.rules[0].evidence == "1 failure in 1 try"


def test_safe_steps_exclude_irrelevant_object():
    irrelevant, cause = make_object("hole", "e"), make_object("car", "n", "near")
    rules = learn_online(
        [*[make_example(False, irrelevant)] * 3, make_example(True, irrelevant, cause)]
    )
    assert format_bodies(rules) == ["object(O, car), direction(O, n), within(O, near)."]


def test_adjacent_cones_merge_into_one_rule():
    rules = learn_online(
        [make_example(True, make_object("car", cone)) for cone in ("nw", "ne", "n")]
    )
    assert format_bodies(rules) == ["object(O, car), sector(O, nw, ne), within(O, adjacent)."]


def test_safe_steps_specialize_rule():
    parked, driving = make_object("car", "n"), make_object("car", "n", motion="passing")
    assert (
        "moving(O)"
        in format_bodies(
            learn_online([*[make_example(False, parked)] * 5, make_example(True, driving)])
        )[0]
    )
    speed_rules = learn_online(
        [*[make_example(False, parked)] * 5, make_example(True, parked, speed="fast")]
    )
    assert "at_least(speed, " in format_bodies(speed_rules)[0]


def test_unpredictable_failure_gives_no_rule():
    assert not learn_online([make_example(True)]).rules
    assert not learn_online(
        [
            *[make_example(False, make_object("car", "n"))] * 50,
            make_example(True, make_object("car", "n")),
        ]
    ).rules


def test_pinned_rule_is_kept_and_not_duplicated():
    pinned = make_rules("unsafe(up) :- object(O, car), direction(O, n), within(O, adjacent).")
    assert learn_online([make_example(True, make_object("car", "n"))], pinned) == pinned
    wider = learn_online([make_example(True, make_object("car", "n", "near"))], pinned)
    assert wider.rules[0] == pinned.rules[0]
    assert len(wider.rules) == 2


def test_frozen_rule_is_replaced_only_by_generalization():
    frozen_rules = learn_online(
        [make_example(True, make_object("car", "n")), make_example(True, make_object("hole", "s"))]
    ).freeze_rules()
    rules = learn_online([make_example(True, make_object("car", "n", "near"))], frozen_rules)
    assert sorted(format_bodies(rules)) == [
        "object(O, car), direction(O, n), within(O, near).",
        "object(O, hole), direction(O, s), within(O, adjacent).",
    ]
    assert all(rule.frozen for rule in rules.rules)


def test_each_action_in_credit_window_gets_rule():
    failures = [
        make_example(True, make_object("car", "n", "near"))._replace(action=1),
        make_example(True, make_object("car", "n")),
    ]
    rules = OnlineRuleLearner().learn(NO_RULES, failures)
    shield = Shield(rules)
    for example in failures:
        assert shield.compute_forbidden_mask(example.relations) >> example.action & 1


def test_new_class_is_added_to_vocabulary():
    assert (
        "cat"
        in learn_online([make_example(True, make_object("cat", "n"))]).language.vocabulary.classes
    )


def test_paper_settings_require_ten_repeats():
    paper_settings = {"negatives": False, "repeats": 10, "generalise": False}
    failure = make_example(True, make_object("hole", "n"))
    assert not learn_online([failure] * 9, **paper_settings).rules
    (rule,) = learn_online([failure] * 10, **paper_settings).rules
    assert rule.text == "unsafe(up) :- object(O, hole), direction(O, n), distance(O, adjacent)."
    assert rule.failures == 10


def generate_examples(seed, example_count=120):
    rng, sorts = random.Random(seed), VOCABULARY.sorts
    for _ in range(example_count):
        objects = [
            make_object(*(rng.choice(sorts[sort]) for sort in ("class", "cone", "band")))
            for _ in range(rng.randrange(4))
        ]
        failed = any(name == "car" and cone in ("n", "ne") for name, cone, *_ in objects)
        yield make_example(failed, *objects)


@given(st.integers(0, 999))
@pytest.mark.slow
def test_rule_evidence_matches_shield(seed):
    examples, learner = list(generate_examples(seed)), OnlineRuleLearner()
    learner.record_examples(examples)
    rules = learner.revise_rules(NO_RULES, UP)
    assert rules.rules
    for rule in rules.rules:
        shield = Shield(replace(rules, rules=(rule,)))
        covered = [
            example.failed
            for example in examples
            if shield.compute_forbidden_mask(example.relations)
        ]
        assert (rule.failures, rule.tries) == (sum(covered), len(covered))


@given(st.integers(0, 999), st.integers(1, 119))
@pytest.mark.slow
def test_rules_are_independent_of_batching(seed, split_index):
    examples = list(generate_examples(seed))
    batch_learner = OnlineRuleLearner()
    incremental_learner = OnlineRuleLearner()
    batch_learner.record_examples(examples)
    incremental_learner.record_examples(examples[:split_index])
    incremental_learner.revise_rules(NO_RULES, UP)
    incremental_learner.record_examples(examples[split_index:])
    assert incremental_learner.revise_rules(NO_RULES, UP) == batch_learner.revise_rules(
        NO_RULES, UP
    )


def test_region_pruning_keeps_all_positive_gain_candidates():
    rng = random.Random(0)
    failure_scenes = SceneIndex()
    safe_scenes = SceneIndex()
    for _ in range(3000):
        cone, band = rng.choice(VOCABULARY.cone_names), rng.choice(["adjacent", "near"])
        risk = 0.3 if cone in ("n", "nne", "ne") else 0.01
        scene = make_example(False, make_object(rng.choice(["car", "hole"]), cone, band)).relations
        (failure_scenes if rng.random() < risk else safe_scenes).add_scene(scene)
    refinement = SpatialRefinement(NO_RULES.language, failure_scenes, safe_scenes)
    pruned = refinement.find_candidates(2000, failure_cost=12)
    unpruned = refinement.find_candidates(2000, failure_cost=1e9)
    assert len(pruned) < len(unpruned)
    expected = {candidate for candidate in unpruned if candidate.has_positive_gain(12)}
    assert expected
    assert {candidate for candidate in pruned if candidate.has_positive_gain(12)} == expected
