"""The monocular paper's hierarchical solver: Levenberg-Marquardt on the torso, then on each limb independently."""

import math

import numpy as np

from hierpose_ros.body.bones import LOWER_BONES, UPPER_BONES
from hierpose_ros.body.cost_terms import NormalEquations, PoseProblem, allocate_equations, linearize_cost
from hierpose_ros.body.skeleton import FACE, JOINT_COUNT, LIMBS, TORSO
from hierpose_ros.geometry.linalg3 import (
    Vector,
    add_vectors,
    dot,
    invert_symmetric_matrix,
    load_matrix,
    load_vector,
    store_matrix,
    store_vector,
    subtract_vectors,
)
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

_MAX_ITERATIONS = 8
_MIN_COST_REDUCTION = 0.02  # The convergence threshold.
_INITIAL_DAMPING = 1e-3
# Numba cannot read global slices.
_FIRST_UPPER_BONE = UPPER_BONES.start
_FIRST_LOWER_BONE = LOWER_BONES.start
_FACE_JOINT_COUNT = FACE.stop


@compile_kernel
def solve_poses(problems: PoseProblem, search_depths: bool) -> tuple[Array, Array]:
    """Solve N problems, stacked along the arrays' first axis, starting from their prior means.

    Returns the joints (N, 17, 3) and the costs (N,).
    """
    joints = problems.prior_means.copy()
    costs = np.empty(len(joints))
    for index in range(len(joints)):
        costs[index] = solve_pose(joints[index], select_problem(problems, index), search_depths)
    return joints, costs


def compute_joint_covariances(joints: Array, problems: PoseProblem) -> Array:
    """Return the posterior covariances (N, 17, 3, 3) of the solutions `joints` (N, 17, 3), by Laplace's approximation.

    Only the prior and the rays count. The terms that couple joints would make a joint as certain as its neighbors.
    """
    return _invert_hessian_blocks(joints, problems._replace(length_weight=0.0, limit_weight=0.0))


@compile_kernel
def _invert_hessian_blocks(joints: Array, problems: PoseProblem) -> Array:
    covariances = np.empty((*joints.shape, 3))
    equations = allocate_equations(np.arange(JOINT_COUNT))
    for index in range(len(joints)):
        linearize_cost(joints[index], select_problem(problems, index), equations)
        for joint, row in enumerate(equations.row_offsets):
            block = load_matrix(equations.hessian[row : row + 3, row : row + 3])
            store_matrix(covariances[index, joint], invert_symmetric_matrix(block))
    return covariances


@compile_kernel
def select_problem(problems: PoseProblem, index: int) -> PoseProblem:
    """Return one of the problems that are stacked along the arrays' first axis."""
    return PoseProblem(
        problems.origins[index],
        problems.rays[index],
        problems.ray_weights[index],
        problems.prior_means[index],
        problems.prior_information[index],
        problems.bone_lengths[index],
        problems.length_weight,
        problems.limit_weight,
    )


@compile_kernel
def solve_pose(joints: Array, problem: PoseProblem, search_depths: bool = True) -> float:
    """Optimize the initial estimate `joints` (17, 3) in place, and return the final cost.

    With `search_depths`, each limb also tries the near and the far intersection of each bone with its keypoint's ray.
    """
    cost = _minimize_cost(joints, TORSO.copy(), problem)  # Perspective-n-point, eq. 11-15.
    for limb in range(len(LIMBS)):
        free_joints = LIMBS[limb, 1:].copy()
        if search_depths:
            _initialize_limb(joints, limb, problem, allocate_equations(free_joints))
        cost += _minimize_cost(joints, free_joints, problem)  # Eq. 20.
    for joint in range(_FACE_JOINT_COUNT):
        cost += _minimize_cost(joints, np.array([joint]), problem)
    return cost


