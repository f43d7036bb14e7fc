"""The self-test passes working networks, and fails each defect in the scene that is meant to expose it."""

import numpy as np
import pytest
import stub_models

from hierpose_ros.body.skeleton import LIMB_JOINTS
from hierpose_ros.errors import ModelUnavailableError
from hierpose_ros.networks.detectors import Detections
from hierpose_ros.networks.keypoints import PoseEstimates
from hierpose_ros.networks.runtime import Runtime
from hierpose_ros.networks.selection import DETECTORS, KEYPOINT_NETWORKS
from hierpose_ros.networks.self_test import compose_scenes, run_self_test, score_detector, score_keypoint_network

REQUIRED_SCENES = ["whole", "half-hidden", "right of a wide frame", "small"]


@pytest.fixture(scope="module")
def scenes(demo_clip):
    return compose_scenes(demo_clip)


@pytest.fixture(scope="module")
def yolox(data_directory):
    return DETECTORS.load_model(str(data_directory / "models/yolox_nano.onnx"), Runtime(use_float32=True))[1]


def make_detector(boxes, score=0.9):
    return lambda image: Detections(np.array(boxes).reshape(-1, 4), np.full(len(boxes), score))


def make_keypoint_network(positions, scores):
    keypoints = np.zeros((len(positions), 17, 3))
    keypoints[:, LIMB_JOINTS, :2] = positions
    keypoints[:, LIMB_JOINTS, 2] = scores
    return lambda image, boxes: PoseEstimates.from_keypoints(keypoints)


def test_yolox_passes(yolox, scenes):
    result = run_self_test(yolox, score_detector, scenes)
    assert result.failed_scenes == []
    assert min(result.scene_scores[name] for name in REQUIRED_SCENES) > 0.8


def test_blazepose_locates_the_labelled_joints_of_whole_people(scenes):
    network = KEYPOINT_NETWORKS.load_model("blazepose-full", Runtime(use_float32=True))[1]
    scores = run_self_test(network, score_keypoint_network, scenes).scene_scores
    assert min(scores["whole"], scores["right of a wide frame"]) > 0.7


def test_detector_that_sees_only_640_columns_fails_the_wide_scene(yolox, scenes):
    result = run_self_test(lambda image: yolox(image[:, :640]), score_detector, scenes)
    assert result.failed_scenes == ["right of a wide frame"]


def test_detector_that_drops_small_boxes_fails_the_small_scene(yolox, scenes):
    def detect_large_people(image):
        detections = yolox(image)
        return detections[detections.boxes[:, 3] - detections.boxes[:, 1] > 100]

    assert run_self_test(detect_large_people, score_detector, scenes).failed_scenes == ["small"]


@pytest.mark.parametrize(
    ("selector", "write_stub"), [(DETECTORS, stub_models.write_dfine), (KEYPOINT_NETWORKS, stub_models.write_rtmpose)]
)
def test_random_weights_fail_every_required_scene(selector, write_stub, scenes, tmp_path):
    model = selector.load_model(str(write_stub(tmp_path / "stub.onnx")), Runtime())[1]
    assert run_self_test(model, selector.score_scene, scenes).failed_scenes == REQUIRED_SCENES


def test_detector_score_counts_misses_and_false_positives(scenes):
    scene = scenes[0]
    assert score_detector(make_detector([*scene.boxes, scene.ignored_box]), scene) == 1
    assert score_detector(make_detector(scene.boxes[:1]), scene) == pytest.approx(2 / 3)
    assert score_detector(make_detector([*scene.boxes, scene.boxes[0]]), scene) == pytest.approx(4 / 5)
    assert score_detector(make_detector(scene.boxes, score=0.4), scene) == 0


def test_keypoint_score_penalizes_legs_placed_on_the_upper_body(scenes):
    scene = next(scene for scene in scenes if scene.name == "both half-hidden")
    is_occluded = scene.is_joint_occluded
    assert is_occluded[:, -6:].all()
    assert not is_occluded[:, :4].any()
    squeezed_joints = np.where(is_occluded[..., None], scene.limb_keypoints[:, :1], scene.limb_keypoints)
    assert score_keypoint_network(make_keypoint_network(scene.limb_keypoints, 1), scene) == 1
    assert score_keypoint_network(make_keypoint_network(squeezed_joints, ~is_occluded), scene) == 1
    assert score_keypoint_network(make_keypoint_network(squeezed_joints, 1), scene) < 0.5


def test_keypoints_that_overflowed_score_zero(scenes):
    assert score_keypoint_network(make_keypoint_network(np.full((2, 12, 2), np.nan), 1), scenes[0]) == 0


def test_corrupt_clip_is_named(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"not a video")
    with pytest.raises(ModelUnavailableError, match=r"clip\.mp4"):
        compose_scenes(tmp_path / "clip.mp4")
