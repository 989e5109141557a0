from random import Random

import pytest

from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.builtins import RESERVED_PREDICATES
from ruleshield.logic.datalog import ClauseError, FactDatabase, Program
from ruleshield.logic.parser import parse_clauses
from ruleshield.logic.prolog import PrologError, query_program
from ruleshield.logic.terms import Struct, Var

GIVEN = [("p", 1), ("q", 2)]
CONSTANTS = ["1", "1.0", "2", "-0.0", "0.0", "0", "a"]
COMPARISON_OPERATORS = ["<", "=<", ">", ">=", "=:=", "=\\=", "=", "\\=", "==", "\\=="]
QUERIES = ("t(A, B)", "s(A, B), r(B, _C)", "p(A), t(A, B)", "p(B), r(A, B), \\+ s(A, 1)")


def parse_program(text):
    return [statement.clause for statement in parse_clauses(text, "test.pl")]


def solve_query(rules, query, facts=""):
    goals = parse_program(f"query :- {query}.")[0].body
    database = FactDatabase(clause.head for clause in parse_program(facts))
    return Program(parse_program(rules), GIVEN).solve(goals, database)


def generate_goal(rng, predicates, depth=0):
    def generate_term():
        return rng.choice("XYZ" if rng.random() < 0.8 else CONSTANTS)

    sample = rng.random()
    if sample < 0.2 and depth < 2:
        first, second = (generate_goal(rng, predicates, depth + 1) for _ in range(2))
        return rng.choice([f"\\+ {first}", f"({first} ; {second})", f"\\+ ({first}, {second})"])
    if sample < 0.4:
        return f"{generate_term()} {rng.choice(COMPARISON_OPERATORS)} {generate_term()}"
    name, arity = rng.choice(predicates)
    return f"{name}({', '.join(generate_term() for _ in range(arity))})"


def generate_rules(rng):
    """Return three valid clauses for each of r/2, s/2 and t/2, by rejection sampling."""
    text, predicates = "", list(GIVEN)
    for name in "rst":
        clause_count = 0
        while clause_count < 3:
            body = ", ".join(generate_goal(rng, predicates) for _ in range(rng.randint(1, 3)))
            clause = f"{name}({rng.choice('XXY1')}, {rng.choice('XYYa')}) :- {body}.\n"
            try:
                Program(parse_program(text + clause), GIVEN)
            except ClauseError:
                continue
            text += clause
            clause_count += 1
        predicates.append((name, 2))
    return text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_solve_matches_swi_prolog(seed):
    rng = Random(seed)
    rules = generate_rules(rng)
    values = CONSTANTS[: rng.choice([6, 7])]  # with or without the non-numeric constant
    facts = "".join(f"p({rng.choice(values)}).\n" for _ in range(3))
    facts += "".join(f"q({rng.choice(values)}, {rng.choice(values)}).\n" for _ in range(6))
    for query in QUERIES:
        try:
            prolog_solutions = query_program(facts + rules, query)
        except PrologError:
            with pytest.raises(RuleshieldError, match="not a number"):
                list(solve_query(rules, query, facts))
        else:
            # Unlike a tuple, a Struct distinguishes 1 from 1.0.
            expected = [Struct("", (row["A"], row["B"])) for row in prolog_solutions]
            solutions = solve_query(rules, query, facts)
            actual = [Struct("", (row[Var("A")], row[Var("B")])) for row in solutions]
            assert actual == expected, rules


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "a(X) :- b(X). b(X) :- p(X), a(X).",
            "recursion is not supported (a/1 calls b/1 calls a/1)",
        ),
        ("near(X) :- p(X). a :- naer(_).", "did you mean 'near/1'"),
        ("a :- q(_).", "did you mean 'q/2'"),
        ("p(1).", "is given"),
        ("length(a, 1).", "built into Prolog"),
        ("a :- p(f(x)).", "not an atom, a number or a variable"),
        ("a :- p(_), !.", "outside the rule language"),
        ("a(Y) :- p(X), Y is X.", "outside the rule language"),
        ("a :- (p(_) -> p(1) ; p(2)).", "outside the rule language"),
        ("a :- X < 1, p(X).", "X can be unbound in X < 1"),
        ("a(X) :- p(_).", "X can be unbound in the head"),
        ("a(X) :- (p(X) ; p(1)).", "X can be unbound in the head"),
        ("a :- \\+ p(X), q(X, 1).", "put q(X, 1) before it"),
        ("a :- p(X), X < near.", "not a number"),
        (":- p(1).", "directive"),
    ],
)
def test_program_rejects_invalid_clause(text, expected_message):
    with pytest.raises(ClauseError) as caught:
        Program(parse_program(text), GIVEN)
    assert caught.value.clause == parse_program(text)[-1]
    assert expected_message in caught.value.problem


@pytest.mark.parametrize("order", [1, -1])
def test_program_limits_call_depth(order):
    chain = ["a0 :- p(1).", *(f"a{i + 1} :- a{i}." for i in range(2000))]
    assert list(solve_query(" ".join(chain[:60][::order]), "a59", "p(1).")) == [{}]
    with pytest.raises(ClauseError, match="limit"):
        Program(parse_program(" ".join(chain[::order])), GIVEN)


@pytest.mark.slow
def test_solve_is_lazy_and_bounded():
    facts, query = " ".join(f"p({i})." for i in range(100)), "p(A), p(B), p(C), p(D), p(E)"
    assert set(next(solve_query("", query, facts)).values()) == {0}
    with pytest.raises(RuleshieldError, match="limit"):
        list(solve_query("", f"{query}, A > 100", facts))


@pytest.mark.slow
def test_reserved_predicates_include_iso_builtins():
    goal = "current_predicate(system:N/A), functor(_G, N, A), predicate_property(system:_G, iso)"
    protected = {(solution["N"], solution["A"]) for solution in query_program("", goal)}
    assert ("length", 2) in protected
    assert protected <= RESERVED_PREDICATES


@pytest.mark.slow
def test_query_program_is_isolated_and_reports_errors():
    assert query_program("a('é 中', 1.0).", "a(X, Y)") == [{"X": "é 中", "Y": 1.0}]
    with pytest.raises(PrologError, match="Unknown procedure"):
        query_program("", "a(X, Y)")
    with pytest.raises(SourceError, match="text:2: Syntax error"):
        query_program("a.\nb(.", "a")
