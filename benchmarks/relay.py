"""A bare rclpy relay of Twist messages: ``python -m benchmarks.relay IN OUT plain|events``."""

import sys
from contextlib import suppress

import rclpy
from geometry_msgs.msg import Twist
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.experimental import EventsExecutor


def main() -> None:
    input_topic, output_topic, executor_name = sys.argv[1:4]
    rclpy.init()
    node = rclpy.create_node(f"{executor_name}_relay")
    publisher = node.create_publisher(Twist, output_topic, 10)
    node.create_subscription(Twist, input_topic, publisher.publish, 10)
    executor = EventsExecutor() if executor_name == "events" else SingleThreadedExecutor()
    executor.add_node(node)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        while rclpy.ok():
            executor.spin_once(timeout_sec=0.05)


if __name__ == "__main__":
    main()
