"""The ground plane's measurement models, linearized for K hypotheses at once.

The state is [pitch error, roll error, camera height], where the errors are angles along the two `tangents` of a
hypothesis's normal. Every measurement is a scalar whose noise is a mixture of three Gaussians.
"""

from typing import NamedTuple

import numpy as np

from hierpose_ros.body.population import BODY_CLASSES
from hierpose_ros.body.skeleton import LOG_STATURE_SIGMA, MEAN_STATURE_M
from hierpose_ros.ground.pedestrians import PedestrianEvidence
from hierpose_ros.utils.arrays import Array, compute_norm, dot, normalize_vectors

ROUGHNESS_M = 0.06
"""The sigma of the ground's height above the plane near the camera: kerbs and camber."""
UNDULATION = 0.003
"""The growth of that sigma with distance."""
SLOPE_DIFFUSION_RAD = np.radians(0.25)
"""The sigma of the change in the ground's slope over one meter of travel. It grows with the square root."""

_SIZE_BIAS_SIGMA = 0.03  # Relative: the keypoint network's error in one person's size.
_MIN_CONTACT_DEPTH = 0.05  # In statures below the camera; closer to the horizon, a path has no defined direction.
_NOISE_PROBABILITIES = np.array([0.9, 0.09, 0.01])
_NOISE_VARIANCES = np.array([1.0, 3.0, 15.0]) ** 2  # Heavy tails, for stairs, identity switches and bent postures.


class Measurements(NamedTuple):
    """M measurements under K hypotheses, as `kalman.filter_mixture_measurements` takes them."""

    jacobians: Array
    """(K, M, 3, 3), by hypothesis, measurement, mixture component and state."""
    residuals: Array
    """(K, M, 3)."""
    variances: Array
    weights: Array


def linearize_contacts(evidence: PedestrianEvidence, normals: Array, tangents: Array, heights: Array) -> Measurements:
    """Each mean contact point, scaled by the stature of a body class, lies on the plane (eq. 2-5).

    `normals` is (K, 3), `tangents` (K, 2, 3) and `heights` (K,).
    """
    contacts = evidence.mean_contacts
    statures = BODY_CLASSES.statures_m
    depths = -normals @ contacts.T
    jacobians = np.empty((*depths.shape, 3, 3))
    jacobians[..., :2] = (contacts @ tangents.swapaxes(-1, -2))[:, :, None]
    jacobians[..., 2] = 1 / statures

    range_variances, height_variances = evidence.contact_variances.T[..., None]
    relative_variances = BODY_CLASSES.log_stature_sigmas**2 + _SIZE_BIAS_SIGMA**2 + range_variances
    slope_variances = UNDULATION**2 + SLOPE_DIFFUSION_RAD**2 * evidence.travel_m
    variances = (heights[:, None, None] / statures) ** 2 * relative_variances + height_variances
    variances += (ROUGHNESS_M**2 + BODY_CLASSES.ground_offset_sigmas_m**2) / statures**2
    variances += (slope_variances * dot(contacts, contacts))[:, None]
    # The measured quantity is the log range. This change of variables makes the hypotheses' likelihoods comparable.
    densities = np.hypot(depths, ROUGHNESS_M / (LOG_STATURE_SIGMA * MEAN_STATURE_M))
    weights = densities[..., None] * BODY_CLASSES.probabilities
    return Measurements(jacobians, np.repeat(depths[..., None], 3, axis=-1), variances, weights)


def linearize_paths(evidence: PedestrianEvidence, normals: Array, tangents: Array) -> Measurements:
    """Whatever a person's stature, all their contact points are equally far below the camera.

    This is the Gauss-Newton form of `contact @ normal / depth = -1`, with the depth marginalized. Range noise scales
    both sides' contact, so it does not bias the normal.
    """
    first_moments = evidence.moments[:, :3, 3]
    second_moments = evidence.moments[:, :3, :3]
    projected = np.einsum("nij,kj->kni", second_moments, normals)
    curvatures = np.maximum(dot(projected, normals[:, None]), _MIN_CONTACT_DEPTH**2 * evidence.moments[:, 3, 3])
    inverse_depths = -(normals @ first_moments.T) / curvatures
    gradients = -inverse_depths[..., None] * (first_moments + inverse_depths[..., None] * projected)
    hessians = second_moments - projected[..., :, None] * projected[..., None, :] / curvatures[..., None, None]
    hessians *= inverse_depths[..., None, None] ** 2
    return _whiten_quadratic_costs(hessians, gradients, tangents)


def linearize_postures(evidence: PedestrianEvidence, normals: Array, tangents: Array) -> Measurements:
    """Each person's mean up vector is the normal."""
    has_posture = evidence.up_durations_s > 0
    up_sums = evidence.up_sums[has_posture]
    inverse_sigmas = np.sqrt(compute_norm(up_sums) / evidence.up_durations_s[has_posture])
    angles = compute_tangent_angles(normalize_vectors(up_sums), normals, tangents)
    return _make_tilt_measurements(inverse_sigmas[:, None, None] * np.eye(2), inverse_sigmas[:, None] * angles)


def linearize_motion(information: Array, normals: Array, tangents: Array) -> Measurements:
    """The road and the direction of travel give the cost `normal @ information @ normal`."""
    return _whiten_quadratic_costs(information[None, None], -(normals @ information)[:, None], tangents)


def compute_tangent_angles(directions: Array, normals: Array, tangents: Array) -> Array:
    """Return the rotations (K, N, 2) along `tangents` from each normal to each of the unit `directions` (N, 3)."""
    sines = directions @ tangents.swapaxes(-1, -2)
    angles = np.arctan2(compute_norm(sines), normals @ directions.T)
    return normalize_vectors(sines + np.array([0, 1e-12])) * angles[..., None]


def _whiten_quadratic_costs(hessians: Array, gradients: Array, tangents: Array) -> Measurements:
    """Convert costs on the normal, with `hessians` (K, N, 3, 3) and descent `gradients`, to two measurements each."""
    tangents = tangents[:, None]
    hessians = tangents @ hessians @ tangents.swapaxes(-1, -2)
    gradients = dot(tangents, gradients[:, :, None])
    # The closed-form eigenvectors of a symmetric 2x2 matrix.
    angles = np.arctan2(2 * hessians[..., 0, 1], hessians[..., 0, 0] - hessians[..., 1, 1]) / 2
    cosines = np.cos(angles)
    sines = np.sin(angles)
    axes = np.stack([cosines, sines, -sines, cosines], axis=-1).reshape(hessians.shape)
    inverse_sigmas = np.sqrt(np.maximum(dot(axes @ hessians, axes), 1e-3))
    return _make_tilt_measurements(inverse_sigmas[..., None] * axes, dot(axes, gradients[:, :, None]) / inverse_sigmas)


def _make_tilt_measurements(tilt_jacobians: Array, residuals: Array) -> Measurements:
    """Build 2 N whitened measurements from `residuals` (K, N, 2) and their Jacobians (..., N, 2, 2)."""
    jacobians = np.zeros((*residuals.shape, 3, 3))
    jacobians[..., :2] = tilt_jacobians[..., None, :]
    shape = len(residuals), 2 * residuals.shape[1], 3
    return Measurements(
        jacobians.reshape(*shape, 3),
        np.broadcast_to(residuals.reshape(*shape[:2], 1), shape),
        np.broadcast_to(_NOISE_VARIANCES, shape),
        np.broadcast_to(_NOISE_PROBABILITIES, shape),
    )
