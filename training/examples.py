"""The prior's training examples: random people, cameras and keypoint sources. Lengths are in statures."""

from dataclasses import dataclass

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.body.skeleton import FACE, JOINT_COUNT, LIMBS
from hierpose_ros.lifting.virtual_camera import MAX_INTERVAL_S, UNKNOWN_UP_SIGMA_RAD, VirtualCamera, build_features
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors
from training.detections import simulate_generic_network, simulate_own_network
from training.motion import UP, MotionLibrary, build_joints, sample_augmented_postures

# The fraction of sequences, and their keypoints that are outside the image.
_TRUNCATIONS = (
    (0.05, LIMBS[2:, 1:].ravel()),  # Knees and ankles.
    (0.03, LIMBS[2:].ravel()),  # Hips too.
    (0.03, np.arange(skeleton.LEFT_HIP)),  # Everything above the hips.
    (0.08, np.arange(FACE.stop)),  # The face, which some sources do not have.
)

# Seen in profile, upright people in COCO train2017 have their hips and knees behind CMU's, and their elbows in front.
_HIP_FORWARD_SHIFT = -0.015
_KNEE_FORWARD_SHIFT = -0.018
_ELBOW_FORWARD_SHIFT = 0.008
_FORWARD_SHIFT_SIGMA = 0.008


@dataclass(frozen=True)
class Examples:
    """Sequences (N, T) of network inputs and target outputs, as hierpose_ros.lifting.prior defines them."""

    features: Array
    offsets: Array
    root_keypoint: Array
    log_size: Array
    foot_height: Array
    elevation: Array


def simulate_examples(library: MotionLibrary, rng: np.random.Generator, count: int, frame_count: int) -> Examples:
    """Simulate `count` sequences, each with a random motion, body, camera, frame rate and keypoint network."""
    intervals_s = _sample_intervals(rng, count, frame_count)
    times = np.cumsum(intervals_s, axis=1)
    intervals_s[:, 0] = MAX_INTERVAL_S
    postures, foot_heights = sample_augmented_postures(library, rng, times)
    joints = _vary_joint_convention(build_joints(postures, rng), rng)
    roots = _sample_root_positions(rng, times)
    rays, scores = _simulate_keypoints(joints, roots, rng)
    up, up_sigmas = _sample_up_estimates(rng, count)

    camera = VirtualCamera.from_rays(rays, scores, up)
    roots_in_camera = np.einsum("ntij,ntj->nti", camera.axes, roots)
    root_keypoints = roots_in_camera[..., :2] / np.maximum(roots_in_camera[..., 2:], 0.1)
    return Examples(
        features=build_features(camera, intervals_s, up_sigmas),
        offsets=joints @ camera.axes.swapaxes(-1, -2),
        root_keypoint=root_keypoints / camera.keypoint_scale[..., None],
        log_size=np.log(4 * camera.keypoint_scale * compute_norm(roots)),
        foot_height=foot_heights + skeleton.ADULT.ankle_height,
        elevation=np.arcsin(camera.axes[:, :, 2, 2]),
    )


def _sample_intervals(rng: np.random.Generator, count: int, frame_count: int) -> Array:
    """Sample frame intervals (N, T) in seconds: 7 to 65 Hz, or 2 to 7 Hz as for a far person, with dropped frames."""
    rate_ranges_hz = np.where(rng.random((count, 1)) < 0.8, (7, 65), (2, 7))
    intervals_s = np.exp(-rng.uniform(*np.log(rate_ranges_hz).T))[:, None]
    shape = count, frame_count
    return intervals_s * np.where(rng.random(shape) < 0.03, rng.integers(2, 6, shape), 1)


