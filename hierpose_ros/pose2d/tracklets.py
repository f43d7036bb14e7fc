"""Offline merging of one person's tracklets, by clustering the tracklet graph as the monocular paper's tracker does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.records import People2D, Person2D
from hierpose_ros.utils.arrays import Array, normalize_vectors
from hierpose_ros.utils.stamps import to_seconds

_MAX_GAP_S = 5.0
_VELOCITY_WINDOW_S = 0.8
# Relative to the height of the box, and per second for the rates.
_POSITION_SIGMA = 0.15
_VELOCITY_SIGMA = 0.25
_HEIGHT_SIGMA = 0.1
_HEIGHT_RATE_SIGMA = 0.08
_CLOTHING_SIGMA = 0.1
_MAX_COST = 6.0
_MIN_COST_MARGIN = 2.0
"""Between an edge and any other into the same tracklet, unless its cost is under half of _MAX_COST."""


@dataclass(frozen=True)
class _Endpoint:
    frame_index: int
    time_s: float
    position: Array
    """The center of the box, and the logarithm of its height."""
    velocity: Array


@dataclass(frozen=True)
class _Tracklet:
    id: int
    start: _Endpoint
    end: _Endpoint
    clothing: Array


def merge_tracklets(frames: Sequence[People2D]) -> list[People2D]:
    """Return `frames` with each cluster of tracklets under the id of its first."""
    tracklets = sorted(_extract_tracklets(frames), key=lambda tracklet: tracklet.start.frame_index)
    edges = sorted(_find_edges(tracklets))
    incoming_costs = defaultdict(list)
    for cost, _, later_id in edges:
        incoming_costs[later_id].append(cost)
    predecessors: dict[int, int] = {}
    continued_ids = set()
    for cost, earlier_id, later_id in edges:
        is_unambiguous = sum(abs(other - cost) < _MIN_COST_MARGIN for other in incoming_costs[later_id]) == 1
        is_free = earlier_id not in continued_ids and later_id not in predecessors
        if is_free and (is_unambiguous or cost < _MAX_COST / 2):
            predecessors[later_id] = earlier_id
            continued_ids.add(earlier_id)
    merged_ids: dict[int, int] = {}
    for tracklet in tracklets:
        merged_ids[tracklet.id] = merged_ids[predecessors[tracklet.id]] if tracklet.id in predecessors else tracklet.id
    return [replace(frame, people=_relabel_people(frame.people, merged_ids)) for frame in frames]


def _relabel_people(people: Sequence[Person2D], merged_ids: dict[int, int]) -> tuple[Person2D, ...]:
    """Apply `merged_ids`. Where a tracklet still coasts while its successor is observed, keep the observed one."""
    relabeled = (replace(person, id=merged_ids.get(person.id, person.id)) for person in people)
    people_by_id = {person.id: person for person in sorted(relabeled, key=lambda person: person.observed)}
    return tuple(people_by_id[person_id] for person_id in sorted(people_by_id))


def _extract_tracklets(frames: Sequence[People2D]) -> Iterator[_Tracklet]:
    observations_by_id: dict[int, list[tuple[int, Person2D]]] = defaultdict(list)
    for frame_index, frame in enumerate(frames):
        for person in frame.people:
            if person.observed:
                observations_by_id[person.id].append((frame_index, person))
    for person_id, observations in observations_by_id.items():
        indices = np.array([index for index, _ in observations])
        times_s = np.array([to_seconds(frames[index].stamp - frames[0].stamp) for index in indices])
        boxes = np.array([person.box for _, person in observations])
        log_heights = np.log(np.maximum(box_ops.get_sizes(boxes)[:, 1], 1))
        positions = np.column_stack([box_ops.get_centers(boxes), log_heights])
        yield _Tracklet(
            id=person_id,
            start=_fit_endpoint(indices, times_s, positions, 0),
            end=_fit_endpoint(indices, times_s, positions, -1),
            clothing=normalize_vectors(np.mean([person.clothing for _, person in observations], axis=0)),
        )


def _fit_endpoint(frame_indices: Array, times_s: Array, positions: Array, row: int) -> _Endpoint:
    """Fit a line, by ridge regression, to the positions within _VELOCITY_WINDOW_S of `row`."""
    is_in_window = np.abs(times_s - times_s[row]) < _VELOCITY_WINDOW_S
    mean_time_s = times_s[is_in_window].mean()
    mean_position = positions[is_in_window].mean(0)
    lags_s = times_s[is_in_window] - mean_time_s
    velocity = lags_s @ (positions[is_in_window] - mean_position) / (lags_s @ lags_s + 0.02)
    position = mean_position + velocity * (times_s[row] - mean_time_s)
    return _Endpoint(int(frame_indices[row]), float(times_s[row]), position, velocity)


def _find_edges(tracklets: Sequence[_Tracklet]) -> Iterator[tuple[float, int, int]]:
    """Yield the cost, earlier id and later id of each plausible continuation. `tracklets` are sorted by their start."""
    start_indices = np.array([tracklet.start.frame_index for tracklet in tracklets])
    for earlier in tracklets:
        for index in range(np.searchsorted(start_indices, earlier.end.frame_index, "right"), len(tracklets)):
            later = tracklets[index]
            gap_s = later.start.time_s - earlier.end.time_s
            if not 0 < gap_s < _MAX_GAP_S:
                break
            if (cost := _compute_edge_cost(earlier, later, gap_s)) < _MAX_COST:
                yield cost, earlier.id, later.id


def _compute_edge_cost(earlier: _Tracklet, later: _Tracklet, gap_s: float) -> float:
    mean_velocity = (earlier.end.velocity + later.start.velocity) / 2
    residual = later.start.position - earlier.end.position - gap_s * mean_velocity
    position_sigma = np.exp(earlier.end.position[2]) * np.hypot(_POSITION_SIGMA, _VELOCITY_SIGMA * gap_s)
    height_variance = _HEIGHT_SIGMA**2 + (_HEIGHT_RATE_SIGMA * gap_s) ** 2
    motion_cost = residual[:2] @ residual[:2] / position_sigma**2 + residual[2] ** 2 / height_variance
    if not len(later.clothing):
        return float(motion_cost + 1.5 * gap_s)  # Without clothing, only a short gap is bridged.
    return float(motion_cost + ((1 - earlier.clothing @ later.clothing) / _CLOTHING_SIGMA) ** 2 + gap_s / 2)
