"""KITTI's calibration text files: calib_cam_to_cam.txt, and those of the tracking, odometry and object benchmarks.

They give the rectified cameras. The car moves, so the cameras get no pose.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hierpose_ros.io.calibration.parsing import CalibrationFile, make_calibration
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.files import read_text
from hierpose_ros.utils.arrays import Array

KITTI_CAMERA_HEIGHT_M = 1.65
# The object benchmark and the tracking benchmark spell these keys differently.
_CANONICAL_KEYS = {"R0_rect": "R_rect", "Tr_velo_to_cam": "Tr_velo_cam", "Tr_imu_to_velo": "Tr_imu_velo"}
_PROJECTION_PATTERN = re.compile(r"^\s*(P(?:_rect_0)?([0-3])):?[ \t]+[-+\d]", re.MULTILINE)


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    projection_keys = _PROJECTION_PATTERN.findall(file.text)
    rows = _parse_rows(file.text) if projection_keys else {}
    calibrations = []
    for key, number in projection_keys:
        calibration = make_calibration(f"cam{number}", rows[key], rows.get(f"S_rect_0{number}"), [])
        calibrations.append(replace(calibration, aliases=(f"image_0{number}", f"image_{number}")))
    return calibrations


def read_kitti_calibration(path: Path) -> dict[str, Array]:
    """Read every numeric row as a flat array, by key. The colon after a key is optional."""
    return _parse_rows(read_text(path))


def _parse_rows(text: str) -> dict[str, Array]:
    rows = [line.partition("#")[0].replace(":", " ", 1).split() for line in text.splitlines()]
    return {
        _CANONICAL_KEYS.get(row[0], row[0]): np.array(row[1:], float) for row in rows if row and row[0] != "calib_time"
    }