def _vary_joint_convention(joints: Array, rng: np.random.Generator) -> Array:
    """Move each sequence's joints, since sources define them differently, and recenter on the mid-hip.

    The targets move with the keypoints, so that the prior keeps the convention of its input. Most sequences are near
    COCO's convention; the others have hips as high as the pelvic markers of motion capture.
    """
    shape = (len(joints), 1, 1)
    spine = normalize_vectors(skeleton.compute_mid_shoulder(joints) - skeleton.compute_mid_hip(joints))
    left_axis = skeleton.compute_left_axis(joints)
    is_coco = rng.random(shape) < 0.65
    hip_rise = np.where(is_coco, rng.normal(0, 0.012, shape), rng.uniform(-0.01, 0.06, shape))
    hip_log_width = np.where(is_coco, rng.normal(0, 0.1, shape), rng.uniform(-0.3, 0.45, shape))
    changes = (
        (LIMBS[2:, 0], hip_rise, hip_log_width, _HIP_FORWARD_SHIFT),
        (LIMBS[:2, 0], rng.normal(0, 0.01, shape), rng.normal(0, 0.06, shape), 0),
    )
    joints = joints.copy()
    for limbs, mean_shift in ((LIMBS[:2], _ELBOW_FORWARD_SHIFT), (LIMBS[2:], _KNEE_FORWARD_SHIFT)):
        bone_axes = normalize_vectors(joints[:, :, limbs[:, 1]] - joints[:, :, limbs[:, 0]])
        shifts = rng.normal(mean_shift, _FORWARD_SHIFT_SIGMA, (*shape, 1))
        joints[:, :, limbs[:, 1]] += shifts * np.cross(bone_axes, left_axis[:, :, None])
    for (left, right), rise, log_width, mean_shift in changes:
        shift = rise * spine + rng.normal(mean_shift, _FORWARD_SHIFT_SIGMA, shape) * np.cross(left_axis, spine)
        widening = (joints[:, :, left] - joints[:, :, right]) * np.expm1(log_width) / 2
        joints[:, :, left] += shift + widening
        joints[:, :, right] += shift - widening
    return joints - skeleton.compute_mid_hip(joints)[:, :, None]


def _simulate_keypoints(joints: Array, roots: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return rays (N, T, 17, 3) and scores (N, T, 17), from our own network or another, of whole or partial bodies."""
    rays = np.empty_like(joints)
    scores = np.empty(joints.shape[:-1])
    is_own = rng.random(len(joints)) < 0.45
    for rows, simulate_network in ((is_own, simulate_own_network), (~is_own, simulate_generic_network)):
        rays[rows], scores[rows] = simulate_network(joints[rows], roots[rows], rng)

    is_inside = np.ones((len(joints), 1, JOINT_COUNT), bool)
    for fraction, outside_joints in _TRUNCATIONS:
        is_inside[..., outside_joints] &= rng.random((len(joints), 1, 1)) > fraction
    is_locatable = np.count_nonzero((scores * is_inside)[..., skeleton.LIMB_JOINTS], axis=-1, keepdims=True) >= 3
    return rays, np.where(is_locatable, scores * is_inside, scores)


def _sample_up_estimates(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Sample estimated up vectors (N, 1, 3) and their reported sigmas (N, 1) in radians, which are approximate."""
    shape = (count, 1)
    sigmas = np.where(rng.random(shape) < 0.35, 0.005, np.exp(rng.uniform(np.log(0.015), np.log(0.4), shape)))
    is_unknown = rng.random(shape) < 0.15  # The caller then passes the body's axis, which gives only the roll.
    true_sigmas = np.where(is_unknown, 0.12, sigmas * np.exp(rng.normal(0, 0.4, shape)))
    up = normalize_vectors(UP + true_sigmas[..., None] * rng.standard_normal((*shape, 3)))
    return up, np.where(is_unknown, UNKNOWN_UP_SIGMA_RAD, sigmas)


def _sample_root_positions(rng: np.random.Generator, times: Array) -> Array:
    """Sample the mid-hip (N, T, 3) relative to a slowly moving camera, mounted on a vehicle, a wall or a ceiling."""
    count = len(times)
    distance = np.exp(rng.uniform(np.log(0.5), np.log(20), (count, 1)))
    vehicle_depression = np.arctan2(rng.uniform(-0.45, 0.9, (count, 1)), distance) + rng.normal(0, 0.03, (count, 1))
    wall_depression = np.minimum(np.abs(rng.normal(0.25, 0.35, (count, 1))), 1.45)
    depression = np.where(rng.random((count, 1)) < 0.55, vehicle_depression, wall_depression)
    azimuth = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, 0.2, (count, 1)) * times
    distance = distance * np.exp(np.clip(rng.normal(0, 0.1, (count, 1)) * times, -0.2, 0.5))
    horizontal = np.cos(depression)
    vertical = np.broadcast_to(-np.sin(depression), times.shape)
    return distance[..., None] * np.stack([horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), vertical], -1)
