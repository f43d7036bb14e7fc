import numpy as np
import pytest
from scenes import CAMERA, make_camera_pose

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.odometry.tf_pose import lookup_fixed_camera_pose, lookup_mounting

SETTINGS = Settings()
POSE = make_camera_pose(3, 4, 2.5, yaw=30, pitch=15)


def make_buffer(parent, parent_from_camera, stamp=None):
    buffer = TransformBuffer()
    buffer.add_transforms([StampedTransform(parent, CAMERA.frame, parent_from_camera, stamp)])
    return buffer


@pytest.mark.parametrize("source", ["auto", "static", "visual"])
def test_fixed_camera_has_its_calibrated_pose_whatever_the_odometry_source(source):
    settings = Settings.from_flat({"odometry.source": source})
    motion = lookup_fixed_camera_pose(settings, make_buffer("world", POSE), CAMERA, 7)
    assert (motion.stamp, motion.world_frame, motion.camera_frame) == (7, "world", CAMERA.frame)
    assert np.allclose(motion.world_from_camera, POSE)


def test_fixed_camera_without_tf_is_rejected_with_its_name():
    with pytest.raises(HierposeError, match=r"'cam0'.*hierpose calibrate"):
        lookup_fixed_camera_pose(SETTINGS, TransformBuffer(), CAMERA, 7)


def test_fixed_camera_has_no_pose_outside_the_tf_history():
    assert lookup_fixed_camera_pose(SETTINGS, make_buffer("world", POSE, stamp=1), CAMERA, 10**10) is None


def test_only_the_footprint_frame_gives_a_height():
    on_footprint = lookup_mounting(SETTINGS, make_buffer(SETTINGS.ground.footprint_frame, POSE), CAMERA.frame, 0)
    on_base = lookup_mounting(SETTINGS, make_buffer(SETTINGS.odometry.base_frame, POSE), CAMERA.frame, 0)
    assert on_footprint.height == pytest.approx(2.5)
    assert on_base.height is None
    assert np.allclose([on_footprint.up, on_base.up], POSE[2, :3])


def test_configured_height_overrides_tf():
    settings = Settings.from_flat({"ground.camera_height": 1.2})
    assert lookup_mounting(settings, make_buffer(settings.ground.footprint_frame, POSE), CAMERA.frame, 0).height == 1.2


@pytest.mark.parametrize(
    ("base_from_camera", "expected_message"), [(np.eye(4), "body frame"), (make_camera_pose(height=1650), "1650 m")]
)
def test_implausible_mounting_is_rejected(base_from_camera, expected_message):
    with pytest.raises(HierposeError, match=expected_message):
        lookup_mounting(SETTINGS, make_buffer(SETTINGS.odometry.base_frame, base_from_camera), CAMERA.frame, 0)


@pytest.mark.parametrize(("camera_parent", "expected_frame"), [("map", "map"), ("base_link", "odom")])
def test_odom_is_the_world_only_of_a_camera_on_that_robot(camera_parent, expected_frame):
    buffer = make_buffer(camera_parent, POSE)
    edges = ("map", "odom"), ("odom", "base_link")
    buffer.add_transforms([StampedTransform(parent, child, np.eye(4), 7) for parent, child in edges])
    assert lookup_fixed_camera_pose(SETTINGS, buffer, CAMERA, 7).world_frame == expected_frame
