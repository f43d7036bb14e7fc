"""The linearized measurements against finite differences of their costs."""

import numpy as np
import pytest
from scenes import make_camera_pose
from scipy.optimize import approx_fprime

from hierpose_ros.body.population import BODY_CLASSES
from hierpose_ros.geometry.transforms import make_level_axes
from hierpose_ros.ground.measurements import linearize_contacts, linearize_paths
from hierpose_ros.ground.pedestrians import PedestrianEvidence
from hierpose_ros.records import Feet
from hierpose_ros.utils.arrays import normalize_vectors

NORMAL = make_camera_pose(pitch=10, roll=5)[2, :3]
TANGENTS = make_level_axes(NORMAL, np.array([0.0, 0.0, 1.0]))[:2]
CONTACTS = np.array([[0.5, 0.3, 3.5], [-1.0, 0.1, 5.5], [1.5, 0.2, 4.5]])


@pytest.fixture
def evidence():
    """One person who was observed at each of CONTACTS, with equal weights."""
    evidence = PedestrianEvidence.create_empty(np.zeros(0, int))
    for contact in CONTACTS:
        sigmas = np.array([0.05])
        feet = Feet(0, "camera", np.array([4]), contact[None], sigmas, sigmas, NORMAL[None], sigmas)
        evidence = evidence.predict_state(np.eye(3), np.zeros(3), 0.0, 0.2).add_feet(feet, 1.65)
    return evidence


def test_contact_model_is_the_height_of_the_scaled_mean_contact(evidence):
    state = np.array([1e-3, -2e-3, 1.6])
    model = linearize_contacts(evidence, NORMAL[None], TANGENTS[None], np.array([1.65]))
    normal = normalize_vectors(NORMAL + state[:2] @ TANGENTS)
    expected = evidence.mean_contacts[0] @ normal + state[2] / BODY_CLASSES.statures_m
    assert evidence.mean_contacts[0] == pytest.approx(CONTACTS.mean(0), abs=0.01)
    assert model.jacobians[0, 0] @ state - model.residuals[0, 0] == pytest.approx(expected, abs=1e-5)


def test_path_model_has_the_gradient_of_the_cost_with_the_best_depth(evidence):
    def compute_cost(tilt):
        depths = CONTACTS @ normalize_vectors(NORMAL + tilt @ TANGENTS)
        residuals = 1 - depths * depths.sum() / (depths @ depths)
        return evidence.moments[0, 3, 3] * np.square(residuals).mean() / 2

    model = linearize_paths(evidence, NORMAL[None], TANGENTS[None])
    gradient = -model.residuals[0, :, 0] @ model.jacobians[0, :, 0, :2]
    assert gradient == pytest.approx(approx_fprime(np.zeros(2), compute_cost, 1e-7), rel=0.05)
