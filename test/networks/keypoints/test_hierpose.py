"""The bundled keypoint network, on the self-test's scenes of two labelled people."""

import numpy as np
import pytest

from hierpose_ros.body.skeleton import LIMB_JOINTS
from hierpose_ros.geometry.boxes import compute_iou, get_sizes
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import KEYPOINT_NETWORKS
from hierpose_ros.networks.self_test import compose_scenes
from hierpose_ros.records import MIN_VISIBLE_SCORE


@pytest.fixture(scope="module")
def network():
    return KEYPOINT_NETWORKS.load_model("hierpose-keypoints", Runtime())[1]


@pytest.fixture(scope="module")
def scenes(demo_clip):
    return {scene.name: scene for scene in compose_scenes(demo_clip)}


def test_the_joints_of_whole_people_are_located(network, scenes):
    scene = scenes["whole"]
    keypoints = network(scene.image, scene.boxes).keypoints[:, LIMB_JOINTS]
    errors = np.linalg.norm(keypoints[..., :2] - scene.limb_keypoints, axis=-1) / scene.heights[:, None]
    assert np.median(errors) < 0.046  # Measured: 0.040, against labels from another network.


def test_hidden_legs_are_not_visible(network, scenes):
    scene = scenes["both half-hidden"]
    scores = network(scene.image, scene.boxes).keypoints[:, LIMB_JOINTS, 2]
    assert (scores[:, -4:] < MIN_VISIBLE_SCORE).all()
    assert (scores[:, :2] >= MIN_VISIBLE_SCORE).all()


def test_a_displaced_box_is_refined_toward_the_person(network, scenes):
    scene = scenes["whole"]
    displaced_boxes = scene.boxes + np.tile(get_sizes(scene.boxes) * (0.15, 0.08), 2)
    refined_boxes = network(scene.image, displaced_boxes).boxes
    displaced_ious, refined_ious = (
        np.diagonal(compute_iou(boxes, scene.boxes)) for boxes in (displaced_boxes, refined_boxes)
    )
    assert (refined_ious > displaced_ious + 0.02).all()


def test_the_person_score_separates_people_from_the_floor(network, scenes):
    scene = scenes["whole"]
    *person_scores, floor_score = network(scene.image, np.vstack([scene.boxes, [20, 680, 120, 940]])).person_scores
    assert min(person_scores) > 0.5
    assert floor_score < 0.2
