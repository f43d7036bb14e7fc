"""DETR: a fixed number of object queries, each with a softmax over the classes and a normalized box."""

from collections.abc import Mapping
from typing import override

import numpy as np
from scipy.special import softmax

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.backends.base import Shape
from hierpose_ros.networks.detectors.base import MAX_STRIDE_PX, Detector, limit_input_size
from hierpose_ros.networks.preprocessing import normalize_imagenet
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image

QUERY_OUTPUTS = frozenset({"logits", "pred_boxes"})
"""The output names of DETR and its descendants."""
CLASS_COUNT = 92
"""COCO's 91 category ids and the no-object class."""
_PERSON_CLASS = 1
_MIN_INPUT_PIXELS = 230_000
"""DETR was trained on large images. In a smaller one, its boxes cut off heads."""
_MAX_UPSCALING = 2


class Detr(Detector):
    """DETR was trained at many sizes with normalized position encodings, so its input keeps the aspect ratio."""

    min_raw_score = 0.4
    confident_raw_score = 0.93

    @staticmethod
    @override
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        return output_shapes.keys() >= QUERY_OUTPUTS and output_shapes["logits"][-1] == CLASS_COUNT

    @override
    def propose_boxes(self, image: Array) -> tuple[Array, Array]:
        height, width = image.shape[:2]
        *_, static_height, static_width = self._network.input_shape
        factor = np.clip(np.sqrt(_MIN_INPUT_PIXELS / (width * height)), 1, _MAX_UPSCALING)
        scaled_width, scaled_height = limit_input_size(round(factor * width), round(factor * height))
        input_size = (static_width or _round_to_stride(scaled_width), static_height or _round_to_stride(scaled_height))
        outputs = self._network(normalize_imagenet(resize_image(image, input_size)))
        scores = softmax(outputs["logits"][0].astype(float), axis=-1)[:, _PERSON_CLASS]
        return decode_query_boxes(outputs, width, height), scores


def decode_query_boxes(outputs: Mapping[str, Array], width: int, height: int) -> Array:
    """Convert the normalized centers and sizes in `outputs` to (N, 4) boxes in an image of `width` x `height`."""
    normalized_boxes = outputs["pred_boxes"][0].astype(float)
    return box_ops.from_centers(normalized_boxes[:, :2], normalized_boxes[:, 2:]) * (width, height, width, height)


def _round_to_stride(size: int) -> int:
    return max(round(size / MAX_STRIDE_PX), 1) * MAX_STRIDE_PX
