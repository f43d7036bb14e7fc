"""EasyMocap's intri.yml and extri.yml, either of which finds the other. Each key ends in a camera's name."""

from dataclasses import replace

from hierpose_ros.io.calibration.parsing import CalibrationFile, Section, make_calibration, parse_array, parse_pose
from hierpose_ros.io.calibration.record import Calibration


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    if not isinstance(file.content.get("names"), list):
        return []
    content = file.paired_content
    has_poses = any(key.startswith(("R_", "Rot_", "T_")) for key in content)
    # EasyMocap cuts a file extension off the names in its keys, and skips the name `none`.
    names = [name.partition(".")[0] for name in content["names"] if name != "none"]
    return [_parse_camera(content, name, has_pose=has_poses) for name in names]


def _parse_camera(content: Section, name: str, *, has_pose: bool) -> Calibration:
    image_size = parse_array([content.get(f"W_{name}", 0), content.get(f"H_{name}", 0)])
    matrix = content[f"K_{name}"]
    coefficients = content.get(f"D_{name}") or content[f"dist_{name}"]
    calibration = make_calibration(name, matrix, image_size if image_size.min() > 0 else None, coefficients)
    if not has_pose:
        return calibration
    rotation = content.get(f"R_{name}") or content[f"Rot_{name}"]
    return replace(calibration, world_from_camera=parse_pose(rotation, content[f"T_{name}"]))
