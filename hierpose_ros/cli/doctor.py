"""`hierpose doctor`."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError

type CheckResults = Iterator[tuple[bool, str]]
"""Whether each check passed, and its description."""

_REQUIRED_MODULES = (
    "numpy",
    "scipy",
    "numba",
    "cv2",
    "av",
    "onnx",
    "rosbags.highlevel",
    "mcap",
    "hierpose_ros.networks.backends.openvino",
)
_MIN_SHARED_MEMORY_MB = 48


def run_checks(settings: Settings, namespace: str) -> bool:
    """Print the result of every check, and return whether all passed."""
    all_passed = True
    for has_passed, description in _check_installation(settings, namespace):
        print(f"{'ok   ' if has_passed else 'FAULT'} {description}", flush=True)
        all_passed &= has_passed
    return all_passed


def _check_installation(settings: Settings, namespace: str) -> CheckResults:
    yield True, f"Python {platform.python_version()} on {platform.machine()}, {len(os.sched_getaffinity(0))} cores"
    versions = []
    for name in _REQUIRED_MODULES:
        try:
            module = import_module(name)
        except ImportError as error:
            yield False, f"{name} cannot be imported: {error}. Reinstall the package's dependencies with pip."
            return
        if hasattr(module, "__version__"):
            versions.append(f"{name} {module.__version__}")
    yield True, ", ".join(versions)
    yield from _check_networks(settings)
    if not find_spec("rclpy"):
        yield True, "ROS 2 is not sourced. `hierpose run` works without it; the nodes need it."
    elif not find_spec("hierpose_ros.msg"):
        yield False, "ROS 2 is sourced, but hierpose_ros.msg is missing. Build with colcon, and source the workspace."
    else:
        yield from _check_ros(namespace)


def _check_networks(settings: Settings) -> CheckResults:
    """Run each configured network once on the configured device. Nothing is downloaded."""
    import numpy as np

    from hierpose_ros.networks.runtime import Runtime
    from hierpose_ros.networks.selection import DETECTORS, KEYPOINT_NETWORKS

    device = settings.pose2d.device
    image = np.zeros((64, 64, 3), np.uint8)
    boxes = np.array([[0.0, 0, 32, 64]])
    for selector, arguments in ((DETECTORS, [image]), (KEYPOINT_NETWORKS, [image, boxes])):
        setting = f"pose2d.{selector.role}"
        name = getattr(settings.pose2d, selector.role)
        if name == "auto":
            name = selector.get_auto_choice(device)
        try:
            runtime = Runtime(device=device)
            if name is None or (name in selector.models and not selector.models[name].is_local):
                yield True, f"{setting} is not downloaded yet. The first run or `hierpose models auto` downloads it."
            else:
                selector.create_model(runtime.load_network(selector.resolve_path(name)))(*arguments)
                yield True, f"{setting}: {name} runs on {device}"
        except HierposeError as error:
            yield False, str(error)


def _check_ros(namespace: str) -> CheckResults:
    from hierpose_ros.nodes.bringup.doctor import check_graph

    yield True, f"ROS 2 {os.environ.get('ROS_DISTRO', '')}".strip() + f", domain {os.environ.get('ROS_DOMAIN_ID', 0)}"
    free_mb = shutil.disk_usage("/dev/shm").free >> 20
    if free_mb < _MIN_SHARED_MEMORY_MB:
        hint = "Run `fastdds shm clean`, or enlarge it."
        yield False, f"/dev/shm has {free_mb} MB free; image transport needs {_MIN_SHARED_MEMORY_MB} MB. {hint}"
    yield from check_graph(namespace)
