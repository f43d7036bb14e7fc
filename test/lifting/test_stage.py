from dataclasses import replace

import numpy as np
import pytest
from scenes import CAMERA, make_body, make_camera_pose, make_walker, run_monocular_pipeline
from scipy.spatial.transform import Rotation

from hierpose_ros.body.bones import LOWER_BONES, UPPER_BONES, compute_bone_lengths
from hierpose_ros.body.skeleton import (
    JOINT_COUNT,
    LEFT_ELBOW,
    LEFT_HIP,
    LEFT_KNEE,
    LEFT_SHOULDER,
    LIMB_JOINTS,
    MIRRORED_JOINTS,
    compute_mid_hip,
)
from hierpose_ros.config import Settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.lifting.stage import LiftingStage
from hierpose_ros.utils.arrays import compute_norm

LIMB_BONES = np.r_[UPPER_BONES, LOWER_BONES]


def get_only_person(result):
    (person,) = result.people.people
    return person


def lift_last_frame(*arguments, **options):
    """Run `run_monocular_pipeline`, and return the only person of the last frame."""
    return get_only_person(run_monocular_pipeline(*arguments, **options)[-1])


def compute_mpjpe(person, true_joints):
    """Return the mean error of the limb joints relative to the mid-hip, in meters."""
    errors = (person.joints - person.position) - (true_joints - compute_mid_hip(true_joints))
    return compute_norm(errors)[LIMB_JOINTS].mean()


def compute_heading_error_deg(person, true_heading_deg):
    return abs((np.degrees(person.heading) - true_heading_deg + 180) % 360 - 180)


def remove_knees_and_ankles(_, keypoints):
    keypoints[:, LEFT_KNEE:] = 0
    return keypoints


def make_lying_body():
    joints = make_body(0, 0, 0)
    joints = Rotation.from_euler("yz", [-90, 60], degrees=True).apply(joints - compute_mid_hip(joints))
    return joints + np.array([5, 0, 0.08 - joints[:, 2].min()])


@pytest.mark.parametrize("use_prior", [True, False])
@pytest.mark.parametrize("heading", [0, 50, 90, 180, 230, 300])
def test_walker_position_pose_heading_and_velocity_are_recovered(heading, use_prior):
    person = lift_last_frame(
        lambda time: [make_walker(time, 7, 0, heading)], make_camera_pose(), 20, lifting__prior=use_prior
    )
    true_joints = make_walker(1.9, 7, 0, heading)
    true_velocity = 1.3 * np.array([np.cos(np.radians(heading)), np.sin(np.radians(heading))])
    assert compute_norm(person.position - compute_mid_hip(true_joints)) < 0.25
    assert compute_mpjpe(person, true_joints) < (0.09 if use_prior else 0.11)
    assert compute_heading_error_deg(person, heading) < 25
    assert person.velocity[:2] == pytest.approx(true_velocity, abs=0.35)


@pytest.mark.parametrize(
    ("fov", "distance", "pitch", "roll", "fps"), [(25, 20, 0, 0, 10), (110, 3, 30, 0, 30), (60, 5, 15, 90, 60)]
)
def test_pose_is_accurate_for_any_field_of_view_tilt_and_frame_rate(fov, distance, pitch, roll, fps):
    def make_bodies(time):
        return [make_walker(time, distance, 0, 140, speed=0.8)]

    camera_pose = make_camera_pose(height=1 + distance * np.tan(np.radians(pitch)), pitch=pitch, roll=roll)
    person = lift_last_frame(make_bodies, camera_pose, fps + 1, fps=fps, camera=Camera.from_fov(fov, 1240, 720))
    assert compute_mpjpe(person, make_bodies(1)[0]) < 0.07


def test_child_is_not_estimated_as_a_distant_adult():
    person = lift_last_frame(lambda _: [make_body(10, 1, stature=1.2)], make_camera_pose(), 10)
    assert person.position[0] == pytest.approx(10, abs=0.5)
    assert person.height == pytest.approx(1.2, abs=0.08)


def test_adult_on_a_stair_is_not_forced_onto_the_ground_plane():
    person = lift_last_frame(lambda _: [make_body(10, 1, floor=0.8)], make_camera_pose(), 10)
    assert person.position[0] == pytest.approx(10, abs=0.8)


