"""Converts a launch plan into launch actions. This is the only module that imports `launch` and `launch_ros`."""

import atexit
import shutil
from pathlib import Path
from tempfile import mkdtemp

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from hierpose_ros.nodes.bringup.launch_plan import LaunchFile, ProcessSpec, list_arguments, plan_processes
from hierpose_ros.nodes.bringup.wiring import write_parameter_file

RESPAWN_DELAY_S = 1.0


def build_launch_description(launch_file: LaunchFile) -> LaunchDescription:
    share_directory = Path(get_package_share_directory("hierpose_ros"))

    def build_node_actions(context: LaunchContext) -> list[Node]:
        processes = plan_processes(launch_file, share_directory, context.launch_configurations)
        # A respawned node reads its parameter file again, so the directory lasts as long as the launch.
        parameter_directory = mkdtemp(prefix="hierpose_parameters_")
        atexit.register(shutil.rmtree, parameter_directory, ignore_errors=True)
        return [_build_node_action(process, parameter_directory) for process in processes]

    declarations = [
        DeclareLaunchArgument(argument.name, default_value=argument.default, description=argument.description)
        for argument in list_arguments(launch_file, share_directory)
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=build_node_actions)])


def _build_node_action(process: ProcessSpec, parameter_directory: str) -> Node:
    def handle_exit(event: ProcessExited, _: LaunchContext) -> list[Shutdown]:
        return [Shutdown(reason="invalid input or settings")] if event.returncode == process.fatal_exit_status else []

    return Node(
        package=process.package,
        executable=process.executable,
        namespace=process.namespace,
        parameters=[*process.parameter_files, write_parameter_file(parameter_directory, process.parameters)],
        remappings=process.remappings,
        arguments=process.arguments,
        output="screen",
        respawn=process.respawn,
        respawn_delay=RESPAWN_DELAY_S,
        on_exit=handle_exit,
    )
