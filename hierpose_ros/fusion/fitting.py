"""The measurement update of each track: center, RANSAC triangulation, pose solver, then the joints' Kalman update."""

from typing import NamedTuple

import numpy as np

from hierpose_ros.body.cost_terms import PoseProblem
from hierpose_ros.body.skeleton import JOINT_COUNT, LEFT_KNEE, LEFT_SHOULDER, MIRRORED_JOINTS
from hierpose_ros.body.solver import solve_pose
from hierpose_ros.fusion.observations import Observations
from hierpose_ros.fusion.scale_estimation import (
    compute_torso_center,
    update_bone_lengths,
    update_mean_stature,
    update_range_bias,
    update_stature_and_range_ratios,
)
from hierpose_ros.fusion.track_states import CENTER, TrackStates, compute_position_information, update_point
from hierpose_ros.fusion.triangulation import triangulate_joints
from hierpose_ros.geometry.linalg3 import (
    ZERO_VECTOR,
    add_matrices,
    add_vectors,
    apply_matrix,
    compute_direction,
    dot,
    invert_symmetric_matrix,
    load_matrix,
    load_vector,
    make_orthogonal_projector,
    outer_product,
    reject_component,
    scale_vector,
    store_matrix,
    store_vector,
    subtract_vectors,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

_MAX_UPDATE_INTERVAL_S = 1.0
_OUTLIER_CHI2 = 9.0  # The Cauchy loss halves a ray's weight here.
_JOINT_VELOCITY_SIGMA_M_S = 0.2  # Inflates the variance of a late view's rays.
_CENTER_WEIGHT_FACTOR = 0.4  # On each ray, because the joints' errors are strongly correlated.
_RELATIVE_BONE_SIGMA = 0.025
_JOINT_LIMIT_SIGMA_RAD = 0.2

# A monocular estimate counts as one independent measurement per correlation time, for any number of cameras.
_POSE_CORRELATION_TIME_S = 0.05
_POSE_INFORMATION_FACTOR = 2.5  # The rays share much of a monocular pose's error, such as a joint's definition.
_RANGE_CORRELATION_TIME_S = 0.5
_RELATIVE_RANGE_SIGMA = 0.025

_MAX_SWAPPED_COST_RATIO = 0.2  # Left and right are swapped if that reduces the cost to this fraction.
_SWAPPED_POSE_WEIGHT_FACTOR = 0.02  # A swapped view's monocular estimate describes a different pose.


class _RayBundle(NamedTuple):
    """One track's rays in the K views that observe it, at the fusion stamp."""

    origins: Array
    """(K, 3)."""
    rays: Array
    """(K, 17, 3): unit vectors."""
    weights: Array
    """(K, 17), in 1/m²."""


class _PosePrior(NamedTuple):
    """A Gaussian on each joint, relative to the torso center."""

    means: Array
    """(17, 3)."""
    information: Array
    """(17, 3, 3)."""


@compile_kernel
def update_states(states: TrackStates, observations: Observations, matches: Array, camera_indices: Array) -> None:
    """Update every matched track in place.

    `matches` (T, V) holds each track's observation index in each view, or a negative value. `camera_indices` (M,)
    holds each observation's camera.
    """
    for track in range(len(matches)):
        indices = np.array([index for index in matches[track] if index >= 0])
        if len(indices):
            _update_track(states, track, observations, indices, camera_indices)


@compile_kernel
def _update_track(
    states: TrackStates, track: int, observations: Observations, indices: Array, camera_indices: Array
) -> None:
    """Update one track with the observations at `indices` (K,)."""
    interval_s = min(states.time_since_update_s[track], _MAX_UPDATE_INTERVAL_S)
    is_multiview = update_range_bias(states, track, observations, indices, camera_indices, interval_s)

    keypoint_indices = _correct_left_right_swaps(states, track, observations, indices)
    bundle = _compensate_view_ages(states, track, observations, indices, keypoint_indices)
    prior = _compute_pose_prior(states, track, observations, indices, keypoint_indices, interval_s)
    _update_center(states, track, observations, indices, camera_indices, interval_s, bundle, prior)

    # The remaining steps work relative to the updated center.
    center = load_vector(states.points[track], CENTER)
    for view in range(len(indices)):
        store_vector(bundle.origins, view, subtract_vectors(load_vector(bundle.origins, view), center))
    joints = prior.means.copy()
    bone_lengths = states.bone_lengths[track]
    is_triangulated = triangulate_joints(joints, bundle.origins, bundle.rays, bundle.weights, bone_lengths)
    update_bone_lengths(states, track, joints, is_triangulated, interval_s)
    _refine_pose(joints, bundle, prior, bone_lengths)
    _update_joints(states, track, joints, bundle, prior)

    update_stature_and_range_ratios(states, track, observations, indices, camera_indices, interval_s, is_multiview)
    update_mean_stature(states, track, is_triangulated, interval_s)
    states.time_since_update_s[track] = 0.0


@compile_kernel
def _correct_left_right_swaps(states: TrackStates, track: int, observations: Observations, indices: Array) -> Array:
    """Return the keypoint index (K, 17) that measures each joint. Networks swap legs, and sometimes front and back.

    A view is corrected only if at least half of the views agree with the track. Otherwise the track is in error.
    """
    keypoint_indices = np.empty((len(indices), JOINT_COUNT), np.int64)
    for view in range(len(indices)):
        for joint in range(JOINT_COUNT):
            keypoint_indices[view, joint] = joint
    for start, stop in ((0, LEFT_KNEE), (LEFT_KNEE, JOINT_COUNT)):
        is_swapped = np.array([_is_swapped(states, track, observations, index, start, stop) for index in indices])
        for view in range(len(indices)):
            if is_swapped[view] and 2 * is_swapped.sum() <= len(indices):
                for joint in range(start, stop):
                    keypoint_indices[view, joint] = MIRRORED_JOINTS[joint]
    return keypoint_indices


@compile_kernel
def _is_swapped(states: TrackStates, track: int, observations: Observations, index: int, start: int, stop: int) -> bool:
    """Return whether joints `start:stop` fit the track much better with left and right exchanged.

    The test compares right-to-left vectors, which are invariant to an error in the track's position.
    """
    points = states.points[track]
    distance = compute_direction(load_vector(observations.origins, index), load_vector(points, CENTER))[1]
    direct_cost = 0.0
    swapped_cost = 0.0
    for left in range(max(start, LEFT_SHOULDER), stop, 2):
        right = left + 1
        if observations.ray_weights[index, left] > 0 and observations.ray_weights[index, right] > 0:
            left_ray = load_vector(observations.rays[index], left)
            right_ray = load_vector(observations.rays[index], right)
            predicted = subtract_vectors(load_vector(points, left), load_vector(points, right))
            predicted = reject_component(predicted, left_ray)
            measured = scale_vector(subtract_vectors(left_ray, right_ray), distance)
            direct_cost += compute_direction(measured, predicted)[1] ** 2
            swapped_cost += compute_direction(scale_vector(measured, -1.0), predicted)[1] ** 2
    return swapped_cost < _MAX_SWAPPED_COST_RATIO * direct_cost


@compile_kernel
def _compensate_view_ages(
    states: TrackStates, track: int, observations: Observations, indices: Array, keypoint_indices: Array
) -> _RayBundle:
    """Return each view's rays, moved from its own stamp to the fusion stamp by the track's velocities."""
    origins = np.empty((len(indices), 3))
    rays = np.empty((len(indices), JOINT_COUNT, 3))
    weights = np.empty((len(indices), JOINT_COUNT))
    velocities = states.point_velocities[track]
    for view, index in enumerate(indices):
        age_s = observations.ages_s[index]
        origin = add_vectors(load_vector(observations.origins, index), load_vector(velocities, CENTER), age_s)
        store_vector(origins, view, origin)
        distance = compute_direction(origin, load_vector(states.points[track], CENTER))[1]
        for joint in range(JOINT_COUNT):
            keypoint = keypoint_indices[view, joint]
            ray = load_vector(observations.rays[index], keypoint)
            ray = add_vectors(ray, load_vector(velocities, joint), age_s / distance)
            store_vector(rays[view], joint, compute_direction(ZERO_VECTOR, ray)[0])
            weight = observations.ray_weights[index, keypoint]
            weights[view, joint] = weight / (1 + weight * (_JOINT_VELOCITY_SIGMA_M_S * age_s) ** 2)
    return _RayBundle(origins, rays, weights)


@compile_kernel
def _compute_pose_prior(
    states: TrackStates,
    track: int,
    observations: Observations,
    indices: Array,
    keypoint_indices: Array,
    interval_s: float,
) -> _PosePrior:
    """Fuse the predicted joints with the cameras' monocular poses.

    Those poses all come from the same prior, so their information is averaged, not summed.
    """
    prior = _PosePrior(np.empty((JOINT_COUNT, 3)), np.empty((JOINT_COUNT, 3, 3)))
    view_weight = _POSE_INFORMATION_FACTOR * min(interval_s / _POSE_CORRELATION_TIME_S, 1.0) / len(indices)
    for joint in range(JOINT_COUNT):
        information = compute_position_information(states, track, joint)
        information_vector = apply_matrix(information, load_vector(states.points[track], joint))
        for view, index in enumerate(indices):
            is_swapped = keypoint_indices[view, joint] != joint
            weight = _SWAPPED_POSE_WEIGHT_FACTOR * view_weight if is_swapped else view_weight
            monocular_joints = observations.joints[index]
            offset = subtract_vectors(load_vector(monocular_joints, joint), compute_torso_center(monocular_joints))
            monocular_information = invert_symmetric_matrix(load_matrix(observations.joint_covariances[index, joint]))
            information = add_matrices(information, monocular_information, weight)
            information_vector = add_vectors(
                information_vector,
                apply_matrix(monocular_information, offset),
                weight * states.statures[track] / observations.statures[index],
            )
        store_vector(prior.means, joint, apply_matrix(invert_symmetric_matrix(information), information_vector))
        store_matrix(prior.information[joint], information)
    return prior


@compile_kernel
def _update_center(
    states: TrackStates,
    track: int,
    observations: Observations,
    indices: Array,
    camera_indices: Array,
    interval_s: float,
    bundle: _RayBundle,
    prior: _PosePrior,
) -> None:
    """Update the center with the monocular ranges and the rays, by iteratively reweighted least squares.

    The pose is held at `prior`, whose variance is added to each ray's.
    """
    center = load_vector(states.points[track], CENTER)
    fixed_information = compute_position_information(states, track, CENTER)
    fixed_vector = apply_matrix(fixed_information, center)
    for view, index in enumerate(indices):
        monocular_center = compute_torso_center(observations.joints[index])
        line_of_sight, distance = compute_direction(load_vector(observations.origins, index), monocular_center)
        distance *= states.range_ratios[track, camera_indices[index]]
        weight = min(interval_s / _RANGE_CORRELATION_TIME_S, 1.0) / (_RELATIVE_RANGE_SIGMA * distance) ** 2
        weight /= len(indices)
        measurement = dot(load_vector(bundle.origins, view), line_of_sight) + distance
        fixed_information = add_matrices(fixed_information, outer_product(line_of_sight), weight)
        fixed_vector = add_vectors(fixed_vector, line_of_sight, weight * measurement)

    # Graduated non-convexity: from plain least squares to the Cauchy loss.
    information = fixed_information
    for robustness in (0.0, 0.3, 1.0):
        information = fixed_information
        information_vector = fixed_vector
        for joint in range(LEFT_SHOULDER, JOINT_COUNT):
            covariance = invert_symmetric_matrix(load_matrix(prior.information[joint]))
            joint_variance = (covariance[0][0] + covariance[1][1] + covariance[2][2]) / 3
            for view in range(len(indices)):
                ray = load_vector(bundle.rays[view], joint)
                origin = subtract_vectors(load_vector(bundle.origins, view), load_vector(prior.means, joint))
                residual = reject_component(subtract_vectors(center, origin), ray)
                weight = bundle.weights[view, joint] / (1 + bundle.weights[view, joint] * joint_variance)
                weight *= _CENTER_WEIGHT_FACTOR / (1 + robustness * weight * dot(residual, residual) / _OUTLIER_CHI2)
                information = add_matrices(information, make_orthogonal_projector(ray), weight)
                information_vector = add_vectors(information_vector, reject_component(origin, ray), weight)
        center = apply_matrix(invert_symmetric_matrix(information), information_vector)
    update_point(states, track, CENTER, center, information)


@compile_kernel
def _refine_pose(joints: Array, bundle: _RayBundle, prior: _PosePrior, bone_lengths: Array) -> None:
    """Run the shared pose solver on `joints` (17, 3), in place. It takes ray weights in 1/rad²."""
    angular_weights = bundle.weights.copy()
    for view in range(len(bundle.origins)):
        origin = load_vector(bundle.origins, view)
        for joint in range(JOINT_COUNT):
            angular_weights[view, joint] *= compute_direction(origin, load_vector(joints, joint))[1] ** 2
    problem = PoseProblem(
        bundle.origins,
        bundle.rays,
        angular_weights,
        prior.means,
        prior.information,
        bone_lengths,
        _RELATIVE_BONE_SIGMA**-2,
        _JOINT_LIMIT_SIGMA_RAD**-2,
    )
    solve_pose(joints, problem)


@compile_kernel
def _update_joints(states: TrackStates, track: int, joints: Array, bundle: _RayBundle, prior: _PosePrior) -> None:
    """Update each joint's filter with the solved position and the information of its prior and rays."""
    for joint in range(JOINT_COUNT):
        position = load_vector(joints, joint)
        information = load_matrix(prior.information[joint])
        for view in range(len(bundle.origins)):
            ray = load_vector(bundle.rays[view], joint)
            residual = reject_component(subtract_vectors(position, load_vector(bundle.origins, view)), ray)
            weight = bundle.weights[view, joint]
            weight /= 1 + weight * dot(residual, residual) / _OUTLIER_CHI2
            information = add_matrices(information, make_orthogonal_projector(ray), weight)
        update_point(states, track, joint, position, information)
