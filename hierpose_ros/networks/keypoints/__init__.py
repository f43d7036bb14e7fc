"""Top-down keypoint networks, one module per network family."""

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.backends.base import Network
from hierpose_ros.networks.keypoints.base import KeypointNetwork, PoseEstimates
from hierpose_ros.networks.keypoints.blazepose import BlazePose
from hierpose_ros.networks.keypoints.hierpose import HierposeKeypoints
from hierpose_ros.networks.keypoints.rtmpose import RtmPose

__all__ = ["KeypointNetwork", "PoseEstimates", "create_keypoint_network"]

_FAMILIES: tuple[type[KeypointNetwork], ...] = (HierposeKeypoints, RtmPose, BlazePose)


def create_keypoint_network(network: Network) -> KeypointNetwork:
    """Wrap `network` in the first keypoint network family that matches its outputs."""
    for family in _FAMILIES:
        if family.matches_outputs(network.output_shapes):
            return family(network)
    raise ModelUnavailableError(
        f"{network.path} has the outputs {network.output_shapes}; pose2d.keypoints expects an RTMPose or BlazePose "
        "network."
    )
