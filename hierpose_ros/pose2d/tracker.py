"""The 2D tracker: it applies detections and poses to tracks, and manages their life cycle.

TENTATIVE ──► CONFIRMED ◄──► OCCLUDED ──► LOST ──► removed
    │             ▲                        │
    ▼             └── re-identification ───┘
 removed
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.detectors.base import CONFIDENT_CALIBRATED_SCORE
from hierpose_ros.pose2d import association
from hierpose_ros.pose2d.detections import PoseDetections, find_duplicate_poses
from hierpose_ros.pose2d.flow import FlowResult
from hierpose_ros.pose2d.track import COASTING_TIME_S, Track, TrackState, stack_boxes
from hierpose_ros.records import Person2D
from hierpose_ros.utils.arrays import Array

_CONFIRM_CONFIDENCE = 0.55
_CONFIRM_MARGIN = 0.2
"""A tentative track's confidence must exceed _CONFIRM_CONFIDENCE by this, divided by its detection count."""
_CONFIRM_OVERLAP_MARGIN = 0.15
"""And by this times the fraction of its box that a confirmed track covers: most false positives are duplicates."""
_MIN_CONFIDENCE = 0.45
"""Under this a confirmed track is lost, until its confidence is back at _CONFIRM_CONFIDENCE."""
_MIN_PERSON_SCORE = 0.4
"""The keypoint network's score that verifies a low-score detection, or a person whom the detector missed."""
_MIN_REFINED_IOU = 0.3
_MAX_REFINED_OCCLUSION = 0.7
"""In a box that is hidden more than this, the keypoint network finds the occluder."""
_MAX_TIME_WITHOUT_DETECTION_S = 0.7
"""For how long the keypoint network alone may sustain a track."""
# A missed track is published behind another person if it meets both.
_MIN_OCCLUDED_FRACTION = 0.5
_MIN_OCCLUDED_CONFIDENCE = 0.65
_MAX_MISSED_FRACTION_OF_AGE = 0.4
"""A short-lived track is probably a fragment, and is not published for long once it is missed."""
_MIN_FRACTION_IN_IMAGE = 0.4
"""A missed track that is less inside the image is removed."""
_MIN_COASTING_FRACTION_IN_IMAGE = 0.97
"""A missed track at the image's border has most likely left, and does not coast."""


