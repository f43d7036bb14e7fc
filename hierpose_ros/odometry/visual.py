"""Metric visual odometry.

The sliding window gives the motion in the map's unit, the road gives that unit in camera heights, and the ground stage
gives the camera's height in metres.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import invert_transform, make_transform
from hierpose_ros.odometry.rectification import RectifiedImage, Rectifier
from hierpose_ros.odometry.road import measure_road_points
from hierpose_ros.odometry.unit_filter import UnitFilter
from hierpose_ros.odometry.window import SlidingWindow, TrackingState
from hierpose_ros.records import Frame, People2D, RoadPoints
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

_COASTING_TIME_S = 1.0  # After tracking is lost, the velocity is assumed constant for this long, and then zero.
_MAX_INTERVAL_RATIO = 10.0  # Limits the constant-velocity prediction after dropped frames.
_MIN_INTERVAL_S = 1e-3
# The errors of one tracked step: a constant, plus a fraction of the step.
_TRANSLATION_SIGMA_M = 0.003
_RELATIVE_TRANSLATION_SIGMA = 0.02
_ROTATION_SIGMA_RAD = np.radians(0.02)
_RELATIVE_ROTATION_SIGMA = 0.01
# While coasting, the sigmas of the linear (m/s) and angular (rad/s) velocity grow at these rates, up to these limits.
_ACCELERATION_SIGMAS = np.array([2.0] * 3 + [0.5] * 3)
_UNKNOWN_VELOCITY_SIGMAS = np.array([5.0] * 3 + [0.5] * 3)
# The unit before the road is observed.
_GUESSED_LOG_UNIT_SIGMA = 1.0
_COASTED_LOG_UNIT_SIGMA = 0.3
_MIN_COASTING_SPEED_MPS = 0.5
_MIN_DEPRESSION = 0.05  # The tangent of the angle below the horizon, for a landmark that may be on the ground.
_GROUND_LANDMARK_QUANTILE = 0.2


@dataclass(frozen=True)
class OdometryIncrement:
    """The camera's motion since the previous frame."""

    previous_from_camera: Array = field(default_factory=lambda: np.eye(4))
    """(4, 4), in metres."""
    covariance: Array = field(default_factory=lambda: np.zeros((6, 6)))
    """(6, 6): of the translation and the rotation, in the previous optical frame."""
    road: RoadPoints = field(default_factory=RoadPoints)
    """In camera heights."""


