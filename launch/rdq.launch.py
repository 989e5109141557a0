"""RDQ on a Gymnasium domain: ros2 launch ruleshield rdq.launch.py domain:=crossroad out:=runs/a"""

from launch import LaunchDescription

from ruleshield_nodes.runtime.launch_description import build_launch_description


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("rdq")
