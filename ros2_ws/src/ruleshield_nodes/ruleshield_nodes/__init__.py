"""ROS 2 nodes that wrap the ruleshield library, and the graphs that connect them."""
