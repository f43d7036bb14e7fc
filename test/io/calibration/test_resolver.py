from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scenes import CAMERA, format_ros_calibration, make_camera_ring, write_rig_calibration

from hierpose_ros.config import Settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform, TransformBuffer
from hierpose_ros.io.calibration.resolver import CalibrationResolver, CameraIdentity, MissingCalibrationError
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.sources.multi_camera_source import get_assigned_camera_name
from hierpose_ros.io.writers.bag import BagWriter
from hierpose_ros.messages import topics
from hierpose_ros.messages.camera_messages import camera_from_msg, camera_to_msg, image_to_msg

IMAGE_SIZE = (CAMERA.width, CAMERA.height)
POSES = dict(zip(("left", "right"), make_camera_ring(0, 90).values(), strict=True))


def make_resolver(*, is_rig=False, **input_settings):
    settings = Settings.from_flat({f"input.{name}": str(value) for name, value in input_settings.items()})
    return CalibrationResolver(settings.input, is_rig=is_rig)


@pytest.fixture
def rig_path(tmp_path):
    return write_rig_calibration(tmp_path / "rig.toml", POSES)


@pytest.fixture
def bag_path(tmp_path):
    """A bag with one image on /right/image_raw, whose frame_id is that of the camera `left`."""
    image = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)
    with closing(BagWriter(tmp_path / "bag")) as writer:
        writer.write(replace(topics.IMAGE, name="/right/image_raw"), 1, image_to_msg(image, 1, "left_optical_frame"))
    return tmp_path / "bag"


def test_intrinsics_come_from_the_file_then_the_input_then_the_fov(tmp_path):
    path = tmp_path / "camera.yaml"
    path.write_text(format_ros_calibration())
    input_camera = Camera.from_fov(50, *IMAGE_SIZE)
    identity = CameraIdentity()
    assert make_resolver(calibration=path, fov=90).resolve_camera(identity, IMAGE_SIZE, input_camera).fx == CAMERA.fx
    assert make_resolver(fov=90).resolve_camera(identity, IMAGE_SIZE, input_camera).fx == input_camera.fx
    assert make_resolver(fov=90).resolve_camera(identity, IMAGE_SIZE, None).fx == pytest.approx(CAMERA.width / 2)
    with pytest.raises(MissingCalibrationError):
        make_resolver().resolve_camera(identity, IMAGE_SIZE, None)


@pytest.mark.parametrize(
    "identity",
    [
        CameraIdentity(name="right", image_topic="/left/image"),
        CameraIdentity(image_topic="/left/right/image"),
        CameraIdentity(image_topic="/images/right/compressed"),
        CameraIdentity(image_topic="/right/image", path_names=("left",)),
        CameraIdentity(path_names=("right",), frame_id="left_optical_frame"),
        CameraIdentity(image_topic="/image", frame_id="right_optical_frame"),
    ],
)
def test_entry_is_selected_by_name_then_topic_then_path_then_frame_id(rig_path, identity):
    assert make_resolver(calibration=rig_path).resolve_camera(identity, IMAGE_SIZE, None).name == "right"


def test_rectified_topic_has_no_distortion(data_directory):
    resolver = make_resolver(calibration=data_directory / "calibration_files/ros_plumb_bob/camera_info.yaml")
    assert resolver.resolve_camera(CameraIdentity(image_topic="/image_raw"), None, None).distortion
    assert not resolver.resolve_camera(CameraIdentity(image_topic="/image_rect_color"), None, None).distortion


def test_single_entry_gives_a_rig_camera_only_its_intrinsics(tmp_path):
    path = write_rig_calibration(tmp_path / "one.toml", {"left": POSES["left"]})
    identity = CameraIdentity(name="door", frame_id="driver_frame")
    resolver = make_resolver(calibration=path, is_rig=True)
    camera = resolver.resolve_camera(identity, IMAGE_SIZE, None)
    assert (camera.name, camera.frame, camera.fx) == ("door", "driver_frame", CAMERA.fx)
    assert resolver.get_rig_transform("door") is None
    assert make_resolver(calibration=path).resolve_camera(identity, IMAGE_SIZE, None).name == "left"


def test_calibrated_rig_camera_gets_its_own_frame_and_pose(rig_path):
    resolver = make_resolver(calibration=rig_path, is_rig=True)
    camera = resolver.resolve_camera(CameraIdentity(name="right", frame_id="driver_frame"), IMAGE_SIZE, None)
    transform = resolver.get_rig_transform("right")
    assert camera.frame == transform.child == "right_optical_frame"
    assert np.allclose(transform.parent_from_child, POSES["right"], atol=1e-4)


def test_fixed_camera_pose_is_attached_to_its_tf_root_once(rig_path):
    resolver = make_resolver(calibration=rig_path)
    camera = resolver.resolve_camera(CameraIdentity(name="right", frame_id="driver_frame"), IMAGE_SIZE, None)
    transform_buffer = TransformBuffer()
    transform_buffer.add_transforms([StampedTransform("mount", "driver_frame", POSES["left"])])
    transform = resolver.get_fixed_transform(camera, transform_buffer, 1)
    assert (transform.parent, transform.child, transform.stamp) == ("world", "mount", None)
    transform_buffer.add_transforms([transform])
    assert np.allclose(transform_buffer.lookup_transform("world", "driver_frame", 1), POSES["right"], atol=1e-4)
    assert resolver.get_fixed_transform(camera, transform_buffer, 2) is None


@pytest.mark.parametrize("uses_calibration_file", [True, False])
def test_node_behind_a_player_resolves_the_same_camera_as_run(rig_path, bag_path, uses_calibration_file):
    if uses_calibration_file:
        options = {"input.calibration": str(rig_path)}
    else:
        options = {"input.fov": 60, "input.topic": "right=/right/image_raw"}
    settings = Settings.from_flat({"input.source": str(bag_path), **options})
    expected_camera = CameraSource(bag_path, settings).first_frame.camera
    played_camera = camera_from_msg(camera_to_msg(expected_camera, 1))
    identity = CameraIdentity(get_assigned_camera_name(settings), "/hierpose/image", frame_id=expected_camera.frame)
    assert CalibrationResolver.for_node(settings).resolve_camera(identity, IMAGE_SIZE, played_camera) == expected_camera
    assert expected_camera.name == "right"
