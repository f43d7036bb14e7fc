"""The root (mid-hip) of each person: Kalman filters on bearing, apparent size and ground contact (eq. 2-5).

A camera measures a position in units of the person's stature, so the filters hold it in those units, relative to the
camera, beside the inverse stature. In these coordinates the dynamics and the ground contact are linear, and only the
ground contact and the camera's motion can change the metric scale.

Apparent size alone confuses a child with a distant adult, and ground contact alone misplaces a person on a stair. So
each person has one interacting multiple model (IMM) filter for each of three body classes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hierpose_ros.body.population import BODY_CLASSES
from hierpose_ros.filtering import kalman
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.lifting.root_motion import (
    GROUND_OFFSET,
    INVERSE_STATURE,
    MODE_PROBABILITIES,
    POSITION,
    SIZE_BIAS,
    SIZE_ERROR,
    STATE_SIZE,
    VELOCITY,
    MotionStep,
    build_initial_velocities,
    build_mode_transitions,
    discretize_dynamics,
)
from hierpose_ros.utils.arrays import Array, Table, compute_norm, dot, normalize_vectors, rotate_vectors

_SCALED_STATES = slice(0, INVERSE_STATURE + 1)  # Scaling these together changes the stature and nothing else.
_SIZE_BIAS_SIGMA = 0.03  # Relative: a keypoint network's size error that changes only with the viewpoint.
_CORRELATED_SIZE_FRACTION = 0.65  # Of the variance of `log_range`. The rest is white noise.
_MIN_GROUND_OFFSET_SIGMA_M = 0.02
_MIN_CLASS_LOG_PROBABILITY = -12.0  # Lets a class recover, as when a person steps off a stair.
_MAX_MAHALANOBIS_SQUARED = 9.0  # A larger innovation inflates its measurement's noise.
_CLASS_SHARPNESS = 2.0  # The exponent of the class probabilities in the published mean; 1 is the posterior mean.
_BODY_CENTER_SIGMA_M = 0.04  # Per axis: the time-correlated error of the mid-hip within the body.
_SMOOTHER_RANGE_DIFFUSION = 4e-4  # Relative, per square root of a second and per squared range in statures.
_MIN_INVERSE_STATURE = 0.2  # In 1/m.
_MIN_RANGE = 0.05  # In statures.


@dataclass(frozen=True)
class RootMeasurements(Table):
    """One view's measurements of N people's roots, in world axes. `PosePrediction` describes bearing and range."""

    bearing: Array
    bearing_sigma: Array
    log_range: Array
    log_range_sigma: Array
    hip_height: Array
    """(N,): above the supporting surface, in statures."""
    hip_height_sigma: Array

    def apply_size_error(self, size_bias: Array, size_sigma: Array) -> Self:
        """Correct the apparent size by the relative `size_bias` (N,), and add `size_sigma` (N,) to all the noise."""
        return replace(
            self,
            bearing_sigma=np.hypot(self.bearing_sigma, 0.2 * size_sigma / np.exp(self.log_range)),
            log_range=self.log_range - size_bias,
            log_range_sigma=np.hypot(self.log_range_sigma, size_sigma),
            hip_height_sigma=np.hypot(self.hip_height_sigma, 0.3 * size_sigma),
        )


@dataclass(frozen=True)
class RootEstimate(Table):
    """N people's roots in meters and in world axes."""

    offset: Array
    """(N, 3): from the camera to the mid-hip."""
    position_covariance: Array
    velocity: Array
    velocity_covariance: Array
    stature: Array

    @classmethod
    def from_classes(cls, means: Array, covariances: Array, log_probabilities: Array) -> Self:
        """Collapse the filter states of the body classes: `means` (N, 3, 10), with `log_probabilities` (N, 3).

        The mean favors the most probable class, since a position between a child's and an adult's is right for
        neither. The covariance is the whole mixture's second moment about that mean.
        """
        statures = 1 / means[..., INVERSE_STATURE, None]
        metric_means = np.concatenate([means[..., : VELOCITY.stop] * statures, statures], axis=-1)
        jacobians = statures[..., None] * np.eye(VELOCITY.stop + 1, STATE_SIZE)
        jacobians[..., INVERSE_STATURE] = -metric_means * statures
        mean, covariance = kalman.merge_gaussians(
            _normalize_probabilities(log_probabilities),
            metric_means,
            jacobians @ covariances @ jacobians.swapaxes(-1, -2),
            mean_weights=_normalize_probabilities(_CLASS_SHARPNESS * log_probabilities),
        )
        return cls(
            offset=mean[:, POSITION],
            position_covariance=covariance[:, POSITION, POSITION] + _BODY_CENTER_SIGMA_M**2 * np.eye(3),
            velocity=mean[:, VELOCITY],
            velocity_covariance=covariance[:, VELOCITY, VELOCITY],
            stature=mean[:, -1],
        )

    def add_camera_velocity_error(self, step: MotionStep) -> Self:
        """Add the odometry's velocity error, which is too persistent for the filters to average out."""
        return replace(self, velocity_covariance=self.velocity_covariance + step.velocity_covariance)


