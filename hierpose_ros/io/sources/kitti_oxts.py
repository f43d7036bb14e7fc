"""Camera poses from KITTI's OXTS (GPS/IMU) records.

The world frame has its origin on the ground under the first camera pose, x forward and z against gravity.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from hierpose_ros.geometry.transforms import invert_transform, make_footprint_from_camera, make_transform
from hierpose_ros.io.calibration.kitti import KITTI_CAMERA_HEIGHT_M, read_kitti_calibration
from hierpose_ros.io.files import list_files, read_text, translate_read_errors
from hierpose_ros.utils.arrays import Array

_EARTH_RADIUS_M = 6378137.0
_RECORD_LENGTH = 30
_EXPECTED_CONTENT = "KITTI's GPS/IMU data or its calibration, which odometry.source=oxts requires"


def read_raw_poses(drive: Path, calibration_directory: Path, camera_number: str) -> Array:
    """Read (T, 4, 4) `world_from_camera` of a raw drive. `calibration_directory` holds the recording day's files."""
    oxts_directory = drive / "oxts" / "data"
    with translate_read_errors(oxts_directory, _EXPECTED_CONTENT):
        records = np.array([read_text(path).split() for path in list_files(oxts_directory, (".txt",))], float)
        records = records.reshape(-1, _RECORD_LENGTH)
        if not records.size:
            raise ValueError("it has no records")
    reference_from_lidar = _read_transform(calibration_directory / "calib_velo_to_cam.txt")
    lidar_from_imu = _read_transform(calibration_directory / "calib_imu_to_velo.txt")
    calibration_path = calibration_directory / "calib_cam_to_cam.txt"
    with translate_read_errors(calibration_path, _EXPECTED_CONTENT):
        values = read_kitti_calibration(calibration_path)
        camera_from_reference = _compute_camera_from_reference(values["R_rect_00"], values[f"P_rect_0{camera_number}"])
        return _compute_poses(records, camera_from_reference @ reference_from_lidar @ lidar_from_imu)


def read_tracking_poses(split_directory: Path, sequence: str, camera_number: str) -> Array:
    """Read (T, 4, 4) `world_from_camera` of a tracking sequence. `split_directory` is `training` or `testing`."""
    oxts_path = split_directory / "oxts" / f"{sequence}.txt"
    with translate_read_errors(oxts_path, _EXPECTED_CONTENT):
        records = np.loadtxt(read_text(oxts_path).splitlines(), ndmin=2)
    calibration_path = split_directory / "calib" / f"{sequence}.txt"
    with translate_read_errors(calibration_path, _EXPECTED_CONTENT):
        values = read_kitti_calibration(calibration_path)
        reference_from_lidar = np.vstack([values["Tr_velo_cam"].reshape(3, 4), np.eye(4)[3]])
        lidar_from_imu = np.vstack([values["Tr_imu_velo"].reshape(3, 4), np.eye(4)[3]])
        camera_from_reference = _compute_camera_from_reference(values["R_rect"], values[f"P{camera_number}"])
        return _compute_poses(records, camera_from_reference @ reference_from_lidar @ lidar_from_imu)


def _read_transform(path: Path) -> Array:
    with translate_read_errors(path, _EXPECTED_CONTENT):
        values = read_kitti_calibration(path)
        return make_transform(values["R"].reshape(3, 3), values["T"])


def _compute_camera_from_reference(rectification: Array, projection: Array) -> Array:
    """Return the transform from unrectified camera 0 to a rectified camera, whose `projection` holds its baseline."""
    projection = projection.reshape(3, 4)
    return make_transform(rectification.reshape(3, 3), np.linalg.solve(projection[:, :3], projection[:, 3]))


def _compute_poses(records: Array, camera_from_imu: Array) -> Array:
    """Convert OXTS records (latitude, longitude, altitude, roll, pitch, yaw, ...) by a local Mercator projection."""
    latitude, longitude = np.radians(records[:, :2]).T
    radius = _EARTH_RADIUS_M * np.cos(latitude[0])
    positions = np.column_stack([radius * longitude, radius * np.log(np.tan(np.pi / 4 + latitude / 2)), records[:, 2]])
    rotations = Rotation.from_euler("xyz", records[:, 3:6]).as_matrix()
    # The calibration's rotations have only six digits, so they are orthonormalized.
    camera_from_imu = make_transform(Rotation.from_matrix(camera_from_imu[:3, :3]).as_matrix(), camera_from_imu[:3, 3])
    map_from_imu = np.array([make_transform(*pose) for pose in zip(rotations, positions - positions[0], strict=True)])
    map_from_camera = map_from_imu @ invert_transform(camera_from_imu)
    world_from_first_camera = make_footprint_from_camera(map_from_camera[0, 2, :3], KITTI_CAMERA_HEIGHT_M)
    return world_from_first_camera @ invert_transform(map_from_camera[0]) @ map_from_camera
