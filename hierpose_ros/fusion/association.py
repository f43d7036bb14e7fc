"""Joint data association: partitions the tracks and all cameras' observations into one group per person.

A partition's score is the sum of the log-likelihood ratios of every track-observation and observation-observation pair
that shares a group. Maximizing it is a multidimensional assignment problem, with one dimension for the tracks and one
for each camera. Block coordinate ascent solves it: one dimension at a time is reassigned by the Hungarian algorithm.
"""

from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from hierpose_ros.fusion.costs import UNDECIDED_PAIR_COST
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

UNMATCHED = -1
MAX_MATCH_COST = 22.0
"""The track cost at which an observation is as likely to be a new person as that track's."""

_PAIR_LLR_PER_COST = 3.0
_MAX_SWEEP_COUNT = 4
_TRACK_DIMENSION = -1


class Affinities(NamedTuple):
    """Log-likelihood ratios of the same person against different people, for T tracks and M observations."""

    tracks: Array
    """(T, M)."""
    pairs: Array
    """(M, M)."""


@compile_kernel
def compute_affinities(track_costs: Array, pair_costs: Array) -> Affinities:
    """Convert `track_costs` (T, M) and `pair_costs` (M, M) to log-likelihood ratios.

    A track's error has a power-law tail beyond MAX_MATCH_COST, so rays that intersect can overrule its prediction.
    """
    track_affinities = (MAX_MATCH_COST - track_costs) / 2
    for track, index in np.ndindex(track_costs.shape):
        if track_costs[track, index] > MAX_MATCH_COST:
            track_affinities[track, index] = MAX_MATCH_COST / 2 * np.log(MAX_MATCH_COST / track_costs[track, index])
    return Affinities(track_affinities, _PAIR_LLR_PER_COST * (UNDECIDED_PAIR_COST - pair_costs))


def associate_observations(affinities: Affinities, camera_indices: Array, camera_count: int) -> Array:
    """Return the groups (T + N, C): each one's observation index in each camera, or UNMATCHED.

    Row t belongs to track t, and the last N groups have no track. `camera_indices` (M,) is each observation's camera.
    """
    track_count, observation_count = affinities.tracks.shape
    indices_by_camera = {camera: (camera_indices == camera).nonzero()[0] for camera in set(camera_indices.tolist())}
    dimensions = [*sorted(indices_by_camera), _TRACK_DIMENSION]
    groups = np.full((track_count + observation_count, camera_count), UNMATCHED)
    optimal_dimension_count = 0
    for dimension in islice(cycle(dimensions), _MAX_SWEEP_COUNT * len(dimensions)):
        previous_groups = groups.tobytes()
        if dimension == _TRACK_DIMENSION:
            gains = _compute_track_gains(groups, affinities)
            groups = _assign_tracks(groups, gains, *linear_sum_assignment(gains, maximize=True))
        else:
            indices = indices_by_camera[dimension]
            gains = _compute_observation_gains(groups, affinities, dimension, indices)
            rows, columns = linear_sum_assignment(gains, maximize=True)
            _assign_observations(groups, track_count, dimension, indices, gains, rows, columns)
        optimal_dimension_count = optimal_dimension_count + 1 if groups.tobytes() == previous_groups else 1
        if optimal_dimension_count == len(dimensions):
            break
    is_kept = groups.max(1) != UNMATCHED
    is_kept[:track_count] = True
    return groups[is_kept]


@compile_kernel
def _compute_observation_gains(groups: Array, affinities: Affinities, camera: int, indices: Array) -> Array:
    """Return the gain in score (G, K), if positive, of each group taking each of `camera`'s observations."""
    gains = np.zeros((len(groups), len(indices)))
    for row in range(len(groups)):
        for column, index in enumerate(indices):
            gain = affinities.tracks[row, index] if row < len(affinities.tracks) else 0.0
            for other_camera in range(groups.shape[1]):
                if other_camera != camera and groups[row, other_camera] != UNMATCHED:
                    gain += affinities.pairs[index, groups[row, other_camera]]
            gains[row, column] = max(gain, 0.0)
    return gains


@compile_kernel
def _assign_observations(
    groups: Array, track_count: int, camera: int, indices: Array, gains: Array, rows: Array, columns: Array
) -> None:
    """Write the assignment to `camera`'s column of `groups`. An observation without gain starts a group of its own."""
    for row in range(len(groups)):
        groups[row, camera] = UNMATCHED
    is_assigned = np.zeros(len(indices), np.bool_)
    for pair in range(len(rows)):
        if gains[rows[pair], columns[pair]] > 0:
            groups[rows[pair], camera] = indices[columns[pair]]
            is_assigned[columns[pair]] = True
    empty_row = track_count
    for column in range(len(indices)):
        if not is_assigned[column]:
            while groups[empty_row].max() != UNMATCHED:
                empty_row += 1
            groups[empty_row, camera] = indices[column]


@compile_kernel
def _compute_track_gains(groups: Array, affinities: Affinities) -> Array:
    """Return the gain in score (T, G), if positive, of each track taking each group."""
    gains = np.zeros((len(affinities.tracks), len(groups)))
    for track, row in np.ndindex(gains.shape):
        gain = 0.0
        for index in groups[row]:
            if index != UNMATCHED:
                gain += affinities.tracks[track, index]
        gains[track, row] = max(gain, 0.0)
    return gains


@compile_kernel
def _assign_tracks(groups: Array, gains: Array, tracks: Array, rows: Array) -> Array:
    """Return `groups` with each assigned one in its track's row, and the others after the tracks' rows."""
    reordered = np.full(groups.shape, UNMATCHED)
    target_rows = np.full(len(groups), UNMATCHED)
    for pair in range(len(tracks)):
        if gains[tracks[pair], rows[pair]] > 0:
            target_rows[rows[pair]] = tracks[pair]
    empty_row = len(gains)
    for row in range(len(groups)):
        if groups[row].max() == UNMATCHED:
            continue
        if target_rows[row] == UNMATCHED:
            target_rows[row] = empty_row
            empty_row += 1
        for camera in range(groups.shape[1]):
            reordered[target_rows[row], camera] = groups[row, camera]
    return reordered
