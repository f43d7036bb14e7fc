"""Relates the map's drifting unit of length to the camera's height above the road, which is constant."""

import numpy as np

from hierpose_ros.filtering import kalman
from hierpose_ros.filtering.road_plane import fit_road_plane
from hierpose_ros.records import RoadPoints
from hierpose_ros.utils.arrays import Array, normalize_vectors

_NORMAL = slice(0, 3)
_LOG_UNIT = 3
_INITIAL_TILT_SIGMA_RAD = np.radians(4)
# Random-walk sigmas, over a travel of one camera height or a turn of one radian.
_TILT_DRIFT_RAD = np.radians(0.32)
_UNIT_DRIFT_PER_HEIGHT = 0.007
_UNIT_DRIFT_PER_RAD = 0.06
_TRAVEL_ANGLE_SIGMA_RAD = 0.012
_BOUNCE_SIGMA = 0.006  # In camera heights.
_CURVATURE_SIGMA_RAD = np.radians(1)
_CURVATURE_PIVOT_DISTANCE = 3.0  # In camera heights.
_MAX_INLIER_MAHALANOBIS_SQUARED = 5.0
_FIT_TILT_MARGIN_RAD = 0.01
_MAX_LOG_UNIT_INNOVATION = 0.3


class UnitFilter:
    """An extended Kalman filter on the road plane of one map.

    State vector: the road's unit normal (3) in the optical frame, whose covariance is tangent to the sphere, and the
    logarithm of the map's unit in camera heights.

    Measurement models:
    - Road: `slopes = -normal * unit`.
    - Direction of travel: `0 = direction @ normal`.
    """

    def __init__(self, normal: Array, unit: float, log_unit_sigma: float) -> None:
        self._mean = np.append(normal, np.log(unit))
        self._covariance = np.diag([0.0, 0.0, 0.0, log_unit_sigma**2])
        self._covariance[_NORMAL, _NORMAL] = _INITIAL_TILT_SIGMA_RAD**2 * self._compute_tangent_projector()
        self.has_observed_road = False

    @property
    def normal(self) -> Array:
        return self._mean[_NORMAL]

    @property
    def unit(self) -> float:
        """The map's unit of length, in camera heights."""
        return float(np.exp(self._mean[_LOG_UNIT]))

    @property
    def log_unit_variance(self) -> float:
        return float(self._covariance[_LOG_UNIT, _LOG_UNIT])

    def predict(self, rotation: Array, translation: Array, turn_rad: float) -> None:
        """Propagate the state by a step of the camera, given in the previous optical frame and in the map's unit."""
        transition = np.eye(4)
        transition[_NORMAL, _NORMAL] = rotation.T
        self._mean = transition @ self._mean
        self._covariance = transition @ self._covariance @ transition.T
        travel = self.unit * np.sqrt(translation @ translation)
        self._covariance[_NORMAL, _NORMAL] += _TILT_DRIFT_RAD**2 * travel * self._compute_tangent_projector()
        self._covariance[_LOG_UNIT, _LOG_UNIT] += _UNIT_DRIFT_PER_HEIGHT**2 * travel + _UNIT_DRIFT_PER_RAD**2 * turn_rad

    def invalidate_unit(self, log_unit_sigma: float) -> None:
        """Treat the unit as a guess until the road is observed again."""
        self._covariance[_LOG_UNIT, _LOG_UNIT] = max(self.log_unit_variance, log_unit_sigma**2)
        self.has_observed_road = False

    def update_with_baseline(self, baseline: Array) -> None:
        """Update the normal with the vector (3,) from the previous keyframe, which is about parallel to the road."""
        length = np.sqrt(baseline @ baseline)
        direction = baseline / length
        jacobian = np.append(direction @ self._compute_tangent_projector(), 0.0)
        sigma = _TRAVEL_ANGLE_SIGMA_RAD + _BOUNCE_SIGMA / (self.unit * length)
        self._update(np.array([-direction @ self.normal]), jacobian[None], np.array([[sigma**2]]))

    def update_with_road(self, road: RoadPoints) -> bool:
        """Update the state with the plane of `road`, in the map's unit. Return False if it has no plausible one."""
        tilt_sigma = np.sqrt(self._covariance[_NORMAL, _NORMAL].trace() / 2) + _FIT_TILT_MARGIN_RAD
        plane = fit_road_plane(road, self.normal, tilt_sigma)
        if plane is None:
            return False
        log_unit = np.log(np.linalg.norm(plane.slopes))
        innovation = abs(log_unit - self._mean[_LOG_UNIT])
        if self.has_observed_road and innovation > _MAX_LOG_UNIT_INNOVATION:
            # Either this plane is not the road, or the map's unit has changed. The next plane decides.
            self.invalidate_unit(innovation)
            return False
        if not self.has_observed_road:
            # A guessed unit is too far off to linearize at.
            self._mean[_LOG_UNIT] = log_unit
            self._covariance[_LOG_UNIT, _LOG_UNIT] = 1.0
            self.has_observed_road = True
        predicted_slopes = -self.unit * self.normal
        jacobian = np.column_stack([-self.unit * self._compute_tangent_projector(), predicted_slopes])
        self._update(plane.slopes - predicted_slopes, jacobian, plane.covariance + self._compute_curvature_noise())
        return True

    def _compute_curvature_noise(self) -> Array:
        """Return the covariance (3, 3) between the slopes of the road in view and of the road under the camera.

        On a crest or in a dip they differ by a rotation about a line halfway between them, which couples the errors of
        the tilt and of the height.
        """
        forward = normalize_vectors(self._compute_tangent_projector()[2])
        error = _CURVATURE_SIGMA_RAD * self.unit * (forward + _CURVATURE_PIVOT_DISTANCE * self.normal)
        return error[:, None] * error

    def _compute_tangent_projector(self) -> Array:
        return np.eye(3) - self.normal[:, None] * self.normal

    def _update(self, residual: Array, jacobian: Array, noise: Array) -> None:
        """Run a Kalman update that inflates the noise of an outlier, such as a raised pavement."""
        innovation_covariance = jacobian @ self._covariance @ jacobian.T + noise
        mahalanobis_squared = residual @ np.linalg.solve(innovation_covariance, residual)
        noise = noise * max(1.0, mahalanobis_squared / _MAX_INLIER_MAHALANOBIS_SQUARED)
        self._mean, self._covariance, _ = kalman.update_state(self._mean, self._covariance, residual, jacobian, noise)
        self._mean[_NORMAL] = normalize_vectors(self.normal)
