"""The package's own keypoint network, which also reports each joint's error and visibility. See docs/model-card.md."""

from typing import override

import cv2
import numpy as np

from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.networks.keypoints.base import KeypointNetwork, PoseEstimates, average_best_joints
from hierpose_ros.records import MAX_HIDDEN_SCORE, MIN_VISIBLE_SCORE
from hierpose_ros.utils.arrays import Array

_FULL_SCORE_ERROR = 0.011
"""The predicted mean absolute error, as a fraction of the crop height, that scores 1. Twice that scores 0.5."""
_MIN_LOCATABLE_PROBABILITY = 0.4
_MIN_VISIBLE_PROBABILITY = 0.5
_MAX_CORNER_ERROR = 0.06
"""As a fraction of the crop height. A refined box whose corners are less certain is not reported."""


class HierposeKeypoints(KeypointNetwork):
    """A fourth input channel marks the box, which tells the network whom to estimate in a crowded crop."""

    crop_scale = 1.25
    padding_value = 115

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        _, height, width, _ = network.input_shape
        self.input_size = (int(width or 0), int(height or 0))

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return output_shapes.keys() >= {"joints", "corners", "person_score"}

    @override
    def _preprocess_crop(self, crop: Array, box_size: Array) -> Array:
        left, top = np.maximum((self.input_size - box_size) / 2, 0).round().astype(int)
        width, height = self.input_size
        crop = cv2.cvtColor(crop, cv2.COLOR_BGR2BGRA)
        crop[..., 3] = 0
        crop[top : height - top, left : width - left, 3] = 255
        return crop[None]

    @override
    def _infer_poses(self, batch: Array) -> PoseEstimates:
        outputs = self._network(batch)
        x, y, errors, locatable_probabilities, visible_probabilities = np.moveaxis(
            outputs["joints"].astype(float), -1, 0
        )
        height = self.input_size[1]
        precisions = np.minimum(_FULL_SCORE_ERROR * height / errors, 1)
        scores = np.where(
            visible_probabilities >= _MIN_VISIBLE_PROBABILITY,
            np.maximum(precisions, MIN_VISIBLE_SCORE),
            np.minimum(precisions, MAX_HIDDEN_SCORE),
        )
        scores *= locatable_probabilities >= _MIN_LOCATABLE_PROBABILITY

        corners = outputs["corners"].astype(float)
        has_box = corners[..., 2].mean(1, keepdims=True) < _MAX_CORNER_ERROR * height
        # The person head was trained against random background. Joints that it can locate rule out harder negatives.
        joint_evidence = average_best_joints(locatable_probabilities * np.sqrt(precisions))
        return PoseEstimates(
            keypoints=np.stack([x - 0.5, y - 0.5, scores], axis=-1),  # The network's first pixel is centered on 0.5.
            boxes=np.where(has_box, corners[..., :2].reshape(-1, 4), np.nan),
            person_scores=outputs["person_score"] * joint_evidence,
        )
