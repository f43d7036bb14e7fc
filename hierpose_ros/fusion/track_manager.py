"""The life cycle of fused tracks: initiation, confirmation and removal.

A group of observations without a track starts a tentative one, which its score confirms or deletes. A confirmed track
coasts while it is unobserved, and then moves to the re-identification gallery.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.fusion.association import UNMATCHED, Affinities
from hierpose_ros.fusion.fitting import update_states
from hierpose_ros.fusion.observations import MAX_VIEW_AGE_S, Observations, ObservationSource, collect_observations
from hierpose_ros.fusion.reidentification import GalleryEntry, ReidGallery
from hierpose_ros.fusion.track import Track
from hierpose_ros.fusion.track_scores import CONFIRMATION_SCORE, CORRELATION_TIME_S, MAX_SCORE, compute_evidence
from hierpose_ros.fusion.track_states import MULTIVIEW_WINDOW_S, TrackStates, predict_states
from hierpose_ros.utils.arrays import Array

_MIN_INITIATION_COMPLETENESS = 0.5  # Of the best view.


@dataclass(frozen=True)
class ScoredObservations:
    """One step's M observations, with their affinities to each other and to the tracks that existed before it."""

    observations: Observations
    sources: Sequence[ObservationSource]
    camera_indices: Array
    """(M,)."""
    completeness: Array
    """(M,): the fraction of the limb joints that have a keypoint. Zero for a faulty camera."""
    affinities: Affinities
    is_in_conflict: Array
    """(M,): whether another camera must be observing the same person, although the rays do not intersect."""


