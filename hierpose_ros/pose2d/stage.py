"""The first stage: frames in, tracked 2D people out."""

from dataclasses import replace
from itertools import count
from time import perf_counter

import numpy as np

from hierpose_ros.body.skeleton import compute_mid_shoulder
from hierpose_ros.config import MAX_PEOPLE, Settings
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.detectors.base import CONFIDENT_CALIBRATED_SCORE
from hierpose_ros.pose2d.detections import PoseDetections, create_detections
from hierpose_ros.pose2d.detector_scheduler import DetectorScheduler, LiveDetectorScheduler
from hierpose_ros.pose2d.flow import FlowImage, FlowResult, estimate_flow
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.pose2d.keypoint_scheduler import select_due_tracks
from hierpose_ros.pose2d.load_control import LoadController
from hierpose_ros.pose2d.orientation import ImageRotation, OrientationResolver
from hierpose_ros.pose2d.track import stack_boxes
from hierpose_ros.pose2d.tracker import Tracker2D
from hierpose_ros.records import Frame, People2D, Person2D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

CROWD_WARNING = f"The image has more than {MAX_PEOPLE} people; only the {MAX_PEOPLE} largest are tracked."
_MAX_LOW_SCORE_CANDIDATES = 3
"""The unmatched low-score detections that are verified in one detector run."""
_MIN_CROP_TILT = np.radians(25)
"""The networks are trained on people who lean this much."""
_MAX_LIVE_FRAME_TIME_S = 0.075
_KEYPOINT_BUDGET_FRACTIONS = (1.0, 1.0, 0.6, 0.35, 0.2)
"""By load level. Only level 0 runs the network of `pose2d.near_keypoints`."""


