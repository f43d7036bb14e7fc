"""A directory of images, named by frame number, by time, or in any natural order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from hierpose_ros.errors import HierposeError
from hierpose_ros.io.sources.frame_files import find_image_files, make_file_recording, read_image
from hierpose_ros.io.sources.recording import RawFrame, ReaderOptions, Recording
from hierpose_ros.messages.image_decoding import BitDepthReducer, is_depth_stream

_BIT_DEPTH_SAMPLE_COUNT = 16


def open_recording(path: Path, options: ReaderOptions) -> Recording | None:
    image_paths = find_image_files(path)
    return make_image_recording("image directory", path, image_paths, options) if image_paths else None


def make_image_recording(
    format_name: str, path: Path, image_paths: Sequence[Path], options: ReaderOptions, fps: float | None = None
) -> Recording:
    """Create the recording of the input `path`, whose `image_paths` are all in one directory."""
    reducer = None if options.is_stills else BitDepthReducer()
    first_image = cv2.imread(str(image_paths[0]), cv2.IMREAD_UNCHANGED)
    if first_image is not None and first_image.itemsize > 1:
        if first_image.ndim == 2 and is_depth_stream(f"{image_paths[0].parent.name}/{image_paths[0].stem}", "mono16"):
            raise HierposeError(f"{image_paths[0]} is a depth image. Pass the camera's color or grayscale images.")
        # The first images may be dark, so the bit depth is estimated from the whole sequence.
        for image_path in image_paths[:: max(len(image_paths) // _BIT_DEPTH_SAMPLE_COUNT, 1)]:
            read_image(image_path, reducer)

    def read_frame(image_path: Path, index: int, stamp: int | None) -> RawFrame:
        return RawFrame(index, read_image(image_path, reducer), stamp=stamp)

    return replace(make_file_recording(format_name, path, image_paths, read_frame, options), fps=fps)
