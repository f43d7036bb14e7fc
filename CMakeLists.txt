cmake_minimum_required(VERSION 3.20)
project(hierpose_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs sensor_msgs std_msgs)

# rosidl has already made a Python package of this name, with which ament_python_install_package would collide.
ament_get_python_install_dir(python_dir)
install(
  DIRECTORY ${PROJECT_NAME}/ DESTINATION "${python_dir}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE
  PATTERN "msg" EXCLUDE
)
install(FILES ${messages} DESTINATION "${python_dir}/${PROJECT_NAME}/messages/msg")

foreach(node pose2d visual_odometry ground_plane lifting fusion visualizer overlay player)
  configure_file(tools/node.py.in "executables/${node}" @ONLY)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/executables/${node}" DESTINATION "lib/${PROJECT_NAME}")
endforeach()

install(DIRECTORY config launch rviz DESTINATION "share/${PROJECT_NAME}" PATTERN "__pycache__" EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
