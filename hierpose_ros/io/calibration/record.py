"""One camera's entry in a calibration file, independent of the file format."""

from dataclasses import dataclass

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.utils.arrays import Array


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    """Intrinsics of the raw image."""
    rectified_camera: Camera | None = None
    """Intrinsics of the rectified image, if the file has a projection matrix."""
    world_from_camera: Array | None = None
    """(4, 4) pose of the optical frame, if the file has extrinsics."""
    time_offset_s: float = 0.0
    """Added to the camera's stamps to convert them to the rig's clock."""
    is_pose_relative: bool = False
    """True for a stereo calibration, whose world is attached to its first camera. The pose applies only in a rig."""
    has_image_size: bool = True
    """False if the file omits the size. `camera` then has a provisional one, centered on its principal point."""
    image_topic: str = ""
    """The topic whose images were calibrated, if the file records it."""
    aliases: tuple[str, ...] = ()
    """The names that the format's own tools give to this camera's files and directories."""
