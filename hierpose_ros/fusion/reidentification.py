"""Re-identification: gives a returning person their previous id, by clothing, stature and reachable distance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hierpose_ros.config import FusionSettings
from hierpose_ros.fusion.track import MAX_CROSS_CAMERA_DISTANCE, MAX_SAME_CAMERA_DISTANCE, Track
from hierpose_ros.utils.arrays import Array

_MAX_WALKING_SPEED_M_S = 2.0
_POSITION_TOLERANCE_M = 0.5
_LOG_STATURE_SIGMA = 0.04
_MAX_POSITION_AGE_S = 4.0  # After this absence, even the same position is no evidence of the same person.
_MIN_COST_MARGIN = 0.5  # Between the best candidate and the second best.
_MAX_GALLERY_SIZE = 500


@dataclass(frozen=True)
class GalleryEntry:
    """A track at its latest update."""

    track: Track
    position: Array
    stature: float
    stature_weight_s: float
    time_s: float


class ReidGallery:
    """Stores the removed tracks, and issues ids from `new_ids` to people who match none of them."""

    def __init__(self, settings: FusionSettings, new_ids: Iterator[int]) -> None:
        self._settings = settings
        self._new_ids = new_ids
        self._entries: list[GalleryEntry] = []
        self._duplicate_entries: list[GalleryEntry] = []
        """Deleted duplicates. Only a head count makes their ids available again."""
        self._issued_count = 0

    def add_entry(self, entry: GalleryEntry, *, is_duplicate: bool) -> None:
        """Store a published track that is being removed."""
        if not is_duplicate:
            self._entries = [*self._entries[-_MAX_GALLERY_SIZE:], entry]
        elif self._settings.head_count is not None:
            self._duplicate_entries.append(entry)

    def assign_id(self, query: GalleryEntry, coasting: Sequence[GalleryEntry]) -> GalleryEntry | None:
        """Give `query.track` the identity of the stored or `coasting` track that clearly matches it, or else a new id.

        Once `fusion.head_count` ids exist, it gets a deleted duplicate's id, or else the best match's at any cost, or
        none if there is no candidate. Return the matched entry, if there is one.
        """
        head_count = self._settings.head_count
        if head_count is None:
            self._entries = [entry for entry in self._entries if query.time_s - entry.time_s <= self._settings.memory]
        candidates = [*coasting, *self._entries]
        costs = [_compute_reid_cost(query, candidate) for candidate in candidates]
        best_cost, second_cost = sorted([*costs, np.inf, np.inf])[:2]
        is_clear_match = best_cost < 1 and second_cost - best_cost > _MIN_COST_MARGIN
        if not is_clear_match:
            if self._duplicate_entries:
                query.track.id = self._duplicate_entries.pop().track.id
                return None
            if head_count is None or self._issued_count < head_count:
                self._issued_count += 1
                query.track.id = next(self._new_ids)
                return None
        if not candidates:
            return None

        match = candidates[costs.index(best_cost)]
        self._entries = [entry for entry in self._entries if entry is not match]
        query.track.inherit_identity(match.track)
        return match


def _compute_reid_cost(query: GalleryEntry, candidate: GalleryEntry) -> float:
    """Return the cost of the two being one person. It is under 1 if some cue supports that and none contradicts it."""
    absence_s = query.time_s - candidate.time_s
    distance_m = float(np.linalg.norm(query.position - candidate.position))
    stature_cost = abs(np.log(query.stature / candidate.stature)) / (3 * _LOG_STATURE_SIGMA)
    clothing_cost = _compute_clothing_cost(query.track.clothing, candidate.track.clothing)
    # A person who is out of sight moves at about half the maximum speed.
    gate_radius_m = _POSITION_TOLERANCE_M + 0.5 * _MAX_WALKING_SPEED_M_S * absence_s
    position_cost = math.hypot(distance_m / gate_radius_m, absence_s / _MAX_POSITION_AGE_S)
    cost_by_position = max(position_cost, stature_cost / 2, (clothing_cost or 0) / 2)

    speed_ratio = max(distance_m - _POSITION_TOLERANCE_M, 0) / (_MAX_WALKING_SPEED_M_S * absence_s + 1e-3)
    if clothing_cost is None:
        return min(cost_by_position, 1 + speed_ratio + stature_cost)
    return min(cost_by_position, max(clothing_cost, stature_cost) + 10 * max(speed_ratio - 1, 0))


def _compute_clothing_cost(first: Mapping[str, Array], second: Mapping[str, Array]) -> float | None:
    """Return the cosine distance of two sets of descriptors, over its limit for one person. None if either is empty."""
    if common_cameras := first.keys() & second.keys():
        return float(np.mean([1 - first[name] @ second[name] for name in common_cameras])) / MAX_SAME_CAMERA_DISTANCE
    if first and second:
        return min(1 - one @ other for one in first.values() for other in second.values()) / MAX_CROSS_CAMERA_DISTANCE
    return None
