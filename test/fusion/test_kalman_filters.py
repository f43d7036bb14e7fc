"""The fusion filters' kernels against filterpy, and their Jacobians against finite differences."""

import numpy as np
import pytest
from filterpy import kalman
from filterpy.common import van_loan_discretization
from rig_simulator import CAMERA_PAIR, RigSimulator
from scenes import make_body, project_keypoints
from scipy.optimize import approx_fprime

from hierpose_ros.body.skeleton import JOINT_COUNT, LEFT_WRIST, LIMB_JOINTS
from hierpose_ros.fusion import fitting
from hierpose_ros.fusion.observations import collect_observations
from hierpose_ros.fusion.track_states import (
    CENTER,
    CROSS_BLOCK,
    POSITION_BLOCK,
    VELOCITY_BLOCK,
    TrackStates,
    predict_point,
    update_point,
)
from hierpose_ros.utils.arrays import normalize_vectors

TIME_CONSTANT_S = 0.15
BODY = make_body(0.5, -0.3, 40)
ORIGINS = np.array([pose[:3, 3] for pose in CAMERA_PAIR.values()])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def observations():
    simulator = RigSimulator()
    views = [simulator.lift_view(name, 0, project_keypoints([BODY], pose)) for name, pose in CAMERA_PAIR.items()]
    return collect_observations(views, views[0].stamp, np.ones(2))[0]


@pytest.fixture
def states(observations, rng):
    """One track, whose points have random velocities and fully populated covariances."""
    states = TrackStates.from_observations(observations, np.array([0]), camera_count=2)
    for point in range(CENTER + 1):
        mean = np.concatenate([states.points[0, point], rng.normal(size=3)])
        set_gaussian(states, point, mean, make_covariance(rng, 6, 0.05))
    return states


def make_covariance(rng, size, sigma):
    factor = rng.normal(0, sigma, (size, 2 * size))
    return factor @ factor.T / (2 * size)


def get_gaussian(states, point):
    """Return the mean (6,) and covariance (6, 6) of one point's position and velocity."""
    blocks = states.covariances[0, point]
    mean = np.concatenate([states.points[0, point], states.point_velocities[0, point]])
    cross_block = blocks[CROSS_BLOCK]
    return mean, np.block([[blocks[POSITION_BLOCK], cross_block], [cross_block.T, blocks[VELOCITY_BLOCK]]])


def set_gaussian(states, point, mean, covariance):
    states.points[0, point], states.point_velocities[0, point] = np.split(mean, 2)
    states.covariances[0, point, POSITION_BLOCK] = covariance[:3, :3]
    states.covariances[0, point, CROSS_BLOCK] = covariance[:3, 3:]
    states.covariances[0, point, VELOCITY_BLOCK] = covariance[3:, 3:]


def assert_gaussian_equals(states, point, expected_mean, expected_covariance, rtol=1e-9):
    mean, covariance = get_gaussian(states, point)
    np.testing.assert_allclose(mean, expected_mean, rtol=0, atol=rtol)
    np.testing.assert_allclose(covariance, expected_covariance, rtol=0, atol=rtol * expected_covariance.max())


def to_tuples(matrix):
    return tuple(map(tuple, matrix.tolist()))


def compute_ray_residuals(points, rays):
    """Return the flattened offsets of `points` (J, 3) from their nearest points on `rays` (2, J, 3)."""
    offsets = points - ORIGINS[:, None]
    return (offsets - rays * (offsets * rays).sum(-1, keepdims=True)).ravel()


def run_extended_update(mean, covariance, compute_residuals, variances):
    """Return filterpy's update toward zero residuals, with a finite-difference Jacobian."""
    jacobian = approx_fprime(mean, compute_residuals, 1e-6)
    return kalman.update(mean, covariance, jacobian @ mean - compute_residuals(mean), np.diag(variances), jacobian)


