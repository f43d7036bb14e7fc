"""Accuracy, timing and output of the fusion stage, against known geometry."""

from dataclasses import replace

import numpy as np
import pytest
from rig_simulator import (
    CAMERA_PAIR,
    FPS,
    RigSimulator,
    compute_joint_errors,
    get_frame_at,
    get_published_ids,
    make_lone_walker,
)
from scenes import make_body, make_camera_ring, make_circular_walker, make_walker, project_keypoints
from scipy.spatial.transform import Rotation

from hierpose_ros.body.skeleton import (
    LEFT_KNEE,
    LEFT_WRIST,
    MIRRORED_JOINTS,
    compute_mid_hip,
)
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transforms import make_transform, transform_points
from hierpose_ros.utils.arrays import compute_norm


@pytest.mark.parametrize("azimuths", [(0, 100), (0, 180), (0, 30), (0, 90, 180, 270)], ids=str)
def test_walker_joints_velocity_stature_and_floor_are_accurate(azimuths):
    def body_at(time_s):
        return make_walker(time_s, -2, 1, -20, stature=1.55)

    poses = make_camera_ring(*azimuths)
    results = RigSimulator(poses).run(lambda time_s: [body_at(time_s)], 3)
    (person,) = results[-1].people
    assert compute_joint_errors(results, body_at).mean() < 0.04
    assert np.allclose(person.velocity, (1.22, -0.44, 0), atol=0.3)
    statures = [result.people[0].height for result in results[FPS:]]
    assert statures == pytest.approx([1.55] * len(statures), abs=0.07)
    assert np.ptp(statures) < 0.04
    assert np.degrees(person.heading) == pytest.approx(-20, abs=10)
    assert person.boxes.keys() == poses.keys()
    assert abs(results[-1].ground.compute_signed_distance(np.array([0.0, 0.3, 0.0]))) < 0.05


def test_published_velocity_is_not_overwritten_by_later_steps():
    results = RigSimulator().run(lambda time_s: [make_walker(min(time_s, 1.5), -1, 0, 0)], 3)
    assert get_frame_at(results, 1.4).people[0].velocity[0] == pytest.approx(1.3, abs=0.3)
    assert results[-1].people[0].velocity[0] == pytest.approx(0, abs=0.2)


def test_world_frame_need_not_be_z_up():
    rotation = Rotation.from_euler("xy", [100, 25], degrees=True).as_matrix()
    world_from_room = make_transform(rotation, np.array([3.0, -2, 7]))
    simulator = RigSimulator({name: world_from_room @ pose for name, pose in CAMERA_PAIR.items()})
    results = simulator.run(make_lone_walker, 3, true_pose_at=lambda name, _: CAMERA_PAIR[name])
    errors = compute_joint_errors(
        results, lambda time_s: transform_points(world_from_room, make_circular_walker(time_s))
    )
    assert errors.mean() < 0.03
    assert results[-1].ground.normal @ rotation[:, 2] > 0.995


def test_views_in_different_world_frames_are_rejected():
    simulator = RigSimulator()
    first, second = (
        simulator.lift_view(name, 0, project_keypoints([make_body(0, 0)], pose)) for name, pose in CAMERA_PAIR.items()
    )
    with pytest.raises(HierposeError, match="map and world"):
        simulator.fusion.fuse_views(first.stamp, [first, replace(second, frame_id="map")])


def test_positions_need_neither_feet_nor_a_common_floor():
    def remove_legs(_name, _time_s, keypoints):
        keypoints[:, LEFT_KNEE:] = 0
        return keypoints

    bodies = [make_body(0, 1, floor=0.9), make_body(0.5, -1)]
    people = RigSimulator().run(lambda _: bodies, 2, remove_legs)[-1].people
    positions = sorted((person.position for person in people), key=lambda position: -position[2])
    assert np.allclose(positions, compute_mid_hip(np.array(bodies)), atol=0.06)


def test_person_lost_by_one_camera_keeps_one_track_with_a_larger_covariance():
    def occlude_cam1(name, time_s, keypoints):
        return keypoints[:0] if name == "cam1" and 2 < time_s < 5 else keypoints

    results = RigSimulator().run(make_lone_walker, 7, occlude_cam1)
    before, during, after = (get_frame_at(results, time_s).people[0] for time_s in (1.9, 4.9, 6.9))
    assert {len(result.people) for result in results} == {1}
    assert get_published_ids(results) == {0}
    assert during.observed
    assert during.boxes.keys() == {"cam0"}
    assert np.trace(during.position_covariance) > 4 * np.trace(before.position_covariance)
    assert np.trace(during.position_covariance) > 4 * np.trace(after.position_covariance)
    assert compute_joint_errors(results, make_circular_walker).max() < 0.35


def test_joint_visible_in_one_camera_is_accurate_with_a_larger_sigma():
    def remove_wrist_from_cam1(name, _time_s, keypoints):
        if name == "cam1":
            keypoints[:, LEFT_WRIST] = 0
        return keypoints

    body = make_body(0, 0, 40)
    (person,) = RigSimulator().run(lambda _: [body], 2, remove_wrist_from_cam1)[-1].people
    assert compute_norm(person.joints - body)[LEFT_WRIST] < 0.08
    assert person.joint_sigma[LEFT_WRIST] > person.joint_sigma[MIRRORED_JOINTS[LEFT_WRIST]]