def test_standing_person_is_stationary_while_the_camera_moves():
    person = lift_last_frame(lambda _: [make_body(25, 3)], lambda time: make_camera_pose(x=6 * time), 30)
    assert compute_norm(person.velocity) < 0.25
    assert person.position[:2] == pytest.approx([25, 3], abs=0.25)


def test_occluded_legs_are_inferred_with_a_larger_sigma():
    visible, occluded = (
        lift_last_frame(lambda _: [make_body(9, 0)], make_camera_pose(), 10, edit=edit)
        for edit in (None, remove_knees_and_ankles)
    )
    assert occluded.position[0] == pytest.approx(9, abs=0.7)
    assert (occluded.joint_sigma[LEFT_KNEE:] > 1.5 * visible.joint_sigma[LEFT_KNEE:]).all()
    assert occluded.boxes["cam0"][3] == pytest.approx(visible.boxes["cam0"][3], abs=15)


@pytest.mark.parametrize("hidden_score", [0.0, 0.15])
@pytest.mark.parametrize("first_hidden_joint", [LEFT_HIP, LEFT_ELBOW], ids=["waist", "shoulders"])
def test_upper_body_alone_gives_the_range_within_its_covariance(first_hidden_joint, hidden_score):
    pipeline_results = run_monocular_pipeline(lambda time: [make_walker(time, 11, 0, 160)], make_camera_pose(), 15)
    stage = LiftingStage(Settings())
    for result in pipeline_results:
        people = result.people.views[0].people
        (person,) = people.people
        # The network has compressed the hidden joints into the visible part of the body.
        keypoints = person.keypoints.copy()
        shoulder = keypoints[LEFT_SHOULDER]
        keypoints[first_hidden_joint:] = shoulder + 0.6 * (keypoints[first_hidden_joint:] - shoulder)
        scores = np.where(np.arange(JOINT_COUNT) < first_hidden_joint, person.scores, hidden_score)
        people = replace(people, people=(replace(person, keypoints=keypoints, scores=scores),))
        estimate = get_only_person(stage.lift_people(people, result.motion, result.ground))
    error = estimate.position - compute_mid_hip(make_walker(1.4, 11, 0, 160))
    assert compute_norm(error) < 0.12 * 9.3
    assert error @ np.linalg.solve(estimate.position_covariance, error) < 7.8


def test_new_track_has_the_velocity_covariance_of_somebody_who_may_be_walking():
    person = lift_last_frame(lambda _: [make_body(8, 0, 90)], make_camera_pose(), 1)
    assert np.sqrt(person.velocity_covariance.diagonal()[:2]).min() > 0.7


def test_range_does_not_drift_during_a_long_occlusion_of_the_legs():
    results = run_monocular_pipeline(
        lambda _: [make_body(6, 0)], make_camera_pose(), 1500, fps=30, edit=remove_knees_and_ankles
    )
    final_range = get_only_person(results[-1]).position[0]
    assert final_range == pytest.approx(6, abs=0.4)
    assert final_range == pytest.approx(get_only_person(results[300]).position[0], abs=0.1)


@pytest.mark.parametrize("distance", [0.7, 1.0, 1.5, 2.0, 3.0])
def test_person_truncated_by_a_low_camera_is_located_within_the_covariance(distance):
    true_joints = make_body(distance, 0, 160)
    camera = Camera.from_fov(75, 640, 480)
    person = lift_last_frame(lambda _: [true_joints], make_camera_pose(height=0.4), 10, camera=camera)
    error = person.position - compute_mid_hip(true_joints)
    mahalanobis_squared = error @ np.linalg.solve(
        person.position_covariance + person.joint_covariances[LEFT_HIP], error
    )
    assert compute_norm(error) < 0.3
    assert mahalanobis_squared < 16


@pytest.mark.parametrize(
    "true_joints",
    [make_body(5, 0, 130, thighs=88, shanks=0), make_body(5, 0, 110, thighs=95, shanks=-45), make_lying_body()],
    ids=["sitting", "crouching", "lying"],
)
def test_non_standing_postures_are_recovered(true_joints):
    person = lift_last_frame(lambda _: [true_joints], make_camera_pose(height=2.2, pitch=15), 10)
    assert compute_norm(person.position - compute_mid_hip(true_joints)) < 0.4
    assert compute_mpjpe(person, true_joints) < 0.12


