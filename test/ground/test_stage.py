from dataclasses import replace

import numpy as np
import pytest
from scenes import make_body, make_camera_pose, make_walker, run_monocular_pipeline
from scipy.spatial.transform import Rotation

from hierpose_ros.body.skeleton import compute_mid_hip, compute_mid_shoulder
from hierpose_ros.config import GroundSettings
from hierpose_ros.geometry.transforms import compute_angle_between, invert_transform
from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.records import CameraMotion, Mounting


def make_crowd(time):
    return [
        make_walker(time, 5, -2, 20, stature=1.65),
        make_walker(time, 11, 3, 200, stature=1.8),
        make_walker(time, 7, 3, -80),
    ]


def run_without_tf(bodies_at, pose, frame_count, **settings):
    """Return each frame's People3D, with the camera's pose unknown to the pipeline."""
    return [result.people for result in run_monocular_pipeline(bodies_at, pose, frame_count, on_tf=False, **settings)]


@pytest.mark.parametrize(
    ("height", "pitch", "roll"), [(1.0, 0, 0), (1.6, 3, -2), (2.0, 10, 0), (3.5, 25, 0), (2.0, 15, 20)]
)
def test_tilt_and_camera_height_are_estimated_from_people_alone(height, pitch, roll):
    pose = make_camera_pose(height=height, pitch=pitch, roll=roll)
    result = run_without_tf(make_crowd, pose, 35)[-1]
    plane = result.ground.apply_transform(invert_transform(result.views[0].world_from_camera))
    assert np.degrees(compute_angle_between(plane.normal, pose[2, :3])) < 2
    assert plane.offset == pytest.approx(height, rel=0.1)
    assert result.people
    for person in result.people:
        spine = compute_mid_shoulder(person.joints) - compute_mid_hip(person.joints)
        assert spine[2] / np.linalg.norm(spine) > np.cos(np.radians(12))


def test_ground_is_unknown_until_there_is_a_source_of_scale():
    results = run_without_tf(lambda time: make_crowd(time) if time > 0.25 else [], make_camera_pose(), 6)
    assert [result.ground is not None for result in results] == [False] * 4 + [True] * 2


def test_person_on_a_staircase_does_not_tilt_the_ground():
    def make_bodies(time):
        return [*make_crowd(time), make_body(9, -4, floor=0.9)]

    result = run_without_tf(make_bodies, make_camera_pose(), 35, ground__camera_height=1.65)[-1]
    assert np.degrees(compute_angle_between(result.ground.normal, np.array([0, 0, 1]))) < 1.0


def test_floor_normal_faces_the_camera_in_a_z_down_world():
    pose = np.diag([1.0, -1, -1, 1]) @ make_camera_pose()
    (result,) = run_monocular_pipeline(lambda _: [make_body(6, 0) * (1, -1, -1)], pose, 1)
    assert np.allclose(result.people.ground.normal, (0, 0, -1))
    assert np.allclose(result.people.people[0].position, (6, 0, -0.86), atol=0.2)


def test_stationary_camera_is_leveled_by_people_who_appear_late():
    def make_bodies(time):
        return make_crowd(time - 6) if time >= 6 else []

    pose = make_camera_pose(height=3, pitch=25, roll=10)
    result = run_without_tf(make_bodies, pose, 90, ground__camera_height=3)[-1]
    assert np.degrees(compute_angle_between(result.views[0].world_from_camera[2, :3], pose[2, :3])) < 5


def test_ranges_on_a_five_percent_slope_are_within_seven_percent():
    def make_bodies(time):
        positions = (6 + 1.3 * time, -2), (20 - 1.3 * time, 3), (11, 0.5)
        return [make_body(x, y, 180 * (y > 0), stride=20 * np.sin(6 * time), floor=0.05 * x) for x, y in positions]

    result = run_without_tf(make_bodies, make_camera_pose(), 40, ground__camera_height=1.65)[-1]
    assert result.ground.normal[0] == pytest.approx(-0.05, abs=0.008)
    # With a level plane, the ranges would be at least 17 m.
    assert [person.position[0] for person in result.people] == pytest.approx([11.07, 14.93, 11], rel=0.07)


