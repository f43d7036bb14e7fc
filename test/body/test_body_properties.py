import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scenes import make_body, make_camera_ring
from strategies import deterministic, floats, transforms

from hierpose_ros.body.bones import compute_bone_lengths
from hierpose_ros.body.cost_terms import PoseProblem
from hierpose_ros.body.solver import solve_pose
from hierpose_ros.geometry.transforms import transform_points
from hierpose_ros.utils.arrays import compute_norm, normalize_vectors


@deterministic
@given(transforms(), floats(-30, 30), st.integers(2, 6), st.integers(0, 2**32 - 1))
def test_solver_recovers_any_pose_in_any_frame(frame_from_world, stride, view_count, seed):
    expected = transform_points(frame_from_world, make_body(0, 0, stride=stride, thighs=40 + stride, shanks=-20))
    poses = make_camera_ring(*(65 * np.arange(view_count))).values()
    origins = transform_points(frame_from_world, np.array([pose[:3, 3] for pose in poses]))
    rays = normalize_vectors(expected - origins[:, None])
    weights = np.full((view_count, 17), 0.004**-2)
    prior_means = expected + np.random.default_rng(seed).normal(0, 0.03, expected.shape)
    prior_information = np.tile(np.eye(3) / 0.3**2, (17, 1, 1))
    bone_lengths = compute_bone_lengths(expected)
    joints = prior_means.copy()
    solve_pose(joints, PoseProblem(origins, rays, weights, prior_means, prior_information, bone_lengths, 400.0, 25.0))
    assert compute_norm(joints - expected).max() < 0.02
