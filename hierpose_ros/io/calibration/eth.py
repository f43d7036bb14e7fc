"""The ETH pedestrian dataset's cam1.cal and camera.default: rows of numbers, without keys or an image size.

Both start with the camera matrix, then a row of distortion coefficients: 4 in OpenCV's order, or 3 radial ones. The
rotation and translation that follow belong to a moving platform, and are unused.
"""

from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME
from hierpose_ros.io.calibration.parsing import CalibrationFile, make_calibration
from hierpose_ros.io.calibration.record import Calibration


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    try:
        rows = [[float(value) for value in line.split()] for line in file.text.splitlines() if line.strip()]
    except ValueError:
        return []
    if [len(row) for row in rows[:3]] != [3, 3, 3]:
        return []
    coefficients = rows[3] if len(rows) > 3 else []
    if len(coefficients) == 3:
        coefficients = [*coefficients[:2], 0.0, 0.0, coefficients[2]]
    return [make_calibration(DEFAULT_CAMERA_NAME, rows[:3], None, coefficients)]
