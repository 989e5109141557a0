import pytest
from helpers.rule_samples import make_rule_file_text, make_rules

from ruleshield.cli.main import main
from ruleshield.envs.crossroad import domain as crossroad
from ruleshield.envs.frozenlake import domain as frozenlake
from ruleshield.envs.mario import domain as mario
from ruleshield.errors import RuleshieldError
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.transfer import transfer_rules
from ruleshield.training.run import Run, run_training
from ruleshield.training.run_directory import OutputSettings

ENEMY_RULE = (
    "unsafe(A) :- action_is(A, running_on), object(O, C), class_is(C, enemy), direction(O, e), "
    "within(O, adjacent)"
)
HOLE_RULE = "unsafe(right) :- object(O, hole), direction(O, e), within(O, adjacent)."


def transfer_clauses(clauses, source, target, **names):
    names = {name: text.split() for name, text in names.items()}
    rules, messages = transfer_rules(
        make_rules(clauses, source.VOCABULARY), RuleLanguage(target.VOCABULARY), names
    )
    return [rule.text for rule in rules.rules], "\n".join(messages)


@pytest.mark.parametrize("names", [{"goomba": "hole"}, {"enemy": "hole"}])
def test_transfer_maps_class_or_group_to_class(names):
    rules, messages = transfer_clauses(f"{ENEMY_RULE}.", mario, frozenlake, run="right", **names)
    assert (rules, messages) == ([HOLE_RULE], "")


def test_transfer_maps_name_to_group_or_several():
    rules, _ = transfer_clauses(HOLE_RULE, frozenlake, mario, hole="enemy", right="running_on")
    assert rules == [f"{ENEMY_RULE}."]
    rules, _ = transfer_clauses(HOLE_RULE, frozenlake, mario, hole="pit goomba", right="walk run")
    assert len(rules) == 4


def test_transfer_drops_condition_only_on_request():
    clauses = f"{ENEMY_RULE}, own(footing, ground).\nunsafe(run) :- own(footing, air)."
    rules, messages = transfer_clauses(clauses, mario, frozenlake, run="right", goomba="hole")
    assert (rules, messages.count("left out")) == ([], 2)
    rules, messages = transfer_clauses(
        clauses, mario, frozenlake, run="right", goomba="hole", footing=""
    )
    assert rules == [HOLE_RULE]
    assert "none of its conditions is left" in messages


@pytest.mark.parametrize(
    ("names", "message"),
    [({"gomba": "hole"}, "goomba"), ({"goomba": "left"}, "hole"), ({"goomba": ""}, "a measure")],
)
def test_transfer_rejects_invalid_mapping(names, message):
    with pytest.raises(RuleshieldError, match=message):
        transfer_clauses(f"{ENEMY_RULE}.", mario, frozenlake, **names)


@pytest.mark.slow
def test_mapped_rules_prevent_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "write_report", lambda run: None)
    cone_by_action = {"up": "n", "down": "s", "left": "w", "right": "e"}
    clauses = (
        f"unsafe({action}) :- object(O, car), passes(O, {cone}), passes_within(O, adjacent)."
        for action, cone in cone_by_action.items()
    )
    source_path, target_path = tmp_path / "crossroad.pl", tmp_path / "frozenlake.pl"
    source_path.write_text(make_rule_file_text("\n".join(clauses), crossroad.VOCABULARY))
    options = ["--domain", "frozenlake", "--out", str(target_path)]
    main(["rules", "map", str(source_path), "car=hole", *options])

    def count_failures(run_name, rules_path):
        output = OutputSettings(str(tmp_path / run_name), rules=rules_path)
        run = run_training(output, {"domain": "frozenlake", "steps": 600})
        return run.summary()["total_failures"]

    assert count_failures("mapped", str(target_path)) == 0
    assert count_failures("baseline", "") > 0
