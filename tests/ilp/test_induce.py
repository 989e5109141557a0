"""The ``ruleshield induce`` command, on tasks in Popper's format."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.cli.main import main
from ruleshield.ilp.background import SymbolTable
from ruleshield.ilp.popper.facts import read_facts
from ruleshield.logic.formatter import format_term
from ruleshield.logic.parser import parse_clauses

FAMILY_TASK = {
    "bk": """\
:- style_check(-discontiguous). % who is whose parent
parent(ann, bob). parent(bob, 'Zoë').
parent(bob,dan).
/* parent(eve, ann).
parent(eve, dan).
*/
parent(dan, child(1)).
parent(eve, 'ann').
tall(bob).
tall(dan).
""",
    "exs": """\
pos(grandparent(ann, 'Zoë')).
pos(grandparent(ann,dan)).
pos(grandparent(bob, child(1))).
pos(grandparent(eve,bob)).
neg(grandparent(ann,bob)).
neg(grandparent(eve,dan)).
neg(grandparent(bob,dan)).
""",
    "bias": "head_pred(grandparent,2).\nbody_pred(parent,2).\nbody_pred(tall,1).\nmax_vars(4).\n",
}
GRANDPARENT_PROGRAM = "grandparent(A, B) :- parent(A, C), parent(C, B).\n"
ARITHMETIC_TASK = {
    "bk": "double(X, Y) :- Y is 2 * X.\nnext(X, Y) :- Y is X + 1.\n",
    "exs": "pos(f(1,3)).\npos(f(4,9)).\npos(f(5,11)).\nneg(f(1,2)).\nneg(f(4,10)).\nneg(f(3,1)).\n",
    "bias": "head_pred(f,2). body_pred(double,2). body_pred(next,2). max_vars(4).\n",
}


@pytest.fixture
def run_induce(tmp_path, capsys):
    """Write a task, with ``overrides`` by file stem, run the command and return its output."""

    def run_command(files, *options, **overrides):
        for name, text in {**files, **overrides}.items():
            content = text if isinstance(text, bytes) else text.encode()
            (tmp_path / f"{name}.pl").write_bytes(content)
        try:
            main(["induce", str(tmp_path), "--patience", "0.02", *options])
        except SystemExit as exit_request:
            assert exit_request.code == 1
        stdout, stderr = capsys.readouterr()
        return stdout, stderr.replace(f"{tmp_path}/", "")

    return run_command


def test_induce_prints_only_the_program_to_stdout(run_induce):
    assert run_induce(FAMILY_TASK) == (GRANDPARENT_PROGRAM, "tp=4 fn=0 tn=3 fp=0 size=3\n")


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: "% café\n" + text.replace(",", " ,\t"),
    ],
    ids=["bom", "crlf", "no-newline", "spaces"],
)
def test_induce_accepts_formatting_variants(run_induce, reformat):
    assert (
        run_induce({name: reformat(text) for name, text in FAMILY_TASK.items()})[0]
        == GRANDPARENT_PROGRAM
    )


def test_induce_falls_back_to_prolog_reader(run_induce):
    assert (
        run_induce(FAMILY_TASK, bk="#!swipl\nodd(1r3, (a | b)).\n" + FAMILY_TASK["bk"])[0]
        == GRANDPARENT_PROGRAM
    )


def test_induce_accepts_quoted_predicate_names(run_induce):
    bk, bias = FAMILY_TASK["bk"].replace("parent(", "'Père'("), FAMILY_TASK["bias"]
    stdout, _ = run_induce(
        FAMILY_TASK, bk=bk, bias=bias.replace("(parent", '("Père"') + ":- clause_var(_, 3)."
    )
    assert stdout == GRANDPARENT_PROGRAM.replace(" parent", " 'Père'")


@pytest.mark.slow
def test_ground_task_imports_neither_prolog_nor_torch(tmp_path, run_induce):
    run_induce(FAMILY_TASK)
    script = f"""import sys; from ruleshield.cli.main import main; main(["induce", r"{tmp_path}"])
assert not {{"pyswip", "torch", "numba", "scipy"}} & set(sys.modules)"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert process.stdout == GRANDPARENT_PROGRAM


def test_background_rules_work_with_or_without_directions(run_induce):
    program = "f(A, B) :- double(A, C), next(C, B).\n"
    stdout, stderr = run_induce(ARITHMETIC_TASK)
    assert stdout == program and "some calls of double/2 were left out" in stderr
    directions = "direction((f;double;next),(in,out))."
    assert run_induce(ARITHMETIC_TASK, bias=ARITHMETIC_TASK["bias"] + directions) == (
        program,
        "tp=3 fn=0 tn=3 fp=0 size=3\n",
    )


