import numpy as np
import pytest

from hierpose_ros.body.bones import REST_POSE
from hierpose_ros.body.skeleton import LEFT_ELBOW
from hierpose_ros.utils.arrays import compute_norm
from training.detections import simulate_own_network


def test_simulated_errors_are_inversely_proportional_to_the_scores():
    shape = (400, 10)
    roots = np.broadcast_to([-4.0, 0.0, -0.3], (*shape, 3))
    rays, scores = simulate_own_network(np.tile(REST_POSE, (*shape, 1, 1)), roots, np.random.default_rng(0))
    errors = compute_norm(np.cross(roots[:, :, None] + REST_POSE, rays))[..., LEFT_ELBOW]
    scores = scores[..., LEFT_ELBOW]
    for is_selected in ((scores > 0.3) & (scores < 0.5), scores > 0.8):
        assert np.median((errors * scores)[is_selected]) == pytest.approx(0.012, rel=0.2)
