import re
import subprocess
from dataclasses import replace

import pytest
from helpers.rule_samples import VOCABULARY, make_rule_file_text, make_rules
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.cli.main import main
from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.terms import Clause, Struct, Var
from ruleshield.rules.language import RuleLanguage
from ruleshield.rules.rewriter import rewrite_learned_rules
from ruleshield.rules.rule_file import RuleFile, read_rules
from ruleshield.rules.rule_set import Rule, RuleSet
from ruleshield.rules.serialization import format_rules, parse_rules

USER_RULE = "unsafe(stay)  :-\n    object(_, car).  % user comment"
USER_RULE_LINE = make_rule_file_text("HERE").splitlines().index("HERE") + 1


def make_learned_rule(class_name="hole", action="up", failures=14):
    clause = Clause(
        Struct("unsafe", (action,)),
        (Struct("object", (Var("O"), class_name)), Struct("motion", (Var("O"), "still"))),
    )
    return Rule(clause, failures, failures + 1, frozen=True)


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8"), min_size=1), st.integers(1, 99), st.integers(1, 70))
def test_rule_file_round_trips(class_name, failures, cones):
    vocabulary = replace(VOCABULARY, classes=(class_name,), cones=cones)
    rules = RuleSet(RuleLanguage(vocabulary), (make_learned_rule(class_name, failures=failures),))
    assert parse_rules(format_rules(rules), "rules.pl") == rules


@pytest.mark.slow
def test_rule_file_loads_in_swi_prolog(tmp_path):
    rules = make_rules(USER_RULE)
    language = RuleLanguage(replace(VOCABULARY, classes=("car", "hole", "Straße 1")))
    text = rewrite_learned_rules(
        make_rule_file_text(USER_RULE),
        RuleSet(language, (*rules.rules, make_learned_rule("Straße 1"))),
    )
    text = text.replace("drops them.\n", "drops them.\nclass_is(car, bad).\n", 1)
    (tmp_path / "rules.pl").write_text(text + "unsafe(down) :- moving(_).\nclass_is(hole, bad).\n")
    goal = "assertz(object(o, car)), forall(unsafe(A), writeln(A))"
    command = ["swipl", "-q", "-g", goal, "-t", "halt", "rules.pl"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("stay\n", "")


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("unsafe(up) :- object(O, car) within(O, near).", "rules.pl"),
        ("unsafe(upp) :- object(O, car).", "did you mean 'up'"),
        ("unsafe(up) :- object(O, cra).", "did you mean 'car'"),
        ("unsafe(up) :- object(O, C), C == cra.", "did you mean 'car'"),
        ("unsafe(up) :- within(O, adjacnt).", "did you mean 'adjacent'"),
        ("unsafe(up) :- sector(O, n, nne).", "unknown cone 'nne'"),
        ("unsafe(up) :- witin(O, near).", "within"),
        ("unsafe(up) :- object(o, car).", "object's variable"),
        ("unsafe(up) :- object(O, X), direction(O, X).", "both as class and as cone"),
        ("unsafe(up) :- at_least(speed, quick).", "unknown level"),
        ("unsaf(up) :- object(O, car).", "forbids nothing"),
        ("forbidden(up) :- object(_, car).", "forbids nothing"),
        ("usnafe(A) :- action(A), object(_, car).", "forbids nothing"),
        ("unsafe_up :- object(_, car).", "forbids nothing"),
        ("unsafe(up) :- distance(_, D), distance(_, E), D < E.", "not a number"),
        ("unsafe(up, O) :- object(O, car).", "forbids nothing"),
        ("loop(O) :- object(O, car), loop(O).", "recurs"),
        ("unsafe(up) :- shell('touch ran').", "shell"),
        (":- shell('touch ran').", "directives"),
        ("object(o1, car).", "object"),
        ("band(wide, far).", "band(band, number)"),
    ],
)
def test_invalid_clause_is_reported_and_not_executed(clause, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SourceError) as caught:
        make_rules(clause)
    assert message in str(caught.value)
    assert caught.value.line == USER_RULE_LINE
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_truncated_file_is_rejected():
    text = make_rule_file_text(USER_RULE).rstrip()
    for length in [*range(0, len(text), 13), len(text) - 1]:
        with pytest.raises(SourceError):
            parse_rules(text[:length], "rules.pl")


def test_newer_format_is_rejected():
    with pytest.raises(SourceError, match="newer ruleshield"):
        parse_rules(make_rule_file_text("").replace("format(1)", "format(2)"), "rules.pl")


