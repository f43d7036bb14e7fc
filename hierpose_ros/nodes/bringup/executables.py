"""The entry point of every node's executable."""

import importlib
import os
import signal
from pathlib import Path

from ament_index_python.packages import get_package_share_directory

NODE_CLASS_NAMES = {
    "pose2d": "Pose2DNode",
    "visual_odometry": "OdometryNode",
    "ground_plane": "GroundNode",
    "lifting": "LiftingNode",
    "fusion": "FusionNode",
    "visualizer": "VisualizerNode",
    "overlay": "OverlayNode",
    "player": "PlayerNode",
}
"""By executable name, which is also the name of the module in `hierpose_ros.nodes`."""
IMAGE_PUBLISHERS = ("player", "overlay")

_FAST_DDS_2_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_3_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_FAST_DDS_VARIABLES = (_FAST_DDS_2_PROFILE_VARIABLE, _FAST_DDS_3_PROFILE_VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS")


def main(executable: str) -> None:
    # Before it spins, a node holds nothing that needs cleanup, so SIGINT may terminate it even during an import.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _select_fast_dds_profile("fastdds_images.xml" if executable in IMAGE_PUBLISHERS else "fastdds.xml")
    from hierpose_ros.nodes.common.base import run_node
    from hierpose_ros.utils.threads import limit_library_threads

    node_class = getattr(importlib.import_module(f"hierpose_ros.nodes.{executable}"), NODE_CLASS_NAMES[executable])
    limit_library_threads()
    run_node(node_class)


def _select_fast_dds_profile(file_name: str) -> None:
    """Use config/`file_name` unless the user has configured Fast DDS. Other middlewares ignore the variable."""
    if any(map(os.environ.get, _FAST_DDS_VARIABLES)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml")):
        return
    has_fast_dds_3 = os.environ.get("ROS_DISTRO", "") >= "kilted"
    variable = _FAST_DDS_3_PROFILE_VARIABLE if has_fast_dds_3 else _FAST_DDS_2_PROFILE_VARIABLE
    os.environ[variable] = str(Path(get_package_share_directory("hierpose_ros"), "config", file_name))
