"""Evaluate a launch file as on a system Python, and print its actions as JSON.

Usage: launch_stub.py LAUNCH_FILE [NAME:=VALUE ...]

``launch`` and ``launch_ros`` are stubs, because they are not on PyPI. Any import outside
the standard library and ``ALLOWED_PACKAGES`` fails. If STUB_WEBOTS_HOME is set, a stub of
``webots_ros2_driver`` finds Webots there.
"""

import json
import os
import runpy
import sys
from functools import partial
from types import SimpleNamespace

from ruleshield.errors import RuleshieldError

#: Third-party Python packages, by their keys in package.xml.
ALLOWED_PACKAGES = {"ament_index_python", "launch", "launch_ros"}


class ImportBlocker:
    def find_spec(self, name, path=None, target=None):
        package = name.partition(".")[0]
        is_project_package = package.startswith("ruleshield")
        if not is_project_package and package not in ALLOWED_PACKAGES | sys.stdlib_module_names:
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)


def create_action(action_type, *args, **kwargs):
    return {"type": action_type, "positional": args, **kwargs}


def install_module(name, *action_types, **attributes):
    actions = {action_type: partial(create_action, action_type) for action_type in action_types}
    sys.modules[name] = SimpleNamespace(**actions, **attributes)


def install_stubs():
    install_module("launch", LaunchContext=SimpleNamespace, LaunchDescription=list)
    install_module(
        "launch.actions",
        "DeclareLaunchArgument",
        "LogInfo",
        "OpaqueFunction",
        "SetEnvironmentVariable",
        "Shutdown",
    )
    install_module("launch_ros.actions", "Node")
    if home := os.environ.get("STUB_WEBOTS_HOME"):
        versions = SimpleNamespace(minimum=lambda: "R2025a", from_path=lambda path: "R2025a")
        install_module(
            "webots_ros2_driver.utils", get_webots_home=lambda: home, WebotsVersion=versions
        )
        install_module("webots_ros2_driver.webots_controller", "WebotsController")
        install_module("webots_ros2_driver.webots_launcher", "WebotsLauncher")


def evaluate_launch_file(path, arguments):
    configurations = dict(argument.split(":=", 1) for argument in arguments)
    context = SimpleNamespace(argv=arguments, launch_configurations=configurations)
    actions = []
    for action in runpy.run_path(path)["generate_launch_description"]():
        is_opaque = action["type"] == "OpaqueFunction"
        actions += action["function"](context, *action.get("args", ())) if is_opaque else [action]
    return actions


if __name__ == "__main__":
    sys.meta_path.insert(0, ImportBlocker())
    install_stubs()
    try:
        print(json.dumps(evaluate_launch_file(sys.argv[1], sys.argv[2:])))
    except RuleshieldError as error:
        sys.exit(f"error: {error}")
