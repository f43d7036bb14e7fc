"""The nodes of each rig. `ros2 launch` imports this in the system's Python, so it uses only the standard library."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from tempfile import NamedTemporaryFile
from typing import Any

from hierpose_ros.messages import topics

VEHICLE_STAGES = ("pose2d", "visual_odometry", "ground_plane", "lifting")
RIG_CAMERA_STAGES = ("pose2d", "lifting")
VISUALIZERS = ("visualizer", "overlay")
PROCESSING_NODES = (*VEHICLE_STAGES, "fusion", *VISUALIZERS)
"""Every executable but the player."""


@dataclass(frozen=True)
class NodeSpec:
    """One node of this package, independent of how it is started."""

    executable: str
    camera_name: str = ""
    """If set, the node runs in this camera's namespace, below the rig's."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    remappings: Mapping[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """A name that is unique within the rig."""
        return f"{self.camera_name}/{self.executable}".lstrip("/")

    def resolve_namespace(self, rig_namespace: str) -> str:
        """Return the node's absolute namespace."""
        return "/" + "/".join(filter(None, [rig_namespace.strip("/"), topics.sanitize_camera_name(self.camera_name)]))


def write_parameter_file(directory: str, parameters: Mapping[str, Any]) -> str:
    """Write `parameters` to a new file in `directory`, and return its path. ROS rejects nulls and empty arrays.

    The file is JSON, which is YAML with every string quoted. PyYAML leaves 0019 and 1e3 bare, and ROS reads numbers.
    """
    parameters = {name: value for name, value in parameters.items() if value not in (None, (), [])}
    with NamedTemporaryFile("w", encoding="utf-8", suffix=".json", dir=directory, delete=False) as file:
        json.dump({"/**": {"ros__parameters": parameters}}, file, ensure_ascii=False)
    return file.name


def build_vehicle_specs(remappings: Mapping[str, str], *, with_player: bool) -> list[NodeSpec]:
    """Return the nodes for one moving camera."""
    executables = [*VEHICLE_STAGES, *VISUALIZERS]
    if with_player:
        executables.append("player")
    return [NodeSpec(executable, remappings=remappings) for executable in executables]


def build_rig_specs(
    image_topics: Mapping[str, str], local_cameras: Sequence[str], *, with_fusion: bool, with_player: bool
) -> list[NodeSpec]:
    """Return the nodes that one computer runs for a fixed rig.

    `image_topics` maps every camera of the rig to its absolute topic, or to "" for the default, NAME/image. Only
    `local_cameras` get per-camera nodes. `with_fusion` also adds the visualizers.
    """
    topics.check_camera_names(image_topics)
    specs = []
    for name in local_cameras:
        parameters = {"graph.camera": name, "graph.cameras": list(local_cameras)}
        remappings = {topics.IMAGE.name: image_topics[name]} if image_topics[name] else {}
        specs += [NodeSpec(executable, name, parameters, remappings) for executable in RIG_CAMERA_STAGES]

    executables = ["fusion", *VISUALIZERS] if with_fusion else []
    if with_player:
        executables.append("player")
    remappings = {topics.IMAGE.for_camera(name).name: topic for name, topic in image_topics.items() if topic}
    return specs + [
        NodeSpec(executable, parameters={"graph.cameras": list(image_topics)}, remappings=remappings)
        for executable in executables
    ]
