"""BlazePose: MediaPipe's landmark network, which regresses 39 landmarks of a single person."""

from typing import override

import cv2
import numpy as np
from scipy.special import expit

from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.networks.keypoints.base import KeypointNetwork, PoseEstimates
from hierpose_ros.utils.arrays import Array

_LANDMARK_OUTPUT_SHAPE = (1, 195)
"""39 landmarks of x, y, depth, visibility logit and presence logit."""
_MAX_PERSON_SCORE = 0.6
"""The network fits a body into any box, so its visibilities are weak evidence of a person."""
_MASK_MARGIN_FRACTION = 0.035
"""The unmasked margin on either side of the box, as a fraction of the crop width."""


class BlazePose(KeypointNetwork):
    """Any size of BlazePose. A keypoint's score is its predicted visibility."""

    crop_scale = 1.5
    input_size = (256, 256)

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        # The heatmap and segmentation outputs cost three times as much as the landmarks.
        shapes = network.output_shapes
        self._output_name = next(name for name, shape in shapes.items() if shape == _LANDMARK_OUTPUT_SHAPE)
        network.select_outputs([self._output_name])

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return _LANDMARK_OUTPUT_SHAPE in output_shapes.values()

    @override
    def _preprocess_crop(self, crop: Array, box_size: Array) -> Array:
        # The network assumes one person, but a pedestrian's square crop contains their neighbors: mask both sides.
        mask_width = round((0.5 - _MASK_MARGIN_FRACTION) * self.input_size[0] - box_size[0] / 2)
        if mask_width > 0:
            mean_color = cv2.mean(crop[:, mask_width:-mask_width])[:3]
            crop[:, :mask_width] = mean_color
            crop[:, -mask_width:] = mean_color
        return cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)[None] * np.float32(1 / 255)

    @override
    def _infer_poses(self, batch: Array) -> PoseEstimates:
        landmarks = self._network(batch)[self._output_name].reshape(len(batch), -1, 5).astype(float)
        x, y, _depth, visibility_logit, _presence_logit = np.moveaxis(landmarks, -1, 0)
        return PoseEstimates.from_keypoints(np.stack([x, y, expit(visibility_logit)], axis=-1), _MAX_PERSON_SCORE)
