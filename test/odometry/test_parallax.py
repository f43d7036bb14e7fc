import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.odometry.parallax import RotationFit, fit_background_rotation, fit_rotation

CAMERA = Camera.from_fov(80, 1200, 400)
POINTS = np.random.default_rng(0).uniform((-0.8, -0.27), (0.8, 0.27), (300, 2))
RAYS = np.column_stack([POINTS, np.ones(len(POINTS))])
AT_REST = RotationFit(np.eye(3), 0.0)


def normalize_points(points):
    return points[:, :2] / points[:, 2:]


def fit_background(points, previous_fit=AT_REST):
    return fit_background_rotation(POINTS, points, CAMERA, previous_fit, include_margins=False)


def test_rotation_is_recovered_despite_outliers():
    expected = Rotation.from_rotvec([0.01, -0.03, 0.005]).as_matrix()
    points = normalize_points(RAYS @ expected)
    points[:40] += 0.01
    fit = fit_rotation(POINTS, points, CAMERA)
    assert np.allclose(fit.reference_from_camera, expected, atol=2e-5)
    assert fit.parallax_px < 0.05


@pytest.mark.parametrize("flow_px", [1, 5, 40])
def test_object_with_most_landmarks_is_separated_from_the_background(flow_px):
    points = POINTS.copy()
    points[POINTS[:, 0] > -0.4, 0] += flow_px / CAMERA.fx
    fit = fit_background(points)
    assert fit.is_occluded
    assert np.allclose(fit.reference_from_camera, np.eye(3), atol=1e-4)


def test_object_may_cover_the_whole_image_only_after_it_has_covered_a_part():
    points = POINTS + np.array([40 / CAMERA.fx, 0])
    assert fit_background(points) is None
    assert fit_background(points, AT_REST._replace(is_occluded=True)).is_occluded


@pytest.mark.parametrize("translation", [(0, 0, 0.3), (0.1, 0, 0)], ids=["forward", "sideways"])
def test_translation_before_a_distant_background_is_not_an_object(translation):
    inverse_depths = np.geomspace(1e-3, 0.2, len(POINTS))
    assert fit_background(normalize_points(RAYS - np.outer(inverse_depths, translation))) is None
