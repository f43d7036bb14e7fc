"""Association of detections with tracks (eq. 1): by overlap where that is unambiguous, else by all cues."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.pose2d.box_filter import compute_measurement_variances, to_measurement
from hierpose_ros.pose2d.detections import PoseDetections
from hierpose_ros.pose2d.track import Track, stack_boxes
from hierpose_ros.utils.arrays import Array, compute_norm

_MIN_IOU = 0.5
_MIN_IOU_MARGIN = 0.2

_MAX_COST = 24.0
_MOTION_WEIGHT = 0.3
"""Of the squared Mahalanobis distance, whose tails are heavier than a Gaussian's."""
_SHAPE_DEGREES_OF_FREEDOM = 10
_IOU_WEIGHT = 8.0
_POSE_WEIGHT = 35.0
"""Of the mean keypoint distance, relative to the box size."""
_MAX_KEYPOINT_DISTANCE = 0.2
_PRIOR_KEYPOINT_DISTANCE = 0.1
_CLOTHING_WEIGHT = 38.0
"""Different clothes, at a cosine distance of about 0.3, then cost almost half of _MAX_COST."""
# The cosine distances that are assumed where clothing cannot be compared, so that this is no advantage.
_OCCLUDED_CLOTHING_DISTANCE = 0.15
_MISSING_CLOTHING_DISTANCE = 0.21


def match_by_iou(track_boxes: Array, detection_boxes: Array) -> list[tuple[int, int]]:
    """Return the (track, detection) pairs whose IoU exceeds _MIN_IOU, and every competing pair's by _MIN_IOU_MARGIN."""
    ious = box_ops.compute_iou(track_boxes, detection_boxes)
    is_rival = ious[..., None] - _MIN_IOU_MARGIN < ious[:, None]
    is_column_rival = ious[:, None] - _MIN_IOU_MARGIN < ious
    is_match = (ious > _MIN_IOU) & (is_rival.sum(2) == 1) & (is_column_rival.sum(1) == 1)
    return [(row, column) for row, column in np.argwhere(is_match).tolist()]


def match_by_cost(
    tracks: Sequence[Track], detections: PoseDetections, occluded_fractions: Array
) -> list[tuple[int, int]]:
    """Return the (track, detection) pairs of the optimal assignment, without those that cost _MAX_COST or more."""
    if not tracks or not len(detections):
        return []
    costs = (
        _compute_motion_costs(tracks, detections.boxes, occluded_fractions)
        + _compute_pose_costs(tracks, detections)
        + _compute_clothing_costs(tracks, detections, occluded_fractions)
    )
    rows, columns = linear_sum_assignment(np.minimum(costs, _MAX_COST))
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [(row, column) for row, column in pairs if costs[row, column] < _MAX_COST]


def _get_pair_sizes(tracks: Sequence[Track], boxes: Array) -> Array:
    """Return (tracks, boxes, 1): the longer side of each pair, since the smaller box may show only part of a person."""
    return np.maximum.outer([track.size for track in tracks], box_ops.get_sizes(boxes).max(-1))[..., None]


def _compute_motion_costs(tracks: Sequence[Track], boxes: Array, occluded_fractions: Array) -> Array:
    sizes = _get_pair_sizes(tracks, boxes)
    predictions = np.array([track.box_filter.mean[:, 0] for track in tracks])[:, None]
    predicted_variances = np.array([track.box_filter.covariance[:, 0, 0] for track in tracks])[:, None]
    innovation_variances = predicted_variances + compute_measurement_variances(sizes, occluded_fractions[:, None])
    mahalanobis_squared = (to_measurement(boxes) - predictions) ** 2 / innovation_variances
    # A fall, or an occluder, changes top, width and height at once, so they share one Student's t likelihood.
    shape_costs = _SHAPE_DEGREES_OF_FREEDOM * np.log1p(mahalanobis_squared[..., 1:].sum(-1) / _SHAPE_DEGREES_OF_FREEDOM)
    log_determinants = np.log1p(predicted_variances / compute_measurement_variances(sizes, 0.0))[..., :2].sum(-1)
    iou_costs = _IOU_WEIGHT * (1 - box_ops.compute_iou(stack_boxes(tracks), boxes))
    return _MOTION_WEIGHT * (mahalanobis_squared[..., 0] + shape_costs + log_determinants) + iou_costs


def _compute_pose_costs(tracks: Sequence[Track], detections: PoseDetections) -> Array:
    sizes = _get_pair_sizes(tracks, detections.boxes)
    weights = np.array([track.is_keypoint_known for track in tracks])[:, None] * detections.scores
    distances = compute_norm(np.array([track.keypoints for track in tracks])[:, None] - detections.keypoints) / sizes
    total_distances = (weights * np.minimum(distances, _MAX_KEYPOINT_DISTANCE)).sum(-1) + _PRIOR_KEYPOINT_DISTANCE
    return _POSE_WEIGHT * total_distances / (weights.sum(-1) + 1)


def _compute_clothing_costs(
    tracks: Sequence[Track], detections: PoseDetections, occluded_fractions: Array
) -> Array | float:
    if not detections.clothing.shape[1]:
        return _CLOTHING_WEIGHT * _MISSING_CLOTHING_DISTANCE
    distances = 1 - np.array([track.clothing for track in tracks]) @ detections.clothing.T
    visible_fractions = detections.scores.any(1) * (1 - occluded_fractions)
    return _CLOTHING_WEIGHT * (visible_fractions * distances + (1 - visible_fractions) * _OCCLUDED_CLOTHING_DISTANCE)
