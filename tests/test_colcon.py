import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("package", [".", "ros2_ws/src/ruleshield_nodes"])
def test_script_template_is_executable(package):
    # colcon's --symlink-install does not set the file mode.
    [source] = re.findall(r"configure_file\((\S+)", (ROOT / package / "CMakeLists.txt").read_text())
    assert (ROOT / package / source).read_text().startswith("#!")
    assert os.access(ROOT / package / source, os.X_OK)


def test_webots_dependency_is_conditional():
    manifests = [ROOT / "package.xml", *ROOT.glob("ros2_ws/src/*/package.xml")]
    conditions = [
        element.get("condition")
        for manifest in manifests
        for element in ElementTree.parse(manifest).getroot()
        if element.tag.endswith("depend") and element.text.startswith("webots")
    ]
    assert conditions == ["$RULESHIELD_WEBOTS == 1"]


def list_robot_distributions():
    """Return the distributions that requirements/robot.txt installs, with their dependencies."""
    lines = (ROOT / "requirements" / "robot.txt").read_text().splitlines()
    pending = [line for line in lines if not line.startswith("#")]
    names = set()
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        is_required = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if is_required and name not in names:
            names.add(name)
            pending += metadata.requires(name) or []
    return names


@pytest.mark.slow
def test_robot_requirements_cover_nodes_and_audit():
    project = (ROOT / "pyproject.toml").read_text()
    dependencies = re.findall(r'"([\w.-]+)>=', project)
    excluded_distributions = set(map(canonicalize_name, dependencies)) - list_robot_distributions()
    blocked_modules = [
        module
        for module, distributions in metadata.packages_distributions().items()
        if set(map(canonicalize_name, distributions)) <= excluded_distributions
    ]
    assert {"gymnasium", "torch", "scipy"} <= set(blocked_modules)
    code = f"""
import sys
sys.modules.update(dict.fromkeys({blocked_modules}))
from ruleshield_nodes.nodes import recorder, rule_induction, shield
from ruleshield.cli.main import main
main(["bag", "audit", sys.argv[1], "--json"])
"""
    bag = ROOT / "tests" / "formats" / "robot" / "bag"
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, bag]))["commands"] > 0


@pytest.mark.skipif("ROS_DISTRO" in os.environ, reason="with a sourced ROS, nothing is filtered")
@pytest.mark.slow
def test_run_filters_ros_from_pythonpath(tmp_path):
    user_directory = tmp_path / "my modules"
    ros_directories = [
        tmp_path / "ros/lib/python3.12/site-packages",
        tmp_path / "ros/local/lib/python3.10/dist-packages",
    ]
    (tmp_path / "ros/share/ament_index").mkdir(parents=True)
    python_path = os.pathsep.join(map(str, [*ros_directories, user_directory]))
    output = subprocess.check_output(
        [ROOT / "run", "printenv", "PYTHONPATH"],
        env={**os.environ, "PYTHONPATH": python_path},
        text=True,
    )
    entries = output.strip().split(os.pathsep)
    assert [entry for entry in entries if str(tmp_path) in entry] == [str(user_directory)]
