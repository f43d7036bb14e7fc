"""Plays a source through the ROS graph for `hierpose demo`."""

import logging
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Generator
from pathlib import Path

import rclpy
from ament_index_python.packages import get_package_share_directory
from rcl_interfaces.msg import Log
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.messages import topics
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import deserialize_message
from hierpose_ros.nodes.bringup.launch_plan import DUAL_CAMERA, MONO_VEHICLE
from hierpose_ros.nodes.bringup.local_graph import LocalGraph, isolate_ros_domain
from hierpose_ros.nodes.bringup.wiring import NodeSpec, build_rig_specs, build_vehicle_specs
from hierpose_ros.nodes.common.base import import_message_class, make_qos_profile
from hierpose_ros.records import Frame, People3D

QUEUE_DEPTH_MARGIN = 100
"""Added to the frame count, which is an estimate for some video containers."""
DISCOVERY_TIMEOUT_S = 120.0


def run_graph(
    source: MultiCameraSource, settings: Settings, on_warning: Callable[[str], None]
) -> Generator[tuple[list[Frame], People3D | None]]:
    """Yield each frame set of `source` with the graph's result for it, or None if there is none.

    The graph runs in lock-step, so a slow machine drops no frames. RViz starts if it is installed and has a display.
    `on_warning` receives the text of each warning and error that a node logs.
    """
    isolate_ros_domain()
    os.environ.setdefault("RCUTILS_CONSOLE_OUTPUT_FORMAT", "[{name}] {message}")
    parameters = settings.to_flat() | {
        "input.source": list(map(str, source.paths)),
        "graph.lock_step": True,
        "use_sim_time": True,
    }
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("demo", namespace=topics.NAMESPACE)
    results: deque[People3D] = deque()

    def handle_people(data: bytes) -> None:
        results.append(people_3d_from_msg(deserialize_message(data, topics.PEOPLE.type)))

    def handle_log(message: Log) -> None:
        if message.level >= logging.WARNING:  # The two scales are the same.
            on_warning(message.msg)

    qos = make_qos_profile(source.frame_count + QUEUE_DEPTH_MARGIN, is_latched=True)
    node.create_subscription(import_message_class(topics.PEOPLE.type), topics.PEOPLE.name, handle_people, qos, raw=True)
    node.create_subscription(Log, "/rosout", handle_log, qos)
    try:
        with LocalGraph(parameters) as graph:
            graph.start_nodes(build_node_specs(source))
            _start_rviz(graph, source, settings)
            _wait_for_discovery(node, graph)
            for frame_set in source:
                while not results and _is_player_running(graph):
                    rclpy.spin_once(node, timeout_sec=0.1)
                if not results:
                    # The player has exited, but its last result may still be in transit.
                    rclpy.spin_once(node, timeout_sec=1.0)
                has_result = results and results[0].stamp == frame_set[0].stamp
                yield frame_set, results.popleft() if has_result else None
    finally:
        node.destroy_node()
        rclpy.shutdown()


def build_node_specs(source: MultiCameraSource) -> list[NodeSpec]:
    """Return the nodes that play and process `source`."""
    if source.is_rig:
        image_topics = dict.fromkeys(source.camera_names, "")
        return build_rig_specs(image_topics, source.camera_names, with_fusion=True, with_player=True)
    return build_vehicle_specs({}, with_player=True)


def _wait_for_discovery(node: Node, graph: LocalGraph) -> None:
    """Return once the player is visible to `node`. Raises HierposeError if the middleware never connects them."""
    deadline_s = time.monotonic() + DISCOVERY_TIMEOUT_S
    while "player" not in node.get_node_names() and _is_player_running(graph):
        if time.monotonic() > deadline_s:
            raise HierposeError(
                f"The nodes did not discover each other within {DISCOVERY_TIMEOUT_S:.0f} s over "
                f"{rclpy.get_rmw_implementation_identifier()}. Unset RMW_IMPLEMENTATION, allow UDP on the loopback "
                "interface, or use `hierpose run`, which needs no ROS."
            )
        rclpy.spin_once(node, timeout_sec=0.1)


def _is_player_running(graph: LocalGraph) -> bool:
    """Return whether the player is still running. Raises HierposeError if any node has failed."""
    for label, process in graph.processes.items():
        if label != "rviz" and (exit_status := process.poll()):
            raise HierposeError(f"The {label} node exited with status {exit_status}. See its log above.")
    return graph.processes["player"].poll() is None


def _start_rviz(graph: LocalGraph, source: MultiCameraSource, settings: Settings) -> None:
    executable = shutil.which("rviz2")
    if not executable or not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return
    launch_file = DUAL_CAMERA if source.is_rig else MONO_VEHICLE
    config_path = Path(get_package_share_directory("hierpose_ros")) / "rviz" / f"{launch_file.name}.rviz"
    world_frame = DUAL_CAMERA.world_frame if source.is_rig else settings.odometry.frame
    fixed_frame = settings.graph.target_frame or world_frame
    graph.start_process(
        "rviz", [executable, "-d", str(config_path), "-f", fixed_frame, "--ros-args", "-p", "use_sim_time:=true"]
    )
