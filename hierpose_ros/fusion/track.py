"""The part of a track that is not in its Kalman filters: id, confirmation, appearance and per-camera records."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hierpose_ros.fusion.costs import INFEASIBLE_COST, MAX_CLOTHING_COST
from hierpose_ros.fusion.observations import ObservationSource
from hierpose_ros.utils.arrays import Array, normalize_vectors

# The largest cosine distance between two clothing descriptors of one person.
MAX_SAME_CAMERA_DISTANCE = 0.18
MAX_CROSS_CAMERA_DISTANCE = 0.3

_CLOTHING_GAIN = 0.05  # Of the descriptors' exponential moving average.
_SAME_CAMERA_ID_BONUS = 4.0  # For an observation whose per-camera id is the one last matched to the track.
_TENTATIVE_TRACK_COST = 3.0  # Keeps a tentative track from taking a confirmed track's observation.
_VISIBLE_CONFIDENCE_DECAY_PER_S = 0.5
_HIDDEN_CONFIDENCE_DECAY_PER_S = 2.0


@dataclass
class Track:
    """A tentative track until its score confirms it. It is given an `id` when it is first published."""

    id: int | None = None
    is_confirmed: bool = False
    score: float = 0.0
    """The log-likelihood ratio that it is a distinct person. See `track_scores`."""
    confidence: float = 0.0
    camera_track_ids: dict[str, int] = field(default_factory=dict)
    """The id that each camera's own tracker gave the person, by camera name."""
    clothing: dict[str, Array] = field(default_factory=dict)
    """A descriptor by camera name, because cameras differ in color response."""
    boxes: dict[str, Array] = field(default_factory=dict)
    """The box in each camera's latest view, by camera name."""

    def predict(
        self, camera_boxes: Mapping[tuple[str, int], Array], pending_cameras: Collection[str], interval_s: float
    ) -> None:
        """Decay the confidence, and drop the boxes that are out of date.

        A box remains if its camera still tracks the person, even without keypoints (`camera_boxes`, by camera name and
        per-camera id), or is live but has no view in this step (`pending_cameras`).
        """
        boxes = {
            name: camera_boxes.get((name, self.camera_track_ids[name]), box if name in pending_cameras else None)
            for name, box in self.boxes.items()
        }
        self.boxes = {name: box for name, box in boxes.items() if box is not None}
        decay_per_s = _VISIBLE_CONFIDENCE_DECAY_PER_S if self.boxes else _HIDDEN_CONFIDENCE_DECAY_PER_S
        self.confidence *= math.exp(-interval_s * decay_per_s)

    def update(self, source: ObservationSource) -> None:
        """Record a matched observation."""
        camera_name, person_2d, person_3d = source
        self.camera_track_ids[camera_name] = person_2d.id
        self.confidence = max(self.confidence, person_2d.confidence)
        self.boxes[camera_name] = person_3d.boxes.get(camera_name, person_2d.box)
        if len(person_2d.clothing):
            mean = self.clothing.get(camera_name, person_2d.clothing)
            self.clothing[camera_name] = normalize_vectors(mean + _CLOTHING_GAIN * (person_2d.clothing - mean))

    def inherit_identity(self, predecessor: "Track") -> None:
        """Continue `predecessor` with its id, status, score and clothing descriptors, and have it deleted."""
        self.id = predecessor.id
        self.is_confirmed = True
        self.score = max(self.score, predecessor.score)
        self.clothing = predecessor.clothing | self.clothing
        predecessor.id = None
        predecessor.is_confirmed = False
        predecessor.score = -math.inf

    def release_camera(self, camera_name: str) -> None:
        """Forget the id and the box in one camera, whose 2D track now belongs to another fused track."""
        del self.camera_track_ids[camera_name]
        self.boxes.pop(camera_name, None)


def compute_identity_costs(tracks: Sequence[Track], sources: Sequence[ObservationSource], is_fragment: Array) -> Array:
    """Return the non-geometric cost (T, M) of each track and observation: status, per-camera id and clothing.

    An observation in the mask `is_fragment` (M,) is feasible only for the track that has its per-camera id.
    """
    new_id_costs = INFEASIBLE_COST * is_fragment
    costs = np.zeros((len(tracks), 1)) + new_id_costs
    column_by_id = {(source.camera_name, source.person_2d.id): column for column, source in enumerate(sources)}
    for row, track in enumerate(tracks):
        if not track.is_confirmed:
            costs[row] += _TENTATIVE_TRACK_COST
        for camera_and_id in track.camera_track_ids.items():
            if (column := column_by_id.get(camera_and_id)) is not None:
                costs[row, column] -= new_id_costs[column] + _SAME_CAMERA_ID_BONUS
    _add_clothing_costs(costs, tracks, sources)
    return costs


def _add_clothing_costs(costs: Array, tracks: Sequence[Track], sources: Sequence[ObservationSource]) -> None:
    """Add the cascade's first cue (eq. 2-3) to `costs` (T, M). Descriptors from the same camera are preferred."""
    rows = [row for row, track in enumerate(tracks) if track.clothing]
    if not rows:
        return
    clothing_by_row = [tracks[row].clothing for row in rows]
    for name in {source.camera_name for source in sources if len(source.person_2d.clothing)}:
        columns = [column for column, source in enumerate(sources) if source.camera_name == name]
        observed = np.array([sources[column].person_2d.clothing for column in columns])
        stored = np.array([clothing.get(name, next(iter(clothing.values()))) for clothing in clothing_by_row])
        has_same_camera = np.array([[name in clothing] for clothing in clothing_by_row])
        max_distances = np.where(has_same_camera, MAX_SAME_CAMERA_DISTANCE, MAX_CROSS_CAMERA_DISTANCE)
        distances = (1 - stored @ observed.T) / max_distances
        costs[np.ix_(rows, columns)] += MAX_CLOTHING_COST * np.clip(distances - 0.5, 0, 1)
