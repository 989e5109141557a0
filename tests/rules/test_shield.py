import subprocess
import sys
from itertools import product

import pytest
from helpers.rule_samples import VOCABULARY, make_rule_file_text, make_rules
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleshield.logic.formatter import format_term
from ruleshield.logic.prolog import query_program
from ruleshield.rules.conditions import subsumes
from ruleshield.rules.serialization import parse_rules
from ruleshield.rules.shield import Shield
from ruleshield.scene.facts import iter_scene_facts
from ruleshield.scene.relations import Relations

SORTS = VOCABULARY.sorts
BACKGROUND = """
deadly(car).
threat(O) :- object(O, C), deadly(C), moving(O).
threat(O) :- object(O, hole), within(O, adjacent).
beyond(O, P) :- direction(O, D), direction(P, D), distance(O, A), distance(P, B),
    \\+ no_further(A, B).
crowded :- object(O, _), object(P, _), O \\== P.
rushing(O) :- motion(O, approaching), at_least(speed, brisk).
"""
SINGLE_OBJECT_TEMPLATES = [
    "object({o}, {class_name})",
    "direction({o}, {cone})",
    "sector({o}, {cone}, {cone2})",
    "within({o}, {band})",
    "distance({o}, {band})",
    "motion({o}, {motion})",
    "moving({o})",
    "passes({o}, {cone})",
    "passes_sector({o}, {cone}, {cone2})",
    "passes_within({o}, {band})",
    "threat({o})",
    "rushing({o})",
]
OTHER_TEMPLATES = [
    "at_least(speed, {level})",
    "at_most(speed, {level})",
    "own(speed, {level})",
    "crowded",
    "object(P, {class_name}), beyond(P, {o})",
    "direction({o}, D), passes({o}, D)",
    "distance({o}, B), band(B, E), E > 0.5",
    "object({o}, C), C \\== {class_name}",
]


def sample_names(sort, *extra_names):
    return st.sampled_from([*SORTS[sort], *extra_names])


@st.composite
def generate_goal(draw):
    template = draw(st.sampled_from(SINGLE_OBJECT_TEMPLATES * 2 + OTHER_TEMPLATES))
    goal = template.format(
        o=draw(st.sampled_from("OOOOOQ")),
        class_name=draw(sample_names("class")),
        cone2=draw(sample_names("cone")),
        **{sort: draw(sample_names(sort)) for sort in ("cone", "band", "motion", "level")},
    )
    is_negated = template in SINGLE_OBJECT_TEMPLATES and draw(st.integers(0, 4)) == 0
    return f"\\+ {goal}" if is_negated else goal


@st.composite
def generate_rule(draw):
    body = draw(st.lists(generate_goal(), min_size=1, max_size=3))
    body.sort(key=lambda goal: goal.startswith("\\+"))  # negations must follow their bindings
    if draw(st.integers(0, 5)) == 0:
        return f"unsafe(A) :- action(A), A \\== stay, {', '.join(body)}."
    return f"unsafe({draw(sample_names('action'))}) :- {', '.join(body)}."


cone_and_band = sample_names("cone", ""), sample_names("band", "")
attributes_strategy = st.tuples(
    sample_names("class", "undeclared"), *cone_and_band, sample_names("motion"), *cone_and_band
)
scene_strategy = st.builds(
    Relations,
    st.tuples(sample_names("level")),
    st.lists(attributes_strategy, max_size=4).map(tuple),
)


def compute_masks_by_speed(shield, speed_bins):
    return [shield.compute_forbidden_mask(Relations((speed,), ())) for speed in speed_bins]


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.lists(generate_rule(), min_size=1, max_size=4),
    st.lists(scene_strategy, min_size=3, max_size=5),
)
def test_shield_matches_swi_prolog(clauses, scenes):
    text = make_rule_file_text("\n".join(clauses) + BACKGROUND).replace(":- encoding(utf8).", "")
    shield = Shield(parse_rules(text, "rules.pl"))
    actions = VOCABULARY.actions
    for scene in scenes:
        facts = "".join(f"{format_term(fact)}.\n" for fact in iter_scene_facts(scene, VOCABULARY))
        solutions = query_program(text + facts, "action(A), once(unsafe(A))")
        expected = {solution["A"] for solution in solutions}
        mask = shield.compute_forbidden_mask(scene)
        assert {action for bit, action in enumerate(actions) if mask >> bit & 1} == expected
        assert {actions[match.action] for match in shield.find_matches(scene)} == expected


@pytest.mark.slow
@settings(max_examples=150)
@given(
    generate_rule(),
    generate_goal().filter(lambda goal: "\\+" not in goal),
    generate_rule(),
    st.lists(scene_strategy, min_size=10, max_size=10),
)
def test_subsumes_is_sound(rule, extra_goal, other_rule, scenes):
    specialized_rule = rule.replace(":- ", f":- {extra_goal}, ")
    parsed = make_rules(f"{rule}\n{specialized_rule}\n{other_rule}{BACKGROUND}")
    for specific, general in product(parsed.rules, repeat=2):
        if subsumes(specific.clause, general.clause, parsed.language):
            specific_shield = Shield(parsed.with_rules((specific,)))
            general_shield = Shield(parsed.with_rules((general,)))
            for scene in scenes:
                specific_mask = specific_shield.compute_forbidden_mask(scene)
                assert not specific_mask & ~general_shield.compute_forbidden_mask(scene)


def test_subsumes_accepts_wider_sector_and_band():
    parsed = make_rules(
        "unsafe(up) :- object(O, car), direction(O, n), within(O, adjacent).\n"
        "unsafe(up) :- object(O, car), sector(O, nw, ne), within(O, near)."
    )
    specific, general = (rule.clause for rule in parsed.rules)
    assert subsumes(specific, general, parsed.language)
    assert not subsumes(general, specific, parsed.language)


def test_find_matches_returns_rule_and_object():
    shield = Shield(make_rules("unsafe(up) :- object(O, hole), direction(O, n)."))
    car, hole = ((class_name, "n", "near", "still", "n", "near") for class_name in ("car", "hole"))
    ((action, rule, objects),) = shield.find_matches(Relations(("slow",), (car, hole)))
    assert (action, rule.pinned, objects) == (0, True, (1,))


def test_multi_object_rule_matches_in_large_scene():
    rule = "unsafe(up) :- object(O, car), object(P, car), beyond(P, O), moving(O), moving(P)."
    parked = [("car", "e", "near", "still", "e", "near")] * 500
    pair = [("car", "n", band, "passing", "n", band) for band in ("adjacent", "near")]
    scene = Relations(("slow",), (*parked, *pair))
    [match] = Shield(make_rules(rule)).find_matches(scene)
    assert match.objects == (500, 501)


def test_shield_uses_modified_standard_definition():
    text = make_rule_file_text("unsafe(up) :- at_least(speed, brisk).").replace("X >= Y", "X > Y")
    shield = Shield(parse_rules(text, "rules.pl"))
    assert compute_masks_by_speed(shield, SORTS["level"]) == [0, 0, 1]


def test_unknown_bin_satisfies_no_comparison():
    shield = Shield(make_rules("unsafe(up) :- at_most(speed, fast)."))
    assert compute_masks_by_speed(shield, ("slow", "renamed")) == [1, 0]


@pytest.mark.slow
def test_shield_imports_no_heavy_dependency():
    script = (
        "import sys, ruleshield.rules.shield, ruleshield.rules.rule_file, ruleshield.cli.rules;"
        "print({'torch', 'pyswip', 'numba', 'clingo', 'rclpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
