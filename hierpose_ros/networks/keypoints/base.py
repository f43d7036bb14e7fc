"""The top-down keypoint interface, and the cropping and batching that all families share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from hierpose_ros.body.keypoint_layouts import COCO_INDICES
from hierpose_ros.body.skeleton import JOINT_COUNT
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.backends.base import Network, Shape
from hierpose_ros.networks.preprocessing import crop_rotated
from hierpose_ros.utils.arrays import Array, Table

_MAX_UPRIGHT_HEIGHT_RATIO = 1.1
"""The height of a rotated person, relative to the longer side of their axis-aligned box."""
_MAX_UPRIGHT_ASPECT_RATIO = 0.75
_BEST_JOINT_COUNT = 6
_MAX_AXIS_MISALIGNMENT = 0.5
"""The sine of twice a crop's tilt, above which a box in the crop says little about the axis-aligned box."""


@dataclass(frozen=True)
class PoseEstimates(Table):
    """A keypoint network's output for N boxes."""

    keypoints: Array
    """(N, 17, 3): x, y and a score from 0 to 1; see `Person2D.scores`."""
    boxes: Array
    """(N, 4): the refined box of the person's visible part; NaN where the network gives none."""
    person_scores: Array
    """(N,): from 0 to 1, that the box holds a person."""

    @classmethod
    def from_keypoints(cls, keypoints: Array, max_person_score: float = 1.0) -> Self:
        """Wrap the (N, K, 3) output of a network that gives only keypoints, in any layout of COCO_INDICES."""
        keypoints = keypoints[:, list(COCO_INDICES[keypoints.shape[1]])].astype(float)
        person_scores = max_person_score * average_best_joints(keypoints[..., 2])
        return cls(keypoints, np.full((len(keypoints), 4), np.nan), person_scores)


def average_best_joints(scores: Array) -> Array:
    """Return (N,): the mean of the highest of each person's (N, 17) `scores`, which half a body can reach too."""
    return np.sort(scores, axis=1)[:, -_BEST_JOINT_COUNT:].mean(1)


class KeypointNetwork(ABC):
    """Estimates the keypoints of one person per box."""

    crop_scale: float
    """The ratio of crop size to box size that the network was trained with."""
    input_size: tuple[int, int]
    """Width and height in pixels."""
    padding_value = 0
    """The gray level of crop pixels outside the image."""
    _batch_sizes: tuple[int, ...] = (1, 2, 4)
    """Each batch size is compiled separately, and larger batches are no faster per crop."""

    def __init__(self, network: Network) -> None:
        self._network = network
        network.enable_disk_cache()

    @staticmethod
    @abstractmethod
    def matches_outputs(output_shapes: dict[str, Shape]) -> bool:
        """Return whether a network with `output_shapes` belongs to this family."""

    @abstractmethod
    def _preprocess_crop(self, crop: Array, box_size: Array) -> Array:
        """Convert a BGR crop to a batch of one. `box_size` is the centered box's width and height in crop pixels."""

    @abstractmethod
    def _infer_poses(self, batch: Array) -> PoseEstimates:
        """Run the network on preprocessed crops. The result is in crop pixels."""

    def __call__(self, image: Array, boxes: Array, tilts: Array | None = None) -> PoseEstimates:
        """Estimate the people in the (N, 4) `boxes` of a BGR image, in its pixels.

        `tilts` (N,) is each person's clockwise rotation from upright in radians, which the crop undoes.
        """
        tilts = np.zeros(len(boxes)) if tilts is None else tilts
        inputs = []
        image_from_crops = np.empty((len(boxes), 2, 3))
        for index, (box, tilt) in enumerate(zip(boxes, tilts, strict=True)):
            upright_size = _estimate_upright_size(np.maximum(box_ops.get_sizes(box), 1), tilt)
            scale = self.crop_scale * (upright_size / self.input_size).max()
            crop, image_from_crops[index] = crop_rotated(
                image, box_ops.get_centers(box), scale, tilt, self.input_size, self.padding_value
            )
            inputs.append(self._preprocess_crop(crop, upright_size / scale))
        estimates = self._infer_in_batches(inputs)

        points = np.concatenate([estimates.keypoints[..., :2], estimates.boxes.reshape(-1, 2, 2)], axis=1)
        points = points @ image_from_crops[..., :2].swapaxes(1, 2) + image_from_crops[:, None, :, 2]
        estimates.keypoints[..., :2] = points[:, :JOINT_COUNT]
        estimates.boxes[:] = np.sort(points[:, JOINT_COUNT:], axis=1).reshape(-1, 4)
        estimates.boxes[np.abs(np.sin(2 * tilts)) > _MAX_AXIS_MISALIGNMENT] = np.nan
        return estimates

    def warm_up(self) -> None:
        """Compile the network for every batch size."""
        self(np.zeros((32, 16, 3), np.uint8), np.tile([0.0, 0.0, 16.0, 32.0], (sum(self._batch_sizes), 1)))

    def _infer_in_batches(self, inputs: list[Array]) -> PoseEstimates:
        estimates = PoseEstimates(np.zeros((0, JOINT_COUNT, 3)), np.zeros((0, 4)), np.zeros(0))
        while remaining_inputs := inputs[len(estimates) :]:
            batch_size = max(size for size in self._batch_sizes if size <= len(remaining_inputs))
            estimates = estimates.concatenate(self._infer_poses(np.concatenate(remaining_inputs[:batch_size])))
        return estimates


def _estimate_upright_size(box_size: Array, tilt: float) -> Array:
    """Return the width and height of the person in an axis-aligned box, after `tilt` radians are undone."""
    if not tilt:
        return box_size
    cosine = abs(np.cos(tilt))
    sine = abs(np.sin(tilt))
    height = min(box_size @ (sine, cosine), _MAX_UPRIGHT_HEIGHT_RATIO * box_size.max())
    width = min(box_size @ (cosine, sine), _MAX_UPRIGHT_ASPECT_RATIO * height)
    return np.array([width, height])
