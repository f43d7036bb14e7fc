import numpy as np
import pytest
from finite_differences import compute_numerical_jacobian
from scenes import make_camera_pose
from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.transforms import invert_transform, make_transform, transform_points
from hierpose_ros.odometry.bundle_adjustment import (
    CAUCHY_SCALE,
    BundleProblem,
    adjust_bundle,
    build_normal_equations,
    compute_reprojection_errors,
    linearize_projection,
)

POSES = np.array([make_camera_pose(index, 0.1 * index, yaw=3 * index, pitch=index) for index in range(4)])
SIGMA = 1e-3


def perturb_pose(pose, increment):
    return pose @ make_transform(Rotation.from_rotvec(increment[3:]).as_matrix(), increment[:3])


def project_landmarks(poses, hosts, host_points, inverse_depths):
    """Return the normalized coordinates (N, K, 2) of each landmark; NaN in the cameras before its host."""
    observations = np.full((len(hosts), len(poses), 2), np.nan)
    for landmark, host in enumerate(hosts):
        map_point = transform_points(poses[host], np.append(host_points[landmark], 1) / inverse_depths[landmark])
        for camera in range(host, len(poses)):
            point = transform_points(invert_transform(poses[camera]), map_point)
            observations[landmark, camera] = point[:2] / point[2]
    return observations


def make_problem(landmark_count):
    """Return a noise-free problem at its optimum."""
    rng = np.random.default_rng(0)
    hosts = np.arange(landmark_count) % 2
    inverse_depths = rng.uniform(0.03, 0.12, landmark_count)
    observations = project_landmarks(POSES, hosts, rng.uniform(-0.5, 0.5, (landmark_count, 2)), inverse_depths)
    prior_information = np.ones(landmark_count)
    return BundleProblem(
        POSES.copy(), hosts, observations, inverse_depths, inverse_depths.copy(), prior_information, SIGMA
    )


def test_projection_jacobian_matches_finite_differences():
    def linearize_at(increment):
        map_from_camera = perturb_pose(POSES[2], increment[:6])
        map_from_host = perturb_pose(POSES[1], increment[6:12])
        camera_from_host = (invert_transform(map_from_camera) @ map_from_host)[:3].copy()
        jacobian = np.empty((2, 13))
        projection = linearize_projection(camera_from_host, (0.3, -0.2), 0.15 + increment[12], jacobian)
        return np.array(projection), jacobian

    expected = compute_numerical_jacobian(lambda increment: linearize_at(increment)[0], 13)
    assert np.allclose(linearize_at(np.zeros(13))[1], expected, atol=1e-6)


@pytest.mark.parametrize("first_free_index", [0, 1, 3])
def test_normal_equations_match_a_dense_finite_difference_reference(first_free_index):
    problem = make_problem(6)
    problem.observations[:] += np.random.default_rng(1).normal(0, 2 * SIGMA, problem.observations.shape)
    problem.observations[0, 2] = np.nan
    problem.prior_means[:] += 0.5
    hosts = problem.host_keyframe_indices
    host_points = problem.observations[np.arange(6), hosts]

    def compute_residuals(increment):
        poses = [perturb_pose(pose, step) for pose, step in zip(POSES, increment[:24].reshape(4, 6), strict=True)]
        predictions = project_landmarks(poses, hosts, host_points, problem.inverse_depths + increment[24:])
        return np.nan_to_num(predictions - problem.observations) / SIGMA

    residuals = compute_residuals(np.zeros(30))
    jacobians = compute_numerical_jacobian(compute_residuals, 30)
    errors = np.linalg.norm(residuals, axis=-1)
    weights = 1 / (1 + (errors / CAUCHY_SCALE) ** 2)
    hessian = np.einsum("nk,nkai,nkaj->ij", weights, jacobians, jacobians)
    gradient = np.einsum("nk,nkai,nka->i", weights, jacobians, residuals)

    equations = build_normal_equations(problem, first_free_index)
    free = slice(6 * first_free_index, 24)
    assert np.allclose(equations.pose_hessian, hessian[free, free], atol=0.01)
    assert np.allclose(equations.cross_hessian, hessian[24:, free], atol=0.01)
    assert np.allclose(equations.depth_hessian, hessian.diagonal()[24:] + 1, rtol=1e-7)
    assert np.allclose(equations.pose_gradient, gradient[free], atol=1e-4)
    assert np.allclose(equations.depth_gradient, gradient[24:] - 0.5, atol=1e-4)
    assert np.allclose(equations.errors, errors[:, -1])


def test_adjustment_recovers_the_free_poses_and_exposes_an_outlier():
    problem = make_problem(60)
    problem.poses[2] = perturb_pose(POSES[2], np.array([0.02, 0, -0.03, 0.002, 0, 0]))
    problem.poses[3] = perturb_pose(POSES[3], np.array([0, 0.02, 0.03, 0, -0.002, 0.001]))
    problem.inverse_depths[:] *= 1.03
    problem.observations[0, -1] += 0.05
    adjust_bundle(problem, first_free_index=2, iteration_count=15)
    assert np.array_equal(problem.poses[:2], POSES[:2])
    assert np.allclose(problem.poses, POSES, atol=1e-3)
    assert np.flatnonzero(compute_reprojection_errors(problem) > 1).tolist() == [0]
