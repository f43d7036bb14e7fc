"""The joint angle limits of the monocular paper's Table II, for a left limb. A right limb's are their mirror image."""

import math

import numpy as np

from hierpose_ros.utils.arrays import Array

_FORWARD, _OUTWARD, _UP = np.eye(3)


def _make_limit_normals(x_axis: Array, y_axis: Array, min_angle_deg: float, max_angle_deg: float) -> Array:
    """Return the outward normals (2, 3) of the bounds of an angle measured from `x_axis` toward `y_axis` (eq. 8-10)."""
    min_angle, max_angle = np.radians([min_angle_deg, max_angle_deg])
    return np.array(
        [
            np.sin(min_angle) * x_axis - np.cos(min_angle) * y_axis,
            np.cos(max_angle) * y_axis - np.sin(max_angle) * x_axis,
        ]
    )


_SHOULDER_NORMALS = [
    _make_limit_normals(-_UP, _FORWARD, -60, 180),  # Flexion.
    _make_limit_normals(_OUTWARD, _FORWARD, -30, 135),  # Horizontal flexion.
    _make_limit_normals(-_UP, _OUTWARD, 0, 180),  # Abduction.
]
_HIP_NORMALS = [
    _make_limit_normals(-_UP, _FORWARD, -15, 140),  # Flexion.
    _make_limit_normals(-_UP, -_OUTWARD, -45, 30),  # Adduction.
    np.zeros((2, 3)),  # Padding: the hip has two ranges.
]

LIMIT_NORMALS = np.array([_SHOULDER_NORMALS, _SHOULDER_NORMALS, _HIP_NORMALS, _HIP_NORMALS])
"""(limb, range, bound, 3): the half-spaces that limit the upper bone, in the torso's forward, outward and up axes."""
IS_REFLEX_RANGE = np.array([[True, False, False]] * 2 + [[False] * 3] * 2)
"""(limb, range): whether the range exceeds 180 degrees. A direction must then violate both bounds to be outside."""
OUTWARD_SIGN = np.array([1.0, -1.0, 1.0, -1.0])
"""(limb,): the sign of the outward axis along the body's left axis."""
BEND_SIGN = np.array([-1.0, -1.0, 1.0, 1.0])
"""(limb,): the sign of flexion about the body's left axis. Forearms flex forward and shanks backward."""
MIN_BEND_RAD = math.radians(-10)
MAX_BEND_RAD = math.radians(150)