@dataclass(frozen=True)
class RootFilterBank(Table):
    """For each of N people, an extended Kalman filter for each body class and each motion mode.

    root_motion.py defines the state vector and the modes. The measurements are the root's bearing, the logarithm of
    its range in statures, and its height above the ground.
    """

    means: Array
    """(N, 3, 3, 10), by person, class and mode."""
    covariances: Array
    mode_probabilities: Array
    """(N, 3, 3): conditional on the class."""
    class_log_probabilities: Array
    """(N, 3), up to a constant."""
    ground_sigmas_m: Array
    """(N, 3): the sigma of the ground under each class at the latest update."""

    @classmethod
    def create_uninitialized(cls, count: int) -> Self:
        """Create placeholder rows at rest, to be overwritten with `from_measurements`."""
        shape = count, len(BODY_CLASSES.probabilities), len(MODE_PROBABILITIES)
        means = np.zeros((*shape, STATE_SIZE))
        means[..., INVERSE_STATURE] = 1 / BODY_CLASSES.statures_m[:, None]
        return cls(
            means,
            np.tile(np.eye(STATE_SIZE), (*shape, 1, 1)),
            np.tile(MODE_PROBABILITIES, (*shape[:2], 1)),
            np.tile(np.log(BODY_CLASSES.probabilities), (count, 1)),
            np.ones(shape[:2]),
        )

    @classmethod
    def from_measurements(cls, measurements: RootMeasurements, headings: Array, up: Array) -> Self:
        """Initialize with a position prior so weak that the first `update_state` overrides it.

        `headings` (N, 3) are the unit vectors in which the people face.
        """
        filters = cls.create_uninitialized(len(measurements))
        ranges = np.exp(measurements.log_range)
        velocities, velocity_covariances = build_initial_velocities(headings, up)
        filters.means[..., POSITION] = (ranges[:, None] * measurements.bearing)[:, None, None]
        filters.means[..., VELOCITY] = velocities[:, None]
        filters.covariances[..., POSITION, POSITION] *= (3 * ranges[:, None, None, None, None]) ** 2
        filters.covariances[..., VELOCITY, VELOCITY] = velocity_covariances
        inverse_stature_sigmas = BODY_CLASSES.log_stature_sigmas / BODY_CLASSES.statures_m
        filters.covariances[..., INVERSE_STATURE, INVERSE_STATURE] = inverse_stature_sigmas[:, None] ** 2
        return filters

    def apply_rotation(self, rotation: Array) -> Self:
        """Return the filters in the world axes that `rotation` (3, 3) maps the current ones to."""
        jacobian = np.eye(STATE_SIZE)
        jacobian[POSITION, POSITION] = rotation
        jacobian[VELOCITY, VELOCITY] = rotation
        return replace(self, means=self.means @ jacobian.T, covariances=jacobian @ self.covariances @ jacobian.T)

    def predict_state(self, step: MotionStep, headings: Array) -> Self:
        """Return the filters after IMM mixing and the Kalman prediction. `step` has one row, or one per person."""
        return self._mix_modes(step.interval_s)._propagate_state(step, headings)[0]

    def compute_smoother_terms(self, step: MotionStep, headings: Array) -> tuple[Array, Array, Array]:
        """Return each class's predicted mean (N, 3, 10) and covariance, and its Rauch-Tung-Striebel gain.

        The backward pass cannot revise the motion modes, which distant people's bearings barely determine. So it has
        extra process noise in the range, or a walker taken for standing would get a later position too early.
        """
        mixed = self._mix_modes(step.interval_s)
        predicted, transitions = mixed._propagate_state(step, headings)
        cross = mixed.covariances @ transitions.swapaxes(-1, -2)
        joint_mean, joint_covariance = kalman.merge_gaussians(
            mixed.mode_probabilities,
            np.concatenate([mixed.means, predicted.means], axis=-1),
            np.block([[mixed.covariances, cross], [cross.swapaxes(-1, -2), predicted.covariances]]),
        )
        covariance = joint_covariance[..., STATE_SIZE:, STATE_SIZE:]
        positions = joint_mean[..., POSITION]
        relative_sigmas = _SMOOTHER_RANGE_DIFFUSION * dot(positions, positions)
        range_variances = (relative_sigmas**2 * step.interval_s[:, None])[..., None, None]
        covariance[..., POSITION, POSITION] += range_variances * positions[..., :, None] * positions[..., None, :]
        gain = np.linalg.solve(covariance, joint_covariance[..., STATE_SIZE:, :STATE_SIZE]).swapaxes(-1, -2)
        return joint_mean[..., STATE_SIZE:], covariance, gain

    def update_state(self, measurements: RootMeasurements, ground: Plane) -> Self:
        """Return the filters after the Kalman update. `ground` is in world axes, with its origin at the camera."""
        prior = self._rescale_ground_offsets(ground)
        linearization = linearize_measurements(prior.means, measurements, ground, prior.ground_sigmas_m)
        means, covariances, log_likelihoods = kalman.update_sequentially(
            prior.means, prior.covariances, *linearization, _MAX_MAHALANOBIS_SQUARED
        )
        means, covariances = _retract_scale(prior.means, means - prior.means, covariances)

        mode_log_weights = np.log(self.mode_probabilities) + log_likelihoods
        class_log_weights = self.class_log_probabilities + np.logaddexp.reduce(mode_log_weights, -1)
        class_log_weights -= class_log_weights.max(1, keepdims=True)
        return type(self)(
            means,
            covariances,
            _normalize_probabilities(mode_log_weights),
            np.maximum(class_log_weights, _MIN_CLASS_LOG_PROBABILITY),
            prior.ground_sigmas_m,
        )

    def merge_modes(self) -> tuple[Array, Array]:
        """Return each class's mean (N, 3, 10) and covariance."""
        return kalman.merge_gaussians(self.mode_probabilities, self.means, self.covariances)

    def compute_stature(self) -> Array:
        """Return the statures (N,) that `merge_hypotheses` gives, in meters."""
        weights = _normalize_probabilities(_CLASS_SHARPNESS * self.compute_class_log_weights())
        return dot(weights, self._compute_class_statures())

    def compute_class_log_weights(self) -> Array:
        """Return the class log probabilities (N, 3), less a penalty where a class has left its range of statures.

        Outliers count little in the likelihood, so without it persistent ones could make a giant of the adult.
        """
        deviations = np.log(self._compute_class_statures() / BODY_CLASSES.statures_m) / BODY_CLASSES.log_stature_sigmas
        return self.class_log_probabilities - np.maximum(deviations**2 - _MAX_MAHALANOBIS_SQUARED, 0) / 2

    def merge_hypotheses(self) -> RootEstimate:
        """Collapse each person's filters to one metric estimate."""
        return RootEstimate.from_classes(*self.merge_modes(), self.compute_class_log_weights())

    def compute_mean_state(self) -> Array:
        """Return the posterior mean (N, 10), which is cheaper than `merge_hypotheses`."""
        weights = _normalize_probabilities(self.compute_class_log_weights())[..., None] * self.mode_probabilities
        return np.einsum("ncm,ncmi->ni", weights, self.means)

    def _compute_class_statures(self) -> Array:
        return 1 / dot(self.mode_probabilities, self.means[..., INVERSE_STATURE])

    def _rescale_ground_offsets(self, ground: Plane) -> Self:
        """Take the sigmas of `ground`. Where they have changed, so has the plane's error: decorrelate the offset."""
        states = self.means[:, :, 0]
        variances = ground.compute_distance_variance(states[..., POSITION] / states[..., INVERSE_STATURE, None])
        sigmas = np.sqrt(variances + _MIN_GROUND_OFFSET_SIGMA_M**2 + BODY_CLASSES.ground_offset_sigmas_m**2)
        factors = np.ones((*sigmas.shape, 1, STATE_SIZE))
        factors[..., 0, GROUND_OFFSET] = 2 * sigmas * self.ground_sigmas_m / (sigmas**2 + self.ground_sigmas_m**2)
        covariances = self.covariances * (factors[..., :, None] * factors[..., None, :])
        covariances[..., GROUND_OFFSET, GROUND_OFFSET] += 1 - factors[..., GROUND_OFFSET] ** 2
        return replace(self, means=self.means * factors, covariances=covariances, ground_sigmas_m=sigmas)

    def _mix_modes(self, interval_s: Array) -> Self:
        joint_probabilities = build_mode_transitions(interval_s)[:, None] * self.mode_probabilities[:, :, None]
        probabilities = joint_probabilities.sum(-1)
        means, covariances = kalman.merge_gaussians(
            joint_probabilities / probabilities[..., None], self.means[:, :, None], self.covariances[:, :, None]
        )
        return replace(self, means=means, covariances=covariances, mode_probabilities=probabilities)

    def _propagate_state(self, step: MotionStep, headings: Array) -> tuple[Self, Array]:
        transitions, inputs, noise = discretize_dynamics(self.compute_mean_state(), step, headings)
        transitions = transitions[:, None]
        means = rotate_vectors(transitions, self.means) + inputs[:, None]
        covariances = transitions @ self.covariances @ transitions.swapaxes(-1, -2) + noise[:, None]
        return replace(self, means=means, covariances=covariances), transitions


