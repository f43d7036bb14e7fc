"""The prior on a person's stature and height above the ground plane, shared by the ground and lifting stages."""

from typing import NamedTuple

import numpy as np

from hierpose_ros.body.skeleton import LOG_STATURE_SIGMA, MEAN_STATURE_M
from hierpose_ros.utils.arrays import Array


class BodyClasses(NamedTuple):
    """A Gaussian mixture. Each field has one entry per class."""

    probabilities: Array
    statures_m: Array
    log_stature_sigmas: Array
    ground_offset_sigmas_m: Array
    """Of the supporting surface's height above the plane, in addition to the ground's roughness."""


BODY_CLASSES = BodyClasses(
    probabilities=np.array([0.85, 0.12, 0.03]),
    statures_m=np.array([MEAN_STATURE_M, 1.25, MEAN_STATURE_M]),
    log_stature_sigmas=np.array([LOG_STATURE_SIGMA, 0.17, LOG_STATURE_SIGMA]),
    ground_offset_sigmas_m=np.array([0.0, 0.0, 0.6]),
)
"""An adult, a child, and an adult off the plane, as on a stair."""
