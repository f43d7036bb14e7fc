"""Finds a rig's inputs in one directory, by the camera names of its calibration."""

from pathlib import Path

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.resolver import CalibrationResolver

# The directory itself, then where Pose2Sim, FreeMoCap, Anipose and EasyMocap keep a recording's cameras.
_INPUT_SUBDIRECTORIES = (".", "pose", "synchronized_videos", "videos-raw", "videos", "images")
_VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm")


def find_rig_paths(directory: Path, resolver: CalibrationResolver) -> list[Path]:
    """Return one input for each calibrated camera that has one, or an empty list if fewer than two do."""
    for subdirectory in (directory / name for name in _INPUT_SUBDIRECTORIES):
        if len(resolver.camera_names) > 1 and subdirectory.is_dir():
            children = sorted(subdirectory.iterdir())
            paths = [path for name in resolver.camera_names if (path := _select_input(children, name, resolver))]
            if len(paths) > 1:
                return paths
    return []


def _select_input(children: list[Path], camera_name: str, resolver: CalibrationResolver) -> Path | None:
    if exact_match := next((path for path in children if camera_name in (path.name, path.stem)), None):
        return exact_match
    matches = [
        path
        for path in children
        if (path.suffix.lower() in _VIDEO_SUFFIXES or path.is_dir())
        and not path.name.startswith(".")
        and resolver.match_camera_name([path.stem]) == camera_name
    ]
    # Pose2Sim writes annotated videos and images beside each camera's keypoints.
    matches = [path for path in matches if path.name.endswith("_json")] or matches
    if len(matches) > 1:
        raise HierposeError(
            f"{' and '.join(map(str, matches))} all match the camera '{camera_name}'. Pass each camera's input."
        )
    return matches[0] if matches else None
