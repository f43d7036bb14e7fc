"""The people found in one frame, before association."""

from dataclasses import dataclass

import numpy as np

from hierpose_ros.body.skeleton import LIMB_JOINTS, pad_keypoint_boxes
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.utils.arrays import Array, Table, compute_norm

_MIN_KEYPOINT_SCORE = 0.1
"""A keypoint that a network only inferred still says roughly where the body is."""
_MIN_GIVEN_CONFIDENCE = 0.55
"""Enough to confirm a track."""
_MIN_KEYPOINT_COUNT = 3
_MIN_SHARED_KEYPOINT_COUNT = 2
_MAX_DUPLICATE_DISTANCE = 0.055
"""The mean keypoint distance, relative to the larger box, under which two poses are one person's."""


@dataclass(frozen=True)
class PoseDetections(Table):
    """N boxes, each with the keypoint network's output for it."""

    boxes: Array
    """(N, 4): the detector's box, or the track's prediction."""
    detector_scores: Array
    """(N,): see `Detections.scores`."""
    refined_boxes: Array
    """(N, 4): the keypoint network's box; NaN where it gives none."""
    person_scores: Array
    """(N,): the keypoint network's confidence that the box holds a person."""
    keypoints: Array
    """(N, 17, 2)."""
    scores: Array
    """(N, 17): see `Person2D.scores`."""
    clothing: Array
    """(N, D) unit vectors. D is 0 without pixels."""


def create_detections(keypoints_and_scores: Array, image_size: tuple[int, int]) -> PoseDetections:
    """Convert (N, 17, 3) keypoints from a file or another node, whose writer has decided that they are people."""
    keypoints, scores = split_keypoints(keypoints_and_scores)
    has_pose = scores.any(1)
    keypoints = keypoints[has_pose]
    scores = scores[has_pose]
    confidences = _MIN_GIVEN_CONFIDENCE + (1 - _MIN_GIVEN_CONFIDENCE) * scores[:, LIMB_JOINTS].mean(1)
    boxes = box_ops.clip_to_image(pad_keypoint_boxes(_compute_extents(keypoints, scores)), *image_size)
    return PoseDetections(
        boxes=boxes,
        detector_scores=confidences,
        refined_boxes=np.full_like(boxes, np.nan),
        person_scores=confidences,
        keypoints=keypoints,
        scores=scores,
        clothing=np.zeros((len(boxes), 0)),
    )


def split_keypoints(keypoints_and_scores: Array) -> tuple[Array, Array]:
    """Split (N, 17, 3) into finite positions and scores.

    A non-finite keypoint scores zero, and so does every keypoint of a pose that has too few. Face keypoints count, so
    that a person seen from the chest up is kept, but a pose needs at least one limb joint.
    """
    positions = keypoints_and_scores[..., :2]
    is_valid = np.isfinite(keypoints_and_scores).all(-1) & (keypoints_and_scores[..., 2] > 0)
    is_valid &= is_valid.sum(1, keepdims=True) >= _MIN_KEYPOINT_COUNT
    is_valid &= is_valid[:, LIMB_JOINTS].any(1, keepdims=True)
    keypoints = np.where(np.isfinite(positions), positions, 0.0)
    is_valid &= box_ops.get_sizes(_compute_extents(keypoints, is_valid)).max(-1, keepdims=True) > 1
    return keypoints, np.where(is_valid, np.clip(keypoints_and_scores[..., 2], _MIN_KEYPOINT_SCORE, 1), 0.0)


def find_duplicate_poses(boxes: Array, keypoints: Array, scores: Array, priorities: Array) -> Array:
    """Return (N,): whether each pose duplicates another. A top-down network can answer with a box's neighbor.

    Of two poses on one body, the one with the higher sum of priority and IoU of box and keypoints is the original.
    """
    weights = scores[:, None] * scores
    sizes = box_ops.get_sizes(boxes).max(-1)
    distances = compute_norm(keypoints[:, None] - keypoints) / np.maximum(sizes[:, None], sizes).clip(1)[..., None]
    mean_distances = (weights * distances.clip(max=0.2)).sum(-1) / weights.sum(-1).clip(1e-9)
    is_same_body = (mean_distances < _MAX_DUPLICATE_DISTANCE) & ((weights > 0).sum(-1) >= _MIN_SHARED_KEYPOINT_COUNT)
    ranks = priorities + np.diagonal(
        box_ops.compute_iou(boxes, pad_keypoint_boxes(_compute_extents(keypoints, scores)))
    )
    return np.asarray((is_same_body & (ranks[:, None] < ranks)).any(1))


def _compute_extents(keypoints: Array, scores: Array) -> Array:
    """Return (N, 4): the bounding box of each pose's keypoints that have a score; zero if none has."""
    is_valid = (scores > 0)[..., None]
    lower = np.where(is_valid, keypoints, np.inf).min(1)
    upper = np.where(is_valid, keypoints, -np.inf).max(1)
    return np.where(is_valid.any(1), np.hstack([lower, upper]), 0.0)
