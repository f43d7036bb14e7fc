"""YOLOX: an anchor-free detector with one prediction per cell of three feature maps."""

from typing import override

import cv2
import numpy as np

from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.networks.detectors.base import Detector, resize_and_pad
from hierpose_ros.utils.arrays import Array

_CHANNEL_COUNT = 85
"""Center offset (2), log size (2), objectness, and COCO's 80 classes, of which the first is 'person'."""
_FEATURE_MAP_COUNT = 3


class Yolox(Detector):
    """Exports fix the input size only where they flatten the feature maps, so the graph is cut before that."""

    min_raw_score = 0.1
    confident_raw_score = 0.5

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        shapes = network.get_operator_input_shapes("Reshape")
        self._output_names = [name for name, shape in shapes.items() if shape[1:2] == (_CHANNEL_COUNT,)]
        if len(self._output_names) != _FEATURE_MAP_COUNT:
            raise ModelUnavailableError(
                f"{network.path} has the output of YOLOX, but {len(self._output_names)} feature maps of "
                f"{_CHANNEL_COUNT} channels instead of {_FEATURE_MAP_COUNT}. Export it again."
            )
        network.select_outputs(self._output_names)

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return {shape[-1:] for shape in output_shapes.values()} == {(_CHANNEL_COUNT,)}

    @override
    def propose_boxes(self, image: Array) -> tuple[Array, Array]:
        padded_image, box_scales = resize_and_pad(image)
        outputs = self._network(cv2.dnn.blobFromImage(padded_image))
        decoded = [self._decode_feature_map(outputs[name][0], padded_image.shape[0]) for name in self._output_names]
        boxes, scores = map(np.concatenate, zip(*decoded, strict=True))
        return boxes * box_scales, scores

    def _decode_feature_map(self, feature_map: Array, input_height: int) -> tuple[Array, Array]:
        """Return the boxes, in input pixels, and scores of the cells of an (85, rows, columns) feature map."""
        stride = input_height / feature_map.shape[1]
        rows, columns = np.nonzero(feature_map[4] * feature_map[5] > self.min_raw_score)
        x, y, log_width, log_height, objectness, person_score = feature_map[:6, rows, columns].astype(float)
        centers = np.column_stack([columns + x, rows + y])
        sizes = np.exp(np.column_stack([log_width, log_height]))
        return stride * box_ops.from_centers(centers, sizes), objectness * person_score
