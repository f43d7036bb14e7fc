"""The bones (eq. 6): their definition, the rest pose, and measuring, estimating and imposing their lengths."""

from typing import NamedTuple

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.body.skeleton import ADULT, LIMBS, TORSO
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors
from hierpose_ros.utils.jit import compile_kernel

BONES = np.array([*zip(TORSO, np.roll(TORSO, -1), strict=True), TORSO[::2], TORSO[1::2], *LIMBS[:, :2], *LIMBS[:, 1:]])
"""(14, 2) joint indices: the torso's four sides and two diagonals, then four upper and four lower limb bones.

A limb bone's distal joint is second.
"""
SHOULDER_BONE = 0
HIP_BONE = 2
TORSO_SIDE_BONES = [1, 3]
UPPER_BONES = slice(6, 10)
LOWER_BONES = slice(10, 14)
MIRRORED_BONES = np.array([0, 3, 2, 1, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12])
"""`lengths[MIRRORED_BONES]` swaps left and right."""
BONE_SIGMA_FACTORS = np.array([1.5, 2, 1, 2, 3, 3] + [1] * 8)
"""Each bone's relative length sigma as a multiple of a limb bone's. The torso's are larger: the spine is not rigid."""


def _build_rest_pose() -> Array:
    """Build a standing adult (17, 3) from the mid-hip, in statures: x forward, y left, z up. The torso is eq. 12."""
    sides = np.array([[1, 1, 1], [1, -1, 1]])
    shoulders, elbows, wrists = LIMBS[:2].T
    hips, knees, ankles = LIMBS[2:].T
    pose = np.zeros((skeleton.JOINT_COUNT, 3))
    pose[skeleton.FACE] = skeleton.FACE_SHAPE + np.array([0.02, 0, ADULT.spine + ADULT.neck])
    pose[shoulders] = sides * (0, ADULT.shoulders / 2, ADULT.spine)
    pose[hips] = sides * (0, ADULT.hips / 2, 0)
    # At rest the shoulders are slightly abducted, and the elbows and knees are slightly flexed.
    pose[elbows] = pose[shoulders] + sides * normalize_vectors(np.array([0, 0.2, -1])) * ADULT.upper_arm
    pose[wrists] = pose[elbows] + sides * normalize_vectors(np.array([0.7, 0, -1])) * ADULT.forearm
    pose[knees] = pose[hips] + sides * normalize_vectors(np.array([0.1, 0, -1])) * ADULT.thigh
    pose[ankles] = pose[knees] + sides * normalize_vectors(np.array([-0.15, 0, -1])) * ADULT.shank
    return pose


def compute_bone_lengths(joints: Array) -> Array:
    """Return the bone lengths (..., 14) of `joints` (..., 17, 3)."""
    return compute_norm(joints[..., BONES[:, 1], :] - joints[..., BONES[:, 0], :])


REST_POSE = _build_rest_pose()
REST_LENGTHS = compute_bone_lengths(REST_POSE)


class BoneLengthModel(NamedTuple):
    """The parameters of `update_bone_length`. Weights are in seconds of observation."""

    prior_weight_s: float
    """The weight of the initial estimate."""
    max_weight_s: float
    """The cap on the accumulated weight. At the cap, the running mean becomes an exponential moving average."""
    max_deviation: float
    """Measurements are clipped to this relative deviation from the rest length at the person's stature."""


@compile_kernel
def update_bone_length(
    lengths: Array,
    weights_s: Array,
    bone: int,
    measured_length: float,
    stature: float,
    interval_s: float,
    model: BoneLengthModel,
) -> None:
    """Add one measurement of `bone` to a person's running mean `lengths` (14,) and their `weights_s` (14,), in place.

    Bodies are assumed to be symmetric, so the measurement's weight `interval_s` is split between the bone and its
    mirror image. `lengths`, `measured_length` and `stature` share one unit.
    """
    rest_length = stature * REST_LENGTHS[bone]
    min_length = (1 - model.max_deviation) * rest_length
    max_length = (1 + model.max_deviation) * rest_length
    for index in (bone, MIRRORED_BONES[bone]):
        weights_s[index] = min(weights_s[index] + interval_s / 2, model.max_weight_s)
        residual = min(max(measured_length, min_length), max_length) - lengths[index]
        lengths[index] += residual * interval_s / 2 / (weights_s[index] + model.prior_weight_s)


def impose_bone_lengths(joints: Array, lengths: Array) -> Array:
    """Return `joints` (N, 17, 3), given from the mid-hip, with their bones rescaled to `lengths` (N, 14).

    Limb bones, shoulders and hips get their exact lengths. The torso's sides set the length of the spine, and its
    diagonals are ignored.
    """
    hip_axis = normalize_vectors(joints[:, skeleton.LEFT_HIP] - joints[:, skeleton.RIGHT_HIP])
    shoulder_axis = normalize_vectors(joints[:, skeleton.LEFT_SHOULDER] - joints[:, skeleton.RIGHT_SHOULDER])
    spine_axis = normalize_vectors(skeleton.compute_mid_shoulder(joints) - skeleton.compute_mid_hip(joints))
    half_hips = hip_axis * lengths[:, [HIP_BONE]] / 2
    half_shoulders = shoulder_axis * lengths[:, [SHOULDER_BONE]] / 2
    # The torso is a trapezoid: side^2 = spine^2 + taper^2.
    side_squared = np.square(lengths[:, TORSO_SIDE_BONES]).mean(1)
    taper_squared = np.square((lengths[:, SHOULDER_BONE] - lengths[:, HIP_BONE]) / 2)
    chest = spine_axis * np.sqrt(np.maximum(side_squared - taper_squared, 0))[:, None]

    result = joints.copy()
    result[:, LIMBS[:, 0]] = np.stack([chest + half_shoulders, chest - half_shoulders, half_hips, -half_hips], axis=1)
    result[:, skeleton.FACE] += (chest - skeleton.compute_mid_shoulder(joints))[:, None]
    for level, bones in enumerate((UPPER_BONES, LOWER_BONES)):
        parents = result[:, LIMBS[:, level]]
        children = LIMBS[:, level + 1]
        # Each bone points at its child's original position, so that a correction does not propagate down the limb.
        result[:, children] = parents + normalize_vectors(joints[:, children] - parents) * lengths[:, bones, None]
    return result
