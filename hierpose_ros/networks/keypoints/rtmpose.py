"""RTMPose: each keypoint is classified into horizontal and vertical sub-pixel bins (SimCC)."""

from typing import override

import numpy as np

from hierpose_ros.body.keypoint_layouts import COCO_INDICES
from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.networks.keypoints.base import KeypointNetwork, PoseEstimates
from hierpose_ros.networks.preprocessing import normalize_imagenet
from hierpose_ros.utils.arrays import Array

_DEFAULT_INPUT_WIDTH_PX = 192
_DEFAULT_INPUT_HEIGHT_PX = 256
_MIN_KEYPOINT_SCORE = 0.3
"""mmpose's threshold. SimCC has no bin outside the crop, so a joint that is not in it still gets a weak peak."""


class RtmPose(KeypointNetwork):
    """An RTMPose export of any input size, with a keypoint layout that contains the COCO joints."""

    crop_scale = 1.25

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        static_batch_size, *_, height, width = network.input_shape
        self.input_size = (width or _DEFAULT_INPUT_WIDTH_PX, height or _DEFAULT_INPUT_HEIGHT_PX)
        if static_batch_size is not None:
            self._batch_sizes = (1,)

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return output_shapes.keys() >= {"simcc_x", "simcc_y"}

    @override
    def _preprocess_crop(self, crop: Array, box_size: Array) -> Array:
        return normalize_imagenet(crop)

    @override
    def _infer_poses(self, batch: Array) -> PoseEstimates:
        outputs = self._network(batch)
        x_responses = outputs["simcc_x"]
        y_responses = outputs["simcc_y"]
        _, keypoint_count, x_bin_count = x_responses.shape
        if keypoint_count not in COCO_INDICES:
            raise ModelUnavailableError(
                f"{self._network.path} outputs {keypoint_count} keypoints; pose2d.keypoints expects a body model "
                f"with one of {sorted(COCO_INDICES)}."
            )
        bins_per_pixel = x_bin_count / self.input_size[0]
        x = x_responses.argmax(-1) / bins_per_pixel
        y = y_responses.argmax(-1) / bins_per_pixel
        # The lower peak, as in mmpose: a joint below the crop can still have a sharp horizontal peak.
        peaks = np.minimum(x_responses.max(-1), y_responses.max(-1))
        scores = np.where(peaks < _MIN_KEYPOINT_SCORE, 0.0, np.minimum(peaks, 1.0))
        return PoseEstimates.from_keypoints(np.stack([x, y, scores], axis=-1))
