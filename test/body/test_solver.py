"""The cost's derivatives against finite differences, and the solver against SciPy and known poses."""

import numpy as np
import pytest
from scenes import make_body
from scipy.optimize import approx_fprime, minimize

from hierpose_ros.body.bones import REST_LENGTHS
from hierpose_ros.body.cost_terms import NormalEquations, PoseProblem, allocate_equations, linearize_cost
from hierpose_ros.body.skeleton import (
    JOINT_COUNT,
    LEFT_ANKLE,
    LEFT_ELBOW,
    LEFT_HIP,
    LEFT_KNEE,
    LIMBS,
    NOSE,
    TORSO,
)
from hierpose_ros.body.solver import _solve_damped_step, compute_joint_covariances, solve_pose
from hierpose_ros.utils.arrays import compute_norm, normalize_vectors

CAMERA_ORIGINS = np.array([[-3.0, 0.5, 1.0], [0.5, 3.0, 1.2], [2.0, -2.5, 1.5]])
ALL_JOINTS = np.arange(JOINT_COUNT)
LEFT_LEG = LIMBS[2, 1:]


def make_problem(observed_joints, prior_means, view_count=1, prior_sigma=0.1):
    origins = CAMERA_ORIGINS[:view_count]
    return PoseProblem(
        origins=origins,
        rays=normalize_vectors(observed_joints - origins[:, None]),
        ray_weights=np.full((view_count, JOINT_COUNT), 1e5),
        prior_means=prior_means,
        prior_information=np.tile(np.eye(3) / prior_sigma**2, (JOINT_COUNT, 1, 1)),
        bone_lengths=REST_LENGTHS,
        length_weight=400.0,
        limit_weight=25.0,
    )


def evaluate_cost(joints, problem, free_joints, step=0.0):
    """Return the cost and the normal equations after adding the flat vector `step` to the free joints."""
    joints = joints.copy()
    joints[free_joints] += np.broadcast_to(step, 3 * len(free_joints)).reshape(-1, 3)
    equations = allocate_equations(free_joints.copy())
    return linearize_cost(joints, problem, equations), equations


def assert_gradient_matches_finite_differences(joints, problem, free_joints):
    def compute_cost(step):
        return evaluate_cost(joints, problem, free_joints, step)[0]

    expected = [(compute_cost(step) - compute_cost(-step)) / 2e-6 for step in 1e-6 * np.eye(3 * len(free_joints))]
    _, equations = evaluate_cost(joints, problem, free_joints)
    assert equations.gradient == pytest.approx(np.array(expected), rel=1e-4, abs=1e-3)


@pytest.fixture
def true_joints():
    return make_body(0, 0, 40, stature=1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "free_joints",
    [TORSO, *LIMBS[:, 1:], np.array([NOSE])],
    ids=["torso", "left_arm", "right_arm", "left_leg", "right_leg", "nose"],
)
def test_gradient_of_each_solver_level_matches_finite_differences(true_joints, free_joints, seed):
    joints = true_joints + np.random.default_rng(seed).normal(0, 0.12, true_joints.shape)
    problem = make_problem(true_joints, true_joints + 0.02, view_count=2)
    assert_gradient_matches_finite_differences(joints, problem, free_joints)


def test_whole_body_gradient_without_angle_limits_matches_finite_differences(true_joints):
    """The offline smoother frees all joints. The limits are omitted: their Jacobians fix the torso axes."""
    joints = true_joints + np.random.default_rng(0).normal(0, 0.12, true_joints.shape)
    problem = make_problem(true_joints, true_joints + 0.02, view_count=2)._replace(limit_weight=0.0)
    assert_gradient_matches_finite_differences(joints, problem, ALL_JOINTS)


def test_hessian_at_zero_residual_matches_finite_differences(true_joints):
    problem = make_problem(true_joints, true_joints, view_count=2)._replace(limit_weight=0.0)
    expected = approx_fprime(
        np.zeros(true_joints.size), lambda step: evaluate_cost(true_joints, problem, ALL_JOINTS, step)[1].gradient
    )
    _, equations = evaluate_cost(true_joints, problem, ALL_JOINTS)
    assert equations.hessian == pytest.approx(expected, rel=1e-4, abs=0.01)


