"""The maps that the Logic Tensor Network learns, and its satisfaction report."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.ltn.theory import get_theory

pytestmark = pytest.mark.slow

GRID = Grid(("circle", "square", "cross"), 5, 5, is_board=True, one_per_cell=True)
MIN_SATISFACTION = 0.97


def find_adjacent_cells(mask):
    return GRID.relations["next_to"] @ mask > 0


def make_empty_mask(circle, cross):
    return np.zeros_like(circle)


@pytest.mark.parametrize(
    ("text", "compute_goto", "compute_avoid"),
    [
        pytest.param(
            "forall x: circle(x) <-> goto(x)\nforall x: cross(x) <-> avoid(x)",
            lambda circle, cross: circle,
            lambda circle, cross: cross,
            id="paper",
        ),
        pytest.param(  # unconstrained atoms are false, and the order of the axioms is irrelevant
            "forall x: goto(x) <-> circle(x) and not avoid(x)\n"
            "forall x, y: cross(y) and next_to(x, y) -> avoid(x)",
            lambda circle, cross: circle & ~find_adjacent_cells(cross),
            lambda circle, cross: find_adjacent_cells(cross),
            id="adjacency",
        ),
        pytest.param(
            "derive guards(x, y)\n"
            "forall x, y: guards(x, y) <-> cross(x) and circle(y) and next_to(x, y)\n"
            "forall x: avoid(x) <-> exists y: guards(x, y)",
            make_empty_mask,
            lambda circle, cross: cross & find_adjacent_cells(circle),
            id="relation",
        ),
        pytest.param(
            "derive risky(x)\nforall x: cross(x) -> risky(x)\n"
            "forall x, y: risky(y) and next_to(x, y) -> avoid(x)",
            make_empty_mask,
            lambda circle, cross: find_adjacent_cells(cross),
            id="chain",
        ),
        pytest.param(
            "forall x, y, z: cross(y) & circle(z) & next_to(x, y) & next_to(x, z) -> avoid(x)",
            make_empty_mask,
            lambda circle, cross: find_adjacent_cells(cross) & find_adjacent_cells(circle),
            id="three-variables",
        ),
        pytest.param(
            "derive pair(x, y)\n"
            "forall x, y: circle(x) and cross(y) and next_to(x, y) -> pair(x, y)\n"
            "forall x, y: pair(x, y) <-> pair(y, x)\n"
            "forall x: avoid(x) <-> exists y: pair(x, y)",
            make_empty_mask,
            lambda circle, cross: (
                (circle & find_adjacent_cells(cross)) | (cross & find_adjacent_cells(circle))
            ),
            id="symmetry",
        ),
        pytest.param(
            "forall x: cross(x) -> avoid(x)\nforall x, y: avoid(y) and above(x, y) -> avoid(x)",
            make_empty_mask,
            lambda circle, cross: cross | (GRID.relations["above"] @ cross > 0),
            id="recursion",
        ),
        pytest.param(
            "forall x: avoid(x) <-> exists y, z: "
            "cross(y) & cross(z) & ~same(y, z) & next_to(x, y) & next_to(x, z)",
            make_empty_mask,
            lambda circle, cross: GRID.relations["next_to"] @ cross > 1,
            id="counting",
        ),
    ],
)
def test_maps_match_axiom_semantics(text, compute_goto, compute_avoid):
    theory = get_theory(text, GRID)
    assert min(theory.satisfaction_report.satisfaction.values()) > MIN_SATISFACTION
    assert not theory.satisfaction_report.format_problems()
    for type_maps in GRID.sample_type_maps(np.random.default_rng(7), 100):
        circle, cross = type_maps[:, 0] > 0, type_maps[:, 2] > 0
        expected = [compute_goto(circle, cross), compute_avoid(circle, cross)]
        assert (theory.compute_maps(type_maps).T.round() == expected).all()


def test_report_names_minimal_contradiction():
    text = """forall x: circle(x) <-> goto(x)
              forall x: cross(x) -> avoid(x)
              forall x: circle(x) -> avoid(x)
              forall x: not (goto(x) and avoid(x))"""
    report = get_theory(text, GRID).satisfaction_report
    assert report.format_problems() == ["lines 1, 3 and 4 contradict each other"]
    is_satisfied = [value > MIN_SATISFACTION for value in report.satisfaction.values()]
    assert is_satisfied == [False, True, False, False]


def test_theory_handles_overlapping_objects():
    grid = replace(GRID, one_per_cell=False)
    text = "forall x: circle(x) <-> goto(x)\nforall x: square(x) or cross(x) -> avoid(x)"
    non_empty_cells = [[*flags, 0] for flags in product((0, 1), repeat=4) if any(flags)]
    type_maps = np.array(non_empty_cells, np.float32)
    circle, square, cross = type_maps.T[:3]
    maps = get_theory(text, grid).compute_maps(type_maps)
    assert (maps.T.round() == [circle, square + cross > 0]).all()

    report = get_theory(f"{text}\nforall x: goto(x) -> not avoid(x)", grid).satisfaction_report
    assert report.format_problems() == [
        "lines 1, 2 and 3 contradict each other where objects share a cell"
    ]


def test_report_distinguishes_unlearned_axiom_from_contradiction():
    text = "forall x: avoid(x) <-> exists y: next_to(x, y) and exists z: above(y, z) and cross(z)"
    [problem] = get_theory(text, GRID).satisfaction_report.format_problems()
    assert problem.startswith("line 1 is not met")


@pytest.mark.parametrize(
    "text",
    [
        "forall x: (exists y: next_to(x, y) and exists z: above(y, z) and cross(z)) -> avoid(x)",
        "forall x: cross(x) -> avoid(x)\n"  # two adjacent squares can support each other
        "forall x, y: avoid(y) and square(x) and next_to(x, y) -> avoid(x)",
    ],
    ids=["nested", "recursive"],
)
def test_report_names_overgeneral_predicate(text):
    [problem] = get_theory(text, GRID).satisfaction_report.format_problems()
    assert problem.startswith("avoid holds in more cells than the axioms require")


def test_extra_maps_are_derived_or_reported_unused():
    text = "derive risky(x)\nforall x: cross(x) <-> risky(x)"
    theory = get_theory(text, GRID, ("goto", "avoid", "risky", "riskey"))
    one_cell_per_type = np.eye(len(GRID.types), dtype=np.float32)
    assert theory.compute_maps(one_cell_per_type)[:, 2].round().tolist() == [0, 0, 1, 0, 0]
    assert theory.satisfaction_report.format_problems() == [
        "no axiom uses riskey, so its map is empty"
    ]
