"""The robot's world model, built from scans, point clouds, detections and odometry."""
