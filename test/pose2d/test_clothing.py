import cv2
import numpy as np
import pytest
from scenes import CAMERA, make_body, make_camera_pose, project_keypoints

from hierpose_ros.body.skeleton import TORSO
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.pose2d import clothing

RED = (30, 30, 220)
DIM_RED = (20, 20, 140)
BLUE = (220, 60, 30)
GREEN = (40, 200, 40)


@pytest.mark.parametrize("use_encoder", [False, True], ids=["histogram", "encoder"])
def test_the_descriptor_follows_the_shirt_and_not_the_light_or_the_background(use_encoder):
    describe = clothing.ClothingEncoder(Runtime()) if use_encoder else clothing.compute_histograms

    def describe_person(y, shirt_color, background_color):
        keypoints = project_keypoints([make_body(5, y)], make_camera_pose())
        torso = keypoints[0, TORSO, :2]
        image = np.full((CAMERA.height, CAMERA.width, 3), background_color, np.uint8)
        lower = torso.min(0).astype(int)
        upper = torso.max(0).astype(int)
        cv2.rectangle(image, lower, upper, shirt_color, cv2.FILLED)
        cv2.rectangle(image, (lower[0], upper[1]), (upper[0], upper[1] + 80), (60, 60, 60), cv2.FILLED)
        return describe(image, clothing.locate_spines(keypoints[..., :2], keypoints[..., 2], np.zeros((1, 4))))[0]

    red = describe_person(0, RED, GREEN)
    same_shirt_similarity = red @ describe_person(1.5, DIM_RED, BLUE)
    same_background_similarity = red @ describe_person(0, BLUE, GREEN)
    assert same_shirt_similarity > 0.85
    assert same_background_similarity < same_shirt_similarity - 0.15


def test_without_hips_the_strip_is_taken_from_the_box():
    spines = clothing.locate_spines(np.zeros((1, 17, 2)), np.eye(1, 17, 5), np.array([[100.0, 0, 200, 200]]))
    assert spines.tolist() == [[[150, 50], [150, 120]]]
