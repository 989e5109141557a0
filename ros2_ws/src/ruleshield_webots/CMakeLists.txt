cmake_minimum_required(VERSION 3.16)
project(ruleshield_webots NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

ament_python_install_package(ruleshield_webots)
install(DIRECTORY launch resource DESTINATION share/ruleshield_webots PATTERN __pycache__ EXCLUDE)

ament_package()
