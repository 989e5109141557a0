"""Construction of bottom clauses, and the initial bodies derived from them."""

from dataclasses import replace

from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias, Predicate
from ruleshield.ilp.bottom_clause import MAX_LITERALS, BottomClause
from ruleshield.logic.parser import parse_clauses

FACTS = "parent(ann, bob). parent(bob, dan). parent(zoe, ann). parent(eve, sam). tall(bob)."
BIAS = Bias(
    head=Predicate("grandparent", ("", "")),
    body=(Predicate("parent", ("", "")), Predicate("tall", ("",))),
)
PARENT, TALL = range(2)  # indices into BIAS.body


def build_bottom_clause(bias, facts=FACTS, example=("ann", "dan")):
    background = Background(statement.clause.head for statement in parse_clauses(facts, "facts"))
    return BottomClause(bias, background, background.symbols.encode(example).tolist())


def test_bottom_clause_contains_exactly_the_connected_facts():
    ann, dan, bob, zoe = range(4)
    bottom_clause = build_bottom_clause(BIAS)
    parent_literals = {(PARENT, (ann, bob)), (PARENT, (bob, dan)), (PARENT, (zoe, ann))}
    assert set(bottom_clause.body) == {*parent_literals, (TALL, (bob,))}
    assert bottom_clause.get_initial_bodies() == [((PARENT, (ann, bob)),)]


def test_bottom_clause_respects_directions():
    ann, dan, bob = range(3)
    predicates = BIAS.head, *BIAS.body
    head, *body = (predicate._replace(inputs=frozenset({0})) for predicate in predicates)
    bottom_clause = build_bottom_clause(Bias(head, tuple(body), directed=True))
    assert bottom_clause.body == ((PARENT, (ann, bob)), (PARENT, (bob, dan)), (TALL, (bob,)))


def test_bottom_clause_respects_size_limits():
    facts = " ".join(f"parent({a}, {b})." for a in range(60) for b in range(a + 1, 60, 3))
    bottom_clause = build_bottom_clause(replace(BIAS, max_vars=5, max_body=3), facts, ("0", "59"))
    initial_bodies = bottom_clause.get_initial_bodies()
    assert len(bottom_clause.body) == MAX_LITERALS
    assert {len(body) for body in initial_bodies} == {1, 2}
    assert all(len(BIAS.get_variable_types(body)) <= 5 for body in initial_bodies)
