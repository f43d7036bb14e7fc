"""Record the torch network's outputs for test_prior.py. Run it after every change to prior.npz or to the network.

Usage, with requirements/references.txt installed: PYTHONPATH=. python test/lifting/record_prior_reference.py
"""

from pathlib import Path

import numpy as np
import torch

from hierpose_ros.lifting.prior import HIDDEN_STATE_SIZE, WEIGHTS_PATH
from hierpose_ros.lifting.virtual_camera import FEATURE_COUNT
from training.train_prior import PriorNetwork

if __name__ == "__main__":
    network = PriorNetwork()
    network.load_weights(WEIGHTS_PATH)
    features = np.random.default_rng(0).normal(0, 0.5, (3, 4, FEATURE_COUNT))
    outputs, _ = network.double()(torch.from_numpy(features), torch.zeros(3, HIDDEN_STATE_SIZE, dtype=torch.float64))
    np.savez(
        Path(__file__).with_name("prior_reference.npz"),
        features=features.astype(np.float32),
        outputs=outputs.detach().float().numpy(),
    )