class TrackManager:
    """Owns the tracks. `tracks[i]` belongs to row i of `states`; confirmed tracks come first, the oldest first."""

    def __init__(self, settings: Settings, camera_count: int, new_ids: Iterator[int]) -> None:
        self._camera_count = camera_count
        self._max_coasting_time_s = settings.pose2d.memory
        self._gallery = ReidGallery(settings.fusion, new_ids)
        self._time_s = 0.0
        no_observations, _ = collect_observations([], 0, np.ones(0))
        self.states = TrackStates.from_observations(no_observations, np.zeros(0, int), camera_count)
        self.tracks: list[Track] = []

    def predict_tracks(
        self,
        time_s: float,
        interval_s: float,
        up: Array,
        camera_boxes: Mapping[tuple[str, int], Array],
        pending_cameras: Collection[str],
    ) -> None:
        """Start a step: predict every track by `interval_s`, to `time_s`. See `Track.predict` for the last two."""
        self._time_s = time_s
        predict_states(self.states, interval_s, tuple(up))
        for track in self.tracks:
            track.predict(camera_boxes, pending_cameras, interval_s)

    def update_tracks(self, scored: ScoredObservations, groups: Array, *, accept_single_view: bool) -> None:
        """Update the tracks with their `groups` (T + N, C), start tracks for the other N, and update all scores.

        With `accept_single_view`, any positive score confirms a track.
        """
        matches = self._initiate_tracks(scored, groups)
        weights = np.minimum(self.states.time_since_update_s / CORRELATION_TIME_S, 1.0)
        update_states(self.states, scored.observations, matches, scored.camera_indices)
        evidence = compute_evidence(self.states, matches, scored.affinities, scored.completeness)

        owners = {key: track for track in self.tracks for key in track.camera_track_ids.items()}
        for track, group, increment in zip(self.tracks, matches.tolist(), (weights * evidence).tolist(), strict=True):
            indices = [index for index in group if index != UNMATCHED]
            # A conflict means that the calibration may be wrong, so rays that miss are no evidence of a second person.
            is_in_conflict = len(indices) == 1 and scored.is_in_conflict[indices[0]]
            if not (is_in_conflict and any(other.is_confirmed for other in self.tracks)):
                track.score = min(track.score + increment, MAX_SCORE)
            for index in indices:
                source = scored.sources[index]
                owner = owners.get((source.camera_name, source.person_2d.id), track)
                if owner is not track and owner.camera_track_ids[source.camera_name] == source.person_2d.id:
                    owner.release_camera(source.camera_name)
                track.update(source)
            track.is_confirmed |= track.score >= CONFIRMATION_SCORE or (accept_single_view and track.score > 0)
        self._transfer_ids(owners)

    def assign_ids(self, is_publishable: Array) -> None:
        """Give an id to each confirmed track that `is_publishable` (T,). It may take the id of a coasting track."""
        for row, track in enumerate(self.tracks):
            if track.id is not None or not (track.is_confirmed and track.score > 0 and is_publishable[row]):
                continue
            coasting_rows = np.flatnonzero(self.states.time_since_update_s > MULTIVIEW_WINDOW_S).tolist()
            coasting = [self._make_gallery_entry(other) for other in coasting_rows if self.tracks[other].id is not None]
            if match := self._gallery.assign_id(self._make_gallery_entry(row), coasting):
                self.states.stature_weights_s[row] += match.stature_weight_s
                gain = match.stature_weight_s / self.states.stature_weights_s[row]
                self.states.mean_statures[row] += gain * (match.stature - self.states.mean_statures[row])

    def remove_tracks(self) -> None:
        """Remove the duplicates, and the tracks that have been unobserved for too long. Order the rest by seniority."""
        kept_rows = []
        for row, (track, elapsed_s) in enumerate(zip(self.tracks, self.states.time_since_update_s, strict=True)):
            # Other tracks have taken the 2D tracks of a duplicate. A triangulated person is more likely to be occluded.
            is_superseded = not track.camera_track_ids and np.isinf(self.states.time_since_multiview_s[row])
            is_duplicate = track.score < 0 or is_superseded
            is_lost = elapsed_s > (self._max_coasting_time_s if track.is_confirmed else MAX_VIEW_AGE_S)
            if not (is_duplicate or is_lost):
                kept_rows.append(row)
            elif track.id is not None:
                self._gallery.add_entry(self._make_gallery_entry(row), is_duplicate=is_duplicate)
        kept_rows.sort(key=lambda row: not self.tracks[row].is_confirmed)
        if kept_rows != list(range(len(self.tracks))):
            self.states = self.states.select(np.array(kept_rows, int))
            self.tracks = [self.tracks[row] for row in kept_rows]

    def _initiate_tracks(self, scored: ScoredObservations, groups: Array) -> Array:
        """Start a tentative track for each group that has none, and enough keypoints. Return all tracks' groups."""
        matches = groups[: len(self.tracks)]
        groups = groups[len(self.tracks) :]
        if not len(groups):
            return matches
        completeness = np.where(groups == UNMATCHED, 0, scored.completeness[groups])
        is_initiated = completeness.max(1) >= _MIN_INITIATION_COMPLETENESS
        if not is_initiated.any():
            return matches
        best_indices = groups[np.arange(len(groups)), completeness.argmax(1)][is_initiated]
        new_states = TrackStates.from_observations(scored.observations, best_indices, self._camera_count)
        self.states = self.states.concatenate(new_states)
        self.tracks += [Track() for _ in best_indices]
        return np.concatenate([matches, groups[is_initiated]])

    def _transfer_ids(self, previous_owners: Mapping[tuple[str, int], Track]) -> None:
        """Pass the id of a track that has lost all its 2D tracks to an unpublished track that took one of them."""
        for key, owner in previous_owners.items():
            if owner.id is not None and not owner.camera_track_ids:
                successor = next(track for track in self.tracks if key in track.camera_track_ids.items())
                if successor.id is None:
                    successor.inherit_identity(owner)

    def _make_gallery_entry(self, row: int) -> GalleryEntry:
        return GalleryEntry(
            track=self.tracks[row],
            position=self.states.centers[row].copy(),
            stature=self.states.mean_statures[row],
            stature_weight_s=self.states.stature_weights_s[row],
            time_s=self._time_s - self.states.time_since_update_s[row],
        )
