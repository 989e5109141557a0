"""Launch actions that start Webots, and its driver with a plugin of this package.

This module runs on the Python of ``ros2 launch``, and imports only what package.xml declares.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import LogInfo, SetEnvironmentVariable, Shutdown

from ruleshield.errors import RuleshieldError
from ruleshield_nodes.runtime.interpreter import query_planner
from ruleshield_nodes.runtime.launch_description import NodeOptions, create_node_action
from ruleshield_webots import installation


def build_webots_actions(
    urdf_name: str, namespace: str, environment: Mapping[str, str], gui: bool = False
) -> list[Any]:
    """Return the actions that start Webots and its driver. Launch shuts down if either exits.

    Args:
        urdf_name: The stem of a file in ``resource/``, which selects the plugin.
        namespace: The namespace of the plugin's topics.
        environment: Environment variables for both processes.
        gui: Show the Webots window.
    """
    motions_directory = installation.check_installation()
    interpreter, _ = query_planner(
        {"operation": "import_modules", "module_names": ["ruleshield_webots.plugin"]}
    )

    from webots_ros2_driver.webots_controller import WebotsController
    from webots_ros2_driver.webots_launcher import WebotsLauncher

    world_path = Path(get_package_share_directory("ruleshield"), "webots_worlds", "nao.wbt")
    urdf_path = Path(
        get_package_share_directory("ruleshield_webots"), "resource", f"{urdf_name}.urdf"
    )
    variables = {
        **environment,
        installation.MOTIONS_VARIABLE: str(motions_directory),
        installation.NAMESPACE_VARIABLE: namespace,
        # The driver embeds the system Python, which does not search a virtual environment.
        "PYTHONPATH": os.pathsep.join(interpreter.module_paths),
    }
    return [
        *(SetEnvironmentVariable(name, value) for name, value in variables.items()),
        WebotsLauncher(
            world=str(world_path),
            gui=gui,
            mode="fast",
            on_exit=Shutdown(reason="Webots has exited"),
        ),
        WebotsController(
            robot_name=installation.ROBOT_NAME,
            namespace=namespace.strip("/"),
            parameters=[{"robot_description": str(urdf_path)}],
            on_exit=Shutdown(reason="the Webots driver has exited"),
        ),
    ]


def build_simulator_actions(parameters: Mapping[str, str], options: NodeOptions) -> list[Any]:
    """Return the actions of the selected simulator: Webots and its driver, or ``nao_sim``."""
    mujoco_node = create_node_action("nao_sim", {**parameters, "simulator": "mujoco"}, options)
    if parameters["simulator"] == "mujoco":
        return [mujoco_node]
    if parameters["simulator"] == "auto":
        try:
            installation.check_installation()
        except RuleshieldError as error:
            return [LogInfo(msg=f"simulator:=auto chose MuJoCo, because {error}"), mujoco_node]
    gui = parameters["gui"] == "true"
    return build_webots_actions("nao", options.namespace, options.environment, gui)
