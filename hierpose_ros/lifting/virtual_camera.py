"""Normalization of keypoints by a virtual camera that points at the person and has no roll.

This removes the effects of lens, focal length, roll and image position, so that one prior serves every camera.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hierpose_ros.body.skeleton import FACE, JOINT_COUNT, MIRRORED_JOINTS
from hierpose_ros.utils.arrays import Array, dot, normalize_vectors

FEATURE_COUNT = 4 * JOINT_COUNT + 5
MAX_INTERVAL_S = 0.5
"""Longer intervals are clipped to this, after which the previous pose carries no information."""
_MIN_INTERVAL_S = 1 / 120
UNKNOWN_UP_SIGMA_RAD = np.pi
"""With this sigma, the up vector sets only the virtual camera's roll, and its elevation is withheld from the prior."""
_MAX_UP_SIGMA_RAD = 0.4  # The largest in the training data.

# The five face keypoints are clustered and often missing, so together they count as one.
_CENTROID_WEIGHTS = np.ones(JOINT_COUNT)
_CENTROID_WEIGHTS[FACE] = 0.2
# Added to the up vector, it selects an arbitrary roll for a person directly below the camera.
_UP_PERTURBATION = np.array([1e-7, 2e-7, 3e-7])


@dataclass(frozen=True)
class VirtualCamera:
    """Virtual cameras and the normalized keypoints in them, batched over any leading axes."""

    axes: Array
    """(..., 3, 3): the right, down and forward axes as rows, in the frame of the rays."""
    keypoint_scale: Array
    """(...): the keypoints' RMS distance from their centroid, on the plane z = 1."""
    keypoints: Array
    """(..., 17, 2): in units of `keypoint_scale`; zero where missing."""
    scores: Array
    """(..., 17): zero where missing."""
    elevation: Array
    """(...): the angle of the optical axis above the horizon, in radians."""

    @classmethod
    def from_rays(cls, rays: Array, scores: Array, up: Array) -> Self:
        """Point a camera at the weighted centroid of each person's unit keypoint `rays` (..., 17, 3)."""
        weights = scores * _CENTROID_WEIGHTS
        weights = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-9)
        forward = normalize_vectors(np.einsum("...j,...ji->...i", weights, rays))
        right = normalize_vectors(np.cross(forward, up + _UP_PERTURBATION))
        axes = np.stack([right, np.cross(forward, right), forward], axis=-2)
        rays_in_camera = rays @ axes.swapaxes(-1, -2)
        keypoints = rays_in_camera[..., :2] / np.maximum(rays_in_camera[..., 2:], 0.1) * (scores > 0)[..., None]
        keypoint_scale = np.sqrt(dot(weights, dot(keypoints, keypoints)) + 1e-10)
        elevation = np.arcsin(np.clip(dot(forward, up), -1, 1))
        return cls(axes, keypoint_scale, keypoints / keypoint_scale[..., None, None], scores, elevation)

    def mirror_keypoints(self) -> Self:
        """Return a copy whose keypoints are flipped horizontally, with left and right joints swapped."""
        keypoints = self.keypoints[..., MIRRORED_JOINTS, :] * (-1, 1)
        return replace(self, keypoints=keypoints, scores=self.scores[..., MIRRORED_JOINTS])


def build_features(camera: VirtualCamera, interval_s: Array, up_sigma: Array | float) -> Array:
    """Build the prior's input (..., FEATURE_COUNT).

    `interval_s` (...) is the time since each person's last pose, and `up_sigma` the up vector's error in radians.
    """
    is_up_known = np.less(up_sigma, UNKNOWN_UP_SIGMA_RAD)
    context = np.stack(
        [
            4 * camera.keypoint_scale,
            2 * np.sin(camera.elevation) * is_up_known,
            np.cos(camera.elevation) * is_up_known,
            np.log(np.clip(interval_s, _MIN_INTERVAL_S, MAX_INTERVAL_S)) + 3,
            np.log1p(np.minimum(up_sigma, _MAX_UP_SIGMA_RAD) / 0.05) * is_up_known * np.ones_like(interval_s),
        ],
        axis=-1,
    )
    keypoints = np.clip(camera.keypoints, -5, 5)
    features = [keypoints[..., 0], keypoints[..., 1], camera.scores, camera.scores > 0, context]
    return np.concatenate(features, -1, dtype=np.float32)
