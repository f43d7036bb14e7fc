"""The launch files' arguments, and the processes that their values imply.

`ros2 launch` imports this in the system's Python, so it uses only the standard library. `launch_actions` turns its
results into launch actions.
"""

import json
import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hierpose_ros.errors import EXIT_STATUS_BAD_INPUT, HierposeError
from hierpose_ros.messages import topics
from hierpose_ros.nodes.bringup.wiring import NodeSpec, build_rig_specs, build_vehicle_specs

type ArgumentValues = Mapping[str, str]
"""The value of every launch argument, by name."""


@dataclass(frozen=True)
class LaunchArgument:
    name: str
    description: str
    default: str = ""
    setting: str = ""
    """The setting that a non-empty value overrides. With an empty value, `params_file` decides."""


@dataclass(frozen=True)
class LaunchFile:
    name: str
    """The stem of the launch file, and of its files in config/ and rviz/."""
    world_frame: str
    arguments: tuple[LaunchArgument, ...]
    """In addition to those that all launch files have."""
    build_node_specs: Callable[[ArgumentValues], list[NodeSpec]]


@dataclass(frozen=True)
class ProcessSpec:
    """The arguments of one `launch_ros.actions.Node`."""

    package: str
    executable: str
    namespace: str
    parameter_files: list[str]
    parameters: dict[str, bool | str | list[str]]
    """These override the files. Settings stay strings: the nodes validate them, and a directory 0017 is no number."""
    remappings: list[tuple[str, str]]
    arguments: list[str]
    respawn: bool
    fatal_exit_status: int | None
    """The exit status that shuts the launch down, because a respawn would fail in the same way."""


INPUT_ARGUMENTS = (
    LaunchArgument(
        "source",
        "A sequence, image directory, video or bag to play. Comma-separated for a rig.",
        setting="input.source",
    ),
    LaunchArgument("calibration", "A calibration file that overrides CameraInfo.", setting="input.calibration"),
    LaunchArgument("calibration_unit", "Of its translations: m, cm, mm, in or ft.", setting="input.calibration_unit"),
    LaunchArgument("image_size", "WIDTHxHEIGHT of a calibration that has no size.", setting="input.image_size"),
    LaunchArgument("fov", "Horizontal field of view in degrees, for an uncalibrated camera.", setting="input.fov"),
    LaunchArgument("fps", "Frame rate of a source that has no stamps.", setting="input.fps"),
)


def list_arguments(launch_file: LaunchFile, share_directory: Path) -> list[LaunchArgument]:
    """Return every argument of `launch_file`. `share_directory` is the package's, and contains config/ and rviz/."""
    return [
        *INPUT_ARGUMENTS,
        LaunchArgument("target_frame", "The output frame, if not the world frame.", setting="graph.target_frame"),
        LaunchArgument(
            "lock_step", "true: play the source at the graph's speed, and drop no frames.", setting="graph.lock_step"
        ),
        LaunchArgument("device", "The inference device: cpu, cuda or tensorrt.", setting="pose2d.device"),
        *launch_file.arguments,
        LaunchArgument("namespace", "The namespace of the nodes and their topics.", topics.NAMESPACE.strip("/")),
        LaunchArgument(
            "params_file", "Parameters for all nodes.", str(share_directory / "config" / f"{launch_file.name}.yaml")
        ),
        LaunchArgument("rviz", "true: start RViz.", "false"),
        LaunchArgument("use_sim_time", "true: use /clock. The default is true with a source, and false without."),
    ]


def plan_processes(launch_file: LaunchFile, share_directory: Path, values: ArgumentValues) -> list[ProcessSpec]:
    """Return the processes that `launch_file` starts for the argument `values`. Invalid values raise HierposeError."""
    if not Path(values["params_file"]).is_file():
        raise HierposeError(f"params_file:={values['params_file']} does not exist.")
    use_sim_time = _parse_boolean(values, "use_sim_time") if values["use_sim_time"] else bool(values["source"])
    settings = _collect_settings(list_arguments(launch_file, share_directory), values)
    replay_remappings = _build_replay_remappings(values)
    processes = [
        ProcessSpec(
            package="hierpose_ros",
            executable=spec.executable,
            namespace=spec.resolve_namespace(values["namespace"]),
            parameter_files=[values["params_file"]],
            parameters={**settings, **spec.parameters, "use_sim_time": use_sim_time},
            remappings=[*spec.remappings.items(), *replay_remappings],
            arguments=[],
            respawn=spec.executable != "player",
            fatal_exit_status=EXIT_STATUS_BAD_INPUT,
        )
        for spec in launch_file.build_node_specs(values)
    ]
    if _parse_boolean(values, "rviz"):
        rviz_config = share_directory / "rviz" / f"{launch_file.name}.rviz"
        display_remappings = [(topic.default_name, topic.name) for topic in (topics.MARKERS, topics.OVERLAY)]
        processes.append(
            ProcessSpec(
                package="rviz2",
                executable="rviz2",
                namespace="/" + values["namespace"].strip("/"),
                parameter_files=[],
                parameters={"use_sim_time": use_sim_time},
                remappings=display_remappings + replay_remappings,
                arguments=["-d", str(rviz_config), "-f", values["target_frame"] or launch_file.world_frame],
                respawn=False,
                fatal_exit_status=None,
            )
        )
    return processes


