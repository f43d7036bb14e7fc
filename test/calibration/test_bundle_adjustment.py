import numpy as np
import pytest
from exact_results import make_exact_results
from finite_differences import compute_numerical_jacobian
from scenes import make_camera_ring
from scipy.optimize import approx_fprime

from hierpose_ros.calibration.bundle_adjustment import RigExtrinsics, adjust_rig, compute_residuals
from hierpose_ros.calibration.camera_tracks import CameraTracks
from hierpose_ros.geometry.transforms import invert_transform

POSES = np.array(list(make_camera_ring(0, 100).values()))
TRUE_EXTRINSICS = RigExtrinsics(invert_transform(POSES[0]) @ POSES, np.array([0.0, 0.13]))


@pytest.fixture(scope="module")
def cameras():
    return [
        CameraTracks(make_exact_results(pose, 160, person_count=2, time_offset_s=offset_s), 0)
        for pose, offset_s in zip(POSES, TRUE_EXTRINSICS.time_offsets_s, strict=True)
    ]


@pytest.fixture(scope="module")
def result(cameras):
    return adjust_rig(cameras, TRUE_EXTRINSICS.apply_increment(np.array([0.02, -0.02, 0.01, 0.1, -0.1, 0.1, 0.05])))


def test_adjustment_recovers_the_pose_and_the_time_offset(result):
    assert np.allclose(result.extrinsics.poses, TRUE_EXTRINSICS.poses, atol=0.005)
    assert np.allclose(result.extrinsics.time_offsets_s, TRUE_EXTRINSICS.time_offsets_s, atol=0.002)
    assert np.array_equal(*result.matches.track_indices.T)


def test_solver_forward_differences_match_central_differences(cameras, result):
    """SciPy differentiates with a step of 1.5e-8, so the residuals must be smooth and precise at that scale."""
    arguments = cameras, result.extrinsics, result.matches
    jacobian = approx_fprime(np.zeros(7), compute_residuals, np.sqrt(np.finfo(float).eps), *arguments)
    expected = compute_numerical_jacobian(lambda increment: compute_residuals(increment, *arguments), 7)
    assert (np.linalg.norm(jacobian - expected, axis=0) < 1e-3 * np.linalg.norm(expected, axis=0)).all()


def test_adjustment_fails_if_the_initial_estimate_matches_nobody(cameras):
    assert adjust_rig(cameras, TRUE_EXTRINSICS.apply_increment(np.array([0, 0, 0, 0, 20, 0, 0]))) is None
