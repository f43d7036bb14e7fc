import numpy as np
import pytest
from scenes import make_body

from hierpose_ros.body.bones import (
    HIP_BONE,
    LOWER_BONES,
    MIRRORED_BONES,
    REST_LENGTHS,
    SHOULDER_BONE,
    UPPER_BONES,
    BoneLengthModel,
    compute_bone_lengths,
    impose_bone_lengths,
    update_bone_length,
)
from hierpose_ros.body.skeleton import compute_mid_hip

STATURE_M = 1.8
BONE = UPPER_BONES.start
REST_LENGTH_M = STATURE_M * REST_LENGTHS[BONE]
MODEL = BoneLengthModel(prior_weight_s=0.15, max_weight_s=np.inf, max_deviation=0.25)


def estimate_lengths(measurements, bone=BONE, model=MODEL):
    """Return all lengths after `measurements` of one bone at 10 Hz, starting from the rest lengths."""
    lengths = STATURE_M * REST_LENGTHS
    weights_s = np.zeros(len(lengths))
    for measured_length in measurements:
        update_bone_length(lengths, weights_s, bone, measured_length, STATURE_M, 0.1, model)
    return lengths


@pytest.mark.parametrize(("bone", "weight_s"), [(BONE, 0.05), (SHOULDER_BONE, 0.1)], ids=["paired", "unpaired"])
def test_estimate_is_the_weighted_mean_of_prior_and_measurements(bone, weight_s):
    expected = STATURE_M * REST_LENGTHS
    measurements = expected[bone] * np.random.default_rng(0).uniform(1.0, 1.2, 30)
    weights_s = [MODEL.prior_weight_s] + [weight_s] * len(measurements)
    expected[[bone, MIRRORED_BONES[bone]]] = np.average([expected[bone], *measurements], weights=weights_s)
    assert estimate_lengths(measurements, bone) == pytest.approx(expected)


@pytest.mark.parametrize(("factor", "clipped_factor"), [(0.1, 0.75), (5.0, 1.25)])
def test_outliers_are_clipped_to_the_maximum_deviation(factor, clipped_factor):
    lengths = estimate_lengths([factor * REST_LENGTH_M] * 1000)
    assert lengths[BONE] == pytest.approx(clipped_factor * REST_LENGTH_M, rel=0.002)


def test_weight_cap_discounts_old_measurements():
    measurements = REST_LENGTH_M * np.repeat([0.9, 1.1], 200)
    assert estimate_lengths(measurements)[BONE] == pytest.approx(REST_LENGTH_M)
    capped_lengths = estimate_lengths(measurements, model=MODEL._replace(max_weight_s=1.0))
    assert capped_lengths[BONE] == pytest.approx(1.1 * REST_LENGTH_M, rel=0.001)


@pytest.fixture
def poses():
    pose = make_body(0, 0, 70, stature=1, stride=20)
    return (pose - compute_mid_hip(pose))[None]


def test_imposing_a_poses_own_lengths_leaves_it_unchanged(poses):
    assert impose_bone_lengths(poses, REST_LENGTHS[None]) == pytest.approx(poses)


def test_imposed_lengths_are_exact_for_limbs_shoulders_and_hips(poses):
    distorted_poses = 0.8 * poses + np.random.default_rng(0).normal(0, 0.02, poses.shape)
    lengths = compute_bone_lengths(impose_bone_lengths(distorted_poses, REST_LENGTHS[None]))[0]
    bones = np.r_[SHOULDER_BONE, HIP_BONE, UPPER_BONES, LOWER_BONES]
    assert lengths[bones] == pytest.approx(REST_LENGTHS[bones])