def test_read_rules_accepts_bom_and_crlf(tmp_path):
    text = format_rules(RuleSet(RuleLanguage(VOCABULARY), (make_learned_rule(),)))
    (tmp_path / "rules.pl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_rules(tmp_path / "rules.pl") == parse_rules(text, "rules.pl")


def test_edited_learned_rule_is_pinned():
    text = format_rules(RuleSet(RuleLanguage(VOCABULARY), (make_learned_rule(),)))
    assert not parse_rules(text.replace(":- object", ":-\n  object"), "f").rules[0].pinned
    assert parse_rules(text.replace("object(O, hole)", "object(O, car)"), "f").rules[0].pinned


def test_rewrite_preserves_user_text():
    original = make_rule_file_text(USER_RULE)
    rules = parse_rules(original, "rules.pl")
    rewritten = rewrite_learned_rules(
        original, rules.with_rules((*rules.rules, make_learned_rule(), make_learned_rule("car")))
    )
    assert [rule.pinned for rule in parse_rules(rewritten, "f").rules] == [True, False, False]
    assert rewrite_learned_rules(rewritten, rules) == original


def test_rewrite_preserves_comments_of_learned_rule():
    rules = RuleSet(RuleLanguage(VOCABULARY), (make_learned_rule(action="down"),))
    text = format_rules(rules).replace("% 14 f", "% above\n% 14 f")
    text = text.replace("hole), motion(O, still).", "hole), % inside\n motion(O, still). % beside")
    updated_rules = (
        make_learned_rule(action="stay"),
        make_learned_rule(action="down", failures=15),
        make_learned_rule(),
    )
    text = rewrite_learned_rules(text, rules.with_rules(updated_rules))
    assert re.search(r"% above\n% 15 f.*\nunsafe\(down.*% inside\n.*% beside\n", text)
    assert parse_rules(text, "f").rules == updated_rules[::-1]


def test_rewrite_inserts_outside_block_comment():
    text = make_rule_file_text("/*").replace("% Vocabulary", "*/\n% Vocabulary")
    rules = RuleSet(RuleLanguage(VOCABULARY), (make_learned_rule(),))
    assert parse_rules(rewrite_learned_rules(text, rules), "f") == rules


@pytest.mark.slow
@given(st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=4))
def test_rewrite_is_independent_of_history(history):
    candidates = [
        make_learned_rule(class_name, action)
        for class_name in ("hole", "car")
        for action in VOCABULARY.actions
    ]
    text = initial_text = make_rule_file_text(USER_RULE)
    for indices in history:
        rules = RuleSet(RuleLanguage(VOCABULARY), tuple(candidates[index] for index in indices))
        text = rewrite_learned_rules(text, rules)
    assert text == rewrite_learned_rules(initial_text, rules)


@pytest.mark.parametrize(
    ("body", "is_unsatisfiable"),
    [
        ("direction(O, n), within(O, contact)", True),
        ("direction(O, n), direction(O, s)", True),
        ("object(O, car), object(O, hole)", True),
        ("direction(O, n), passes_within(O, contact)", False),
        ("direction(_, n), direction(_, s)", False),
    ],
)
def test_check_warns_of_unsatisfiable_rule(body, is_unsatisfiable, tmp_path, capsys):
    (tmp_path / "rules.pl").write_text(make_rule_file_text(f"unsafe(up) :- {body}."))
    main(["rules", "check", str(tmp_path)])
    assert ("no scene makes this rule fire" in capsys.readouterr().err) == is_unsatisfiable


def test_write_preserves_invalid_or_unpolled_edit(tmp_path):
    path = tmp_path / "rules.pl"
    rule_file = RuleFile(path)
    rules = RuleSet(RuleLanguage(VOCABULARY), (make_learned_rule(),))
    assert rule_file.write(rules)
    assert rule_file.poll() is None
    invalid_text = make_rule_file_text("unsafe(up) :- ")
    path.write_text(invalid_text)
    assert not rule_file.write(rules)
    with pytest.raises(RuleshieldError, match=r"rules\.pl:\d+"):
        rule_file.poll()
    assert rule_file.poll() is None
    assert not rule_file.write(rules)
    assert path.read_text() == invalid_text
    path.write_text(make_rule_file_text(USER_RULE))
    assert len(rule_file.poll().rules) == 1
    assert rule_file.write(rules)
    assert len(read_rules(path).rules) == 2


def test_rules_commands_new_check_show_explain(tmp_path, capsys):
    path = tmp_path / "rules.pl"
    main(["rules", "new", str(path), "--domain", "frozenlake"])
    with path.open("a") as file:
        file.write("unsafe(up) :- object(O, hole), direction(O, n), within(O, adjacent).\n")
    main(["rules", "check", str(tmp_path)])
    main(["rules", "show", str(path)])
    main(["rules", "explain", str(path), "goal:1,0", "hole:0,1"])
    output = capsys.readouterr().out
    assert "1 pinned and 0 learned" in output
    assert "'up' is forbidden when O is of class hole and O lies n" in output
    assert "right: allowed\nup: forbidden\n" in output
    assert "pinned, by o1" in output
    with pytest.raises(SystemExit):
        main(["rules", "new", str(path), "--domain", "frozenlake"])
    assert "already exists" in capsys.readouterr().err
