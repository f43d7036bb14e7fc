"""D-FINE: a descendant of DETR with a sigmoid score for each of COCO's 80 classes."""

from typing import override

import cv2
import numpy as np
from scipy.special import expit

from hierpose_ros.networks.backends.base import Shape
from hierpose_ros.networks.detectors.base import Detector
from hierpose_ros.networks.detectors.detr import QUERY_OUTPUTS, decode_query_boxes
from hierpose_ros.networks.detectors.tiling import detect_in_tiles
from hierpose_ros.utils.arrays import Array

_TRAINING_SIZE_PX = 640
_PERSON_CLASS = 0


class DFine(Detector):
    """Every image, or tile of a wide image, is stretched to 640x640.

    D-FINE-nano was trained at that size only and encodes absolute positions. It also selects its 300 queries from
    the encoder's tokens, of which a small input has too few.
    """

    min_raw_score = 0.25
    confident_raw_score = 0.5

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return output_shapes.keys() >= QUERY_OUTPUTS

    @override
    def propose_boxes(self, image: Array) -> tuple[Array, Array]:
        return detect_in_tiles(image, self._detect_tile)

    def _detect_tile(self, tile: Array) -> tuple[Array, Array]:
        height, width = tile.shape[:2]
        *_, static_height, static_width = self._network.input_shape
        input_size = (static_width or _TRAINING_SIZE_PX, static_height or _TRAINING_SIZE_PX)
        outputs = self._network(cv2.dnn.blobFromImage(_stretch_image(tile, input_size), 1 / 255, swapRB=True))
        scores = expit(outputs["logits"][0, :, _PERSON_CLASS].astype(float))
        is_valid = scores > self.min_raw_score
        return decode_query_boxes(outputs, width, height)[is_valid], scores[is_valid]


def _stretch_image(image: Array, size: tuple[int, int]) -> Array:
    """Resize to `size` (width, height), antialiasing each axis that shrinks, as the training pipeline does."""
    reduced_size = np.minimum(image.shape[1::-1], size).tolist()
    return cv2.resize(cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA), size)
