"""The ILP learner and its components, with SWI-Prolog as the oracle."""

from itertools import combinations, compress, permutations, product
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.ilp import binding_tables, coverage, learner
from ruleshield.ilp.background import Background
from ruleshield.ilp.bias import Bias, Predicate
from ruleshield.ilp.budget import SearchBudget
from ruleshield.ilp.learner import Learner
from ruleshield.ilp.modes import ModeDeclarations
from ruleshield.ilp.set_cover import CoverCandidate, SetCoverSolver
from ruleshield.logic.bitset import unpack_bits
from ruleshield.logic.formatter import format_clause, format_term
from ruleshield.logic.prolog import query_program
from ruleshield.logic.row_index import RowIndex
from ruleshield.logic.terms import Clause, Struct, format_indicator

ROAD_BIAS = Bias(
    Predicate("unsafe", ("scene",)),
    (
        Predicate("sees", ("scene", "object")),
        Predicate("beyond", ("object", "object")),
        *(Predicate(kind, ("object",)) for kind in ("car", "hole", "coin", "fast")),
    ),
    max_vars=4,
    max_body=5,
)
HOLE_BEYOND_CAR = "unsafe(S) :- sees(S, C), car(C), beyond(H, C), hole(H)."
TWO_RULES = f"{HOLE_BEYOND_CAR} unsafe(S) :- sees(S, O), coin(O), fast(O)."
STALL_LIMIT = 5000  # candidates per literal; small, to keep the tests fast


def format_background(facts, bias):
    indicators = ", ".join(format_indicator(predicate.key) for predicate in (bias.head, *bias.body))
    lines = [f":- dynamic {indicators}.", *(format_clause(Clause(fact)) for fact in facts)]
    return "\n".join(lines) + "\n"


def prove_goals(facts, bias, program, goals):
    """Return whether SWI-Prolog proves each of ``goals`` from ``facts`` and ``program``."""
    query = f"nth0(I, [{', '.join(map(format_term, goals))}], _G), once(_G)"
    answers = query_program(format_background(facts, bias) + program, query)
    proved_indices = {answer["I"] for answer in answers}
    return [index in proved_indices for index in range(len(goals))]


def generate_road_task(program, scene_count, seed=0, noise=0.0):
    """Return facts, positives and negatives of random scenes that ``program`` labels."""
    rng = Random(seed)
    facts = []
    goals = [Struct("unsafe", (f"s{seed}_{index}",)) for index in range(scene_count)]
    for goal in goals:
        objects = [f"{goal.args[0]}_{index}" for index in range(rng.randint(1, 4))]
        facts += [Struct("sees", (*goal.args, obj)) for obj in objects]
        facts += [Struct(rng.choice(["car", "hole", "coin"]), (obj,)) for obj in objects]
        facts += [Struct("fast", (obj,)) for obj in objects if rng.random() < 0.3]
        facts += [Struct("beyond", pair) for pair in permutations(objects, 2) if rng.random() < 0.3]
    labels = [
        label != (rng.random() < noise) for label in prove_goals(facts, ROAD_BIAS, program, goals)
    ]
    positives = [goal for goal, label in zip(goals, labels, strict=True) if label]
    return facts, positives, [goal for goal, label in zip(goals, labels, strict=True) if not label]


def create_learner(task, **options):
    facts, positives, negatives = task
    task_learner = Learner(ROAD_BIAS, Background(facts), **options)
    task_learner.add(positives, negatives)
    return task_learner


def compute_confusion_matrix(result, task, bias=ROAD_BIAS):
    """Return (tp, fn, tn, fp) of the learned program on ``task``, according to SWI-Prolog."""
    facts, positives, negatives = task
    program = "\n".join(map(format_clause, result.clauses))
    true_positives, false_positives = (
        sum(prove_goals(facts, bias, program, goals)) for goals in (positives, negatives)
    )
    return (
        true_positives,
        len(positives) - true_positives,
        len(negatives) - false_positives,
        false_positives,
    )


@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.slow
def test_learner_generalizes_multi_object_rules(seeded):
    result = create_learner(generate_road_task(TWO_RULES, 200), seeded=seeded).learn(
        max_stalled_candidates=STALL_LIMIT
    )
    _, false_negatives, _, false_positives = compute_confusion_matrix(
        result, generate_road_task(TWO_RULES, 300, seed=1)
    )
    assert (result.size, false_negatives, false_positives, result.budget_exhausted) == (
        9,
        0,
        0,
        False,
    )


@pytest.mark.slow
def test_noisy_learner_ignores_label_noise():
    task = generate_road_task(TWO_RULES, 600, noise=0.05)
    result = create_learner(task, noisy=True).learn(max_stalled_candidates=STALL_LIMIT)
    assert result[1:5] == compute_confusion_matrix(result, task)
    assert result.false_positives and result.false_negatives
    assert compute_confusion_matrix(result, generate_road_task(TWO_RULES, 300, seed=1))[1::2] == (
        0,
        0,
    )


@pytest.mark.slow
def test_sample_grows_until_program_is_consistent(monkeypatch):
    monkeypatch.setattr(learner, "MIN_DRAW_SIZE", 2)
    task = generate_road_task(TWO_RULES, 400)
    result = create_learner(task).learn(max_stalled_candidates=STALL_LIMIT)
    assert (result.size, *compute_confusion_matrix(result, task)[1::2]) == (9, 0, 0)


