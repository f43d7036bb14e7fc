from dataclasses import replace

import numpy as np
from scenes import CAMERA

from hierpose_ros.messages.camera_messages import camera_from_msg, camera_to_msg
from hierpose_ros.messages.typestore import make_message


def test_rectification_roi_and_binning_are_applied():
    message = camera_to_msg(replace(CAMERA, distortion=(0.1, 0, 0, 0, 0)), 0)
    assert camera_from_msg(message, is_rectified=True) == CAMERA
    message.roi = make_message("sensor_msgs/RegionOfInterest", x_offset=100, y_offset=20, width=400, height=200)
    message.binning_x = message.binning_y = 2
    camera = camera_from_msg(message, is_rectified=True)
    assert (camera.width, camera.height) == (200, 100)
    assert np.allclose(camera.unproject(np.array([-0.5, -0.5])), CAMERA.unproject(np.array([99.5, 19.5])))


def test_zero_camera_info_gives_no_camera():
    assert camera_from_msg(make_message("sensor_msgs/CameraInfo")) is None