@pytest.mark.parametrize("interval_s", [1 / 60, 1 / 10])
def test_prediction_matches_filterpy(states, rng, interval_s):
    noise_density = make_covariance(rng, 3, 2.0)
    dynamics = np.kron([[0, 1], [0, -1 / TIME_CONSTANT_S]], np.eye(3))
    noise_input = np.kron([[0], [1]], np.linalg.cholesky(noise_density))
    transition, process_noise = van_loan_discretization(dynamics, noise_input, interval_s)
    expected_mean, expected_covariance = kalman.predict(*get_gaussian(states, CENTER), transition, process_noise)

    predict_point(states, 0, CENTER, interval_s, TIME_CONSTANT_S, to_tuples(noise_density))

    mean, covariance = get_gaussian(states, CENTER)
    np.testing.assert_allclose(mean, expected_mean, rtol=1e-9)
    np.testing.assert_allclose(covariance[3:], expected_covariance[3:], rtol=1e-9)
    # The position block of the process noise is an approximation.
    position_noise = covariance[:3, :3] - (expected_covariance - process_noise)[:3, :3]
    np.testing.assert_allclose(position_noise, process_noise[:3, :3], rtol=0.25 * interval_s / TIME_CONSTANT_S)


def test_transition_jacobian_matches_finite_differences(states):
    mean, covariance = get_gaussian(states, CENTER)

    def predict_without_noise(initial_mean):
        set_gaussian(states, CENTER, initial_mean, covariance)
        predict_point(states, 0, CENTER, 0.1, TIME_CONSTANT_S, to_tuples(np.zeros((3, 3))))
        return get_gaussian(states, CENTER)[0]

    jacobian = approx_fprime(mean, predict_without_noise, 1e-6)
    predict_without_noise(mean)
    assert_gaussian_equals(states, CENTER, jacobian @ mean, jacobian @ covariance @ jacobian.T, rtol=1e-6)


def test_update_matches_filterpy(states, rng):
    mean, covariance = get_gaussian(states, CENTER)
    measurement = mean[:3] + rng.normal(0, 0.1, 3)
    mean, covariance = kalman.update(mean, covariance, measurement, make_covariance(rng, 3, 0.03), np.eye(3, 6))

    update_point(states, 0, CENTER, tuple(mean[:3]), to_tuples(np.linalg.inv(covariance[:3, :3])))

    assert_gaussian_equals(states, CENTER, mean, covariance)


def test_joint_update_matches_filterpy_with_finite_difference_jacobian(states, rng):
    # The rays pass through the joints, so the robust loss leaves their weights unchanged.
    joints = states.points[0, :CENTER].copy()
    rays = normalize_vectors(joints - ORIGINS[:, None])
    weights = rng.uniform(500, 2000, (2, JOINT_COUNT))
    expected = run_extended_update(
        *get_gaussian(states, LEFT_WRIST),
        lambda state: compute_ray_residuals(state[None, :3], rays[:, [LEFT_WRIST]]),
        np.repeat(1 / weights[:, LEFT_WRIST], 3),
    )

    prior = fitting._PosePrior(joints, np.linalg.inv(states.joint_covariances[0]))
    fitting._update_joints(states, 0, joints, fitting._RayBundle(ORIGINS, rays, weights), prior)

    assert_gaussian_equals(states, LEFT_WRIST, *expected, rtol=1e-6)


def test_center_update_matches_filterpy_with_finite_difference_jacobian(states, observations, rng):
    mean, covariance = get_gaussian(states, CENTER)
    pose = states.points[0, :CENTER].copy()
    rays = normalize_vectors(mean[:3] + np.array([0.01, -0.02, 0.015]) + pose - ORIGINS[:, None])
    weights = rng.uniform(500, 2000, (2, JOINT_COUNT))
    joint_variance = 0.02**2
    ray_variances = (1 / weights[:, LIMB_JOINTS] + joint_variance) / fitting._CENTER_WEIGHT_FACTOR
    expected = run_extended_update(
        mean,
        covariance,
        lambda state: compute_ray_residuals(state[:3] + pose[LIMB_JOINTS], rays[:, LIMB_JOINTS]),
        np.repeat(ray_variances, 3),
    )

    # An interval of zero gives the monocular ranges no weight.
    prior = fitting._PosePrior(pose, np.tile(np.eye(3) / joint_variance, (JOINT_COUNT, 1, 1)))
    indices = np.arange(2)
    bundle = fitting._RayBundle(ORIGINS, rays, weights)
    fitting._update_center(states, 0, observations, indices, indices, 0.0, bundle, prior)

    assert_gaussian_equals(states, CENTER, *expected, rtol=1e-4)
