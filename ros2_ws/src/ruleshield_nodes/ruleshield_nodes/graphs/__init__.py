"""Graph definitions: one module with a ``GRAPH`` for each. This package does not import rclpy."""
