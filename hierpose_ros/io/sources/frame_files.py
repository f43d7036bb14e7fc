"""Helpers for the formats that store one file per frame."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import cv2

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.files import list_files
from hierpose_ros.io.sources.frame_numbering import find_camera_series, parse_frame_numbering, warn_of_missing_frames
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.messages.image_decoding import BitDepthReducer
from hierpose_ros.utils.arrays import Array

logger = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")


def is_file_pattern(path: Path) -> bool:
    """Return whether `path` is a pattern, such as images/left_*.png, that selects some files of a directory."""
    return "*" in path.name and path.parent.is_dir() and not path.exists()


def get_pattern_name(pattern: Path) -> str:
    """Return the camera name in a pattern: `left` for left_*.png."""
    return re.sub(r"[-_. ]*\*[-_. ]*", "_", pattern.stem).removesuffix("_keypoints").strip("_")


def find_image_files(path: Path) -> list[Path]:
    """Return the images of the sequence at `path`, or an empty list if its frames are not images."""
    return [file for file in _find_frame_files(path) if file.suffix.lower() in IMAGE_SUFFIXES]


def find_keypoint_files(path: Path) -> list[Path]:
    """Return the JSON files of the sequence at `path`, or an empty list if its frames are not JSON files."""
    return [file for file in _find_frame_files(path) if file.suffix.lower() == ".json"]


def find_camera_patterns(path: Path) -> list[Path]:
    """Return a pattern for each camera if the sequence at `path` has the frames of several, or else an empty list."""
    return _find_camera_patterns(_find_frame_files(path))


def make_file_recording(
    format_name: str,
    path: Path,
    frame_paths: Sequence[Path],
    read_frame: Callable[[Path, int, int | None], RawFrame],
    options: ReaderOptions,
) -> Recording:
    """Create the recording of the input `path`. `read_frame` takes one of `frame_paths`, its index and its stamp."""
    if not options.is_stills and (patterns := _find_camera_patterns(frame_paths)):
        quoted_patterns = " ".join(f"'{pattern}'" for pattern in patterns)
        raise HierposeError(
            f"{path} has {len(patterns)} series of frames, such as those of several cameras. Pass one of these "
            f"patterns in quotes, or several for a rig: {quoted_patterns}"
        )
    numbering = parse_frame_numbering([file.stem for file in frame_paths], is_stills=options.is_stills)
    warn_of_missing_frames(path, numbering)

    def read_frames() -> Iterator[RawFrame]:
        for rank, (file_index, frame_index) in enumerate(zip(numbering.order, numbering.frame_indices, strict=True)):
            yield read_frame(frame_paths[file_index], frame_index, numbering.stamps[rank] if numbering.stamps else None)

    directory = frame_paths[0].parent
    names = (
        get_pattern_name(path) if is_file_pattern(path) else "",
        directory.name,
        directory.name.removesuffix("_json"),
    )
    identity = CameraIdentity(path_names=(*names, directory.parent.name))
    return Recording(format_name, read_frames, len(frame_paths), identity, numbering=numbering)


def read_image(path: Path, reducer: BitDepthReducer | None = None) -> Array | None:
    """Read an 8-bit BGR image. Log a warning and return None if the file cannot be decoded.

    `reducer` is that of the image's sequence, if the sequence has 16 bits.
    """
    image = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image is None or image.dtype.kind != "u":
        logger.warning("Skipping %s, which cannot be read as an 8- or 16-bit image.", path)
        return None
    return (reducer or BitDepthReducer()).reduce_image(image)


def _find_camera_patterns(frame_paths: Sequence[Path]) -> list[Path]:
    series = find_camera_series([file.stem for file in frame_paths])
    suffixes = {file.suffix for file in frame_paths}
    suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    return [frame_paths[0].with_name(pattern + suffix) for pattern in series]


def _find_frame_files(path: Path) -> list[Path]:
    """Search `path`, then MOTChallenge's `img1` and ETH's `left`, for images or else for numbered JSON files."""
    is_pattern = is_file_pattern(path)
    for directory in (path.parent,) if is_pattern else (path, path / "img1", path / "left"):
        if not directory.is_dir():
            continue
        files = list_files(directory, (*IMAGE_SUFFIXES, ".json"))
        if is_pattern:
            files = [file for file in files if fnmatchcase(file.name, path.name)]
        image_paths = [file for file in files if file.suffix.lower() != ".json"]
        json_paths = [file for file in files if file.suffix.lower() == ".json" and re.search(r"\d", file.stem)]
        # A few preview images beside keypoint files are not the sequence.
        if len(image_paths) > len(json_paths) // 2:
            return image_paths
        if json_paths:
            return json_paths
    return []
