"""The planner, on hand-built transitions with two actions."""

import pytest

from ruleshield.agents.adc.concept import Concept, ConceptLibrary
from ruleshield.agents.adc.operators import FAILURE, GOAL, MOVE, NO_EFFECT, OperatorModel
from ruleshield.agents.adc.planning import Planner
from ruleshield.agents.adc.settings import AdcSettings
from ruleshield.agents.adc.situation import ROBOT, graph_to_clause
from ruleshield.agents.adc.state_graph import PlannerState
from ruleshield.agents.adc.subdue.graph import Edge, LabelledGraph

ROBOT_ONLY = LabelledGraph((ROBOT,))
START = PlannerState(0.0, 0.0, (), ROBOT_ONLY)


def make_state(x, y, heading):
    return PlannerState(x, y, (heading,), ROBOT_ONLY)


@pytest.fixture
def planner():
    return Planner(OperatorModel(), 2, AdcSettings())


def test_planner_resets_when_every_action_has_failed(planner):
    planner.record_start(START)
    planner.record_transition(START, 0, START, FAILURE)
    planner.reset_if_dead_end(START)
    values = planner.compute_action_values(START, optimistic=True)
    assert [value > 0 for value in values] == [False, True]

    planner.record_transition(START, 1, START, FAILURE)
    planner.reset_if_dead_end(START)
    assert min(planner.compute_action_values(START, optimistic=True)) > 0


def test_planner_detects_change_after_two_consecutive_slips(planner):
    success = START, 0, None, GOAL
    slip = START, 0, START, NO_EFFECT
    assert not planner.record_start(START)
    transitions = [success, success, success, slip, success, slip, slip]
    detections = [planner.record_transition(*transition) for transition in transitions]
    assert detections == [False] * 6 + [True]


def test_planner_prefers_certain_goal_to_exploration():
    situation = LabelledGraph(("red", ROBOT), (Edge(0, 1, "ahead"),))
    definition = (graph_to_clause("c1", situation),)
    root = Concept("c1", (situation,), (2,), definition, temporal=False, kept=True)
    operators = OperatorModel()
    operators.set_library(ConceptLibrary([root]))
    planner = Planner(operators, 2, AdcSettings())
    state = PlannerState(0.0, 0.0, (), situation)
    planner.record_start(state)

    prefers_goal_action = []
    for _ in range(2):
        operators.record_transition(situation, 1, situation, GOAL)
        planner.invalidate_values()
        untried_value, goal_value = planner.compute_action_values(state, optimistic=True)
        prefers_goal_action.append(goal_value > untried_value)
    assert prefers_goal_action == [False, True]


@pytest.mark.parametrize("has_conflicting_segment", [False, True])
def test_planner_infers_turn_unless_segments_conflict(planner, has_conflicting_segment):
    end = make_state(3, 0, "e")
    planner.record_start(make_state(1, 0, "n"))
    planner.record_transition(make_state(0, 0, "n"), 0, end, MOVE)
    planner.record_transition(end, 1, None, GOAL)
    if has_conflicting_segment:
        planner.record_transition(make_state(2, 0, "s"), 1, make_state(2.5, 0, "e"), MOVE)
    planner.update_route()
    is_inferred = [action for _, action in planner.route] == [0, 1]
    assert is_inferred != has_conflicting_segment