def make_tilted_body(angle):
    """Return a body 5 m ahead, rotated by `angle` degrees about the line of sight, with its feet on the floor."""
    joints = make_body(0, 0)
    joints = Rotation.from_euler("x", angle, degrees=True).apply(joints - compute_mid_hip(joints))
    return joints + np.array([5, 0, 0.07 - joints[:, 2].min()])


def assert_range_and_tilt_are_accurate(result, pose, true_joints):
    estimated_pose = result.views[0].world_from_camera
    true_range = np.linalg.norm(compute_mid_hip(true_joints) - pose[:3, 3])
    assert np.linalg.norm(result.people[0].position - estimated_pose[:3, 3]) == pytest.approx(true_range, rel=0.1)
    for up in (result.ground.normal @ estimated_pose[:3, :3], estimated_pose[2, :3]):
        assert np.degrees(compute_angle_between(up, pose[2, :3])) < 2


@pytest.mark.parametrize("pitch_setting", [None, 0])
@pytest.mark.parametrize("angle", [14, 90], ids=["leaning", "lying"])
def test_person_who_is_not_upright_does_not_roll_the_world(angle, pitch_setting):
    pose = make_camera_pose(height=1.3)
    body = make_tilted_body(angle)
    results = run_without_tf(lambda _: [body], pose, 30, ground__camera_height=1.3, ground__camera_pitch=pitch_setting)
    assert_range_and_tilt_are_accurate(results[-1], pose, body)
    assert len({result.world_epoch for result in results}) == 1


@pytest.mark.parametrize("is_pitch_known", [False, True])
@pytest.mark.parametrize(
    ("height", "pitch", "stature", "heading"),
    [(1.1, 0, 1.1, 90), (0.3, -15, 1.72, 140), (2.6, 25, 1.72, 135)],
    ids=["child", "low_camera", "pitched_down"],
)
def test_lone_walker_range_is_within_ten_percent(height, pitch, stature, heading, is_pitch_known):
    def make_bodies(time):
        return [make_walker(time, 6, -1.5, heading, speed=0.9, stature=stature)]

    pose = make_camera_pose(height=height, pitch=pitch)
    settings = {"ground__camera_height": height, "ground__camera_pitch": pitch if is_pitch_known else None}
    assert_range_and_tilt_are_accurate(run_without_tf(make_bodies, pose, 35, **settings)[-1], pose, make_bodies(3.4)[0])


def test_leveling_the_world_keeps_ids_and_speeds():
    pose = make_camera_pose(height=3.5, pitch=25)
    results = run_without_tf(lambda time: make_crowd(time)[1:], pose, 35)
    assert len({result.world_epoch for result in results}) == 2
    assert {person.id for result in results for person in result.people} == {0, 1}
    speeds = [np.linalg.norm(person.velocity) for result in results[10:] for person in result.people]
    assert speeds == pytest.approx([1.3] * len(speeds), abs=0.35)


@pytest.mark.parametrize("given_pitch", [25, 0])
def test_given_pitch_is_reported_only_if_walkers_contradict_it(given_pitch, caplog):
    pose = make_camera_pose(height=3.5, pitch=25)
    results = run_without_tf(make_crowd, pose, 15, ground__camera_height=3.5, ground__camera_pitch=given_pitch)
    assert ("ground.camera_pitch" in caplog.text) == (given_pitch == 0)
    assert len({result.world_epoch for result in results}) == 1


def test_calibrated_world_gives_the_initial_up_direction():
    pose = make_camera_pose(height=2.5, pitch=35, yaw=40)
    ground = GroundStage(GroundSettings()).estimate_ground(CameraMotion(0, "camera", "world", pose), None)
    assert ground.plane.normal == pytest.approx(pose[2, :3], abs=1e-6)


def test_late_feet_are_applied_in_the_optical_frame_of_their_stamp():
    (result,) = run_monocular_pipeline(make_crowd, make_camera_pose(), 1)
    stage = GroundStage(GroundSettings())
    for pitch in range(4):
        motion = replace(result.motion, stamp=pitch * 10**8, world_from_camera=make_camera_pose(pitch=4 * pitch))
        ground = stage.estimate_ground(
            replace(motion, mounting=Mounting(height=1.65)), result.feet if pitch == 3 else None
        )
    assert np.degrees(compute_angle_between(ground.plane.normal, motion.world_from_camera[2, :3])) < 1.5
