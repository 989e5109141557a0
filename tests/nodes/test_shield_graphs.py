import ast
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import rclpy
from helpers.graphs import decode_bag
from helpers.node_harness import ROS_DOMAIN_ID, open_node_harness
from helpers.shield_harness import FORWARD

from ruleshield.errors import RuleshieldError
from ruleshield.robot.rules import shipped_rules
from ruleshield.robot.sim.scenario import DriveScenario
from ruleshield.robot.sim.trial import ShieldFilter, run_trial
from ruleshield.rules.rule_file import read_rules
from ruleshield_nodes.graphs.plan import build_launch_plan, find_graph, get_loopback_environment

LAUNCH_DIRECTORY = Path(__file__).parents[2] / "launch"
GRAPH_RUNNER_MODULE = "ruleshield_nodes.runtime.graph_runner"


@pytest.mark.parametrize("name", ["shield", "shield_sim"])
@pytest.mark.slow
def test_launch_file_needs_no_arguments(name):
    module = ast.parse((LAUNCH_DIRECTORY / f"{name}.launch.py").read_text())
    calls = [ast.unparse(node) for node in ast.walk(module) if isinstance(node, ast.Call)]
    assert calls == [f"build_launch_description('{name}')"]
    node_names = [node.name for node in build_launch_plan(find_graph(name), {}).nodes]
    assert node_names[:2] == ["shield", "rule_induction"]


def test_default_parameter_file_is_valid_config():
    arguments = {
        "config": str(LAUNCH_DIRECTORY / "shield.yaml"),
        "radius": "0.2",
        "use_sim_time": "True",
    }
    nodes, namespace, environment = build_launch_plan(find_graph("shield"), arguments)
    expected = {"radius": "0.2", "braking": "0.5", "use_sim_time": "true"}
    assert expected.items() <= nodes[0].parameters.items()
    assert (namespace, environment) == ("", {})


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"radius": "0,3"}, "radius must be a number"),
        ({"footprint": "0,0,1,1"}, "three corners"),
        ({"topics.scans": "[]"}, "needs a sensor"),
        ({"stamped_in": "maybe"}, "stamped_in must be auto, true or false"),
        ({"masks": "1,0,0,1"}, "x_min, x_max"),
    ],
)
def test_plan_rejects_invalid_argument(arguments, expected_error):
    with pytest.raises(RuleshieldError, match=expected_error):
        build_launch_plan(find_graph("shield"), arguments)


def test_plan_rejects_topic_with_two_sensor_types():
    with pytest.raises(RuleshieldError, match=r"'scan' is in topics\.scans and topics\.clouds"):
        build_launch_plan(find_graph("shield"), {"topics.clouds": "scan"})
    without_scans = {"topics.clouds": "scan", "topics.scans": "[]"}
    assert build_launch_plan(find_graph("shield"), without_scans).nodes


def test_simulation_plan_rejects_missing_rule_file(tmp_path):
    with pytest.raises(RuleshieldError, match="cannot read"):
        build_launch_plan(find_graph("shield_sim"), {"rules": tmp_path / "missing.pl"})


def test_footprint_accepts_nav2_syntax():
    arguments = {"footprint": "[ [0.3, 0.2], [0.3, -0.2], [-0.3, -0.2], [-0.3, 0.2] ]"}
    shield = build_launch_plan(find_graph("shield"), arguments).nodes[0]
    assert shield.parameters["footprint"] == "0.3,0.2,0.3,-0.2,-0.3,-0.2,-0.3,0.2"


@pytest.mark.slow
def test_simulation_graph_learns_same_rules_as_local_run(tmp_path):
    arguments = ["seed:=2", "novelty_at:=0", "steps:=260", f"out:={tmp_path}"]
    command = [sys.executable, "-m", GRAPH_RUNNER_MODULE, "shield_sim", *arguments]
    subprocess.run(command, check=True, env={**os.environ, "ROS_DOMAIN_ID": str(ROS_DOMAIN_ID)})
    shield_filter = ShieldFilter(shipped_rules())
    run_trial(DriveScenario(seed=2, novelty_at=0, steps=260), shield_filter)
    learned = [rule.text for rule in shield_filter.rules.rules if not rule.pinned]
    assert [rule.text for rule in read_rules(tmp_path / "rules.pl").rules] == learned != []


@pytest.mark.slow
def test_recorder_follows_detected_command_types(tmp_path):
    with open_node_harness(tmp_path, stamped_in=True, stamped_out=True) as harness:
        arguments = [f"namespace:={harness.namespace}", "record:=true", f"bag:={tmp_path}/bag"]
        harness.start_python("-m", GRAPH_RUNNER_MODULE, "shield", "learn:=false", *arguments)
        harness.wait_until(lambda: harness.received["shield/state"])
        harness.spin_for(1.0)  # the recorder subscribes to cmd_vel_raw as Twist
        harness.command = FORWARD
        harness.wait_until(lambda: sum(output.vx > 0 for output in harness.outputs) > 40)
    messages = decode_bag(tmp_path / "bag")
    assert messages["cmd_vel_raw"][-1].twist.linear.x == FORWARD.vx
    assert any(message.twist.linear.x > 0 for message in messages["cmd_vel"])


SMOOTHER_REMAPPINGS = ("cmd_vel:=cmd_vel_nav",)
#: For each Nav2 node: the topic that it publishes on, and its remappings in nav2_bringup.
NAV2_PUBLISHERS = {
    "humble": {
        "controller_server": ("cmd_vel", SMOOTHER_REMAPPINGS),
        "behavior_server": ("cmd_vel", ()),
        "velocity_smoother": (
            "cmd_vel_smoothed",
            (*SMOOTHER_REMAPPINGS, "cmd_vel_smoothed:=cmd_vel"),
        ),
    },
    "jazzy and later": {
        "controller_server": ("cmd_vel", SMOOTHER_REMAPPINGS),
        "behavior_server": ("cmd_vel", SMOOTHER_REMAPPINGS),
        "velocity_smoother": ("cmd_vel_smoothed", SMOOTHER_REMAPPINGS),
        "collision_monitor": ("cmd_vel", ()),
        "docking_server": ("cmd_vel", ()),
        "following_server": ("cmd_vel", ()),
    },
}


@pytest.mark.parametrize("distribution", NAV2_PUBLISHERS)
@pytest.mark.slow
def test_documented_nav2_remappings_cover_cmd_vel(distribution):
    page = (LAUNCH_DIRECTORY.parent / "docs" / "deployment.md").read_text()
    row = re.search(rf"^\| {distribution} \|(.*)", page, re.M | re.I)[1]
    shield_rules = [f"{source}:=cmd_vel_raw" for source in re.findall(r"`(\w+:\w+)`", row)]
    context = rclpy.Context()
    with mock.patch.dict(os.environ, get_loopback_environment()):
        rclpy.init(args=[], context=context, domain_id=ROS_DOMAIN_ID)
        try:
            for name, (topic, nav2_rules) in NAV2_PUBLISHERS[distribution].items():
                resolved = []
                for rules in (nav2_rules, (*shield_rules, *nav2_rules)):
                    arguments = ["--ros-args", *(token for rule in rules for token in ("-r", rule))]
                    node = rclpy.create_node(name, context=context, cli_args=arguments)
                    resolved.append(node.resolve_topic_name(topic))
                    node.destroy_node()
                original, remapped = resolved
                assert remapped == ("/cmd_vel_raw" if original == "/cmd_vel" else original)
        finally:
            context.shutdown()
