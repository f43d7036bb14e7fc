"""A sequence of the ETH pedestrian dataset: images named image_FRAME_CAMERA."""

import re
from pathlib import Path

from hierpose_ros.io.sources.frame_files import find_image_files
from hierpose_ros.io.sources.image_directory import make_image_recording
from hierpose_ros.io.sources.recording import ReaderOptions, Recording

ETH_FPS = 14.0


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    image_paths = find_image_files(path)
    if not (image_paths and re.fullmatch(r"image_\d{8}_[01]", image_paths[0].stem)):
        return None
    return make_image_recording("ETH sequence", path, image_paths, options, ETH_FPS)
