"""The moving camera on KITTI: odometry drift and speed, and the distances of real and simulated pedestrians."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import savgol_filter

from benchmarks.datasets import RAW_DRIVE, YOLOX_NANO
from benchmarks.kitti_scores import DistanceScores, read_kitti_labels, score_distances, score_heading
from benchmarks.odometry import benchmark_odometry
from benchmarks.running import print_header, print_row, run_pipeline
from benchmarks.simulation import Actor, make_frames, sample_walk, simulate_actor
from hierpose_ros.body.skeleton import JOINT_COUNT, compute_mid_hip
from hierpose_ros.config import Settings
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.io.calibration.kitti import KITTI_CAMERA_HEIGHT_M, read_kitti_calibration
from hierpose_ros.io.sources.kitti_oxts import read_tracking_poses
from hierpose_ros.pipeline.monocular import MonocularPipeline
from hierpose_ros.utils.arrays import Array, compute_norm, rotate_vectors
from training.motion import MotionLibrary

FPS = 10
CHILD_STATURE_M = 1.2
SMOOTHING_WINDOW_FRAMES = 11
TRACKING_LABELS = "kitti_tracking_labels/training"


@dataclass(frozen=True)
class Pedestrian:
    """A simulated walker on a labelled KITTI track."""

    first_frame: int
    stature: float
    actor: Actor
    velocities: Array
    """(T, 3), in the world frame."""


class SimulationErrors(NamedTuple):
    """One entry for each observation of a pedestrian. Distances are horizontal, and errors are absolute."""

    distances: Array
    distance_errors: Array
    distance_sigmas: Array
    speed_errors: Array
    track_ages_s: Array
    statures: Array


def benchmark_distances(data_directory: Path) -> None:
    """Print distance scores for variants of tracking sequence 0017, and for a cyclist."""

    def print_scores(name: str, scores: DistanceScores) -> None:
        coverage = f"{100 * scores.coverage:.0f} %"
        print_row(name, f"{scores.error:.2f} m", f"{scores.recall:.2f}", coverage, f"{scores.median_sigma:.2f} m")

    training = data_directory / "kitti_tracking_0017/training"
    inputs = [training / "image_02/0017"]
    labels = read_kitti_labels(training, "0017")
    print_header("Set", "Distance error", "Recall", "Coverage", "Median sigma")
    default = run_pipeline(inputs, {})
    print_scores("Tracking 0017", score_distances(default.lines, labels))
    yolox = run_pipeline(inputs, {"pose2d.detector": str(data_directory / YOLOX_NANO)})
    print_scores("Tracking 0017, YOLOX-nano", score_distances(yolox.lines, labels))
    print_scores("Tracking 0017, `--smooth`", score_distances(run_pipeline(inputs, {}, smooth=True).lines, labels))
    cyclist_labels = read_kitti_labels(data_directory / TRACKING_LABELS, "0000", "Cyclist")
    raw_drive = run_pipeline([data_directory / RAW_DRIVE], {})
    print_scores("The cyclist of raw 0005", score_distances(raw_drive.lines, cyclist_labels))
    print(f"\n0017: the median heading error is {score_heading(default.lines, labels):.1f} degrees.")
    print(f"ms a frame with the default networks: {default.stage_ms}\nwith YOLOX-nano: {yolox.stage_ms}")


def benchmark_simulated(data_directory: Path) -> None:
    """Print distance and speed errors for simulated keypoints on KITTI's labelled tracks and camera poses."""
    print_header("Simulated", "Median distance error", "Median speed error", "Coverage", "Child at 9-11 m")
    for sequence in ("0013", "0019"):
        adults = _measure_simulation_errors(data_directory, sequence, has_children=False)
        mixed = _measure_simulation_errors(data_directory, sequence, has_children=True)
        is_child_at_10_m = (mixed.statures == CHILD_STATURE_M) & (np.abs(mixed.distances - 10) < 1)
        print_row(
            sequence,
            f"{100 * np.median(adults.distance_errors / adults.distances):.1f} %",
            f"{np.median(adults.speed_errors[adults.track_ages_s >= 1]):.2f} m/s",
            f"{100 * (adults.distance_errors < 1.96 * adults.distance_sigmas).mean():.0f} %",
            f"{np.median(mixed.distance_errors[is_child_at_10_m]):.2f} m",
        )


