import re

import pytest
from helpers.shield_harness import ShieldHarness, make_placement

from ruleshield.cli.main import main
from ruleshield.robot.events import Command
from ruleshield.robot.rules import SHIPPED_RULES_PATH


@pytest.fixture
def run_explain(capsys):
    def run_command(*arguments, path=SHIPPED_RULES_PATH):
        main(["rules", "explain", str(path), *map(str, arguments)])
        return dict(re.findall(r"^(\w+): (.*)", capsys.readouterr().out, re.MULTILINE))

    return run_command


@pytest.mark.parametrize("distance", [0.8, 1.0, 1.3])
def test_explain_reports_speed_that_shield_allows(run_explain, distance):
    robot = ShieldHarness()
    for _ in range(3):
        robot.send_scan(complex(distance), at=make_placement())
    expected_speed = robot.get_allowed_command(Command(1.0)).vx
    outcomes = run_explain(f"obstacle:0,{distance}", "--own", "fast", "straight")
    assert outcomes["forward"] == f"slowed from 1.00 to {expected_speed:.2f} m/s"
    assert outcomes["backward"] == "allowed"


def test_explain_maps_east_to_right_of_robot(run_explain):
    for obj in ("obstacle:0.7,0,0,0,0.2,1", "Person:0.7,0,0,0,0.2,0.2"):
        outcomes = run_explain(obj, "--own", 0.8, 0)
        assert outcomes["right"] != "allowed" == outcomes["left"]


def test_explain_uses_robot_size(run_explain, tmp_path):
    config = tmp_path / "shield.yaml"
    config.write_text("shield: {ros__parameters: {radius: 0.95, topics: {scans: [lidar]}}}")
    arguments = "obstacle:0,1", "--own", "slow", "straight"
    assert run_explain(*arguments, "--config", config, "--radius", 0.1)["forward"] == "allowed"
    assert run_explain(*arguments, "--config", config)["forward"] == "forbidden"


def test_explain_warns_if_no_config_section_applies(tmp_path, capsys):
    config = tmp_path / "shield.yaml"
    config.write_text("/other/shield: {ros__parameters: {radius: 0.95}}")
    options = "--own", "slow", "straight", "--config", str(config)
    main(["rules", "explain", str(SHIPPED_RULES_PATH), "obstacle:0,1", *options])
    assert "has no section for /shield" in capsys.readouterr().err
