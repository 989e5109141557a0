"""``ruleshield doctor``: probe each optional component, and show how to install missing ones.

The command must work when no dependency is installed, so it formats its table without rich.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any, NamedTuple

from ruleshield.errors import RuleshieldError
from ruleshield.extras import format_install_advice

_SUBPROCESS_TIMEOUT_SECONDS = 60
_ADVICE_INDENT = " " * 14  # aligns with the column of the purpose

_ROS_PROBE_SCRIPT = """
import rclpy.serialization, ruleshield_interfaces.msg, ruleshield_nodes.runtime.executor
rclpy.serialization.serialize_message(ruleshield_interfaces.msg.ShieldState())
print(rclpy.get_rmw_implementation_identifier())
"""
_LAUNCH_PROBE_SCRIPT = """
import ruleshield_nodes.runtime.launch_description, ament_index_python
print(ament_index_python.get_package_share_directory("ruleshield"))
"""
_WEBOTS_PROBE_SCRIPT = """
from ruleshield_webots import installation
print(installation.find_motions_directory())
"""

_PIP_ADVICE = "In a clone, run `pip install .`"
_COLCON_ADVICE = "source a ROS 2, then: colcon build && source install/setup.bash"


class ComponentCheck(NamedTuple):
    """The check of one component.

    Attributes:
        name: The component's name in the output.
        purpose: The features that require it.
        probe: Returns its version or location. Any exception means that it does not work.
        advice: How to install it.
    """

    name: str
    purpose: str
    probe: Callable[[], str]
    advice: str


def _probe_import(module_name: str, distribution: str) -> str:
    import_module(module_name)
    return f"{distribution} {version(distribution)}"


def _probe_in_subprocess(script: str) -> str:
    """Return the output of ``script``. It needs its own process: the library never imports ROS."""
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        timeout=_SUBPROCESS_TIMEOUT_SECONDS,
    )
    if result.returncode:
        exception_line = result.stderr.strip().rpartition("\n")[2]  # TYPE: MESSAGE[: DETAIL]
        message = exception_line.partition(": ")[2].partition(": ")[0]
        raise RuleshieldError(message or f"the probe exited with status {result.returncode}")
    return result.stdout.strip()


def _probe_gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        raise RuleshieldError(f"torch {torch.__version__} finds no CUDA device")
    torch.ones(1, device="cuda").sum().item()  # fails if the build does not support the device
    return torch.cuda.get_device_name()


def _probe_prolog() -> str:
    from ruleshield.logic.prolog import query_program

    [bindings] = query_program("", "current_prolog_flag(version_data, swi(A, B, C, _))")
    return "SWI-Prolog {A}.{B}.{C}".format(**bindings)


def _probe_launch() -> str:
    if not shutil.which("ros2"):
        raise RuleshieldError("the command ros2 is not on the PATH")
    return _probe_in_subprocess(_LAUNCH_PROBE_SCRIPT)


def _create_extra_check(
    name: str, purpose: str, module_name: str, distribution: str
) -> ComponentCheck:
    """Return the check of a package that one of ruleshield's extras installs."""
    advice = f"./run installs it on first use. {format_install_advice(module_name)}"
    return ComponentCheck(name, purpose, partial(_probe_import, module_name, distribution), advice)


COMPONENT_CHECKS = (
    ComponentCheck(
        "training",
        "train, play and study",
        partial(_probe_import, "ruleshield.agents.dqn.learner", "numba"),
        _PIP_ADVICE,
    ),
    _create_extra_check("torch", "convolutional and custom networks", "torch", "torch"),
    ComponentCheck(
        "gpu",
        "faster convolutional networks",
        _probe_gpu,
        "Install NVIDIA's driver and a CUDA build of torch.",
    ),
    ComponentCheck(
        "bags",
        "reading and writing rosbags",
        partial(_probe_import, "ruleshield.cli.bag", "rosbags"),
        _PIP_ADVICE,
    ),
    ComponentCheck(
        "prolog",
        "knowledge that goes beyond Datalog",
        _probe_prolog,
        "apt install swi-prolog-nox, or use ./run.",
    ),
    ComponentCheck(
        "ros",
        "the nodes and their messages",
        partial(_probe_in_subprocess, _ROS_PROBE_SCRIPT),
        f"In a clone, use ./run, which installs its own. Or {_COLCON_ADVICE}",
    ),
    ComponentCheck(
        "launch",
        "ros2 launch ruleshield ...",
        _probe_launch,
        f"./run graph NAME needs none. Or in a clone, {_COLCON_ADVICE}",
    ),
    _create_extra_check(
        "mujoco", "the Nao without Webots, and shield_sim", "mujoco", "mujoco-core"
    ),
    ComponentCheck(
        "webots",
        "the Nao with simulator:=webots",
        partial(_probe_in_subprocess, _WEBOTS_PROBE_SCRIPT),
        "Install ros-$ROS_DISTRO-webots-ros2 and the Webots that it needs, and set WEBOTS_HOME.",
    ),
    _create_extra_check(
        "mario", "the domain mario", "gym_super_mario_bros", "gym-super-mario-bros"
    ),
    _create_extra_check("sb3", "the agent ppo", "stable_baselines3", "stable-baselines3"),
    _create_extra_check("ray", "study --ray", "ray", "ray"),
    _create_extra_check("ltn", "the agents ltn-*", "ltn", "LTNtorch"),
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to ``parser``."""
    parser.add_argument("--json", action="store_true", help="print a list, one entry per component")


def run_command(arguments: argparse.Namespace) -> None:
    """Run every check, and print the results in the format that ``arguments`` selects."""
    os.environ["RULESHIELD_AUTO_INSTALL"] = "0"  # under ./run, a probe would install its package
    if arguments.json:
        print(json.dumps([run_check(check) for check in COMPONENT_CHECKS], indent=2))
        return
    print(f"Python {platform.python_version()} on {platform.machine()}, at {sys.executable}")
    for row in map(run_check, COMPONENT_CHECKS):
        status = "ok" if row["works"] else "--"
        print(f"{status}  {row['part']:9} {row['purpose']:36} {row['found']}", flush=True)
        if row["advice"]:
            print(_ADVICE_INDENT + row["advice"])


def run_check(check: ComponentCheck) -> dict[str, Any]:
    """Run ``check``, and return its JSON entry. What libraries print on import goes to stderr."""
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            detail = check.probe()
        is_working = True
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        is_working = False
    return {
        "part": check.name,
        "works": is_working,
        "purpose": check.purpose,
        "found": detail,
        "advice": "" if is_working else check.advice,
    }
