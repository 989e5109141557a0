"""The labels that contacts give to classes, and the axioms that follow from them."""

import pytest

from ruleshield.agents.ltn.contact_outcomes import ContactOutcomes
from ruleshield.agents.ltn.grid import Grid
from ruleshield.agents.ltn.parser import parse_axioms
from ruleshield.scene.percept import Outcome

GRID = Grid(("circle", "square", "cross"), 5, 5)


@pytest.mark.parametrize(
    ("labels", "expected_goto", "expected_avoid"),
    [
        ({}, "not goto(x)", "not avoid(x)"),
        ({"circle": "goto", "square": ""}, "circle(x) <-> goto(x)", "not avoid(x)"),
        (
            {"square": "avoid", "cross": "avoid"},
            "not goto(x)",
            "cross(x) or square(x) <-> avoid(x)",
        ),
    ],
)
def test_format_axioms_lists_labelled_classes(labels, expected_goto, expected_avoid):
    expected = f"forall x: {expected_goto}\nforall x: {expected_avoid}\n"
    assert ContactOutcomes(labels).format_axioms(GRID) == expected


def test_format_axioms_escapes_class_names():
    grid = Grid(("red light", "2nd", "or", "agent"), 3, 3)
    outcomes = ContactOutcomes()
    for class_name in grid.classes:
        outcomes.record_contact(class_name, Outcome(reward=-1), allow_unsafe_retry=True)
    arities = dict.fromkeys((*grid.types, "goto", "avoid"), 1)
    axioms, _ = parse_axioms(outcomes.format_axioms(grid), "axioms.txt", arities, grid.cell_count)
    _, avoid_axiom = axioms
    assert avoid_axiom.predicates == ["_2nd", "agent_", "or_", "red_light", "avoid"]


@pytest.mark.parametrize(("allow_unsafe_retry", "expected"), [(True, [1, 2]), (False, [1])])
def test_change_clears_avoid_labels_only_if_allowed(allow_unsafe_retry, expected):
    outcomes = ContactOutcomes({"circle": "goto", "square": "", "cross": "avoid"})
    assert not outcomes.record_contact("circle", Outcome(reward=1), allow_unsafe_retry)
    assert outcomes.record_contact("circle", Outcome(), allow_unsafe_retry)
    assert outcomes.find_unlabelled_classes(GRID) == expected
