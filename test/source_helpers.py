"""Helpers for the tests of camera sources."""

import av
import cv2
import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.io.sources.camera_source import CameraSource


def open_source(path, **input_settings):
    """Open `path` with settings of the `input` section."""
    return CameraSource(path, Settings.from_flat({f"input.{name}": value for name, value in input_settings.items()}))


def write_gray_images(directory, file_names):
    """Create `directory` with 64x48 PNG images whose intensity is ten times their index, and return it."""
    directory.mkdir(parents=True)
    for index, name in enumerate(file_names):
        image = np.full((48, 64, 3), 10 * index, np.uint8)
        (directory / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return directory


def get_stamps(source):
    return [frame.stamp for frame in source]


def make_numbered_image(index):
    """Return a 64x48 BGR image: noise on the left, for a large packet, and the 6 bits of `index` as bands."""
    image = np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8)
    image[:, 32:] = 255 * (index >> np.arange(6) & 1).repeat(8)[:, None, None]
    return image


def get_image_numbers(source):
    """Return the index that `make_numbered_image` encoded in each frame, or None for a frame without an image."""
    bit_values = 2 ** np.arange(6)
    return [None if frame.image is None else bit_values @ (frame.image[4:48:8, 48, 0] > 127) for frame in source]


def encode_numbered_video(path, encoder, frame_count):
    """Write `make_numbered_image` frames at 25 fps, with a keyframe every 10 and any B-frames that `encoder` has."""
    options = {
        "libx264": {"x264-params": "keyint=10:scenecut=0:b-adapt=0:bframes=2:qp=10"},
        "libx265": {"x265-params": "keyint=10:open-gop=0:qp=10:log-level=none:pools=none", "preset": "ultrafast"},
    }
    container_options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(encoder, 25, options.get(encoder), width=64, height=48)
        for index in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_numbered_image(index), "bgr24")))
        container.mux(stream.encode())
    return path
