"""Simulated output of 2D keypoint networks, including their failure modes.

Lengths are in statures. On real video OpenPose has a jitter of about 0.003, and its views of one joint disagree by
about 0.01: more at hips and knees, and twice that at low scores. The simulated ranges extend higher, to cover small
people and small networks. The errors of the package's own network were measured against the labels of COCO val2017.
"""

from itertools import pairwise

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from hierpose_ros.body import skeleton
from hierpose_ros.body.skeleton import FACE, JOINT_COUNT, LIMB_JOINTS, MIRRORED_JOINTS
from hierpose_ros.records import MAX_HIDDEN_SCORE, MIN_VISIBLE_SCORE
from hierpose_ros.utils.arrays import Array, compute_norm, dot, normalize_vectors
from training.motion import UP

_BIAS_SIGMAS = np.array([0.004] * 5 + [0.007] * 4 + [0.008] * 2 + [0.010] * 2 + [0.009] * 2 + [0.007] * 2)
_JITTER_SIGMAS = np.array([0.002] * 5 + [0.003] * 2 + [0.004] * 2 + [0.005] * 2 + [0.003] * 2 + [0.004] * 4)
_JOINT_INDICES = np.arange(JOINT_COUNT)

# The package's own network: the median of its predicted precision, which it caps at 1, and its error at precision 1.
_MEDIAN_PRECISIONS = np.array([1.2] * 5 + [1.3] * 2 + [0.75] * 2 + [0.65] * 2 + [1.3] * 2 + [0.75] * 2 + [0.65] * 2)
_FULL_PRECISION_SIGMAS = np.array([0.008] * 5 + [0.011] * 6 + [0.014] * 2 + [0.011] * 4)
_LIMB_ERROR_CORRELATION = 0.45  # Between adjacent joints of a limb.


