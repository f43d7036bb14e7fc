"""Estimates what triangulation reveals about scale: bone lengths, statures, and each camera's monocular range error."""

import math

import numpy as np

from hierpose_ros.body.bones import (
    BONES,
    REST_LENGTHS,
    TORSO_SIDE_BONES,
    UPPER_BONES,
    BoneLengthModel,
    update_bone_length,
)
from hierpose_ros.body.skeleton import TORSO
from hierpose_ros.fusion.observations import Observations
from hierpose_ros.fusion.track_states import CENTER, MULTIVIEW_WINDOW_S, TrackStates, inflate_center_covariance
from hierpose_ros.geometry.linalg3 import (
    ZERO_MATRIX,
    ZERO_VECTOR,
    Vector,
    add_matrices,
    add_vectors,
    compute_direction,
    load_matrix,
    load_vector,
    store_matrix,
    subtract_matrices,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

_MAX_SAMPLE_WEIGHT_S = 0.1  # Limits the influence of the first update after a gap.
_RANGE_RATIO_TIME_CONSTANT_S = 0.5
_RANGE_BIAS_TIME_CONSTANT_S = 3.0  # With which a learned range ratio expires once only one camera observes the track.
_STATURE_TIME_CONSTANT_S = 1.0
_RANGE_SCALE_TIME_CONSTANT_S = 1.0
_MAX_RANGE_SCALE = 1.25
_BONE_MODEL = BoneLengthModel(prior_weight_s=0.15, max_weight_s=20.0, max_deviation=0.25)
_LONGITUDINAL_BONES = np.array([*TORSO_SIDE_BONES, *range(UPPER_BONES.start, len(BONES))])
_MONOCULAR_STATURE_WEIGHT = 0.02  # Relative to a sample in which every bone is triangulated.


@compile_kernel
def update_range_bias(
    states: TrackStates,
    track: int,
    observations: Observations,
    indices: Array,
    camera_indices: Array,
    interval_s: float,
) -> bool:
    """Record the cameras of the observations at `indices`. Return whether two cameras determine the track's range.

    If they do, the range bias covariance moves into the center's filter, where the next update removes it.
    Otherwise it converges to the monocular position covariance.
    """
    for index in indices:
        states.time_since_camera_s[track, camera_indices[index]] = 0.0
    camera_count = 0
    for elapsed_s in states.time_since_camera_s[track]:
        camera_count += elapsed_s < MULTIVIEW_WINDOW_S

    bias_covariance = load_matrix(states.range_bias_covariances[track])
    if camera_count > 1:
        inflate_center_covariance(states, track, bias_covariance)
        store_matrix(states.range_bias_covariances[track], ZERO_MATRIX)
        states.time_since_multiview_s[track] = 0.0
        return True
    gain = 1.0 if math.isinf(states.time_since_multiview_s[track]) else interval_s / _RANGE_BIAS_TIME_CONSTANT_S
    difference = subtract_matrices(load_matrix(observations.position_covariances[indices[0]]), bias_covariance)
    store_matrix(states.range_bias_covariances[track], add_matrices(bias_covariance, difference, gain))
    return False


@compile_kernel
def update_bone_lengths(
    states: TrackStates, track: int, joints: Array, is_triangulated: Array, interval_s: float
) -> None:
    """Update the length of each bone whose two ends are triangulated in `joints` (17, 3)."""
    lengths = states.bone_lengths[track]
    weights_s = states.bone_weights_s[track]
    weight_s = min(interval_s, _MAX_SAMPLE_WEIGHT_S)
    for bone in range(len(BONES)):
        inner = BONES[bone, 0]
        outer = BONES[bone, 1]
        if is_triangulated[inner] and is_triangulated[outer]:
            measured_length = compute_direction(load_vector(joints, inner), load_vector(joints, outer))[1]
            update_bone_length(lengths, weights_s, bone, measured_length, states.statures[track], weight_s, _BONE_MODEL)


@compile_kernel
def update_stature_and_range_ratios(
    states: TrackStates,
    track: int,
    observations: Observations,
    indices: Array,
    camera_indices: Array,
    interval_s: float,
    is_multiview: bool,
) -> None:
    """Update the track's range ratios from triangulation, and its stature from the monocular ones scaled by them.

    Each bone follows the change in stature to the extent that it has not been measured.
    """
    ratios = states.range_ratios[track]
    measured_stature = 0.0
    for index in indices:
        camera = camera_indices[index]
        ratio = ratios[camera]
        if is_multiview:
            camera_center = load_vector(observations.origins, index)
            velocity = load_vector(states.point_velocities[track], CENTER)
            origin = add_vectors(camera_center, velocity, observations.ages_s[index])
            monocular_range = compute_direction(camera_center, compute_torso_center(observations.joints[index]))[1]
            ratio = compute_direction(origin, load_vector(states.points[track], CENTER))[1] / monocular_range
            weight_s = min(interval_s, _MAX_SAMPLE_WEIGHT_S)
            ratios[camera] += (ratio - ratios[camera]) * weight_s / _RANGE_RATIO_TIME_CONSTANT_S
        measured_stature += ratio * observations.statures[index] / len(indices)

    triangulated_duration_s = states.bone_weights_s[track].max()
    if is_multiview or triangulated_duration_s == 0:
        gain = min(interval_s / min(triangulated_duration_s + 1e-9, _STATURE_TIME_CONSTANT_S), 1.0)
        stature_factor = 1 + (measured_stature / states.statures[track] - 1) * gain
        states.statures[track] *= stature_factor
        prior_weight_s = _BONE_MODEL.prior_weight_s
        for bone in range(len(BONES)):
            prior_fraction = prior_weight_s / (states.bone_weights_s[track, bone] + prior_weight_s)
            states.bone_lengths[track, bone] *= 1 + prior_fraction * (stature_factor - 1)


@compile_kernel
def update_mean_stature(states: TrackStates, track: int, is_triangulated: Array, interval_s: float) -> None:
    """Add the stature that the bone lengths imply to its running mean, weighted by the fraction that was triangulated.

    `is_triangulated` (17,) is this update's mask of joints. Until a bone is, the mean follows the monocular stature.
    """
    length_sum = 0.0
    rest_length_sum = 0.0
    triangulated_count = 0
    for bone in _LONGITUDINAL_BONES:
        bone_weight_s = states.bone_weights_s[track, bone] + 2 * _BONE_MODEL.prior_weight_s
        length_sum += bone_weight_s * states.bone_lengths[track, bone]
        rest_length_sum += bone_weight_s * REST_LENGTHS[bone]
        triangulated_count += is_triangulated[BONES[bone, 0]] and is_triangulated[BONES[bone, 1]]

    weight_s = min(interval_s, _MAX_SAMPLE_WEIGHT_S)
    weight_s *= triangulated_count / len(_LONGITUDINAL_BONES) + _MONOCULAR_STATURE_WEIGHT
    max_weight_s = _BONE_MODEL.max_weight_s
    if states.bone_weights_s[track].max() == 0:
        max_weight_s = _MONOCULAR_STATURE_WEIGHT * _STATURE_TIME_CONSTANT_S
    states.stature_weights_s[track] = min(states.stature_weights_s[track] + weight_s, max_weight_s)
    gain = weight_s / states.stature_weights_s[track]
    states.mean_statures[track] += gain * (length_sum / rest_length_sum - states.mean_statures[track])


@compile_kernel
def update_range_scales(states: TrackStates, range_scales: Array, interval_s: float) -> None:
    """Move the range error common to a camera's triangulated tracks from their ratios into `range_scales` (C,).

    The scale then also corrects the people whom only that camera observes. Their own ratios decay to 1.
    """
    for camera in range(len(range_scales)):
        log_ratio_sum = 0.0
        track_count = 0
        for track in range(len(states.points)):
            if states.time_since_multiview_s[track] == 0 and states.time_since_camera_s[track, camera] == 0:
                log_ratio_sum += math.log(states.range_ratios[track, camera])
                track_count += 1
            elif states.time_since_multiview_s[track] > MULTIVIEW_WINDOW_S:
                states.range_ratios[track, camera] **= 1 - min(interval_s / _RANGE_BIAS_TIME_CONSTANT_S, 1.0)

        mean_log_ratio = log_ratio_sum / max(track_count, 1)
        factor = math.exp(mean_log_ratio * min(interval_s, _MAX_SAMPLE_WEIGHT_S) / _RANGE_SCALE_TIME_CONSTANT_S)
        factor = min(max(range_scales[camera] * factor, 1 / _MAX_RANGE_SCALE), _MAX_RANGE_SCALE) / range_scales[camera]
        range_scales[camera] *= factor
        for track in range(len(states.points)):
            if states.time_since_multiview_s[track] == 0:
                states.range_ratios[track, camera] /= factor


@compile_kernel
def compute_torso_center(joints: Array) -> Vector:
    """Return the mean of the shoulders and hips of `joints` (17, 3)."""
    center = ZERO_VECTOR
    for joint in TORSO:
        center = add_vectors(center, load_vector(joints, joint), 0.25)
    return center
