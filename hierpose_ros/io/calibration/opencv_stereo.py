"""The intrinsics.yml and extrinsics.yml of OpenCV's stereo sample, either of which finds the other, or both in one.

`R` and `T` map the first camera's points to the second, in the unit of the board's square size.
"""

from dataclasses import replace

import numpy as np

from hierpose_ros.io.calibration.opencv import parse_camera
from hierpose_ros.io.calibration.parsing import CalibrationFile, attach_relative_poses, parse_pose
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.calibration.ros_camera_info import attach_projection

_KEY_SUFFIXES = (("1", "2"), ("left", "right"), ("l", "r"))


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    content = file.paired_content
    for left_suffix, right_suffix in _KEY_SUFFIXES:
        left = parse_camera(content, "cam0", left_suffix)
        right = parse_camera(content, "cam1", right_suffix)
        if left and right:
            calibrations = [
                attach_projection(replace(left, aliases=("left",)), content.get("P1")),
                attach_projection(replace(right, aliases=("right",)), content.get("P2")),
            ]
            if not content.keys() & {"R", "T"}:
                return calibrations
            return attach_relative_poses(calibrations, [np.eye(4), parse_pose(content["R"], content["T"])])
    return []
