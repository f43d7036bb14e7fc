"""A Gaussian-sum estimator of the ground plane in the optical frame, in time linear in the number of people.

The evidence is kept apart from the prior, and the posterior is computed anew in every frame. So the mounting may
change at any time, and a wrong early estimate leaves no trace.
"""

from typing import NamedTuple

import numpy as np

from hierpose_ros.filtering import kalman
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import compute_angle_between
from hierpose_ros.ground import measurements as models
from hierpose_ros.ground.measurements import ROUGHNESS_M, SLOPE_DIFFUSION_RAD, UNDULATION, Measurements
from hierpose_ros.ground.pedestrians import PedestrianEvidence
from hierpose_ros.records import Feet, Mounting
from hierpose_ros.utils.arrays import Array, dot, normalize_vectors


class _TiltPrior(NamedTuple):
    """A mixture of K Gaussians about the mounting's up vector."""

    probabilities: Array
    sigmas_rad: Array
    """(K, 2): of pitch and roll."""


_KNOWN_TILT = _TiltPrior(np.ones(1), np.radians([[1.0, 1.5]]))  # The ground slopes, and the vehicle pitches.
# A level camera, a pitched one, and an arbitrary orientation.
_UNKNOWN_TILT = _TiltPrior(np.array([0.6, 0.37, 0.03]), np.radians([[0.7, 1.0], [25.0, 5.0], [40.0, 40.0]]))
# A camera of which not even the height is known is probably hand-held, and less level.
_UNKNOWN_MOUNTING = _UNKNOWN_TILT._replace(sigmas_rad=np.radians([[3.5, 2.0], [25.0, 5.0], [40.0, 40.0]]))
# The exponent of the hypotheses' probabilities. Lifting applies the same people's stature prior again, so with 1 it
# would explain every child by a tilt.
_HYPOTHESIS_SHARPNESS = 3.0
_KNOWN_HEIGHT_SIGMA = 0.01  # Relative: suspension and load.
_UNKNOWN_HEIGHT_SIGMA_M = 3.0
_MIN_HEIGHT_M = 0.05
_MIN_TRAVEL_M = 1e-3
_TRAVEL_SIGMA_RAD = 0.012  # Between the direction of travel and the ground.
_BOUNCE_SIGMA_M = 0.01  # The camera's vertical motion in one frame.
_MAX_ROAD_MAHALANOBIS_SQUARED = 5.0
_MAX_ITERATION_COUNT = 6
_MAX_STEP_RAD = 0.5
_CONVERGED_STEP_RAD = 0.02
_CONVERGED_HEIGHT_STEP = 0.2  # Relative.
_MAX_LOG_WEIGHT_DEFICIT = 3.0  # A less probable hypothesis gets one iteration per frame.


