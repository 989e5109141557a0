import pytest
from helpers.rule_samples import make_rule_file_text, make_rules

from ruleshield.cli.main import main
from ruleshield.envs.crossroad.domain import VOCABULARY as CROSSROAD
from ruleshield.envs.frozenlake.domain import VOCABULARY as FROZENLAKE
from ruleshield.envs.mario.domain import VOCABULARY as MARIO
from ruleshield.errors import RuleshieldError
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.shield import Shield
from ruleshield.rules.transfer import transfer_rules
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.relations import RelationExtractor

JUMP_RULE = "unsafe(A) :- action_is(A, jumping), at_most(leap, bump)."
ENEMY_RULE_PREFIX = "unsafe(run) :- object(O, C), class_is(C, enemy)"
HOLE_RULE = "unsafe(right) :- object(O, hole)."
GOAL_RULE = "unsafe(right) :- object(O, goal)."


def transfer_clauses(clauses, source, target, pairs):
    """Transfer ``clauses`` between vocabularies, with ``pairs`` as for ``ruleshield rules map``."""
    names = {}
    for pair in pairs.split():
        name, counterparts = pair.split("=")
        names[name] = counterparts.split(",") if counterparts else []
    return transfer_rules(make_rules(clauses, source), RuleLanguage(target), names)


@pytest.mark.parametrize(
    ("clauses", "source", "target", "pairs", "reason"),
    [
        (JUMP_RULE, MARIO, MARIO, "jumping=jumping leap=", "none of its conditions"),
        ("unsafe(A) :- action(A), own(leap, fall).", MARIO, FROZENLAKE, "leap=", "none of its"),
        (JUMP_RULE, MARIO, FROZENLAKE, "jump=up", "leap"),
        (
            "unsafe(A) :- action_is(A, G), object(O, pit).",
            MARIO,
            FROZENLAKE,
            "pit=hole",
            "no group",
        ),
        (
            "unsafe(up) :- \\+ object(_, goal).",
            FROZENLAKE,
            MARIO,
            "up=jump goal=lift,block",
            "negated",
        ),
        ("unsafe(A) :- action(A), A \\== up.", FROZENLAKE, MARIO, "up=jump,run_jump", "negated"),
        (
            "unsafe(up) :- object(O, car), moving(O).",
            CROSSROAD,
            MARIO,
            "up=jump car=enemy",
            "no scene",
        ),
        (
            f"{ENEMY_RULE_PREFIX}, C \\== goomba.",
            MARIO,
            FROZENLAKE,
            "run=right goomba=hole",
            "koopa",
        ),
        (
            "unsafe(up) :- within(O, adjacent).\nno_further(near, adjacent).",
            CROSSROAD,
            FROZENLAKE,
            "",
            "own definition of no_further",
        ),
    ],
)
def test_transfer_omits_rule_whose_meaning_changes(clauses, source, target, pairs, reason):
    rules, [message] = transfer_clauses(clauses, source, target, pairs)
    assert rules.rules == ()
    assert reason in message.partition("\n")[2]


@pytest.mark.parametrize(
    ("clause", "pairs", "expected"),
    [
        ("unsafe(A) :- action_is(A, jumping).", "jump=up", ["unsafe(up)."]),
        (f"{ENEMY_RULE_PREFIX}.", "run=right enemy=hole goomba=goal", [HOLE_RULE, GOAL_RULE]),
        (f"{ENEMY_RULE_PREFIX}, C \\== goomba.", "run=right goomba=goal koopa=hole", [HOLE_RULE]),
    ],
)
def test_transfer_expands_group_to_matching_members(clause, pairs, expected):
    rules, messages = transfer_clauses(clause, MARIO, FROZENLAKE, pairs)
    assert ([rule.text for rule in rules.rules], messages) == (expected, [])


def test_transfer_preserves_cone_width():
    rule = "unsafe(run) :- object(O, goomba), direction(O, e)."
    rules, _ = transfer_clauses(rule, MARIO, CROSSROAD, "run=right goomba=car")
    twenty_degrees_off = Scene((Object("car", 2.0, 0.73, 0, 0, 0, 0),))
    relations = RelationExtractor(rules.language.vocabulary)(twenty_degrees_off)
    assert Shield(rules).compute_forbidden_mask(relations)


def test_transfer_enforces_max_rules(monkeypatch):
    monkeypatch.setattr("ruleshield.rules.transfer.MAX_RULES", 3)
    with pytest.raises(RuleshieldError, match="more than 3 rules"):
        transfer_clauses(HOLE_RULE, FROZENLAKE, MARIO, "hole=pit,goomba right=walk,run")


def test_explain_accepts_bin_names_and_numbers(tmp_path, capsys):
    path = tmp_path / "rules.pl"
    path.write_text(make_rule_file_text(JUMP_RULE, MARIO))
    ego_state = ["-0.1", "level", "ground", "up", "fall", "clear", "4"]
    main(["rules", "explain", str(path), "--own", *ego_state])
    output = capsys.readouterr().out
    assert "own(speed, backward)" in output
    assert "run_jump: forbidden" in output
    assert "run: allowed" in output
