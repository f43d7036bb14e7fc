from itertools import islice

import numpy as np
import pytest
from scenes import make_camera_ring, make_named_camera
from source_helpers import write_gray_images

from hierpose_ros.cli.convert import convert_to_bag
from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.io.calibration.pose2sim import format_rig_toml
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.odometry.tf_pose import lookup_mounting

CAMERA_NAMES = ("левая", "правая")
POSES = list(make_camera_ring(0, 90).values())


@pytest.fixture
def inputs(tmp_path):
    return [write_gray_images(tmp_path / "input" / name, ["0.png", "1.png"]) for name in CAMERA_NAMES]


@pytest.fixture
def rig_values(tmp_path):
    cameras = [make_named_camera(name).scale_to(64, 48) for name in CAMERA_NAMES]
    calibrations = [Calibration(camera, None, pose) for camera, pose in zip(cameras, POSES, strict=True)]
    (tmp_path / "rig.toml").write_text(format_rig_toml(calibrations, {}), "utf-8")
    return {"input.calibration": str(tmp_path / "rig.toml"), "input.fps": 10}


def test_non_ascii_cameras_keep_their_own_topics(inputs, rig_values, tmp_path, capsys):
    settings = Settings.from_flat(rig_values)
    convert_to_bag(inputs, tmp_path / "my bag", settings)
    assert f"ros2 bag play '{tmp_path}/my bag' --clock" in capsys.readouterr().out
    frame_sets = MultiCameraSource([tmp_path / "my bag"], settings)
    assert [tuple(frame.camera.name for frame in frames) for frames in frame_sets] == [CAMERA_NAMES] * 2


def test_floor_is_stored_on_tf(inputs, rig_values, tmp_path):
    convert_to_bag(inputs, tmp_path / "bag", Settings.from_flat(rig_values | {"ground.floor": -0.3}))
    for source, pose in zip(MultiCameraSource([tmp_path / "bag"], Settings()).sources, POSES, strict=True):
        transform_buffer = TransformBuffer()
        transform_buffer.add_transforms(source.first_frame.transforms)
        mounting = lookup_mounting(Settings(), transform_buffer, source.first_frame.camera.frame, 0)
        assert mounting.height == pytest.approx(pose[2, 3] + 0.3, abs=1e-4)
        assert np.allclose(mounting.up, pose[2, :3], atol=1e-4)


def test_floor_without_a_camera_pose_is_rejected(inputs, tmp_path):
    settings = Settings.from_flat({"input.fov": 60, "input.fps": 10, "ground.floor": 0})
    with pytest.raises(HierposeError, match="--floor"):
        convert_to_bag(inputs[:1], tmp_path / "out/bag", settings)


def test_interrupt_leaves_nothing(inputs, tmp_path, monkeypatch):
    iterate_frame_sets = MultiCameraSource.__iter__

    def interrupt_after_one_frame(source):
        yield from islice(iterate_frame_sets(source), 1)
        raise KeyboardInterrupt

    monkeypatch.setattr(MultiCameraSource, "__iter__", interrupt_after_one_frame)
    with pytest.raises(KeyboardInterrupt):
        convert_to_bag(inputs, tmp_path / "out/bag", Settings.from_flat({"input.fov": 60, "input.fps": 10}))
    assert not any((tmp_path / "out").iterdir())
