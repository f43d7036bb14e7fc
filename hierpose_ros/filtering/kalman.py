"""The Kalman measurement update, batched over any leading axes."""

import numpy as np

from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel


def update_state(
    mean: Array, covariance: Array, residual: Array, jacobian: Array, noise: Array
) -> tuple[Array, Array, Array]:
    """Condition a Gaussian state on a measurement.

    Shapes: `mean` (..., n), `covariance` (..., n, n), `residual` (..., m), which is measured minus predicted,
    `jacobian` (..., m, n) and `noise` (..., m, m). Returns the posterior mean, the posterior covariance, and the
    measurement's log likelihood without its constant term, -m/2 log(2 pi).
    """
    cross_covariance = jacobian @ covariance
    innovation_covariance = cross_covariance @ jacobian.swapaxes(-1, -2) + noise
    # One solve gives the transposed Kalman gain and, in its last column, the information-weighted residual.
    solution = np.linalg.solve(innovation_covariance, np.concatenate([cross_covariance, residual[..., None]], axis=-1))
    corrections = cross_covariance.swapaxes(-1, -2) @ solution
    covariance = covariance - corrections[..., :-1]
    mahalanobis_squared = (residual * solution[..., -1]).sum(-1)
    log_likelihood = -0.5 * (mahalanobis_squared + np.linalg.slogdet(innovation_covariance)[1])
    return mean + corrections[..., -1], (covariance + covariance.swapaxes(-1, -2)) / 2, log_likelihood


def project_variance(covariance: Array, jacobian: Array) -> Array:
    """Return the variances (..., m) of the predicted measurements: the diagonal of H P H^T."""
    return ((jacobian @ covariance) * jacobian).sum(-1)


def make_diagonal(variances: Array) -> Array:
    """Return diagonal matrices (..., m, m) with the given `variances` (..., m)."""
    return variances[..., None] * np.eye(variances.shape[-1])


def merge_gaussians(
    weights: Array, means: Array, covariances: Array, mean_weights: Array | None = None
) -> tuple[Array, Array]:
    """Collapse mixtures of K Gaussians by moment matching: `weights` (..., K), `means` (..., K, n).

    With `mean_weights`, they give the mean instead, and the covariance is the mixture's second moment about it.
    """
    row_weights = weights[..., None, :]
    mean = (row_weights if mean_weights is None else mean_weights[..., None, :]) @ means
    deviations = means - mean
    between = (deviations.swapaxes(-1, -2) * row_weights) @ deviations
    within = row_weights @ covariances.reshape(*covariances.shape[:-2], means.shape[-1] ** 2)
    return mean[..., 0, :], within.reshape(between.shape) + between


@compile_kernel
def update_sequentially(
    means: Array,
    covariances: Array,
    residuals: Array,
    jacobians: Array,
    variances: Array,
    max_mahalanobis_squared: float,
) -> tuple[Array, Array, Array]:
    """Like `update_state`, for m independent measurements with `variances` (..., m), and robust to outliers.

    A measurement's noise is inflated until its squared Mahalanobis distance is at most `max_mahalanobis_squared`.
    """
    means = means.copy()
    covariances = covariances.copy()
    log_likelihoods = np.zeros(means.shape[:-1])
    state_size = means.shape[-1]
    cross_covariance = np.empty(state_size)
    correction = np.empty(state_size)
    for index in np.ndindex(log_likelihoods.shape):
        covariance = covariances[index]
        correction[:] = 0
        for measurement, jacobian in enumerate(jacobians[index]):
            innovation = residuals[index][measurement]
            variance = variances[index][measurement]
            cross_covariance[:] = 0
            for row in range(state_size):
                for column in range(state_size):
                    cross_covariance[row] += covariance[row, column] * jacobian[column]
                innovation -= jacobian[row] * correction[row]
                variance += jacobian[row] * cross_covariance[row]
            variance = max(variance, innovation**2 / max_mahalanobis_squared)
            log_likelihoods[index] -= (innovation**2 / variance + np.log(variance)) / 2
            for row in range(state_size):
                correction[row] += cross_covariance[row] * innovation / variance
                for column in range(state_size):
                    covariance[row, column] -= cross_covariance[row] * cross_covariance[column] / variance
        for row in range(state_size):
            means[index][row] += correction[row]
    return means, covariances, log_likelihoods


@compile_kernel
def filter_mixture_measurements(
    mean: Array, covariance: Array, jacobians: Array, residuals: Array, variances: Array, weights: Array
) -> tuple[Array, Array, float]:
    """Condition one Gaussian on m scalar measurements with Gaussian-mixture noise, by assumed-density filtering.

    Component k of measurement i has the probability `weights[i, k]` and the model `residuals[i, k] = jacobians[i, k] @
    state + noise`, with `variances[i, k]`. Returns the mean, the covariance and the log likelihood, as `update_state`.
    """
    mean = mean.copy()
    covariance = covariance.copy()
    state_size = len(mean)
    component_count = weights.shape[1]
    cross_covariances = np.empty((component_count, state_size))
    gains = np.empty(component_count)
    precisions = np.empty(component_count)
    likelihoods = np.empty(component_count)
    correction = np.empty(state_size)
    log_likelihood = 0.0
    for measurement in range(len(weights)):
        cross_covariances[:] = 0
        total = 1e-300
        for component, jacobian in enumerate(jacobians[measurement]):
            innovation = residuals[measurement, component]
            variance = variances[measurement, component]
            for row in range(state_size):
                for column in range(state_size):
                    cross_covariances[component, row] += covariance[row, column] * jacobian[column]
                innovation -= jacobian[row] * mean[row]
                variance += jacobian[row] * cross_covariances[component, row]
            gains[component] = innovation / variance
            precisions[component] = 1 / variance
            density = np.exp(-innovation * gains[component] / 2) / np.sqrt(variance)
            likelihoods[component] = weights[measurement, component] * density
            total += likelihoods[component]
        log_likelihood += np.log(total)
        correction[:] = 0
        for component, cross_covariance in enumerate(cross_covariances):
            probability = likelihoods[component] / total
            curvature = probability * (gains[component] ** 2 - precisions[component])
            for row in range(state_size):
                correction[row] += probability * gains[component] * cross_covariance[row]
                for column in range(state_size):
                    covariance[row, column] += curvature * (cross_covariance[row] * cross_covariance[column])
        for row in range(state_size):
            mean[row] += correction[row]
            for column in range(state_size):
                covariance[row, column] -= correction[row] * correction[column]
    return mean, covariance, log_likelihood
