"""The ground stage: estimates the ground plane, whose distance from the camera is the metric scale."""

import logging
from dataclasses import replace

import numpy as np

from hierpose_ros.config import GroundSettings
from hierpose_ros.filtering.road_plane import fit_road_plane
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.ground.plane_filter import GroundPlaneFilter
from hierpose_ros.records import CameraMotion, Feet, Ground, Mounting
from hierpose_ros.utils.stamps import to_seconds

log = logging.getLogger(__name__)

_FLOOR_SIGMA_M = 0.01
_MIN_ROAD_SEARCH_SIGMA_RAD = 0.01
_MAX_FEET_AGE_S = 1.0  # Live, feet arrive a few frames late. Older ones are discarded.
_MAX_VERTICAL_AXIS_ROLL_SINE = 0.3
_MAX_POSTURE_BIAS_RAD = np.radians(6)


class GroundStage:
    """Estimates the ground plane from the mounting, the road and people, unless `ground.floor` specifies it."""

    def __init__(self, settings: GroundSettings) -> None:
        self._settings = settings
        self._logged_scale_source = ""
        self._has_warned_of_tilt = False
        self.reset()

    def reset(self) -> None:
        """Discard the estimate."""
        self._filter: GroundPlaneFilter | None = None
        self._recent_motions: list[CameraMotion] = []
        self._has_observed_people = False

    def estimate_ground(self, motion: CameraMotion, feet: Feet | None) -> Ground:
        """Return the ground in the optical frame at `motion.stamp`. `feet` are from an earlier frame, or this one."""
        if self._settings.floor is not None:
            plane = _get_floor_plane(motion, self._settings.floor)
            scale_source = "the calibrated floor"
        else:
            plane = self._filter_plane(motion, feet)
            scale_source = "people's stature" if self._has_observed_people else ""
            if motion.mounting.height is not None:
                scale_source = "the camera's height"
        if scale_source and scale_source != self._logged_scale_source:
            height = f", {motion.mounting.height:.2f} m" if scale_source == "the camera's height" else ""
            log.info("The metric scale comes from %s%s.", scale_source, height)
            self._logged_scale_source = scale_source
        return Ground(motion.stamp, motion.camera_frame, plane, scale_source, plane.offset, motion.unit_epoch)

    def _filter_plane(self, motion: CameraMotion, feet: Feet | None) -> Plane:
        mounting = _get_mounting(motion)
        if self._filter is None:
            self._filter = GroundPlaneFilter(mounting)
        else:
            previous = self._recent_motions[-1]
            previous_from_camera = np.eye(4)
            if previous.world_epoch == motion.world_epoch:
                previous_from_camera = invert_transform(previous.world_from_camera) @ motion.world_from_camera
            self._filter.predict_state(previous_from_camera, to_seconds(motion.stamp - previous.stamp), mounting)
        self._recent_motions.append(motion)
        while to_seconds(motion.stamp - self._recent_motions[0].stamp) > _MAX_FEET_AGE_S and self._recent_motions[2:]:
            del self._recent_motions[0]

        if feet is not None and len(feet.ids) and feet.stamp >= self._recent_motions[0].stamp:
            self._filter.add_feet(self._rotate_feet(feet, motion))
            self._has_observed_people = True
            if mounting.is_tilt_known and not self._has_warned_of_tilt:
                self._check_mounting(*self._filter.compute_mounting_discrepancy())
        plane = self._filter.plane
        tilt_sigma = float(np.sqrt(plane.covariance.diagonal()[:3].max())) + _MIN_ROAD_SEARCH_SIGMA_RAD
        if len(motion.road.rays) and (road := fit_road_plane(motion.road, plane.normal, tilt_sigma)) is not None:
            self._filter.add_road(road.slopes, road.covariance)
        return self._filter.estimate_plane()

    def _check_mounting(self, discrepancy_rad: float, sigma_rad: float) -> None:
        if discrepancy_rad > _MAX_POSTURE_BIAS_RAD + 3 * sigma_rad:
            self._has_warned_of_tilt = True
            log.warning(
                "People's vertical differs by %.0f degrees from the camera's given tilt, which is used regardless. "
                "Check the camera's orientation on TF, or ground.camera_pitch.",
                np.degrees(discrepancy_rad),
            )

    def _rotate_feet(self, feet: Feet, motion: CameraMotion) -> Feet:
        """Rotate `feet` from the optical frame at their own stamp to that of `motion`."""
        capture = min(self._recent_motions, key=lambda candidate: abs(candidate.stamp - feet.stamp))
        if capture.world_epoch != motion.world_epoch:
            return feet
        capture_from_camera = capture.world_from_camera[:3, :3].T @ motion.world_from_camera[:3, :3]
        return replace(feet, contacts=feet.contacts @ capture_from_camera, ups=feet.ups @ capture_from_camera)


def _get_mounting(motion: CameraMotion) -> Mounting:
    """Return the mounting. Without a known tilt, a calibrated world supplies the initial estimate of up.

    That is its z axis, or else its y or x axis, if the image is upright with respect to it. It is only an estimate,
    because a calibration's world need not be level.
    """
    if motion.mounting.is_tilt_known or motion.world_frame != "world":
        return motion.mounting
    for axis in motion.world_from_camera[2::-1, :3]:
        if abs(axis[0]) < _MAX_VERTICAL_AXIS_ROLL_SINE * abs(axis[1]):
            up = -np.sign(axis[1]) * axis
            if up[2] < _MAX_VERTICAL_AXIS_ROLL_SINE:  # A horizontal axis implies a camera that looks steeply up.
                return replace(motion.mounting, up=up)
    return motion.mounting


def _get_floor_plane(motion: CameraMotion, floor_z: float) -> Plane:
    """Return the plane z = `floor_z` in the optical frame. Its normal faces the camera, whichever way z points."""
    side = np.sign(motion.world_from_camera[2, 3] - floor_z) or 1.0
    in_world = Plane(side * np.array([0.0, 0.0, 1.0, -floor_z]), np.diag([0.0, 0.0, 0.0, _FLOOR_SIGMA_M**2]))
    return in_world.apply_transform(invert_transform(motion.world_from_camera))
