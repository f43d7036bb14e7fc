"""Person detectors, one module per network family."""

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.backends.base import Network
from hierpose_ros.networks.detectors.base import Detections, Detector
from hierpose_ros.networks.detectors.detr import Detr
from hierpose_ros.networks.detectors.dfine import DFine
from hierpose_ros.networks.detectors.hierpose import HierposeDetector
from hierpose_ros.networks.detectors.yolox import Yolox

__all__ = ["Detections", "Detector", "create_detector"]

_FAMILIES: tuple[type[Detector], ...] = (HierposeDetector, Detr, DFine, Yolox)


def create_detector(network: Network) -> Detector:
    """Wrap `network` in the first detector family that matches its outputs."""
    for family in _FAMILIES:
        if family.matches_outputs(network.output_shapes):
            return family(network)
    raise ModelUnavailableError(
        f"{network.path} has the outputs {network.output_shapes}; pose2d.detector expects a D-FINE, DETR or YOLOX "
        "network trained on COCO."
    )
