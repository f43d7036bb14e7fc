"""`run` and `calibrate` with several inputs."""

import json

import numpy as np
import pytest
from conftest import run_hierpose
from rosbags.highlevel import AnyReader
from rviz_config import get_rviz_frames, get_rviz_marker_namespaces, get_rviz_topics
from scenes import (
    format_ros_calibration,
    make_body,
    make_camera_ring,
    make_circular_walker,
    project_keypoints,
    write_openpose,
    write_rig_calibration,
)
from scipy.spatial.transform import Rotation

from benchmarks import scores
from hierpose_ros.api import track
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.utils.arrays import compute_norm

POSES = dict(zip(("gauche é", "2"), make_camera_ring(20, 130).values(), strict=True))
FPS = 15
TIME_OFFSET_S = 0.73


def write_recordings(directory, bodies_at, frame_count, time_offset_s=0.0):
    """Write an OpenPose directory for each camera. The second one starts `time_offset_s` after the first."""
    rng = np.random.default_rng(0)
    paths = []
    for (name, pose), start_s in zip(POSES.items(), (0, time_offset_s), strict=True):
        times_s = start_s + np.arange(frame_count) / FPS
        keypoints = [project_keypoints(bodies_at(time_s), pose, noise=1, rng=rng) for time_s in times_s]
        paths.append(write_openpose(directory / name, keypoints))
    return paths


def make_two_walkers(time_s):
    return [make_circular_walker(time_s, stature=1.8), make_circular_walker(1.2 * time_s, 2.5, 1.2, stature=1.8)]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp("recordings"), make_two_walkers, 300, TIME_OFFSET_S)


@pytest.fixture(scope="module")
def intrinsics_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("intrinsics") / "intrinsics.yaml"
    path.write_text(format_ros_calibration())
    return path


@pytest.fixture(scope="module")
def input_options(intrinsics_path):
    return "--calibration", intrinsics_path, "--fps", FPS


@pytest.mark.parametrize(
    ("scale_options", "expected_scale_source"),
    [(["--camera-height", 2.4], "the height of gauche é"), (["--stature", 1.8], "the given stature")],
)
def test_calibrate_estimates_poses_time_offset_floor_and_scale_for_run(
    recordings, input_options, tmp_path, scale_options, expected_scale_source
):
    rig_path = tmp_path / "rig.toml"
    output = run_hierpose("calibrate", *recordings, *input_options, *scale_options, "--out", rig_path)
    assert expected_scale_source in output
    first, second = read_calibrations(rig_path)
    first_from_second = invert_transform(first.world_from_camera) @ second.world_from_camera
    expected = invert_transform(POSES["gauche é"]) @ POSES["2"]
    assert np.degrees(Rotation.from_matrix(first_from_second[:3, :3].T @ expected[:3, :3]).magnitude()) < 0.5
    assert np.allclose(first_from_second[:3, 3], expected[:3, 3], atol=0.35)
    assert second.time_offset_s == pytest.approx(TIME_OFFSET_S, abs=0.015)
    assert np.allclose([first.world_from_camera[2, 3], second.world_from_camera[2, 3]], 2.4, atol=0.12)

    results = list(track(*recordings, settings={"input.calibration": str(rig_path), "input.fps": FPS}))
    assert {person.id for result in results[20:] for person in result.people} == {0, 1}
    assert [len(person.boxes) for person in results[-1].people] == [2, 2]
    assert np.allclose([person.height for person in results[-1].people], 1.8, atol=0.1)


def test_calibrate_rejects_recordings_of_a_stationary_person(input_options, tmp_path):
    recordings = write_recordings(tmp_path, lambda _: [make_body(0, 0)], 100)
    rig_path = tmp_path / "rig.toml"
    assert "walking" in run_hierpose("calibrate", *recordings, *input_options, "--out", rig_path, expected_status=2)
    assert not rig_path.exists()


def test_calibrate_does_not_overwrite_its_input(recordings, input_options, intrinsics_path):
    arguments = "calibrate", *recordings, *input_options, "--out", intrinsics_path
    assert "--overwrite" in run_hierpose(*arguments, expected_status=2)
    assert "one of the inputs" in run_hierpose(*arguments, "--overwrite", expected_status=2)
    assert intrinsics_path.read_text() == format_ros_calibration()


def test_run_writes_every_camera_and_the_fusion_time(tmp_path):
    recordings = write_recordings(tmp_path, make_two_walkers, 20)
    output_directory = tmp_path / "out"
    options = "--calibration", write_rig_calibration(tmp_path / "rig.toml", POSES), "--fps", FPS, "--video", "--smooth"
    run_hierpose("run", *recordings, *options, "--out", output_directory)

    lines = scores.read_lines(output_directory)
    assert [line["frame"] for line in lines] == list(range(20))
    assert lines[-1]["frame_id"] == "world"
    assert all(np.allclose(lines[-1]["cameras"][name], pose, atol=1e-4) for name, pose in POSES.items())
    joints = np.array([person["joints"] for person in lines[-1]["people"]])
    assert compute_norm(joints - make_two_walkers(19 / FPS)).mean() < 0.05
    assert json.loads((output_directory / "summary.json").read_text())["stage_ms"]["fusion"] > 0
    assert not (output_directory / "trajectory.tum").exists()

    with AnyReader([output_directory / "people.mcap"]) as bag:
        assert get_rviz_topics("dual_camera") <= bag.topics.keys()
        last_messages = {
            connection.topic: bag.deserialize(data, connection.msgtype) for connection, _, data in bag.messages()
        }
    transforms = last_messages["/tf_static"].transforms
    markers = last_messages["/hierpose/markers"].markers
    assert get_rviz_frames("dual_camera") == {transform.header.frame_id for transform in transforms}
    assert get_rviz_marker_namespaces("dual_camera") == {marker.ns for marker in markers}
    assert sum(marker.ns == "cameras" for marker in markers) == 2


def test_run_rejects_a_rig_without_poses(recordings, input_options, tmp_path):
    output = run_hierpose("run", *recordings, *input_options, "--out", tmp_path, expected_status=2)
    assert "hierpose calibrate" in output


def test_run_rejects_the_same_camera_twice(recordings, input_options, tmp_path):
    output = run_hierpose("run", recordings[1], recordings[1], *input_options, "--out", tmp_path, expected_status=2)
    assert "camera '2'" in output


def test_camera_that_starts_two_seconds_early_is_fused(tmp_path):
    recordings = write_recordings(tmp_path, make_two_walkers, 60, time_offset_s=-2)
    rig_path = write_rig_calibration(tmp_path / "rig.toml", POSES)
    head, _, tail = rig_path.read_text("utf-8").rpartition("time_offset = 0.0")
    rig_path.write_text(f"{head}time_offset = -2.0{tail}", "utf-8")
    results = list(track(*recordings, settings={"input.calibration": str(rig_path), "input.fps": FPS}))
    assert [len(person.boxes) for person in results[25].people] == [2, 2]
