"""A camera's sensor.yaml in the EuRoC (ASL) layout. `T_BS` is relative to a body frame with arbitrary axes: unused."""

from hierpose_ros.geometry.camera import DEFAULT_CAMERA_NAME
from hierpose_ros.io.calibration.kalibr import parse_intrinsics
from hierpose_ros.io.calibration.parsing import CalibrationFile
from hierpose_ros.io.calibration.record import Calibration


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    content = file.content
    if not ("intrinsics" in content and "camera_model" in content):
        return []
    return [parse_intrinsics(DEFAULT_CAMERA_NAME, content, content["distortion_coefficients"])]
