"""Windowed bundle adjustment of camera poses and landmark inverse depths.

A landmark is parameterized by a ray in its host keyframe and an inverse depth along that ray, so points at infinity and
pure rotations are not singular. Image points are in normalized coordinates, on the plane z = 1.
"""

from typing import NamedTuple

import cv2
import numpy as np

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

CAUCHY_SCALE = 1.5  # In units of the observation sigma.
_MIN_DEPTH_RATIO = 0.05  # A landmark's depth in the observing camera over its depth in the host keyframe.


class BundleProblem(NamedTuple):
    """K cameras and N landmarks. `adjust_bundle` updates `poses` and `inverse_depths` in place."""

    poses: Array
    """(K, 4, 4): map_from_camera."""
    host_keyframe_indices: Array
    """(N,): the camera in which each landmark's ray is defined."""
    observations: Array
    """(N, K, 2): normalized image coordinates; NaN where a camera did not observe the landmark."""
    inverse_depths: Array
    """(N,): in the host keyframe."""
    prior_means: Array
    """(N,): the mean of the Gaussian prior on each inverse depth."""
    prior_information: Array
    """(N,): the inverse variance of that prior."""
    observation_sigma: float
    """In normalized image coordinates."""


class NormalEquations(NamedTuple):
    """The Gauss-Newton system of F free poses. A pose increment is a translation and a rotation in its own frame."""

    pose_hessian: Array
    """(6F, 6F)."""
    pose_gradient: Array
    """(6F,)."""
    cross_hessian: Array
    """(N, 6F): between inverse depths and poses."""
    depth_hessian: Array
    """(N,): the diagonal of the inverse depths' block."""
    depth_gradient: Array
    """(N,)."""
    errors: Array
    """(N,): the reprojection error in the last camera that observed the landmark, in sigmas."""


