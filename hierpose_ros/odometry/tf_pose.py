"""Looks up a camera's pose and mounting on TF. This is all that a fixed camera needs."""

import numpy as np

from hierpose_ros.config import Settings
from hierpose_ros.errors import HierposeError
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import FIXED_FRAMES, TransformBuffer
from hierpose_ros.records import ASSUMED_LEVEL_FRAME, CameraMotion, Mounting
from hierpose_ros.utils.arrays import Array

_MAX_MOUNT_DISTANCE_M = 40.0  # A larger distance from the vehicle's frame indicates a translation in millimetres.


def lookup_fixed_camera_pose(
    settings: Settings, transform_buffer: TransformBuffer, camera: Camera, stamp: int
) -> CameraMotion | None:
    """Return the pose and mounting of one camera of a fixed rig; None if TF does not cover `stamp`.

    Raises HierposeError if TF does not connect the camera to a world frame.
    """
    world_frame = find_world_frame(settings, transform_buffer, camera.frame)
    if world_frame is None:
        raise HierposeError(
            f"The camera '{camera.name}' has no pose: there is no TF from 'world' to '{camera.frame}'. "
            "Provide a calibration with rotations and translations; `hierpose calibrate` creates one."
        )
    mounting = lookup_mounting(settings, transform_buffer, camera.frame, stamp)
    pose = lookup_world_pose(transform_buffer, world_frame, camera.frame, stamp)
    return None if pose is None else CameraMotion(stamp, camera.frame, world_frame, pose, mounting=mounting)


def find_world_frame(settings: Settings, transform_buffer: TransformBuffer, camera_frame: str) -> str | None:
    """Return the world frame that TF connects to `camera_frame`: `odometry.frame`, 'world' or 'map'; None if none.

    The camera's own ancestors take precedence: an `odom` on another branch of the tree belongs to a robot that does not
    carry this camera, and drifts relative to it.
    """
    ancestors = transform_buffer.get_path_to_root(camera_frame)
    candidates = sorted((settings.odometry.frame, *FIXED_FRAMES), key=lambda frame: frame not in ancestors)
    return next((frame for frame in candidates if transform_buffer.are_connected(frame, camera_frame)), None)


def lookup_world_pose(
    transform_buffer: TransformBuffer, world_frame: str, camera_frame: str, stamp: int
) -> Array | None:
    """Return `world_from_camera`; None if TF does not cover `stamp`."""
    world_from_camera = transform_buffer.lookup_transform(world_frame, camera_frame, stamp)
    if world_from_camera is not None and world_frame != "world":  # A calibration's 'world' need not be z-up.
        _validate_optical_frame(world_from_camera[2, :3], camera_frame)
    return world_from_camera


def lookup_mounting(settings: Settings, transform_buffer: TransformBuffer, camera_frame: str, stamp: int) -> Mounting:
    """Return the camera's up vector and height from the vehicle's frames.

    `ground.camera_height` overrides TF. `ground.camera_pitch` applies only where TF has no tilt.
    """
    footprint_from_camera = transform_buffer.lookup_transform(settings.ground.footprint_frame, camera_frame, stamp)
    height = settings.ground.camera_height
    if footprint_from_camera is None:
        vehicle_from_camera = transform_buffer.lookup_transform(settings.odometry.base_frame, camera_frame, stamp)
    else:
        vehicle_from_camera = footprint_from_camera
        if height is None and footprint_from_camera[2, 3] > 0:
            height = float(footprint_from_camera[2, 3])
    if vehicle_from_camera is None or camera_frame in transform_buffer.get_path_to_root(ASSUMED_LEVEL_FRAME):
        return Mounting.for_level_camera(settings.pose2d.rotation, height).apply_pitch(settings.ground.camera_pitch)

    up = vehicle_from_camera[2, :3]
    _validate_optical_frame(up, camera_frame)
    if (distance := np.linalg.norm(vehicle_from_camera[:3, 3])) > _MAX_MOUNT_DISTANCE_M:
        raise HierposeError(
            f"TF puts '{camera_frame}' {distance:.0f} m from the vehicle's frame; the maximum is "
            f"{_MAX_MOUNT_DISTANCE_M:.0f} m. Give it in metres."
        )
    return Mounting(up, height, is_tilt_known=True)


def _validate_optical_frame(up: Array, camera_frame: str) -> None:
    """Raise HierposeError if `up`, in `camera_frame`, is that of a body frame (x forward, z up)."""
    # An optical frame that is pitched up this far still has a large component of `up` along -y.
    if up[2] > 0.5 and abs(up[1]) < 0.2:
        raise HierposeError(
            f"The images' frame '{camera_frame}' has z up on TF, so it is a body frame. Set their frame_id to the "
            "optical frame, which has z forward and y down."
        )
