"""The package's own person detector: anchor-free, with three feature maps. See docs/model-card.md."""

from typing import override

import numpy as np
from scipy.special import expit, logit

from hierpose_ros.networks.backends.base import Shape
from hierpose_ros.networks.detectors.base import Detector, resize_and_pad
from hierpose_ros.utils.arrays import Array

_STRIDES = {"stride8": 8, "stride16": 16, "stride32": 32}


class HierposeDetector(Detector):
    """Each cell holds a score logit and the log distances, in strides, to the left, top, right and bottom."""

    min_raw_score = 0.12
    confident_raw_score = 0.45

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return output_shapes.keys() >= _STRIDES.keys()

    @override
    def propose_boxes(self, image: Array) -> tuple[Array, Array]:
        padded_image, box_scales = resize_and_pad(image)
        outputs = self._network(padded_image[None])
        boxes = []
        logits = []
        for name, stride in _STRIDES.items():
            feature_map = outputs[name][0]
            rows, columns = np.nonzero(feature_map[..., 0] > logit(self.min_raw_score))
            cells = feature_map[rows, columns].astype(float)
            centers = np.column_stack([columns, rows, columns, rows]) + 0.5
            boxes.append(stride * (centers + np.exp(cells[:, 1:]) * (-1, -1, 1, 1)))
            logits.append(cells[:, 0])
        return np.concatenate(boxes) * box_scales, expit(np.concatenate(logits))
