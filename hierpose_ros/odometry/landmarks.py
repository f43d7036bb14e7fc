"""Landmarks in the image: corner detection, and tracking from frame to frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.odometry.patches import PATCH_RADIUS_PX, align_patches
from hierpose_ros.odometry.rectification import RectifiedImage
from hierpose_ros.utils.arrays import Array, Table

MIN_LANDMARK_COUNT = 15
"""The fewest landmarks from which a pose is estimated."""
_MAX_LANDMARK_COUNT = 280
_GRID_CELL_COUNT = 420
_FAST_THRESHOLD = 8
_MIN_CORRELATION = 0.8
_FLOW_WINDOW_SIZE_PX = (8, 8)
_FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.1)
_MAX_UNCOMPENSATED_GAIN_CHANGE = 0.05


@dataclass
class Landmarks(Table):
    """N landmarks. See `BundleProblem` for their parameterization and `extract_templates` for their appearance."""

    pixels: Array
    """(N, 2): in the current frame."""
    anchor_points: Array
    """(N, 2): normalized image coordinates in the frame from which parallax is measured."""
    warps: Array
    """(N, 2, 2): from the template to the current frame."""
    templates: Array
    inverse_hessians: Array
    host_keyframe_indices: Array
    observations: Array
    """(N, keyframe count + 1, 2): the last is in the current frame."""
    inverse_depths: Array
    prior_means: Array
    prior_information: Array


def detect_corners(image: RectifiedImage, existing_pixels: Array) -> Array:
    """Return the strongest FAST corner (N, 2) of each grid cell that has none of the `existing_pixels`."""
    # Half resolution suffices, because a patch only needs to contain its corner.
    corners = cv2.FastFeatureDetector.create(_FAST_THRESHOLD).detect(image.coarse)
    pixels = 2 * np.array(cv2.KeyPoint.convert(corners), float).reshape(-1, 2)
    pixels = pixels[np.argsort([-corner.response for corner in corners], kind="stable").astype(int)]
    pixels = np.concatenate([existing_pixels, pixels[compute_trackable_mask(image, pixels)]])
    cells = (pixels / np.sqrt(image.blurred.size / _GRID_CELL_COUNT)).astype(int)
    _, first_in_cell = np.unique(cells @ (1, image.blurred.shape[1]), return_index=True)
    indices = np.sort(first_in_cell[first_in_cell >= len(existing_pixels)])
    return pixels[indices[: max(_MAX_LANDMARK_COUNT - len(existing_pixels), 0)]]


def compute_trackable_mask(image: RectifiedImage, pixels: Array) -> Array:
    """Return a mask (N,) of the `pixels` that are outside all person boxes and whose patches fit in the image."""
    margin = PATCH_RADIUS_PX + 3
    height, width = image.blurred.shape
    x, y = pixels.T
    is_inside = (x >= margin) & (x < width - margin) & (y >= margin) & (y < height - margin)
    return is_inside & ~box_ops.contains_points(image.person_boxes, pixels)


def track_landmarks(
    landmarks: Landmarks, previous_image: RectifiedImage, image: RectifiedImage, predicted_flow: Array
) -> Array:
    """Update the landmarks' pixels and warps in place. Return a mask (N,) of those that were found in `image`.

    Optical flow at half resolution starts from `predicted_flow` (N, 2). Alignment with the templates then refines the
    result at full resolution, and cancels its drift.
    """
    # Optical flow assumes brightness constancy, so compensate a change of exposure first.
    previous_coarse = previous_image.coarse
    gain = (cv2.mean(image.coarse)[0] + 1) / (cv2.mean(previous_coarse)[0] + 1)
    if abs(gain - 1) > _MAX_UNCOMPENSATED_GAIN_CHANGE:
        previous_coarse = cv2.convertScaleAbs(previous_coarse, alpha=gain)
    coarse_pixels, flow_status, _ = cv2.calcOpticalFlowPyrLK(
        previous_coarse,
        image.coarse,
        (landmarks.pixels / 2).astype(np.float32),
        ((landmarks.pixels + predicted_flow) / 2).astype(np.float32),
        winSize=_FLOW_WINDOW_SIZE_PX,
        maxLevel=2 if predicted_flow.any() else 3,
        criteria=_FLOW_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    landmarks.pixels = 2 * coarse_pixels.astype(float)
    correlations = align_patches(
        image.blurred, landmarks.templates, landmarks.inverse_hessians, landmarks.pixels, landmarks.warps
    )
    is_unoccluded = ~box_ops.contains_points(image.person_boxes, landmarks.pixels)
    return (flow_status.ravel() > 0) & (correlations > _MIN_CORRELATION) & is_unoccluded