@pytest.mark.slow
def test_induce_supports_lists_builtins_and_example_rules(run_induce):
    task = {
        "bk": "head([H|_], H).\ntail([_|T], T).\nloop(X, Y) :- loop(X, Y).\n",
        "exs": "pos(f([A,B,0],C)) :- member(A-B, [1-5,7-2]), succ(B, C).\nneg(f([1,5,0],2)).\n"
        "neg(f([1,5,0],5)).",
        "bias": "head_pred(f,2). body_pred((head;tail;succ;loop),2). max_vars(4)."
        "direction((f;head;tail;succ;loop),(in,out)).",
    }
    stdout, stderr = run_induce(task)
    assert stdout == "f(A, B) :- tail(A, C), head(C, D), succ(D, B).\n"
    assert "loop/2 were left out: it runs too long" in stderr and "tp=2 fn=0 tn=2 fp=0" in stderr


@pytest.mark.slow
def test_partial_predicate_is_used_where_defined(run_induce):
    lists = [[a, *[9] * 8, b] for a in (1, 2) for b in (3, 4, 5, 6)]
    task = {
        "bk": "head([H|_], H).\ntail([_|T], T).\neven(X) :- 0 is X mod 2.\n",
        "exs": "".join(f"{'neg' if x[-1] % 2 else 'pos'}(f({x})).\n" for x in lists),
        "bias": "head_pred(f,1). body_pred((head;tail),2). body_pred(even,1). max_vars(11)."
        "direction((f;even),(in,)). direction((head;tail),(in,out)).",
    }
    assert "fn=0 tn=4 fp=0 size=11" in run_induce(task, "--patience", "0.5")[1]


def test_library_predicate_can_be_body_or_head(run_induce):
    exs = "pos(last([1,2],2)). pos(last([1,4],4)). neg(last([1,2],1))."
    task = {"bk": "", "exs": exs, "bias": "head_pred(last,2). body_pred(max_member,2)."}
    assert run_induce(task)[0] == "last(A, B) :- max_member(B, A).\n"


def test_undefined_body_predicate_fails_in_background_rules(run_induce):
    task = {"bk": "p(a). q(X) :- r(X) ; p(X).", "exs": "pos(f(a)). neg(f(b))."}
    assert run_induce(task, bias="head_pred(f,1). body_pred((q;r),1).")[0] == "f(A) :- q(A).\n"


def test_example_rules_can_use_auxiliary_facts(run_induce):
    exs = "case(ann, dan).\npos(grandparent(A, B)) :- case(A, B).\n" + FAMILY_TASK["exs"]
    assert run_induce(FAMILY_TASK, exs=exs) == (GRANDPARENT_PROGRAM, "tp=5 fn=0 tn=3 fp=0 size=3\n")


