"""One person's track in the image."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.pose2d.box_filter import BoxFilter
from hierpose_ros.pose2d.detections import PoseDetections
from hierpose_ros.utils.arrays import Array, normalize_vectors

COASTING_TIME_S = 0.25
"""For how long a missed person is published although nobody occludes them."""

# Relative to the longer side of the box.
_KEYPOINT_SIGMA = 0.015
_KEYPOINT_PROCESS_NOISE = 0.2
_MAX_KNOWN_KEYPOINT_VARIANCE = 0.1
_MIN_SPINE_LENGTH = 0.1

_CLOTHING_TIME_CONSTANT_S = 1.0
_MAX_CLOTHING_OCCLUSION = 0.3
_SCORE_TIME_CONSTANT_S = 1.0
_MAX_SCORE_GAIN = 0.3
_DETECTOR_WEIGHT = 0.4
"""The detector's part in a track's confidence. The keypoint network has the rest."""


class TrackState(Enum):
    TENTATIVE = auto()
    """Not yet published, and without an id."""
    CONFIRMED = auto()
    """Published as observed."""
    OCCLUDED = auto()
    """Missed by both networks. Published as a prediction."""
    LOST = auto()
    """Not published, but kept for re-identification."""


class RunningScore:
    """The mean of a network's scores: over all of them at first, then over about _SCORE_TIME_CONSTANT_S."""

    def __init__(self) -> None:
        self.mean = 0.0
        self.count = 0

    def add_score(self, score: float, interval_s: float) -> None:
        self.count += 1
        self.mean += (score - self.mean) * max(
            1 / self.count, min(interval_s / _SCORE_TIME_CONSTANT_S, _MAX_SCORE_GAIN)
        )


class Track:
    """A box filter, a random-walk Kalman filter on each keypoint relative to the box, and the evidence of a person."""

    def __init__(self, detections: PoseDetections, index: int, occluded_fraction: float) -> None:
        self.state = TrackState.TENTATIVE
        self.id = -1
        """Assigned on confirmation."""
        self.box_filter = BoxFilter(detections.boxes[index], occluded_fraction)
        self.clothing: Array = detections.clothing[index]
        self.measured_pose: tuple[Array, Array] | None = None
        """The keypoints and scores that were measured in this frame."""
        self.is_missed = False
        """Whether the detector's latest run missed the person, and the keypoint network has not found them since."""
        self.missed_detection_count = 0
        """The detector runs since the last one that found the person."""
        self.has_flow = True
        """Whether optical flow followed the person into this frame."""
        self.age_s = 0.0
        self.time_since_detection_s = 0.0
        self.time_since_update_s = 0.0
        """Since either network found the person."""
        self.time_since_keypoints_s = 0.0
        """Since the keypoint network ran, whatever it found."""
        self._detector_score = RunningScore()
        self._person_score = RunningScore()
        self._pose = np.zeros((skeleton.JOINT_COUNT, 2))
        self._pose_variances = np.ones(skeleton.JOINT_COUNT)
        self._detector_score.add_score(detections.detector_scores[index], 0.0)
        self.update_pose(detections, index, occluded_fraction)

    @property
    def box(self) -> Array:
        return self.box_filter.box

    @property
    def size(self) -> float:
        return self.box_filter.size

    @property
    def confidence(self) -> float:
        """From 0 to 1, that this is a person. Shadows and reflections stay low."""
        return _DETECTOR_WEIGHT * self._detector_score.mean + (1 - _DETECTOR_WEIGHT) * self._person_score.mean

    @property
    def is_located(self) -> bool:
        """False for a track that is lost because it was missed, whose box is a stale prediction."""
        return not (self.state is TrackState.LOST and self.is_missed)

    @property
    def detection_count(self) -> int:
        return self._detector_score.count

    @property
    def keypoints(self) -> Array:
        """(17, 2): the filtered keypoints."""
        return self.box_filter.mean[:2, 0] + self.size * self._pose

    @property
    def is_keypoint_known(self) -> Array:
        """(17,): whether each of `keypoints` was measured recently enough to compare."""
        return self._pose_variances < _MAX_KNOWN_KEYPOINT_VARIANCE

    @property
    def tilt(self) -> float:
        """The spine's clockwise angle from the image's up, in radians; zero if unknown."""
        x, y = (skeleton.compute_mid_shoulder(self._pose) - skeleton.compute_mid_hip(self._pose)).tolist()
        is_known = self.is_keypoint_known[skeleton.TORSO].all() and np.hypot(x, y) > _MIN_SPINE_LENGTH
        return float(np.arctan2(x, -y)) if is_known else 0.0

    def predict_state(self, interval_s: float, background_flow: Array, person_flow: Array) -> None:
        """Advance by `interval_s`. `person_flow` is NaN where the optical flow failed."""
        if self.has_flow:  # Otherwise the rates are too uncertain to amplify.
            self.box_filter.apply_perspective(interval_s)
        # Where a person is hidden, the flow would follow the occluder.
        self.has_flow = not (self.is_missed or np.isnan(person_flow[0]))
        self.box_filter.predict_state(interval_s, background_flow, person_flow if self.has_flow else None)
        self._pose_variances = self._pose_variances + _KEYPOINT_PROCESS_NOISE**2 * interval_s
        self.measured_pose = None
        self.age_s += interval_s
        self.time_since_detection_s += interval_s
        self.time_since_update_s += interval_s
        self.time_since_keypoints_s += interval_s

    def update_detection(self, box: Array, score: float, occluded_fraction: float) -> None:
        """Update with the detector's box, of which `occluded_fraction` is behind other people."""
        self.box_filter.update_state(box, occluded_fraction)
        self._detector_score.add_score(score, self.time_since_detection_s)
        self.missed_detection_count = 0
        self.time_since_detection_s = 0.0
        self.time_since_update_s = 0.0
        self.is_missed = False

    def update_refined_box(self, box: Array, occluded_fraction: float) -> None:
        """Update with the box in which the keypoint network found the person."""
        self.box_filter.update_state(box, occluded_fraction)
        self.time_since_update_s = 0.0
        self.is_missed = False

    def update_pose(self, detections: PoseDetections, index: int, occluded_fraction: float) -> None:
        """Update the keypoints, the clothing and the confidence with the keypoint network's output."""
        keypoints = detections.keypoints[index]
        scores = detections.scores[index]
        weighted_variances = self._pose_variances * scores
        kalman_gain = weighted_variances / (weighted_variances + _KEYPOINT_SIGMA**2)
        self._pose = self._pose + kalman_gain[:, None] * (keypoints - self.keypoints) / self.size
        self._pose_variances = (1 - kalman_gain) * self._pose_variances
        if scores.any():
            self.measured_pose = (keypoints, scores)
        if occluded_fraction < _MAX_CLOTHING_OCCLUSION or not self._person_score.count:
            self._person_score.add_score(detections.person_scores[index], self.time_since_keypoints_s)
            if scores.any():
                weight = min(self.time_since_keypoints_s / _CLOTHING_TIME_CONSTANT_S, _MAX_SCORE_GAIN)
                self.clothing = normalize_vectors((1 - weight) * self.clothing + weight * detections.clothing[index])
        self.time_since_keypoints_s = 0.0


def stack_boxes(tracks: Sequence[Track]) -> Array:
    """Return the (N, 4) boxes of `tracks`."""
    return np.array([track.box for track in tracks]).reshape(-1, 4)
