"""Rejects intrinsics that no real camera has, and names the usual cause."""

import numpy as np

from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera

MAX_CALIBRATED_FOV_DEG = 153.0
"""The limit of 2 atan(width / 2 fx) in a calibration file. A 280 degree fisheye has 136."""
MAX_RENDERED_FOV_DEG = 171.0
"""The limit in a CameraInfo, which a simulator or `input.fov` may have generated."""

_MIN_FOV_DEG = 0.5
_MAX_PIXEL_ASPECT_RATIO = 3.0
_MIN_PRINCIPAL_POINT_MARGIN = 0.02  # From the border, as a fraction of the image size.
# Width and height count as swapped if the principal point's offset from the image center, in half widths, exceeds
# the minimum, and swapping them shrinks that offset below the ratio.
_MIN_PRINCIPAL_POINT_OFFSET = 0.15
_MAX_SWAPPED_OFFSET_RATIO = 0.25


def validate_intrinsics(camera: Camera, max_fov_deg: float = MAX_RENDERED_FOV_DEG) -> None:
    """Raise HierposeError for impossible intrinsics. `camera` describes the full image, before any cropping."""
    size = f"{camera.width}x{camera.height}"
    focal_length = f"The focal length is {camera.fx:g} x {camera.fy:g} px"
    principal_point = f"the principal point is ({camera.cx:g}, {camera.cy:g})"
    if (camera.fx, camera.fy) == (1, 1):
        raise HierposeError(f"{focal_length}: the camera matrix is an identity placeholder. Calibrate the camera.")
    fov_deg = np.degrees(2 * np.arctan(camera.width / 2 / camera.fx))
    if not _MIN_FOV_DEG < fov_deg < max_fov_deg:
        raise HierposeError(
            f"{focal_length}, a field of view of {fov_deg:.1f} degrees at {size}. Give it in pixels: "
            "millimetres times the image width, divided by the sensor width."
        )
    if not 1 / _MAX_PIXEL_ASPECT_RATIO < camera.fx / camera.fy < _MAX_PIXEL_ASPECT_RATIO:
        raise HierposeError(f"{focal_length}; fx and fy must be similar. Check the order of the matrix's values.")

    offset = np.hypot(2 * camera.cx - camera.width, 2 * camera.cy - camera.height)
    swapped_offset = np.hypot(2 * camera.cx - camera.height, 2 * camera.cy - camera.width)
    if swapped_offset < _MAX_SWAPPED_OFFSET_RATIO * offset and offset > _MIN_PRINCIPAL_POINT_OFFSET * camera.width:
        raise HierposeError(f"The image size is {size}, but {principal_point}. Width and height are swapped.")
    if compute_principal_point_offset(camera) > 0.5 - _MIN_PRINCIPAL_POINT_MARGIN:
        raise HierposeError(
            f"The image size is {size}, but {principal_point}, which is not inside the image. "
            "Give it in pixels from the top left corner, with the size at which the camera was calibrated."
        )


def compute_principal_point_offset(camera: Camera) -> float:
    """Return the principal point's larger offset from the image center, as a fraction of the size on that axis."""
    return max(abs((camera.cx + 0.5) / camera.width - 0.5), abs((camera.cy + 0.5) / camera.height - 0.5))
