"""Run the Nao: ros2 launch ruleshield nao.launch.py agent:=adc simulator:=webots out:=runs/a"""

from launch import LaunchDescription

from ruleshield_nodes.runtime.launch_description import build_launch_description
from ruleshield_webots.launch_actions import build_simulator_actions


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("nao", {"nao_sim": build_simulator_actions})
