from unittest.mock import Mock

import numpy as np
import pytest

from hierpose_ros.networks.detectors.hierpose import HierposeDetector


def test_a_cell_is_decoded_to_a_box_in_the_original_image():
    def run_network(batch):
        assert batch.shape == (1, 608, 800, 3)
        outputs = {f"stride{stride}": np.full((1, 608 // stride, 800 // stride, 5), -9.0) for stride in (8, 16, 32)}
        outputs["stride16"][0, 10, 20] = [3.0, *np.log([1, 4, 2, 5])]
        return outputs

    detections = HierposeDetector(Mock(side_effect=run_network))(np.zeros((1200, 1600, 3), np.uint8))
    # The cell's center is at (328, 168) of the half-size input.
    assert detections.boxes == pytest.approx(2 * np.array([[328 - 16, 168 - 64, 328 + 32, 168 + 80]]))
    assert detections.scores[0] > 0.9
