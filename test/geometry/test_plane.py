import numpy as np
from scenes import make_camera_pose

from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import invert_transform, transform_points


def test_distances_and_their_variances_are_independent_of_the_frame():
    world_plane = Plane(np.array([0, 0, 1, -0.2]), np.diag([1e-4, 4e-4, 0, 1e-2]))
    world_points = np.random.default_rng(0).normal(0, 5, (5, 3))
    camera_from_world = invert_transform(make_camera_pose(3, 1, 2, 30, 10, 5))
    plane = world_plane.apply_transform(camera_from_world)
    points = transform_points(camera_from_world, world_points)
    x, y, z = world_points.T
    assert np.allclose(plane.compute_signed_distance(points), z - 0.2)
    assert np.allclose(plane.compute_distance_variance(points), 1e-4 * x**2 + 4e-4 * y**2 + 1e-2)
