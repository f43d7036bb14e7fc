"""Camera intrinsics: projection and unprojection for the pinhole, radial-tangential and fisheye models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from hierpose_ros.config import MAX_IMAGE_SIDE_PX
from hierpose_ros.errors import HierposeError
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors

DEFAULT_CAMERA_NAME = "cam0"
_MAX_ASPECT_RATIO_ERROR = 0.02  # Relative.
_MAX_BOTTOM_ROW_VALUE = 1e-3  # Of the two zeros in a camera matrix's last row.
_MIN_AXIS_COSINE = 0.02  # Cosine of the angle from the optical axis beyond which a point has no projection.
# OpenCV's default of five iterations leaves several pixels of error in the corners of a wide-angle lens.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-6)


def get_optical_frame(name: str) -> str:
    """Return the default TF frame of the camera `name`, for inputs that do not specify one."""
    return f"{name}_optical_frame"


@dataclass(frozen=True)
class Camera:
    """Camera intrinsics in pixels. The optical frame has x right, y down and z forward."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """OpenCV's distortion coefficients: 4 for a fisheye, otherwise 0, 4, 5, 8, 12 or 14."""
    fisheye: bool = False
    name: str = DEFAULT_CAMERA_NAME
    frame: str = get_optical_frame(DEFAULT_CAMERA_NAME)
    """The name of the optical frame on TF."""

    def __post_init__(self) -> None:
        if not (np.isfinite((self.fx, self.fy)).all() and min(self.fx, self.fy) > 0):
            raise HierposeError(
                f"The focal length is {self.fx} x {self.fy} px; it must be positive and finite. "
                "Calibrate the camera, or specify its fov."
            )
        if not np.isfinite((self.cx, self.cy, *self.distortion)).all():
            raise HierposeError(
                f"The principal point ({self.cx}, {self.cy}) and the distortion coefficients {self.distortion} must be "
                "finite. Calibrate the camera, or specify its fov."
            )
        if min(self.width, self.height) <= 0:
            raise HierposeError(
                f"The calibration's image size is {self.width}x{self.height}. Specify a positive width and height."
            )
        if max(self.width, self.height) > MAX_IMAGE_SIDE_PX:
            raise HierposeError(
                f"The image size is {self.width}x{self.height}. Scale it to at most {MAX_IMAGE_SIDE_PX} pixels a side."
            )
        valid_counts = (4,) if self.fisheye else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in valid_counts:
            raise HierposeError(
                f"The distortion has {len(self.distortion)} coefficients, {self.distortion}; the "
                f"{'fisheye' if self.fisheye else 'pinhole'} model takes {' or '.join(map(str, valid_counts))}."
            )

    @classmethod
    def from_matrix(cls, matrix: Array, width: int, height: int) -> Self:
        """Create an undistorted camera from a 3x3 camera matrix or a 3x4 projection matrix."""
        rows = np.asarray(matrix, float).reshape(3, -1)[:, :3]
        if np.abs(rows[2, :2]).max() > _MAX_BOTTOM_ROW_VALUE:
            raise HierposeError(
                f"The camera matrix {rows.tolist()} is transposed (MATLAB's order), or includes a rotation. "
                "Write it as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]."
            )
        (fx, _, cx), (_, fy, cy) = rows[:2].tolist()
        return cls(int(width), int(height), fx, fy, cx, cy)

    @classmethod
    def from_fov(cls, degrees: float, width: int, height: int) -> Self:
        """Create an undistorted camera with square pixels from its horizontal field of view."""
        focal_length = float(width / 2 / np.tan(np.radians(degrees) / 2))
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @cached_property
    def matrix(self) -> Array:
        """The 3x3 camera matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def is_pinhole(self) -> bool:
        """Whether the lens has no distortion."""
        return not self.fisheye and not any(self.distortion)

    def resize_to(self, width: int, height: int) -> Self:
        """Return the intrinsics for a uniformly scaled image. Raise HierposeError if the aspect ratio differs."""
        if abs(width * self.height / (height * self.width) - 1) > _MAX_ASPECT_RATIO_ERROR:
            raise HierposeError(
                f"The image is {width}x{height}, but '{self.name}' was calibrated at {self.width}x{self.height}, "
                "a different aspect ratio. Use the calibration of this image mode, and check that width and height "
                "are not swapped."
            )
        return self.scale_to(width, height)

    def scale_to(self, width: int, height: int) -> Self:
        """Return the intrinsics for an image scaled to `width` x `height`, independently along each axis."""
        if (width, height) == (self.width, self.height):
            return self
        scale_x = width / self.width
        scale_y = height / self.height
        # Pixel centers have integer coordinates, so the image's corner is at -0.5.
        cx = (self.cx + 0.5) * scale_x - 0.5
        cy = (self.cy + 0.5) * scale_y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * scale_x, fy=self.fy * scale_y, cx=cx, cy=cy)

    def unproject(self, pixels: Array) -> Array:
        """Return the unit rays (..., 3) through `pixels` (..., 2), in the optical frame."""
        points: Array = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        if len(points) and self.fisheye:
            points = cv2.fisheye.undistortPoints(points, self.matrix, np.array(self.distortion), P=self.matrix)
        elif len(points) and not self.is_pinhole:
            points = cv2.undistortImagePoints(points, self.matrix, np.array(self.distortion), None, _UNDISTORT_CRITERIA)
        normalized = (points.reshape(pixels.shape) - (self.cx, self.cy)) / (self.fx, self.fy)
        return normalize_vectors(np.concatenate([normalized, np.ones_like(normalized[..., :1])], axis=-1))

    def project(self, points: Array) -> Array:
        """Return the pixels (..., 2) of `points` (..., 3) in the optical frame; NaN for a point behind the camera."""
        is_in_front = points[..., 2:] > _MIN_AXIS_COSINE * compute_norm(points)[..., None]
        flattened = np.where(is_in_front, points, 1.0).reshape(-1, 1, 3)
        zero = np.zeros(3)  # OpenCV's rotation and translation vectors.
        pixels: Array
        if self.is_pinhole or not len(flattened):
            pixels = flattened[..., :2] / flattened[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        elif self.fisheye:
            pixels = cv2.fisheye.projectPoints(flattened, zero, zero, self.matrix, np.array(self.distortion))[0]
        else:
            pixels = cv2.projectPoints(flattened, zero, zero, self.matrix, np.array(self.distortion))[0]
        return np.where(is_in_front, pixels.reshape(*points.shape[:-1], 2), np.nan)