def _parse_boolean(values: ArgumentValues, name: str) -> bool:
    value = values[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise HierposeError(f"{name}:={values[name]} is not a boolean. Use true or false.")
    return value in ("true", "1")


def _collect_settings(arguments: Iterable[LaunchArgument], values: ArgumentValues) -> dict[str, str]:
    return {
        argument.setting: values[argument.name] for argument in arguments if argument.setting and values[argument.name]
    }


def _build_replay_remappings(values: ArgumentValues) -> list[tuple[str, str]]:
    """Move TF and /clock into a replay's non-default namespace, so that several replays can run concurrently."""
    namespace = "/" + values["namespace"].strip("/")
    if not values["source"] or namespace in (topics.NAMESPACE, "/"):
        return []
    return [(topic.name, namespace + topic.name) for topic in (topics.TF, topics.TF_STATIC, topics.CLOCK)]


def _build_mono_vehicle_specs(values: ArgumentValues) -> list[NodeSpec]:
    remappings = {topics.IMAGE.name: values["image"], topics.CAMERA_INFO.name: values["camera_info"]}
    return build_vehicle_specs(remappings, with_player=bool(values["source"]))


def _build_dual_camera_specs(values: ArgumentValues) -> list[NodeSpec]:
    explicit_topics = _parse_image_topics(values["images"])
    image_topics = explicit_topics or dict.fromkeys(_query_camera_names(values), "")
    local_cameras = _select_local_cameras(values["cameras"], list(image_topics))
    with_fusion = _parse_boolean(values, "fusion")
    with_player = with_fusion and bool(values["source"])
    specs = build_rig_specs(image_topics, local_cameras, with_fusion=with_fusion, with_player=with_player)
    # If the source is a bag, `images` also selects its topics.
    return [
        replace(spec, parameters={**spec.parameters, "input.topic": values["images"]})
        if spec.executable == "player" and explicit_topics
        else spec
        for spec in specs
    ]


def _parse_image_topics(images: str) -> dict[str, str]:
    """Parse 'NAME=TOPIC,NAME=TOPIC' into absolute topics by camera name."""
    image_topics = {}
    for entry in filter(None, map(str.strip, images.split(","))):
        name, _, topic = entry.partition("=")
        if not (name and topic):
            raise HierposeError(f"images:={images} does not have the form NAME=TOPIC,NAME=TOPIC.")
        if name in image_topics:
            raise HierposeError(f"images:={images} lists the camera '{name}' twice.")
        image_topics[name] = "/" + topic.lstrip("/")
    return image_topics


def _select_local_cameras(cameras: str, camera_names: list[str]) -> list[str]:
    if cameras == "all":
        return camera_names
    if cameras == "none":
        return []
    requested_names = [name.strip() for name in cameras.split(",")]
    if unknown_names := [name for name in requested_names if name not in camera_names]:
        raise HierposeError(
            f"cameras:={cameras} includes {', '.join(unknown_names)}; the rig's cameras are {', '.join(camera_names)}."
        )
    return requested_names


def _query_camera_names(values: ArgumentValues) -> list[str]:
    """Return the rig's camera names, read by the nodes' interpreter, because launch's lacks the file readers."""
    settings = json.dumps(_collect_settings(INPUT_ARGUMENTS, values))
    command = ["python3", "-m", "hierpose_ros.nodes.bringup.camera_names", settings]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise HierposeError(result.stderr.strip().rpartition("\n")[2])
    return json.loads(result.stdout)


MONO_VEHICLE = LaunchFile(
    name="mono_vehicle",
    world_frame="odom",
    arguments=(
        LaunchArgument("camera_height", "Height above the ground in metres.", setting="ground.camera_height"),
        LaunchArgument("camera_pitch", "Degrees, positive looking down, if not on TF.", setting="ground.camera_pitch"),
        LaunchArgument("base_frame", "The vehicle's frame, if not base_link.", setting="odometry.base_frame"),
        LaunchArgument("odometry", "auto, visual, tf, static, oxts, or an Odometry /topic.", setting="odometry.source"),
        LaunchArgument("image", "The camera's Image or CompressedImage topic.", "image"),
        LaunchArgument("camera_info", "The CameraInfo topic, if it is not the image topic's sibling.", "camera_info"),
    ),
    build_node_specs=_build_mono_vehicle_specs,
)

DUAL_CAMERA = LaunchFile(
    name="dual_camera",
    world_frame="world",
    arguments=(
        LaunchArgument(
            "floor", "The floor's z in the calibration's world. If unset, it is estimated.", setting="ground.floor"
        ),
        LaunchArgument("images", "Comma-separated NAME=TOPIC pairs. The default is NAME/image for every camera."),
        LaunchArgument("cameras", "The cameras whose nodes run on this computer: comma-separated, all or none.", "all"),
        LaunchArgument("fusion", "false: fusion, the visualizers and the player run on another computer.", "true"),
    ),
    build_node_specs=_build_dual_camera_specs,
)