def test_left_right_swap_in_one_view_is_corrected():
    def mirror_cam1(name, time_s, keypoints):
        return keypoints[:, MIRRORED_JOINTS] if name == "cam1" and time_s > 1 else keypoints

    body = make_body(0, 0, 30)
    results = RigSimulator(make_camera_ring(0, 60)).run(lambda _: [body], 3, mirror_cam1)
    assert compute_joint_errors(results, lambda _: body).max() < 0.04


def test_track_that_starts_mirrored_follows_the_majority_of_views():
    def mirror_cam0(name, time_s, keypoints):
        if name == "cam0":
            return keypoints[:, MIRRORED_JOINTS]
        return keypoints if time_s > 0.1 else keypoints[:0]

    body = make_body(0, 0, 30)
    results = RigSimulator(make_camera_ring(0, 40, 70, 190, 230)).run(lambda _: [body], 1.2, mirror_cam0)
    assert compute_joint_errors(results, lambda _: body).max() < 0.05


def test_delayed_view_is_fused_at_its_own_stamp():
    def runner_at(time_s):
        return make_walker(time_s, -3, 0, 0, speed=2.5)

    delayed = RigSimulator().run(lambda time_s: [runner_at(time_s)], 2.4, delays_s={"cam1": 0.045})
    synchronized = RigSimulator().run(lambda time_s: [runner_at(time_s)], 2.4)
    assert compute_joint_errors(delayed, runner_at).mean() < compute_joint_errors(synchronized, runner_at).mean() + 0.01


def test_track_survives_different_frame_rates_and_a_camera_outage():
    def drop_views(name, time_s, keypoints):
        is_skipped = name == "cam1" and round(time_s * FPS) % 3
        is_offline = name == "cam0" and 2 < time_s < 3.5
        return None if is_skipped or is_offline else keypoints

    simulator = RigSimulator()
    results = simulator.run(make_lone_walker, 6, drop_views)
    assert get_published_ids(results) == {0}
    assert all(result.people[0].observed for result in results)
    assert compute_joint_errors(results, make_circular_walker, start_s=4).mean() < 0.05
    assert not any(simulator.faults_by_frame)


def test_head_count_and_region_exclude_other_people():
    def bodies_at(time_s):
        return [make_body(0, 0), make_body(1.5, 1.5)] if time_s > 0.5 else [make_body(0, 0)]

    assert get_published_ids(RigSimulator().run(bodies_at, 2)) == {0, 1}
    assert get_published_ids(RigSimulator(fusion__head_count=1).run(bodies_at, 2)) == {0}
    results = RigSimulator(fusion__region="1,1 2,1 2,2 1,2", fusion__head_count=1).run(bodies_at, 2)
    assert get_published_ids(results) == {0}
    assert np.allclose(results[-1].people[0].position[:2], 1.5, atol=0.1)


def test_two_frames_of_one_camera_are_one_view():
    simulator = RigSimulator()
    simulator.run(lambda _: [], 0.1)
    keypoints = project_keypoints([make_body(0, 0)], CAMERA_PAIR["cam0"])
    people_by_step = []
    for index in range(2, 14):
        views = [simulator.lift_view("cam0", (index - lag) / FPS, keypoints) for lag in (0.5, 0)]
        views.append(simulator.lift_view("cam1", index / FPS, keypoints[:0]))
        people_by_step.append(simulator.fusion.fuse_views(views[-1].stamp, views).people)
    assert [len(people) for people in people_by_step[:4]] == [0] * 4
    (person,) = people_by_step[-1]
    assert np.trace(person.position_covariance) > 0.1**2


def test_dead_camera_is_removed_from_the_views():
    results = RigSimulator().run(
        make_lone_walker, 1.2, lambda name, time_s, keypoints: None if name == "cam0" and time_s > 0.5 else keypoints
    )
    assert [view.people.camera.name for view in get_frame_at(results, 0.7).views] == ["cam0", "cam1"]
    assert [view.people.camera.name for view in results[-1].views] == ["cam1"]


@pytest.mark.parametrize(
    ("settings", "entry_time_s"),
    [
        pytest.param({"ground__floor": 0}, 0, id="given floor, present at the start"),
        pytest.param({"ground__floor": 0}, 1, id="given floor, enters later"),
        pytest.param({}, 0, id="unknown floor, present at the start"),
        pytest.param(
            {},
            1,
            id="unknown floor, enters later",
            marks=pytest.mark.xfail(strict=True, reason="Each camera takes the doll for an adult far below the floor."),
        ),
    ],
)
def test_doll_is_never_published(settings, entry_time_s):
    def bodies_at(time_s):
        return [make_body(0, 0), make_body(1.5, 1, stature=0.45)] if time_s >= entry_time_s else [make_body(0, 0)]

    assert get_published_ids(RigSimulator(**settings).run(bodies_at, 3)) == {0}
