import numpy as np
import pytest
from scenes import make_camera_pose

from hierpose_ros.geometry.transforms import (
    interpolate_transforms,
    make_footprint_from_camera,
    make_level_axes,
    transform_points,
)


def test_level_camera_has_its_optical_axis_along_x_and_its_right_along_minus_y():
    pose = make_footprint_from_camera(np.array([0.0, -1.0, 0.0]), 1.65)
    assert np.allclose(transform_points(pose, np.array([1.0, 0.0, 5.0])), (5, -1, 1.65))


def test_level_axes_are_a_rotation_for_a_camera_that_points_straight_down():
    axes = make_level_axes(np.array([0.0, 0.0, -1.0]), np.array([0.0, 0.0, 1.0]))
    assert np.allclose(axes @ axes.T, np.eye(3))
    assert np.linalg.det(axes) == pytest.approx(1)


@pytest.mark.parametrize("fraction", [0.25, 1.5])
def test_interpolation_and_extrapolation_have_constant_velocity(fraction):
    pose = interpolate_transforms(make_camera_pose(), make_camera_pose(x=4, yaw=40), fraction)
    assert np.allclose(pose, make_camera_pose(x=4 * fraction, yaw=40 * fraction))
