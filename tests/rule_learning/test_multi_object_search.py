"""Rules over several objects, rules that use the user's definitions, and exported experience."""

from dataclasses import replace
from random import Random

import pytest
from helpers.rule_samples import VOCABULARY, make_rules

from ruleshield.cli.main import main
from ruleshield.errors import RuleshieldError
from ruleshield.logic.prolog import query_program
from ruleshield.rule_learning.online_learner import Example, InductionSettings, OnlineRuleLearner
from ruleshield.rule_learning.task_export import export_task
from ruleshield.rules.serialization import format_rules, parse_rules
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations

TRAFFIC_VOCABULARY = replace(VOCABULARY, classes=("car", "hole", "truck"), cones=4)
HOLE_BEYOND_CAR = "unsafe(up) :- object(C, car), object(H, hole), beyond(H, C)."


def generate_examples(target_rules, example_count, seed=0):
    """Yield random scenes, labelled as failures where ``target_rules`` forbid the action."""
    rng = Random(seed)
    shield = Shield(make_rules(target_rules, TRAFFIC_VOCABULARY))
    for _ in range(example_count):
        samples = [
            [rng.choice(TRAFFIC_VOCABULARY.sorts[sort]) for sort in ("class", "cone", "band")]
            for _ in range(rng.randint(1, 4))
        ]
        objects = tuple((name, cone, band, "still", cone, band) for name, cone, band in samples)
        scene = Relations((rng.choice(TRAFFIC_VOCABULARY.sorts["level"]),), objects)
        yield Example(scene, 0, bool(shield.compute_forbidden_mask(scene)))


def learn_online(target_rules, definitions="", **settings):
    """Learn from 300 safe steps, and then from 1,500 steps that the rules so far allow."""
    rules = make_rules(definitions, TRAFFIC_VOCABULARY)
    learner = OnlineRuleLearner(InductionSettings(**settings))
    history = [
        example
        for example in generate_examples(definitions + target_rules, 300)
        if not example.failed
    ]
    learner.record_examples(history)
    shield = Shield(rules)
    for example in generate_examples(definitions + target_rules, 1500, seed=1):
        if not shield.compute_forbidden_mask(example.relations):
            history.append(example)
            rules = learner.learn(rules, [example])
            shield = Shield(rules) if example.failed else shield
    return rules, history


def count_errors(rules, target_rules):
    shield = Shield(rules)
    return sum(
        bool(shield.compute_forbidden_mask(example.relations)) != example.failed
        for example in generate_examples(target_rules, 1000, seed=2)
    )


@pytest.mark.slow
def test_two_object_rule_requires_multi_object_search():
    rules, history = learn_online(HOLE_BEYOND_CAR)
    assert count_errors(rules, HOLE_BEYOND_CAR) == 0
    (rule,) = rules.rules
    assert rule.failures == rule.tries == sum(example.failed for example in history)
    assert parse_rules(format_rules(rules), "rules.pl").rules[0].clause == rule.clause
    assert count_errors(learn_online(HOLE_BEYOND_CAR, relational=0)[0], HOLE_BEYOND_CAR) > 20


def test_replayed_examples_give_same_rules():
    examples = [
        example for example in generate_examples(HOLE_BEYOND_CAR, 300, seed=1) if not example.failed
    ]
    examples += generate_examples(HOLE_BEYOND_CAR, 400)
    rules = make_rules("", TRAFFIC_VOCABULARY)
    learner = OnlineRuleLearner()
    multi_object_count = 0
    for example_count, example in enumerate(examples, 1):
        previous_rules, rules = rules, learner.learn(rules, [example])
        if example.failed:
            assert (
                OnlineRuleLearner().learn(previous_rules, examples[:example_count], reset=True)
                == rules
            )
            multi_object_count += any("beyond" in rule.text for rule in rules.rules)
    assert multi_object_count


@pytest.mark.parametrize(
    ("definitions", "body"),
    [
        (
            "vehicle(O) :- object(O, car). vehicle(O) :- object(O, truck).",
            "vehicle(O), direction(O, n), within(O, contact)",
        ),
        (
            "steady :- own(speed, brisk).",
            "object(O, hole), direction(O, n), within(O, near), steady",
        ),
        (
            "opposite(A, B) :- direction(A, n), direction(B, s).",
            "object(O, car), opposite(O, P), object(P, truck)",
        ),
        ("alone(O) :- object(O, _), \\+ (object(P, _), P \\== O).", "alone(O), object(O, car)"),
    ],
    ids=["kind", "own-state", "pair", "absence"],
)
@pytest.mark.slow
def test_learned_rules_use_custom_definitions(definitions, body):
    target_rules = f"\nunsafe(up) :- {body}."
    rules, _ = learn_online(target_rules, definitions)
    name = rules.language.definitions[0].head.name
    assert rules.rules and all(name in rule.text for rule in rules.rules)
    assert count_errors(rules, definitions + target_rules) <= 10


def test_learner_ignores_definition_that_raises():
    invalid_definitions = "size(car, big). wide(O) :- object(O, K), size(K, S), S > 1.\n"
    target_rules = "unsafe(up) :- object(O, car), direction(O, n), within(O, contact)."
    assert count_errors(learn_online(target_rules, invalid_definitions)[0], target_rules) == 0


@pytest.mark.slow
def test_random_failures_give_no_rule():
    rng = Random(0)
    rules = make_rules("", TRAFFIC_VOCABULARY)
    learner = OnlineRuleLearner()
    examples = [
        example._replace(failed=rng.random() < 0.01) for example in generate_examples("", 6000)
    ]
    learner.record_examples(examples[:3000])
    for example in examples[3000:]:
        rules = learner.learn(rules, [example])
    assert not rules.rules


@pytest.mark.slow
def test_exported_task_reproduces_target_rule(tmp_path, capsys):
    unusual_names = "'Große'(O, 'a b') :- object(O, truck).\nlength :- own(speed, fast)."
    language, examples = (
        make_rules(unusual_names, TRAFFIC_VOCABULARY).language,
        list(generate_examples(HOLE_BEYOND_CAR, 400)),
    )
    export_task(tmp_path, language, examples)
    main(["induce", str(tmp_path), "--patience", "0.05"])
    program = capsys.readouterr().out
    assert all(name in program for name in ("object_car", "object_hole", "beyond", "action_up"))
    text = (tmp_path / "bk.pl").read_text() + (tmp_path / "exs.pl").read_text() + program
    assert len(query_program(text, "pos(_G), once(_G)")) == sum(
        example.failed for example in examples
    )
    assert not query_program(text, "neg(_G), _G")
    with pytest.raises(RuleshieldError, match="already contains a task"):
        export_task(tmp_path, language, examples)
    with pytest.raises(RuleshieldError, match="no failure"):
        export_task(tmp_path / "other", language, [])


@pytest.mark.slow
def test_rules_export_writes_solvable_task(tmp_path, capsys):
    run_directory, task_directory = str(tmp_path / "run"), str(tmp_path / "task")
    main(["train", "frozenlake", "--steps", "400", "--out", run_directory])
    main(["rules", "export", run_directory, task_directory])
    assert "safe steps" in capsys.readouterr().out
    main(["induce", task_directory, "--patience", "0.05"])
    stdout, stderr = capsys.readouterr()
    assert stdout.startswith("unsafe(A, B) :- ")
    assert "fn=0" in stderr and "fp=0" in stderr
