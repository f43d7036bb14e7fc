"""Batching and crop rotation, with the default keypoint network."""

import cv2
import numpy as np
import pytest

from hierpose_ros.body.skeleton import pad_keypoint_boxes
from hierpose_ros.geometry.boxes import get_centers
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import KEYPOINT_NETWORKS
from hierpose_ros.networks.self_test import PERSON_BOXES


@pytest.fixture(scope="module")
def image(demo_clip):
    return cv2.VideoCapture(str(demo_clip)).read()[1]


@pytest.fixture(scope="module")
def network(demo_clip):
    return KEYPOINT_NETWORKS.load_model("auto", Runtime(use_float32=True))[1]


def test_batched_crops_give_the_same_keypoints_as_single_crops(network, image):
    boxes = np.concatenate([PERSON_BOXES + offset for offset in (0, 5, 10, 15)])[:7]
    assert np.allclose(
        network(image, boxes).keypoints, [network(image, box[None]).keypoints[0] for box in boxes], atol=0.05
    )


@pytest.mark.parametrize("roll_deg", [-90, 50])
def test_rotated_crop_compensates_for_camera_roll(network, image, roll_deg):
    box = PERSON_BOXES[1]
    rolled_from_upright = cv2.getRotationMatrix2D(get_centers(box), -roll_deg, 1)
    rolled_from_upright[:, 2] += 300
    expected = network(image, box[None]).keypoints[0, :, :2] @ rolled_from_upright[:, :2].T + rolled_from_upright[:, 2]
    rolled_image = cv2.warpAffine(image, rolled_from_upright, (1600, 1900))
    rolled_boxes = pad_keypoint_boxes(np.r_[expected.min(0), expected.max(0)][None])
    actual = network(rolled_image, rolled_boxes, np.radians([roll_deg])).keypoints[0, :, :2]
    assert np.median(np.linalg.norm(actual - expected, axis=-1)) < 25
