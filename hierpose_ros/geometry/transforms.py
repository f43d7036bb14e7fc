"""Rigid transforms as 4x4 matrices, named `target_from_source`: `world_from_camera @ point_in_camera`."""

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hierpose_ros.utils.arrays import Array, normalize_vectors


def make_transform(rotation: Array, translation: Array) -> Array:
    """Return the 4x4 transform with `rotation` (3, 3) and `translation` (3,)."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def invert_transform(transform: Array) -> Array:
    """Return the inverse of a rigid transform."""
    return make_transform(transform[:3, :3].T, -transform[:3, :3].T @ transform[:3, 3])


def transform_points(transform: Array, points: Array) -> Array:
    """Apply `transform` to `points` (..., 3)."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def interpolate_transforms(first: Array, second: Array, fraction: float) -> Array:
    """Interpolate from `first` (`fraction` 0) to `second` (1), or extrapolate: slerp, and a linear translation."""
    rotation_vector = Rotation.from_matrix(first[:3, :3].T @ second[:3, :3]).as_rotvec()
    rotation = first[:3, :3] @ Rotation.from_rotvec(fraction * rotation_vector).as_matrix()
    return make_transform(rotation, first[:3, 3] + fraction * (second[:3, 3] - first[:3, 3]))


def make_level_axes(up: Array, forward: Array) -> Array:
    """Return the rows x, y, z of the right-handed frame whose z is the unit vector `up` and x is nearest `forward`.

    If the coordinate axis `forward` is parallel to `up`, another coordinate axis replaces it.
    """
    cross_with_up = make_cross_matrix(up)  # np.cross takes ten times as long.
    left = cross_with_up @ forward
    if left @ left < 1e-6:
        left = cross_with_up @ np.roll(forward, -1)
    left = normalize_vectors(left)
    return np.array([left @ cross_with_up, left, up])


def make_cross_matrix(vector: Array) -> Array:
    """Return the skew-symmetric matrix (3, 3) whose product with any b is the cross product `vector` x b."""
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def make_footprint_from_camera(up: Array, height: float) -> Array:
    """Return the pose of a camera `height` metres above the origin, heading along x. `up` is in its optical frame."""
    return make_transform(make_level_axes(up, np.array([0.0, 0.0, 1.0])), np.array([0.0, 0.0, height]))


def compute_angle_between(first: Array, second: Array) -> float:
    """Return the angle between two unit vectors, in radians."""
    return float(np.arccos(np.clip(first @ second, -1, 1)))


def rotation_to_quaternion(rotation: Array) -> list[float]:
    """Convert a rotation matrix to a quaternion (x, y, z, w)."""
    # SciPy takes twenty times as long, which matters in a message that has one pose per marker.
    rotation_vector = cv2.Rodrigues(rotation)[0].ravel().tolist()
    angle = math.hypot(*rotation_vector)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    return [*(component * scale for component in rotation_vector), math.cos(angle / 2)]
