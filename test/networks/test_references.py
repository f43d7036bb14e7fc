"""Pre- and post-processing against the outputs of rtmlib and transformers that record_references.py stored."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import stub_models

from hierpose_ros.networks.detectors import create_detector
from hierpose_ros.networks.keypoints import create_keypoint_network
from hierpose_ros.networks.runtime import Runtime

RUNTIME = Runtime(use_float32=True)


@pytest.fixture(scope="module")
def references():
    with np.load(Path(__file__).with_name("references.npz")) as arrays:
        return dict(arrays)


def test_rtmpose_positions_agree_with_rtmlib(references, tmp_path):
    network = create_keypoint_network(RUNTIME.load_network(stub_models.write_rtmpose(tmp_path / "rtmpose.onnx")))
    keypoints = network(stub_models.make_smooth_image(640, 480), references["rtmpose_boxes"]).keypoints
    is_located = references["rtmpose_scores"] > 0
    assert is_located.sum() > 30
    # The two round their crops differently, which can move a near tie to the next bin.
    errors = np.abs(keypoints[..., :2] - references["rtmpose_keypoints"])[is_located]
    assert (errors < 0.01).mean() > 0.9
    assert errors.max() < 2


@pytest.mark.parametrize(("width", "height"), [(640, 480), (1920, 1080)])
def test_dfine_agrees_with_transformers(references, tmp_path, width, height):
    network = RUNTIME.load_network(stub_models.write_dfine(tmp_path / "dfine.onnx"))
    spy = Mock(wraps=network, input_shape=network.input_shape, output_shapes=network.output_shapes)
    boxes, scores = create_detector(spy).propose_boxes(stub_models.make_smooth_image(width, height))

    (pixels,) = spy.call_args.args
    step = references["pixel_sample_step"]
    assert pixels.shape == (1, 3, 640, 640)
    assert np.abs(pixels[..., ::step, ::step] - references[f"dfine_{width}_pixels"]).max() < 2.5 / 255

    expected_scores = references[f"dfine_{width}_scores"]
    expected_boxes = np.clip(references[f"dfine_{width}_boxes"], 0, (width, height, width, height))
    top_indices = np.argsort(-scores)[: len(expected_scores)]
    assert len(expected_scores) > 20
    assert np.allclose(scores[top_indices], expected_scores, atol=2e-3)
    assert np.abs(boxes[top_indices][:, None] - expected_boxes).max(-1).min(0).max() < 0.002 * width
