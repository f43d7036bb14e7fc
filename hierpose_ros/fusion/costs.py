"""Association costs: observation to track, and observation to observation across views.

Costs are on the scale of a squared Mahalanobis distance.
"""

import math

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT, LEFT_SHOULDER, LIMBS, MIRRORED_JOINTS, RIGHT_SHOULDER
from hierpose_ros.fusion.observations import MAX_FRAGMENT_JOINTS, MIN_VALID_JOINTS, Observations, count_valid_joints
from hierpose_ros.fusion.track_states import TrackStates
from hierpose_ros.geometry.linalg3 import (
    ZERO_VECTOR,
    Vector,
    add_vectors,
    compute_direction,
    cross,
    dot,
    evaluate_bilinear_form,
    load_vector,
    reject_component,
    scale_vector,
    store_vector,
    subtract_vectors,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

INFEASIBLE_COST = 1000.0
UNDECIDED_PAIR_COST = 4.8
"""The pair cost of observations that share too few joints. Any lower cost is some evidence for the same person."""

# The paper's cascade: each cue is capped below the previous one, so it only breaks that cue's ties.
MAX_CLOTHING_COST = 9.0
_MAX_ORIENTATION_COST = 3.0
_MAX_DEPTH_COST = 2.5

# Systematic differences between views of one person: calibration error and keypoint conventions.
_POSITION_SIGMA_M = 0.06
_JOINT_SIGMA_M = 0.05  # After the common translation is removed.
_RAY_GAP_SIGMA_M = 0.04
_RAY_OFFSET_SIGMA_M = 0.06  # The part of the gap between two views' rays that is common to all joints.

_EFFECTIVE_JOINT_COUNT = 3.0  # The errors of the 12 limb joints are strongly correlated.
_MAX_JOINT_COST = 6.0  # A keypoint may be on a neighboring person.
_MIRRORED_COST = 0.5  # Of the hypothesis that the keypoint network confused front and back.
_MISSING_JOINT_COST = 0.5  # For each joint short of MIN_VALID_JOINTS.
_MIN_BEARING_COSINE = 0.5
_JOINT_SPEED_SIGMA_M_S = 0.7  # Relative to the body, between the stamps of two views.
_MAX_SMALL_BODY_SCALE = 0.7  # Without a floor, every camera takes a small, near body for a distant adult.
_SMALL_BODY_COST = 1.5


def compute_track_costs(states: TrackStates, observations: Observations) -> Array:
    """Return the cost (T, M) of each track and observation: ray geometry, orientation and neck depth."""
    joint_variances = np.einsum("tjii->tj", states.joint_covariances) / 3
    return _fill_track_costs(states.joints, states.velocities, states.center_covariances, joint_variances, observations)


@compile_kernel
def _fill_track_costs(
    joints: Array, velocities: Array, center_covariances: Array, joint_variances: Array, observations: Observations
) -> Array:
    costs = np.full((len(joints), len(observations.view_indices)), INFEASIBLE_COST)
    for track in range(len(joints)):
        covariance = center_covariances[track]
        for index in range(len(observations.view_indices)):
            # Moving the camera forward with the track is equivalent to moving the track back to the view's stamp.
            camera_center = load_vector(observations.origins, index)
            origin = add_vectors(camera_center, load_vector(velocities, track), observations.ages_s[index])
            line_of_sight, distance = compute_direction(origin, _compute_neck(joints[track]))
            observed_bearing = compute_direction(camera_center, _compute_neck(observations.joints[index]))[0]
            if dot(line_of_sight, observed_bearing) < _MIN_BEARING_COSINE:
                continue

            cost = INFEASIBLE_COST
            for is_mirrored in (False, True):
                translation, joint_cost = _align_to_rays(
                    joints[track], joint_variances[track], origin, observations, index, is_mirrored
                )
                pose_cost = _EFFECTIVE_JOINT_COUNT * (joint_cost + _MIRRORED_COST * is_mirrored)
                cost = min(cost, _compute_position_cost(translation, line_of_sight, covariance) + pose_cost)
            cost += _MISSING_JOINT_COST * max(MIN_VALID_JOINTS - count_valid_joints(observations, index), 0)

            heading_cosine = dot(_compute_left_axis(joints[track]), _compute_left_axis(observations.joints[index]))
            range_variance = evaluate_bilinear_form(covariance, line_of_sight, line_of_sight)
            depth_chi2 = math.log(distance / observations.neck_ranges[index]) ** 2
            depth_chi2 /= observations.relative_range_sigmas[index] ** 2 + range_variance / distance**2
            cost += _MAX_ORIENTATION_COST * min(1 - heading_cosine, 1.0) + min(depth_chi2, _MAX_DEPTH_COST)
            costs[track, index] = cost
    return costs


@compile_kernel
def _align_to_rays(
    joints: Array, joint_variances: Array, origin: Vector, observations: Observations, index: int, is_mirrored: bool
) -> tuple[Vector, float]:
    """Return the robust mean residual of `joints` from the rays of observation `index`, and the mean cost about it."""
    translation = ZERO_VECTOR
    mean_cost = 0.0
    for is_robust in (False, True, True):
        residual_sum = ZERO_VECTOR
        robust_weight_sum = 1e-9
        weight_sum = 1e-9
        cost_sum = 0.0
        for joint in range(LEFT_SHOULDER, JOINT_COUNT):
            keypoint = MIRRORED_JOINTS[joint] if is_mirrored else joint
            ray_weight = observations.ray_weights[index, keypoint]
            if ray_weight > 0:
                ray = load_vector(observations.rays[index], keypoint)
                residual = reject_component(subtract_vectors(load_vector(joints, joint), origin), ray)
                centered_residual = subtract_vectors(residual, translation)
                variance = 1 / ray_weight + _JOINT_SIGMA_M**2 + joint_variances[joint]
                chi2 = dot(centered_residual, centered_residual) / variance
                robust_weight = 1 / variance / (1 + is_robust * chi2 / 2)
                residual_sum = add_vectors(residual_sum, residual, robust_weight)
                robust_weight_sum += robust_weight
                cost_sum += min(chi2, _MAX_JOINT_COST) / variance
                weight_sum += 1 / variance
        translation = scale_vector(residual_sum, 1 / robust_weight_sum)
        mean_cost = cost_sum / weight_sum
    return translation, mean_cost


@compile_kernel
def _compute_position_cost(translation: Vector, line_of_sight: Vector, covariance: Array) -> float:
    """Return the squared Mahalanobis distance of `translation` perpendicular to the line of sight.

    A log-determinant term is added, so that an uncertain track does not take another track's observation.
    """
    non_parallel_axis = (0.36, 0.48, 0.8) if abs(line_of_sight[2]) < 0.5 else (1.0, 0.0, 0.0)
    x_axis = compute_direction(ZERO_VECTOR, cross(line_of_sight, non_parallel_axis))[0]
    y_axis = cross(line_of_sight, x_axis)
    x = dot(translation, x_axis)
    y = dot(translation, y_axis)
    variance_x = evaluate_bilinear_form(covariance, x_axis, x_axis) + _POSITION_SIGMA_M**2
    variance_y = evaluate_bilinear_form(covariance, y_axis, y_axis) + _POSITION_SIGMA_M**2
    covariance_xy = evaluate_bilinear_form(covariance, x_axis, y_axis)
    determinant = variance_x * variance_y - covariance_xy * covariance_xy
    mahalanobis_squared = (variance_y * x * x - 2 * covariance_xy * x * y + variance_x * y * y) / determinant
    return mahalanobis_squared + 0.5 * math.log(determinant / _POSITION_SIGMA_M**4)


@compile_kernel
def compute_pair_costs(observations: Observations) -> Array:
    """Return the mean joint costs (M, M) of the hypothesis that two observations are the same person.

    An offset that is common to all joints, and a range error that is common to both views, are fitted first. The
    diagonal is zero. Two observations from one view, or with distant monocular estimates, cost INFEASIBLE_COST.
    """
    observation_count = len(observations.view_indices)
    costs = np.full((observation_count, observation_count), INFEASIBLE_COST)
    gaps = np.empty((JOINT_COUNT, 4))
    for first in range(observation_count):
        costs[first, first] = 0.0
        for second in range(first):
            if observations.view_indices[first] != observations.view_indices[second]:
                costs[first, second] = costs[second, first] = _compare_observations(observations, first, second, gaps)
    return costs


@compile_kernel
def _compare_observations(observations: Observations, first: int, second: int, gaps: Array) -> float:
    """Return the cost of one pair under its best hypothesis."""
    baseline = subtract_vectors(load_vector(observations.origins, second), load_vector(observations.origins, first))
    offset = subtract_vectors(_compute_neck(observations.joints[first]), _compute_neck(observations.joints[second]))
    range_sigma = _compute_range_sigma(observations, first) + _compute_range_sigma(observations, second)
    aligned_cost = INFEASIBLE_COST
    if dot(offset, offset) < (3 * range_sigma) ** 2:
        calibrated_cost, aligned_cost = _compute_pair_cost(observations, first, second, baseline, False, gaps)
        if _MIRRORED_COST < calibrated_cost < 2 * _MAX_JOINT_COST:
            mirrored_costs = _compute_pair_cost(observations, first, second, baseline, True, gaps)
            aligned_cost = min(aligned_cost, mirrored_costs[1] + _MIRRORED_COST)

    # Shrinking both monocular estimates about their cameras is equivalent to extending the baseline.
    apparent_baseline = add_vectors(baseline, offset)
    scale = dot(baseline, apparent_baseline) / dot(apparent_baseline, apparent_baseline)
    if 0 < scale < _MAX_SMALL_BODY_SCALE:
        extended_baseline = scale_vector(baseline, 1 / scale)
        if compute_direction(apparent_baseline, extended_baseline)[1] < range_sigma:
            cost = _compute_pair_cost(observations, first, second, extended_baseline, False, gaps)[0]
            aligned_cost = min(aligned_cost, cost + _SMALL_BODY_COST)
    return aligned_cost


@compile_kernel
def _compute_pair_cost(
    observations: Observations, first: int, second: int, baseline: Vector, is_mirrored: bool, gaps: Array
) -> tuple[float, float]:
    """Return the weighted mean cost of each joint's two rays intersecting near both monocular ranges.

    The second cost is after removing the joints' common gap. `gaps` (17, 4) is scratch space.
    """
    delay_s = observations.ages_s[first] - observations.ages_s[second]
    velocity_sum = add_vectors(
        load_vector(observations.velocities, first), load_vector(observations.velocities, second)
    )
    baseline = add_vectors(baseline, scale_vector(velocity_sum, 0.5), -delay_s)
    prior_ranges = observations.neck_ranges[first], observations.neck_ranges[second]
    range_sigmas = _compute_range_sigma(observations, first), _compute_range_sigma(observations, second)

    range_cost_sum = 0.0
    weight_sum = 0.0
    shared_joint_count = 0
    for joint in range(LEFT_SHOULDER, JOINT_COUNT):
        keypoint = MIRRORED_JOINTS[joint] if is_mirrored else joint
        first_weight = observations.ray_weights[first, joint]
        second_weight = observations.ray_weights[second, keypoint]
        if first_weight > 0 and second_weight > 0:
            variance = 1 / first_weight + 1 / second_weight
            variance += _RAY_GAP_SIGMA_M**2 + (_JOINT_SPEED_SIGMA_M_S * delay_s) ** 2
            rays = load_vector(observations.rays[first], joint), load_vector(observations.rays[second], keypoint)
            gap, range_chi2 = _intersect_rays(baseline, rays, prior_ranges, range_sigmas, variance)
            store_vector(gaps, shared_joint_count, gap)
            gaps[shared_joint_count, 3] = 1 / variance
            range_cost_sum += min(range_chi2 / 4, _MAX_JOINT_COST) / variance
            weight_sum += 1 / variance
            shared_joint_count += 1
    if shared_joint_count < MAX_FRAGMENT_JOINTS:
        return UNDECIDED_PAIR_COST, UNDECIDED_PAIR_COST
    # The fewer the joints, the more likely their rays intersect by chance.
    common_cost = range_cost_sum / weight_sum + 2.0 / shared_joint_count
    calibrated_cost, aligned_cost = _fit_common_gap(gaps, shared_joint_count, weight_sum)
    # A fragment can refute a pair, but not support it.
    min_cost = UNDECIDED_PAIR_COST if shared_joint_count == MAX_FRAGMENT_JOINTS else 0.0
    return common_cost + calibrated_cost, max(common_cost + aligned_cost, min_cost)


@compile_kernel
def _fit_common_gap(gaps: Array, joint_count: int, weight_sum: float) -> tuple[float, float]:
    """Return the weighted mean cost of `gaps` about zero, and about their robust mean including its prior cost.

    Each of the first `joint_count` rows of `gaps` holds a gap vector and its inverse variance.
    """
    prior_weight = 1 / (_EFFECTIVE_JOINT_COUNT * _RAY_OFFSET_SIGMA_M**2)
    offset = ZERO_VECTOR
    initial_cost = 0.0
    best_cost = INFEASIBLE_COST
    for iteration in range(3):
        cost = prior_weight * dot(offset, offset)
        gap_sum = ZERO_VECTOR
        information = prior_weight
        for joint in range(joint_count):
            gap = load_vector(gaps, joint)
            residual = subtract_vectors(gap, offset)
            chi2 = dot(residual, residual) * gaps[joint, 3]
            fraction = gaps[joint, 3] / weight_sum
            cost += fraction * min(chi2, _MAX_JOINT_COST)
            weight = fraction * gaps[joint, 3] / (1 + (iteration > 0) * chi2 / _MAX_JOINT_COST)
            gap_sum = add_vectors(gap_sum, gap, weight)
            information += weight
        if iteration == 0:
            initial_cost = cost
        best_cost = min(best_cost, cost)
        offset = scale_vector(gap_sum, 1 / information)
    return initial_cost, best_cost


@compile_kernel
def _intersect_rays(
    baseline: Vector,
    rays: tuple[Vector, Vector],
    prior_ranges: tuple[float, float],
    range_sigmas: tuple[float, float],
    gap_variance: float,
) -> tuple[Vector, float]:
    """Return the gap between two rays and the chi-square of the ranges along them, at the minimum of both costs."""
    cosine = dot(rays[0], rays[1])
    first_weight = gap_variance / range_sigmas[0] ** 2
    second_weight = gap_variance / range_sigmas[1] ** 2

    # The 2x2 normal equations for the ranges, by Cramer's rule.
    first_rhs = dot(baseline, rays[0]) + first_weight * prior_ranges[0]
    second_rhs = -dot(baseline, rays[1]) + second_weight * prior_ranges[1]
    determinant = (1 + first_weight) * (1 + second_weight) - cosine**2
    first_range = ((1 + second_weight) * first_rhs + cosine * second_rhs) / determinant
    second_range = (cosine * first_rhs + (1 + first_weight) * second_rhs) / determinant

    gap = add_vectors(add_vectors(baseline, rays[1], second_range), rays[0], -first_range)
    range_cost = first_weight * (first_range - prior_ranges[0]) ** 2
    range_cost += second_weight * (second_range - prior_ranges[1]) ** 2
    return gap, range_cost / gap_variance


@compile_kernel
def _compute_range_sigma(observations: Observations, index: int) -> float:
    """Return the standard deviation of a monocular neck range, in meters."""
    return observations.relative_range_sigmas[index] * observations.neck_ranges[index]


@compile_kernel
def _compute_neck(joints: Array) -> Vector:
    return scale_vector(add_vectors(load_vector(joints, LEFT_SHOULDER), load_vector(joints, RIGHT_SHOULDER)), 0.5)


@compile_kernel
def _compute_left_axis(joints: Array) -> Vector:
    """Return the unit vector from the right shoulder and hip to the left ones."""
    left = add_vectors(load_vector(joints, LIMBS[0, 0]), load_vector(joints, LIMBS[2, 0]))
    right = add_vectors(load_vector(joints, LIMBS[1, 0]), load_vector(joints, LIMBS[3, 0]))
    return compute_direction(right, left)[0]
