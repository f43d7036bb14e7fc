"""Image directories, and ETH and MOTChallenge sequences."""

import cv2
import numpy as np
import pytest
from source_helpers import get_stamps, open_source, write_gray_images

from hierpose_ros.errors import HierposeError


def test_eth_frame_rate_is_14_fps(data_directory, tmp_path):
    original_layout = write_gray_images(tmp_path / "bahnhof/left", ["image_00000001_0.png", "image_00000002_0.png"])
    for path in (data_directory / "mot15_eth_sunnyday/train/ETH-Sunnyday", original_layout.parent):
        assert get_stamps(open_source(path, fov=65, frames=2)) == [0, 71428571]


def test_motchallenge_frame_rate_is_read_from_seqinfo(tmp_path):
    write_gray_images(tmp_path / "MOT17-02/img1", ["000001.png", "000002.png"])
    (tmp_path / "MOT17-02/seqinfo.ini").write_text("\ufeff[Sequence]\r\nname=x\r\nframeRate=25\r\n")
    assert get_stamps(open_source(tmp_path / "MOT17-02", fov=65)) == [0, 40_000_000]


def test_images_are_in_natural_order_and_other_files_are_ignored(tmp_path):
    directory = write_gray_images(tmp_path / "été 1", ["f2.png", "f9.PNG", "f10.png"])
    (directory / "notes.txt").touch()
    (directory / "._f2.png").touch()
    assert [frame.image.max() for frame in open_source(directory, fov=60, fps=5)] == [0, 10, 20]


def test_unreadable_image_keeps_its_frame_index(tmp_path):
    directory = write_gray_images(tmp_path / "images", ["0.png", "1.png", "2.png"])
    (directory / "0.png").write_bytes(b"not an image")
    assert [frame.image is None for frame in open_source(directory, fov=60, fps=5)] == [True, False, False]


def test_focal_length_and_frame_rate_are_required(tmp_path):
    directory = write_gray_images(tmp_path / "images", ["0.png"])
    with pytest.raises(HierposeError, match=r"--calibration.*--fov"):
        open_source(directory, fps=5)
    with pytest.raises(HierposeError, match="--fps"):
        open_source(directory, fov=60)


def test_oversized_image_is_rejected(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), np.zeros((8, 9000), np.uint8))
    with pytest.raises(HierposeError, match="8192"):
        open_source(tmp_path, fov=60, fps=5)


def test_missing_images_leave_gaps_in_the_stamps(tmp_path, caplog):
    directory = write_gray_images(tmp_path / "images", ["07.png", "08.png", "11.png"])
    assert get_stamps(open_source(directory, fov=60, fps=10)) == [0, 100_000_000, 400_000_000]
    assert "2 frames are missing" in caplog.text


def test_two_cameras_in_one_directory_are_selected_by_pattern(tmp_path):
    directory = write_gray_images(tmp_path / "images", ["left_0.png", "right_0.png", "left_1.png", "right_1.png"])
    with pytest.raises(HierposeError, match=r"left_\*\.png.*right_\*\.png"):
        open_source(directory, fov=60, fps=10)
    assert [frame.image.max() for frame in open_source(directory / "right_*.png", fov=60, fps=10)] == [10, 30]


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_16_bit_images_share_one_scale(tmp_path, bit_depth):
    for index, intensity in enumerate((10, 250, 100)):
        cv2.imwrite(str(tmp_path / f"{index}.png"), np.full((48, 64), intensity << (bit_depth - 8), np.uint16))
    assert [frame.image.max() for frame in open_source(tmp_path, fov=60, fps=5)] == [10, 250, 100]


def test_depth_directory_is_rejected(tmp_path):
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "depth/0.png"), np.full((48, 64), 3000, np.uint16))
    with pytest.raises(HierposeError, match="is a depth image"):
        open_source(tmp_path / "depth", fov=60, fps=5)
