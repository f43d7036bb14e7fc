"""The root filters against filterpy and finite differences. test_stage.py tests their accuracy."""

import numpy as np
import pytest
from filterpy.kalman import rts_smoother
from scipy.optimize import approx_fprime

from hierpose_ros.geometry.plane import Plane
from hierpose_ros.lifting import placement, root_motion
from hierpose_ros.lifting.placement import RootFilterBank, RootMeasurements, linearize_measurements
from hierpose_ros.lifting.root_motion import POSITION, STATE_SIZE, VELOCITY, MotionStep, discretize_dynamics
from hierpose_ros.utils.arrays import normalize_vectors

UP = np.array([0.0, 0.0, 1.0])
HEADINGS = np.array([[0.0, 1.0, 0.0]])
GROUND = Plane(np.r_[UP, 1.6], np.diag([0.0, 0.0, 0.0, 0.05**2]))


def make_measurements(position):
    """Return the measurements of a mid-hip at `position`, in statures from the camera."""
    log_range = np.log(np.linalg.norm(position))
    values = normalize_vectors(np.array(position)), 0.005, log_range, 0.05, 0.5, 0.02
    return RootMeasurements(*(np.array([value]) for value in values))


def make_step(interval_s=0.1, displacement=(0.0, 0.0, 0.0), velocity_sigma=0.0):
    values = interval_s, UP, displacement, velocity_sigma**2 * np.eye(3), 0.0
    return MotionStep(*(np.array([value]) for value in values))


def run_filters(positions, step, ground=GROUND):
    filters = RootFilterBank.from_measurements(make_measurements(positions[0]), HEADINGS, UP)
    for position in positions:
        filters = filters.predict_state(step, HEADINGS).update_state(make_measurements(position), ground)
    return filters


def test_measurement_jacobians_match_finite_differences():
    measurements = make_measurements([5.0, 1.0, -0.4])
    filters = RootFilterBank.from_measurements(measurements, HEADINGS, UP)
    means = filters.means + np.random.default_rng(0).normal(0, 0.1, filters.means.shape)

    def compute_negated_residuals(increment):
        return -linearize_measurements(means + increment, measurements, GROUND, filters.ground_sigmas_m)[0].ravel()

    _, jacobians, _ = linearize_measurements(means, measurements, GROUND, filters.ground_sigmas_m)
    expected = approx_fprime(np.zeros(STATE_SIZE), compute_negated_residuals, 1e-7)
    assert jacobians.reshape(-1, STATE_SIZE) == pytest.approx(expected, abs=1e-6)


def test_two_short_predictions_equal_one_long_one():
    states = RootFilterBank.create_uninitialized(1).compute_mean_state()
    transition, inputs, noise = (term[0] for term in discretize_dynamics(states, make_step(0.01, (1, 0, 0)), HEADINGS))
    expected = [term[0] for term in discretize_dynamics(states, make_step(0.02, (2, 0, 0)), HEADINGS)]
    assert transition @ transition == pytest.approx(expected[0])
    assert np.einsum("mij,mj->mi", transition, inputs) + inputs == pytest.approx(expected[1])
    assert transition @ noise @ transition.swapaxes(-1, -2) + noise == pytest.approx(expected[2], rel=0.05)


def test_smoother_gain_of_a_single_mode_matches_filterpy(monkeypatch):
    monkeypatch.setattr(root_motion, "_MODE_SWITCH_RATE_HZ", 1e-12)
    monkeypatch.setattr(placement, "_SMOOTHER_RANGE_DIFFUSION", 0.0)
    step = make_step(displacement=(0.3, 0, 0))
    filters = run_filters([[5.0, 1.0, -0.4]], step)
    filters.mode_probabilities[:] = (0, 0, 1)
    transitions, _, noise = discretize_dynamics(filters.compute_mean_state(), step, HEADINGS)
    inputs = filters.means[0, 0, 2], filters.covariances[0, 0, 2], transitions[0, 2], noise[0, 2]
    _, _, expected_gains, _ = rts_smoother(*(np.array([value, value]) for value in inputs))
    _, _, gains = filters.compute_smoother_terms(step, HEADINGS)
    assert gains[0, 0] == pytest.approx(expected_gains[0], abs=1e-5)


def test_noisy_bearings_do_not_bias_the_range():
    rng = np.random.default_rng(0)
    angles = 0.08 * np.sin(0.1 * np.arange(400)) + rng.normal(0, 0.005, 400)
    positions = 6 * np.column_stack([np.cos(angles), np.sin(angles), np.full(400, -0.07)])
    unknown_ground = Plane(GROUND.coefficients, np.diag([0.0, 0.0, 0.0, 100.0]))
    filters = run_filters(positions, make_step(), unknown_ground)
    assert np.linalg.norm(filters.compute_mean_state()[0, POSITION]) == pytest.approx(6, rel=0.03)
    assert filters.merge_hypotheses().stature == pytest.approx(1.7, rel=0.03)


def test_standing_person_is_triangulated_from_a_moving_camera():
    stature = 1.9
    positions = [np.array([20 - 0.5 * index, 5, 0.5 * stature - 1.6]) / stature for index in range(30)]
    unknown_ground = Plane(GROUND.coefficients, np.diag([0.0, 0.0, 0.0, 100.0]))
    estimate = run_filters(positions, make_step(displacement=(0.5, 0, 0)), unknown_ground).merge_hypotheses()
    assert estimate.offset[0] == pytest.approx(stature * positions[-1], abs=0.2)


def test_uncertain_camera_motion_does_not_become_a_persons_velocity():
    positions = [[6.0, 1.0, -0.44]] * 20
    filters = run_filters(positions, make_step())
    coasting_step = make_step(displacement=(0.3, 0, 0), velocity_sigma=3.0)
    for position in positions[:10]:
        filters = filters.predict_state(coasting_step, HEADINGS).update_state(make_measurements(position), GROUND)
    assert np.linalg.norm(filters.compute_mean_state()[0, VELOCITY]) < 0.2
    assert filters.merge_hypotheses().add_camera_velocity_error(coasting_step).velocity_covariance[0, 0, 0] > 9
