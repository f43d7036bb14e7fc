"""Finds the entry of a calibration file that belongs to an input."""

import re
from collections.abc import Sequence
from pathlib import Path

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.parsing import rename_camera
from hierpose_ros.io.calibration.record import Calibration

# The label in Pose2Sim's int_cam01_img and cam01_json, Caliscope's port_1, Anipose's trial-camA, or EasyMocap's 01.
_LABEL_PATTERN = re.compile(r"(?:^|(?<![a-z])(?i:camera|cam|port)[-_ ]?)(\d+|[A-Z])(?![a-zA-Z\d])")


def find_calibration(calibrations: Sequence[Calibration], candidate_names: Sequence[str]) -> Calibration | None:
    """Return the entry that has the earliest candidate as a name, or else the only one that has its label."""
    candidate_names = [name for name in candidate_names if name]
    for name in candidate_names:
        for entry in calibrations:
            if name in (entry.camera.name, entry.camera.frame, entry.image_topic, *entry.aliases):
                return entry
    for label in filter(None, map(_extract_label, candidate_names)):
        matches = [entry for entry in calibrations if _extract_label(entry.camera.name) == label]
        if len(matches) == 1:
            return matches[0]
    return None


def select_calibration(calibrations: Sequence[Calibration], candidate_names: Sequence[str], path: Path) -> Calibration:
    """Return the entry for `candidate_names`, or the first if the choice has no effect, or raise HierposeError.

    `path` is the calibration file, for the error message.
    """
    if calibration := find_calibration(calibrations, candidate_names):
        return calibration
    distinct_cameras = {rename_camera(entry.camera, "") for entry in calibrations}
    has_poses = any(entry.world_from_camera is not None for entry in calibrations)
    if len(calibrations) == 1 or (len(distinct_cameras) == 1 and not has_poses):
        return calibrations[0]
    available_names = ", ".join(entry.camera.name for entry in calibrations)
    requested_names = " or ".join(f"'{name}'" for name in dict.fromkeys(candidate_names) if name)
    raise HierposeError(
        f"{path} has the cameras {available_names}, and none is {requested_names}. Name the input after its camera."
    )


def _extract_label(name: str) -> str | None:
    """Return the number or capital letter that follows `cam`, `camera` or `port` in `name`, or is all of it."""
    labels = [match[1] for match in _LABEL_PATTERN.finditer(name) if match[0] != match[1] or match[0] == name]
    if len(labels) != 1:
        return None
    return str(int(labels[0])) if labels[0].isdecimal() else labels[0]