class Tracker2D:
    """`ids` supplies the ids of confirmed tracks. A missed track is removed after `max_age_s`."""

    def __init__(self, ids: Iterator[int], max_age_s: float) -> None:
        self._ids = ids
        self._max_age_s = max_age_s
        self.tracks: list[Track] = []

    @property
    def needs_detection(self) -> bool:
        """Whether a probable person awaits the second detection that would confirm them."""
        return any(
            track.state is TrackState.TENTATIVE
            and track.detection_count == 1
            and track.confidence > _CONFIRM_CONFIDENCE + _CONFIRM_MARGIN / 2
            for track in self.tracks
        )

    def predict_tracks(self, interval_s: float, flow: FlowResult) -> None:
        for track, person_flow in zip(self.tracks, flow.people, strict=True):
            track.predict_state(interval_s, flow.background, person_flow)

    def match_unambiguous(self, detections: Detections) -> Detections:
        """Update the tracks that overlap exactly one detection, confident ones first. Return the other detections."""
        is_confident = detections.scores >= CONFIDENT_CALIBRATED_SCORE
        occluded_fractions = box_ops.compute_occluded_fractions(detections.boxes, detections.boxes[is_confident])
        is_unmatched = np.ones(len(detections), bool)
        for indices in (np.flatnonzero(is_confident), np.flatnonzero(~is_confident)):
            tracks = [track for track in self._get_unmatched_tracks() if track.is_located]
            for row, column in association.match_by_iou(stack_boxes(tracks), detections.boxes[indices]):
                # A track that was hidden must prove itself by pose and clothing.
                if not tracks[row].is_missed:
                    index = indices[column]
                    tracks[row].update_detection(
                        detections.boxes[index], detections.scores[index], occluded_fractions[index]
                    )
                    is_unmatched[index] = False
        return detections[is_unmatched]

    def verify_detections(self, detections: PoseDetections) -> PoseDetections:
        """Drop duplicates of a matched track or of each other, and low-score boxes in which there is no person."""
        is_duplicate = _find_duplicates(detections, detections.detector_scores, self._get_matched_tracks())
        is_confident = detections.detector_scores >= CONFIDENT_CALIBRATED_SCORE
        return detections[~is_duplicate & (is_confident | (detections.person_scores >= _MIN_PERSON_SCORE))]

    def update_tracks(self, detections: PoseDetections) -> None:
        """Complete a detector run: assign `detections`, start tracks on the rest, and mark unmatched tracks missed."""
        detected_boxes = np.concatenate([stack_boxes(self._get_matched_tracks()), detections.boxes])
        occluded_fractions = box_ops.compute_occluded_fractions(detections.boxes, detected_boxes)
        is_unmatched = np.ones(len(detections), bool)
        is_confident = detections.detector_scores >= CONFIDENT_CALIBRATED_SCORE
        identified_tracks = [track for track in self.tracks if track.state is not TrackState.TENTATIVE]
        # A matching cascade. Tracks with an id choose first, so that a false positive cannot take their detection,
        # and a low-score detection cannot re-identify a missed track.
        for candidates, is_offered in (
            (identified_tracks, is_confident),
            ([track for track in identified_tracks if not track.is_missed], ~is_confident),
            ([track for track in self.tracks if track.state is TrackState.TENTATIVE], np.ones_like(is_confident)),
        ):
            tracks = [track for track in candidates if track.time_since_detection_s > 0]
            indices = np.flatnonzero(is_unmatched & is_offered)
            for row, column in association.match_by_cost(tracks, detections[indices], occluded_fractions[indices]):
                index = indices[column]
                tracks[row].update_detection(
                    detections.boxes[index], detections.detector_scores[index], occluded_fractions[index]
                )
                tracks[row].update_pose(detections, index, occluded_fractions[index])
                is_unmatched[index] = False
        for track in self._get_unmatched_tracks():
            track.is_missed = True
            track.missed_detection_count += 1
        self.tracks += [
            Track(detections, index, occluded_fractions[index]) for index in np.flatnonzero(is_unmatched).tolist()
        ]

    def update_poses(self, tracks: Sequence[Track], detections: PoseDetections) -> None:
        """Apply the keypoint network's output in the predicted boxes of `tracks`."""
        other_tracks = [track for track in self.tracks if track.measured_pose is not None]
        priorities = np.array([not track.is_missed for track in tracks], float)
        is_duplicate = _find_duplicates(detections, priorities, other_tracks)
        ious = np.diagonal(box_ops.compute_iou(detections.boxes, np.nan_to_num(detections.refined_boxes)))
        is_found = ~is_duplicate & (detections.person_scores >= _MIN_PERSON_SCORE) & (ious >= _MIN_REFINED_IOU)
        detections = replace(detections, scores=detections.scores * ~is_duplicate[:, None])
        occluded_fractions = box_ops.compute_occluded_fractions(stack_boxes(tracks), self._get_occluder_boxes())
        is_found &= occluded_fractions < _MAX_REFINED_OCCLUSION
        for index, track in enumerate(tracks):
            # A slow detector that has not run yet is no evidence against the person.
            is_refuted = track.missed_detection_count and track.time_since_detection_s >= _MAX_TIME_WITHOUT_DETECTION_S
            if is_found[index] and not is_refuted:
                track.update_refined_box(detections.refined_boxes[index], occluded_fractions[index])
            if track.is_missed:
                track.time_since_keypoints_s = 0.0
            else:
                track.update_pose(detections, index, occluded_fractions[index])

    def confirm_tracks(self, *, is_immediate: bool, are_distinct: bool = False) -> None:
        """Confirm the tentative tracks that have enough evidence.

        `is_immediate` waives _CONFIRM_MARGIN, for a first frame or a still. `are_distinct` waives
        _CONFIRM_OVERLAP_MARGIN, for keypoints whose writer has decided who is who.
        """
        for track in self.tracks:
            if track.state is not TrackState.TENTATIVE or track.is_missed:
                continue
            overlaps = box_ops.compute_intersection_areas(track.box[None], self._get_occluder_boxes())
            margin = _CONFIRM_OVERLAP_MARGIN * overlaps.max(initial=0) / box_ops.compute_areas(track.box)
            margin *= not are_distinct
            margin += 0 if is_immediate else _CONFIRM_MARGIN / track.detection_count
            if track.confidence >= _CONFIRM_CONFIDENCE + margin:
                track.id = next(self._ids)
                track.state = TrackState.CONFIRMED
                if track.measured_pose is None:
                    # Lifting cannot place a person before their keypoints are published.
                    track.time_since_keypoints_s = np.inf

    def update_states(self, image_size: tuple[int, int]) -> None:
        """Move tracks between the confirmed, occluded and lost states, and remove those that have expired."""
        boxes = stack_boxes(self.tracks)
        areas_in_image = box_ops.compute_areas(box_ops.clip_to_image(boxes, *image_size))
        fractions_in_image = areas_in_image / box_ops.compute_areas(boxes)
        occluded_fractions = box_ops.compute_occluded_fractions(boxes, self._get_occluder_boxes())
        kept_tracks = []
        for track, fraction_in_image, occluded in zip(self.tracks, fractions_in_image, occluded_fractions, strict=True):
            if not self._has_expired(track, fraction_in_image):
                track.state = _get_next_state(track, fraction_in_image, occluded)
                kept_tracks.append(track)
        self.tracks = kept_tracks

    def get_people(self, image_size: tuple[int, int]) -> tuple[Person2D, ...]:
        """Return the confirmed and occluded tracks, in the order of their ids."""
        tracks = [track for track in self.tracks if track.state in (TrackState.CONFIRMED, TrackState.OCCLUDED)]
        people = []
        for track in sorted(tracks, key=lambda track: track.id):
            is_observed = track.state is TrackState.CONFIRMED
            keypoints, scores = track.measured_pose or (track.keypoints, np.zeros(JOINT_COUNT))
            confidence = track.confidence if is_observed else track.confidence / (1 + 2 * track.time_since_update_s)
            box = box_ops.clip_to_image(track.box, *image_size)
            people.append(Person2D(track.id, float(confidence), is_observed, box, keypoints, scores, track.clothing))
        return tuple(people)

    def _get_matched_tracks(self) -> list[Track]:
        return [track for track in self.tracks if track.time_since_detection_s == 0]

    def _get_unmatched_tracks(self) -> list[Track]:
        return [track for track in self.tracks if track.time_since_detection_s > 0]

    def _get_occluder_boxes(self) -> Array:
        return stack_boxes(
            [track for track in self.tracks if track.state is TrackState.CONFIRMED and not track.is_missed]
        )

    def _has_expired(self, track: Track, fraction_in_image: float) -> bool:
        if not track.is_missed:
            return fraction_in_image == 0
        is_too_old = track.time_since_update_s > self._max_age_s + COASTING_TIME_S
        return track.state is TrackState.TENTATIVE or is_too_old or fraction_in_image < _MIN_FRACTION_IN_IMAGE


