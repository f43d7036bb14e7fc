"""Initial pose estimates that need no training data: the rest pose, scaled and rotated to fit the keypoints."""

import numpy as np

from hierpose_ros.body.bones import BONES, REST_POSE
from hierpose_ros.body.skeleton import ADULT, ANKLES, FACE, LEFT_EAR, LIMB_JOINTS, LIMBS, RIGHT_EAR
from hierpose_ros.lifting.prior import PosePrediction, make_initial_hidden_state
from hierpose_ros.lifting.virtual_camera import VirtualCamera
from hierpose_ros.utils.arrays import Array, compute_norm, dot, normalize_vectors, rotate_vectors

# Each joint's sigma about the rest pose, in statures, and its factors along the forward, left and up axes.
_JOINT_SIGMAS = np.array([0.035] * 5 + [0.03] * 2 + [0.05] * 2 + [0.08] * 2 + [0.02] * 2 + [0.035] * 2 + [0.045] * 2)
_AXIS_SIGMA_FACTORS = np.array([1.5, 1.0, 1.0])
_CANDIDATE_YAWS = np.radians(np.arange(0, 360, 7.5))
_LEFT_RIGHT_PAIRS = np.array([LIMBS[:2, 0], LIMBS[2:, 0], (LEFT_EAR, RIGHT_EAR)])  # Shoulders, hips and ears.
_VERTICAL_BONES = BONES[[1, 3, 8, 9, 12, 13]]  # The torso's sides and the legs.


def predict_pose_hypotheses(camera: VirtualCamera) -> PosePrediction:
    """Return 2N predictions: all N people at their estimated yaw, then all at the opposite yaw.

    A planar torso has the same image at either yaw about the line of sight: the two-fold ambiguity of PnP. The caller
    solves both, and resolves it by the face, the angle limits and the previous pose.
    """
    sine = np.sin(camera.elevation)
    cosine = np.cos(camera.elevation)
    up = np.column_stack([0 * sine, -cosine, sine])
    forward = np.column_stack([0 * sine, sine, cosine])
    level_axes = np.stack([forward, np.cross(up, forward), up], axis=1)
    yaw = _estimate_yaw(camera, level_axes)
    first, second = (_fit_rest_pose(camera, _rotate_about_up(level_axes, angle)) for angle in (yaw, -yaw))
    return first.concatenate(second)


def _rotate_about_up(level_axes: Array, yaw: Array) -> Array:
    """Return the body's forward, left and up axes as rows (..., 3, 3). At zero `yaw` it faces away from the camera."""
    sine = np.sin(yaw)[..., None]
    cosine = np.cos(yaw)[..., None]
    level_forward, level_left, up = np.moveaxis(level_axes, -2, 0)
    forward = cosine * level_forward + sine * level_left
    left = cosine * level_left - sine * level_forward
    return np.stack([forward, left, np.broadcast_to(up, forward.shape)], axis=-2)


def _estimate_yaw(camera: VirtualCamera, level_axes: Array) -> Array:
    """Return the yaws (N,), up to sign, that best explain the image widths of the shoulders, hips and ears."""
    left, right = _LEFT_RIGHT_PAIRS.T
    candidate_poses = REST_POSE @ _rotate_about_up(level_axes[:, None], _CANDIDATE_YAWS)
    scale = _estimate_scale(camera, REST_POSE @ level_axes)[:, None, None]
    expected_widths = scale * (candidate_poses[..., left, 0] - candidate_poses[..., right, 0])
    observed_widths = (camera.keypoints[:, left, 0] - camera.keypoints[:, right, 0])[:, None]
    weights = camera.scores[:, _LEFT_RIGHT_PAIRS].min(-1)[:, None]
    return _CANDIDATE_YAWS[(weights * (expected_widths - observed_widths) ** 2).sum(-1).argmin(1)]


def _estimate_scale(camera: VirtualCamera, pose: Array) -> Array:
    """Return the weak-perspective scale (N,) of `pose` (N, 17, 3), in normalized keypoint units per stature.

    It is the ratio of the vertical bones' image lengths or, if none is observed, of the keypoints' RMS radii.
    """
    parents, children = _VERTICAL_BONES.T
    weights = camera.scores[:, _VERTICAL_BONES].min(-1)
    observed_lengths = compute_norm(camera.keypoints[:, children] - camera.keypoints[:, parents])
    expected_lengths = np.maximum(compute_norm((pose[:, children] - pose[:, parents])[..., :2]), 0.05)
    squared_radii = np.square(_subtract_centroid(pose[..., :2], camera.scores)).sum(-1)
    rms_radius = np.sqrt(dot(camera.scores, squared_radii) / camera.scores.sum(1))
    observed = dot(weights, observed_lengths) + 1e-3
    expected = dot(weights, expected_lengths) + 1e-3 * np.maximum(rms_radius, 0.02)
    return observed / expected


def _compute_centroid(points: Array, weights: Array) -> Array:
    """Return the mean (N, D) of `points` (N, 17, D) under `weights` (N, 17)."""
    return np.einsum("nj,njk->nk", weights, points) / weights.sum(1)[:, None]


def _subtract_centroid(points: Array, weights: Array) -> Array:
    return points - _compute_centroid(points, weights)[:, None]


def _fit_rest_pose(camera: VirtualCamera, body_axes: Array) -> PosePrediction:
    """Fit the scale and root of the rest pose, whose axes in the virtual camera are the rows of `body_axes`."""
    person_count = len(body_axes)
    pose = REST_POSE @ body_axes
    scale = _estimate_scale(camera, pose)
    weights = camera.scores / _JOINT_SIGMAS**4
    weights[:, FACE] *= 0.2
    root_keypoint = _compute_centroid(camera.keypoints - scale[:, None, None] * pose[..., :2], weights)
    root_ray = np.column_stack([root_keypoint * camera.keypoint_scale[:, None], np.ones(person_count)])
    axes = body_axes @ camera.axes
    unit_covariance = axes.swapaxes(1, 2) * _AXIS_SIGMA_FACTORS**2 @ axes
    missing_fraction = 1 - (camera.scores[:, LIMB_JOINTS] > 0).mean(1)
    has_ankle = camera.scores[:, ANKLES].any(1)
    return PosePrediction(
        offsets=pose @ camera.axes,
        offset_covariances=_JOINT_SIGMAS[:, None, None] ** 2 * unit_covariance[:, None],
        bearing=rotate_vectors(camera.axes.swapaxes(1, 2), normalize_vectors(root_ray)),
        bearing_sigma=(0.01 + 0.05 * missing_fraction) * scale * camera.keypoint_scale,
        log_range=-np.log(scale * camera.keypoint_scale),
        log_range_sigma=0.06 + 0.2 * missing_fraction,
        foot_height=np.full(person_count, ADULT.ankle_height),
        foot_height_sigma=np.where(has_ankle, 0.02, 0.1),
        up=axes[:, 2],
        up_sigma=np.full(person_count, 0.3),
        hidden_state=make_initial_hidden_state(person_count),
    )
