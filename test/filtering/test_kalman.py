import numpy as np
import pytest
from filterpy.kalman import KalmanFilter

from hierpose_ros.filtering import kalman


def make_covariances(rng, batch_shape, size):
    factors = rng.normal(size=(*batch_shape, size, size))
    return factors @ factors.swapaxes(-1, -2) + 0.1 * np.eye(size)


@pytest.mark.parametrize("batch_shape", [(), (4,), (2, 3)])
@pytest.mark.parametrize(("state_size", "measurement_size"), [(1, 1), (10, 2), (3, 5)])
def test_update_matches_filterpy(batch_shape, state_size, measurement_size):
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(*batch_shape, state_size))
    covariance = make_covariances(rng, batch_shape, state_size)
    residual = rng.normal(size=(*batch_shape, measurement_size))
    jacobian = rng.normal(size=(*batch_shape, measurement_size, state_size))
    noise = make_covariances(rng, batch_shape, measurement_size)

    new_mean, new_covariance, log_likelihood = kalman.update_state(mean, covariance, residual, jacobian, noise)
    projected_variance = kalman.project_variance(covariance, jacobian)

    for index in np.ndindex(batch_shape):
        reference = KalmanFilter(state_size, measurement_size)
        reference.x = mean[index]
        reference.P = covariance[index]
        reference.update(jacobian[index] @ mean[index] + residual[index], R=noise[index], H=jacobian[index])
        assert new_mean[index] == pytest.approx(reference.x)
        assert new_covariance[index] == pytest.approx(reference.P)
        constant_term = -measurement_size / 2 * np.log(2 * np.pi)
        assert log_likelihood[index] + constant_term == pytest.approx(reference.log_likelihood)
        assert projected_variance[index] == pytest.approx(np.diag(reference.S - noise[index]))


def test_make_diagonal_builds_one_matrix_per_row():
    assert kalman.make_diagonal(np.array([[1, 2], [3, 4]])).tolist() == [[[1, 0], [0, 2]], [[3, 0], [0, 4]]]


def make_linear_problem():
    """Return a mean (4,), its covariance, and the residuals, Jacobian and variances of three measurements."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(4, 4))
    return rng.normal(size=4), factor @ factor.T, rng.normal(size=3), rng.normal(size=(3, 4)), rng.uniform(0.1, 1, 3)


def test_sequential_update_matches_the_joint_update():
    mean, covariance, residuals, jacobian, variances = make_linear_problem()
    expected = kalman.update_state(mean, covariance, residuals, jacobian, np.diag(variances))
    actual = kalman.update_sequentially(*(array[None, None, None] for array in make_linear_problem()), np.inf)
    for value, expected_value in zip(actual, expected, strict=True):
        assert np.allclose(value[0, 0, 0], expected_value)


def test_mixture_update_matches_the_merged_updates_of_its_components():
    mean, covariance, residuals, jacobian, variances = make_linear_problem()
    weights = np.array([0.7, 0.2, 0.1])
    innovations = residuals - jacobian @ mean
    means, covariances, log_likelihoods = kalman.update_state(
        mean, covariance, innovations[:, None], jacobian[:, None], variances[:, None, None]
    )
    likelihoods = weights * np.exp(log_likelihoods)
    expected = *kalman.merge_gaussians(likelihoods / likelihoods.sum(), means, covariances), np.log(likelihoods.sum())
    measurement = (array[None] for array in (jacobian, residuals, variances, weights))
    for value, expected_value in zip(
        kalman.filter_mixture_measurements(mean, covariance, *measurement), expected, strict=True
    ):
        assert np.allclose(value, expected_value)
