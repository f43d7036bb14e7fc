"""The self-test with which `auto` compares a candidate network with the default network.

Its scenes are composed from the first frame of the demo clip. The boxes and joints of the two near people are
model-labelled, by DETR and BlazePose heavy, so every score saturates within a tolerance of the labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from hierpose_ros.body.skeleton import LIMB_JOINTS
from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.detectors.base import CONFIDENT_CALIBRATED_SCORE, Detections
from hierpose_ros.networks.keypoints import PoseEstimates
from hierpose_ros.utils.arrays import Array, compute_norm
from hierpose_ros.utils.images import resize_image

SELF_TEST_VERSION = 1
"""Increment it when the scenes, the scores or a network's processing change: stored verdicts then expire."""
MIN_SCENE_SCORE = 0.7
"""A detector that misses one of the two people scores at most 2/3."""

PERSON_BOXES = np.array([[470, 786, 975, 1753], [243, 319, 577, 1165]], float)
"""(2, 4): the near people, in pixels of the frame."""
_LIMB_KEYPOINTS = np.array(
    [
        [710, 1024, 945, 1013, 662, 1222, 961, 1196, 604, 1349, 855, 1275,
         712, 1328, 834, 1317, 633, 1523, 755, 1497, 562, 1693, 704, 1677],
        [517, 495, 373, 474, 530, 626, 299, 606, 549, 738, 274, 724,
         452, 747, 373, 738, 447, 937, 348, 895, 419, 1103, 329, 1029],
    ],
    float,
).reshape(2, -1, 2)  # fmt: skip
_BYSTANDER_BOX = np.array([0, 287, 134, 764], float)
_OCCLUDER_BOXES = np.array([[440, 1260, 1000, 1800], [200, 690, 620, 1200]])
"""Rectangles that hide the near people from the waist down."""
_UPPER_BODY_BOXES = np.array([[625, 786, 970, 1260], [262, 319, 565, 690]], float)
_OCCLUDER_COLOR = (70, 90, 130)
_BACKGROUND_COLOR = (114, 114, 114)

_MIN_MATCH_IOU = 0.5
_FULL_CREDIT_IOU = 0.8
_MIN_REPORTED_JOINT_SCORE = 0.2
_FULL_CREDIT_JOINT_ERROR = 0.04
"""As a fraction of the person's height."""
_NO_CREDIT_JOINT_ERROR = 0.08
"""As a fraction of the person's height: about the distance between a left joint and its right counterpart."""


@dataclass(frozen=True)
class Scene:
    """A labelled image of N people. All coordinates are in its pixels."""

    name: str
    image: Array
    boxes: Array
    """(N, 4): the visible part of each person."""
    heights: Array
    """(N,): each person's full height."""
    limb_keypoints: Array
    """(N, 12, 2): the joints LIMB_JOINTS."""
    is_joint_occluded: Array
    """(N, 12)."""
    ignored_box: Array
    """(4,): the bystander, whose detection is neither required nor a false positive."""
    is_required: bool
    """Whether a network must score MIN_SCENE_SCORE here to pass."""


@dataclass(frozen=True)
class SelfTestResult:
    """The result of one network."""

    scene_scores: dict[str, float]
    """From 0 to 1, by scene name."""
    failed_scenes: list[str]
    """The required scenes with a score below MIN_SCENE_SCORE. The network passes if there are none."""

    @property
    def score(self) -> float:
        """The mean over all scenes."""
        return float(np.mean(list(self.scene_scores.values())))


def compose_scenes(clip_path: Path) -> list[Scene]:
    """Return the self-test's scenes, composed from the first frame of the demo clip at `clip_path`."""
    is_decoded, frame = cv2.VideoCapture(str(clip_path)).read()
    if not is_decoded:
        raise ModelUnavailableError(f"{clip_path} cannot be decoded. Delete it, and run `hierpose models NAME` again.")
    return [
        _compose_scene("whole", frame, frame_height=960, size=(544, 960)),
        _compose_scene("half-hidden", frame, frame_height=960, size=(544, 960), occluded_count=1),
        # The second person's face is pixelated, which makes his upper body alone hard for any detector.
        _compose_scene(
            "both half-hidden", frame, frame_height=960, size=(544, 960), occluded_count=2, is_required=False
        ),
        _compose_scene("right of a wide frame", frame, frame_height=375, size=(1242, 375), alignment=1.0),
        # The people are 70 and 81 px tall in the first of these, and 35 and 40 px in the second.
        _compose_scene("small", frame, frame_height=160, size=(640, 480)),
        _compose_scene("tiny", frame, frame_height=80, size=(640, 480), is_required=False),
    ]


