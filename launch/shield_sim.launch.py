"""The shield on a simulated robot: ros2 launch ruleshield shield_sim.launch.py novelty:=slippery"""

from launch import LaunchDescription

from ruleshield_nodes.runtime.launch_description import build_launch_description


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("shield_sim")
