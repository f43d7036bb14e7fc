"""One camera in OpenCV's FileStorage (YAML, XML or JSON), or in the YAML or JSON that a Python script dumps."""

from typing import Any

from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME
from hierpose_ros.io.calibration.parsing import CalibrationFile, Section, make_calibration, reject_misspelled_keys
from hierpose_ros.io.calibration.record import Calibration

# The spellings of OpenCV's samples and tutorials. Case and underscores are ignored.
_MATRIX_KEYS = ("camera_matrix", "intrinsic_matrix", "mtx", "K", "M")
_DISTORTION_KEYS = ("distortion_coefficients", "dist_coeffs", "dist_coeff", "dist_coefs", "distortion", "dist", "D")
_SIZE_KEYS = ("image_size", "camera_resolution", "resolution")


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    calibration = parse_camera(file.content, DEFAULT_CAMERA_NAME)
    return [calibration] if calibration else []


def parse_camera(content: Section, name: str, suffix: str = "") -> Calibration | None:
    """Parse the camera whose keys end in `suffix`. Return None if `content` has no camera matrix for it."""
    matrix = _find_value(content, *(key + suffix for key in _MATRIX_KEYS))
    if matrix is None:
        return None
    coefficients = _find_value(content, *(key + suffix for key in _DISTORTION_KEYS))
    if coefficients is None:
        raise KeyError(_DISTORTION_KEYS[0] + suffix)
    reject_misspelled_keys(content, ["fisheye_model", "distortion_model"])
    is_fisheye = _find_value(content, "fisheye_model", "fisheye") in ("1", "true", "True")
    distortion_model = "fisheye" if is_fisheye else content.get("distortion_model", "")
    return make_calibration(name, matrix, _find_image_size(content), coefficients, distortion_model)


def _find_image_size(content: Section) -> Any:
    width = _find_value(content, "image_width", "width")
    height = _find_value(content, "image_height", "height")
    if width is None and height is None:
        return _find_value(content, *_SIZE_KEYS)
    if width is None or height is None:
        raise KeyError("image_width" if width is None else "image_height")
    return [width, height]


def _find_value(content: Section, *keys: str) -> Any:
    values = {_normalize_key(key): value for key, value in content.items()}
    return next((values[key] for key in map(_normalize_key, keys) if key in values), None)


def _normalize_key(key: str) -> str:
    return key.lower().replace("_", "")
