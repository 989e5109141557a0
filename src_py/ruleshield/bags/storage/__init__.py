"""Readers and writers of the rosbag storage formats: MCAP, SQLite and ROS 1."""
