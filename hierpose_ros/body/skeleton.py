"""The 17 COCO joints, which include the monocular paper's 13, and adult body proportions."""

from dataclasses import dataclass

import numpy as np

from hierpose_ros.geometry.transforms import make_level_axes
from hierpose_ros.utils.arrays import Array, normalize_vectors

JOINT_NAMES = (
    "nose", "left_eye", "right_eye", "left_ear", "right_ear",
    "left_shoulder", "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist",
    "left_hip", "right_hip", "left_knee", "right_knee", "left_ankle", "right_ankle",
)  # fmt: skip
JOINT_COUNT = len(JOINT_NAMES)
NOSE, LEFT_EYE, RIGHT_EYE, LEFT_EAR, RIGHT_EAR = range(5)
LEFT_SHOULDER, RIGHT_SHOULDER, LEFT_ELBOW, RIGHT_ELBOW, LEFT_WRIST, RIGHT_WRIST = range(5, 11)
LEFT_HIP, RIGHT_HIP, LEFT_KNEE, RIGHT_KNEE, LEFT_ANKLE, RIGHT_ANKLE = range(11, 17)

FACE = slice(NOSE, LEFT_SHOULDER)
LIMB_JOINTS = slice(LEFT_SHOULDER, JOINT_COUNT)
TORSO = np.array([LEFT_SHOULDER, RIGHT_SHOULDER, RIGHT_HIP, LEFT_HIP])
"""The torso's corners, in cyclic order."""
LIMBS = np.array(
    [
        [LEFT_SHOULDER, LEFT_ELBOW, LEFT_WRIST],
        [RIGHT_SHOULDER, RIGHT_ELBOW, RIGHT_WRIST],
        [LEFT_HIP, LEFT_KNEE, LEFT_ANKLE],
        [RIGHT_HIP, RIGHT_KNEE, RIGHT_ANKLE],
    ]
)
"""Each limb's joints, from proximal to distal. Arms precede legs, and left precedes right."""
SHOULDERS = np.array([LEFT_SHOULDER, RIGHT_SHOULDER])
ANKLES = np.array([LEFT_ANKLE, RIGHT_ANKLE])
MIRRORED_JOINTS = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15])
"""`joints[MIRRORED_JOINTS]` swaps left and right."""


@dataclass(frozen=True)
class Proportions:
    """Distances between joints as fractions of stature: the l of eq. 7.

    Joints follow the convention of networks trained on COCO, whose hips are below the anatomical joint centers.
    """

    shoulders: float = 0.192
    hips: float = 0.115
    spine: float = 0.304
    neck: float = 0.117
    """From the mid-shoulder to the midpoint of the ears."""
    upper_arm: float = 0.165
    forearm: float = 0.136
    thigh: float = 0.235
    shank: float = 0.226
    ankle_height: float = 0.044
    head: float = 0.074
    """From the midpoint of the ears to the top of the head."""


ADULT = Proportions()
MEAN_STATURE_M = 1.72
"""The mean over adults of both sexes, in shoes."""
MIN_STATURE_M = 0.6
MAX_STATURE_M = 2.5
"""A detection outside this range is a false positive, such as a doll, a picture or a statue."""
LOG_STATURE_SIGMA = 0.06
"""The standard deviation of the logarithm of adult stature."""

KEYPOINT_SIGMA = np.array([0.01] * 5 + [0.012] * 6 + [0.02] * 2 + [0.012] * 4)
"""(17,): the measurement noise of a keypoint with score 1, in statures. Hips are the least well defined."""
JOINT_PROCESS_NOISE = np.array([0.35] * 5 + [0.3] * 2 + [0.6] * 2 + [1.0] * 2 + [0.15] * 2 + [0.9] * 2 + [1.4] * 2)
"""(17,): the sigma of the change over one second in a joint's velocity relative to the mid-hip, in statures/s."""
JOINT_VELOCITY_TIME_CONSTANT_S = 0.15
"""The decay time of that velocity. It is short because limbs oscillate."""

FACE_SHAPE = np.array(
    [[0.060, 0.0, -0.010], [0.047, 0.019, 0.010], [0.047, -0.019, 0.010], [0.0, 0.044, 0.0], [0.0, -0.044, 0.0]]
)
"""(5, 3): the face keypoints from the midpoint of the ears, in statures: x forward, y left, z up."""

SKELETON_EDGES = np.array(
    [
        *zip(TORSO, np.roll(TORSO, -1), strict=True),
        *LIMBS[:, :2],
        *LIMBS[:, 1:],
        (NOSE, LEFT_EYE), (NOSE, RIGHT_EYE), (LEFT_EYE, LEFT_EAR), (RIGHT_EYE, RIGHT_EAR),
        (LEFT_EAR, LEFT_SHOULDER), (RIGHT_EAR, RIGHT_SHOULDER),
    ]
)  # fmt: skip
"""The pairs of joints that visualizations connect."""

_BOX_PADDING = np.array([-0.055, -0.08, 0.055, 0.06])  # Added to x1, y1, x2, y2, as fractions of the longer side.


def compute_mid_hip(joints: Array) -> Array:
    """Return the midpoint (..., D) of the hips of `joints` (..., 17, D)."""
    return (joints[..., LEFT_HIP, :] + joints[..., RIGHT_HIP, :]) / 2


def compute_mid_shoulder(joints: Array) -> Array:
    """Return the midpoint (..., D) of the shoulders of `joints` (..., 17, D)."""
    return (joints[..., LEFT_SHOULDER, :] + joints[..., RIGHT_SHOULDER, :]) / 2


def compute_left_axis(joints: Array) -> Array:
    """Return the unit vector (..., 3) from the torso's right side to its left side."""
    return normalize_vectors(joints[..., LIMBS[::2, 0], :].sum(-2) - joints[..., LIMBS[1::2, 0], :].sum(-2))


def compute_heading(joints: Array, up: Array) -> Array:
    """Return the yaw (...) of the torso's forward axis in radians, counterclockwise about `up` from the x axis."""
    x_axis, y_axis, _ = make_level_axes(up, np.array([1.0, 0.0, 0.0]))
    left_axis = compute_left_axis(joints)
    return np.arctan2(-left_axis @ x_axis, left_axis @ y_axis)


def pad_keypoint_boxes(boxes: Array) -> Array:
    """Pad the bounding boxes (N, 4) of keypoints so that they enclose the whole body."""
    return boxes + (boxes[:, 2:] - boxes[:, :2]).max(-1, keepdims=True) * _BOX_PADDING
