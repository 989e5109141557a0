"""Conversion of scenes to situation graphs by background knowledge."""

import pytest

from ruleshield.agents.adc.knowledge import BackgroundKnowledge
from ruleshield.agents.adc.situation import graph_to_clause
from ruleshield.envs.nao.domain import VOCABULARY
from ruleshield.errors import RuleshieldError, SourceError
from ruleshield.logic.formatter import format_clause
from ruleshield.scene.objects import Object, Scene

TOLERANCE = 0.3  # metres


def make_scene(colour, distance=0.35, robot_x=0.0):
    return Scene((Object(colour, 0.0, distance, 0.2),), robot_x, own=(0.0,))


def load_knowledge(directory, text):
    path = directory / "custom.pl"
    path.write_text(text)
    return BackgroundKnowledge(str(path), VOCABULARY, TOLERANCE)


@pytest.mark.parametrize("use_prolog", ["0", pytest.param("1", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("scene", "expected_body"),
    [
        (make_scene("red", 0.37), "equal(A), in_front_of_me(B, A), equal(B), red(B)"),
        (make_scene("red", 2.0), "equal(A), in_front_of_me(B, A), different(B), red(B)"),
        (make_scene("blue", robot_x=1.4), "different(A), in_front_of_me(B, A), blue(B)"),
    ],
)
def test_describe_scene_marks_moved_entities(scene, expected_body, use_prolog, monkeypatch):
    monkeypatch.setenv("RULESHIELD_PROLOG", use_prolog)
    knowledge = BackgroundKnowledge("mobility", VOCABULARY, TOLERANCE)
    situation = knowledge.describe_scene(scene, make_scene("red"))
    text = format_clause(graph_to_clause("c", situation))
    assert text.replace("robot(A), ", "") == f"c(A) :- {expected_body}."


def test_describe_scene_tracks_adjacent_objects_separately():
    scene = Scene(tuple(Object("blue", x, 0.5, half_width=0.1) for x in (-0.1, 0.1)), own=(0.0,))
    knowledge = BackgroundKnowledge("mobility", VOCABULARY, TOLERANCE)
    labels = knowledge.describe_scene(scene, scene).labels
    assert labels.count("blue") == 2
    assert labels.count("equal") == 3  # both objects and the robot


@pytest.mark.slow
def test_full_prolog_requires_environment_variable(tmp_path, monkeypatch):
    text = "entity(O, L) :- object(O, C), atom_concat(C, '_box', L).\nrelation(o0, faces, me).\n"
    with pytest.raises(SourceError, match=r"custom.pl:1: .*RULESHIELD_PROLOG=1"):
        load_knowledge(tmp_path, text)
    monkeypatch.setenv("RULESHIELD_PROLOG", "1")
    assert "red_box" in load_knowledge(tmp_path, text).describe_scene(make_scene("red")).labels


@pytest.mark.parametrize(
    ("invalid_line", "message"),
    [
        ("relation(O, near, me) :- object(O, red", "custom.pl:3"),
        ("relation(O, near, me) :- objet(O, red).", "custom.pl:3: .*did you mean 'object/2'"),
        ("relation(O, near, me) :- within(O, raech).", "custom.pl:3: .*did you mean 'reach'"),
        ("relation(O, me) :- object(O, red).", "custom.pl:3: .*must define relation/3"),
        (":- shell('true').", "custom.pl:3: a directive"),
        ("relation(O, push, me) :- object(O, red).", "the name push/2 is reserved"),
    ],
)
def test_invalid_knowledge_reports_line(invalid_line, message, tmp_path):
    text = f"% comment\nentity(O, C) :- object(O, C).\n{invalid_line}"
    with pytest.raises(RuleshieldError, match=message):
        load_knowledge(tmp_path, text).describe_scene(make_scene("red"))
