from contextlib import closing

import numpy as np
import pytest
from scenes import make_camera_pose
from source_helpers import open_source

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.writers.bag import BagWriter, write_frames_to_bag
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import image_to_msg
from hierpose_ros.messages.common_messages import make_header, pose_to_msg
from hierpose_ros.messages.typestore import make_message


def get_child_frames(frame):
    return [transform.child for transform in frame.transforms]


def test_converted_bag_reproduces_the_frames(raw_drive, tmp_path):
    source = open_source(raw_drive, frames=3)
    write_frames_to_bag(source, tmp_path / "bag")
    for path in (tmp_path / "bag", next((tmp_path / "bag").glob("*.mcap"))):
        for expected, actual in zip(source, open_source(path), strict=True):
            assert actual.stamp == expected.stamp
            assert actual.camera == expected.camera
            assert np.array_equal(actual.image, expected.image)
            assert get_child_frames(actual) == get_child_frames(expected)


def test_real_ros1_and_ros2_bags_are_read(data_directory):
    frame = open_source(data_directory / "ros_bags/fiducials/aruco_images.bag").first_frame
    assert frame.image.shape == (960, 1280, 3)
    assert len(frame.camera.distortion) == 5
    assert open_source(data_directory / "ros_bags/ros2bag_tools/images.bag", fov=60).first_frame.image.shape == (
        2,
        2,
        3,
    )


def test_ambiguous_image_topic_error_lists_valid_topics(data_directory):
    path = data_directory / "ros_bags/cras/raw.bag"
    with pytest.raises(HierposeError, match="--topic") as error:
        open_source(path, fov=60)
    topic = str(error.value).rpartition(": ")[2].split(", ")[0]
    assert open_source(path, fov=60, topic=f"hand={topic}").first_frame.camera.name == "hand"


def test_odometry_topic_is_read_as_tf(tmp_path):
    odom_from_camera = make_camera_pose(x=4)
    pose = make_message("geometry_msgs/PoseWithCovariance", pose=pose_to_msg(odom_from_camera))
    odometry = make_message("nav_msgs/Odometry", header=make_header(9, "odom"), child_frame_id="camera", pose=pose)
    with closing(BagWriter(tmp_path / "bag")) as writer:
        writer.write(topics.ODOMETRY, 9, odometry)
        writer.write(topics.IMAGE, 9, image_to_msg(np.zeros((48, 64, 3), np.uint8), 9, "camera"))
    settings = Settings.from_flat({"input.fov": 60, "odometry.source": "/hierpose/odom"})
    (transform,) = CameraSource(tmp_path / "bag", settings).first_frame.transforms
    assert (transform.parent, transform.child, transform.stamp) == ("odom", "camera", 9)
    assert np.allclose(transform.parent_from_child, odom_from_camera)
    with pytest.raises(HierposeError, match=r"/wheels.*/hierpose/odom"):
        CameraSource(tmp_path / "bag", Settings.from_flat({"odometry.source": "/wheels"}))
