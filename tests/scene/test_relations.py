import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.scene.objects import Object, Scene
from ruleshield.scene.relations import RelationExtractor, compute_closest_approach
from ruleshield.scene.vocabulary import Vocabulary

VOCABULARY = Vocabulary(
    actions=("go",),
    classes=("box",),
    bands=(("contact", 0.0), ("adjacent", 1.0), ("near", 3.0)),
    field=(5.0, 5.0),
)
# Multiples of 1/8 are exact in floating point, so rotations introduce no rounding.
eighths = st.integers(-48, 48).map(lambda n: n / 8)
half_sizes = st.integers(0, 8).map(lambda n: n / 8)
objects = st.builds(
    Object, st.just("box"), eighths, eighths, half_sizes, half_sizes, eighths, eighths
)


def extract_attributes(obj, vocabulary=VOCABULARY):
    return RelationExtractor(vocabulary)(Scene((obj,))).objects


@pytest.mark.parametrize(
    ("x", "y", "cone", "band"),
    [(0, 1, "n", "adjacent"), (1, 1, "ne", "near"), (-3, 0, "w", "near"), (0, -4, "s", "")],
)
def test_cones_are_clockwise_and_band_edges_inclusive(x, y, cone, band):
    assert extract_attributes(Object("box", x, y)) == (("box", cone, band, "still", cone, band),)


@given(objects, st.sampled_from([8, 16, 64]))
def test_relations_rotate_with_scene(obj, cone_count):
    vocabulary = replace(VOCABULARY, cones=cone_count)
    cones = vocabulary.cone_names
    quarter_turn = cone_count // 4
    rotated_cones = dict(zip(cones, cones[quarter_turn:] + cones[:quarter_turn], strict=True))
    rotated_cones[""] = ""
    _, x, y, half_width, half_height, vx, vy = obj
    rotated_obj = Object("box", y, -x, half_height, half_width, vy, -vx)
    expected = [
        (class_name, rotated_cones[cone], band, motion, rotated_cones[passes], clearance)
        for class_name, cone, band, motion, passes, clearance in extract_attributes(obj, vocabulary)
    ]
    assert list(extract_attributes(rotated_obj, vocabulary)) == expected


@given(objects)
def test_closest_approach_matches_sampled_minimum(obj):
    _, x, y, half_width, half_height, vx, vy = obj
    times = np.linspace(0, 1, 2001)
    x_gaps = np.maximum(abs(x + times * vx) - half_width, 0)
    y_gaps = np.maximum(abs(y + times * vy) - half_height, 0)
    gaps = np.hypot(x_gaps, y_gaps)
    assert math.hypot(*compute_closest_approach(*obj[1:])) == pytest.approx(gaps.min(), abs=5e-3)


def test_motion_distinguishes_crossing_from_receding():
    assert extract_attributes(Object("box", -2, 1, vx=3))[0][3:] == ("approaching", "n", "adjacent")
    assert extract_attributes(Object("box", -2, 1, vx=-3))[0][3:] == ("receding", "wnw", "near")


def test_relations_use_gap_between_boxes():
    scene = Scene((Object("box", 2, 0, 0.5, 0.5), Object("box", 0.9, 0, 0.5, 0.5)), 0, 0, 0.5, 0.5)
    relations = RelationExtractor(VOCABULARY)(scene)
    cones_and_bands = [attributes[1:3] for attributes in relations.objects]
    assert cones_and_bands == [("e", "adjacent"), ("", "contact")]


def test_field_includes_partly_overlapping_object():
    assert extract_attributes(Object("box", 5.5, 0)) == ()
    assert len(extract_attributes(Object("box", 5.5, 0, half_width=0.5))) == 1


def test_ego_state_is_binned():
    state_variables = (("speed", (("slow", 0.2), ("fast", 1.0))),)
    extractor = RelationExtractor(replace(VOCABULARY, own=state_variables))
    bins = [extractor(Scene((), own=(speed,))).own[0] for speed in (0.2, 0.3, 9)]
    assert bins == ["slow", "fast", "fast"]


def test_extractor_rejects_nan_position():
    with pytest.raises(RuleshieldError, match="not a number"):
        extract_attributes(Object("box", math.nan, 0))


@pytest.mark.parametrize("cones", [1, 3, 16, 64, 360])
def test_cone_names_are_distinct(cones):
    assert len(set(replace(VOCABULARY, cones=cones).cone_names)) == cones
