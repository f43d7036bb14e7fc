"""Offline smoothing: splitting results into track segments, and the temporal term (eq. 21) over a whole segment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hierpose_ros.utils.arrays import Array


@dataclass(frozen=True)
class TrackSegment[Item]:
    """One track's items in consecutive frames. The last item is an observation."""

    frame_indices: range
    items: list[Item]


def split_tracks[Key: (int, tuple[int, int]), Item](
    frames: Iterable[Mapping[Key, Item]], is_observed: Callable[[Item], bool]
) -> Iterator[TrackSegment[Item]]:
    """Yield every track's segments, ordered by track key and then by time.

    Each of `frames` maps track keys to items. A track is split at frames that lack its key. Each segment is truncated
    after its last observed item, so a segment without one is omitted.
    """
    tracks: dict[Key, dict[int, Item]] = defaultdict(dict)
    for frame_index, items in enumerate(frames):
        for key, item in items.items():
            tracks[key][frame_index] = item
    for key in sorted(tracks):
        track = tracks[key]
        # Within a run of consecutive frames, the frame index minus the position in the track is constant.
        for _, run in groupby(enumerate(track), key=lambda pair: pair[1] - pair[0]):
            run_indices = [frame_index for _, frame_index in run]
            if observed_indices := [index for index in run_indices if is_observed(track[index])]:
                frame_indices = range(run_indices[0], observed_indices[-1] + 1)
                yield TrackSegment(frame_indices, [track[index] for index in frame_indices])


def build_smoothness_diagonals(intervals_s: Array, velocity_sigma: float = np.inf) -> list[Array]:
    """Build the banded quadratic form that penalizes one coordinate's acceleration and velocity over T frames.

    The form is the time integral of acceleration^2 + (velocity / `velocity_sigma`)^2, by finite differences over
    `intervals_s` (T - 1,). Returns its main diagonal and first two subdiagonals, of lengths T, T - 1 and T - 2.
    """
    frame_count = len(intervals_s) + 1
    diagonals = [np.zeros(frame_count - lag) for lag in range(3)]
    velocity_stencil = np.array([-1 / intervals_s, 1 / intervals_s]) * np.sqrt(intervals_s) / velocity_sigma
    previous_rates = 1 / intervals_s[:-1]
    next_rates = 1 / intervals_s[1:]
    durations_s = (intervals_s[:-1] + intervals_s[1:]) / 2
    acceleration_stencil = np.array([previous_rates, -previous_rates - next_rates, next_rates]) / np.sqrt(durations_s)
    for stencil in (velocity_stencil, acceleration_stencil):
        for first in range(len(stencil)):
            for second in range(first, len(stencil)):
                diagonals[second - first][first : first + stencil.shape[1]] += stencil[first] * stencil[second]
    return diagonals
