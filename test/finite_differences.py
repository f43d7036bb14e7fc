"""Numerical reference for analytic Jacobians."""

import numpy as np


def compute_numerical_jacobian(function, parameter_count, step=1e-6):
    """Return the central-difference Jacobian (..., parameter_count) of `function(increment)` at zero."""
    increments = step * np.eye(parameter_count)
    return np.stack([(function(increment) - function(-increment)) / (2 * step) for increment in increments], axis=-1)
