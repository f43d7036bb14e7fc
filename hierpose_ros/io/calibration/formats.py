"""Format detection for calibration files. A new format is one module and one entry in `_PARSERS`."""

from collections.abc import Callable
from pathlib import Path

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration import (
    caliscope,
    easymocap,
    eth,
    euroc,
    kalibr,
    kitti,
    opencv,
    opencv_stereo,
    pose2sim,
    ros_camera_info,
    ros_ini,
    ros_topic_echo,
)
from hierpose_ros.io.calibration.length_units import convert_to_meters
from hierpose_ros.io.calibration.parsing import CalibrationFile
from hierpose_ros.io.calibration.record import Calibration
from hierpose_ros.io.files import translate_read_errors

# Tried in order, so a specific format precedes the general one. A parser returns an empty list for a file of another
# format. Formats with a syntax of their own come first, because a TOML, XML or YAML syntax error ends the search.
_PARSERS: tuple[Callable[[CalibrationFile], list[Calibration]], ...] = (
    eth.parse_calibrations,
    kitti.parse_calibrations,
    ros_ini.parse_calibrations,
    caliscope.parse_calibrations,
    pose2sim.parse_calibrations,
    easymocap.parse_calibrations,
    euroc.parse_calibrations,
    kalibr.parse_calibrations,
    ros_topic_echo.parse_calibrations,
    ros_camera_info.parse_calibrations,
    opencv.parse_calibrations,
    opencv_stereo.parse_calibrations,
)
_EXPECTED_FORMATS = "a ROS, OpenCV, Kalibr, EuRoC, Pose2Sim, Anipose, Caliscope, EasyMocap, KITTI or ETH calibration"


def read_calibrations(path: Path, length_unit: str = "auto") -> list[Calibration]:
    """Read every camera of a calibration file, whose format is detected from its content. Poses are in meters."""
    with translate_read_errors(path, _EXPECTED_FORMATS):
        file = CalibrationFile.read_file(path)
        calibrations = next(filter(None, (parse_calibrations(file) for parse_calibrations in _PARSERS)), None)
        if calibrations is None:
            raise ValueError("it has no 'camera_matrix', and no section with 'intrinsics' or 'matrix'")
        names = [calibration.camera.name for calibration in calibrations]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise HierposeError(f"Two cameras are named '{duplicate}'. Give each its own name.")
        return convert_to_meters(calibrations, length_unit)