def linearize_measurements(
    means: Array, measurements: RootMeasurements, ground: Plane, ground_sigmas_m: Array
) -> tuple[Array, Array, Array]:
    """Return the residuals (N, 3, 3, 4), Jacobians and noise variances: two bearing angles, size, ground contact."""
    measured = measurements[:, None, None]  # type: ignore[index]
    positions = means[..., POSITION]
    inverse_statures = means[..., INVERSE_STATURE]
    ranges = np.maximum(compute_norm(positions), _MIN_RANGE)[..., None]
    directions = positions / ranges
    residuals = np.empty((*means.shape[:-1], 4))
    variances = np.empty_like(residuals)
    jacobians = np.zeros((*residuals.shape, STATE_SIZE))

    bearing = measurements.bearing
    first_tangents = normalize_vectors(np.cross(bearing, np.eye(3)[np.abs(bearing).argmin(1)]))
    tangents = np.stack([first_tangents, np.cross(bearing, first_tangents)], axis=1)[:, None, None]
    angles = rotate_vectors(tangents, directions)
    residuals[..., :2] = -angles
    jacobians[..., :2, POSITION] = (tangents - angles[..., None] * directions[..., None, :]) / ranges[..., None]
    variances[..., :2] = measured.bearing_sigma[..., None] ** 2

    correlated_sigmas = np.sqrt(_CORRELATED_SIZE_FRACTION) * measured.log_range_sigma
    size_errors = correlated_sigmas * means[..., SIZE_ERROR] + _SIZE_BIAS_SIGMA * means[..., SIZE_BIAS]
    residuals[..., 2] = measured.log_range - np.log(ranges[..., 0]) - size_errors
    jacobians[..., 2, POSITION] = directions / ranges
    jacobians[..., 2, SIZE_ERROR] = correlated_sigmas
    jacobians[..., 2, SIZE_BIAS] = _SIZE_BIAS_SIGMA
    variances[..., 2] = (1 - _CORRELATED_SIZE_FRACTION) * measured.log_range_sigma**2

    # The hip height's own error is as persistent as the plane's, above all where the legs are hidden and inferred.
    offset_sigmas = np.hypot((ground_sigmas_m / BODY_CLASSES.statures_m)[..., None], measured.hip_height_sigma)
    hip_heights = positions @ ground.normal + ground.offset * inverse_statures
    residuals[..., 3] = measured.hip_height + offset_sigmas * means[..., GROUND_OFFSET] - hip_heights
    jacobians[..., 3, POSITION] = ground.normal
    jacobians[..., 3, INVERSE_STATURE] = ground.offset
    jacobians[..., 3, GROUND_OFFSET] = -offset_sigmas
    variances[..., 3] = measured.hip_height_sigma**2
    return residuals, jacobians, variances


