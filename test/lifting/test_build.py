import numpy as np
import pytest
from scenes import make_camera_pose, make_walker, run_monocular_pipeline

from hierpose_ros.body.bones import BONES, HIP_BONE, REST_LENGTHS, REST_POSE, UPPER_BONES, compute_bone_lengths
from hierpose_ros.body.skeleton import JOINT_COUNT, LIMBS, compute_mid_hip
from hierpose_ros.lifting.build import _POSE_LENGTH_WEIGHT, Build, LengthMeasurements, measure_bone_lengths
from hierpose_ros.utils.arrays import compute_norm, dot, normalize_vectors

INTERVAL_S = 0.04
HIPS = LIMBS[2:, 0]
THIGH_BONE = UPPER_BONES.stop - 1


def observe_lengths(build, lengths, stature, duration_s, weight=1.0):
    measurements = LengthMeasurements(lengths[None], np.full((1, len(BONES)), weight))
    for _ in range(round(duration_s / INTERVAL_S)):
        build = build.update_estimate(measurements, np.array([stature]), np.array([INTERVAL_S]))
    return build


def test_measured_lengths_match_a_least_squares_reference():
    rng = np.random.default_rng(0)
    joints = REST_POSE + np.array([20, 5, -3])
    rays = normalize_vectors(joints + rng.normal(0, 0.02, joints.shape))
    scores = rng.uniform(0.2, 1, JOINT_COUNT)
    measurements = measure_bone_lengths(joints[None], rays[None], scores[None])

    pose_scale = np.sqrt(_POSE_LENGTH_WEIGHT)
    keypoints = dot(joints, rays)[:, None] * rays
    for bone, (parent, child) in enumerate(BONES):
        across_ray = np.eye(3) - np.outer(rays[child], rays[child])
        across_ray /= np.sqrt(np.mean(scores[[parent, child]] ** -2))
        design = np.r_[pose_scale, across_ray @ normalize_vectors(joints[child] - joints[parent])]
        observed = np.r_[pose_scale * REST_LENGTHS[bone], across_ray @ (keypoints[child] - keypoints[parent])]
        assert measurements.weights[0, bone] == pytest.approx(design @ design)
        assert measurements.lengths[0, bone] == pytest.approx(design @ observed / (design @ design), abs=1e-3)


def test_missing_keypoints_leave_the_poses_own_lengths():
    joints = REST_POSE[None] + np.array([5, 0, 0])
    measurements = measure_bone_lengths(joints, normalize_vectors(joints + 0.3), np.zeros((1, JOINT_COUNT)))
    assert measurements.lengths[0] == pytest.approx(REST_LENGTHS)


def test_estimate_is_the_weighted_mean_of_the_measurements():
    build = observe_lengths(Build.create_uninitialized(1), 1.3 * REST_LENGTHS, 1.7, 0.4, weight=2.0)
    build = observe_lengths(build, REST_LENGTHS, 1.7, 0.4)
    assert build.bone_lengths[0] == pytest.approx(1.2 * REST_LENGTHS, rel=0.01)


def test_converged_build_is_frozen_until_the_stature_proves_wrong():
    converged = observe_lengths(Build.create_uninitialized(1), REST_LENGTHS, 1.7, 2)

    frozen = observe_lengths(converged, 1.1 * REST_LENGTHS, 1.75, 2)
    assert np.array_equal(frozen.bone_lengths, converged.bone_lengths)
    assert frozen.stature == [1.7]

    restarted = observe_lengths(converged, 1.1 * REST_LENGTHS, 1.2, 2)
    assert (restarted.bone_lengths > 1.04 * converged.bone_lengths).all()
    assert restarted.stature == [1.2]


@pytest.mark.parametrize(("rise_m", "width_factor"), [(0.08, 1.35), (0.03, 0.8)], ids=["high_and_wide", "narrow"])
def test_published_skeleton_has_the_hips_of_its_keypoints(rise_m, width_factor):
    def make_body(time):
        joints = make_walker(time, 8, 0, 170)
        mid_hip = compute_mid_hip(joints)
        joints[HIPS] = mid_hip + width_factor * (joints[HIPS] - mid_hip) + (0, 0, rise_m)
        return joints

    results = run_monocular_pipeline(lambda time: [make_body(time)], make_camera_pose(), 50, fps=25)
    (person,) = results[-1].people.people
    true_joints = make_body(49 / 25)
    lengths, true_lengths = compute_bone_lengths(np.array([person.joints, true_joints]))[:, [HIP_BONE, THIGH_BONE]]
    assert lengths == pytest.approx(true_lengths, abs=0.025)
    errors = person.joints - person.position - (true_joints - compute_mid_hip(true_joints))
    assert compute_norm(errors[:, 1:]).mean() < 0.02  # Across the line of sight, which is x.
