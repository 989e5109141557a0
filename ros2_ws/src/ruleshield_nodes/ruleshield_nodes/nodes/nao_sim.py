"""The ``nao_sim`` node: the Nao's room in MuJoCo. The Webots plugin has the same topics."""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import unflatten
from rclpy.node import Node
from sensor_msgs.msg import Image, Range
from std_msgs.msg import Header

from ruleshield.envs.nao import sensors
from ruleshield.envs.perception_env import Level
from ruleshield.errors import RuleshieldError
from ruleshield_interfaces.msg import Action, Observation
from ruleshield_nodes.graphs.nao import SimulatorSettings
from ruleshield_nodes.lockstep import DomainParameters
from ruleshield_nodes.nodes.gym_bridge import GymBridge
from ruleshield_nodes.runtime.executor import run_node
from ruleshield_nodes.runtime.qos import LOCK_STEP_QOS


class SensorPublisher:
    """Publishes the Nao's readings on ``node`` as standard messages, for RViz and bags."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._image_publisher = node.create_publisher(Image, "camera/image_raw", LOCK_STEP_QOS)
        self._sonar_publishers = {
            side: node.create_publisher(Range, f"sonar/{side}", LOCK_STEP_QOS)
            for side in ("left", "right")
        }

    def publish_readings(self, readings: sensors.Readings) -> None:
        """Publish the RGB image and both sonar ranges of ``readings``, in metres."""
        stamp = self._clock.now().to_msg()
        image = Image(
            header=Header(stamp=stamp, frame_id="camera"),
            height=sensors.IMAGE_HEIGHT,
            width=sensors.IMAGE_WIDTH,
            encoding="rgb8",
            step=3 * sensors.IMAGE_WIDTH,
            data=array("B", readings["camera"].tobytes()),
        )
        self._image_publisher.publish(image)
        for side, distance in zip(self._sonar_publishers, readings["sonar"], strict=True):
            message = Range(
                header=Header(stamp=stamp, frame_id=f"sonar_{side}"),
                radiation_type=Range.ULTRASOUND,
                field_of_view=sensors.SONAR_APERTURE,
                min_range=sensors.SONAR_MIN_RANGE,
                max_range=sensors.SONAR_MAX_RANGE,
                range=float(distance),
            )
            self._sonar_publishers[side].publish(message)


@dataclass(frozen=True)
class _NaoSimParameters(SimulatorSettings, DomainParameters):
    pass


class NaoSim(GymBridge):
    """A ``GymBridge`` for the domain ``nao`` that also publishes the camera and sonar topics."""

    def __init__(self, **options: Any) -> None:
        super().__init__("nao_sim", _NaoSimParameters(domain="nao"), **options)
        simulator_name = self.get_parameter("simulator").value
        if simulator_name == "webots":
            raise RuleshieldError(
                "simulator:=webots requires a separate process. Start it with: "
                "ros2 launch ruleshield nao.launch.py simulator:=webots"
            )
        if simulator_name == "auto":
            self.get_logger().info(
                "simulator:=auto chose MuJoCo, because only nao.launch.py can start Webots"
            )
        self._simulator.reset(Level(), seed=0)  # reports a missing MuJoCo before the run starts
        self._sensor_publisher = SensorPublisher(self)

    def answer(self, request: Action) -> Observation | None:
        response = super().answer(request)
        if response:
            readings = unflatten(self._observation_space, np.frombuffer(response.data))
            self._sensor_publisher.publish_readings(readings)
        return response


create_node = NaoSim


def main() -> None:
    run_node(create_node)
