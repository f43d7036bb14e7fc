"""Bags as particular drivers and recorders write them."""

import struct

import av
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from source_helpers import encode_numbered_video, get_image_numbers, get_stamps, open_source

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.messages.camera_messages import camera_to_msg, image_to_msg
from hierpose_ros.messages.common_messages import make_header
from hierpose_ros.messages.typestore import load_typestore, make_message, serialize_message

CAMERA = Camera.from_fov(60, 64, 48)
IMAGE = np.full((48, 64, 3), 99, np.uint8)
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"


@pytest.fixture(scope="module")
def typestore():
    store = get_typestore(Stores.ROS2_JAZZY)
    ffmpeg_fields = (
        "int32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data"
    )
    store.register(get_types_from_msg(f"std_msgs/Header header\n{ffmpeg_fields}", FFMPEG_PACKET))
    foxglove_fields = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    store.register(get_types_from_msg(foxglove_fields, FOXGLOVE_VIDEO))
    return store


def write_bag(path, messages, store=None):
    """Write (topic, message) pairs, in that order."""
    store = store or load_typestore()
    connections = {}
    with rosbag2.Writer(path, version=8) as writer:
        for log_time_ns, (topic, message) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connections[topic], log_time_ns, store.serialize_cdr(message, message.__msgtype__))
    return path


def make_16_bit_image(encoding, value, stamp=1):
    pixels = np.full((48, 64), value, np.uint16).view(np.uint8)
    header = make_header(stamp, "camera")
    return make_message(
        "sensor_msgs/Image", header=header, width=64, height=48, step=128, encoding=encoding, data=pixels
    )


@pytest.mark.parametrize(
    ("message_type", "encoder", "encoding"),
    [
        ("sensor_msgs/msg/CompressedImage", "libx264", "h264"),
        (FFMPEG_PACKET, "libx264", "h264;yuv420p;bgr8;bgr8"),
        (FFMPEG_PACKET, "libx265", "hevc_nvenc"),
        (FOXGLOVE_VIDEO, "libx265", "h265"),
    ],
)
def test_video_packets_are_decoded_from_the_first_keyframe(tmp_path, typestore, message_type, encoder, encoding):
    messages = [("/camera/camera_info", camera_to_msg(CAMERA, 1))]
    with av.open(str(encode_numbered_video(tmp_path / "clip.ts", encoder, 20))) as container:
        for packet in [packet for packet in container.demux() if packet.size][7:]:
            header = make_header(round((packet.pts - container.streams.video[0].start_time) / 3600) * 1000, "camera")
            data = np.frombuffer(bytes(packet), np.uint8)
            fields = {
                FFMPEG_PACKET: (header, 64, 48, encoding, 0, 0, False, data),
                FOXGLOVE_VIDEO: (header.stamp, "camera", data, encoding),
            }.get(message_type, (header, encoding, data))
            messages.append(("/camera/image_raw/ffmpeg", typestore.types[message_type](*fields)))
    source = open_source(write_bag(tmp_path / "bag", messages, typestore))
    assert get_image_numbers(source) == [None] * 3 + list(range(10, 20))
    assert get_stamps(source)[3:] == [1000 * index for index in range(10, 20)]
    assert source.first_frame.camera.frame == "camera"


def test_realsense_viewer_recording_gives_the_color_stream(tmp_path):
    info = camera_to_msg(CAMERA, 0)
    info.distortion_model = "Inverse Brown Conrady"
    info.d = np.array([-0.05, 0.06, 0, 0, -0.02])
    messages = {
        "sensor_0/Depth_0/image/data": make_16_bit_image("mono16", 3000),
        "sensor_0/Infrared_1/image/data": image_to_msg(IMAGE // 2, 1, "1"),
        "sensor_1/Color_0/image/data": image_to_msg(IMAGE, 1, "1"),
        "sensor_1/Color_0/info/camera_info": info,
    }
    ros1_typestore = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "viewer.bag") as writer:
        for topic, message in messages.items():
            data = bytes(load_typestore().cdr_to_ros1(serialize_message(message), message.__msgtype__))
            undeclared_depth_units = struct.pack("<f", 0.001) if topic.endswith("data") else b""
            connection = writer.add_connection(f"/device_0/{topic}", message.__msgtype__, typestore=ros1_typestore)
            writer.write(connection, 1, data + undeclared_depth_units)
    (frame,) = open_source(tmp_path / "viewer.bag")
    assert np.array_equal(frame.image, IMAGE)
    assert (frame.camera.distortion, frame.camera.frame) == (tuple(info.d), "cam0_optical_frame")


