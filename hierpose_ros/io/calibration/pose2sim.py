"""The TOML file of Pose2Sim, Anipose and FreeMoCap, which `hierpose calibrate` also writes: one table per camera.

`rotation` and `translation` are camera-from-world. `time_offset` (seconds) is an extension that the other tools ignore.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.transforms import invert_transform
from hierpose_ros.io.calibration.parsing import (
    CalibrationFile,
    Section,
    find_sections,
    make_calibration,
    parse_pose,
    reject_misspelled_keys,
)
from hierpose_ros.io.calibration.record import Calibration

_KEYS = ("name", "size", "matrix", "distortions", "rotation", "translation", "fisheye", "time_offset")


def parse_calibrations(file: CalibrationFile) -> list[Calibration]:
    tables = find_sections(file.content, "matrix", "distortions")
    return [parse_camera_table(str(table.get("name") or name), table) for name, table in tables.items()]


def parse_camera_table(name: str, table: Section) -> Calibration:
    reject_misspelled_keys(table, _KEYS)
    model = "fisheye" if str(table.get("fisheye")).lower() in ("true", "1") else ""
    calibration = make_calibration(name, table["matrix"], table.get("size"), table["distortions"], model)
    if not table.keys() & {"rotation", "translation"}:
        return calibration
    pose = parse_pose(table["rotation"], table["translation"])
    return replace(calibration, world_from_camera=pose, time_offset_s=float(table.get("time_offset", 0)))


def format_rig_toml(calibrations: Iterable[Calibration], metadata: Section) -> str:
    """Return the text of a calibration file, with `metadata` as its last table."""
    sections = {calibration.camera.name: _build_section(calibration) for calibration in calibrations}
    sections["metadata"] = metadata
    # JSON strings, numbers and arrays are valid TOML.
    format_value = partial(json.dumps, ensure_ascii=False)
    return "\n".join(
        f"[{format_value(name)}]\n" + "".join(f"{key} = {format_value(value)}\n" for key, value in section.items())
        for name, section in sections.items()
    )


def _build_section(calibration: Calibration) -> Section:
    camera = calibration.camera
    if calibration.world_from_camera is None:
        raise ValueError(f"The calibration of {camera.name} has no world_from_camera.")
    camera_from_world = invert_transform(calibration.world_from_camera)
    return {
        "name": camera.name,
        "size": [camera.width, camera.height],
        "matrix": camera.matrix.tolist(),
        "distortions": list(camera.distortion or (0.0,) * 4),
        "rotation": Rotation.from_matrix(camera_from_world[:3, :3]).as_rotvec().round(7).tolist(),
        "translation": camera_from_world[:3, 3].round(5).tolist(),
        "fisheye": camera.fisheye,
        "time_offset": round(calibration.time_offset_s, 4),
    }
