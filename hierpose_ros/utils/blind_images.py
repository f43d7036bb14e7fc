"""Detects images that say nothing about the scene: those without contrast, and a frozen picture."""

import cv2
import numpy as np

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

_THUMBNAIL_SIDE_PX = 256
_CELL_SIDE_PX = 8  # Of the thumbnail. Averaging over a cell divides the sensor noise by this.
# An edge is a difference between adjacent cells that exceeds their median difference by this factor. In Gaussian
# noise, the largest of a few thousand is 6 times the median.
_MIN_EDGE_TO_NOISE_RATIO = 8.0
_EDGE_THRESHOLD_RANGE = (3.0, 16.0)  # In gray levels: above compression artifacts, and below a dense texture.


def make_thumbnail(image: Array) -> Array:
    """Subsample a BGR image to grayscale, without filtering."""
    height, width = image.shape[:2]
    size = (min(width, _THUMBNAIL_SIDE_PX), min(height, _THUMBNAIL_SIDE_PX))
    return cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_BGR2GRAY)


def has_contrast(thumbnail: Array) -> bool:
    """Return whether `thumbnail` has any edge. Its level, sensor noise and lens shading have no effect."""
    grid_size = [max(side // _CELL_SIDE_PX, 2) for side in thumbnail.shape[::-1]]
    cells = cv2.resize(thumbnail.astype(np.float32), grid_size, interpolation=cv2.INTER_AREA)
    differences = np.abs(np.concatenate([np.diff(cells, axis=axis).ravel() for axis in (0, 1)]))
    threshold = np.clip(_MIN_EDGE_TO_NOISE_RATIO * np.median(differences), *_EDGE_THRESHOLD_RANGE)
    return bool(differences.max() > threshold)


class FreezeDetector:
    """Detects a picture that has been identical for longer than `timeout_s`, which sensor noise rules out.

    Shorter runs are the repeated frames of a frame rate conversion. A `timeout_s` of zero disables the detection.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._thumbnail = np.zeros(0, np.uint8)
        self._change_stamp = 0

    def is_frozen(self, thumbnail: Array, stamp: int) -> bool:
        """Record the next image of the stream, and return whether the picture is frozen."""
        if stamp < self._change_stamp or not np.array_equal(thumbnail, self._thumbnail):
            self._thumbnail = thumbnail
            self._change_stamp = stamp
        return 0 < self._timeout_s < to_seconds(stamp - self._change_stamp)
