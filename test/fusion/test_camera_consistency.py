"""Detection of moved, swapped and mistimed cameras."""

import numpy as np
import pytest
from log_helpers import record_warnings
from rig_simulator import CAMERA_PAIR, RigSimulator, get_frame_at, make_lone_walker
from scenes import make_body, make_camera_pose, make_camera_ring, make_walker, project_keypoints

from hierpose_ros.fusion import camera_consistency, clothing_filter
from hierpose_ros.geometry.transforms import invert_transform, make_transform

FOUR_CAMERAS = make_camera_ring(0, 100, 220, 290)
ROTATED_CAM0_POSE = make_camera_pose(5.5, 0, 2.4, 186, 19)


@pytest.mark.parametrize("azimuths", [(0, 100), (0, 100, 220)], ids=str)
def test_rotated_camera_is_excluded_until_its_pose_is_restored(azimuths):
    poses = make_camera_ring(*azimuths)

    def true_pose_at(name, time_s):
        return ROTATED_CAM0_POSE if name == "cam0" and 2 < time_s < 7 else poses[name]

    simulator = RigSimulator(poses)
    results = simulator.run(make_lone_walker, 11, true_pose_at=true_pose_at)
    assert [get_frame_at(simulator.faults_by_frame, time_s) for time_s in (1.9, 6.9, 10.9)] == [set(), {"cam0"}, set()]
    assert [person.boxes.keys() for person in get_frame_at(results, 6.9).people] == [poses.keys() - {"cam0"}]
    assert max(sum(person.observed for person in result.people) for result in results) == 1


def test_swapped_cameras_are_detected():
    true_poses = FOUR_CAMERAS | {"cam2": FOUR_CAMERAS["cam3"], "cam3": FOUR_CAMERAS["cam2"]}
    simulator = RigSimulator(FOUR_CAMERAS)
    simulator.run(make_lone_walker, 6, true_pose_at=lambda name, _: true_poses[name])
    assert simulator.faults_by_frame[-1] == {"cam2", "cam3"}


def test_clock_offset_is_detected():
    def offset_cam1(name, time_s, keypoints):
        return project_keypoints(make_lone_walker(time_s + 0.4), FOUR_CAMERAS[name]) if name == "cam1" else keypoints

    simulator = RigSimulator(FOUR_CAMERAS)
    simulator.run(make_lone_walker, 6, offset_cam1)
    assert simulator.faults_by_frame[-1] == {"cam1"}


def test_different_person_in_each_view_is_not_a_fault():
    def keep_one_person(name, _time_s, keypoints):
        return keypoints[:1] if name == "cam0" else keypoints[1:]

    bodies = [make_body(0, 0.8, 20), make_body(0.3, -0.8, 200, stature=1.6)]
    simulator = RigSimulator()
    results = simulator.run(lambda _: bodies, 6, keep_one_person)
    assert not any(simulator.faults_by_frame)
    assert len(results[-1].people) == 2


def transform_calibration(fault):
    if fault == "swapped":
        return dict(zip(CAMERA_PAIR, reversed(CAMERA_PAIR.values()), strict=True))
    if fault == "inverse":
        return {name: invert_transform(pose) for name, pose in CAMERA_PAIR.items()}
    return {name: make_transform(pose[:3, :3], pose[:3, 3] / 0.3048) for name, pose in CAMERA_PAIR.items()}


@pytest.mark.parametrize(
    ("fault", "expected_message"), [("swapped", "swapped inputs"), ("inverse", "world-from"), ("feet", "about 3.")]
)
def test_wrong_calibration_is_reported_and_nobody_is_certain(monkeypatch, fault, expected_message):
    messages = record_warnings(monkeypatch, camera_consistency)
    simulator = RigSimulator(transform_calibration(fault))
    results = simulator.run(make_lone_walker, 3, true_pose_at=lambda name, _: CAMERA_PAIR[name])
    sigmas = [np.sqrt(person.position_covariance.diagonal().min()) for result in results for person in result.people]
    assert min(sigmas) > 1
    assert expected_message in messages[0]


def test_cameras_of_separate_rooms_are_not_reported(monkeypatch):
    """The two people walk in step, and each camera sees one."""
    messages = record_warnings(monkeypatch, camera_consistency)
    poses = {"cam0": make_camera_pose(0, 1, 2.4, 90, 15), "cam1": make_camera_pose(0, -1, 2.4, -90, 15)}
    results = RigSimulator(poses).run(lambda time_s: [make_walker(time_s, -2, y, 0) for y in (6, -6)], 3)
    assert not messages
    assert [person.position_covariance.trace() < 1 for person in results[-1].people] == [True, True]


def test_descriptors_of_another_length_are_ignored(monkeypatch):
    messages = record_warnings(monkeypatch, clothing_filter)
    simulator = RigSimulator()
    for time_s in np.arange(10) / 20:
        views = [
            simulator.lift_view(name, time_s, project_keypoints(make_lone_walker(time_s), pose), np.eye(length)[0])
            for (name, pose), length in zip(CAMERA_PAIR.items(), (48, 16), strict=True)
        ]
        result = simulator.fusion.fuse_views(views[0].stamp, views)
    assert [person.boxes.keys() for person in result.people] == [CAMERA_PAIR.keys()]
    assert ["pose2d.clothing" in message for message in messages] == [True]
