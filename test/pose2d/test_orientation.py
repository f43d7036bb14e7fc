import numpy as np
import pytest
from scenes import CAMERA, make_body, make_camera_pose, project_keypoints

from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.pose2d.orientation import ImageRotation, OrientationResolver
from hierpose_ros.records import Frame, Mounting, People2D, Person2D

FRAME = Frame(1, CAMERA)


def make_resolver(parent_frame, pose, settings=None):
    transform_buffer = TransformBuffer()
    transform_buffer.add_transforms([StampedTransform(parent_frame, CAMERA.frame, pose)])
    return OrientationResolver(Settings.from_flat(settings or {}), transform_buffer)


def observe_person(pose):
    (keypoints,) = project_keypoints([make_body(8, 0)], pose)
    return People2D(1, CAMERA, (Person2D(0, 1.0, True, np.zeros(4), keypoints[:, :2], keypoints[:, 2], np.zeros(0)),))


@pytest.mark.parametrize("quarter_turns", range(4))
def test_points_follow_the_image_and_are_restored(quarter_turns):
    image = np.zeros((30, 50), np.uint8)
    image[7, 41] = 1
    rotation = ImageRotation(quarter_turns, 50, 30)
    upright_image = rotation.rotate_image(image)
    upright_point = rotation.rotate_points(np.array([41, 7]))
    assert upright_image.shape[::-1] == rotation.upright_size
    assert np.argwhere(upright_image)[0, ::-1].tolist() == upright_point.tolist()
    assert rotation.restore_points(upright_point).tolist() == [41, 7]


@pytest.mark.parametrize("roll", [0, 20, 90, 180, -90, 110])
def test_the_turn_from_tf_puts_the_head_above_the_feet(roll):
    pose = make_camera_pose(roll=roll)
    quarter_turns = make_resolver("base_link", pose).get_quarter_turns(FRAME)
    keypoints = observe_person(pose).people[0].keypoints
    upright_keypoints = ImageRotation(quarter_turns, CAMERA.width, CAMERA.height).rotate_points(keypoints)
    x, y = upright_keypoints[0] - upright_keypoints[15:].mean(0)
    assert -y > 2 * abs(x)
    assert Mounting.for_level_camera(90 * quarter_turns).up @ pose[2, :3] > 0.9


def test_the_setting_outranks_tf():
    assert make_resolver("base_link", make_camera_pose(), {"pose2d.rotation": 270}).get_quarter_turns(FRAME) == 3


@pytest.mark.parametrize(("true_roll", "expected_turns"), [(180, 2), (0, 0)], ids=["z up", "z down"])
def test_a_calibrations_z_axis_counts_only_if_people_agree(true_roll, expected_turns):
    resolver = make_resolver("world", make_camera_pose(roll=180))
    assert resolver.get_quarter_turns(FRAME) == 0
    for _ in range(5):
        resolver.add_people(observe_person(make_camera_pose(roll=true_roll)))
        quarter_turns = resolver.get_quarter_turns(FRAME)
    assert quarter_turns == expected_turns
