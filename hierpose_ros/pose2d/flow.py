"""Sparse optical flow between two frames: the shift of the background, and of each person."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.utils.arrays import Array, compute_norm
from hierpose_ros.utils.images import resize_image

_MAX_PIXELS = 250_000
"""Enough to follow a pedestrian of 30 px in a KITTI frame."""
_WINDOW_SIZE = (11, 11)
_PYRAMID_LEVELS = 3
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
_TORSO_POINTS = np.stack(np.meshgrid([0.38, 0.5, 0.62], np.linspace(0.1, 0.55, 5)), -1).reshape(-1, 2)
"""In fractions of the box. Limbs swing, and the corners are background."""
_BACKGROUND_POINTS = np.stack(np.meshgrid(np.linspace(0.08, 0.92, 8), np.linspace(0.1, 0.7, 5)), -1).reshape(-1, 2)
_MIN_INLIER_COUNT = 5
_INLIER_THRESHOLD = 0.025
"""Relative to the height of the box."""
_MAX_PHOTOMETRIC_ERROR = 14.0
"""The mean difference of a window, in gray levels."""


@dataclass(frozen=True)
class FlowImage:
    """A frame, downscaled and in grayscale."""

    gray: Array
    scale: float

    @classmethod
    def from_image(cls, image: Array) -> Self:
        height, width = image.shape[:2]
        scale = min(1.0, np.sqrt(_MAX_PIXELS / (width * height)))
        size = (max(round(width * scale), 1), max(round(height * scale), 1))
        return cls(cv2.cvtColor(resize_image(image, size), cv2.COLOR_BGR2GRAY), size[0] / width)


@dataclass(frozen=True)
class FlowResult:
    """Shifts in pixels of the full image."""

    background: Array
    people: Array
    """(N, 2): NaN where too few points agree."""

    @classmethod
    def create_unknown(cls, person_count: int) -> Self:
        return cls(np.zeros(2), np.full((person_count, 2), np.nan))


def estimate_flow(previous: FlowImage, current: FlowImage, boxes: Array, predicted_shifts: Array) -> FlowResult:
    """Follow the people in `boxes` (N, 4) of `previous`, starting the search at `predicted_shifts` (N, 2)."""
    boxes = boxes * previous.scale
    predicted_shifts = predicted_shifts * previous.scale
    torso_points = boxes[:, None, :2] + _TORSO_POINTS * box_ops.get_sizes(boxes)[:, None]
    background_points = _BACKGROUND_POINTS * previous.gray.shape[::-1]
    background_points = background_points[~box_ops.contains_points(boxes, background_points)]
    points = np.concatenate([torso_points.reshape(-1, 2), background_points]).astype(np.float32)
    torso_point_count = len(boxes) * len(_TORSO_POINTS)
    predicted_points = points.copy()
    predicted_points[:torso_point_count] += np.repeat(predicted_shifts, len(_TORSO_POINTS), axis=0)
    tracked_points, status, errors = cv2.calcOpticalFlowPyrLK(
        previous.gray,
        current.gray,
        points,
        predicted_points,
        winSize=_WINDOW_SIZE,
        maxLevel=_PYRAMID_LEVELS,
        criteria=_TERMINATION_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    shifts = (tracked_points - points).astype(float)
    is_valid = (status.ravel() > 0) & (errors.ravel() < _MAX_PHOTOMETRIC_ERROR)

    background_shifts = shifts[torso_point_count:][is_valid[torso_point_count:]]
    background = np.median(background_shifts, axis=0) if len(background_shifts) >= _MIN_INLIER_COUNT else np.zeros(2)
    torso_shifts = shifts[:torso_point_count].reshape(torso_points.shape)
    is_usable = is_valid[:torso_point_count].reshape(torso_points.shape[:2])
    is_usable &= ~_find_occluded_points(torso_points, torso_shifts, boxes, predicted_shifts)
    people = _find_consensus_shifts(torso_shifts, is_usable, box_ops.get_sizes(boxes)[:, 1])
    return FlowResult(background / previous.scale, people / previous.scale)


def _find_occluded_points(points: Array, shifts: Array, boxes: Array, predicted_shifts: Array) -> Array:
    """Return (N, P): whether each point is in a nearer person's box, or in a neighbor's whose motion it fits better."""
    rows = np.arange(len(boxes))
    is_inside = ((points[:, :, None] > boxes[:, :2]) & (points[:, :, None] < boxes[:, 2:])).all(-1)
    is_nearer = box_ops.compute_nearer_mask(boxes, boxes)
    may_be_nearer = ~is_nearer.T & ~np.eye(len(boxes), dtype=bool)
    residuals = compute_norm(shifts[:, :, None] - predicted_shifts)
    fits_neighbor = residuals < residuals[rows, :, rows][..., None]
    return np.asarray((is_inside & (is_nearer[:, None] | (may_be_nearer[:, None] & fits_neighbor))).any(-1))


def _find_consensus_shifts(shifts: Array, is_usable: Array, box_heights: Array) -> Array:
    """Return (N, 2): the mean of each person's largest set of agreeing `shifts` (N, P, 2); NaN if it is too small."""
    thresholds = np.maximum(_INLIER_THRESHOLD * box_heights, 1)[:, None, None]
    agrees = compute_norm(shifts[:, :, None] - shifts[:, None]) < thresholds
    agrees &= is_usable[:, None] & is_usable[:, :, None]
    is_inlier = agrees[np.arange(len(shifts)), agrees.sum(-1).argmax(-1)]
    inlier_counts = is_inlier.sum(-1, keepdims=True)
    means = (shifts * is_inlier[..., None]).sum(1) / np.maximum(inlier_counts, 1)
    return np.where(inlier_counts >= _MIN_INLIER_COUNT, means, np.nan)
