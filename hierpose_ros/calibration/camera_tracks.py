"""One camera's person tracks over a whole recording, with interpolation at arbitrary times."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hierpose_ros.body.skeleton import LIMB_JOINTS, MEAN_STATURE_M
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array, Table, normalize_vectors
from hierpose_ros.utils.stamps import to_seconds

_MAX_INTERPOLATION_GAP_S = 0.25
_MIN_VALID_JOINTS = 8
_TRACK_KEY_STRIDE_S = 1e6  # Separates consecutive tracks in the sort key; longer than any recording.
_NEIGHBOR_WEIGHT = 0.8  # Of the previous and the next frame in the smoothed rays, relative to the current frame.


@dataclass(frozen=True)
class LimbObservations(Table):
    """The 12 limb joints of N observations of people by one camera."""

    rays: Array
    """(N, 12, 3): unit rays through the keypoints."""
    scores: Array
    """(N, 12)."""
    joints: Array
    """(N, 12, 3): the camera's monocular estimate, scaled as if the person had the mean stature."""


class _Sample(NamedTuple):
    time_s: float
    keypoints: Array
    scores: Array
    joints: Array


class CameraTracks:
    """All observations of one camera in its optical frame, sorted by track, then by time.

    Tracks are numbered from zero. Times are seconds since `origin_stamp`, on the camera's own clock.
    """

    def __init__(self, results: Sequence[People3D], origin_stamp: int) -> None:
        self.camera = results[0].views[0].people.camera
        tracks = _collect_tracks(results, origin_stamp)
        samples = [sample for track in tracks for sample in track]
        self.times_s = np.array([sample.time_s for sample in samples])
        """The time of each observation."""
        self._track_indices = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
        observations = LimbObservations(
            rays=self.camera.unproject(np.array([sample.keypoints for sample in samples]).reshape(-1, 12, 2)),
            scores=np.array([sample.scores for sample in samples]),
            joints=np.array([sample.joints for sample in samples]),
        )
        self._observations = _smooth_rays(observations, self._track_indices)
        # One sorted key for all tracks lets a single binary search serve any mix of them.
        self._keys = self.times_s + _TRACK_KEY_STRIDE_S * self._track_indices
        self._time_ranges_s = np.array([(track[0].time_s, track[-1].time_s) for track in tracks]).reshape(-1, 2)

    def find_visible_tracks(self, times_s: Array) -> tuple[Array, Array]:
        """Return the indices into `times_s` and the track indices of all pairs at which a track can be interpolated."""
        starts_s, ends_s = self._time_ranges_s.T
        time_indices, track_indices = np.nonzero((starts_s <= times_s[:, None]) & (times_s[:, None] <= ends_s))
        next_rows = self._find_next_rows(track_indices, times_s[time_indices])
        is_visible = self._keys[next_rows] - self._keys[next_rows - 1] < _MAX_INTERPOLATION_GAP_S
        return time_indices[is_visible], track_indices[is_visible]

    def interpolate_tracks(self, track_indices: Array, times_s: Array) -> LimbObservations:
        """Interpolate each track at its time. Outside the track, or in a gap, return the nearest observation."""
        next_rows = self._find_next_rows(track_indices, times_s)
        previous_rows = next_rows - 1
        intervals_s = self._keys[next_rows] - self._keys[previous_rows]
        # Subtracting before adding the stride keeps a small change of time from being rounded away in a large key.
        key_offsets_s = _TRACK_KEY_STRIDE_S * (track_indices - self._track_indices[previous_rows])
        elapsed_s = times_s - self.times_s[previous_rows] + key_offsets_s
        fractions = np.clip(elapsed_s / np.maximum(intervals_s, 1e-9), 0, 1)
        fractions = np.where(intervals_s < _MAX_INTERPOLATION_GAP_S, fractions, fractions.round())[:, None, None]
        before = self._observations[previous_rows]
        after = self._observations[next_rows]
        return LimbObservations(
            rays=normalize_vectors(before.rays + fractions * (after.rays - before.rays)),
            scores=np.minimum(before.scores, after.scores),
            joints=before.joints + fractions * (after.joints - before.joints),
        )

    def _find_next_rows(self, track_indices: Array, times_s: Array) -> Array:
        """Return the row of the first observation at or after each time, clipped so that it has a predecessor."""
        keys = times_s + _TRACK_KEY_STRIDE_S * track_indices
        return np.clip(np.searchsorted(self._keys, keys), 1, len(self._keys) - 1)


def choose_sample_times(
    cameras: Sequence[CameraTracks], time_offsets_s: Iterable[float], max_count: int, max_observations: int
) -> Array:
    """Return sorted times that are distributed like the observations, so that none falls in an empty scene.

    There are at most `max_count`, and in a crowd only enough for about `max_observations` per camera.
    """
    times_s = np.concatenate([tracks.times_s + offset for tracks, offset in zip(cameras, time_offsets_s, strict=True)])
    people_per_frame = len(times_s) / sum(len(np.unique(tracks.times_s)) for tracks in cameras)
    quantiles = np.linspace(0, 1, min(max_count, round(max_observations / people_per_frame)))
    # Interpolation reduces noise, so samples exactly on frames would bias the time offsets by half a frame.
    dither_s = np.random.default_rng(0).uniform(-0.5, 0.5, len(quantiles)) * _MAX_INTERPOLATION_GAP_S
    return np.sort(np.quantile(times_s, quantiles, method="nearest") + dither_s)


def _collect_tracks(results: Sequence[People3D], origin_stamp: int) -> list[list[_Sample]]:
    """Group the lifted people that have at least _MIN_VALID_JOINTS limb keypoints by id."""
    tracks: dict[int, list[_Sample]] = defaultdict(list)
    for result in results:
        view = result.views[0]
        camera_from_world = invert_transform(view.world_from_camera)
        time_s = to_seconds(result.stamp - origin_stamp)
        people_3d = {person.id: person for person in result.people}
        for person_2d in view.people.people:
            scores = person_2d.scores[LIMB_JOINTS]
            if person_2d.id in people_3d and np.count_nonzero(scores) >= _MIN_VALID_JOINTS:
                person_3d = people_3d[person_2d.id]
                joints = transform_points(camera_from_world, person_3d.joints[LIMB_JOINTS])
                joints = joints * MEAN_STATURE_M / person_3d.height
                tracks[person_2d.id].append(_Sample(time_s, person_2d.keypoints[LIMB_JOINTS], scores, joints))
    return list(tracks.values())


def _smooth_rays(observations: LimbObservations, track_indices: Array) -> LimbObservations:
    """Average each ray with its neighbors in time, so that motion, not noise, dominates its time derivative."""
    if len(track_indices) < 3:
        return observations
    is_interior = (track_indices[:-2] == track_indices[2:])[:, None]
    has_neighbors = is_interior & (observations.scores[:-2] > 0) & (observations.scores[2:] > 0)
    rays = observations.rays.copy()
    rays[1:-1] += has_neighbors[..., None] * _NEIGHBOR_WEIGHT * (observations.rays[:-2] + observations.rays[2:])
    return LimbObservations(normalize_vectors(rays), observations.scores, observations.joints)
