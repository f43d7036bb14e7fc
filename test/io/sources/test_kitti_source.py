import shutil

import numpy as np
import pytest
from scenes import make_camera_pose
from source_helpers import get_stamps, open_source, write_gray_images

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.sources.kitti_oxts import read_tracking_poses

DRIVE = "2011_09_26/2011_09_26_drive_0005_sync"


@pytest.mark.parametrize(
    ("path", "layout", "frame_count", "focal_length", "second_stamp"),
    [
        (f"kitti_raw_png_excerpt/{DRIVE}", "raw drive", 5, 721.5377, 1317042272449188864),
        (f"kitti_raw_0005/{DRIVE}/image_02/data", "raw drive", 154, 721.5377, 1317042272449188864),
        ("kitti_tracking_0017/training/image_02/0017", "tracking sequence", 145, 707.0493, 100000000),
        ("kitti_odometry_00/dataset/sequences/00", "odometry sequence", 200, 718.856, 103735900),
        ("kitti_object/training/image_2", "object set", 8, 707.0493, 500000000),
    ],
)
def test_layout_provides_calibration_stamps_and_height(
    data_directory, path, layout, frame_count, focal_length, second_stamp
):
    source = open_source(data_directory / path)
    frames = iter(source)
    first_frame = next(frames)
    assert source.format_name == f"KITTI {layout}"
    assert source.frame_count == frame_count
    assert first_frame.camera.fx == focal_length
    assert next(frames).stamp == second_stamp
    transform_buffer = TransformBuffer()
    transform_buffer.add_transforms(first_frame.transforms)
    footprint_from_camera = transform_buffer.lookup_transform("base_footprint", first_frame.camera.frame, 0)
    assert np.allclose(footprint_from_camera, make_camera_pose(height=1.65))


def test_missing_frame_leaves_a_gap_in_the_stamps(data_directory, tmp_path):
    original = data_directory / "kitti_raw_png_excerpt"
    shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("0000000001.png"))
    all_stamps = get_stamps(open_source(original / DRIVE))
    assert get_stamps(open_source(tmp_path / "copy" / DRIVE)) == all_stamps[:1] + all_stamps[2:]


def test_missing_calibration_error_names_the_file(tmp_path):
    with pytest.raises(HierposeError, match=r"calib/0003\.txt"):
        open_source(write_gray_images(tmp_path / "image_02" / "0003", ["000000.png"]))


@pytest.mark.parametrize("camera_number", range(4))
def test_each_camera_uses_its_own_projection_matrix(tmp_path, camera_number):
    directory = write_gray_images(tmp_path / f"00/image_{camera_number}", ["0.PNG", "1.PNG"])
    rows = [f"P{number}: {70 + number} 0 32 0 0 70 24 0 0 0 1 0\n" for number in range(4)]
    (tmp_path / "00/calib.txt").write_text("".join(rows))
    for path in (directory, directory.parent):
        assert open_source(path).first_frame.camera.fx == 70 + camera_number


def test_oxts_poses_of_a_raw_drive_match_its_tracking_sequence(data_directory, raw_drive):
    transform_buffer = TransformBuffer()
    for frame in CameraSource(raw_drive, Settings.from_flat({"odometry.source": "oxts"})):
        transform_buffer.add_transforms(frame.transforms)
    final_pose = transform_buffer.lookup_transform("odom", frame.camera.frame, frame.stamp)
    expected_pose = read_tracking_poses(data_directory / "kitti_tracking_labels/training", "0000", "2")[-1]
    assert np.allclose(final_pose, expected_pose, atol=1e-3)
    assert np.allclose(final_pose[:3, 3], (61.5, 8.7, 1.65), atol=(0.3, 0.3, 1.5))
