"""Separates the landmarks' image motion into the camera's rotation, moving objects and parallax.

Parallax is the image motion of the static scene that rotation does not explain. Only translation causes it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.odometry.landmarks import MIN_LANDMARK_COUNT
from hierpose_ros.utils.arrays import Array, compute_norm
from hierpose_ros.utils.jit import compile_kernel

MAX_STATIC_ERROR_PX = 0.5
"""Image motion below this value is indistinguishable from tracking noise."""
_KERNEL_SIGMA_PX = 0.3
_PARALLAX_QUANTILE = 0.65  # High enough to ignore a distant background, low enough to ignore small moving objects.
_MIN_BACKGROUND_FRACTION = 0.05  # Of the landmarks.
_MIN_BACKGROUND_SPREAD = 0.04  # Sigma along the minor axis, in image sizes.
_INTERIOR_ROWS = (0.12, 0.78)  # In image heights.
_MAX_UNREFINED_ERROR_PX = 0.2
_MAX_SLOW_FLOW_PX = 4.0
_MAX_SLOW_TO_STATIC_RATIO = 0.3  # Of the landmark counts. Parallax has more slow landmarks than this.
_MAX_OBJECT_COUNT = 2
_OBJECT_FLOW_TOLERANCE = 0.1  # Relative to the median flow.
_MAX_NONRIGID_FRACTION = 0.25  # Of the landmarks: neither on the background nor on an object.


class RotationFit(NamedTuple):
    """The pure rotation that best explains the image motion since a reference frame."""

    reference_from_camera: Array
    """(3, 3)."""
    parallax_px: float
    is_occluded: bool = False
    """Whether moving objects hold most of the landmarks, and were excluded."""


def fit_rotation(reference_points: Array, points: Array, camera: Camera) -> RotationFit:
    """Fit a rotation to the majority of the correspondences, which are (N, 2) in normalized image coordinates."""
    rotation, errors_px = _fit_rotation(reference_points, points, np.ones(len(points)), camera.fx)
    return RotationFit(rotation, float(np.sort(errors_px)[int(_PARALLAX_QUANTILE * len(points))]))


def fit_background_rotation(
    reference_points: Array, points: Array, camera: Camera, previous_fit: RotationFit, *, include_margins: bool
) -> RotationFit | None:
    """Fit a rotation to a background that large moving objects occlude. Return None if that model does not fit.

    It fits if the landmarks that are at rest under about the rotation of `previous_fit` are spread over the image, and
    the others are either much faster or move as rigid objects. A camera's translation instead gives a continuum of
    flows, from zero at infinity. Once `previous_fit.is_occluded`, the objects may cover the whole background.

    The top and bottom of the image count as background only with `include_margins`, because a caption or a bonnet
    there is at rest in a moving camera too.
    """
    rows = (0.0, 1.0) if include_margins else _INTERIOR_ROWS
    rotation = previous_fit.reference_from_camera
    errors_px = _compute_errors(reference_points, points, rotation, camera.fx)
    # A rotation that still fits is not refined, because a slow object would attract it.
    if not _is_background(points[errors_px < _MAX_UNREFINED_ERROR_PX], len(points), camera, rows):
        weights = _compute_weights(errors_px)
        refined_rotation, refined_errors_px = _fit_rotation(reference_points, points, weights, camera.fx)
        is_near = camera.fx * compute_rotation_angle(rotation.T @ refined_rotation) < _MAX_SLOW_FLOW_PX
        if is_near and _is_background(points[refined_errors_px < MAX_STATIC_ERROR_PX], len(points), camera, rows):
            rotation = refined_rotation
            errors_px = refined_errors_px
        elif not previous_fit.is_occluded:
            return None

    is_moving = errors_px > MAX_STATIC_ERROR_PX
    slow_count = np.count_nonzero(is_moving & (errors_px < _MAX_SLOW_FLOW_PX))
    if slow_count > max(_MAX_SLOW_TO_STATIC_RATIO * np.count_nonzero(~is_moving), MIN_LANDMARK_COUNT):
        reference_pixels, pixels = (camera.fx * both[is_moving] for both in (reference_points, points))
        if _count_nonrigid_points(reference_pixels, pixels) > _MAX_NONRIGID_FRACTION * len(points):
            return None
    return RotationFit(rotation, 0.0, is_occluded=bool(is_moving.mean() > 0.5))


def compute_rotation_angle(rotation: Array) -> float:
    """Return the angle of `rotation` (3, 3), in radians."""
    return float(np.arccos(min(max((rotation.trace() - 1) / 2, -1), 1)))


def _is_background(points: Array, landmark_count: int, camera: Camera, rows: tuple[float, float]) -> bool:
    """Return whether the `points` (N, 2) between `rows` are a sufficient fraction of `landmark_count`, and spread."""
    positions = (points * (camera.fx, camera.fy) + (camera.cx, camera.cy)) / (camera.width, camera.height)
    positions = positions[(positions[:, 1] > rows[0]) & (positions[:, 1] < rows[1])]
    if len(positions) < max(MIN_LANDMARK_COUNT, _MIN_BACKGROUND_FRACTION * landmark_count):
        return False
    return bool(np.linalg.eigvalsh(np.cov(positions.T))[0] > _MIN_BACKGROUND_SPREAD**2)


def _count_nonrigid_points(reference_pixels: Array, pixels: Array) -> int:
    """Return the number of correspondences (N, 2) that _MAX_OBJECT_COUNT similarity transforms do not explain."""
    for _ in range(_MAX_OBJECT_COUNT):
        if len(pixels) < MIN_LANDMARK_COUNT:
            break
        tolerance_px = _KERNEL_SIGMA_PX + _OBJECT_FLOW_TOLERANCE * np.median(compute_norm(pixels - reference_pixels))
        _, is_inlier = cv2.estimateAffinePartial2D(
            reference_pixels, pixels, ransacReprojThreshold=tolerance_px, maxIters=50, refineIters=0
        )
        reference_pixels = reference_pixels[is_inlier.ravel() == 0]
        pixels = pixels[is_inlier.ravel() == 0]
    return len(pixels)


def _fit_rotation(reference_points: Array, points: Array, weights: Array, focal_length: float) -> tuple[Array, Array]:
    """Run iteratively reweighted Kabsch from the initial `weights` (N,). Return the rotation and the errors (N,)."""
    for _ in range(4):
        _, left, right = cv2.SVDecomp(_correlate_rays(reference_points, points, weights))
        left[:, 2] *= np.sign(cv2.determinant(left @ right))
        rotation = left @ right
        errors_px = _compute_errors(reference_points, points, rotation, focal_length)
        weights = _compute_weights(errors_px)
    return rotation, errors_px


def _compute_weights(errors_px: Array) -> Array:
    return 1 / (errors_px**2 + _KERNEL_SIGMA_PX**2)


@compile_kernel
def _compute_ray(points: Array, index: int) -> tuple[float, float, float]:
    z = 1 / np.sqrt(points[index, 0] ** 2 + points[index, 1] ** 2 + 1)
    return z * points[index, 0], z * points[index, 1], z


@compile_kernel
def _correlate_rays(reference_points: Array, points: Array, weights: Array) -> Array:
    """Return the weighted sum (3, 3) of the outer products of the unit rays."""
    correlation = np.zeros((3, 3))
    for index in range(len(points)):
        reference_ray = _compute_ray(reference_points, index)
        ray = _compute_ray(points, index)
        for row in range(3):
            for column in range(3):
                correlation[row, column] += weights[index] * reference_ray[row] * ray[column]
    return correlation


@compile_kernel
def _compute_errors(reference_points: Array, points: Array, rotation: Array, focal_length: float) -> Array:
    """Return the distances (N,) between the reference rays and the rotated rays, in pixels at the image's center."""
    squared_errors = np.zeros(len(points))
    for index in range(len(points)):
        reference_ray = _compute_ray(reference_points, index)
        x, y, z = _compute_ray(points, index)
        for row in range(3):
            rotated = rotation[row, 0] * x + rotation[row, 1] * y + rotation[row, 2] * z
            squared_errors[index] += (reference_ray[row] - rotated) ** 2
    return focal_length * np.sqrt(squared_errors)
