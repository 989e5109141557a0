<?xml version="1.0"?>
<package format="3">
  <name>ruleshield_webots</name>
  <version>0.1.0</version>
  <description>The Nao's room in Webots: a webots_ros2_driver plugin and a self-check.</description>
  <maintainer email="maintainers@example.com">The ruleshield maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ruleshield_interfaces</exec_depend>
  <exec_depend>ruleshield_nodes</exec_depend>
  <!-- Optional, so that rosdep does not install a simulator's driver on a robot. -->
  <exec_depend condition="$RULESHIELD_WEBOTS == 1">webots_ros2_driver</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