@pytest.mark.parametrize(
    ("appended_text", "status", "message"),
    [
        (":- repeat, fail.", 1, "error: timed out while loading"),
        ("slow(_) :- sleep(1000).", 0, "note: timed out in a call of slow/1"),
        (":- format(user_output, 'hello', []), halt.", 1, "bk.pl:11: halt would end"),
    ],
)
@pytest.mark.slow
def test_background_cannot_hang_or_halt_induce(tmp_path, appended_text, status, message):
    files = {
        **FAMILY_TASK,
        "bk": FAMILY_TASK["bk"] + appended_text,
        "bias": FAMILY_TASK["bias"] + "body_pred(slow,1).",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.pl").write_text(text, encoding="utf-8")
    script = "from ruleshield.cli.main import main; main()"
    command = [sys.executable, "-c", script, "induce", str(tmp_path), "--timeout", "1.5"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (process.returncode, process.stdout) == (status, "") and message in process.stderr


def test_background_can_consult_relative_path(run_induce):
    assert (
        run_induce(FAMILY_TASK, bk=":- consult(more).\n", more=FAMILY_TASK["bk"])[0]
        == GRANDPARENT_PROGRAM
    )


TYPED_TASK = {
    "bk": "has(a,x). has(b,y). has(c,z). red(x). red(y). big(x). big(y). good(a). good(b).",
    "exs": "pos(f(a)). pos(f(b)). neg(f(c)).",
    "bias": """head_pred(f,1). body_pred(has,2). body_pred(good,1).
        colour(red; big). body_pred(P,1) :- colour(P). type(P,(part,)) :- colour(P).
        type(f,(item,)). type(good,(item,)). type(has,(item,part)).""",
}


@pytest.mark.parametrize(
    ("constraint", "body"),
    [
        ("", "good(A)"),
        (":- body_literal(_,good,_,_). :- body_literal(_,big,_,_).", "has(A, B), red(B)"),
        ("bad_body(P,Vs) :- vars(1,Vs), P = (good;red).", "has(A, B), big(B)"),
        (":- clause(C), #count{V : var_type(C,V,part)} != 1.", "good(A), has(A, _)"),
        (":- not body_size(_,2). :- body_literal(_,(red;big),_,_).", "good(A), has(A, _)"),
    ],
)
def test_bias_constraints_are_enforced(run_induce, constraint, body):
    stdout, stderr = run_induce(TYPED_TASK, bias=TYPED_TASK["bias"] + constraint)
    assert "fn=0 tn=1 fp=0" in stderr
    assert stdout == f"f(A) :- {body}.\n" or (
        "var_type" in constraint and stdout.count("has(") == 1
    )


def test_non_datalog_allows_unused_head_variables(run_induce):
    task = {"bk": "p(a). q(1). q(2).", "exs": "pos(f(a,1)). neg(f(b,2))."}
    bias = "head_pred(f,2). body_pred((p;q),1)."
    assert run_induce(task, bias=bias)[0] == "f(A, B) :- p(A), q(B).\n"
    assert run_induce(task, bias=bias + "non_datalog.")[0] == "f(A, _) :- p(A).\n"


def test_induce_reports_partial_solution_and_timeout(run_induce):
    stdout, stderr = run_induce(
        FAMILY_TASK, bias=FAMILY_TASK["bias"] + "max_body(1). body_pred(short,1)."
    )
    assert not stdout and "found no program" in stderr and "does not define short/1" in stderr
    assert "timed out" in run_induce(FAMILY_TASK, "--timeout", "1e-9")[1]


def test_contradictions_are_reported_unless_noisy(run_induce):
    exs = FAMILY_TASK["exs"] * 2 + "neg(grandparent(ann, 'Zoë'))."
    assert (
        "both positive and negative: grandparent(ann, 'Zoë')" in run_induce(FAMILY_TASK, exs=exs)[1]
    )
    assert run_induce(FAMILY_TASK, "--noisy", exs=exs) == (
        GRANDPARENT_PROGRAM,
        "tp=8 fn=0 tn=6 fp=1 size=3\n",
    )


@pytest.mark.parametrize(
    ("name", "appended_text", "message"),
    [
        ("bk", "tall(eve.\n", r"bk.pl:11: Syntax error"),
        ("bk", "a :- b.\n\ntall(eve.\n", r"bk.pl:13: Syntax error"),
        ("bk", "tall(" * 100_000, r"bk.pl:11: .* limit of 128"),
        ("bk", "grandparent(a, b).", r"bk.pl defines grandparent/2"),
        ("bk", "grandparent(a, X) :- tall(X).", r"bk.pl defines grandparent/2"),
        ("exs", "pos(grandparent(a,b))\n", r"exs.pl:8: Syntax error"),
        ("exs", "poss(grandparent(a,b)).", r"exs.pl:8: expected pos\(Goal\) or neg\(Goal\)"),
        ("exs", "pos(grandparent(Ann,b)).", r"exs.pl:8: .* variable"),
        ("exs", "pos(grandparent(a)).", r"examples of grandparent/1, but .* grandparent/2"),
        ("bias", "body_pred(a,1)\nbody_pred(b,1).", r"bias.pl:6: syntax error"),
        ("bias", "body_pred(père,1).", r"bias.pl:5: .* double quotes"),
        ("bias", "body_pred(P,1).", r"bias.pl:5: unsafe variables"),
        ("bias", "enable_recursion.", r"recursion is not supported"),
        ("bias", "enable_pi.", r"predicate invention is not supported"),
        ("bias", "head_pred(g,1).", r"one head_pred"),
        ("bias", "type(grandparent,(a,a)).", r"parent/2 has no type"),
        ("bias", "max_body(1000).", r"max_body must be a number from 1 to 50"),
        ("bias", "n(1..1000). m(X,Y,Z) :- n(X), n(Y), n(Z).", r"limit of 100,000 rules"),
        ("bias", "n(" * 100_000, r"bias.pl:5: .*limit"),
    ],
    ids=range(19),
)
def test_invalid_task_reports_error(run_induce, name, appended_text, message):
    stdout, stderr = run_induce(FAMILY_TASK, **{name: FAMILY_TASK[name] + appended_text})
    assert not stdout and re.match(f"error: .*{message}", stderr)


def test_unusable_task_files_report_error(run_induce):
    assert "cannot read bias.pl" in run_induce({})[1]
    assert "no positive example" in run_induce(FAMILY_TASK, exs="neg(grandparent(a,b)).")[1]
    assert "built into Prolog" in run_induce(FAMILY_TASK, bias="head_pred(length,2).")[1]
    assert "not UTF-8" in run_induce(FAMILY_TASK, bk=FAMILY_TASK["bk"].encode("cp1252"))[1]


number_texts = st.from_regex(r"-?[0-9]{1,9}(\.[0-9]{1,9})?", fullmatch=True)
argument_texts = number_texts | st.sampled_from(
    ["a", "'a'", "b_1", "f(a)", "'x).y'", "[a]", "mod", "')'"]
)
fact_texts = st.builds(
    lambda name, args, end: f"{name}({','.join(args)}).{end}",
    st.sampled_from(["p", "q", "'p'"]),
    st.lists(argument_texts, min_size=1, max_size=3),
    st.sampled_from(["\n", " ", "% p(z).\n", " /*\np(z).\n*/"]),
)


@given(st.lists(fact_texts, max_size=8))
@pytest.mark.slow
def test_read_facts_matches_parser(lines):
    symbols = SymbolTable()
    text = "".join(lines)
    expected = {}
    for statement in parse_clauses(text, "bk.pl"):
        head = statement.clause.head
        expected.setdefault(head.key, []).append(list(map(format_term, head.args)))
    facts = read_facts(text, "bk.pl", symbols)
    assert {key: list(map(symbols.decode, rows.T)) for key, rows in facts.items()} == expected


def write_wide_task(task_directory, format_value):
    """Write an untyped task with a 7-ary predicate, and return the command-line arguments.

    An example is positive if the second argument of its row has the value 0.
    """
    rows = [[f"e{i}", *(format_value(j, i * j % 11) for j in range(1, 7))] for i in range(60)]
    facts = "".join(f"row({','.join(row)}).\n" for row in rows) + f"hot({format_value(1, 0)}).\n"
    (task_directory / "bk.pl").write_text(facts)
    labelled = (f"{'neg' if i % 11 else 'pos'}(f(e{i})).\n" for i in range(60))
    (task_directory / "exs.pl").write_text("".join(labelled))
    bias = "head_pred(f,1). body_pred(row,7). body_pred(hot,1). max_vars(9)."
    (task_directory / "bias.pl").write_text(bias)
    return ["induce", str(task_directory), "--patience", "0.05"]


@pytest.mark.slow
def test_wide_predicate_needs_types_only_if_columns_overlap(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ruleshield.ilp.modes.MAX_INDEX_BYTES", 100_000)
    main(write_wide_task(tmp_path, lambda column, value: f"c{column}_{value}"))
    assert capsys.readouterr().out == "f(A) :- row(A, B, _, _, _, _, _), hot(B).\n"
    with pytest.raises(SystemExit):
        main(write_wide_task(tmp_path, lambda column, value: str(value)))
    assert "ways to call row/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    "clauses",
    [
        "",
        "short(ann, bob).",
        ":- dynamic short/1. old(X) :- parent(X, _).",
        ":- discontiguous short/1. old(X) :- parent(X, _).",
        ":- dynamic height/2. short(X) :- height(X, _).",
    ],
)
def test_body_predicate_without_facts_is_named(run_induce, clauses):
    bias = FAMILY_TASK["bias"] + "body_pred(short,1)."
    _, stderr = run_induce(FAMILY_TASK, bk=FAMILY_TASK["bk"] + clauses, bias=bias)
    assert re.search("short/1.*no facts", stderr)
    assert "tall/1" not in stderr


def test_every_body_predicate_without_facts_is_named(run_induce):
    names = [f"missing{index}" for index in range(12)]
    bias = FAMILY_TASK["bias"] + "".join(f"body_pred({name},1)." for name in names)
    _, stderr = run_induce(FAMILY_TASK, bias=bias)
    assert all(f"{name}/1" in stderr for name in names)