@compile_kernel
def _initialize_limb(joints: Array, limb: int, problem: PoseProblem, equations: NormalEquations) -> None:
    """Set the limb to the lowest-cost candidate: its current pose, or one of four depth hypotheses.

    Each of the two bones can meet its keypoint's ray at a near or a far point.
    """
    root = load_vector(joints, LIMBS[limb, 0])
    middle_joint = LIMBS[limb, 1]
    end_joint = LIMBS[limb, 2]
    upper_length = problem.bone_lengths[_FIRST_UPPER_BONE + limb]
    lower_length = problem.bone_lengths[_FIRST_LOWER_BONE + limb]
    best_middle = load_vector(joints, middle_joint)
    best_end = load_vector(joints, end_joint)
    best_cost = linearize_cost(joints, problem, equations)
    for upper_sign in (-1.0, 1.0):
        middle = _intersect_ray_with_sphere(problem, middle_joint, root, upper_length, upper_sign)
        store_vector(joints, middle_joint, middle)
        for lower_sign in (-1.0, 1.0):
            end = _intersect_ray_with_sphere(problem, end_joint, middle, lower_length, lower_sign)
            store_vector(joints, end_joint, end)
            cost = linearize_cost(joints, problem, equations)
            if cost < best_cost:
                best_middle = middle
                best_end = end
                best_cost = cost
    store_vector(joints, middle_joint, best_middle)
    store_vector(joints, end_joint, best_end)


@compile_kernel
def _intersect_ray_with_sphere(problem: PoseProblem, joint: int, center: Vector, radius: float, sign: float) -> Vector:
    """Return the near (`sign` -1) or far (+1) intersection of the joint's highest-weight ray with a sphere.

    Returns the ray's closest point if they do not intersect, and the prior mean if no view observes the joint.
    """
    view = int(np.argmax(problem.ray_weights[:, joint]))
    if problem.ray_weights[view, joint] == 0:
        return load_vector(problem.prior_means, joint)
    origin = load_vector(problem.origins, view)
    ray = load_vector(problem.rays[view], joint)
    to_center = subtract_vectors(center, origin)
    closest_range = dot(to_center, ray)
    discriminant = radius**2 - (dot(to_center, to_center) - closest_range**2)
    return add_vectors(origin, ray, closest_range + sign * math.sqrt(max(discriminant, 0.0)))


@compile_kernel
def _minimize_cost(joints: Array, free_joints: Array, problem: PoseProblem) -> float:
    """Run Levenberg-Marquardt on `free_joints` in place, and return the final cost."""
    equations = allocate_equations(free_joints)
    trial_equations = allocate_equations(free_joints)
    cost = linearize_cost(joints, problem, equations)
    damping = _INITIAL_DAMPING
    step = np.empty(3 * len(free_joints))
    for _ in range(_MAX_ITERATIONS):
        _solve_damped_step(equations, damping, trial_equations.hessian, step)
        _apply_step(joints, free_joints, step, 1.0)
        cost_reduction = cost - linearize_cost(joints, problem, trial_equations)
        if cost_reduction >= 0:
            equations, trial_equations = trial_equations, equations
            cost -= cost_reduction
            damping /= 3
            if cost_reduction < _MIN_COST_REDUCTION:
                break
        else:
            _apply_step(joints, free_joints, step, -1.0)
            damping = 10 * damping + 0.02
    return cost


@compile_kernel
def _apply_step(joints: Array, free_joints: Array, step: Array, scale: float) -> None:
    for index in range(len(step)):
        joints[free_joints[index // 3], index % 3] += scale * step[index]


@compile_kernel
def _solve_damped_step(equations: NormalEquations, damping: float, cholesky: Array, step: Array) -> None:
    """Solve (H + `damping` diag(H)) `step` = -gradient, using `cholesky` as scratch space for the factor.

    With at most 12 unknowns, the overhead of a LAPACK call would exceed the arithmetic.
    """
    size = len(step)
    for i in range(size):
        for j in range(i + 1):
            total = equations.hessian[i, j] * (1 + damping if i == j else 1)
            for k in range(j):
                total -= cholesky[i, k] * cholesky[j, k]
            cholesky[i, j] = math.sqrt(max(total, 1e-9)) if i == j else total / cholesky[j, j]
        total = -equations.gradient[i]
        for k in range(i):
            total -= cholesky[i, k] * step[k]
        step[i] = total / cholesky[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            step[i] -= cholesky[k, i] * step[k]
        step[i] /= cholesky[i, i]
