"""The batch evaluator agrees with the shield, which uses the Datalog evaluator."""

import numpy as np
import pytest
from helpers.rule_samples import VOCABULARY, make_rules
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.rules import batch_evaluator
from ruleshield.rules.scene_index import SceneIndex
from ruleshield.rules.shield import Shield
from ruleshield.scene.relations import Relations

DEFINITIONS = r"""
alone(O) :- object(O, _), \+ (object(P, _), P \== O).
pair(A, B, hole) :- direction(A, D), direction(B, D).
pair(A, A, car) :- object(A, car).
pair(A, B, K) :- object(A, K), moving(B).
weight(car, 2). weight(hole, 2.0). weight(hole, 1).
heavy(O, W) :- object(O, K), weight(K, W).
"""
BODIES = [
    "object(O, car), object(P, hole), beyond(P, O)",
    "beyond(O, P), beyond(P, Q), sector(Q, w, n)",
    r"\+ object(_, car)",
    r"object(O, car), \+ alone(O), at_least(speed, brisk)",
    r"pair(A, B, K), A \== B, K \== hole",
    "pair(A, A, car), pair(B, A, hole), moving(B)",
    "pair(A, B, car), object(B, hole)",
    "heavy(O, W), heavy(P, W), object(O, car), object(P, hole)",
    "heavy(O, V), heavy(P, W), V < W",
    "(object(O, car) ; own(speed, fast)), moving(O), (own(speed, slow) ; beyond(O, _))",
    r"object(O, hole), \+ (beyond(P, O), \+ moving(P))",
    "moving(O), P = O, within(P, adjacent), own(speed, L), L == slow",
]
attributes_strategy = st.tuples(
    st.sampled_from(["car", "hole"]),
    st.sampled_from(["n", "e", ""]),
    st.sampled_from([*VOCABULARY.sorts["band"], ""]),
    st.sampled_from(["still", "passing"]),
).map(lambda attributes: (*attributes, *attributes[1:3]))  # the closest approach is now
scene_strategy = st.builds(
    Relations,
    st.tuples(st.sampled_from(VOCABULARY.sorts["level"])),
    st.lists(attributes_strategy, max_size=4).map(tuple),
)


def find_matching_scenes(rules, scenes):
    index = SceneIndex()
    for scene in scenes:
        index.add_scene(scene)
    evaluator = batch_evaluator.get_batch_evaluator(rules.language)
    return evaluator.find_matching_scenes(rules.rules[0].clause.body, index, np.arange(len(scenes)))


@pytest.mark.slow
@pytest.mark.parametrize("body", BODIES)
@given(scenes=st.lists(scene_strategy, max_size=12))
def test_batch_evaluator_matches_shield(body, scenes):
    rules = make_rules(f"{DEFINITIONS}unsafe(up) :- {body}.")
    shield = Shield(rules)
    expected = [index for index, scene in enumerate(scenes) if shield.compute_forbidden_mask(scene)]
    assert find_matching_scenes(rules, scenes) == expected


def test_batch_evaluator_splits_batch_at_row_limit(monkeypatch):
    monkeypatch.setattr(batch_evaluator, "MAX_ROWS", 20)
    rules = make_rules(r"unsafe(up) :- object(O, car), object(P, car), O \== P.")
    car = ("car", "n", "near", "still", "n", "near")
    scenes = [Relations(("slow",), (car,) * car_count) for car_count in (4, 1, 3, 0, 4)]
    assert find_matching_scenes(rules, scenes) == [0, 2, 4]
    with pytest.raises(RuleshieldError, match="partial proofs"):
        find_matching_scenes(rules, [Relations(("slow",), (car,) * 5)])
