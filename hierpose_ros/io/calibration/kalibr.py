"""Kalibr's camchain YAML file, and OpenVINS's variant: one section per camera."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.io.calibration.parsing import (
    CalibrationFile,
    Section,
    attach_relative_poses,
    find_sections,
    make_calibration,
    parse_array,
    parse_pose,
    reject_misspelled_keys,
)
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.utils.arrays import Array

_INTRINSIC_KEYS = ("camera_model", "intrinsics", "resolution", "distortion_model", "distortion_coeffs")
_OPTIONAL_KEYS = ("rostopic", "T_cn_cnm1", "T_cam_imu", "T_imu_cam", "timeshift_cam_imu")


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    sections = find_sections(file.content, "intrinsics", "distortion_coeffs")
    # Kalibr writes the sections in alphabetical order, in which cam10 precedes cam2.
    names = sorted(sections, key=lambda name: (len(name), name))
    calibrations = []
    for name in names:
        section = sections[name]
        reject_misspelled_keys(section, _INTRINSIC_KEYS + _OPTIONAL_KEYS)
        calibration = parse_intrinsics(name, section, section["distortion_coeffs"])
        time_offset_s = float(section.get("timeshift_cam_imu", 0))
        calibrations.append(replace(calibration, image_topic=section.get("rostopic", ""), time_offset_s=time_offset_s))
    poses = _parse_poses([sections[name] for name in names]) if len(names) > 1 else None
    return attach_relative_poses(calibrations, poses) if poses else calibrations


def parse_intrinsics(name: str, section: Section, coefficients: object) -> Calibration:
    """Parse the keys that Kalibr and EuRoC share."""
    if section["camera_model"].lower() != "pinhole":
        raise HierposeError(
            f"The camera_model of {name} is '{section['camera_model']}'. Calibrate as pinhole-radtan or pinhole-equi."
        )
    intrinsics = parse_array(section["intrinsics"]).tolist()
    if len(intrinsics) != 4:
        raise HierposeError(f"The intrinsics of {name} are {intrinsics}; expected [fu, fv, cu, cv].")
    fx, fy, cx, cy = intrinsics
    matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
    return make_calibration(name, matrix, section["resolution"], coefficients, section["distortion_model"])


def _parse_poses(sections: list[Section]) -> list[Array] | None:
    """Return each camera's pose in a common frame. `T_cn_cnm1` maps the previous camera's points to this camera."""
    if all("T_cn_cnm1" in section for section in sections[1:]):
        steps = (_parse_inverse(section["T_cn_cnm1"]) for section in sections[1:])
        return list(accumulate(steps, np.matmul, initial=np.eye(4)))
    if all("T_cam_imu" in section for section in sections):
        return [_parse_inverse(section["T_cam_imu"]) for section in sections]
    if all("T_imu_cam" in section for section in sections):
        return [invert_transform(_parse_inverse(section["T_imu_cam"])) for section in sections]
    return None


def _parse_inverse(transform: object) -> Array:
    matrix = parse_array(transform).reshape(-1, 4)
    return parse_pose(matrix[:3, :3], matrix[:3, 3])
