import numpy as np
from hypothesis import given
from scenes import CAMERA
from scipy.spatial.transform import Rotation
from strategies import cameras, deterministic, floats, transforms, vectors

from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.geometry.transforms import (
    interpolate_transforms,
    invert_transform,
    rotation_to_quaternion,
    transform_points,
)


@deterministic
@given(cameras(), floats(0, CAMERA.width), floats(0, CAMERA.height))
def test_projection_inverts_unprojection_for_any_camera(camera, x, y):
    assert np.allclose(camera.project(camera.unproject(np.array([x, y]))), (x, y), atol=0.01)


@deterministic
@given(transforms(), vectors(10))
def test_inverse_transform_restores_any_point(transform, point):
    assert np.allclose(transform_points(invert_transform(transform), transform_points(transform, point)), point)


@deterministic
@given(transforms(), transforms())
def test_interpolation_passes_through_both_end_points(first, second):
    assert np.allclose(interpolate_transforms(first, second, 0), first, atol=1e-6)
    assert np.allclose(interpolate_transforms(first, second, 1), second, atol=1e-6)


@deterministic
@given(transforms())
def test_quaternion_represents_the_same_rotation(transform):
    rotation = transform[:3, :3]
    assert np.allclose(Rotation.from_quat(rotation_to_quaternion(rotation)).as_matrix(), rotation, atol=1e-4)


@deterministic
@given(transforms(), transforms())
def test_lookup_between_siblings_composes_through_their_parent(root_from_left, root_from_right):
    buffer = TransformBuffer()
    buffer.add_transforms(
        [StampedTransform("root", "left", root_from_left), StampedTransform("root", "right", root_from_right)]
    )
    assert np.allclose(buffer.lookup_transform("left", "right", 0), np.linalg.inv(root_from_left) @ root_from_right)
