"""The launch files, on a Python that has none of the library's dependencies."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import pytest
from nodes import launch_stub

from ruleshield_nodes.runtime.interpreter import PYTHON_VARIABLE
from ruleshield_webots import installation

ROOT = Path(__file__).parents[2]
WEBOTS_PACKAGE = ROOT / "ros2_ws" / "src" / "ruleshield_webots"
LAUNCH_FILES = {
    path.name.removesuffix(".launch.py"): path
    for directory in (ROOT, WEBOTS_PACKAGE)
    for path in sorted(directory.glob("launch/*.launch.py"))
}


def run_launch_file(name, *arguments):
    command = [sys.executable, launch_stub.__file__, LAUNCH_FILES[name], *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def load_actions(name, *arguments):
    """Return the launch file's actions, grouped by type."""
    process = run_launch_file(name, *arguments)
    assert process.returncode == 0, process.stderr
    actions = {}
    for action in json.loads(process.stdout):
        actions.setdefault(action["type"], []).append(action)
    return actions


def create_interpreter(directory, options=""):
    """Create DIRECTORY/bin/python3, which runs this interpreter with ``options``."""
    path = directory / "bin" / "python3"
    path.parent.mkdir(parents=True)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" {options} "$@"\n')
    path.chmod(0o755)
    return str(path)


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in (PYTHON_VARIABLE, "VIRTUAL_ENV", installation.SHARED_FOLDER_VARIABLE):
        monkeypatch.delenv(variable, raising=False)


def test_package_xml_declares_allowed_imports():
    manifest = ElementTree.parse(ROOT / "ros2_ws" / "src" / "ruleshield_nodes" / "package.xml")
    declared = {element.text for element in manifest.iter("exec_depend")}
    assert declared >= launch_stub.ALLOWED_PACKAGES


@pytest.mark.parametrize("name", [name for name in LAUNCH_FILES if name != "check"])
@pytest.mark.slow
def test_launch_file_uses_virtual_environment(name, tmp_path, monkeypatch):
    interpreter = create_interpreter(tmp_path / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    actions = load_actions(name, "record:=true")
    assert ["config"] in [action["positional"] for action in actions["DeclareLaunchArgument"]]
    assert {node["executable"] for node in actions["Node"]} == {interpreter}
    assert all(Path(node["arguments"][0]).is_file() for node in actions["Node"])
    if name == "nao":
        reason = "simulator:=auto chose MuJoCo, because webots_ros2_driver is missing"
        assert any(reason in action["msg"] for action in actions["LogInfo"])


@pytest.mark.parametrize("name", ["nao", "check"])
@pytest.mark.slow
def test_webots_driver_gets_module_paths(name, tmp_path, monkeypatch):
    for motion in installation.MOTION_NAMES:
        (tmp_path / f"{motion}.motion").touch()
    monkeypatch.setenv(installation.MOTIONS_VARIABLE, str(tmp_path))
    monkeypatch.setenv("STUB_WEBOTS_HOME", str(tmp_path))
    actions = load_actions(name)
    variables = dict(action["positional"] for action in actions["SetEnvironmentVariable"])
    module_paths = variables["PYTHONPATH"].split(os.pathsep)
    assert sysconfig.get_path("purelib") in module_paths
    assert sysconfig.get_path("stdlib") not in module_paths
    assert "WebotsController" in actions
    assert "nao_sim" not in [node["exec_name"] for node in actions.get("Node", [])]


@pytest.mark.slow
def test_interpreter_search_skips_missing_dependencies(tmp_path, monkeypatch):
    create_interpreter(tmp_path / "empty", options="-S")
    expected = create_interpreter(tmp_path / "complete")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", str(tmp_path / "complete" / "bin"), prepend=os.pathsep)
    assert {node["executable"] for node in load_actions("shield")["Node"]} == {expected}


@pytest.mark.slow
def test_explicit_interpreter_has_no_fallback(tmp_path, monkeypatch):
    interpreter = create_interpreter(tmp_path, options="-S")
    monkeypatch.setenv(PYTHON_VARIABLE, interpreter)
    stderr = run_launch_file("rdq").stderr
    assert f"{interpreter}: ModuleNotFoundError: No module named" in stderr
    assert "Activate the virtual environment" in stderr


@pytest.mark.slow
def test_invalid_argument_prints_no_traceback():
    stderr = run_launch_file("shield", "radius:=0,3").stderr
    assert stderr.startswith("error: radius must be a number")
