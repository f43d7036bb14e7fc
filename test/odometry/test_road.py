import numpy as np
import pytest
from scenes import make_camera_pose, render_street

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.odometry.rectification import Rectifier
from hierpose_ros.odometry.road import measure_road_points

CAMERA = Camera.from_fov(80, 640, 300)


@pytest.mark.parametrize("height_hint", [1.65, None, 5.0], ids=["correct", "unknown", "wrong"])
def test_inverse_depths_match_the_rendered_road_for_any_height_hint(height_hint):
    keyframe_pose = make_camera_pose(pitch=4)
    pose = make_camera_pose(0.5, 0.02, yaw=1, pitch=5)
    keyframe, image = (
        Rectifier(CAMERA).rectify_image(render_street(CAMERA, view_pose), None) for view_pose in (keyframe_pose, pose)
    )
    up = pose[2, :3]
    road = measure_road_points(CAMERA, image, keyframe, invert_transform(keyframe_pose) @ pose, up, height_hint)
    expected = -road.rays @ up / 1.65
    assert len(expected) > 40
    assert np.median(np.abs(road.inverse_depths / expected - 1)) < 0.01
    assert np.mean(np.abs(road.inverse_depths - expected) < 3 * road.sigmas) > 0.9
