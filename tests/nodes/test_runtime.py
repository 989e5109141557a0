import logging
import os
import subprocess
import sys
from unittest import mock

import pytest
from helpers.commands import wait_until
from helpers.graphs import isolate_ros_network
from rclpy.node import Node

from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_nodes.lockstep import Responder
from ruleshield_nodes.runtime.executor import start_nodes
from ruleshield_nodes.runtime.log_forwarding import forward_library_logs

DEADLOCK_SCRIPT = """
import ctypes, rclpy.node
from ruleshield_nodes.runtime import executor

class DeadlockNode(rclpy.node.Node):
    def run_main_loop(self, runtime):
        pass

    def close(self):
        print("closed", flush=True)

    def destroy_node(self):
        ctypes.PyDLL(None).sleep(1000)  # PyDLL does not release the GIL

executor._SHUTDOWN_TIMEOUT = 0.2
factories = [lambda: DeadlockNode("one"), lambda: DeadlockNode("two")]
with executor.start_nodes(factories, []) as runtime:
    runtime.run()
"""


def run_python(*arguments):
    env = {**os.environ, **get_loopback_environment()}
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.slow
def test_shutdown_deadlock_exits_after_nodes_close():
    process = run_python(DEADLOCK_SCRIPT)
    assert (process.returncode, process.stdout.split()) == (1, ["closed", "closed"])
    assert "in destroy_node" in process.stderr


@pytest.mark.slow
def test_empty_list_parameter_gives_clear_error(tmp_path):
    path = tmp_path / "parameters.yaml"
    path.write_text("/**:\n  ros__parameters:\n    masks: []\n")
    code = "from ruleshield_nodes.nodes.rule_induction import main; main()"
    process = run_python(code, "--ros-args", "--params-file", path)
    assert "error: ROS cannot read an empty list" in process.stderr


@pytest.mark.slow
def test_responder_is_needed_while_policy_runs():
    with (
        isolate_ros_network(),
        start_nodes([lambda: Responder("responder", namespace="waiting")], []) as runtime,
    ):
        (responder,) = runtime.nodes
        policy = Node("policy", namespace="waiting")
        wait_until(responder.is_needed)
        policy.destroy_node()
        wait_until(lambda: not responder.is_needed())


def test_library_logs_reach_ros_logger():
    node = mock.Mock()
    logger = logging.getLogger("ruleshield.example")
    with forward_library_logs(node):
        logger.debug("below the threshold")
        logger.info("step %d", 1)
        logger.warning("a warning")
        logger.error("an error")
    logger.error("after the context")
    assert node.get_logger().mock_calls == [
        mock.call.info("step 1"),
        mock.call.warning("a warning"),
        mock.call.error("an error"),
    ]