def _retract_scale(means: Array, corrections: Array, covariances: Array) -> tuple[Array, Array]:
    """Apply `corrections` with the range as a logarithmic coordinate, and transport `covariances` to the new means.

    Bearings cannot observe a common scale of position, velocity and inverse stature. The transport keeps that
    direction of the covariance aligned with the mean; without it, bearings would bias the range toward the camera.
    """
    positions = means[..., POSITION]
    log_range_gradients = positions / np.maximum(dot(positions, positions), _MIN_RANGE**2)[..., None]
    log_scales = dot(log_range_gradients, corrections[..., POSITION])[..., None]
    remainders = corrections[..., _SCALED_STATES] - log_scales * means[..., _SCALED_STATES]
    scales = np.exp(np.clip(log_scales, -0.5, 0.5))
    new_means = means + corrections
    new_means[..., _SCALED_STATES] = scales * (means[..., _SCALED_STATES] + remainders)
    new_means[..., INVERSE_STATURE] = np.maximum(new_means[..., INVERSE_STATURE], _MIN_INVERSE_STATURE)
    jacobians = np.broadcast_to(np.eye(STATE_SIZE), covariances.shape).copy()
    jacobians[..., _SCALED_STATES, POSITION] += remainders[..., None] * log_range_gradients[..., None, :]
    jacobians[..., _SCALED_STATES, :] *= scales[..., None]
    return new_means, jacobians @ covariances @ jacobians.swapaxes(-1, -2)


def _normalize_probabilities(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