def adjust_bundle(problem: BundleProblem, first_free_index: int, iteration_count: int) -> None:
    """Run Gauss-Newton on the inverse depths and the poses from `first_free_index` on; earlier poses stay fixed.

    The inverse depths are eliminated by the Schur complement.
    """
    for _ in range(iteration_count):
        equations = build_normal_equations(problem, first_free_index)
        scaled_cross = equations.cross_hessian.T / equations.depth_hessian
        schur_complement = equations.pose_hessian - scaled_cross @ equations.cross_hessian
        schur_complement += np.diag(1e-6 * schur_complement.diagonal() + 1.0)  # Levenberg-Marquardt damping.
        reduced_gradient = scaled_cross @ equations.depth_gradient - equations.pose_gradient
        pose_steps = np.linalg.solve(schur_complement, reduced_gradient)
        depth_steps = (equations.depth_gradient + equations.cross_hessian @ pose_steps) / equations.depth_hessian
        np.maximum(problem.inverse_depths - depth_steps, 0, out=problem.inverse_depths)
        for pose, step in zip(problem.poses[first_free_index:], pose_steps.reshape(-1, 6), strict=True):
            pose[:3, 3] += pose[:3, :3] @ step[:3]
            pose[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(step[3:])[0]


def compute_reprojection_errors(problem: BundleProblem) -> Array:
    """Return each landmark's reprojection error (N,) in the last camera that observed it, in sigmas."""
    return build_normal_equations(problem, len(problem.poses)).errors


@compile_kernel
def build_normal_equations(problem: BundleProblem, first_free_index: int) -> NormalEquations:
    """Linearize the Cauchy-weighted reprojection errors and the inverse-depth priors at the current estimate."""
    poses, hosts, observations, inverse_depths, prior_means, prior_information, sigma = problem
    parameter_count = 6 * (len(poses) - first_free_index)
    pose_hessian = np.zeros((parameter_count, parameter_count))
    pose_gradient = np.zeros(parameter_count)
    cross_hessian = np.zeros((len(hosts), parameter_count))
    depth_hessian = prior_information.copy()
    depth_gradient = prior_information * (inverse_depths - prior_means)
    errors = np.zeros(len(hosts))
    jacobian = np.empty((2, 13))
    pair_hessian = np.empty((12, 12))
    rows = np.empty(12, np.int64)
    for host in range(len(poses)):
        hosted_landmarks: Array = np.flatnonzero(hosts == host)
        for camera in range(host + 1, len(poses)):
            camera_from_host = _compute_camera_from_host(poses[camera], poses[host])
            # The host precedes the camera, so the pair's free parameters are the Jacobian's first 0, 6 or 12 columns.
            free_count = 6 * (camera >= first_free_index) + 6 * (host >= first_free_index)
            for column in range(free_count):
                rows[column] = 6 * ((camera if column < 6 else host) - first_free_index) + column % 6
            pair_hessian.fill(0.0)
            for landmark in hosted_landmarks:
                if np.isnan(observations[landmark, camera, 0]):
                    continue
                host_point = observations[landmark, host, 0], observations[landmark, host, 1]
                x, y = linearize_projection(camera_from_host, host_point, inverse_depths[landmark], jacobian)
                residual_x = x - observations[landmark, camera, 0]
                residual_y = y - observations[landmark, camera, 1]
                squared_error = (residual_x**2 + residual_y**2) / sigma**2
                errors[landmark] = np.sqrt(squared_error)
                if np.isinf(squared_error):
                    continue
                weight = 1 / (sigma**2 * (1 + squared_error / CAUCHY_SCALE**2))
                depth_hessian[landmark] += weight * (jacobian[0, 12] ** 2 + jacobian[1, 12] ** 2)
                depth_gradient[landmark] += weight * (jacobian[0, 12] * residual_x + jacobian[1, 12] * residual_y)
                for first in range(free_count):
                    weighted_x = weight * jacobian[0, first]
                    weighted_y = weight * jacobian[1, first]
                    cross_hessian[landmark, rows[first]] += weighted_x * jacobian[0, 12] + weighted_y * jacobian[1, 12]
                    pose_gradient[rows[first]] += weighted_x * residual_x + weighted_y * residual_y
                    for second in range(first + 1):
                        product = weighted_x * jacobian[0, second] + weighted_y * jacobian[1, second]
                        pair_hessian[first, second] += product
            for first in range(free_count):
                for second in range(free_count):
                    pose_hessian[rows[first], rows[second]] += pair_hessian[max(first, second), min(first, second)]
    return NormalEquations(pose_hessian, pose_gradient, cross_hessian, depth_hessian, depth_gradient, errors)


@compile_kernel
def _compute_camera_from_host(map_from_camera: Array, map_from_host: Array) -> Array:
    """Return the top three rows (3, 4) of inverse(map_from_camera) @ map_from_host."""
    camera_from_host = np.zeros((3, 4))
    for row in range(3):
        for inner in range(3):
            for column in range(4):
                camera_from_host[row, column] += map_from_camera[inner, row] * map_from_host[inner, column]
            camera_from_host[row, 3] -= map_from_camera[inner, row] * map_from_camera[inner, 3]
    return camera_from_host


@compile_kernel
def linearize_projection(
    camera_from_host: Array, host_point: tuple[float, float], inverse_depth: float, jacobian: Array
) -> tuple[float, float]:
    """Return a landmark's projection, which is infinite behind the camera, and write its `jacobian` (2, 13).

    The Jacobian's columns are the camera's pose (6), the host keyframe's pose (6) and the inverse depth.
    """
    transform = camera_from_host
    u, v = host_point
    x = transform[0, 0] * u + transform[0, 1] * v + transform[0, 2] + transform[0, 3] * inverse_depth
    y = transform[1, 0] * u + transform[1, 1] * v + transform[1, 2] + transform[1, 3] * inverse_depth
    z = transform[2, 0] * u + transform[2, 1] * v + transform[2, 2] + transform[2, 3] * inverse_depth
    if z < _MIN_DEPTH_RATIO:
        return np.inf, np.inf
    for axis in range(2):
        # The gradient of the projection: g in the camera's frame, h in the host keyframe's.
        gx, gy, gz = (1 / z, 0.0, -x / z**2) if axis == 0 else (0.0, 1 / z, -y / z**2)
        hx = gx * transform[0, 0] + gy * transform[1, 0] + gz * transform[2, 0]
        hy = gx * transform[0, 1] + gy * transform[1, 1] + gz * transform[2, 1]
        hz = gx * transform[0, 2] + gy * transform[1, 2] + gz * transform[2, 2]
        _store_triple(jacobian, axis, 0, -inverse_depth * gx, -inverse_depth * gy, -inverse_depth * gz)
        _store_triple(jacobian, axis, 3, gy * z - gz * y, gz * x - gx * z, gx * y - gy * x)
        _store_triple(jacobian, axis, 6, inverse_depth * hx, inverse_depth * hy, inverse_depth * hz)
        _store_triple(jacobian, axis, 9, v * hz - hy, hx - u * hz, u * hy - v * hx)
        jacobian[axis, 12] = gx * transform[0, 3] + gy * transform[1, 3] + gz * transform[2, 3]
    return x / z, y / z


@compile_kernel
def _store_triple(matrix: Array, row: int, first_column: int, x: float, y: float, z: float) -> None:
    matrix[row, first_column] = x
    matrix[row, first_column + 1] = y
    matrix[row, first_column + 2] = z
