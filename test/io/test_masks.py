import cv2
import numpy as np
import pytest

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.masks import read_masks


def test_masks_are_matched_by_camera_name(tmp_path):
    cv2.imwrite(str(tmp_path / "door.png"), np.array([[0, 255]], np.uint8))
    masks = read_masks(str(tmp_path), ["aisle", "door"])
    assert {name: mask.tolist() for name, mask in masks.items()} == {"door": [[False, True]]}


def test_missing_mask_error_names_the_file(tmp_path):
    with pytest.raises(HierposeError, match=r"missing\.png"):
        read_masks(str(tmp_path / "missing.png"), ["aisle"])
