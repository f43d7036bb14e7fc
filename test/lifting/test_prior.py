from pathlib import Path

import numpy as np
import pytest
from scenes import make_body
from scipy.spatial.transform import Rotation

from hierpose_ros.body.skeleton import JOINT_COUNT, MIRRORED_JOINTS
from hierpose_ros.lifting.prior import HIDDEN_STATE_SIZE, PosePrior, make_initial_hidden_state
from hierpose_ros.lifting.virtual_camera import MAX_INTERVAL_S, VirtualCamera
from hierpose_ros.utils.arrays import compute_norm, normalize_vectors

UP = np.array([0.0, 0.0, 1.0])


def test_numpy_inference_matches_the_torch_network():
    """record_prior_reference.py records the expected outputs."""
    with np.load(Path(__file__).with_name("prior_reference.npz")) as reference:
        features = reference["features"]
        expected_outputs = reference["outputs"]
    prior = PosePrior()
    hidden_state = np.zeros((len(features), HIDDEN_STATE_SIZE), np.float32)
    for frame in range(features.shape[1]):
        output, hidden_state = prior._run_network(features[:, frame], hidden_state)
        assert output == pytest.approx(expected_outputs[:, frame], abs=1e-4)


def predict_first_pose(joints, up, up_sigma):
    """Predict from exact keypoints of `joints` (17, 3), which are relative to the camera."""
    camera = VirtualCamera.from_rays(normalize_vectors(joints)[None], np.ones((1, JOINT_COUNT)), up)
    return PosePrior().predict_poses(camera, make_initial_hidden_state(1), np.array([MAX_INTERVAL_S]), up_sigma)


def test_mirrored_keypoints_give_the_mirrored_pose():
    joints = make_body(5, 1, 140, stride=20) - (0, 0, 1.5)
    original = predict_first_pose(joints, UP, 0.0)
    mirrored = predict_first_pose(joints[MIRRORED_JOINTS] * (1, -1, 1), UP, 0.0)
    assert mirrored.offsets[0] == pytest.approx(original.offsets[0, MIRRORED_JOINTS] * (1, -1, 1), abs=1e-4)
    assert mirrored.bearing[0] == pytest.approx(original.bearing[0] * (1, -1, 1), abs=1e-4)


def test_wrong_vertical_tilts_the_body_less_when_it_is_reported_as_uncertain():
    joints = make_body(4, 0, 140, stride=15) - (0, 0, 1.5)
    wrong_up = Rotation.from_euler("y", 20, degrees=True).apply(UP)
    expected = predict_first_pose(joints, UP, 0.0)
    certain, uncertain = (predict_first_pose(joints, wrong_up, up_sigma) for up_sigma in (0.0, 0.35))
    certain_error, uncertain_error = (
        compute_norm(pose.offsets - expected.offsets).mean() for pose in (certain, uncertain)
    )
    assert uncertain_error < 0.6 * certain_error