def _get_next_state(track: Track, fraction_in_image: float, occluded_fraction: float) -> TrackState:
    if track.state is TrackState.TENTATIVE:
        return track.state
    if not track.is_missed:
        min_confidence = _CONFIRM_CONFIDENCE if track.state is TrackState.LOST else _MIN_CONFIDENCE
        return TrackState.CONFIRMED if track.confidence >= min_confidence else TrackState.LOST
    if track.state is TrackState.LOST or fraction_in_image < _MIN_COASTING_FRACTION_IN_IMAGE:
        return TrackState.LOST
    is_coasting = track.state is TrackState.CONFIRMED or track.time_since_update_s <= COASTING_TIME_S
    is_hidden = occluded_fraction > _MIN_OCCLUDED_FRACTION and track.confidence > _MIN_OCCLUDED_CONFIDENCE
    is_established = track.time_since_update_s < _MAX_MISSED_FRACTION_OF_AGE * track.age_s
    return TrackState.OCCLUDED if is_established and (is_coasting or is_hidden) else TrackState.LOST


def _find_duplicates(detections: PoseDetections, priorities: Array, tracks: Sequence[Track]) -> Array:
    """Return (N,): whether each pose duplicates one of `tracks`, or another of `detections` with a higher priority."""
    if not len(detections):
        return np.zeros(0, bool)
    is_duplicate = find_duplicate_poses(
        boxes=np.concatenate([detections.boxes, stack_boxes(tracks)]),
        keypoints=np.array([*detections.keypoints, *(track.keypoints for track in tracks)]),
        scores=np.array([*detections.scores, *(track.is_keypoint_known for track in tracks)]),
        priorities=np.concatenate([priorities, np.full(len(tracks), 2.0)]),
    )
    return is_duplicate[: len(detections)]
