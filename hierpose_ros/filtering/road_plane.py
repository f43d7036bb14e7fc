"""Robust plane fit to road points, whose outliers include vehicles, kerbs and false matches."""

from dataclasses import dataclass

import numpy as np

from hierpose_ros.records import RoadPoints
from hierpose_ros.utils.arrays import Array

_MIN_POINT_COUNT = 6
_ROUGHNESS_SIGMA = 0.012  # Of the camera's height: ruts and camber.
_CONSENSUS_BANDWIDTH = 0.06  # Likewise: of the kernel density whose mode is the initial, level plane.
_BASELINE_SIGMA = 0.02  # Relative: the baseline's error, which every point shares.


@dataclass(frozen=True)
class RoadPlane:
    """A ray r meets the road at the inverse depth `slopes @ r`, so `slopes` is -normal / height."""

    slopes: Array
    covariance: Array


def fit_road_plane(road: RoadPoints, up: Array, tilt_sigma: float) -> RoadPlane | None:
    """Fit a plane to `road` by iteratively reweighted least squares. Return None if there are too few inliers.

    The prior normal `up`, with a standard deviation of `tilt_sigma` radians, serves mainly to select the inliers.
    """
    depressions = -road.rays @ up
    is_usable = (depressions > 0.02) & (road.sigmas < 0.1 * road.inverse_depths)
    if is_usable.sum() < _MIN_POINT_COUNT:
        return None
    rays = road.rays[is_usable]
    inverse_depths = road.inverse_depths[is_usable]
    depressions = depressions[is_usable]
    variances = road.sigmas[is_usable] ** 2 + (_ROUGHNESS_SIGMA * inverse_depths) ** 2

    log_inverse_heights = np.log(inverse_depths / depressions)
    densities = np.exp(-0.5 * ((log_inverse_heights[:, None] - log_inverse_heights) / _CONSENSUS_BANDWIDTH) ** 2).sum(1)
    inverse_height = np.exp(log_inverse_heights[densities.argmax()])
    prior_slopes = -up * inverse_height
    prior_information = (np.eye(3) - np.outer(up, up)) / (inverse_height * tilt_sigma) ** 2 + 1e-6 * np.eye(3)
    slopes = prior_slopes
    for tolerance in (6.0, 3.0, 2.0):
        errors = (rays @ slopes - inverse_depths) ** 2 / variances
        weights = 1 / (variances * (1 + errors / tolerance**2) ** 2)
        information = (rays * weights[:, None]).T @ rays
        information_vector = rays.T @ (weights * inverse_depths)
        slopes = np.linalg.solve(information + prior_information, information_vector + prior_information @ prior_slopes)
    if (errors < 9).sum() < max(_MIN_POINT_COUNT, 0.35 * len(errors)):
        return None
    # The prior comes from the caller's filter, which must not count it twice: 1 % of it remains, as regularization.
    information += 0.01 * prior_information
    covariance = np.linalg.inv(information)
    slopes = covariance @ (information_vector + 0.01 * prior_information @ prior_slopes)
    return RoadPlane(slopes, 3 * covariance + _BASELINE_SIGMA**2 * np.outer(slopes, slopes))
