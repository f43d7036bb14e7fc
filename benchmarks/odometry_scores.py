"""Odometry drift against KITTI's ground-truth poses."""

from pathlib import Path

import numpy as np
from scipy.integrate import cumulative_trapezoid

from benchmarks.scores import Line, get_camera_pose
from hierpose_ros.geometry.transforms import invert_transform, make_transform
from hierpose_ros.io.sources.kitti_oxts import read_raw_poses
from hierpose_ros.utils.arrays import Array, compute_norm

EARTH_RADIUS_M = 6378137.0


def get_camera_poses(lines: list[Line]) -> Array:
    """Return the (T, 4, 4) world_from_camera of every line."""
    return np.array([get_camera_pose(line) for line in lines])


def compute_drift(poses: Array, true_poses: Array, first_frame: int = 0) -> float:
    """Return the end-point error as a percentage of the path length, aligning only the poses at `first_frame`.

    `true_poses` may continue past the end of `poses`. Returns NaN if `poses` ends at or before `first_frame`.
    """
    true_poses = true_poses[first_frame : len(poses)]
    poses = poses[first_frame:]
    if len(poses) < 2:
        return np.nan
    end_point, true_end_point = ((invert_transform(path[0]) @ path[-1])[:3, 3] for path in (poses, true_poses))
    path_length = compute_norm(np.diff(true_poses[:, :3, 3], axis=0)).sum()
    return 100 * np.linalg.norm(end_point - true_end_point) / path_length


def read_odometry_poses(path: Path) -> Array:
    """Read the (T, 4, 4) poses of a sequence of the odometry benchmark."""
    return np.array([make_transform(pose[:, :3], pose[:, 3]) for pose in np.loadtxt(path).reshape(-1, 3, 4)])


def read_dead_reckoned_poses(drive_directory: Path) -> Array:
    """Read a raw drive's camera poses, with horizontal positions integrated from the OXTS velocities."""
    poses = read_raw_poses(drive_directory, drive_directory.parent, "2")
    rows = np.array([np.loadtxt(path) for path in sorted((drive_directory / "oxts/data").glob("*.txt"))])
    stamps = np.array((drive_directory / "image_02/timestamps.txt").read_text().splitlines(), "datetime64[ns]")
    times_s = (stamps - stamps[0]) / np.timedelta64(1, "s")
    # Horizontal vectors are complex numbers, east + i north.
    north, east = np.radians(rows[:, :2] - rows[0, :2]).T * EARTH_RADIUS_M
    gps_path = east * np.cos(np.radians(rows[0, 0])) + 1j * north
    integrated_path = cumulative_trapezoid(rows[:, 7] + 1j * rows[:, 6], times_s, initial=0)
    world_from_geographic = (poses[-1, 0, 3] + 1j * poses[-1, 1, 3]) / gps_path[-1]
    correction = (integrated_path - gps_path) * world_from_geographic / abs(world_from_geographic)
    poses[:, :2, 3] += np.column_stack([correction.real, correction.imag])
    return poses
