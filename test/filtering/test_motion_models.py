import numpy as np
import pytest
from filterpy.common import van_loan_discretization

from hierpose_ros.filtering.motion_models import discretize_damped_velocity


def discretize_with_filterpy(interval_s, time_constant_s):
    """Return the exact transition matrix and process noise for white acceleration of unit spectral density."""
    return van_loan_discretization(np.array([[0, 1], [0, -1 / time_constant_s]]), np.array([[0], [1]]), interval_s)


@pytest.mark.parametrize("time_constant_s", [0.15, 10.0])
@pytest.mark.parametrize("interval_s", [0.0, 1 / 60, 0.1, 1.0])
def test_transition_and_velocity_noise_match_filterpy(interval_s, time_constant_s):
    step = discretize_damped_velocity(interval_s, time_constant_s)
    transition, noise = discretize_with_filterpy(interval_s, time_constant_s)
    assert np.array([[1, step.position_gain_s], [0, step.velocity_decay]]) == pytest.approx(transition)
    assert [step.cross_noise, step.velocity_noise] == pytest.approx(noise[1])


@pytest.mark.parametrize(("interval_s", "min_ratio"), [(0.001, 0.99), (0.1, 0.8), (1.0, 1 / 3)])
def test_position_noise_approximates_filterpy_and_keeps_the_covariance_positive(interval_s, min_ratio):
    step = discretize_damped_velocity(interval_s, 0.15)
    _, noise = discretize_with_filterpy(interval_s, 0.15)
    assert min_ratio < step.position_noise / noise[0, 0] <= 1
    assert step.position_noise * step.velocity_noise > step.cross_noise**2
