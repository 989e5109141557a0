from dataclasses import replace

import pytest
from helpers.rule_samples import VOCABULARY, make_rule_file_text, make_rules
from helpers.shield_harness import FORWARD, ShieldHarness
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.errors import SourceError
from ruleshield.names import normalize_class_name, normalize_frame_id, normalize_topic_name
from ruleshield.robot.events import STOP
from ruleshield.robot.rules import (
    SHIPPED_RULES_PATH,
    check_robot_rules,
    combine_rules,
    shipped_rules,
)
from ruleshield.rules.compatibility import check_vocabulary_compatible
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rewriter import rewrite_learned_rules
from ruleshield.rules.serialization import parse_rules
from ruleshield.rules.shield import Shield
from ruleshield.rules.transfer import transfer_rules
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.relations import RelationExtractor

SPELLINGS = ("potted plant", "Potted-Plant", "POTTED_PLANT", "potted_plant", " potted  plant ")
RULE_TEMPLATES = (
    "unsafe({action}) :- object(_, '{name}').",
    "unsafe({action}) :- object(_, C), C == '{name}'.",
    "unsafe({action}) :- object(_, C), D = C, \\+ D \\== '{name}'.",
    "fragile('{name}'). unsafe({action}) :- object(_, C), fragile(C).",
    "has(O, C) :- object(O, C). unsafe({action}) :- has(_, '{name}').",
    "class_is('{name}', decor). unsafe({action}) :- object(_, C), class_is(C, decor).",
)


def get_forbidden_mask(rules, class_name):
    scene = Scene((Object(class_name, 0.0, 1.0),), own=(0.0,))
    return Shield(rules).compute_forbidden_mask(RelationExtractor(rules.language.vocabulary)(scene))


def get_allowed_command(rules, class_name):
    robot = ShieldHarness(rules, topics__detections="detections")
    robot.send_scan()
    robot.send_detections((class_name, 3 + 3j))
    return robot.get_allowed_command()


@given(st.text())
def test_normalization_is_idempotent(name):
    for normalize in (normalize_class_name, normalize_frame_id, normalize_topic_name):
        assert normalize(normalize(name)) == normalize(name)


def test_normalized_values():
    assert set(map(normalize_class_name, SPELLINGS)) == {"potted_plant"}
    assert [normalize_class_name(name) for name in ("#", " ")] == ["#", "unknown"]
    assert normalize_frame_id(" /robot//Laser/") == "robot/Laser"
    assert list(map(normalize_topic_name, ("scan/", " //scan", ""))) == ["scan", "/scan", ""]
    assert normalize_topic_name("scan", "robot") == "/robot/scan"


@pytest.mark.parametrize("template", RULE_TEMPLATES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_game_rule_matches_any_class_spelling(template, spelling):
    vocabulary = replace(VOCABULARY, classes=("car", "Potted Plant"))
    rules = make_rules(template.format(action="up", name=spelling), vocabulary)
    assert {get_forbidden_mask(rules, name) for name in SPELLINGS} == {1}
    assert get_forbidden_mask(rules, "car") == 0


def test_game_classes_declared_with_different_case_stay_distinct():
    rules = make_rules("unsafe(up) :- object(_, 'D').", replace(VOCABULARY, classes=("d", "D")))
    assert (get_forbidden_mask(rules, "D"), get_forbidden_mask(rules, "d")) == (1, 0)


@pytest.mark.parametrize("template", RULE_TEMPLATES)
@pytest.mark.parametrize("spelling", SPELLINGS[:4])
def test_robot_rule_matches_any_class_spelling(template, spelling):
    clauses = "class('potted plant'). " + template.format(action="forward", name=spelling)
    rules = parse_rules(SHIPPED_RULES_PATH.read_text() + clauses, "rules.pl")
    assert {get_allowed_command(rules, name) for name in SPELLINGS} == {STOP}
    assert get_allowed_command(rules, "chair") == FORWARD


@pytest.mark.parametrize("detected", ["person", "Person", "PERSON"])
def test_robot_class_declared_in_two_spellings_is_merged(detected):
    clauses = "class('Person'). unsafe(forward) :- object(_, 'Person')."
    rules = parse_rules(SHIPPED_RULES_PATH.read_text() + clauses, "rules.pl")
    for loaded in (
        check_robot_rules(rules, SHIPPED_RULES_PATH),
        combine_rules(shipped_rules(), rules),
    ):
        assert loaded.language.vocabulary.classes == ("obstacle", "person")
        assert get_allowed_command(loaded, detected) == STOP


def test_rewriting_preserves_class_spelling():
    clauses = "class('Wet-Floor').\nunsafe(forward) :- object(_, 'wet floor').  % sign\n"
    text = SHIPPED_RULES_PATH.read_text() + clauses
    rules = check_robot_rules(parse_rules(text, "rules.pl"), SHIPPED_RULES_PATH)
    rewritten = rewrite_learned_rules(text, rules)
    assert clauses in rewritten
    assert check_robot_rules(parse_rules(rewritten, "rules.pl"), SHIPPED_RULES_PATH) == rules


def test_rule_file_fits_and_maps_to_domain_with_other_spelling():
    domain_vocabulary = replace(VOCABULARY, classes=("Car", "Hole"))
    rules = make_rules("unsafe(up) :- object(_, car).")
    check_vocabulary_compatible(rules.language.vocabulary, domain_vocabulary, "rules.pl")
    for names, expected in (({}, "'Car'"), ({"CAR": ["hole"]}, "'Hole'")):
        transferred, _ = transfer_rules(rules, RuleLanguage(domain_vocabulary), names)
        assert expected in transferred.rules[0].text


def test_undeclared_class_is_rejected():
    with pytest.raises(SourceError, match="unknown class 'Fork Lift'"):
        parse_rules(make_rule_file_text("unsafe(up) :- object(_, 'Fork Lift')."), "rules.pl")
