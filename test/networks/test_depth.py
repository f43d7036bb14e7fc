import numpy as np
import stub_models

from hierpose_ros.networks.depth import DepthRanker
from hierpose_ros.networks.runtime import Runtime


def test_people_are_ranked_by_the_inverse_depth_at_their_necks(tmp_path):
    brighter_to_the_right = np.tile(np.linspace(0, 255, 640).astype(np.uint8)[None, :, None], (480, 1, 3))
    ranker = DepthRanker(Runtime().load_network(stub_models.write_midas(tmp_path / "midas.onnx")))
    assert ranker(brighter_to_the_right, np.array([[300.0, 100], [700, 50], [20, 400]])).tolist() == [2, 1, 3]
