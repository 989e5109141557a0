from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.errors import SourceError
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.operators import INFIX_OPERATORS, PREFIX_OPERATORS
from ruleshield.logic.parser import MAX_NESTING, parse_clauses
from ruleshield.logic.prolog import query_program
from ruleshield.logic.terms import (
    CONS,
    DIRECTIVE,
    LIST,
    Clause,
    String,
    Struct,
    Var,
    iter_variables,
)

OPERATORS = sorted({*INFIX_OPERATORS, *PREFIX_OPERATORS})
texts = st.text(st.characters(codec="utf-8"), max_size=6)
atoms = texts | st.sampled_from([*OPERATORS, "a", "car", "[]", "{}", "!", "|", "It's", "Car"])
names = atoms.filter(lambda name: name not in (LIST, CONS, "."))
constants = atoms | st.integers() | st.floats() | texts.map(String)


def build_term_strategy(leaves):
    def build_compound_strategy(subterms):
        args = st.lists(subterms, min_size=1, max_size=3).map(tuple)
        return st.builds(Struct, names | st.sampled_from([*OPERATORS, LIST]), args)

    return st.recursive(leaves | st.just(Struct(LIST, ())), build_compound_strategy, max_leaves=8)


def encode_term(term):
    """Describe ``term`` without operators, quotes or escapes, independently of the formatter."""
    if isinstance(term, str | String):
        functor, text = ("atom", term) if isinstance(term, str) else ("string", term.text)
        return f"{functor}({list(map(ord, text))})"
    if not isinstance(term, Struct):
        return "var" if isinstance(term, Var) else f"number({format_term(term)})"
    args = ", ".join(map(encode_term, term.args))
    return f"list([{args}])" if term.name == LIST else f"struct({encode_term(term.name)}, [{args}])"


PROLOG_ENCODER = """
encoded(T, var) :- var(T), !.
encoded(T, list(As)) :- is_list(T), !, maplist(encoded, T, As).
encoded(T, atom(Cs)) :- atom(T), !, atom_codes(T, Cs).
encoded(T, string(Cs)) :- string(T), !, string_codes(T, Cs).
encoded(T, number(T)) :- number(T), !.
encoded(T, struct(N, As)) :- T =.. [F | Ts], encoded(F, N), maplist(encoded, Ts, As).
"""


def is_parsed_by_prolog_as(text, term):
    quoted_text = format_term(String(text))
    goal = f"term_string(_T, {quoted_text}), encoded(_T, _E), _E == {encode_term(term)}"
    return bool(query_program(PROLOG_ENCODER, goal))


def parse_program(text):
    return [statement.clause for statement in parse_clauses(text, "test.pl")]


arguments = st.lists(
    build_term_strategy(constants | st.sampled_from([Var("X"), Var("_Y")])), max_size=3
)
plain_names = names.filter(lambda name: name not in (",", ";", "->", "*->", "\\+", ":-", "?-"))
goals = st.builds(Struct, plain_names, arguments.map(tuple))
negations = st.builds(lambda goal: Struct("\\+", (goal,)), goals)


@pytest.mark.slow
@settings(max_examples=200)
@given(goals, st.lists(goals | negations, max_size=3))
def test_format_clause_round_trips(head, body):
    clause = Clause(head, tuple(body))
    assert parse_program(format_clause(clause)) == [clause]
    assert "\n" not in format_clause(clause)


@pytest.mark.slow
@settings(max_examples=200)
@given(build_term_strategy(constants))
def test_format_term_is_readable_by_swi_prolog(term):
    assert is_parsed_by_prolog_as(f"t(({format_term(term)}))", Struct("t", (term,)))


LEXEMES = r"a f( ( ) ) [ ] , , - - + \+ = * ^ :- ; 1 2.5 0'a 0x1F 1e3 X 'a\sb' '-' dynamic mod { }"


@pytest.mark.slow
@settings(max_examples=150)
@given(st.integers())
def test_parser_matches_swi_prolog(seed):
    rng = Random(seed)
    for _ in range(200):
        lexemes = rng.choices(LEXEMES.split(), k=rng.randint(2, 7))
        text = "t((" + "".join(lexeme + rng.choice(["", " "]) for lexeme in lexemes) + "))"
        try:
            [clause] = parse_program(text + ".")
        except SourceError:
            continue
        assert clause.body or is_parsed_by_prolog_as(text, clause.head), text


@given(st.text(alphabet="ab_X01.,()[]|'\"\\%/* \n:-+é", max_size=30))
def test_parser_returns_valid_spans_or_error_line(text):
    try:
        statements = parse_clauses(text, "test.pl")
    except SourceError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    else:
        for clause, _, start, end in statements:
            assert parse_program(text[start:end]) == [clause]


def test_statement_has_line_and_span():
    text = "% one\na. /* two\n*/ b(X) :-\n  c(X). % three"
    spans = [(line, text[start:end]) for _, line, start, end in parse_clauses(text, "test.pl")]
    assert spans == [(2, "a."), (3, "b(X) :-\n  c(X).")]


def test_directive_is_parsed_as_data():
    [clause] = parse_program(":- dynamic a/1, b/2.")
    assert clause.head == DIRECTIVE
    assert [goal.key for goal in clause.body] == [("dynamic", 1)]
    assert format_clause(clause) == ":- dynamic a/1, b/2."


def test_anonymous_variables_are_distinct():
    [clause] = parse_program("a(_, _) :- b(_).")
    assert len(set(iter_variables(clause))) == 3
    assert format_clause(clause) == "a(_, _) :- b(_)."


def test_struct_distinguishes_int_from_float():
    assert len({*parse_program("p(1). p(1.0). p(0.0). p(-0.0). p(1).")}) == 4


@pytest.mark.parametrize(
    ("text", "line", "expected_message"),
    [
        ("a.\nb(1)\n\n", 2, "full stop, but found the end of the file"),
        ("a.\nb(1 2).", 2, "expected ',' or ')'"),
        ("a('b).\nc.", 1, "not closed"),
        ("a.\n/* b.", 2, "never closed"),
        ("a :- Car(X).", 1, "lower case"),
        ("a :- 3.", 1, "not a goal"),
        ("a('C:\\docs').", 1, "backslash"),
        ("a(1e999).", 1, "range"),
        ("a(" + "1" * 5000 + ").", 1, "limit"),
        ("a(" * 100_000, 1, f"limit of {MAX_NESTING}"),
        ("a(" + "1+" * 10_000 + "1).", 1, f"limit of {MAX_NESTING}"),
        ("a :- " + "b, " * 10_000 + "c.", 1, f"limit of {MAX_NESTING}"),
    ],
    ids=range(12),
)
def test_syntax_error_has_file_line_and_cause(text, line, expected_message):
    with pytest.raises(SourceError) as caught:
        parse_program(text)
    assert str(caught.value).startswith(f"test.pl:{line}: ")
    assert expected_message in str(caught.value)


def test_term_at_max_nesting_round_trips():
    text = "f(" * (MAX_NESTING - 1) + "a" + ")" * (MAX_NESTING - 1) + "."
    assert parse_program(format_clause(parse_program(text)[0])) == parse_program(text)
