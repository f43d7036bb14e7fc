"""The terms of the pose cost (eq. 20) and their analytic Jacobians, for any number of views."""

import math
from typing import NamedTuple

import numpy as np

from hierpose_ros.body.bones import BONE_SIGMA_FACTORS, BONES
from hierpose_ros.body.limits import BEND_SIGN, IS_REFLEX_RANGE, LIMIT_NORMALS, MAX_BEND_RAD, MIN_BEND_RAD, OUTWARD_SIGN
from hierpose_ros.body.skeleton import JOINT_COUNT, LEFT_HIP, LEFT_SHOULDER, LIMBS, RIGHT_HIP, RIGHT_SHOULDER
from hierpose_ros.geometry.linalg3 import (
    ZERO_VECTOR,
    Vector,
    add_vectors,
    backpropagate_normalization,
    compute_direction,
    cross,
    dot,
    load_vector,
    scale_vector,
    subtract_vectors,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

_CAUCHY_SCALE = 3.0  # The residual, in sigmas, at which a keypoint has half its weight.
_BONE_LENGTH_TOLERANCE = 0.01  # The relative delta of eq. 17. The paper uses 0.1, as it does not estimate lengths.
_MAX_BONE_LENGTH_EXCESS = 10.0  # Relative. It keeps the exponential penalty finite.
_NO_JOINT = -1


class PoseProblem(NamedTuple):
    """The inputs of the cost for one person in one frame. Weights are inverse variances; zero disables a term."""

    origins: Array
    """(V, 3): the camera centers."""
    rays: Array
    """(V, 17, 3): unit rays through the keypoints."""
    ray_weights: Array
    """(V, 17), in 1/rad^2."""
    prior_means: Array
    """(17, 3): the mean of the Gaussian prior on each joint."""
    prior_information: Array
    """(17, 3, 3): its information matrix."""
    bone_lengths: Array
    """(14,)."""
    length_weight: float
    """The weight of relative bone length errors."""
    limit_weight: float
    """The weight of angle limit violations, in 1/rad^2."""


class NormalEquations(NamedTuple):
    """The Gauss-Newton normal equations of the free joints."""

    row_offsets: Array
    """(17,): the index of each joint's first row, or -1 for a fixed joint."""
    hessian: Array
    gradient: Array


@compile_kernel
def allocate_equations(free_joints: Array) -> NormalEquations:
    """Allocate zeroed normal equations with three rows for each joint index in `free_joints`."""
    row_offsets = np.full(JOINT_COUNT, -1)
    for index in range(len(free_joints)):
        row_offsets[free_joints[index]] = 3 * index
    size = 3 * len(free_joints)
    return NormalEquations(row_offsets, np.zeros((size, size)), np.zeros(size))


@compile_kernel
def linearize_cost(joints: Array, problem: PoseProblem, equations: NormalEquations) -> float:
    """Overwrite `equations` with the free joints' terms, linearized at `joints` (17, 3), and return their cost.

    The cost is half the sum of the weighted squared residuals. A bone's term belongs to its second joint.
    """
    equations.hessian[:] = 0
    equations.gradient[:] = 0
    cost = 0.0
    for joint in range(JOINT_COUNT):
        if equations.row_offsets[joint] >= 0:
            cost += _add_prior_term(joints, joint, problem, equations)
            for view in range(len(problem.origins)):
                cost += _add_reprojection_term(joints, joint, view, problem, equations)
    for bone in range(len(BONES)):
        if equations.row_offsets[BONES[bone, 1]] >= 0:
            cost += _add_bone_length_term(joints, bone, problem, equations)
    for limb in range(len(LIMBS)):
        if problem.limit_weight > 0 and equations.row_offsets[LIMBS[limb, 1]] >= 0:
            cost += _add_angle_limit_terms(joints, limb, problem.limit_weight, equations)
    return cost / 2


@compile_kernel
def _add_residual(
    equations: NormalEquations,
    residual: float,
    weight: float,
    joint_indices: tuple[int, int, int],
    jacobian: tuple[Vector, Vector, Vector],
) -> float:
    """Add a scalar residual, given its derivative with respect to each of `joint_indices`. Return its cost."""
    for first in range(3):
        row = -1 if joint_indices[first] == _NO_JOINT else equations.row_offsets[joint_indices[first]]
        if row < 0:
            continue
        for i in range(3):
            equations.gradient[row + i] += weight * residual * jacobian[first][i]
        for second in range(3):
            column = -1 if joint_indices[second] == _NO_JOINT else equations.row_offsets[joint_indices[second]]
            if column < 0:
                continue
            for i in range(3):
                for j in range(3):
                    equations.hessian[row + i, column + j] += weight * jacobian[first][i] * jacobian[second][j]
    return weight * residual * residual


@compile_kernel
def _add_prior_term(joints: Array, joint: int, problem: PoseProblem, equations: NormalEquations) -> float:
    """Add the joint's squared Mahalanobis distance from its prior mean, and return it."""
    residual = subtract_vectors(load_vector(joints, joint), load_vector(problem.prior_means, joint))
    row = equations.row_offsets[joint]
    cost = 0.0
    for i in range(3):
        for j in range(3):
            information = problem.prior_information[joint, i, j]
            equations.hessian[row + i, row + j] += information
            equations.gradient[row + i] += information * residual[j]
            cost += residual[i] * information * residual[j]
    return cost


@compile_kernel
def _add_reprojection_term(
    joints: Array, joint: int, view: int, problem: PoseProblem, equations: NormalEquations
) -> float:
    """Add the angle between the keypoint's ray and the joint's line of sight, under a Cauchy loss. Return its cost."""
    weight = problem.ray_weights[view, joint]
    if weight == 0:
        return 0.0
    row = equations.row_offsets[joint]
    line_of_sight, distance = compute_direction(load_vector(problem.origins, view), load_vector(joints, joint))
    ray = problem.rays[view, joint, 0], problem.rays[view, joint, 1], problem.rays[view, joint, 2]
    residual = subtract_vectors(line_of_sight, ray)
    cauchy_factor = 1 + weight * dot(residual, residual) / _CAUCHY_SCALE**2
    robust_weight = weight / cauchy_factor
    gradient = backpropagate_normalization(residual, line_of_sight, distance)
    for i in range(3):
        equations.gradient[row + i] += robust_weight * gradient[i]
        for j in range(3):
            projector = (i == j) - line_of_sight[i] * line_of_sight[j]
            equations.hessian[row + i, row + j] += robust_weight * projector / distance**2
    return _CAUCHY_SCALE**2 * math.log(cauchy_factor)


@compile_kernel
def _add_bone_length_term(joints: Array, bone: int, problem: PoseProblem, equations: NormalEquations) -> float:
    """Add a penalty that is zero within the length tolerance and exponential beyond it (eq. 17). Return its cost."""
    parent = BONES[bone, 0]
    child = BONES[bone, 1]
    expected_length = problem.bone_lengths[bone]
    direction, length = compute_direction(load_vector(joints, parent), load_vector(joints, child))
    excess = min(abs(length / expected_length - 1) - _BONE_LENGTH_TOLERANCE, _MAX_BONE_LENGTH_EXCESS)
    if excess <= 0:
        return 0.0
    derivative = scale_vector(direction, math.copysign(math.exp(excess) / expected_length, length - expected_length))
    jacobian = scale_vector(derivative, -1.0), derivative, ZERO_VECTOR
    weight = problem.length_weight / BONE_SIGMA_FACTORS[bone] ** 2
    return _add_residual(equations, math.expm1(excess), weight, (parent, child, _NO_JOINT), jacobian)


@compile_kernel
def _compute_torso_axes(joints: Array, limb: int) -> tuple[Vector, Vector, Vector]:
    """Return the forward, left and up axes of the chest for an arm, or of the pelvis for a leg."""
    hip_sum = add_vectors(load_vector(joints, LEFT_HIP), load_vector(joints, RIGHT_HIP))
    shoulder_sum = add_vectors(load_vector(joints, LEFT_SHOULDER), load_vector(joints, RIGHT_SHOULDER))
    up, _ = compute_direction(hip_sum, shoulder_sum)
    left_root = LIMBS[limb - limb % 2, 0]
    right_to_left = subtract_vectors(load_vector(joints, left_root), load_vector(joints, left_root + 1))
    forward, _ = compute_direction(ZERO_VECTOR, cross(right_to_left, up))
    return forward, cross(up, forward), up


@compile_kernel
def _add_angle_limit_terms(joints: Array, limb: int, weight: float, equations: NormalEquations) -> float:
    """Add the limb's angle limit violations, and return their cost.

    Residuals are sines of angles, which have no singularity. The Jacobians treat the torso's axes as constant.
    """
    joint_indices = LIMBS[limb, 0], LIMBS[limb, 1], LIMBS[limb, 2]
    forward, left, up = _compute_torso_axes(joints, limb)
    middle = load_vector(joints, joint_indices[1])
    upper, upper_length = compute_direction(load_vector(joints, joint_indices[0]), middle)
    lower, lower_length = compute_direction(middle, load_vector(joints, joint_indices[2]))

    def add_violation(violation: float, upper_gradient: Vector, lower_gradient: Vector) -> float:
        """Add `violation` if it is positive, given its gradients with respect to the two bone directions."""
        if violation <= 0:
            return 0.0
        upper_jacobian = backpropagate_normalization(upper_gradient, upper, upper_length)
        lower_jacobian = backpropagate_normalization(lower_gradient, lower, lower_length)
        jacobian = scale_vector(upper_jacobian, -1.0), subtract_vectors(upper_jacobian, lower_jacobian), lower_jacobian
        return _add_residual(equations, violation, weight, joint_indices, jacobian)

    def rotate_limit_normal(range_index: int, bound: int) -> Vector:
        normal = LIMIT_NORMALS[limb, range_index, bound]
        horizontal = add_vectors(scale_vector(forward, normal[0]), left, normal[1] * OUTWARD_SIGN[limb])
        return add_vectors(horizontal, up, normal[2])

    cost = 0.0
    for range_index in range(LIMIT_NORMALS.shape[1]):
        min_normal = rotate_limit_normal(range_index, 0)
        max_normal = rotate_limit_normal(range_index, 1)
        # The larger violation applies to a convex range, and the smaller one to a reflex range.
        is_min_violation_larger = dot(min_normal, upper) > dot(max_normal, upper)
        normal = min_normal if is_min_violation_larger != IS_REFLEX_RANGE[limb, range_index] else max_normal
        cost += add_violation(dot(normal, upper), normal, ZERO_VECTOR)

    hinge_axis = scale_vector(left, BEND_SIGN[limb])
    hyperextension = math.sin(MIN_BEND_RAD) - dot(hinge_axis, cross(upper, lower))
    cost += add_violation(hyperextension, cross(hinge_axis, lower), cross(upper, hinge_axis))
    hyperflexion = math.cos(MAX_BEND_RAD) - dot(upper, lower)
    return cost + add_violation(hyperflexion, scale_vector(lower, -1.0), scale_vector(upper, -1.0))
