"""Axis-aligned bounding boxes in pixels, stored as (x1, y1, x2, y2) on the last axis."""

import numpy as np

from hierpose_ros.utils.arrays import Array

_DEPTH_ORDER_MARGIN = 0.05  # Fraction of a box's height by which an occluder's bottom edge must be lower.


def get_centers(boxes: Array) -> Array:
    """Return the centers (..., 2) of `boxes` (..., 4)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_sizes(boxes: Array) -> Array:
    """Return the widths and heights (..., 2) of `boxes` (..., 4)."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_areas(boxes: Array) -> Array:
    """Return the areas (...) of `boxes` (..., 4). A box with a negative width or height has area zero."""
    return np.maximum(get_sizes(boxes), 0).prod(-1)


def from_centers(centers: Array, sizes: Array) -> Array:
    """Return the boxes (..., 4) with the given centers (..., 2) and sizes (..., 2)."""
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], axis=-1)


def clip_to_image(boxes: Array, width: int, height: int) -> Array:
    """Clip `boxes` (..., 4) to an image of `width` x `height` pixels."""
    return np.clip(boxes, 0, (width, height, width, height))


def compute_intersection_areas(first: Array, second: Array) -> Array:
    """Return the pairwise intersection areas (N, M) of `first` (N, 4) and `second` (M, 4)."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return np.maximum(bottom_right - top_left, 0).prod(-1)


def compute_iou(first: Array, second: Array) -> Array:
    """Return the pairwise intersection over union (N, M) of `first` (N, 4) and `second` (M, 4)."""
    intersections = compute_intersection_areas(first, second)
    unions = compute_areas(first)[:, None] + compute_areas(second) - intersections
    return intersections / np.maximum(unions, 1e-9)


def compute_nearer_mask(boxes: Array, others: Array) -> Array:
    """Return a mask (N, M) that is true where `others[m]` is nearer to the camera than `boxes[n]`.

    People stand on the ground, so the box whose bottom edge is lower in the image is the nearer one.
    """
    return others[:, 3] > boxes[:, 3:] + _DEPTH_ORDER_MARGIN * get_sizes(boxes)[:, 1:]


def compute_occluded_fractions(boxes: Array, others: Array) -> Array:
    """Return the fraction (N,) of each box that nearer `others` occlude. Overlapping occluders count twice, up to 1."""
    occluded_areas = (compute_intersection_areas(boxes, others) * compute_nearer_mask(boxes, others)).sum(1)
    return np.minimum(occluded_areas / np.maximum(compute_areas(boxes), 1), 1)


def contains_points(boxes: Array, points: Array) -> Array:
    """Return a mask (N,) of the `points` (N, 2) that lie in at least one of `boxes` (M, 4)."""
    is_inside = (points[:, None] >= boxes[None, :, :2]) & (points[:, None] <= boxes[None, :, 2:])
    return np.asarray(is_inside.all(-1).any(-1))
