"""Plays an input through the ROS 2 nodes, and measures latency, CPU time, memory and recovery."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import rclpy
from rclpy.node import Node

from benchmarks.scores import Line
from hierpose_ros.config import Settings
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.messages import topics
from hierpose_ros.messages.common_messages import get_stamp
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import deserialize_message
from hierpose_ros.nodes.bringup.demo import build_node_specs
from hierpose_ros.nodes.bringup.local_graph import LocalGraph, isolate_ros_domain
from hierpose_ros.nodes.bringup.wiring import build_vehicle_specs
from hierpose_ros.nodes.common.base import import_message_class

WARM_UP_FRAMES = 20
"""The number of initial frames that the throughput and CPU figures exclude."""
DRAIN_TIMEOUT_S = 0.5
"""The time without a result, after the player has exited, that ends a playback."""
QUEUE_DEPTH = 100


@dataclass
class Playback:
    """The measurements of one playback. Times are on the monotonic clock."""

    publish_times_s: dict[int, float] = field(default_factory=dict)
    """When the player published each frame, by stamp."""
    results: list[tuple[float, bytes]] = field(default_factory=list)
    """The arrival time and the serialized PoseArray3D of each result."""
    startup_time_s: float = 0.0
    """From starting the nodes until the first result."""
    cpu_ms: dict[str, float] = field(default_factory=dict)
    """Per frame, by node."""
    pss_mb: list[float] = field(default_factory=list)
    """The nodes' total PSS after the warm-up, at every thousandth frame and at the end. Only in lock-step."""

    @property
    def fps(self) -> float:
        arrival_times_s = [arrival_time_s for arrival_time_s, _ in self.results[WARM_UP_FRAMES:]]
        return (len(arrival_times_s) - 1) / (arrival_times_s[-1] - arrival_times_s[0])

    def decode_results(self) -> tuple[list[Line], list[float]]:
        """Return a line for every published frame, empty if it was dropped, and each result's latency in seconds."""
        frame_indices = {stamp: index for index, stamp in enumerate(sorted(self.publish_times_s))}
        lines: list[Line] = [{"frame": index, "people": []} for index in frame_indices.values()]
        latencies_s = []
        for arrival_time_s, payload in self.results:
            people = people_3d_from_msg(deserialize_message(payload, topics.PEOPLE.type))
            lines[frame_indices[people.stamp]]["people"] = [vars(person) for person in people.people]
            latencies_s.append(arrival_time_s - self.publish_times_s[people.stamp])
        return lines, latencies_s


def play_through_graph(paths: list[Path], settings: Mapping[str, object]) -> Playback:
    """Start the nodes of the rig that `paths` form, play all of it, and stop them."""
    source = MultiCameraSource(paths, Settings.from_flat(settings))
    playback = Playback()
    info_topic = topics.CAMERA_INFO.for_camera(source.camera_names[0] if source.is_rig else "")

    def on_camera_info(payload: bytes) -> None:
        playback.publish_times_s.setdefault(get_stamp(deserialize_message(payload, info_topic.type)), time.monotonic())

    def on_people(payload: bytes) -> None:
        playback.results.append((time.monotonic(), payload))

    cpu_times_by_result_count: dict[int, dict[str, float]] = {}
    parameters = {**settings, "input.source": list(map(str, paths)), "use_sim_time": True}
    with _create_probe_node() as node, Path(os.devnull).open("w") as log, LocalGraph(parameters, log) as graph:
        for topic, callback in ((info_topic, on_camera_info), (topics.PEOPLE, on_people)):
            node.create_subscription(import_message_class(topic.type), topic.name, callback, QUEUE_DEPTH, raw=True)
        start_s = time.monotonic()
        graph.start_nodes(build_node_specs(source))
        processes = {name: psutil.Process(process.pid) for name, process in graph.processes.items()}
        while graph.processes["player"].poll() is None or time.monotonic() < playback.results[-1][0] + DRAIN_TIMEOUT_S:
            rclpy.spin_once(node, timeout_sec=0.1)
            result_count = len(playback.results)
            is_sample_due = result_count in (WARM_UP_FRAMES, source.frame_count - 2) or result_count % 1000 == 999
            if is_sample_due and result_count not in cpu_times_by_result_count:
                cpu_times = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
                cpu_times_by_result_count[result_count] = cpu_times
                if settings.get("graph.lock_step"):
                    playback.pss_mb.append(sum(process.memory_full_info().pss for process in processes.values()) / 1e6)

    playback.startup_time_s = playback.results[0][0] - start_s
    if len(cpu_times_by_result_count) > 1:
        (first_count, first_times), *_, (last_count, last_times) = cpu_times_by_result_count.items()
        playback.cpu_ms = {
            name: 1000 * (last_times[name] - first_times[name]) / (last_count - first_count) for name in processes
        }
    return playback


def measure_recovery(path: Path, settings: Mapping[str, object]) -> tuple[dict[str, float], float]:
    """Kill and restart each estimation node of the vehicle graph in turn.

    Returns the seconds from each node's restart until the next result, and the seconds that the shutdown takes.
    """
    arrival_times_s: list[float] = []

    def on_people(_: bytes) -> None:
        arrival_times_s.append(time.monotonic())

    def wait_for_result(earliest_time_s: float) -> float:
        while not arrival_times_s or arrival_times_s[-1] < earliest_time_s:
            rclpy.spin_once(node, timeout_sec=0.1)
        return arrival_times_s[-1]

    specs = build_vehicle_specs({}, with_player=True)
    recovery_times_s = {}
    with _create_probe_node() as node, Path(os.devnull).open("w") as log:
        message_class = import_message_class(topics.PEOPLE.type)
        node.create_subscription(message_class, topics.PEOPLE.name, on_people, QUEUE_DEPTH, raw=True)
        with LocalGraph({**settings, "input.source": str(path)}, log) as graph:
            graph.start_nodes(specs)
            for spec in (spec for spec in specs if spec.executable in ("pose2d", "visual_odometry", "lifting")):
                wait_for_result(wait_for_result(0) + 3)
                graph.processes[spec.label].kill()
                time.sleep(1.5)  # Lifting continues for one second with the latest camera pose.
                restart_s = time.monotonic()
                graph.start_nodes([spec])
                recovery_times_s[spec.label] = wait_for_result(restart_s + 0.5) - restart_s
            shutdown_start_s = time.monotonic()
        return recovery_times_s, time.monotonic() - shutdown_start_s


@contextmanager
def _create_probe_node() -> Iterator[Node]:
    """Yield a node in the graph's namespace, in a ROS domain that is restricted to this machine."""
    isolate_ros_domain()
    rclpy.init(args=[])
    node = rclpy.create_node("benchmark_probe", namespace=topics.NAMESPACE)
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.shutdown()