def test_learner_resumes_after_new_examples():
    facts, positives, negatives = generate_road_task(HOLE_BEYOND_CAR, 200)
    background = Background(facts)
    incremental_learner = Learner(ROAD_BIAS, background)
    incremental_learner.add(positives, negatives)
    initial_result = incremental_learner.learn(max_stalled_candidates=STALL_LIMIT)
    facts, positives, negatives = generate_road_task(TWO_RULES, 200, seed=2)
    scenes_with_coins = {fact.args[0].rpartition("_")[0] for fact in facts if fact.name == "coin"}
    background.add(facts)
    incremental_learner.add(
        [goal for goal in positives if goal.args[0] not in scenes_with_coins], negatives
    )
    rescored_result = incremental_learner.learn(candidates=0)
    assert (rescored_result.clauses, rescored_result.false_negatives) == (initial_result.clauses, 0)
    assert rescored_result.true_positives > initial_result.true_positives
    incremental_learner.add([Struct("unsafe", ("odd",))])
    background.add(
        [Struct("sees", ("odd", "o")), *(Struct(kind, ("o",)) for kind in ("car", "coin"))]
    )
    assert {*incremental_learner.learn(max_stalled_candidates=STALL_LIMIT).clauses} > {
        *initial_result.clauses
    }


@pytest.mark.parametrize("budget", [0, 2000, 10_000])
def test_budget_limited_result_is_valid_and_deterministic(budget):
    task = generate_road_task(TWO_RULES, 200)
    result = create_learner(task).learn(candidates=budget)
    assert result.budget_exhausted and result.candidates < budget + 3000
    assert result[1:5] == compute_confusion_matrix(result, task) and not result.false_positives
    assert create_learner(task).learn(candidates=budget) == result


def test_add_rejects_goals_of_other_predicates():
    with pytest.raises(RuleshieldError, match=r"safe\(a\) is not an example of unsafe/1"):
        Learner(ROAD_BIAS, Background()).add([Struct("safe", ("a",))])


UNTYPED_BIAS = Bias(
    Predicate("f", ("", "")),
    tuple(Predicate(name, ("",) * arity) for name, arity in (("p", 1), ("q", 2), ("r", 3))),
    max_vars=4,
    max_body=3,
)
VALUES = ["a", "B c", 1, 1.0]
PAIRS = [Struct("f", pair) for pair in product(VALUES, repeat=2)]
fact_lists = st.lists(
    st.one_of(
        st.builds(Struct, st.just(p.name), st.tuples(*[st.sampled_from(VALUES)] * len(p.types)))
        for p in UNTYPED_BIAS.body
    ),
    min_size=4,
    max_size=16,
)


@settings(max_examples=80)
@given(fact_lists, st.randoms(), st.sampled_from([1, 1000]))
@pytest.mark.slow
def test_clause_coverage_matches_prolog(facts, rng, max_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binding_tables, "MAX_SHARED_ROWS", max_rows)
        patch.setattr(coverage, "MAX_BATCH_ROWS", max_rows)
        background = Background(facts)
        values = background.symbols.encode_goals(PAIRS, 2)
        modes = ModeDeclarations(UNTYPED_BIAS, background)
        tables = binding_tables.BindingTableCache(modes, values, SearchBudget())
        body = ()
        while len(body) < 4 and (bindings := tables.find_bindings(body)):
            table, rows = bindings
            options = [
                option for option in table.refinements.values() if option.literal not in body
            ]
            if not options:
                break
            refinement = rng.choice(options)
            body = (*body, refinement.literal)
            rows &= refinement.rows
            expected = prove_goals(
                facts, UNTYPED_BIAS, format_clause(UNTYPED_BIAS.build_clause(body)), PAIRS
            )
            assert (
                coverage.compute_coverage(body, UNTYPED_BIAS, background, values).tolist()
                == expected
            )
            assert unpack_bits(table.to_example_bitset(rows, 16), 16).tolist() == expected
            assert table.reduce_to_last_rows(rows).bit_count() == sum(expected)


@settings(max_examples=25)
@given(fact_lists, st.lists(st.booleans(), min_size=16, max_size=16), st.booleans())
@pytest.mark.slow
def test_result_counts_match_prolog(facts, labels, noisy):
    positives = list(compress(PAIRS, labels))
    negatives = [goal for goal, label in zip(PAIRS, labels, strict=True) if not label]
    task_learner = Learner(UNTYPED_BIAS, Background(facts), noisy)
    task_learner.add(positives, negatives)
    result = task_learner.learn(candidates=50_000)
    assert result[1:5] == compute_confusion_matrix(
        result, (facts, positives, negatives), UNTYPED_BIAS
    )
    assert noisy or not result.false_positives


@pytest.mark.parametrize("seed", range(20))
def test_set_cover_is_optimal_on_small_pools(seed):
    rng = Random(seed)
    bitsets = [rng.getrandbits(12) & rng.getrandbits(12) for _ in range(8)]
    pool = [CoverCandidate(i, rng.randint(2, 5), members) for i, members in enumerate(bitsets)]
    solver = SetCoverSolver((1 << 12) - 1)
    subsets = (subset for size in range(9) for subset in combinations(pool, size))
    optimal_cost = min(map(solver.compute_cost, subsets))
    assert solver.compute_cost(solver.improve_program([], pool, pool)) == optimal_cost


@given(st.integers(0, 5), st.sampled_from([3, 2**31 - 1]), st.randoms())
def test_row_index_distinguishes_rows_of_any_width(width, max_value, rng):
    rows = [tuple(rng.choice([0, 1, max_value]) for _ in range(width)) for _ in range(12)]
    columns = np.array(rows, np.int64).reshape(12, width).T
    index = RowIndex(list(columns[:, :6]), 6)
    ranks = dict(zip(rows[:6], index.ranks.tolist(), strict=True))
    assert len(set(ranks.values())) == len(ranks) == index.size
    assert index.find_ranks(list(columns), 12).tolist() == [
        ranks.get(row, index.size) for row in rows
    ]
