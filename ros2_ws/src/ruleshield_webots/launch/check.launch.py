"""Check the Nao's devices, motions and reset: ros2 launch ruleshield_webots check.launch.py"""

from launch import LaunchContext, LaunchDescription
from launch.actions import OpaqueFunction

from ruleshield_nodes.graphs.plan import get_loopback_environment
from ruleshield_webots.launch_actions import build_webots_actions


def generate_launch_description() -> LaunchDescription:
    # Deferred, because launch reports an exception during loading as a possible syntax error.
    return LaunchDescription([OpaqueFunction(function=build_check_actions)])


def build_check_actions(context: LaunchContext) -> list:
    return build_webots_actions("check", "ruleshield_check", get_loopback_environment())
