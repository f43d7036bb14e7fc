"""The costmap clouds, against the rules of Nav2's ObstacleLayer."""

import numpy as np
import yaml
from conftest import REPOSITORY_ROOT
from scenes import CAMERA, make_camera_pose

from hierpose_ros.geometry.transforms import transform_points
from hierpose_ros.messages.standard_messages import make_clearing_cloud_msg
from hierpose_ros.records import People2D, People3D, View

CELL_SIZE_M = 0.05


def test_clearing_rays_cover_the_costmap_of_a_robot_far_from_a_fixed_camera():
    config = yaml.safe_load((REPOSITORY_ROOT / "config/nav2_costmap.yaml").read_text())
    layer = config["local_costmap"]["local_costmap"]["ros__parameters"]["people_layer"]
    marking, clearing = (layer[name] for name in layer["observation_sources"].split())
    assert marking["sensor_frame"] == clearing["sensor_frame"] == "base_link"

    world_from_camera = make_camera_pose(height=4, pitch=30)
    view = View(world_from_camera, People2D(1, CAMERA, ()))
    cloud = make_clearing_cloud_msg(People3D(1, "world", (), (view,), None))
    offsets = transform_points(world_from_camera, cloud.data.view("<f4").reshape(-1, 3)) - (30, 10, 0)
    assert (np.hypot(offsets[:, 0], offsets[:, 1]) > clearing["raytrace_max_range"]).all()
    bearings = np.sort(np.arctan2(offsets[:, 1], offsets[:, 0]))
    assert np.diff(bearings, append=bearings[0] + 2 * np.pi).max() * marking["obstacle_max_range"] < CELL_SIZE_M