def test_camera_info_nested_under_the_image_topic_is_found(tmp_path):
    messages = []
    for side, fov in (("left", 60), ("right", 70)):
        messages.append((f"/zed/{side}/rect/image/camera_info", camera_to_msg(Camera.from_fov(fov, 64, 48), 1)))
        messages.append((f"/zed/{side}/rect/image", image_to_msg(IMAGE, 1, side)))
    source = open_source(write_bag(tmp_path / "bag", messages), topic="/zed/left/rect/image")
    assert source.first_frame.camera.fx == CAMERA.fx


def test_depth_topic_is_never_the_camera(tmp_path):
    messages = [("/depth/image", make_16_bit_image("16UC1", 3000)), ("/color/image", image_to_msg(IMAGE, 1, "camera"))]
    path = write_bag(tmp_path / "bag", messages)
    assert np.array_equal(open_source(path, fov=60).first_frame.image, IMAGE)
    with pytest.raises(HierposeError, match=r"depth images on /depth/image.*from: /color/image$"):
        open_source(path, fov=60, topic="/depth/image")


def test_12_bit_images_share_one_scale_from_a_dark_start(tmp_path):
    messages = [("/image", make_16_bit_image("mono16", value)) for value in (160, 4000, 1600)]
    assert [frame.image.max() for frame in open_source(write_bag(tmp_path / "bag", messages), fov=60)] == [10, 250, 100]


@pytest.mark.parametrize(("right_frame_id", "expected_offset_m"), [("stereo", 0.12), ("own_frame", 0.0)])
def test_stereo_baseline_is_applied_to_a_shared_frame_only(tmp_path, right_frame_id, expected_offset_m):
    messages = []
    for side, frame_id, baseline_m in (("left", "stereo", 0.0), ("right", right_frame_id, 0.12)):
        info = camera_to_msg(CAMERA, 1)
        info.header = make_header(1, "stereo")
        info.p[3] = -CAMERA.fx * baseline_m
        messages += [(f"/{side}/camera_info", info), (f"/{side}/image_rect", image_to_msg(IMAGE, 1, frame_id))]
    frame = open_source(write_bag(tmp_path / "bag", messages), topic="/right/image_rect").first_frame
    transform_buffer = TransformBuffer()
    transform_buffer.add_transforms(frame.transforms)
    pose = transform_buffer.lookup_transform(right_frame_id, frame.camera.frame, 1)
    assert np.allclose(pose[:3, 3], (expected_offset_m, 0, 0))


def test_kalibr_rostopic_selects_the_camera(tmp_path):
    messages = [(f"/{name}/image", image_to_msg(IMAGE + index, 1, name)) for index, name in enumerate(("a", "b"))]
    (tmp_path / "camchain.yaml").write_text(
        "cam0: {camera_model: pinhole, intrinsics: [55, 55, 32, 24], distortion_model: radtan,\n"
        "       distortion_coeffs: [0, 0, 0, 0], resolution: [64, 48], rostopic: /b/image}\n"
    )
    settings = Settings.from_flat({"input.calibration": str(tmp_path / "camchain.yaml")})
    ((frame,),) = MultiCameraSource([write_bag(tmp_path / "bag", messages)], settings)
    assert np.array_equal(frame.image, IMAGE + 1)
