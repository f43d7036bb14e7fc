"""The ost.txt of ROS's camera_calibration, and the .ini of camera_calibration_parsers: one camera or a stereo pair.

A key is a line of its own, followed by rows of numbers, which configparser cannot read.
"""

import re
from dataclasses import replace

from hierpose_ros.io.calibration.parsing import (
    CalibrationFile,
    attach_relative_poses,
    make_calibration,
    parse_array,
    parse_pose,
)
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.calibration.ros_camera_info import attach_projection
from hierpose_ros.utils.arrays import Array

_SECTION_PATTERN = re.compile(r"^\s*\[(.+)\]\s*$", re.MULTILINE)
_ENTRY_PATTERN = re.compile(r"^\s*([a-z][a-z ]*[a-z])\s+([-+.\d][-+.\deE\s]*)$", re.MULTILINE)


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    _, *parts = _SECTION_PATTERN.split(re.sub(r"[#;].*", "", file.text))
    if "image" not in parts[::2] or "=" in "".join(parts):
        return []
    image: dict[str, str] = {}
    calibrations = []
    sections = []
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        section = dict(_ENTRY_PATTERN.findall(body))
        if name == "image":
            image = section
        elif name != "externals":
            calibrations.append(_parse_camera(name, [image["width"], image["height"]], section))
            sections.append(section)
    if len(calibrations) < 2:
        return calibrations
    return attach_relative_poses(calibrations, [_parse_stereo_pose(section) for section in sections])


def _parse_camera(section_name: str, image_size: list[str], section: dict[str, str]) -> Calibration:
    # The file names no distortion model. plumb_bob has 5 coefficients, rational_polynomial 8, and equidistant 4.
    coefficients = parse_array(section["distortion"])
    model = "equidistant" if len(coefficients) == 4 else ""
    name = section_name.rpartition("/")[2]  # A stereo pair is narrow_stereo/left and narrow_stereo/right.
    calibration = make_calibration(name, section["camera matrix"], image_size, coefficients, model)
    return attach_projection(replace(calibration, aliases=(section_name,)), section.get("projection"))


def _parse_stereo_pose(section: dict[str, str]) -> Array:
    """Return the raw camera's pose in the first camera's rectified frame."""
    rectification = parse_array(section["rectification"]).reshape(3, 3)
    projection = parse_array(section["projection"]).reshape(3, 4)
    translation = [projection[0, 3] / projection[0, 0], projection[1, 3] / projection[1, 1], 0]
    return parse_pose(rectification.T, rectification.T @ translation)
