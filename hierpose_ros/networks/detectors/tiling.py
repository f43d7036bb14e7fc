"""Detection in overlapping tiles, for networks that would distort a wide image too much."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.detectors.base import Detections
from hierpose_ros.utils.arrays import Array

MAX_TILE_ASPECT_RATIO = 2.0
"""Width over height. A 16:9 image is one tile, and a KITTI frame is two."""
TILE_OVERLAP_RATIO = 0.5
"""The overlap of adjacent tiles over the image height. A standing person is whole in at least one tile."""
MAX_TILE_COUNT = 8
"""Bounds the cost of an extremely wide image, whose tiles then exceed MAX_TILE_ASPECT_RATIO."""
_EDGE_MARGIN_RATIO = 0.03
"""A box that ends within this fraction of the image height of a tile's inner edge counts as truncated."""
_MIN_MERGE_IOU = 0.5
_MIN_CONTAINED_FRACTION = 0.7


def compute_tile_ranges(width: int, height: int) -> list[tuple[int, int]]:
    """Return the (start, stop) columns of the fewest equal, full-height tiles that cover an image."""
    overlap = TILE_OVERLAP_RATIO * height
    tile_count = math.ceil((width - overlap) / (MAX_TILE_ASPECT_RATIO * height - overlap))
    tile_count = min(max(tile_count, 1), MAX_TILE_COUNT)
    stride = (width - overlap) / tile_count
    return [(round(index * stride), round((index + 1) * stride + overlap)) for index in range(tile_count)]


def detect_in_tiles(image: Array, detect_tile: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the (N, 4) boxes, in image pixels, and (N,) scores that `detect_tile` finds in the tiles of `image`.

    A person who is whole in two tiles is returned twice; non-maximum suppression removes the duplicate.
    """
    height, width = image.shape[:2]
    merged = Detections(np.zeros((0, 4)), np.zeros(0))
    previous_stop = 0
    for start, stop in compute_tile_ranges(width, height):
        boxes, scores = detect_tile(image[:, start:stop])
        boxes = box_ops.clip_to_image(boxes, stop - start, height) + np.array([start, 0, start, 0])
        detections = Detections(boxes, scores)
        overlap_box = np.array([start, 0, previous_stop, height])
        merged = _merge_adjacent_tiles(merged, detections, overlap_box) if start else detections
        previous_stop = stop
    return merged.boxes, merged.scores


def _merge_adjacent_tiles(left: Detections, right: Detections, overlap_box: Array) -> Detections:
    """Combine the detections of two tiles that share the image region `overlap_box`.

    Two truncated boxes that agree inside the overlap become their union. Any other truncated box is discarded if it
    lies inside a complete box.
    """
    overlap_start, _, overlap_stop, height = overlap_box
    margin = _EDGE_MARGIN_RATIO * height
    left_indices = np.flatnonzero(left.boxes[:, 2] > overlap_stop - margin)
    right_indices = len(left) + np.flatnonzero(right.boxes[:, 0] < overlap_start + margin)
    boxes = np.concatenate([left.boxes, right.boxes])
    scores = np.concatenate([left.scores, right.scores])
    is_truncated = np.isin(np.arange(len(boxes)), np.concatenate([left_indices, right_indices]))

    clipped_boxes = np.clip(boxes, np.tile(overlap_box[:2], 2), np.tile(overlap_box[2:], 2))
    iou = box_ops.compute_iou(clipped_boxes[left_indices], clipped_boxes[right_indices])
    for row, column in zip(*linear_sum_assignment(iou, maximize=True), strict=True):
        if iou[row, column] >= _MIN_MERGE_IOU:
            # The left box becomes the union. It contains the right box, which is therefore discarded below.
            pair = [left_indices[row], right_indices[column]]
            boxes[pair[0]] = np.concatenate([boxes[pair, :2].min(0), boxes[pair, 2:].max(0)])
            scores[pair[0]] = scores[pair].max()
            is_truncated[pair[0]] = False

    intersections = box_ops.compute_intersection_areas(boxes, boxes[~is_truncated])
    is_contained = (intersections > _MIN_CONTAINED_FRACTION * box_ops.compute_areas(boxes)[:, None]).any(1)
    keep_mask = ~(is_truncated & is_contained)
    return Detections(boxes[keep_mask], scores[keep_mask])
