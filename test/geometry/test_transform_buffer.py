import numpy as np
import pytest
from scenes import make_camera_pose

from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.geometry.transforms import invert_transform, make_transform

SECOND_NS = 1_000_000_000


@pytest.fixture
def buffer():
    """A robot that moves along x at 2 m/s, with odometry at 10 s and 11 s."""
    buffer = TransformBuffer()
    buffer.add_transforms(
        [StampedTransform("base", "camera", make_camera_pose()), StampedTransform("base", "lidar", np.eye(4))]
    )
    for time_s in (10, 11):
        odom_from_base = make_transform(np.eye(3), np.array([2.0 * time_s, 0, 0]))
        buffer.add_transforms([StampedTransform("odom", "base", odom_from_base, time_s * SECOND_NS)])
    return buffer


def test_lookup_interpolates_between_stamps(buffer):
    assert np.allclose(buffer.lookup_transform("odom", "camera", 21 * SECOND_NS // 2), make_camera_pose(x=21))


def test_static_lookup_succeeds_at_any_stamp(buffer):
    assert np.allclose(buffer.lookup_transform("camera", "lidar", 0), invert_transform(make_camera_pose()))


def test_lookup_fails_far_outside_the_history_and_for_an_unknown_frame(buffer):
    assert buffer.lookup_transform("odom", "camera", 15 * SECOND_NS) is None
    assert buffer.lookup_transform("map", "camera", 10 * SECOND_NS) is None


def test_buffer_is_up_to_date_only_until_the_latest_stamp(buffer):
    assert buffer.is_up_to_date("odom", "camera", 11 * SECOND_NS)
    assert not buffer.is_up_to_date("odom", "camera", 11 * SECOND_NS + 1)


def test_backward_time_jump_clears_the_history(buffer):
    buffer.add_transforms([StampedTransform("odom", "base", np.eye(4), 2 * SECOND_NS)])
    assert buffer.lookup_transform("odom", "base", 11 * SECOND_NS) is None


def test_world_is_attached_to_the_root_so_that_no_frame_has_two_parents():
    buffer = TransformBuffer()
    buffer.add_transforms(
        [StampedTransform("footprint", "base", np.eye(4)), StampedTransform("base", "camera", make_camera_pose())]
    )
    transform = buffer.compute_root_transform("odom", "camera", make_camera_pose(x=5), SECOND_NS)
    assert transform.child == "footprint"
    assert np.allclose(transform.parent_from_child[:3, 3], (5, 0, 0))
