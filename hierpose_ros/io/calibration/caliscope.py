"""Caliscope's camera_array.toml, and the config.toml of its earlier releases: Anipose's keys, in numbered tables."""

from hierpose_ros.io.calibration.parsing import CalibrationFile, find_sections
from hierpose_ros.io.calibration.pose2sim import parse_camera_table
from hierpose_ros.io.calibration.record import Calibration


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    tables = file.content.get("cameras", file.content)
    if not isinstance(tables, dict):
        return []
    calibrations = []
    for table in find_sections(tables, "cam_id", "port").values():
        # A value that is not calibrated yet is absent, or the string "null".
        values = {key: value for key, value in table.items() if value != "null"}
        if values.keys() & {"matrix", "distortions"}:
            calibrations.append(parse_camera_table(f"cam_{values.get('cam_id', values.get('port'))}", values))
    return calibrations