class GroundPlaneFilter:
    """Estimates the plane `normal @ point + height = 0`.

    The state is the tilt of `normal` (2) and `height`. The prior is the mounting, and measurements.py has the
    measurement models: the road and the direction of travel, and people's contact points, paths and postures.
    """

    _normals: Array
    _heights: Array
    """(K, 3) and (K,): each hypothesis's latest estimate, which is its linearization point."""

    def __init__(self, mounting: Mounting) -> None:
        self._mounting = mounting
        self._motion_information = np.zeros((3, 3))
        self._pedestrians = PedestrianEvidence.create_empty(np.zeros(0, np.int64))
        self._initialize_hypotheses()
        self.plane = self.estimate_plane()
        """The latest estimate. Its covariance includes the ground's roughness."""

    def predict_state(self, previous_from_camera: Array, interval_s: float, mounting: Mounting) -> None:
        """Move the evidence to the next frame, and add the measurement that the camera travels along the ground."""
        rotation = previous_from_camera[:3, :3].T
        normal = rotation @ self.plane.normal
        previous_mounting = self._mounting
        self._mounting = mounting
        rise = np.zeros(3)
        if mounting.height and previous_mounting.height:
            rise = (mounting.height - previous_mounting.height) * normal
        translation = rotation @ previous_from_camera[:3, 3] - rise
        travel_m = float(np.linalg.norm(translation))

        self._normals = self._normals @ rotation.T
        if mounting.is_tilt_known != previous_mounting.is_tilt_known:
            self._initialize_hypotheses()
        self.plane = Plane(np.append(normal, self.plane.offset), self.plane.covariance)
        self._pedestrians = self._pedestrians.predict_state(rotation, rise, travel_m, interval_s)
        information = rotation @ self._motion_information @ rotation.T
        diffusion = SLOPE_DIFFUSION_RAD**2 * travel_m
        self._motion_information = np.linalg.solve(np.eye(3) + diffusion * information, information)
        if travel_m > _MIN_TRAVEL_M:
            direction = translation / travel_m
            variance = (_TRAVEL_SIGMA_RAD + _BOUNCE_SIGMA_M / travel_m) ** 2
            self._add_motion_measurement(direction[None], np.array([[variance]]))

    def add_road(self, slopes: Array, covariance: Array) -> None:
        """Add the orientation of a plane fitted to the road. `slopes` (3,) is antiparallel to its normal."""
        tangents = _build_tangents(normalize_vectors(-slopes)[None])[0]
        self._add_motion_measurement(tangents, tangents @ covariance @ tangents.T / (slopes @ slopes))

    def add_feet(self, feet: Feet) -> None:
        """Add people's contact points and up vectors, which must be in the filter's current optical frame."""
        self._pedestrians = self._pedestrians.add_feet(feet, self.plane.offset)

    def estimate_plane(self) -> Plane:
        """Compute the posterior by an iterated Kalman update of each hypothesis, and collapse it to `plane`."""
        prior = self._tilt_prior
        for _ in range(_MAX_ITERATION_COUNT):
            tangents = _build_tangents(self._normals)
            means, covariances, log_likelihoods = self._update_hypotheses(tangents)
            steps = np.clip(means[:, :2], -_MAX_STEP_RAD, _MAX_STEP_RAD)
            height_ratios = np.maximum(means[:, 2], _MIN_HEIGHT_M) / self._heights
            self._normals = normalize_vectors(self._normals + np.einsum("ki,kij->kj", steps, tangents))
            self._heights = self._heights * height_ratios
            # A hypothesis that puts the camera below the ground is as improbable as that height.
            log_weights = np.log(prior.probabilities) + log_likelihoods
            log_weights -= (self._heights - means[:, 2]) ** 2 / covariances[:, 2, 2] / 2
            has_moved = np.abs(steps).max(1) > _CONVERGED_STEP_RAD
            has_moved |= np.abs(height_ratios - 1) > _CONVERGED_HEIGHT_STEP
            if not has_moved[log_weights > log_weights.max() - _MAX_LOG_WEIGHT_DEFICIT].any():
                break

        weights = np.exp(_HYPOTHESIS_SHARPNESS * (log_weights - log_weights.max()))
        jacobians = np.zeros((len(weights), 4, 3))
        jacobians[:, :3, :2] = tangents.swapaxes(-1, -2)
        jacobians[:, 3, 2] = 1
        covariances += np.diag([UNDULATION, UNDULATION, ROUGHNESS_M]) ** 2
        coefficients, covariance = kalman.merge_gaussians(
            weights / weights.sum(),
            np.column_stack([self._normals, self._heights]),
            jacobians @ covariances @ jacobians.swapaxes(-1, -2),
        )
        self.plane = Plane(np.append(normalize_vectors(coefficients[:3]), coefficients[3]), covariance)
        return self.plane

    def compute_mounting_discrepancy(self) -> tuple[float, float]:
        """Return the angle between the mounting's up vector and that of people's postures, and its sigma (rad)."""
        has_posture = self._pedestrians.up_durations_s > 0
        if not has_posture.any():
            return 0.0, np.inf
        up_sum = (self._pedestrians.up_sums[has_posture] / self._pedestrians.up_durations_s[has_posture, None]).sum(0)
        return compute_angle_between(normalize_vectors(up_sum), self._mounting.up), float(up_sum @ up_sum) ** -0.25

    @property
    def _tilt_prior(self) -> _TiltPrior:
        if self._mounting.is_tilt_known:
            return _KNOWN_TILT
        return _UNKNOWN_TILT if self._mounting.height else _UNKNOWN_MOUNTING

    def _initialize_hypotheses(self) -> None:
        """Set the linearization points to the mounting."""
        count = len(self._tilt_prior.probabilities)
        self._normals = np.tile(self._mounting.up, (count, 1))
        self._heights = np.full(count, self._mounting.height_or_default)

    def _update_hypotheses(self, tangents: Array) -> tuple[Array, Array, Array]:
        """Return each hypothesis's posterior mean (K, 3), covariance (K, 3, 3) and log likelihood (K,)."""
        mounting = self._mounting
        normals = self._normals
        groups = [models.linearize_motion(self._motion_information, normals, tangents)]
        if len(self._pedestrians):
            groups += [
                models.linearize_postures(self._pedestrians, normals, tangents),
                models.linearize_paths(self._pedestrians, normals, tangents),
                models.linearize_contacts(self._pedestrians, normals, tangents, self._heights),
            ]
        measurements = Measurements(*(np.concatenate(arrays, axis=1) for arrays in zip(*groups, strict=True)))
        prior_tilts = models.compute_tangent_angles(mounting.up[None], normals, tangents)[:, 0]
        height_sigma = _KNOWN_HEIGHT_SIGMA * mounting.height if mounting.height else _UNKNOWN_HEIGHT_SIGMA_M
        posteriors = [
            kalman.filter_mixture_measurements(
                np.append(prior_tilts[index], mounting.height_or_default),
                np.diag(np.append(sigmas, height_sigma) ** 2),
                *(np.ascontiguousarray(array[index]) for array in measurements),
            )
            for index, sigmas in enumerate(self._tilt_prior.sigmas_rad)
        ]
        means, covariances, log_likelihoods = map(np.array, zip(*posteriors, strict=True))
        return means, covariances, log_likelihoods

    def _add_motion_measurement(self, directions: Array, covariance: Array) -> None:
        """Add the measurement `directions @ normal = 0`, down-weighted if it contradicts the current estimate."""
        residual = directions @ self.plane.normal
        innovation_covariance = directions @ self.plane.covariance[:3, :3] @ directions.T + covariance
        mahalanobis_squared = float(dot(residual, np.linalg.solve(innovation_covariance, residual)))
        inflation = max(1.0, mahalanobis_squared / _MAX_ROAD_MAHALANOBIS_SQUARED)
        self._motion_information += directions.T @ np.linalg.solve(inflation * covariance, directions)


def _build_tangents(normals: Array) -> Array:
    """Return the unit vectors (K, 2, 3) along which each normal moves when the camera pitches and when it rolls."""
    x, y, z = normals.T
    y = y - 1e-9  # Selects the image's axes for a camera that looks straight down.
    tangents = np.array([[-x * z, -y * z, x * x + y * y], [-y, x, np.zeros_like(z)]]) / np.hypot(x, y)
    return tangents.transpose(2, 0, 1)
