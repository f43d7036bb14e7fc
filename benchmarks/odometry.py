"""Visual odometry on KITTI, without networks: drift, speed, covariance, and a bus that crosses a fixed camera."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.baselines import KltOdometry
from benchmarks.datasets import ODOMETRY_FIRST_FRAMES, RAW_DRIVE
from benchmarks.odometry_scores import compute_drift, read_dead_reckoned_poses, read_odometry_poses
from benchmarks.running import measure_cpu_ms, print_header, print_row
from hierpose_ros.config import Settings
from hierpose_ros.geometry.transform_buffer import TransformBuffer
from hierpose_ros.ground.stage import GroundStage
from hierpose_ros.io.calibration.kitti import KITTI_CAMERA_HEIGHT_M
from hierpose_ros.io.sources.camera_source import CameraSource
from hierpose_ros.io.sources.kitti_oxts import read_tracking_poses
from hierpose_ros.odometry.stage import OdometryStage
from hierpose_ros.pipeline.warm_up import warm_up_odometry
from hierpose_ros.records import CameraMotion, Frame
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors
from hierpose_ros.utils.stamps import to_nanoseconds

SEGMENT_FRAME_COUNT = 40
SEGMENT_STRIDE = 20
BUS_SIZE_PX = (900, 260)
BUS_TOP_ROW = 60
BUS_STEP_PX = 40


class Drive(NamedTuple):
    """A KITTI sequence with true camera poses (T, 4, 4), which are valid from `first_frame` on."""

    directory: Path
    true_poses: Array
    first_frame: int = 0

    def read_frames(self) -> list[Frame]:
        return list(CameraSource(self.directory, Settings()))


def list_drives(data_directory: Path) -> dict[str, Drive]:
    """Return the sequences of a moving camera, by name."""
    drives = {}
    for number, first_frame in ODOMETRY_FIRST_FRAMES.items():
        dataset = data_directory / f"kitti_odometry_{number}/dataset"
        true_poses = read_odometry_poses(dataset / f"poses/{number}.txt")
        drives[f"Odometry {number}"] = Drive(dataset / "sequences" / number, true_poses, first_frame)
    drives["Raw 0005"] = Drive(data_directory / RAW_DRIVE, read_dead_reckoned_poses(data_directory / RAW_DRIVE))
    training = data_directory / "kitti_tracking_0013/training"
    drives["Tracking 0013"] = Drive(training / "image_02/0013", read_tracking_poses(training, "0013", "2"))
    return drives


def estimate_motions(frames: Iterable[Frame]) -> list[CameraMotion]:
    """Run the odometry and ground stages at KITTI's camera height, with no people masked."""
    settings = Settings.from_flat({"ground.camera_height": KITTI_CAMERA_HEIGHT_M})
    odometry_stage = OdometryStage(settings, TransformBuffer())
    ground_stage = GroundStage(settings.ground)
    motions = []
    ground = None
    for frame in frames:
        motion = odometry_stage.estimate_motion(frame, None, ground)
        assert motion is not None
        ground = ground_stage.estimate_ground(motion, None)
        motions.append(motion)
    return motions


def get_poses(motions: list[CameraMotion]) -> Array:
    """Return the (T, 4, 4) world_from_camera of `motions`."""
    return np.array([motion.world_from_camera for motion in motions])


def compute_step_lengths(poses: Array) -> Array:
    """Return the distances (T - 1,) between successive `poses` (T, 4, 4)."""
    return compute_norm(np.diff(poses[:, :3, 3], axis=0))


def compute_step_sigmas(motions: list[CameraMotion]) -> Array:
    """Return the sigmas (T - 1,) of the translations between successive `motions`, along their major axes."""
    step_covariances = np.diff([motion.covariance[:3, :3] for motion in motions], axis=0)
    return np.sqrt(np.linalg.eigvalsh(step_covariances)[:, -1])