def simulate_detections(joints: Array, roots: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the output of `simulate_generic_network` for a network whose hips and shoulders differ from `joints`."""
    return simulate_generic_network(_add_annotation_bias(joints, rng), roots, rng)


def simulate_generic_network(joints: Array, roots: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the keypoint rays (N, T, 17, 3) and scores (N, T, 17) of a network such as OpenPose or BlazePose.

    `joints` (N, T, 17, 3) are relative to the mid-hip, which is at `roots` (N, T, 3) relative to the camera.
    """
    points = roots[:, :, None] + joints
    count, frame_count = roots.shape[:2]
    shape = (count, frame_count, JOINT_COUNT)
    self_occlusion = _compute_self_occlusion(points, roots)
    is_occluded = _sample_external_occlusion(points, roots, rng)
    difficulty = 0.35 * self_occlusion * rng.random((count, 1, 1)) * 2
    difficulty = np.clip(difficulty + 0.12 * np.abs(_sample_correlated_noise(rng, shape, 0.8)), 0, 1)
    difficulty = np.where(is_occluded, rng.uniform(0.6, 1.0, (count, 1, JOINT_COUNT)), difficulty)

    bias_factors = np.exp(rng.uniform(np.log(0.4), np.log(2.0), (count, 1, 1)))
    jitter_factors = np.exp(rng.uniform(np.log(0.5), np.log(3.5), (count, 1, 1)))
    bias_sigmas = bias_factors * _BIAS_SIGMAS * (1 + 1.5 * difficulty) + 0.025 * is_occluded
    jitter_sigmas = jitter_factors * _JITTER_SIGMAS * (1 + 2 * difficulty)
    points = points + bias_sigmas[..., None] * _sample_correlated_noise(rng, (*shape, 3), 0.93)
    points += jitter_sigmas[..., None] * rng.standard_normal((*shape, 3), dtype=np.float32)
    is_outlier = _sample_bursts(rng, shape, 0.004 + 0.03 * difficulty, 0.5)
    points += is_outlier[..., None] * rng.normal(0, 0.08, (count, 1, JOINT_COUNT, 3))

    # Heatmap networks score at most about 0.8 and omit occluded joints. Regression networks score 1 and infer them.
    max_scores = rng.uniform(0.75, 1.05, (count, 1, 1))
    sensitivities = rng.uniform(0.4, 1.1, (count, 1, 1))
    scores = max_scores - sensitivities * difficulty - 0.3 * is_outlier * rng.random(shape) + rng.normal(0, 0.03, shape)
    is_regressor = rng.random((count, 1, 1)) < 0.5
    is_missing = is_occluded & (~is_regressor | (rng.random((count, 1, 1)) < 0.5))
    is_missing |= ~is_regressor & _sample_bursts(rng, shape, 0.003 + 0.35 * self_occlusion * difficulty, 0.7)
    is_missing[..., FACE] |= ~is_regressor & (self_occlusion[..., FACE] > 0.5)
    is_missing[..., FACE] |= rng.random((count, 1, 1)) < 0.05
    is_missing &= (~is_missing[..., LIMB_JOINTS]).sum(-1, keepdims=True) >= 3
    scores = np.where(is_missing, 0.0, np.clip(scores, 0.1, 1.0))
    return _swap_sides(points, scores, rng)


def simulate_own_network(joints: Array, roots: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Like `simulate_generic_network`, for a network whose scores are inversely proportional to its errors."""
    points = roots[:, :, None] + joints
    count, frame_count = roots.shape[:2]
    shape = (count, frame_count, JOINT_COUNT)
    self_occlusion = _compute_self_occlusion(points, roots)
    is_occluded = _sample_external_occlusion(points, roots, rng)
    log_precisions = rng.normal(0.1, 0.35, (count, 1, 1)) + 0.35 * _sample_correlated_noise(rng, shape, 0.85)
    precisions = np.minimum(_MEDIAN_PRECISIONS * np.exp(log_precisions - 0.7 * self_occlusion - 1.2 * is_occluded), 1)

    # Errors depend on the appearance, so most of each persists over many frames.
    white_fractions = rng.uniform(0.2, 0.6, (count, 1, 1, 1))
    errors = np.sqrt(1 - white_fractions**2) * _sample_correlated_noise(rng, (*shape, 3), 0.95)
    errors += white_fractions * rng.standard_normal((*shape, 3), dtype=np.float32)
    for parents, children in pairwise(skeleton.LIMBS.T):
        errors[:, :, children] *= np.sqrt(1 - _LIMB_ERROR_CORRELATION**2)
        errors[:, :, children] += _LIMB_ERROR_CORRELATION * errors[:, :, parents]
    log_factors = rng.uniform(np.log(0.55), np.log(1.4), (count, 1, 1)) + 0.4 * _sample_correlated_noise(
        rng, shape, 0.8
    )
    points = points + (np.exp(log_factors) * _FULL_PRECISION_SIGMAS / precisions)[..., None] * errors

    is_hidden = is_occluded | (self_occlusion > rng.uniform(0.6, 1.6, (count, 1, JOINT_COUNT)))
    scores = np.where(is_hidden, np.minimum(precisions, MAX_HIDDEN_SCORE), np.maximum(precisions, MIN_VISIBLE_SCORE))
    is_missing = is_occluded & (rng.random((count, 1, 1)) < 0.5)
    is_missing[..., FACE] |= (self_occlusion[..., FACE] > 0.5) & (rng.random((count, 1, 1)) < 0.7)
    is_missing &= (~is_missing[..., LIMB_JOINTS]).sum(-1, keepdims=True) >= 3
    return _swap_sides(points, scores * ~is_missing, rng)


def _swap_sides(points: Array, scores: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the rays to `points` and their `scores`, with left and right swapped in random frames."""
    joint_order = _sample_left_right_swaps(rng, *scores.shape[:2])
    rays = normalize_vectors(np.take_along_axis(points, joint_order[..., None], 2))
    return rays, np.take_along_axis(scores, joint_order, 2)


def _add_annotation_bias(joints: Array, rng: np.random.Generator) -> Array:
    """Shift and widen the hips and shoulders of each sequence, since networks differ in how they define them."""
    count = len(joints)
    biased = joints.copy()
    spine = normalize_vectors(skeleton.compute_mid_shoulder(joints) - skeleton.compute_mid_hip(joints))
    for left, shift_sigma, width_sigma in ((skeleton.LEFT_HIP, 0.014, 0.12), (skeleton.LEFT_SHOULDER, 0.008, 0.06)):
        right = MIRRORED_JOINTS[left]
        shift = spine * rng.normal(0, shift_sigma, (count, 1, 1))
        widening = (joints[:, :, left] - joints[:, :, right]) * rng.normal(0, width_sigma / 2, (count, 1, 1))
        biased[:, :, left] += shift + widening
        biased[:, :, right] += shift - widening
    return biased


def _compute_self_occlusion(points: Array, roots: Array) -> Array:
    """Approximate, from 0 to 1, how much the torso or the head occludes each joint (N, T, 17)."""
    line_of_sight = normalize_vectors(roots)[:, :, None]
    centers = np.repeat(((roots + skeleton.compute_mid_shoulder(points)) / 2)[:, :, None], JOINT_COUNT, axis=2)
    centers[:, :, FACE] = (points[:, :, [skeleton.LEFT_EAR]] + points[:, :, [skeleton.RIGHT_EAR]]) / 2
    depths = dot(points - centers, line_of_sight)
    lateral_distances = compute_norm((points - centers - depths[..., None] * line_of_sight) * (1, 1, 0.45))
    occluder_radii = np.where(FACE.stop > _JOINT_INDICES, 0.035, 0.1)
    return np.clip(depths / occluder_radii, 0, 1) * (lateral_distances < 0.11)


def _sample_external_occlusion(points: Array, roots: Array, rng: np.random.Generator) -> Array:
    """Sample a mask (N, T, 17) of the joints beyond a random image line: an occluder's edge or the image border."""
    count, frame_count = roots.shape[:2]
    line_of_sight = normalize_vectors(roots)
    image_up = np.cross(normalize_vectors(np.cross(roots, UP)), line_of_sight)
    # The occluded side: the legs, the upper body (as from a low robot), or the left or right.
    angles = rng.choice([np.pi, 0, np.pi / 2, -np.pi / 2], count, p=[0.55, 0.15, 0.15, 0.15])
    angles = angles + rng.normal(0, 0.2, count)
    line_normals = Rotation.from_rotvec(line_of_sight[:, 0] * angles[:, None]).apply(image_up[:, 0])
    distances = dot(points - roots[:, :, None], line_normals[:, None, None])
    fractions = (distances - distances.min(-1, keepdims=True)) / np.ptp(distances, axis=-1, keepdims=True)
    shape = (count, frame_count, 1)
    thresholds = rng.uniform(0.25, 0.95, (count, 1, 1)) + 0.05 * _sample_correlated_noise(rng, shape, 0.95)
    is_close = compute_norm(roots[:, :1, None]) < 0.9
    is_active = (rng.random((count, 1, 1)) < 0.08 + 0.4 * is_close) | _sample_bursts(rng, shape, 0.01, 0.9)
    return is_active & (fractions > thresholds)


def _sample_left_right_swaps(rng: np.random.Generator, count: int, frame_count: int) -> Array:
    """Sample the true joint (N, T, 17) behind each keypoint. The legs, or more rarely the whole body, swap sides."""
    shape = (count, frame_count, 1)
    rates = rng.random((count, 1, 1)) ** 2
    is_leg_swapped = _sample_bursts(rng, shape, 0.08 * rates, 0.4) & (_JOINT_INDICES >= skeleton.LEFT_KNEE)
    is_body_swapped = _sample_bursts(rng, shape, 0.025 * rates, 0.4)
    return np.where(is_leg_swapped ^ is_body_swapped, MIRRORED_JOINTS, _JOINT_INDICES)


def _sample_correlated_noise(rng: np.random.Generator, shape: tuple[int, ...], correlation: float) -> Array:
    """Sample a first-order autoregressive process of unit variance along axis 1."""
    innovations = rng.standard_normal(shape, dtype=np.float32)
    innovations[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations, axis=1)


def _sample_bursts(
    rng: np.random.Generator, shape: tuple[int, ...], start_probability: Array | float, continue_probability: float
) -> Array:
    """Sample a two-state Markov chain along axis 1. The probabilities are per frame."""
    is_active = rng.random(shape) < start_probability
    continues = rng.random(shape) < continue_probability
    for frame in range(1, shape[1]):
        is_active[:, frame] |= is_active[:, frame - 1] & continues[:, frame]
    return is_active
