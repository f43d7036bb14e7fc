"""Opens the files in fixtures/format_1/, which an earlier version wrote. Its README describes the scene."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import run_hierpose
from rosbags.highlevel import AnyReader
from scenes import make_camera_ring, make_circular_walker, project_keypoints, write_openpose

from hierpose_ros.config import Settings
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.messages.people_messages import people_3d_from_msg
from hierpose_ros.messages.typestore import deserialize_message, load_typestore

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures/format_1"
TRUE_CAMERA_POSITIONS = {"left": (0.0, 0.0, 2.4), "right": (7.38, -5.17, 2.4)}
TRUE_FINAL_GROUND_POSITIONS = [(3.19, 0.04), (6.49, -0.67)]


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_rig_calibration_gives_the_true_poses_and_time_offset():
    calibrations = read_calibrations(FIXTURE_DIRECTORY / "rig.toml")
    assert [calibration.camera.name for calibration in calibrations] == ["left", "right"]
    assert [calibration.time_offset_s for calibration in calibrations] == pytest.approx([0.0, 0.2], abs=1e-3)
    for calibration in calibrations:
        camera = calibration.camera
        assert (camera.width, camera.height) == (1240, 720)
        assert (camera.fx, camera.cx, camera.cy) == pytest.approx((738.887, 619.5, 359.5))
        assert calibration.world_from_camera[:3, 3] == pytest.approx(TRUE_CAMERA_POSITIONS[camera.name], abs=0.03)
        assert calibration.world_from_camera[2, 2] == pytest.approx(-np.sin(np.radians(15)), abs=0.005)


def test_result_bag_decodes_to_the_people_in_the_json_lines():
    with AnyReader([FIXTURE_DIRECTORY / "people.mcap"]) as bag:
        results = [
            people_3d_from_msg(deserialize_message(data, connection.msgtype))
            for connection, _, data in bag.messages(bag.topics["/hierpose/people"].connections)
        ]
    lines = read_json_lines(FIXTURE_DIRECTORY / "people.jsonl")
    assert len(results) == 10
    assert np.allclose([person.position[:2] for person in results[-1].people], TRUE_FINAL_GROUND_POSITIONS, atol=0.05)
    for result, line in zip(results, lines, strict=True):
        assert (result.stamp / 1e9, result.frame_id) == (line["stamp"], "world")
        for view in result.views:
            assert np.allclose(view.world_from_camera, line["cameras"][view.people.camera.name], atol=1e-6)
        for person, expected in zip(result.people, line["people"], strict=True):
            assert person.boxes.keys() == expected["boxes"].keys()
            for key in expected.keys() - {"boxes"}:
                assert np.allclose(getattr(person, key), expected[key], atol=1e-3), key


def test_run_on_the_same_scene_writes_every_stored_key_with_the_same_meaning(tmp_path):
    for name, pose, delay_s in zip(("left", "right"), make_camera_ring(20, 130).values(), (0, 0.2), strict=True):
        bodies_by_frame = [
            [make_circular_walker(time, stature=1.8), make_circular_walker(1.2 * time, 2.5, 1.2, stature=1.8)]
            for time in np.arange(10) / 15 + delay_s
        ]
        write_openpose(tmp_path / name, [project_keypoints(bodies, pose) for bodies in bodies_by_frame])
    options = "--calibration", FIXTURE_DIRECTORY / "rig.toml", "--fps", 15, "--out", tmp_path / "out"
    run_hierpose("run", tmp_path / "left", tmp_path / "right", *options)

    line = read_json_lines(tmp_path / "out/people.jsonl")[-1]
    stored_line = read_json_lines(FIXTURE_DIRECTORY / "people.jsonl")[-1]
    assert line.keys() >= stored_line.keys()
    assert (line["frame"], line["stamp"], line["frame_id"]) == (9, 0.6, "world")
    assert np.allclose(line["ground"], stored_line["ground"], atol=0.05)
    for name in TRUE_CAMERA_POSITIONS:
        assert np.allclose(line["cameras"][name], stored_line["cameras"][name], atol=1e-6)
    tolerances = {"position": 0.05, "joints": 0.1, "velocity": 0.3, "heading": 0.2, "height": 0.1}
    for person, stored_person in zip(line["people"], stored_line["people"], strict=True):
        for key, stored_value in stored_person.items():
            assert (type(person[key]), np.shape(person[key])) == (type(stored_value), np.shape(stored_value)), key
        for key, tolerance in tolerances.items():
            assert np.allclose(person[key], stored_person[key], atol=tolerance), key
        for name, stored_box in stored_person["boxes"].items():
            assert np.allclose(person["boxes"][name], stored_box, atol=15)


def test_converted_bag_gives_its_images_calibration_and_camera_height():
    frames = [frame for (frame,) in MultiCameraSource([FIXTURE_DIRECTORY / "converted_bag"], Settings())]
    assert np.diff([frame.stamp for frame in frames]).tolist() == [100_000_000, 100_000_000]
    assert [frame.image[0, 0].tolist() for frame in frames] == [[0, 100, 200], [10, 100, 200], [20, 100, 200]]
    camera = frames[0].camera
    assert (camera.width, camera.height, camera.fx) == pytest.approx((64, 48, 32))
    assert [transform.parent_from_child[2, 3] for transform in frames[0].transforms] == pytest.approx([1.65, 0.0])


def test_message_type_hashes_are_unchanged():
    stored_hashes = json.loads((FIXTURE_DIRECTORY / "type_hashes.json").read_text())
    assert len(stored_hashes) == 9
    assert {name: load_typestore().hash_rihs01(name) for name in stored_hashes} == stored_hashes


@pytest.mark.parametrize("bag_name", ["people.mcap", "converted_bag"])
def test_embedded_message_definitions_have_the_current_type_hashes(bag_name):
    with AnyReader([FIXTURE_DIRECTORY / bag_name]) as bag:
        recorded_hashes = {topic.msgtype: bag.typestore.hash_rihs01(topic.msgtype) for topic in bag.connections}
    assert "sensor_msgs/msg/CameraInfo" in recorded_hashes
    assert {name: load_typestore().hash_rihs01(name) for name in recorded_hashes} == recorded_hashes


@pytest.mark.parametrize(
    ("file_name", "rig_setting", "expected"),
    [("mono_vehicle.yaml", "odometry.base_frame", "base_link"), ("dual_camera.yaml", "fusion.memory", 120.0)],
)
def test_parameter_file_sets_every_value_that_it_names(file_name, rig_setting, expected):
    parameters = yaml.safe_load((FIXTURE_DIRECTORY / file_name).read_text())["/**"]["ros__parameters"]
    values = Settings.from_flat(parameters).to_flat()
    assert values[rig_setting] == parameters[rig_setting] == expected
    assert {name: values[name] for name in parameters} == parameters


@pytest.mark.parametrize("file_name", ["mono_vehicle.yaml", "dual_camera.yaml"])
def test_commented_out_settings_of_a_parameter_file_can_be_set(file_name):
    lines = (FIXTURE_DIRECTORY / file_name).read_text().splitlines()
    names = [line.strip(" #:") for line in lines if line.startswith("    # ") and line.endswith(":")]
    values = Settings.from_flat(dict.fromkeys(names, 10)).to_flat()
    assert "input.fov" in names
    assert [values[name] for name in names] == [10] * len(names)
