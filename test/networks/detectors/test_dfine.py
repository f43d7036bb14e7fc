"""D-FINE's stretching and tiling, with a stub that detects red, green and blue rectangles at 640x640 only."""

import numpy as np
import pytest
import stub_models

from hierpose_ros.networks.detectors import create_detector
from hierpose_ros.networks.runtime import Runtime

KITTI_SIZE = (1242, 375)
"""Its tiles are the columns 0 to 715 and 527 to 1242."""


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    path = stub_models.write_rectangle_dfine(tmp_path_factory.mktemp("models") / "dfine.onnx")
    return create_detector(Runtime(use_float32=True).load_network(path))


@pytest.mark.parametrize(
    ("size", "boxes"),
    [
        pytest.param((1920, 1080), [[300, 200, 600, 1000]], id="16:9"),
        pytest.param((540, 960), [[100, 200, 300, 900]], id="portrait"),
        pytest.param((96, 64), [[10, 10, 30, 60]], id="too-small-for-300-tokens"),
        pytest.param(KITTI_SIZE, [], id="empty"),
        pytest.param(KITTI_SIZE, [[0, 100, 40, 300], [1200, 150, 1242, 250]], id="at-both-image-borders"),
        pytest.param(KITTI_SIZE, [[600, 100, 660, 300]], id="whole-in-both-tiles"),
        pytest.param(KITTI_SIZE, [[700, 100, 780, 300]], id="truncated-in-the-left-tile"),
        pytest.param(KITTI_SIZE, [[460, 100, 540, 300]], id="truncated-in-the-right-tile"),
        pytest.param(KITTI_SIZE, [[400, 250, 900, 360]], id="truncated-in-both-tiles"),
        pytest.param(KITTI_SIZE, [[400, 20, 900, 130], [450, 250, 800, 360]], id="two-truncated-in-both-tiles"),
        pytest.param(KITTI_SIZE, [[480, 100, 610, 300], [630, 100, 760, 300]], id="neighbors-across-the-overlap"),
        pytest.param(KITTI_SIZE, [[400, 200, 900, 360], [690, 220, 730, 300]], id="small-in-front-of-truncated"),
        pytest.param((1500, 300), [[350, 150, 1200, 280]], id="spanning-three-tiles"),
    ],
)
def test_each_rectangle_is_detected_once_with_its_whole_box(detector, size, boxes):
    width, height = size
    image = np.zeros((height, width, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, channel] = 255
    detections = detector(image)
    assert len(detections) == len(boxes)
    assert (detections.scores > 0.9).all()
    assert np.allclose(sorted(detections.boxes.tolist()), boxes, atol=3)
