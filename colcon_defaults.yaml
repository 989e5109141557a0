# colcon does not look below a package.xml, so the workspace is named beside the root package.
build:
  base-paths: [., ros2_ws/src]
