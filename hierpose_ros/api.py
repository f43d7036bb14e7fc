"""The public Python API. It does not require ROS."""

from collections.abc import Iterator, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.io.masks import read_masks
from hierpose_ros.io.sources.multi_camera_source import MultiCameraSource
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.pipeline.session import Session
from hierpose_ros.pose2d.inference import PoseInference
from hierpose_ros.records import Frame, People3D, Person3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_nanoseconds

__all__ = ["Camera", "HierposeError", "People3D", "Person3D", "Tracker", "track"]

_MAX_TIME_S = 1e10  # The year 2286 in Unix time.
_MAX_INTERVAL_S = 1e6  # A millisecond, in nanoseconds.
_MIN_SUSPICIOUS_INTERVAL_S = 10.0  # A frame period in milliseconds, or a pause if it does not recur.
_MAX_SUSPICIOUS_INTERVAL_COUNT = 3


def track(
    *inputs: str | PathLike[str], settings: Mapping[str, Any] | None = None, smooth: bool = False
) -> Iterator[People3D]:
    """Track the people in `inputs`, and return an iterator with one result for each usable frame.

    `inputs` are the paths that `hierpose run` accepts; several are the cameras of one fixed rig. `settings` has the
    keys of docs/settings.md, such as `{"input.fov": 70}`. With `smooth`, every estimate also uses later frames.
    Blind, unreadable and out-of-order frames are skipped. Raises HierposeError for an invalid input or setting.
    """
    if not inputs:
        raise HierposeError("track() needs an input: the path of a sequence, a directory, a video or a bag.")
    validated_settings = Settings.from_flat(settings or {})
    source = MultiCameraSource([Path(path) for path in inputs], validated_settings)
    results = Session(source, validated_settings).iterate_results(smooth=smooth)
    return (people for _, people in results if people is not None)


class Tracker:
    """Tracks people in the images of one camera, which the caller captures. `settings` is as for `track`."""

    def __init__(self, camera: Camera, settings: Mapping[str, Any] | None = None) -> None:
        validated_settings = Settings.from_flat(settings or {})
        mask = read_masks(validated_settings.pose2d.masks, [camera.name]).get(camera.name)
        self._camera = camera
        self._is_stills = validated_settings.input.stills
        self._previous_time_s = np.inf
        self._suspicious_interval_count = 0
        self._pipeline = MonocularPipeline(validated_settings, PoseInference(validated_settings.pose2d), mask)

    def step(self, image: Array, time: float) -> People3D | None:
        """Process one image and return its people, or None if it is blind or out of order.

        `image` is (height, width, 3) uint8 BGR, and `time` is its capture time in seconds.
        """
        if not isinstance(image, np.ndarray):
            raise HierposeError(
                f"image is {type(image).__name__}; expected a NumPy array. "
                "cv2.imread and VideoCapture.read return None when they fail."
            )
        if image.size == 0 or image.dtype != "uint8" or image.shape[2:] != (3,):
            raise HierposeError(
                f"image has dtype {image.dtype} and shape {image.shape}; expected uint8 BGR of (height, width, 3)."
            )
        self._validate_time(time)
        height, width = image.shape[:2]
        result = self._pipeline.process(
            [Frame(to_nanoseconds(float(time)), self._camera.resize_to(width, height), image)]
        )
        return None if result is None else result.people

    def _validate_time(self, time: object) -> None:
        """Raise HierposeError unless `time` is in seconds. From a small origin, a finer unit shows in the intervals."""
        if not isinstance(time, Real) or not abs(float(time)) < _MAX_TIME_S:
            raise HierposeError(f"time is {time!r}; expected a finite number of seconds. Divide nanoseconds by 1e9.")
        interval_s = float(time) - self._previous_time_s
        self._previous_time_s = float(time)
        is_suspicious = interval_s >= _MIN_SUSPICIOUS_INTERVAL_S and not self._is_stills
        self._suspicious_interval_count = self._suspicious_interval_count + 1 if is_suspicious else 0
        if is_suspicious and (
            interval_s > _MAX_INTERVAL_S or self._suspicious_interval_count >= _MAX_SUSPICIOUS_INTERVAL_COUNT
        ):
            raise HierposeError(
                f"time advanced by {interval_s:g} since the previous image; expected seconds, not milliseconds or "
                "nanoseconds. For unrelated images, set input.stills."
            )
