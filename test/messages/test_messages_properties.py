import numpy as np
from hypothesis import given
from strategies import cameras, deterministic, transforms

from hierpose_ros.messages.camera_messages import camera_from_msg, camera_to_msg
from hierpose_ros.messages.common_messages import pose_from_msg, pose_to_msg


@deterministic
@given(cameras())
def test_any_camera_round_trips_through_camera_info(camera):
    assert camera_from_msg(camera_to_msg(camera, 0)) == camera


@deterministic
@given(transforms())
def test_any_transform_round_trips_through_a_pose_message(transform):
    assert np.allclose(pose_from_msg(pose_to_msg(transform)), transform, atol=1e-9)