def _compose_scene(
    name: str,
    frame: Array,
    *,
    frame_height: int,
    size: tuple[int, int],
    alignment: float = 0.5,
    occluded_count: int = 0,
    is_required: bool = True,
) -> Scene:
    """Scale `frame` to `frame_height` and paste it into an image of `size` (width, height).

    `alignment` is its horizontal position, from 0 at the left border to 1 at the right border. The first
    `occluded_count` people are hidden from the waist down.
    """
    occluder_boxes = _OCCLUDER_BOXES[:occluded_count]
    visible_boxes = np.concatenate([_UPPER_BODY_BOXES[:occluded_count], PERSON_BOXES[occluded_count:]])
    frame = frame.copy()
    for x1, y1, x2, y2 in occluder_boxes:
        frame[y1:y2, x1:x2] = _OCCLUDER_COLOR
    scale = frame_height / frame.shape[0]
    frame_width = round(scale * frame.shape[1])
    width, height = size
    left = round(alignment * (width - frame_width))
    top = (height - frame_height) // 2
    image = np.full((height, width, 3), _BACKGROUND_COLOR, np.uint8)
    image[top : top + frame_height, left : left + frame_width] = resize_image(frame, (frame_width, frame_height))
    box_offset = np.array([left, top, left, top])
    return Scene(
        name=name,
        image=image,
        boxes=scale * visible_boxes + box_offset,
        heights=scale * box_ops.get_sizes(PERSON_BOXES)[:, 1],
        limb_keypoints=scale * _LIMB_KEYPOINTS + (left, top),
        is_joint_occluded=np.array([box_ops.contains_points(occluder_boxes, points) for points in _LIMB_KEYPOINTS]),
        ignored_box=scale * _BYSTANDER_BOX + box_offset,
        is_required=is_required,
    )


def score_detector(detector: Callable[[Array], Detections], scene: Scene) -> float:
    """Return the F1 score of the confident detections in `scene`, with each match weighted by its IoU."""
    detections = detector(scene.image)
    boxes = detections.boxes[detections.scores >= CONFIDENT_CALIBRATED_SCORE]
    boxes = boxes[~box_ops.contains_points(scene.ignored_box[None], box_ops.get_centers(boxes))]
    iou = box_ops.compute_iou(scene.boxes, boxes)
    credits = np.where(iou >= _MIN_MATCH_IOU, np.minimum(iou / _FULL_CREDIT_IOU, 1.0), 0.0)
    matched_credit = credits[linear_sum_assignment(credits, maximize=True)].sum()
    return float(2 * matched_credit / (len(scene.boxes) + len(boxes)))


def score_keypoint_network(network: Callable[[Array, Array], PoseEstimates], scene: Scene) -> float:
    """Return the mean credit of the limb joints that `network` estimates in the labelled boxes of `scene`.

    A reported joint earns credit by its accuracy. A joint that is not reported earns full credit if it is occluded,
    and none otherwise.
    """
    keypoints = network(scene.image, scene.boxes).keypoints[:, LIMB_JOINTS]
    is_reported = np.isfinite(keypoints).all(-1) & (keypoints[..., 2] > _MIN_REPORTED_JOINT_SCORE)
    errors = compute_norm(keypoints[..., :2] - scene.limb_keypoints) / scene.heights[:, None]
    accuracy = np.interp(errors, (_FULL_CREDIT_JOINT_ERROR, _NO_CREDIT_JOINT_ERROR), (1.0, 0.0))
    return float(np.where(is_reported, accuracy, scene.is_joint_occluded).mean())


def run_self_test[T](model: T, score_scene: Callable[[T, Scene], float], scenes: Sequence[Scene]) -> SelfTestResult:
    """Score `model` on every scene, with `score_detector` or `score_keypoint_network` as `score_scene`."""
    scores = {scene.name: score_scene(model, scene) for scene in scenes}
    failed_scenes = [scene.name for scene in scenes if scene.is_required and scores[scene.name] < MIN_SCENE_SCORE]
    return SelfTestResult(scores, failed_scenes)
