"""Every storage format gives the same frames, and a truncated bag gives its complete ones."""

import shutil

import numpy as np
import pytest
import yaml
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scenes import make_camera_pose
from source_helpers import open_source

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.messages.camera_messages import camera_to_msg, image_to_msg
from hierpose_ros.messages.common_messages import transforms_to_msg
from hierpose_ros.messages.typestore import load_typestore, serialize_message

CAMERA = Camera.from_fov(60, 320, 240)
FRAME_COUNT = 24
FRAME_PERIOD_NS = 100_000_000


def make_image(index):
    return np.random.default_rng(index).integers(0, 256, (240, 320, 3), np.uint8)


def generate_messages(frame_indices):
    """Yield (topic, stamp, message). The camera's x coordinate is the frame index."""
    for index in frame_indices:
        stamp = (index + 1) * FRAME_PERIOD_NS
        yield "/tf", stamp, transforms_to_msg([StampedTransform("odom", "camera", make_camera_pose(x=index), stamp)])
        yield "/front/camera_info", stamp, camera_to_msg(CAMERA, stamp)
        yield "/front/image_raw", stamp, image_to_msg(make_image(index), stamp, "camera")


def write_messages(writer, typestore, serialize, frame_indices):
    connections = {}
    with writer:
        for topic, stamp, message in generate_messages(frame_indices):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=typestore)
            writer.write(connections[topic], stamp, serialize(message))


def write_ros2_bag(path, storage, compression_mode=None, frame_indices=range(FRAME_COUNT)):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression_mode:
        writer.set_compression(rosbag2.CompressionMode[compression_mode], rosbag2.CompressionFormat.ZSTD)
    write_messages(writer, load_typestore(), serialize_message, frame_indices)
    return path


def serialize_ros1(message):
    return load_typestore().cdr_to_ros1(serialize_message(message), message.__msgtype__)


def write_ros1_bag(path, compression=None):
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    typestore = get_typestore(Stores.ROS1_NOETIC)
    typestore.register({"tf2_msgs/msg/TFMessage": load_typestore().fielddefs["tf2_msgs/msg/TFMessage"]})
    write_messages(writer, typestore, serialize_ros1, range(FRAME_COUNT))
    return path


RECOVERABLE_FORMATS = {
    "sqlite": lambda path: write_ros2_bag(path, "SQLITE3"),
    "mcap": lambda path: write_ros2_bag(path, "MCAP"),
    "mcap, compressed chunks": lambda path: write_ros2_bag(path, "MCAP", "STORAGE"),
    "ros1": lambda path: write_ros1_bag(path.with_suffix(".bag")),
    "ros1, lz4": lambda path: write_ros1_bag(path.with_suffix(".bag"), "LZ4"),
    "ros1, bz2": lambda path: write_ros1_bag(path.with_suffix(".bag"), "BZ2"),
}
ALL_FORMATS = RECOVERABLE_FORMATS | {
    "compressed file": lambda path: write_ros2_bag(path, "SQLITE3", "FILE"),
    "compressed messages": lambda path: write_ros2_bag(path, "SQLITE3", "MESSAGE"),
}


def count_verified_frames(path):
    """Assert that the bag's frames are a prefix of the generated ones, and return their number."""
    frames = list(open_source(path))
    for index, frame in enumerate(frames):
        assert frame.stamp == (index + 1) * FRAME_PERIOD_NS
        assert frame.camera.fx == CAMERA.fx
        assert np.array_equal(frame.image, make_image(index))
    x_coordinates = [transform.parent_from_child[0, 3] for frame in frames for transform in frame.transforms]
    assert x_coordinates[: len(frames)] == list(range(len(frames)))
    return len(frames)


@pytest.mark.parametrize("storage_format", ALL_FORMATS)
def test_every_storage_format_gives_the_same_frames(storage_format, tmp_path):
    assert count_verified_frames(ALL_FORMATS[storage_format](tmp_path / "my bag é")) == FRAME_COUNT


@pytest.mark.parametrize("storage_format", RECOVERABLE_FORMATS)
def test_truncated_bag_is_recovered_and_not_modified(storage_format, tmp_path, caplog):
    path = RECOVERABLE_FORMATS[storage_format](tmp_path / "bag")
    if path.is_dir():
        (path / "metadata.yaml").unlink()
        (file,) = path.iterdir()
    else:
        path = file = path.rename(path.with_suffix(".bag.active"))
    truncated_bytes = file.read_bytes()[: file.stat().st_size * 7 // 10]
    file.write_bytes(truncated_bytes)
    assert FRAME_COUNT / 2 < count_verified_frames(path) < FRAME_COUNT * 0.7
    assert f"{path} is truncated" in caplog.text
    assert file.read_bytes() == truncated_bytes


@pytest.mark.parametrize("has_metadata", [True, False])
def test_split_bag_is_read_in_order(tmp_path, has_metadata):
    (tmp_path / "bag").mkdir()
    file_names = [f"bag_{index}.mcap" for index in range(FRAME_COUNT // 2)]
    for index, name in enumerate(file_names):
        split = write_ros2_bag(tmp_path / str(index), "MCAP", frame_indices=(2 * index, 2 * index + 1))
        shutil.move(next(split.glob("*.mcap")), tmp_path / "bag" / name)
    if has_metadata:
        metadata = yaml.safe_load((write_ros2_bag(tmp_path / "unsplit", "MCAP") / "metadata.yaml").read_text())
        metadata["rosbag2_bagfile_information"] |= {"relative_file_paths": file_names, "files": []}
        (tmp_path / "bag/metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert count_verified_frames(tmp_path / "bag") == FRAME_COUNT


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe not a bag\n" * 50], ids=["empty", "other"])
def test_invalid_bag_error_names_the_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(HierposeError, match=name):
        open_source(tmp_path / name)