def _simulate_pedestrians(
    data_directory: Path, sequence: str, camera: Camera, poses: Array, *, has_children: bool
) -> list[Pedestrian]:
    """Return a CMU walker for each gap-free labelled track. With `has_children`, one in five has a child's stature."""
    library = MotionLibrary(data_directory / "cmu_mocap", validation=True, activity="walk")
    rng = np.random.default_rng(0)
    labels = sorted(read_kitti_labels(data_directory / TRACKING_LABELS, sequence), key=attrgetter("id"))
    pedestrians = []
    for track_id, group in groupby(labels, key=attrgetter("id")):
        track = list(group)
        if len(track) < SMOOTHING_WINDOW_FRAMES or track[-1].frame - track[0].frame != len(track) - 1:
            continue
        track_poses = poses[track[0].frame : track[-1].frame + 1]
        rotations = track_poses[:, :3, :3]
        feet = rotate_vectors(rotations, np.array([label.foot for label in track])) + track_poses[:, :3, 3]
        feet, velocities = (
            savgol_filter(feet, SMOOTHING_WINDOW_FRAMES, 2, deriv=order, delta=1 / FPS, axis=0) for order in (0, 1)
        )
        x, y, _ = rotate_vectors(rotations, np.array([label.forward for label in track])).T
        joints = sample_walk(library, rng, np.cumsum(compute_norm(velocities[:, :2])) / FPS, np.arctan2(y, x))
        stature = CHILD_STATURE_M if has_children and track_id % 5 == 0 else track[0].stature
        actor = simulate_actor(stature * joints + feet[:, None], stature, camera, track_poses, rng)
        pedestrians.append(Pedestrian(track[0].frame, stature, actor, velocities))
    return pedestrians


def _measure_simulation_errors(data_directory: Path, sequence: str, *, has_children: bool) -> SimulationErrors:
    training = data_directory / TRACKING_LABELS
    camera = Camera.from_matrix(read_kitti_calibration(training / "calib" / f"{sequence}.txt")["P2"], 1242, 375)
    poses = read_tracking_poses(training, sequence, "2")
    # For each frame, the pedestrians in it, each with the index into its own track.
    entries_by_frame: list[list[tuple[Pedestrian, int]]] = [[] for _ in poses]
    for pedestrian in _simulate_pedestrians(data_directory, sequence, camera, poses, has_children=has_children):
        for index in range(len(pedestrian.velocities)):
            entries_by_frame[pedestrian.first_frame + index].append((pedestrian, index))
    keypoints_by_frame = [
        np.array([pedestrian.actor.keypoints[index] for pedestrian, index in entries]).reshape(-1, JOINT_COUNT, 3)
        for entries in entries_by_frame
    ]

    pipeline = MonocularPipeline(Settings.from_flat({"ground.camera_height": KITTI_CAMERA_HEIGHT_M}))
    frames = make_frames(keypoints_by_frame, camera, poses, FPS)
    rows = []
    for frame, entries, camera_position in zip(frames, entries_by_frame, poses[:, :3, 3], strict=True):
        output = pipeline.process([frame]).people
        people_by_id = {person.id: person for person in output.people}
        people_by_keypoints = {
            person_2d.keypoints.tobytes(): people_by_id[person_2d.id]
            for person_2d in output.views[0].people.people
            if person_2d.observed
        }
        for pedestrian, index in entries:
            if person := people_by_keypoints.get(pedestrian.actor.keypoints[index, :, :2].tobytes()):
                true_offset = (compute_mid_hip(pedestrian.actor.joints[index]) - camera_position)[:2]
                distance = compute_norm(true_offset)
                distance_error = compute_norm((person.position - camera_position)[:2]) - distance
                sigma = np.sqrt(true_offset @ person.position_covariance[:2, :2] @ true_offset) / distance
                speed_error = compute_norm(person.velocity[:2]) - compute_norm(pedestrian.velocities[index, :2])
                rows.append((distance, abs(distance_error), sigma, abs(speed_error), index / FPS, pedestrian.stature))
    return SimulationErrors(*np.transpose(rows))


PARTS = {"odometry": benchmark_odometry, "distances": benchmark_distances, "simulated": benchmark_simulated}