@pytest.mark.parametrize(
    ("thighs", "shanks", "shank_scale"),
    [(5, -8, 1.2), (-40, -50, 1.0), (5, 45, 1.0), (60, -105, 1.0)],
    ids=["bone_length", "hip_extension", "knee_hyperextension", "knee_hyperflexion"],
)
def test_single_penalty_has_the_gauss_newton_hessian(thighs, shanks, shank_scale):
    joints = make_body(0, 0, 40, stature=1, thighs=thighs, shanks=shanks)
    joints[LEFT_ANKLE] = joints[LEFT_KNEE] + shank_scale * (joints[LEFT_ANKLE] - joints[LEFT_KNEE])
    problem = make_problem(joints, joints, view_count=0, prior_sigma=np.inf)
    cost, equations = evaluate_cost(joints, problem, LEFT_LEG)
    assert cost > 0.1
    assert_gradient_matches_finite_differences(joints, problem, LEFT_LEG)
    # For one residual r with weight w, the cost is w r^2 / 2, the gradient is w r J and the Hessian is w J J^T.
    assert equations.hessian == pytest.approx(np.outer(equations.gradient, equations.gradient) / (2 * cost))


def test_damped_step_matches_numpy():
    rng = np.random.default_rng(0)
    jacobian = rng.normal(size=(20, 12))
    hessian = jacobian.T @ jacobian
    gradient = rng.normal(size=12)
    step = np.empty(12)
    _solve_damped_step(NormalEquations(ALL_JOINTS, hessian, gradient), 0.3, np.empty((12, 12)), step)
    assert step == pytest.approx(np.linalg.solve(hessian + 0.3 * np.diag(np.diag(hessian)), -gradient))


def test_torso_reaches_the_same_minimum_as_scipy(true_joints):
    joints = true_joints + np.random.default_rng(0).normal(0, 0.03, true_joints.shape)
    problem = make_problem(true_joints, joints.copy())
    expected_cost = minimize(lambda step: evaluate_cost(joints, problem, TORSO, step)[0], np.zeros(12)).fun
    solve_pose(joints, problem)
    assert evaluate_cost(joints, problem, TORSO)[0] == pytest.approx(expected_cost, abs=0.05)


@pytest.mark.parametrize("view_count", [2, 3])
def test_multiple_views_recover_the_pose_from_a_poor_initial_estimate(view_count):
    true_joints = make_body(0, 0, 40, stature=1, stride=12)
    joints = make_body(0.05, -0.05, 10, stature=1)
    solve_pose(joints, make_problem(true_joints, joints.copy(), view_count, prior_sigma=0.5))
    assert compute_norm(joints - true_joints).max() < 0.005


def test_angle_limits_resolve_the_depth_ambiguity_of_a_knee():
    true_joints = make_body(0, 0, 180, stature=1, thighs=40, shanks=-40)
    joints = true_joints.copy()
    joints[LEFT_KNEE, 0] *= -1
    problem = make_problem(true_joints, joints.copy(), prior_sigma=0.3)
    problem.prior_information[[*TORSO, LEFT_ANKLE]] *= 1e4
    solve_pose(joints, problem)
    assert joints[LEFT_KNEE, 0] < joints[LEFT_HIP, 0] - 0.1


def test_outlier_keypoint_does_not_displace_its_joint():
    true_joints = make_body(0, 0, 180, stature=1)
    observed_joints = true_joints.copy()
    observed_joints[LEFT_ELBOW] += (0, 0.5, 0)
    joints = true_joints.copy()
    solve_pose(joints, make_problem(observed_joints, true_joints, prior_sigma=0.02))
    assert compute_norm(joints - true_joints)[LEFT_ELBOW] < 0.02


def test_posterior_is_narrow_across_the_ray_and_ignores_an_outlier(true_joints):
    observed_joints = true_joints.copy()
    observed_joints[LEFT_ELBOW] += (0, 1, 0)
    problem = make_problem(observed_joints, true_joints, prior_sigma=0.03)
    problems = PoseProblem(*(field[None] if isinstance(field, np.ndarray) else field for field in problem))
    (covariances,) = compute_joint_covariances(true_joints[None], problems)

    ray = problem.rays[0, LEFT_KNEE]
    distance = compute_norm(true_joints[LEFT_KNEE] - problem.origins[0])
    information = np.eye(3) / 0.03**2 + 1e5 / distance**2 * (np.eye(3) - np.outer(ray, ray))
    assert covariances[LEFT_KNEE] == pytest.approx(np.linalg.inv(information))
    assert np.sqrt(np.linalg.eigvalsh(covariances[LEFT_ELBOW])) == pytest.approx(0.03, rel=0.02)
