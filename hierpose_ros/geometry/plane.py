"""A plane with the covariance of its coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.utils.arrays import Array, dot


@dataclass(frozen=True)
class Plane:
    """The plane ax + by + cz + d = 0 (eq. 3), where (a, b, c) is a unit vector."""

    coefficients: Array
    """(4,): a, b, c, d."""
    covariance: Array
    """(4, 4): the covariance of the coefficients."""

    @property
    def normal(self) -> Array:
        """The unit normal (a, b, c)."""
        return self.coefficients[:3]

    @property
    def offset(self) -> float:
        """The coefficient d, which is the signed distance of the origin from the plane."""
        return float(self.coefficients[3])

    def compute_signed_distance(self, points: Array) -> Array:
        """Return the distances (...) of `points` (..., 3) from the plane, positive along the normal."""
        return points @ self.normal + self.offset

    def compute_distance_variance(self, points: Array) -> Array:
        """Return the variances (...) that the plane's covariance gives the signed distances of `points` (..., 3)."""
        homogeneous = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
        return np.maximum(dot(homogeneous @ self.covariance, homogeneous), 0)

    def apply_transform(self, target_from_source: Array) -> Self:
        """Return this plane, which is in the source frame, expressed in the target frame."""
        jacobian = invert_transform(target_from_source).T
        return type(self)(jacobian @ self.coefficients, jacobian @ self.covariance @ jacobian.T)
