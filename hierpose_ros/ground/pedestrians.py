"""Each person's accumulated evidence on the ground plane, as sufficient statistics in the optical frame.

A person's stature and ground offset are constant errors, so however long they are observed they give five scalar
measurements: one of their mean contact point, two of the direction in which they have walked, and two of their posture.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hierpose_ros.body.skeleton import MEAN_STATURE_M
from hierpose_ros.records import Feet
from hierpose_ros.utils.arrays import Array, Table, compute_norm, normalize_vectors

_MAX_DEPARTED_COUNT = 40  # People who have left the view remain evidence, until this many newer ones have left.
_MAX_TRAVEL_M = 20.0  # Or until the camera is this far from where it saw them.
_FORGETTING_TIME_S = 20.0  # Of observation.
_FORGETTING_TRAVEL_M = 5.0
_ERROR_CORRELATION_TIME_S = 1.0  # The samples within this time count as one.
_SIZE_DRIFT_SIGMA = 0.03  # Relative: a keypoint network's size error changes with the viewpoint.
_HEIGHT_DRIFT_SIGMA = 0.015  # In statures: the ground's roughness along a path.
_POSTURE_OUTLIER_SCALE_RAD = 0.15  # An up vector this far from the person's mean has a quarter of the weight.
_MAX_UP_SIGMA_RAD = 1.0


@dataclass(frozen=True)
class PedestrianEvidence(Table):
    """The statistics of N people, ordered by id."""

    ids: Array
    time_since_update_s: Array
    travel_m: Array
    """(N,): the camera's travel since the samples, as a weighted mean."""
    moments: Array
    """(N, 4, 4): the weighted second moments of the homogeneous contact points, in statures."""
    contact_variances: Array
    """(N, 2): the weighted means of the relative range variance and of the height variance."""
    up_sums: Array
    """(N, 3): the sum of the up vectors, weighted by duration over variance."""
    up_durations_s: Array

    @classmethod
    def create_empty(cls, ids: Array) -> Self:
        """Create rows without samples."""
        count = len(ids)
        zeros = [np.zeros((count, *shape)) for shape in ((), (4, 4), (2,), (3,), ())]
        return cls(ids, np.full(count, np.inf), *zeros)

    @property
    def mean_contacts(self) -> Array:
        """(N, 3), in statures."""
        return self.moments[:, :3, 3] / self.moments[:, 3, 3:]

    def predict_state(self, camera_from_previous: Array, rise: Array, travel_m: float, interval_s: float) -> Self:
        """Rotate into the next optical frame. `rise` (3,) is the camera's motion relative to its vehicle, in meters."""
        transform = np.eye(4)
        transform[:3, :3] = camera_from_previous
        transform[:3, 3] = -rise / MEAN_STATURE_M
        predicted = replace(
            self,
            time_since_update_s=self.time_since_update_s + interval_s,
            travel_m=self.travel_m + travel_m,
            moments=np.exp(-min(travel_m / _FORGETTING_TRAVEL_M, 10)) * transform @ self.moments @ transform.T,
            up_sums=self.up_sums @ camera_from_previous.T,
        )
        return predicted[predicted.travel_m < _MAX_TRAVEL_M]

    def add_feet(self, feet: Feet, camera_height_m: float) -> Self:
        """Return the statistics with one frame's `feet` added. `camera_height_m` only affects the samples' weights."""
        evidence = self.concatenate(self.create_empty(np.setdiff1d(feet.ids, self.ids).astype(self.ids.dtype)))
        is_present = np.isin(evidence.ids, feet.ids)
        by_recency = np.argsort(np.where(is_present, -1, evidence.time_since_update_s), kind="stable")
        kept_rows = by_recency[: len(feet.ids) + _MAX_DEPARTED_COUNT]
        evidence = evidence[kept_rows[np.argsort(evidence.ids[kept_rows])]]
        rows = np.searchsorted(evidence.ids, feet.ids)
        evidence[rows] = evidence[rows]._add_samples(feet, camera_height_m / MEAN_STATURE_M)
        return evidence

    def _add_samples(self, feet: Feet, camera_height: float) -> Self:
        duration_s = np.minimum(self.time_since_update_s, _ERROR_CORRELATION_TIME_S / 5)
        decay = np.exp(-duration_s / _FORGETTING_TIME_S)
        samples = np.column_stack([feet.contacts, np.ones(len(self))])
        variances = np.column_stack([feet.range_sigmas, feet.height_sigmas]) ** 2
        relative_variances = variances[:, 0] + _SIZE_DRIFT_SIGMA**2
        relative_variances += (variances[:, 1] + _HEIGHT_DRIFT_SIGMA**2) / camera_height**2
        weights = duration_s / _ERROR_CORRELATION_TIME_S / relative_variances
        moments = decay[:, None, None] * self.moments
        moments += weights[:, None, None] * samples[:, :, None] * samples[:, None]
        fractions = weights / moments[:, 3, 3]

        deviations = np.where(self.up_durations_s > 0, compute_norm(feet.ups - normalize_vectors(self.up_sums)), 0)
        up_durations_s = duration_s * (feet.up_sigmas < _MAX_UP_SIGMA_RAD)
        up_durations_s /= (1 + (deviations / _POSTURE_OUTLIER_SCALE_RAD) ** 2) ** 2
        return replace(
            self,
            time_since_update_s=np.zeros(len(self)),
            travel_m=(1 - fractions) * self.travel_m,
            moments=moments,
            contact_variances=self.contact_variances + fractions[:, None] * (variances - self.contact_variances),
            up_sums=decay[:, None] * self.up_sums + (up_durations_s / feet.up_sigmas**2)[:, None] * feet.ups,
            up_durations_s=decay * self.up_durations_s + up_durations_s,
        )
