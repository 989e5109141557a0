cmake_minimum_required(VERSION 3.16)
project(ruleshield_nodes NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

ament_python_install_package(ruleshield_nodes)

# Each node is a module with a main(), and gets an executable of its name.
foreach(node concepts gym_bridge nao_sim perception policy recorder robot_sim rule_induction shield)
  configure_file(node.py.in ${PROJECT_BINARY_DIR}/nodes/${node} @ONLY)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/nodes/${node} DESTINATION lib/ruleshield_nodes)
endforeach()

# Launch files fall back on this interpreter, so they work without an activated virtual environment.
set(build_interpreter "${Python3_EXECUTABLE}")
if(DEFINED ENV{VIRTUAL_ENV})
  set(build_interpreter "$ENV{VIRTUAL_ENV}/bin/python3")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/build_interpreter "${build_interpreter}\n")
install(FILES ${PROJECT_BINARY_DIR}/build_interpreter DESTINATION share/ruleshield_nodes)

ament_package()
