"""Converts any camera's frames to the undistorted grayscale images that visual odometry works on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.records import People2D
from hierpose_ros.utils.arrays import Array

_MAX_PIXEL_COUNT = 500_000
_PERSON_BOX_SCALE = (1.3, 1.1)  # Width and height.
_BLUR_KERNEL = cv2.getGaussianKernel(3, 0.7)


@dataclass(frozen=True)
class RectifiedImage:
    """A grayscale pinhole image, with the regions to exclude from tracking."""

    coarse: Array
    """uint8 at half resolution, for corner detection and optical flow. Its pixel (x, y) is at (2x, 2y) in `blurred`."""
    blurred: Array
    """float32 with a small Gaussian blur, for sub-pixel alignment."""
    person_boxes: Array
    """(N, 4)."""


class Rectifier:
    """Undistorts one camera's images, and downscales them to at most _MAX_PIXEL_COUNT pixels."""

    def __init__(self, camera: Camera) -> None:
        scale = min(1.0, np.sqrt(_MAX_PIXEL_COUNT / (camera.width * camera.height)))
        scaled_camera = camera.scale_to(round(camera.width * scale), round(camera.height * scale))
        self._source_camera = camera
        self._needs_resize = scaled_camera is not camera
        self.camera = replace(scaled_camera, distortion=(), fisheye=False)
        """The intrinsics of the rectified images."""
        self._undistortion_map = None
        if not camera.is_pinhole:
            grid = np.stack(np.meshgrid(np.arange(self.camera.width), np.arange(self.camera.height)), axis=-1)
            source_pixels = scaled_camera.project(self.camera.unproject(grid))
            self._undistortion_map = np.nan_to_num(source_pixels).astype(np.float32)

    def rectify_image(self, image: Array, people: People2D | None) -> RectifiedImage:
        """Rectify a BGR `image` and the enlarged boxes of the `people` in it."""
        gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if self._needs_resize:
            gray = cv2.resize(gray, (self.camera.width, self.camera.height), interpolation=cv2.INTER_AREA)
        if self._undistortion_map is not None:
            gray = cv2.remap(gray, self._undistortion_map[..., 0], self._undistortion_map[..., 1], cv2.INTER_LINEAR)
        blurred = cv2.sepFilter2D(gray, cv2.CV_32F, _BLUR_KERNEL, _BLUR_KERNEL)
        return RectifiedImage(cv2.pyrDown(gray), blurred, self._rectify_boxes(people))

    def _rectify_boxes(self, people: People2D | None) -> Array:
        if people is None or not people.people:
            return np.zeros((0, 4))
        boxes = np.array([person.box for person in people.people])
        boxes = box_ops.from_centers(box_ops.get_centers(boxes), box_ops.get_sizes(boxes) * _PERSON_BOX_SCALE)
        return self.camera.project(self._source_camera.unproject(boxes.reshape(-1, 2, 2))).reshape(-1, 4)
