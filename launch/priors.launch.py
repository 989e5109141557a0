"""An agent with LTN priors: ros2 launch ruleshield priors.launch.py agent:=ltn-facts out:=runs/a"""

from launch import LaunchDescription

from ruleshield_nodes.runtime.launch_description import build_launch_description


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("priors")
