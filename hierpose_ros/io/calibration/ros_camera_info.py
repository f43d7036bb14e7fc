"""The camera_info YAML file of ROS's camera_calibration: one camera, without extrinsics."""

from dataclasses import replace

from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME, Camera
from hierpose_ros.io.calibration.parsing import (
    CalibrationFile,
    make_calibration,
    parse_array,
    reject_misspelled_keys,
    rename_camera,
)
from hierpose_ros.io.calibration.record import Calibration

_DISTINCTIVE_KEYS = ("camera_name", "rectification_matrix", "projection_matrix")
_SHARED_KEYS = ("image_width", "image_height", "camera_matrix", "distortion_model", "distortion_coefficients")
"""OpenCV's files have these too."""


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    content = file.content
    if not (content.keys() & _DISTINCTIVE_KEYS and content.keys() & _SHARED_KEYS):
        return []
    reject_misspelled_keys(content, _DISTINCTIVE_KEYS + _SHARED_KEYS)
    calibration = make_calibration(
        content.get("camera_name") or DEFAULT_CAMERA_NAME,
        content["camera_matrix"],
        [content["image_width"], content["image_height"]],
        content["distortion_coefficients"],
        "fisheye" if content.get("fisheye_model") == "1" else content.get("distortion_model", ""),
    )
    return [attach_projection(calibration, content.get("projection_matrix"))]


def attach_projection(calibration: Calibration, projection: object) -> Calibration:
    """Add the rectified camera of the 3x4 matrix `projection`, unless that is None or all zeros."""
    if projection is None or not parse_array(projection).any():
        return calibration
    camera = calibration.camera
    rectified_camera = Camera.from_matrix(parse_array(projection), camera.width, camera.height)
    return replace(calibration, rectified_camera=rename_camera(rectified_camera, camera.name))