class Pose2DStage:
    """Detects, measures and tracks people. `inference` may be None if the frames carry keypoints.

    The caller keeps `transform_buffer` up to date; it says which way is up. `mask` is true where people are to be
    ignored. With `is_live`, the work adapts to the time that it takes, so a run is not repeatable. `is_synchronized`
    is for the cameras of a rig; see `select_due_tracks`.
    """

    def __init__(
        self,
        settings: Settings,
        inference: PoseInference | None,
        transform_buffer: TransformBuffer | None = None,
        mask: Array | None = None,
        *,
        first_id: int = 0,
        is_live: bool = False,
        is_synchronized: bool = False,
    ) -> None:
        self._settings = settings.pose2d
        self._orientation = OrientationResolver(settings, transform_buffer or TransformBuffer())
        self._inference = inference
        self._mask = mask
        self._is_live = is_live
        self._is_synchronized = is_synchronized
        self._ids = count(first_id)
        self._load = LoadController(_MAX_LIVE_FRAME_TIME_S, len(_KEYPOINT_BUDGET_FRACTIONS))
        scheduler_type = LiveDetectorScheduler if is_live else DetectorScheduler
        self._scheduler = scheduler_type(inference.detect, settings.pose2d.detector_period) if inference else None
        self._quarter_turns = 0
        self.omitted_count = 0
        """The number of people past MAX_PEOPLE in the latest detections."""
        self.reset()

    def reset(self) -> None:
        """Remove all tracks. Their ids are not used again."""
        self._tracker = Tracker2D(self._ids, self._settings.memory)
        self._flow_image: FlowImage | None = None
        self._stamp: int | None = None
        if self._scheduler:
            self._scheduler.reset()

    def track_people(self, frame: Frame) -> People2D:
        """Return the people in `frame`, in its own pixels even if it was turned upright for the networks."""
        quarter_turns = self._orientation.get_quarter_turns(frame)
        if quarter_turns != self._quarter_turns:
            self._quarter_turns = quarter_turns
            self.reset()
        start_time = perf_counter()
        rotation = ImageRotation(quarter_turns, frame.camera.width, frame.camera.height)
        is_first_frame = self._stamp is None
        interval_s = 0.0 if self._stamp is None else to_seconds(frame.stamp - self._stamp)
        self._stamp = frame.stamp
        if frame.image is not None:
            people = self._track_in_image(frame.image, rotation, frame.stamp, interval_s, is_first_frame)
        elif frame.keypoints is not None:
            people = self._track_keypoints(frame.keypoints, rotation, interval_s)
        else:
            raise ValueError(f"The frame at {frame.stamp} ns has neither an image nor keypoints.")
        if self._is_live:
            self._load.add_duration(perf_counter() - start_time)
        result = People2D(frame.stamp, frame.camera, tuple(map(rotation.restore_person, people)))
        self._orientation.add_people(result)
        return result

    def _track_in_image(
        self, image: Array, rotation: ImageRotation, stamp: int, interval_s: float, is_first_frame: bool
    ) -> tuple[Person2D, ...]:
        if self._inference is None or self._scheduler is None:
            raise ValueError("A frame with an image needs a PoseInference.")
        tracker = self._tracker
        image = rotation.rotate_image(image)

        # 1. Predict, by optical flow.
        flow_image = FlowImage.from_image(image)
        if self._flow_image is not None and tracker.tracks:
            predicted_shifts = np.array([track.box_filter.predict_shift(interval_s) for track in tracker.tracks])
            flow = estimate_flow(self._flow_image, flow_image, stack_boxes(tracker.tracks), predicted_shifts)
            tracker.predict_tracks(interval_s, flow)
        self._flow_image = flow_image

        # 2. Detect, if due. Only ambiguous and new detections need the keypoint network for their association.
        detections = self._scheduler.get_detections(image, flow_image, stamp, is_requested=tracker.needs_detection)
        if detections is not None:
            candidates = tracker.match_unambiguous(detections[self._select_rows(detections.boxes, rotation)])
            if not is_first_frame:
                candidates = _limit_low_score_candidates(candidates)
            poses = self._estimate_poses(self._inference, image, candidates, np.zeros(len(candidates)))
            tracker.update_tracks(tracker.verify_detections(poses))
            tracker.confirm_tracks(is_immediate=is_first_frame)

        # 3. Measure the keypoints, and refine the boxes, of the tracks that are due.
        budget = self._settings.keypoints_a_frame * _KEYPOINT_BUDGET_FRACTIONS[self._load.level]
        if tracks := select_due_tracks(
            tracker.tracks, stamp, interval_s, budget, is_synchronized=self._is_synchronized
        ):
            boxes = box_ops.clip_to_image(stack_boxes(tracks), *rotation.upright_size)
            tilts = np.array([track.tilt if abs(track.tilt) > _MIN_CROP_TILT else 0.0 for track in tracks])
            poses = self._estimate_poses(self._inference, image, Detections(boxes, np.zeros(len(tracks))), tilts)
            tracker.update_poses(tracks, poses)

        # 4. Publish.
        tracker.update_states(rotation.upright_size)
        people = tracker.get_people(rotation.upright_size)
        if self._inference.rank_depths is None or not people:
            return people
        necks = compute_mid_shoulder(np.array([person.keypoints for person in people]))
        ranks = self._inference.rank_depths(image, necks).tolist()
        return tuple(replace(person, depth_rank=rank) for person, rank in zip(people, ranks, strict=True))

    def _track_keypoints(self, keypoints: Array, rotation: ImageRotation, interval_s: float) -> tuple[Person2D, ...]:
        tracker = self._tracker
        keypoints = np.concatenate([rotation.rotate_points(keypoints[..., :2]), keypoints[..., 2:]], axis=-1)
        detections = create_detections(keypoints, rotation.upright_size)
        tracker.predict_tracks(interval_s, FlowResult.create_unknown(len(tracker.tracks)))
        tracker.update_tracks(detections[self._select_rows(detections.boxes, rotation)])
        tracker.confirm_tracks(is_immediate=True, are_distinct=True)
        tracker.update_states(rotation.upright_size)
        return tracker.get_people(rotation.upright_size)

    def _estimate_poses(
        self, inference: PoseInference, image: Array, detections: Detections, tilts: Array
    ) -> PoseDetections:
        return inference.estimate_poses(image, detections, tilts, refine_near_people=self._load.level == 0)

    def _select_rows(self, boxes: Array, rotation: ImageRotation) -> Array:
        """Return the rows of the upright `boxes` whose center is not masked, up to the MAX_PEOPLE largest."""
        rows = np.arange(len(boxes))
        if self._mask is not None:
            mask_size = np.array(self._mask.shape[::-1])
            fractions = rotation.restore_points(box_ops.get_centers(boxes)) / (rotation.width, rotation.height)
            x, y = np.clip((fractions * mask_size).astype(int), 0, mask_size - 1).T
            rows = rows[~self._mask[y, x]]
        self.omitted_count = max(len(rows) - MAX_PEOPLE, 0)
        return np.sort(rows[np.argsort(-box_ops.get_sizes(boxes[rows]).max(-1), kind="stable")[:MAX_PEOPLE]])


def _limit_low_score_candidates(candidates: Detections) -> Detections:
    confident_count = np.count_nonzero(candidates.scores >= CONFIDENT_CALIBRATED_SCORE)
    return candidates[np.argsort(-candidates.scores, kind="stable")[: confident_count + _MAX_LOW_SCORE_CANDIDATES]]
