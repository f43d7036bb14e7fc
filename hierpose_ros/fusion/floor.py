"""The rig's floor plane: the given one, or a fit to the feet of triangulated people."""

from collections.abc import Iterable

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.fusion.track_states import TrackStates
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array, dot, normalize_vectors

_FIT_PERIOD_S = 0.25
_FIT_TIME_CONSTANT_S = 60.0
_MIN_STANDING_NECK_HEIGHT = 0.7  # Above the lower ankle, in statures.

# Systematic errors, which do not decrease with the number of samples.
_BODY_AXIS_SIGMA_RAD = np.radians(3)
_FOOT_HEIGHT_SIGMA_M = 0.03


class FloorEstimator:
    """Uses the cameras' ground plane if it `is_given`, and otherwise only until the first fit."""

    def __init__(self, *, is_given: bool) -> None:
        self.plane: Plane | None = None
        self._is_given = is_given
        self._is_fitted = False
        self._fit = FloorPlaneFit()
        self._time_until_fit_s = 0.0

    @property
    def up(self) -> Array:
        """The floor's normal, or the z axis while the floor is unknown."""
        return np.array([0.0, 0.0, 1.0]) if self.plane is None else self.plane.normal

    def update_plane(self, views: Iterable[People3D], states: TrackStates, interval_s: float) -> None:
        """Update `plane` from the ground of `views` or, once per fit period, from the triangulated tracks."""
        if not self._is_fitted:
            self.plane = next((view.ground for view in views if view.ground is not None), self.plane)
        self._time_until_fit_s -= interval_s
        if self._is_given or self._time_until_fit_s > 0:
            return
        is_multiview = states.time_since_multiview_s == 0
        if not is_multiview.any():
            return
        self._time_until_fit_s = _FIT_PERIOD_S
        decay = np.exp(-_FIT_PERIOD_S / _FIT_TIME_CONSTANT_S)
        plane = self._fit.add_people(states.joints[is_multiview], states.statures[is_multiview], self.up, decay)
        if plane is not None:
            self.plane = plane
            self._is_fitted = True


class FloorPlaneFit:
    """A recursive least-squares plane through standing people's soles, with their body axes as the normal's prior."""

    def __init__(self) -> None:
        self._body_axis_sum = np.zeros(3)
        self._sole_moments = np.zeros((4, 4))
        """The sum of the outer products of the soles' (x, y, z, 1)."""

    def add_people(self, joints: Array, statures: Array, up: Array, decay: float) -> Plane | None:
        """Weight earlier samples by `decay`, add the standing people of `joints` (N, 17, 3), and return the plane.

        `up` is the current estimate of the normal. Return None, and change nothing, if no person is standing.
        """
        necks = skeleton.compute_mid_shoulder(joints)
        ankles = joints[:, skeleton.LIMBS[2:, 2]]
        lower_ankles = ankles[np.arange(len(ankles)), (ankles @ up).argmin(1)]
        is_standing = dot(necks - lower_ankles, up) > _MIN_STANDING_NECK_HEIGHT * statures
        if not is_standing.any():
            return None
        body_axes = normalize_vectors((necks - ankles.mean(1))[is_standing])
        soles = lower_ankles - skeleton.ADULT.ankle_height * statures[:, None] * up
        points = np.column_stack([soles, np.ones(len(soles))])[is_standing]
        self._body_axis_sum = decay * self._body_axis_sum + body_axes.sum(0)
        self._sole_moments = decay * self._sole_moments + points.T @ points

        # The body axes determine the normal at first. The soles dominate once they cover an area.
        information = self._sole_moments / self._sole_moments[3, 3] / _FOOT_HEIGHT_SIGMA_M**2
        information[:3, :3] += np.eye(3) / _BODY_AXIS_SIGMA_RAD**2
        covariance = np.linalg.inv(information)
        coefficients = covariance[:, :3] @ normalize_vectors(self._body_axis_sum)
        return Plane(coefficients / np.linalg.norm(coefficients[:3]), covariance)
