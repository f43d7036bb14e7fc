"""What keypoint files do not state, inferred from a sample of their people: the layout and the coordinates' unit."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hierpose_ros.body.keypoint_layouts import COCO_INDICES
from hierpose_ros.body.skeleton import JOINT_COUNT
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.utils.arrays import Array

logger = logging.getLogger(__name__)

SAMPLE_PERSON_COUNT = 300
_COCO_ORDER = tuple(range(JOINT_COUNT))
# By keypoint count. 33 is MediaPipe, 68 and 136 are Halpe with hands and face, and 135 is OpenPose's BODY_135.
_LAYOUTS = {**COCO_INDICES, 33: COCO_INDICES[39], 68: _COCO_ORDER, 135: _COCO_ORDER, 136: _COCO_ORDER}
_AMBIGUOUS_KEYPOINT_COUNT = 25  # BODY_25, or BODY_25B, which starts with COCO's 17.
# The pairs within the head, of the shoulders and of the hips, which are short in any pose.
_SHORT_PAIRS = np.array([(0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 4), (3, 5), (4, 6), (5, 6), (11, 12)]).T
_HEAD_JOINT_COUNT = 5
_MAX_HEAD_SIZE = 0.35  # Relative to the extent of a whole body, where it is about 0.1.
_MIN_SCORE = 0.3  # Networks extrapolate keypoints beyond the image with lower scores.
_MAX_NORMALIZED_COORDINATE = 2.0
_IMAGE_MARGIN = 0.05  # Relative to the image's size.
_MAX_OUTSIDE_SHARE = 0.05


def parse_person(values: Sequence[Any]) -> Array:
    """Convert a flat list of x, y and score to (K, 3). A keypoint that is null or not finite gets a score of 0."""
    keypoints = np.array(values, float).reshape(-1, 3)
    if len(keypoints) not in _LAYOUTS:
        supported_counts = ", ".join(map(str, sorted(_LAYOUTS)))
        raise HierposeError(f"A person has {len(keypoints)} keypoints. The supported layouts have {supported_counts}.")
    keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    # AlphaPose's scores reach 6, and COCO's visibility flags 2.
    keypoints[:, 2] = keypoints[:, 2].clip(0, 1)
    return keypoints


class LayoutConverter:
    """Converts one recording's people to COCO's order. `people` is a sample of them, as `parse_person` returns."""

    def __init__(self, path: Path, people: Sequence[Array]) -> None:
        self._layouts = dict(_LAYOUTS)
        if ambiguous_people := [person for person in people if len(person) == _AMBIGUOUS_KEYPOINT_COUNT]:
            self._layouts[_AMBIGUOUS_KEYPOINT_COUNT] = min(
                (_LAYOUTS[_AMBIGUOUS_KEYPOINT_COUNT], _COCO_ORDER),
                key=lambda indices: _measure_short_pairs(np.array(ambiguous_people)[:, indices]),
            )
        self.sample = self.convert_people(people)
        """(N, 17, 3)."""
        whole_bodies = self.sample[(self.sample[..., 2] > _MIN_SCORE).all(axis=1), :, :2]
        head_sizes = np.ptp(whole_bodies[:, :_HEAD_JOINT_COUNT], axis=1).max(axis=1)
        is_implausible = head_sizes > _MAX_HEAD_SIZE * np.ptp(whole_bodies, axis=1).max(axis=1)
        if 2 * is_implausible.sum() > len(whole_bodies):
            raise HierposeError(
                f"{path} has {len(people[0])} keypoints a person in an unsupported order, such as Human3.6M's: those "
                "that should be the head span the body. Export COCO, Halpe, BODY_25 or BODY_25B keypoints."
            )

    def convert_people(self, people: Iterable[Array]) -> Array:
        """Return (N, 17, 3): x, y and score."""
        return np.array([person[list(self._layouts[len(person)])] for person in people]).reshape(-1, JOINT_COUNT, 3)


@dataclass(frozen=True)
class PixelTransform:
    """Converts a recording's keypoints to pixels."""

    scale: tuple[float, float] = (1.0, 1.0)
    offset: float = 0.0
    """Added before scaling."""

    def apply(self, keypoints: Array) -> Array:
        return (keypoints + np.array([self.offset, self.offset, 0])) * (*self.scale, 1)


def fit_keypoints_to_image(path: Path, sample: Array, camera: Camera, *, is_size_given: bool) -> PixelTransform:
    """Return the transform of the keypoints `sample` (N, 17, 3) to the pixels of `camera`.

    Raise HierposeError if they belong to a larger image, and warn if they seem to belong to a smaller one.
    """
    size = np.array([camera.width, camera.height])
    is_confident = sample[..., 2] > _MIN_SCORE
    points = sample[is_confident, :2]
    if not len(points):
        return PixelTransform()
    if np.quantile(np.abs(points), 0.99) <= _MAX_NORMALIZED_COORDINATE:
        # OpenPose's --keypoint_scale 4 is -1 to 1, and it writes an undetected keypoint as (-1, -1).
        has_signed_marker = (sample == (-1, -1, 0)).all(axis=-1).any()
        is_signed = has_signed_marker or (points < -_IMAGE_MARGIN).any(axis=1).mean() > 2 * _MAX_OUTSIDE_SHARE
        logger.info("%s: the keypoints are normalized, from %d to 1.", path, -1 if is_signed else 0)
        return PixelTransform(tuple(size / 2), 1.0) if is_signed else PixelTransform(tuple(size))

    max_x, max_y = points.max(axis=0)
    problem = (
        f"The keypoints of {path} reach x = {max_x:.0f} and y = {max_y:.0f}, and the image of '{camera.name}' is "
        f"{camera.width}x{camera.height}"
    )
    remedy = "the size of the images that they were detected in with --image-size WxH"
    is_outside = is_confident & (sample[..., :2] > (1 + _IMAGE_MARGIN) * size).any(axis=-1)
    # The image's edge may cut a person, but nobody is detected mostly outside it.
    if (2 * is_outside.sum(axis=1) > is_confident.sum(axis=1)).mean() > _MAX_OUTSIDE_SHARE:
        raise HierposeError(f"{problem}. Pass {remedy}.")
    # Half the resolution confines people to 1/2 of each side, and 720p in 1080p to 2/3.
    max_extent = 2 / 3 if np.ptp(points[:, 0]) > 0.4 * camera.width else 1 / 2
    is_confined = not is_size_given and (points <= max_extent * size).all()
    if is_confined or is_outside.sum() > _MAX_OUTSIDE_SHARE * len(points):
        logger.warning("%s. If their resolution differs, pass %s.", problem, remedy)
    return PixelTransform()


def _measure_short_pairs(people: Array) -> float:
    """Return the mean length of _SHORT_PAIRS in `people` (N, 17, 3), weighted by the scores."""
    starts, ends = people[:, _SHORT_PAIRS[0]], people[:, _SHORT_PAIRS[1]]
    weights = starts[..., 2] * ends[..., 2]
    lengths = np.linalg.norm(starts[..., :2] - ends[..., :2], axis=-1)
    return float((weights * lengths).sum() / weights.sum()) if weights.any() else np.inf
