<?xml version="1.0"?>
<package format="3">
  <name>ruleshield</name>
  <version>0.1.0</version>
  <description>Agents that learn readable rules from their failures and enforce them with a shield: the library and the launch files.</description>
  <maintainer email="maintainers@example.com">The ruleshield maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>ament_cmake_python</buildtool_depend>

  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-ruamel.yaml</exec_depend>
  <!-- For requirements/robot.txt: mcap has no rosdep key, so a robot needs a virtual environment. -->
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>ruleshield_nodes</exec_depend>
  <exec_depend>ruleshield_webots</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
