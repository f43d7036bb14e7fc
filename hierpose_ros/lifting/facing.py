"""Correction of a keypoint network's front/back confusion, using the person's direction of travel."""

import numpy as np

from hierpose_ros.body.skeleton import LEFT_SHOULDER, MIRRORED_JOINTS, RIGHT_SHOULDER, SHOULDERS, compute_left_axis
from hierpose_ros.lifting.root_motion import VELOCITY
from hierpose_ros.lifting.tracks import LiftingTracks
from hierpose_ros.utils.arrays import Array, dot, normalize_vectors

_MIN_BACKWARD_SPEED = 0.35  # In statures per second.
_MAX_SWAPPED_COSINE = 0.7  # Between observed and predicted left axes. Above it, the person really walks backward.


def correct_left_right_swap(rays: Array, scores: Array, tracks: LiftingTracks, up: Array) -> tuple[Array, Array]:
    """Swap left and right keypoints where they contradict both the track's velocity and its predicted pose.

    `rays` (N, 17, 3) and `up` are in world axes. Returns the corrected `rays` and `scores` (N, 17).
    """
    observed_left_axes = normalize_vectors(rays[:, LEFT_SHOULDER] - rays[:, RIGHT_SHOULDER])
    velocities = tracks.root_filters.compute_mean_state()[:, VELOCITY]
    forward_speeds = dot(velocities, np.cross(observed_left_axes, up))
    cosines = dot(compute_left_axis(tracks.joint_filter.offsets), observed_left_axes)
    has_shoulders = (scores[:, SHOULDERS] > 0).all(1)
    is_swapped = (forward_speeds < -_MIN_BACKWARD_SPEED) & (cosines < _MAX_SWAPPED_COSINE) & has_shoulders
    rays = np.where(is_swapped[:, None, None], rays[:, MIRRORED_JOINTS], rays)
    scores = np.where(is_swapped[:, None], scores[:, MIRRORED_JOINTS], scores)
    return rays, scores
