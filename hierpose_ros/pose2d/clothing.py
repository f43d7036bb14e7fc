"""Clothing descriptors for re-identification: color histograms, or the multi-view paper's encoder."""

from pathlib import Path

import cv2
import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.utils.arrays import Array, normalize_vectors

_HISTOGRAM_CROP_SIZE = (12, 24)
_STRIPE_COUNT = 3
_HUE_BIN_COUNT = 8
_BRIGHTNESS_BIN_COUNT = 6
_STRIPE_BIN_COUNT = _HUE_BIN_COUNT + _BRIGHTNESS_BIN_COUNT
DESCRIPTOR_SIZE = _STRIPE_COUNT * _STRIPE_BIN_COUNT
_FULL_CHROMA = 60
"""Of 255. Hue is noise in gray or dark cloth, so a pixel of less chroma votes partly for its brightness."""
_SPINE_IN_BOX = np.array([[0.5, 0.25], [0.5, 0.6]])


def locate_spines(keypoints: Array, scores: Array, boxes: Array) -> Array:
    """Return (N, 2, 2): each person's mid-shoulder and mid-hip, or points of the box if the torso is not found."""
    spines = np.stack([skeleton.compute_mid_shoulder(keypoints), skeleton.compute_mid_hip(keypoints)], axis=1)
    box_spines = boxes[:, None, :2] + _SPINE_IN_BOX * box_ops.get_sizes(boxes)[:, None]
    return np.where(scores[:, skeleton.TORSO].all(1)[:, None, None], spines, box_spines)


def compute_histograms(image: Array, spines: Array) -> Array:
    """Return a unit vector for each of `spines`. The inner product of two is their Bhattacharyya coefficient."""
    histograms = np.empty((len(spines), DESCRIPTOR_SIZE))
    pixels_per_stripe = np.prod(_HISTOGRAM_CROP_SIZE) // _STRIPE_COUNT
    stripe_offsets = np.repeat(np.arange(_STRIPE_COUNT), pixels_per_stripe) * _STRIPE_BIN_COUNT
    for histogram, spine in zip(histograms, spines, strict=True):
        crop = cv2.cvtColor(crop_torso(image, spine, _HISTOGRAM_CROP_SIZE), cv2.COLOR_BGR2HSV)
        hue, saturation, value = crop.reshape(-1, 3).T.astype(int)
        hue_weights = np.clip(saturation * value / (255 * _FULL_CHROMA), 0, 1)
        hue_bins = hue * _HUE_BIN_COUNT // 180
        brightness_bins = _HUE_BIN_COUNT + (np.sqrt(value / 256) * _BRIGHTNESS_BIN_COUNT).astype(int)
        histogram[:] = np.bincount(stripe_offsets + hue_bins, hue_weights, DESCRIPTOR_SIZE)
        histogram += np.bincount(stripe_offsets + brightness_bins, 1 - hue_weights, DESCRIPTOR_SIZE)
    return normalize_vectors(np.sqrt(histograms))


class ClothingEncoder:
    """The encoder of the multi-view paper's Table 1. training/train_clothing.py trains it."""

    WEIGHTS_PATH = Path(__file__).with_name("clothing.onnx")
    CROP_SIZE = (64, 96)
    FEATURE_COUNT = 768

    def __init__(self, runtime: Runtime) -> None:
        self._network = runtime.load_network(self.WEIGHTS_PATH)

    def __call__(self, image: Array, spines: Array) -> Array:
        """Return a unit vector for each of `spines`."""
        features = np.empty((len(spines), self.FEATURE_COUNT))
        for row, spine in zip(features, spines, strict=True):
            crop = cv2.dnn.blobFromImage(crop_torso(image, spine, self.CROP_SIZE), 1 / 255)
            row[:] = self._network(crop)["features"][0]
        # The constant component halves the distances, to the histogram's scale, so one set of thresholds serves both.
        return normalize_vectors(np.column_stack([normalize_vectors(features), np.ones(len(features))]))


def crop_torso(image: Array, spine: Array, size: tuple[int, int]) -> Array:
    """Sample a strip along `spine`, from the shoulders to the upper thighs. It holds cloth from any direction."""
    top, hip = spine
    down = 1.5 * (hip - top)
    across = 0.24 * np.array([down[1], -down[0]])
    image_from_crop = np.column_stack([across / size[0], down / size[1], top - across / 2])
    return cv2.warpAffine(image, image_from_crop, size, flags=cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE)
