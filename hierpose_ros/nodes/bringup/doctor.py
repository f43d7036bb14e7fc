"""Inspects a running graph for `hierpose doctor`."""

import time
from collections.abc import Iterator

import rclpy

from hierpose_ros.messages import topics
from hierpose_ros.messages.typestore import Message, deserialize_message
from hierpose_ros.nodes.bringup.wiring import PROCESSING_NODES, RIG_CAMERA_STAGES, VEHICLE_STAGES
from hierpose_ros.nodes.common.base import import_message_class
from hierpose_ros.nodes.common.diagnostics import LEVEL_OK

OBSERVATION_TIME_S = 4.0
"""Enough for discovery and two reports from each node."""
DIAGNOSTICS_QUEUE_DEPTH = 100


def check_graph(namespace: str) -> Iterator[tuple[bool, str]]:
    """Yield (is_ok, description) for each node in `namespace`, and for each one that is missing or duplicated."""
    prefix = f"{namespace.strip('/')}/".lstrip("/")
    all_node_names, statuses = _observe_graph()
    node_names = sorted(name for name in all_node_names if name.startswith(prefix))
    if not node_names:
        yield True, f"No graph is running in /{prefix}. If one is expected, check --namespace and ROS_DOMAIN_ID."
        return
    for name in node_names:
        if (status := statuses.get(name)) is None:
            yield False, f"{name} publishes no diagnostics. It is still downloading or compiling, or it hangs."
        else:
            values = ", ".join(f"{entry.key} {entry.value}" for entry in status.values)
            yield status.level == LEVEL_OK, f"{name}: {status.message} ({values})"
    for name in _list_required_nodes(node_names, prefix):
        if name not in node_names:
            yield False, f"{name} is not running. Start it."
        elif node_names.count(name) > 1:
            yield False, f"{name} is running {node_names.count(name)} times. Stop all but one."


def _list_required_nodes(node_names: list[str], prefix: str) -> list[str]:
    """Infer the type of rig from the running nodes, and return the nodes that it needs."""
    camera_prefixes = {
        name.removesuffix(stage) for name in node_names for stage in RIG_CAMERA_STAGES if name.endswith(f"/{stage}")
    } - {prefix}
    if not camera_prefixes and f"{prefix}fusion" not in node_names:
        return [prefix + stage for stage in VEHICLE_STAGES]
    camera_nodes = [camera_prefix + stage for camera_prefix in sorted(camera_prefixes) for stage in RIG_CAMERA_STAGES]
    return [*camera_nodes, f"{prefix}fusion"]


def _observe_graph() -> tuple[list[str], dict[str, Message]]:
    """Return the qualified names of this package's running nodes, and the latest DiagnosticStatus by node name."""
    rclpy.init(args=[])
    node = rclpy.create_node("hierpose_doctor")
    statuses: dict[str, Message] = {}

    def handle_diagnostics(data: bytes) -> None:
        statuses.update({status.name: status for status in deserialize_message(data, topics.DIAGNOSTICS.type).status})

    try:
        message_class = import_message_class(topics.DIAGNOSTICS.type)
        node.create_subscription(
            message_class, topics.DIAGNOSTICS.name, handle_diagnostics, DIAGNOSTICS_QUEUE_DEPTH, raw=True
        )
        deadline_s = time.monotonic() + OBSERVATION_TIME_S
        while time.monotonic() < deadline_s:
            rclpy.spin_once(node, timeout_sec=0.1)
        node_names = [
            f"{namespace}/{name}".lstrip("/")
            for name, namespace in node.get_node_names_and_namespaces()
            if name in (*PROCESSING_NODES, "player")
        ]
        return node_names, statuses
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
