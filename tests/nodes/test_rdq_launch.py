"""Needs an installed ROS 2: ``launch_test tests/nodes/test_rdq_launch.py``, or pytest."""

import tempfile
import unittest
from pathlib import Path

import pytest

pytest.importorskip("launch_testing")

import launch_testing.actions
import launch_testing.asserts
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription

from ruleshield.training.run import run_training
from ruleshield.training.run_directory import OutputSettings

pytestmark = pytest.mark.slow

ARGUMENTS = {"domain": "frozenlake", "novelty": "flipped", "base_steps": "2000", "steps": "500"}


@pytest.mark.launch_test
def generate_test_description():
    directory = tempfile.TemporaryDirectory()
    path = Path(get_package_share_directory("ruleshield"), "launch", "rdq.launch.py")
    arguments = {**ARGUMENTS, "out": f"{directory.name}/launched"}
    graph = IncludeLaunchDescription(str(path), launch_arguments=arguments.items())
    return LaunchDescription([graph, launch_testing.actions.ReadyToTest()]), {
        "directory": directory
    }


class TestWhileRunning(unittest.TestCase):
    def test_policy_logs_rule_and_novelty(self, proc_output):
        for text in ("+ unsafe", "noticed a novelty"):
            proc_output.assertWaitFor(text, timeout=120, stream="stderr")


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_nodes_exit_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)

    def test_resumed_run_equals_local_run(self, directory):
        launched_path = Path(directory.name, "launched")
        local_path = Path(directory.name, "local")
        run_training(OutputSettings(str(launched_path), resume=True), {})
        run_training(OutputSettings(str(local_path)), ARGUMENTS)
        for name in ("episodes.csv", "rules.pl"):
            assert (launched_path / name).read_text() == (local_path / name).read_text()
