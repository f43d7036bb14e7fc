"""KITTI raw drives, tracking sequences, odometry sequences and object sets. All their images are rectified."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.io.calibration.kitti import KITTI_CAMERA_HEIGHT_M, read_kitti_calibration
from hierpose_ros.io.calibration.resolver import CameraIdentity
from hierpose_ros.io.files import list_files, read_text, translate_read_errors
from hierpose_ros.io.sources import kitti_oxts
from hierpose_ros.io.sources.frame_files import IMAGE_SUFFIXES, read_image
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds

_KITTI_FPS = 10.0
# In order of preference: color before grayscale, left before right.
_CAMERA_DIRECTORIES = tuple(f"image_{padding}{number}" for number in "2301" for padding in ("0", ""))


@dataclass(frozen=True)
class _Layout:
    """The locations of one camera's files."""

    name: str
    image_directory: Path
    calibration_path: Path
    """A file, or a directory with one file per image."""
    projection_key: str
    stamps: Sequence[int] = ()
    read_poses: Callable[[], Array] | None = None


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    for directory in (path, *(path / name for name in _CAMERA_DIRECTORIES)):
        if directory.is_dir() and (layout := _detect_layout(directory)):
            return _make_recording(layout, options)
    return None


def _detect_layout(directory: Path) -> _Layout | None:
    if directory.name == "data":
        directory = directory.parent
    if re.fullmatch(r"image_0[0-3]", directory.name) and (directory / "data").is_dir():
        return _make_raw_layout(directory)
    if re.fullmatch(r"image_0[0-3]", directory.parent.name) and re.fullmatch(r"\d{4}", directory.name):
        return _make_tracking_layout(directory)
    if not re.fullmatch(r"image_[0-3]", directory.name):
        return None
    root = directory.parent
    projection_key = f"P{directory.name[-1]}"
    if (root / "calib").is_dir():
        return _Layout("object set", directory, root / "calib", projection_key)
    if (root / "calib.txt").exists() or (root / "times.txt").exists():
        stamps = _read_stamps(root / "times.txt", lambda line: to_nanoseconds(float(line)))
        return _Layout("odometry sequence", directory, root / "calib.txt", projection_key, stamps)
    return None


def _make_raw_layout(camera_directory: Path) -> _Layout:
    drive = camera_directory.parent
    camera_number = camera_directory.name[-1]
    if drive.name.endswith("_extract"):
        raise HierposeError(f"{drive} is an unrectified KITTI drive. Download its 'synced+rectified' data.")
    calibration_directory = drive if (drive / "calib_cam_to_cam.txt").exists() else drive.parent
    return _Layout(
        "raw drive",
        camera_directory / "data",
        calibration_directory / "calib_cam_to_cam.txt",
        f"P_rect_0{camera_number}",
        _read_stamps(camera_directory / "timestamps.txt", lambda line: int(np.datetime64(line, "ns").astype(np.int64))),
        partial(kitti_oxts.read_raw_poses, drive, calibration_directory, camera_number),
    )


def _make_tracking_layout(sequence_directory: Path) -> _Layout:
    split_directory = sequence_directory.parents[1]
    camera_number = sequence_directory.parent.name[-1]
    return _Layout(
        "tracking sequence",
        sequence_directory,
        split_directory / "calib" / f"{sequence_directory.name}.txt",
        f"P{camera_number}",
        read_poses=partial(kitti_oxts.read_tracking_poses, split_directory, sequence_directory.name, camera_number),
    )


def _read_stamps(path: Path, parse_line: Callable[[str], int]) -> list[int]:
    if not path.exists():
        return []
    with translate_read_errors(path, "a KITTI timestamp file, with one timestamp per line"):
        stamps = [parse_line(line.strip()) for line in read_text(path).splitlines() if line.strip()]
        if not stamps:
            raise ValueError("it is empty")
        return stamps


def _read_camera(layout: _Layout, image_path: Path, image: Array) -> Camera:
    path = layout.calibration_path
    if path.is_dir():
        path /= f"{image_path.stem}.txt"
    with translate_read_errors(path, "the sequence's KITTI calibration, which is a separate download"):
        projection = read_kitti_calibration(path)[layout.projection_key].reshape(3, 4)
        return Camera.from_matrix(projection, image.shape[1], image.shape[0])


def _make_recording(layout: _Layout, options: ReaderOptions) -> Recording:
    image_paths = [path for path in list_files(layout.image_directory, IMAGE_SUFFIXES) if path.stem.isdecimal()]
    stamps = layout.stamps
    if image_paths and stamps and int(image_paths[-1].stem) >= len(stamps):
        raise HierposeError(
            f"{image_paths[-1]} has no timestamp: the timestamp file has only {len(stamps)} lines. Copy it again."
        )

    def read_frames() -> Iterator[RawFrame]:
        for image_path in image_paths:
            index = int(image_path.stem)
            image = read_image(image_path)
            camera = None if image is None or options.has_calibration_file else _read_camera(layout, image_path, image)
            yield RawFrame(index, image, stamp=stamps[index] if stamps else None, camera=camera)

    return Recording(
        f"KITTI {layout.name}",
        read_frames,
        len(image_paths),
        CameraIdentity(path_names=(layout.image_directory.name, layout.image_directory.parent.name)),
        fps=_KITTI_FPS,
        camera_height_m=KITTI_CAMERA_HEIGHT_M,
        read_poses=layout.read_poses,
    )
