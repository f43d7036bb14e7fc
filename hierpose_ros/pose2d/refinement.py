"""A second, more precise keypoint network for near people whose whole body is visible."""

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.keypoints import KeypointNetwork, PoseEstimates
from hierpose_ros.records import MAX_HIDDEN_SCORE, MIN_VISIBLE_SCORE
from hierpose_ros.utils.arrays import Array, compute_norm

_MIN_SIZE_PX = 200
"""On a smaller person the first network is as precise, and much faster."""
_MAX_DISAGREEMENT = 0.12
"""The median distance between the two networks' limb joints, relative to the box, at which they see one person."""


def refine_keypoints(
    network: KeypointNetwork, image: Array, estimates: PoseEstimates, boxes: Array, tilts: Array
) -> None:
    """Replace the keypoints in `estimates` by those of `network`, for the people in `boxes` whom it suits.

    Such a network fits a whole body into any box and knows nothing of neighbors. So the first network still decides
    where to crop and which joints are visible, and its keypoints stay where the two disagree.
    """
    boxes = np.where(np.isnan(estimates.boxes), boxes, estimates.boxes)
    sizes = box_ops.get_sizes(boxes).max(-1)
    is_visible = estimates.keypoints[..., 2] >= MIN_VISIBLE_SCORE
    is_whole = is_visible[:, skeleton.ANKLES].any(1) & is_visible[:, skeleton.LIMBS[:2, 0]].any(1)
    rows = np.flatnonzero(is_whole & (sizes >= _MIN_SIZE_PX))
    refined = network(image, boxes[rows], tilts[rows]).keypoints

    original = estimates.keypoints[rows, skeleton.LIMB_JOINTS, :2]
    distances = [
        np.median(compute_norm(keypoints[:, skeleton.LIMB_JOINTS, :2] - original), axis=1)
        for keypoints in (refined, refined[:, skeleton.MIRRORED_JOINTS])
    ]
    agrees = np.minimum(*distances) < _MAX_DISAGREEMENT * sizes[rows]
    refined[..., 2] = np.where(is_visible[rows], refined[..., 2], np.minimum(refined[..., 2], MAX_HIDDEN_SCORE))
    estimates.keypoints[rows[agrees]] = refined[agrees]