class VisualOdometry:
    """Estimates frame-to-frame motion. When tracking is lost it starts a new map, with a new unit of length."""

    def __init__(self, camera: Camera, first_epoch: int = 0) -> None:
        self._rectifier = Rectifier(camera)
        self._window: SlidingWindow | None = None
        self._unit_filter: UnitFilter | None = None
        self._previous_stamp = 0
        self._previous_interval_s = 1.0
        self._velocity = np.zeros(6)
        """The latest measurement: linear (m/s), then angular (rad/s), in the optical frame."""
        self._velocity_sigmas = _UNKNOWN_VELOCITY_SIGMAS
        self._velocity_age_s = 0.0
        self._map_velocity = np.zeros(6)
        """As `_velocity`, in the map's unit."""
        self.unit_epoch = first_epoch
        """Incremented for each new map."""

    def track_frame(self, frame: Frame, people: People2D | None, ground_plane: Plane) -> OdometryIncrement:
        """Return the motion since the previous frame. `ground_plane` is that frame's, in the optical frame."""
        assert frame.image is not None
        image = self._rectifier.rectify_image(frame.image, people)
        interval_s = max(to_seconds(frame.stamp - self._previous_stamp), _MIN_INTERVAL_S)
        prediction_interval_s = min(interval_s, _MAX_INTERVAL_RATIO * self._previous_interval_s)
        self._previous_stamp = frame.stamp
        self._previous_interval_s = interval_s
        if self._window is None:
            self._start_map(image)
            return OdometryIncrement()

        window = self._window
        previous_from_map = invert_transform(window.map_from_camera)
        state = window.track_image(image, _make_increment(self._map_velocity * prediction_interval_s), interval_s)
        if state is TrackingState.LOST:
            self._start_map(image)
            return self._coast(interval_s)

        if state is TrackingState.STATIONARY and window.is_keyframe and self._unit_filter is not None:
            # Landmarks were replaced without a baseline, so their depths do not carry the map's unit.
            self._unit_filter.invalidate_unit(_COASTED_LOG_UNIT_SIGMA)
        map_step = _compute_step(previous_from_map @ window.map_from_camera)
        # Earlier frames of the map's initialization were reported by coasting, and must not be counted again.
        map_step[:3] *= interval_s / window.translation_duration_s if state is TrackingState.TRACKING else 0.0
        self._map_velocity = map_step / interval_s
        if state is TrackingState.INITIALIZING:
            return self._coast(interval_s, rotation_vector=map_step[3:])
        if not map_step.any():
            return self._accept_step(map_step, np.zeros((6, 6)), interval_s, RoadPoints())
        return self._convert_step(window, image, map_step, ground_plane, interval_s)

    def _start_map(self, image: RectifiedImage) -> None:
        self._window = SlidingWindow(self._rectifier.camera, image)
        self._unit_filter = None
        self._map_velocity = np.zeros(6)
        self.unit_epoch += 1

    def _coast(self, interval_s: float, rotation_vector: Array | None = None) -> OdometryIncrement:
        """Extrapolate the last measured velocity, and use `rotation_vector` if the rotation is measured."""
        self._velocity_age_s += interval_s
        sigmas = np.hypot(self._velocity_sigmas, _ACCELERATION_SIGMAS * self._velocity_age_s)
        variances = np.minimum(sigmas, _UNKNOWN_VELOCITY_SIGMAS) ** 2
        step = self._velocity * interval_s
        if self._velocity_age_s > _COASTING_TIME_S:
            step = np.zeros(6)
            variances += self._velocity**2
        if rotation_vector is not None:
            step[3:] = rotation_vector
        return OdometryIncrement(_make_increment(step), np.diag(variances * interval_s**2))

    def _convert_step(
        self, window: SlidingWindow, image: RectifiedImage, map_step: Array, ground_plane: Plane, interval_s: float
    ) -> OdometryIncrement:
        """Update the map's unit, and convert `map_step` (6,) to metres."""
        step = map_step.copy()
        turn_rad = float(np.sqrt(step[3:] @ step[3:]))
        road = RoadPoints()
        relative_scale_variance = 0.0
        if self._unit_filter is None and window.stereo_reference is not None:
            self._unit_filter = self._make_unit_filter(window, ground_plane)
        if (unit_filter := self._unit_filter) is not None:
            unit_filter.predict(cv2.Rodrigues(step[3:])[0], step[:3], turn_rad)
            if window.stereo_reference is not None:
                road = self._measure_road(unit_filter, image, *window.stereo_reference)
            step[:3] *= unit_filter.unit * ground_plane.offset
            relative_height_variance = min(ground_plane.covariance[3, 3] / ground_plane.offset**2, 1.0)
            relative_scale_variance = unit_filter.log_unit_variance + relative_height_variance

        translation = step[:3]
        translation_variance = _TRANSLATION_SIGMA_M**2 + _RELATIVE_TRANSLATION_SIGMA**2 * (translation @ translation)
        rotation_variance = _ROTATION_SIGMA_RAD**2 + (_RELATIVE_ROTATION_SIGMA * turn_rad) ** 2
        covariance = np.diag([translation_variance] * 3 + [rotation_variance] * 3)
        covariance[:3, :3] += relative_scale_variance * translation[:, None] * translation
        return self._accept_step(step, covariance, interval_s, road)

    def _accept_step(self, step: Array, covariance: Array, interval_s: float, road: RoadPoints) -> OdometryIncrement:
        """Store a measured `step` (6,) as the velocity for coasting, and return it as an increment."""
        self._velocity = step / interval_s
        self._velocity_sigmas = np.sqrt(covariance.diagonal()) / interval_s
        self._velocity_age_s = 0.0
        return OdometryIncrement(_make_increment(step), covariance, road)

    def _make_unit_filter(self, window: SlidingWindow, ground_plane: Plane) -> UnitFilter:
        """Guess a new map's unit: after a loss of tracking from the speed, and otherwise from the lowest landmarks."""
        speed = np.linalg.norm(self._velocity[:3])
        if speed > _MIN_COASTING_SPEED_MPS and self._velocity_age_s <= _COASTING_TIME_S:
            unit = speed / ground_plane.offset / np.linalg.norm(self._map_velocity[:3])
            log_unit_sigma = np.hypot(_COASTED_LOG_UNIT_SIGMA, np.linalg.norm(self._velocity_sigmas[:3]) / speed)
            return UnitFilter(ground_plane.normal, float(unit), min(log_unit_sigma, _GUESSED_LOG_UNIT_SIGMA))
        rays, inverse_depths = window.compute_landmark_rays()
        depressions = -rays @ ground_plane.normal
        is_usable = (depressions > _MIN_DEPRESSION) & (inverse_depths > 0)
        inverse_heights = inverse_depths[is_usable] / depressions[is_usable] if is_usable.any() else 1.0
        unit = np.quantile(inverse_heights, _GROUND_LANDMARK_QUANTILE)
        return UnitFilter(ground_plane.normal, float(unit), _GUESSED_LOG_UNIT_SIGMA)

    def _measure_road(
        self, unit_filter: UnitFilter, image: RectifiedImage, keyframe: RectifiedImage, keyframe_from_camera: Array
    ) -> RoadPoints:
        """Update `unit_filter` with the road. Return its points in camera heights; none if they have no plane."""
        unit_filter.update_with_baseline(keyframe_from_camera[:3, 3] @ keyframe_from_camera[:3, :3])
        height = 1 / unit_filter.unit if unit_filter.has_observed_road else None
        camera = self._rectifier.camera
        road = measure_road_points(camera, image, keyframe, keyframe_from_camera, unit_filter.normal, height)
        if not unit_filter.update_with_road(road):
            return RoadPoints()
        return RoadPoints(road.rays, road.inverse_depths / unit_filter.unit, road.sigmas / unit_filter.unit)


def _make_increment(step: Array) -> Array:
    """Convert a translation and a rotation vector (6,) to a transform."""
    return make_transform(cv2.Rodrigues(step[3:])[0], step[:3])


def _compute_step(increment: Array) -> Array:
    """Convert a transform to a translation and a rotation vector (6,)."""
    return np.append(increment[:3, 3], cv2.Rodrigues(increment[:3, :3])[0])
