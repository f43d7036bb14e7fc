"""Checks a given camera height or floor against the size of the people who stand on it."""

import logging
from dataclasses import replace

import numpy as np

from hierpose_ros.body.skeleton import MAX_STATURE_M, MEAN_STATURE_M, MIN_STATURE_M
from hierpose_ros.records import Feet, Ground, People3D
from hierpose_ros.utils.arrays import Array, compute_norm, dot
from hierpose_ros.utils.stamps import to_seconds

logger = logging.getLogger(__name__)

_SLOPE_SIGMA_RAD = np.radians(1.5)  # Between the plane and the ground under a distant person.
_GATE_SIGMAS = 2.0
_MAX_POSSIBLE_SCORE = 1.0
_TIME_CONSTANT_S = 2.0
_MIN_WARNING_FRAME_COUNT = 5
# Of the people whose size is impossible. The fault is raised above the first, and cleared below the second.
_FAULT_FRACTION = 0.8
_RECOVERY_FRACTION = 0.4


class StatureMonitor:
    """Detects a ground that gives nearly everybody an impossible stature. The given value is never overruled."""

    def __init__(self) -> None:
        self.fault = ""
        """A diagnostic message, or an empty string."""
        self._has_warned = False
        self._is_contradicted = False
        self._frame_count = 0
        self._previous_stamp = 0
        self._impossible_fraction = 0.0
        self._height_in_statures = 0.0
        """The moving average of the camera's height above people's feet."""

    def update_fault(self, feet: Feet, ground: Ground) -> None:
        """Add one frame's `feet`. The height of `ground` must be given, and not estimated from people."""
        if not len(feet.ids):
            return
        height_m = ground.plane.offset
        tilt_sigma = np.sqrt(np.trace(ground.plane.covariance[:3, :3]) / 2 + _SLOPE_SIGMA_RAD**2)
        heights, scores = _score_heights(feet, height_m, ground.plane.normal, tilt_sigma)
        # An estimated plane tilts until people fit the given height. Their own vertical does not.
        own_heights, own_scores = _score_heights(feet, height_m, feet.ups, feet.up_sigmas)
        heights = np.where(own_scores > np.maximum(scores, _MAX_POSSIBLE_SCORE), own_heights, heights)
        scores = np.maximum(scores, own_scores)
        is_impossible = scores > _GATE_SIGMAS
        # A distant person fits almost any height, and is no evidence either way.
        is_informative = is_impossible | (scores < _MAX_POSSIBLE_SCORE)
        if not is_informative.any():
            return

        self._frame_count += 1
        interval_s = abs(to_seconds(feet.stamp - self._previous_stamp))
        self._previous_stamp = feet.stamp
        gain = max(1 / self._frame_count, min(interval_s, 0.2) / _TIME_CONSTANT_S)
        self._impossible_fraction += gain * (float(is_impossible[is_informative].mean()) - self._impossible_fraction)
        self._height_in_statures += gain * (float(np.median(heights[is_informative])) - self._height_in_statures)
        threshold = _RECOVERY_FRACTION if self._is_contradicted else _FAULT_FRACTION
        self._is_contradicted = self._impossible_fraction > threshold
        is_reportable = self._is_contradicted and self._frame_count >= _MIN_WARNING_FRAME_COUNT
        self.fault = self._describe_fault(feet.camera_frame, height_m) if is_reportable else ""
        if self.fault and not self._has_warned:
            logger.warning("%s", self.fault)
            self._has_warned = True

    def inflate_covariances(self, people: People3D) -> People3D:
        """While people contradict the ground, add the difference between the two scales to their covariances."""
        if not self._is_contradicted or people.ground is None:
            return people
        camera_position = people.views[0].world_from_camera[:3, 3]
        height_m = float(people.ground.compute_signed_distance(camera_position))
        height_error_m = height_m - MEAN_STATURE_M * self._height_in_statures
        vertical_covariance = height_error_m**2 * np.outer(people.up, people.up)
        inflated_people = []
        for person in people.people:
            # Either source may be right, so the sigma of the range is half its value.
            offset = person.position - camera_position
            covariance = person.position_covariance + vertical_covariance + np.outer(offset, offset) / 4
            inflated_people.append(replace(person, position_covariance=covariance))
        return replace(people, people=tuple(inflated_people))

    def _describe_fault(self, camera_frame: str, height_m: float) -> str:
        return (
            f"'{camera_frame}' is given as {height_m:.3g} m above the ground, which makes the people on it impossibly "
            f"{'tall' if height_m > MEAN_STATURE_M * self._height_in_statures else 'small'}; adults put it at "
            f"{MEAN_STATURE_M * self._height_in_statures:.2g} m. Their positions are uncertain. Check "
            "ground.camera_height (in metres), ground.floor, the height on TF, and input.calibration_unit."
        )


def _score_heights(feet: Feet, height_m: float, ups: Array, up_sigmas: Array) -> tuple[Array, Array]:
    """Return the camera's height (N,) above each person along `ups`, in statures, and its error in sigmas.

    The error is the distance to the range that `height_m` and a possible stature allow.
    """
    heights = -dot(feet.contacts, np.broadcast_to(ups, feet.contacts.shape))
    variances = feet.height_sigmas**2 + (heights * feet.range_sigmas) ** 2
    sigmas = np.sqrt(variances + (up_sigmas * compute_norm(feet.contacts)) ** 2)
    errors = heights - heights.clip(height_m / MAX_STATURE_M, height_m / MIN_STATURE_M)
    return heights, np.abs(errors) / sigmas
