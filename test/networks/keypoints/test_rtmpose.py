import numpy as np
import stub_models

from hierpose_ros.networks.keypoints import create_keypoint_network
from hierpose_ros.networks.runtime import Runtime


def test_score_is_the_lower_peak_and_zero_below_the_threshold(tmp_path):
    cases = [(0.9, 0.8, 0.8), (0.31, 0.9, 0.31), (0.9, 0.29, 0.0), (0.1, 0.1, 0.0), (1.2, 1.1, 1.0)]
    x_peaks, y_peaks, expected_scores = np.resize(cases, (17, 3)).T
    path = stub_models.write_constant_rtmpose(tmp_path / "rtmpose.onnx", x_peaks, y_peaks)
    network = create_keypoint_network(Runtime(use_float32=True).load_network(path))
    (keypoints,) = network(np.zeros((480, 640, 3), np.uint8), np.array([[100.0, 50, 220, 400]])).keypoints
    assert np.allclose(keypoints[:, 2], expected_scores)
    assert np.allclose(keypoints[:, :2], (160, 225))
