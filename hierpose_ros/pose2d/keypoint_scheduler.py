"""Which tracks get the keypoint network in a frame."""

from collections.abc import Sequence

import numpy as np

from hierpose_ros.pose2d.track import COASTING_TIME_S, Track, TrackState
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds, to_seconds

_PERIODS_S = (0.4, 0.2, 0.1, 0.05, 0.025)
"""Each divides the previous one, so a person's measurements in a far camera coincide with some in a near camera."""
_PHASE_STEP_S = 0.1
_RETRY_PERIOD_S = 0.06


def select_due_tracks(
    tracks: Sequence[Track], stamp: int, interval_s: float, budget: float, *, is_synchronized: bool
) -> list[Track]:
    """Return the tracks whose keypoints are to be measured at `stamp`.

    Everybody has the longest period. What remains of `budget`, the mean number of crops a frame, shortens the periods
    of the nearest people first. A track is due when a multiple of its period has passed since its last measurement.
    With `is_synchronized` the multiples are of the stamp itself, so that the cameras of a rig measure a person at the
    same time; otherwise each track has its own phase, which spreads the load over the frames.
    """
    tracks = [track for track in tracks if track.is_located]
    periods_s = assign_periods(np.array([track.size for track in tracks]), interval_s, budget)
    due_tracks = []
    for track, period_s in zip(tracks, periods_s, strict=True):
        if track.state in (TrackState.TENTATIVE, TrackState.LOST):
            is_due = not track.is_missed and track.time_since_keypoints_s >= _PERIODS_S[0]
        elif track.is_missed:
            # Search for the person when the detector first misses them, and again while the track coasts.
            is_coasting = track.time_since_update_s < COASTING_TIME_S and track.time_since_keypoints_s > _RETRY_PERIOD_S
            is_due = track.state is TrackState.CONFIRMED or is_coasting
        else:
            phase_s = 0 if is_synchronized else _PHASE_STEP_S * (track.id % 4)
            time_since_multiple_s = to_seconds((stamp + to_nanoseconds(phase_s)) % to_nanoseconds(period_s))
            is_due = track.time_since_keypoints_s > time_since_multiple_s + 1e-6
            is_due |= not track.has_flow and track.time_since_keypoints_s > _RETRY_PERIOD_S
        if is_due:
            due_tracks.append(track)
    return due_tracks


def assign_periods(sizes: Array, interval_s: float, budget: float) -> Array:
    """Return the measurement period of each person of `sizes` pixels, for frames `interval_s` apart.

    Periods are halved in the order of size times period, which is proportional to the motion between measurements.
    """
    periods_s = np.array(_PERIODS_S)
    crop_rates = np.minimum(interval_s / periods_s, 1)
    priorities = sizes[:, None] * periods_s[1:]
    order = np.argsort(-priorities, axis=None, kind="stable")
    rows, steps = np.unravel_index(order, priorities.shape)
    is_affordable = np.diff(crop_rates)[steps].cumsum() <= budget - len(sizes) * crop_rates[0] + 1e-6
    return periods_s[np.bincount(rows[is_affordable], minlength=len(sizes))]
