"""The initial levelling of a world frame that was laid out with an assumed camera tilt and height."""

import numpy as np

from hierpose_ros.geometry.transforms import compute_angle_between, invert_transform, make_footprint_from_camera
from hierpose_ros.records import CameraMotion, Ground
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

_MIN_DEPARTURE_DISTANCE_M = 0.1  # From the origin: the camera has started to move.
_SETTLING_TIME_S = 3.0  # After departure. Later the world frame is never levelled.
# Each pair is a tilt (rad) and the logarithm of a ratio of heights.
_MAX_STATIONARY_ERRORS = np.array([np.radians(4), 0.2])
_MAX_MOVING_ERRORS = np.array([np.radians(7), 0.3])  # The road ahead may be a crest, a dip or a ramp.
_MAX_CONVERGED_SIGMAS = np.array([np.radians(1.5), 0.1])
_MIN_SIGNIFICANCE = 2.0  # In sigmas.
_CONVERGENCE_TIMEOUT_S = 2.0  # From the first significant error.
_MIN_URGENT_SIGNIFICANCE = 6.0  # In sigmas. An error this large is corrected without waiting for convergence.


class WorldLeveler:
    """Decides when the ground plane replaces the assumed tilt and height. For a moving camera it does so once.

    A gross error is corrected before the estimate has converged, and once more if that proves to be insufficient.
    """

    def __init__(self) -> None:
        self._is_final = False
        self._provisional_height_m: float | None = None
        self._departure_stamp: int | None = None
        self._contradiction_stamp: int | None = None

    def level_pose(self, motion: CameraMotion, ground: Ground) -> Array | None:
        """Return the camera's pose in a world frame that lies on `ground`; None to keep the current world frame.

        The new pose has the same horizontal position and heading.
        """
        pose = motion.world_from_camera
        if self._departure_stamp is None and np.hypot(*pose[:2, 3]) > _MIN_DEPARTURE_DISTANCE_M:
            self._departure_stamp = ground.stamp
        if self._departure_stamp is not None:
            self._is_final |= to_seconds(ground.stamp - self._departure_stamp) > _SETTLING_TIME_S
        if self._is_final:
            return None

        plane = ground.plane
        height = motion.mounting.height or plane.offset
        # A slope or a banked turn tilts the ground in the world, but not relative to the mounting.
        tilt_error = min(compute_angle_between(up, plane.normal) for up in (pose[2, :3], motion.mounting.up))
        assumed_height = motion.mounting.height or self._provisional_height_m or motion.mounting.height_or_default
        errors = np.array([tilt_error, abs(np.log(height / assumed_height))])
        sigmas = np.sqrt([plane.covariance[:3, :3].trace() / 2, plane.covariance[3, 3] / plane.offset**2])
        max_errors = _MAX_STATIONARY_ERRORS if self._departure_stamp is None else _MAX_MOVING_ERRORS
        if not (errors > np.maximum(max_errors, _MIN_SIGNIFICANCE * sigmas)).any():
            self._contradiction_stamp = None
            return None
        if self._contradiction_stamp is None:
            self._contradiction_stamp = ground.stamp
        has_timed_out = to_seconds(ground.stamp - self._contradiction_stamp) >= _CONVERGENCE_TIMEOUT_S
        has_converged = bool(has_timed_out or (sigmas < _MAX_CONVERGED_SIGMAS).all())
        is_urgent = self._provisional_height_m is None and errors[0] > _MIN_URGENT_SIGNIFICANCE * sigmas[0]
        # A fixed camera learns the ground from whoever walks by, so its first converged estimate may still be far off.
        self._is_final = has_converged and self._departure_stamp is not None
        if not (has_converged or is_urgent):
            return None
        self._provisional_height_m = height
        self._contradiction_stamp = None
        footprint_from_camera = make_footprint_from_camera(pose[2, :3], pose[2, 3])
        return pose @ invert_transform(footprint_from_camera) @ make_footprint_from_camera(plane.normal, height)