def draw_crossing_bus(still: Frame) -> Iterator[Frame]:
    """Yield `still` at 10 Hz while a textured rectangle crosses it from left to right."""
    assert still.image is not None
    width, height = BUS_SIZE_PX
    bus = cv2.resize(np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8), BUS_SIZE_PX)
    for index, left in enumerate(range(-width - BUS_STEP_PX, still.camera.width + BUS_STEP_PX, BUS_STEP_PX)):
        image = still.image.copy()
        shift = np.array([[1.0, 0.0, left], [0.0, 1.0, BUS_TOP_ROW]])
        cv2.warpAffine(bus, shift, (still.camera.width, still.camera.height), image, borderMode=cv2.BORDER_TRANSPARENT)
        yield replace(still, stamp=still.stamp + to_nanoseconds(index / 10), image=image)


def benchmark_odometry(data_directory: Path) -> None:
    """Print each drive's scores beside those of the KLT baseline."""
    warm_up_odometry()
    print_header(
        *("Sequence", "Drift", "Baseline's drift", "Drift at the true scale", "Drift of segments", "Step error"),
        *("Steps within 2 sigma", "Under the bus", "Odometry and ground, ms", "Baseline's ms", "Times faster"),
    )
    for name, drive in list_drives(data_directory).items():
        frames = drive.read_frames()
        true_poses = drive.true_poses[: len(frames)]
        start_s = process_time()
        motions = estimate_motions(frames)
        frame_ms = 1000 * (process_time() - start_s) / len(frames)
        baseline = KltOdometry(frames[0].camera, KITTI_CAMERA_HEIGHT_M)
        baseline_ms = measure_cpu_ms(baseline.track_image, (frame.image for frame in frames))

        scored = slice(drive.first_frame, None)
        true_steps = compute_step_lengths(true_poses[scored])
        step_errors = np.abs(compute_step_lengths(get_poses(motions[scored])) - true_steps)
        bus_poses = get_poses(estimate_motions(draw_crossing_bus(frames[0])))
        print_row(
            name,
            f"{compute_drift(get_poses(motions), true_poses, drive.first_frame):.2f} %",
            f"{compute_drift(np.array(baseline.poses), true_poses, drive.first_frame):.2f} %",
            f"{compute_drift(_rescale_steps(get_poses(motions[scored]), true_steps), true_poses[scored]):.2f} %",
            f"{_measure_segment_drift(frames[scored], true_poses[scored]):.1f} %",
            f"{100 * np.median(step_errors / true_steps):.1f} %",
            f"{100 * np.mean(step_errors < 2 * compute_step_sigmas(motions[scored])):.0f} %",
            f"{compute_step_lengths(bus_poses).sum():.2f} m",
            f"{frame_ms:.1f}",
            f"{baseline_ms:.1f}",
            f"{baseline_ms / frame_ms:.1f}",
        )


def _rescale_steps(poses: Array, step_lengths: Array) -> Array:
    """Return `poses` (T, 4, 4) with the same rotations and directions of travel, and `step_lengths` (T - 1,)."""
    steps = normalize_vectors(np.diff(poses[:, :3, 3], axis=0)) * step_lengths[:, None]
    rescaled_poses = poses.copy()
    rescaled_poses[1:, :3, 3] = poses[0, :3, 3] + np.cumsum(steps, axis=0)
    return rescaled_poses


def _measure_segment_drift(frames: list[Frame], true_poses: Array) -> float:
    """Return the mean drift of new runs of SEGMENT_FRAME_COUNT frames, which start every SEGMENT_STRIDE frames."""
    drifts = [
        compute_drift(get_poses(estimate_motions(frames[start : start + SEGMENT_FRAME_COUNT])), true_poses[start:])
        for start in range(0, len(frames) - SEGMENT_FRAME_COUNT + 1, SEGMENT_STRIDE)
    ]
    return float(np.mean(drifts))
