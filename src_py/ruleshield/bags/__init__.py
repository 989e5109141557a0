"""Read, write, repair and replay rosbags, without a ROS installation."""
