"""The velocity shield on a robot: ros2 launch ruleshield shield.launch.py radius:=0.25"""

from launch import LaunchDescription

from ruleshield_nodes.runtime.launch_description import build_launch_description


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("shield")
