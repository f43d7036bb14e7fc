"""The detector interface, and the post-processing that all families share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.utils.arrays import Array, Table
from hierpose_ros.utils.images import resize_image

MAX_STRIDE_PX = 32
"""The stride of the coarsest feature map. Input sizes are multiples of it."""
MAX_INPUT_PIXELS = 480_000
"""Larger images are downscaled. A KITTI frame, with pedestrians of 30 px, keeps its resolution."""
MIN_CALIBRATED_SCORE = 0.1
CONFIDENT_CALIBRATED_SCORE = 0.5
_MIN_BOX_SIZE_PX = 2
_NMS_IOU_THRESHOLD = 0.5
_PADDING_COLOR = (114, 114, 114)


@dataclass(frozen=True)
class Detections(Table):
    """The people detected in one image."""

    boxes: Array
    """(N, 4): x1, y1, x2, y2 in pixels."""
    scores: Array
    """(N,): calibrated so that, for every detector, a score of at least 0.5 may start a track."""


class Detector(ABC):
    """A person detector. A family implements `matches_outputs` and `propose_boxes`, and sets both thresholds."""

    min_raw_score: float
    """The network's score below which a box is discarded."""
    confident_raw_score: float
    """The network's score that is calibrated to CONFIDENT_CALIBRATED_SCORE."""

    def __init__(self, network: Network) -> None:
        self._network = network

    @staticmethod
    @abstractmethod
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        """Return whether a network with `output_shapes` belongs to this family."""

    @abstractmethod
    def propose_boxes(self, image: Array) -> tuple[Array, Array]:
        """Return (N, 4) boxes in pixels and their (N,) raw person scores, before non-maximum suppression."""

    def __call__(self, image: Array) -> Detections:
        """Detect the people in a BGR image."""
        boxes, raw_scores = self.propose_boxes(image)
        boxes = box_ops.clip_to_image(boxes, image.shape[1], image.shape[0])
        is_valid = (raw_scores > self.min_raw_score) & (box_ops.get_sizes(boxes).min(-1) >= _MIN_BOX_SIZE_PX)
        boxes = boxes[is_valid]
        raw_scores = raw_scores[is_valid]
        xywh_boxes = np.hstack([boxes[:, :2], box_ops.get_sizes(boxes)])
        indices = np.array(cv2.dnn.NMSBoxes(xywh_boxes.tolist(), raw_scores.tolist(), 0.0, _NMS_IOU_THRESHOLD), int)
        scores = np.interp(
            raw_scores[indices],
            (self.min_raw_score, self.confident_raw_score, 1),
            (MIN_CALIBRATED_SCORE, CONFIDENT_CALIBRATED_SCORE, 1),
        )
        return Detections(boxes[indices], scores)


def limit_input_size(width: int, height: int) -> tuple[int, int]:
    """Return (width, height) downscaled to at most MAX_INPUT_PIXELS, at the same aspect ratio."""
    scale = min(1.0, np.sqrt(MAX_INPUT_PIXELS / (width * height)))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def resize_and_pad(image: Array) -> tuple[Array, Array]:
    """Limit the size of `image` and pad it to multiples of MAX_STRIDE_PX. Return it, and (4,) factors for its boxes."""
    height, width = image.shape[:2]
    scaled_width, scaled_height = limit_input_size(width, height)
    padded_image = cv2.copyMakeBorder(
        resize_image(image, (scaled_width, scaled_height)),
        top=0,
        bottom=-scaled_height % MAX_STRIDE_PX,
        left=0,
        right=-scaled_width % MAX_STRIDE_PX,
        borderType=cv2.BORDER_CONSTANT,
        value=_PADDING_COLOR,
    )
    return padded_image, np.tile((width / scaled_width, height / scaled_height), 2)
