"""Forward the library's Python log records to a node's ROS logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.node import Node


class RosLogHandler(logging.Handler):
    """Writes each record to the logger of ``node``, and so to the console and ``/rosout``."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._ros_logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy raises if one call site logs at two severities, so each has a separate call.
        message = self.format(record)
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(message)
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(message)
        else:
            self._ros_logger.info(message)


@contextmanager
def forward_library_logs(node: Node) -> Iterator[None]:
    """Forward the records of the logger "ruleshield", from level INFO, to ``node``."""
    logger = logging.getLogger("ruleshield")
    handler = RosLogHandler(node)
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
