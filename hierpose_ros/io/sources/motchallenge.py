"""A MOTChallenge sequence: images in img1/, and the frame rate in seqinfo.ini."""

import math
import re
from pathlib import Path

from hierpose_ros.io.files import read_text, translate_read_errors
from hierpose_ros.io.sources.eth import ETH_FPS
from hierpose_ros.io.sources.frame_files import find_image_files
from hierpose_ros.io.sources.image_directory import make_image_recording
from hierpose_ros.io.sources.recording import ReaderOptions, Recording


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    image_paths = find_image_files(path)
    if not (image_paths and image_paths[0].parent.name == "img1"):
        return None
    fps = _read_fps(image_paths[0].parents[1])
    return make_image_recording("MOTChallenge sequence", path, image_paths, options, fps)


def _read_fps(sequence_directory: Path) -> float | None:
    """Read the frame rate from seqinfo.ini. Without that file, only the rate of the ETH sequences is known."""
    info_path = sequence_directory / "seqinfo.ini"
    if not info_path.exists():
        return ETH_FPS if sequence_directory.name.upper().startswith("ETH-") else None
    with translate_read_errors(info_path, "MOTChallenge's seqinfo.ini"):
        values = dict(re.findall(r"(\w+)\s*=\s*[\"']?([^\s\"']+)", read_text(info_path).lower()))
        fps = float(values["framerate"])
        if not 0 < fps < math.inf:
            raise ValueError(f"frameRate is {fps}, and must be positive")
        return fps
