cmake_minimum_required(VERSION 3.16)
project(ruleshield NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

ament_python_install_package(ruleshield PACKAGE_DIR src_py/ruleshield)
install(DIRECTORY launch webots_worlds DESTINATION share/ruleshield PATTERN __pycache__ EXCLUDE)

configure_file(src_py/ruleshield/__main__.py bin/ruleshield COPYONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/ruleshield DESTINATION bin)

ament_package()