@pytest.mark.parametrize(
    "joint_order", [np.r_[:LEFT_KNEE, MIRRORED_JOINTS[LEFT_KNEE:]], MIRRORED_JOINTS], ids=["legs", "whole_body"]
)
def test_left_right_swap_in_one_frame_has_little_effect(joint_order):
    def swap_last_frame(frame, keypoints):
        return keypoints[:, joint_order] if frame == 32 else keypoints

    unswapped, swapped = (
        lift_last_frame(lambda time: [make_walker(time, 7, 0, 150)], make_camera_pose(), 33, fps=25, edit=edit)
        for edit in (None, swap_last_frame)
    )
    assert compute_mpjpe(swapped, unswapped.joints) < 0.035


@pytest.mark.parametrize(
    ("heading", "swapped_frames"), [(0, range(15, 22)), (180, ())], ids=["swapped_keypoints", "walking_backward"]
)
def test_heading_distinguishes_swapped_keypoints_from_walking_backward(heading, swapped_frames):
    person = lift_last_frame(
        lambda time: [make_body(5 + 1.2 * time, 0, heading, stride=20 * np.sin(6 * time))],
        make_camera_pose(),
        22,
        edit=lambda frame, keypoints: keypoints[:, MIRRORED_JOINTS] if frame in swapped_frames else keypoints,
    )
    assert compute_heading_error_deg(person, heading) < 25


def run_noisy_walker(**settings):
    """Return the results after the first two seconds."""
    return run_monocular_pipeline(
        lambda time: [make_walker(time, 9, 2, 200)], make_camera_pose(), 45, noise=1.5, **settings
    )[20:]


def test_published_bone_lengths_are_constant_and_close_to_the_true_ones():
    lengths = compute_bone_lengths(np.array([get_only_person(result).joints for result in run_noisy_walker()]))
    true_lengths = compute_bone_lengths(make_walker(0, 9, 2, 200))
    assert np.ptp(lengths[:, LIMB_BONES], axis=0).max() < 1e-9
    # The forearms point toward the camera, where the mean over uncertain depths shortens them.
    assert lengths[-1, LIMB_BONES] == pytest.approx(true_lengths[LIMB_BONES], abs=0.015)


def test_bone_length_term_steadies_the_solved_lengths_before_any_are_imposed():
    def compute_relative_sigma(results):
        lengths = compute_bone_lengths(np.array([result.fits.offsets[0] for result in results]))[:, LIMB_BONES]
        return (lengths.std(0) / lengths.mean(0)).mean()

    with_term = compute_relative_sigma(run_noisy_walker())
    without_term = compute_relative_sigma(run_noisy_walker(lifting__bone_lengths=False))
    assert with_term < 0.65 * without_term


@pytest.mark.parametrize("use_prior", [True, False])
def test_random_keypoints_give_finite_results(use_prior):
    rng = np.random.default_rng(0)

    def make_random_keypoints(*_):
        keypoints = rng.random((3, JOINT_COUNT, 3)) * (CAMERA.width, CAMERA.height, 1)
        return keypoints * (rng.random((3, JOINT_COUNT, 1)) > 0.5)

    results = run_monocular_pipeline(
        lambda _: [], make_camera_pose(), 40, on_tf=False, edit=make_random_keypoints, lifting__prior=use_prior
    )
    people = [person for result in results for person in result.people.people]
    assert len(people) > 100
    for person in people:
        assert all(np.isfinite(value).all() for value in vars(person).values() if isinstance(value, np.ndarray))


@pytest.mark.parametrize("fps", [10, 30])
def test_doll_is_never_published_and_a_toddler_always_is(fps):
    bodies = [make_body(5, 1, stature=0.9), make_body(4, -1, stature=0.3)]
    results = run_monocular_pipeline(lambda _: bodies, make_camera_pose(), 5 * fps, fps=fps)
    assert all(result.observed_ids.tolist() == [0, 1] for result in results)
    published_ids = [[person.id for person in result.people.people] for result in results]
    assert published_ids == [[0]] * len(results)


def test_vertical_drift_of_the_odometry_does_not_change_the_stature():
    def make_bodies(time):
        return [make_body(7, 1, floor=0.2 * time)]

    settings = {"ground__floor": None, "ground__camera_height": 1.65}
    person = lift_last_frame(make_bodies, lambda time: make_camera_pose(height=1.65 + 0.2 * time), 50, **settings)
    assert person.height == pytest.approx(1.72, rel=0.03)
