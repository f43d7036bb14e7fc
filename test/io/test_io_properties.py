import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import format_ros_calibration, make_camera_ring, write_rig_calibration
from strategies import cameras, corruptions, deterministic, floats, transforms

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.formats import read_calibrations
from hierpose_ros.io.calibration.kitti import read_kitti_calibration
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.bag_recovery import recover_messages
from hierpose_ros.io.sources.camera_source import CameraSource


@deterministic
@given(cameras(), transforms(), st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1), floats(-5, 5))
def test_any_rig_round_trips_through_toml(tmp_path, camera, pose, name, time_offset_s):
    camera = replace(camera, name=name)
    path = tmp_path / "rig.toml"
    path.write_text(format_rig_toml([Calibration(camera, None, pose, time_offset_s)], {}), "utf-8")
    (calibration,) = read_calibrations(path)
    assert replace(calibration.camera, frame=camera.frame) == camera
    assert np.allclose(calibration.world_from_camera, pose, atol=1e-4)
    assert calibration.time_offset_s == pytest.approx(time_offset_s, abs=1e-4)


@deterministic
@given(data=st.data())
def test_corrupt_calibration_is_finite_or_rejected_with_its_file_name(tmp_path, data):
    path = tmp_path / "corrupt.txt"
    texts = format_ros_calibration(), write_rig_calibration(path, make_camera_ring(0, 90)).read_text()
    path.write_text(data.draw(st.one_of(*map(corruptions, texts))))
    try:
        calibrations = read_calibrations(path)
    except HierposeError as error:
        assert "corrupt.txt" in str(error)
    else:
        for calibration in calibrations:
            pose = np.eye(4) if calibration.world_from_camera is None else calibration.world_from_camera
            assert np.isfinite([*calibration.camera.matrix.ravel(), *pose.ravel(), calibration.time_offset_s]).all()


@deterministic
@given(corruptions(json.dumps({"people": [{"pose_keypoints_2d": [5.5] * 51}] * 2})))
def test_corrupt_keypoint_file_gives_17_joints_or_is_rejected_with_its_file_name(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(format_ros_calibration())
    (tmp_path / "7.json").write_text(text)
    settings = Settings.from_flat({"input.calibration": str(tmp_path / "camera.yaml"), "input.fps": 1})
    try:
        frame = CameraSource(tmp_path, settings).first_frame
    except HierposeError as error:
        assert "7.json" in str(error)
    else:
        assert frame.keypoints.shape[1:] == (17, 3)


@deterministic
@given(
    st.lists(floats(-1000, 1000), min_size=12, max_size=12),
    st.sampled_from([": ", " ", ":\t"]),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_kitti_calibration_is_read_with_any_separator_and_line_ending(tmp_path, values, separator, line_ending):
    path = tmp_path / "calib.txt"
    path.write_bytes(f"P2{separator}{' '.join(f'{value:e}' for value in values)}{line_ending}".encode())
    assert np.allclose(read_kitti_calibration(path)["P2"], values)


@deterministic
@given(st.binary(max_size=200), st.sampled_from([("a.bag", b"#ROSBAG V2.0\n"), ("a.mcap", b"\x89MCAP0\r\n")]))
def test_bag_recovery_finds_no_message_in_random_bytes(tmp_path, random_bytes, bag_format):
    file_name, magic = bag_format
    (tmp_path / file_name).write_bytes(magic + random_bytes)
    assert list(recover_messages(tmp_path / file_name, tmp_path)) == []
