"""Simulates a ring of cameras around CMU motion, with detector noise, missed detections and mutual occlusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from benchmarks.simulation import sample_walk, simulate_actor
from hierpose_ros.body.skeleton import ADULT, LIMB_JOINTS, compute_mid_hip, compute_mid_shoulder
from hierpose_ros.geometry.camera import Camera, get_optical_frame
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.geometry.transforms import make_footprint_from_camera, make_transform
from hierpose_ros.pipeline.base import FrameSet
from hierpose_ros.records import Frame, Mounting
from hierpose_ros.utils.arrays import Array, compute_norm, dot, normalize_vectors
from hierpose_ros.utils.stamps import to_nanoseconds
from training.motion import FPS, MotionLibrary, build_joints

STATURE_M = 1.72
CAMERA_HEIGHT_M = 2.6
TORSO_RADIUS_M = 0.17
PERSONAL_SPACE_M = 0.55
MISS_PROBABILITY = 0.03
"""Of an unoccluded person, per frame."""
MIN_VISIBLE_JOINTS = 4


@dataclass(frozen=True)
class Room:
    joints: Array
    """(T, N, 17, 3), at 30 Hz."""
    radius: float
    """Of the floor area that the people use."""

    def simulate_frame_sets(
        self, azimuths_deg: Sequence[float], time_leads_s: Sequence[float] = (), seed: int = 0
    ) -> list[FrameSet]:
        """Return keypoint frames from a camera at each of `azimuths_deg`, which captures `time_leads_s` earlier."""
        rng = np.random.default_rng(seed)
        times_s = np.arange(len(self.joints)) / FPS
        time_leads_s = time_leads_s or [0.0] * len(azimuths_deg)
        frames_by_camera = []
        for index, (azimuth_deg, time_lead_s) in enumerate(zip(azimuths_deg, time_leads_s, strict=True)):
            name = f"cam{index}"
            pose = self._make_camera_pose(np.radians(azimuth_deg))
            camera = Camera(1280, 720, 760.0, 760.0, 639.5, 359.5, name=name, frame=get_optical_frame(name))
            joints = make_interp_spline(times_s, self.joints, k=1)(np.maximum(times_s - time_lead_s, 0))
            transforms = (StampedTransform("world", camera.frame, pose),)
            frames = [
                Frame(to_nanoseconds(1 + time_s - time_lead_s), camera, None, keypoints, transforms)
                for time_s, keypoints in zip(times_s, _simulate_keypoints(joints, camera, pose, rng), strict=True)
            ]
            frames_by_camera.append(frames)
        return [list(frames) for frames in zip(*frames_by_camera, strict=True)]

    def _make_camera_pose(self, azimuth: float) -> Array:
        """Return world_from_camera of a camera outside the floor area that looks at its center."""
        distance = self.radius + 2.5
        rotation = Rotation.from_euler("ZY", [azimuth + np.pi, np.arctan2(CAMERA_HEIGHT_M - 0.8, distance)])
        position = np.array([distance * np.cos(azimuth), distance * np.sin(azimuth), CAMERA_HEIGHT_M])
        return make_transform(rotation.as_matrix(), position) @ make_footprint_from_camera(Mounting().up, 0)


def simulate_walkers(data_directory: Path, person_count: int, duration_s: float, seed: int) -> Room:
    """Return a room whose people cross it repeatedly, avoiding each other by a social-force model."""
    library = MotionLibrary(data_directory / "cmu_mocap", validation=True, activity="walk")
    rng = np.random.default_rng(seed)
    radius = 1.2 + 0.75 * np.sqrt(person_count)
    people = []
    for path in _simulate_paths(person_count, radius, duration_s, rng):
        steps = np.gradient(path, axis=0)
        # The smoothing gives a person who is pushed back half a second to turn around.
        headings = gaussian_filter1d(np.unwrap(np.arctan2(steps[:, 1], steps[:, 0])), 0.2 * FPS)
        joints = sample_walk(library, rng, np.cumsum(compute_norm(steps)), headings)
        people.append(rng.normal(STATURE_M, 0.08) * joints + np.pad(path, ((0, 0), (0, 1)))[:, None])
    return Room(np.stack(people, axis=1), radius)


def simulate_dancers(data_directory: Path, clip_number: int, duration_s: float) -> Room:
    """Return a room with a couple of equal stature who dance salsa."""
    library = MotionLibrary(data_directory / "cmu_mocap", validation=False)
    rng = np.random.default_rng(clip_number)
    frame_count = round(duration_s * FPS)
    people = []
    for number in (clip_number, clip_number + 15):
        postures, roots = library.get_clip(f"daz_salsa_{number:02}")
        joints = STATURE_M * build_joints(postures[:frame_count][None], rng)[0]
        joints[..., 2] += (STATURE_M * ADULT.ankle_height - joints[:, LIMB_JOINTS, 2].min(1))[:, None]
        people.append(joints + roots[:frame_count, None] * (1, 1, 0))
    joints = np.stack(people, axis=1)
    return Room(joints - joints.mean((0, 1, 2)) * (1, 1, 0), 2.0)


def _simulate_paths(person_count: int, radius: float, duration_s: float, rng: np.random.Generator) -> Array:
    """Return (N, T, 2) positions of people who walk between goals on a circle of `radius`."""

    def get_circle_points(angles: Array) -> Array:
        return radius * np.column_stack([np.cos(angles), np.sin(angles)])

    start_angles = 2 * np.pi * np.arange(person_count) / person_count + rng.uniform(0, 6)
    goal_angles = start_angles + np.pi
    positions = get_circle_points(start_angles)
    velocities = np.zeros((person_count, 2))
    speeds = rng.uniform(0.9, 1.4, (person_count, 1))
    history = []
    for _ in range(round(duration_s * FPS)):
        has_arrived = compute_norm(get_circle_points(goal_angles) - positions) < 0.6
        goal_angles += has_arrived * rng.uniform(2.2, 4.1, person_count)
        offsets = positions[:, None] - positions
        strengths = np.exp((PERSONAL_SPACE_M - compute_norm(offsets)) / 0.2)
        repulsion = (normalize_vectors(offsets) * strengths[..., None]).sum(1)
        desired_velocities = speeds * normalize_vectors(get_circle_points(goal_angles) - positions)
        velocities += (2 * (desired_velocities - velocities) + 4 * repulsion) / FPS
        positions = positions + velocities / FPS
        history.append(positions)
    return np.swapaxes(history, 0, 1)


def _simulate_keypoints(joints: Array, camera: Camera, pose: Array, rng: np.random.Generator) -> list[Array]:
    """Return each frame's detections of `joints` (T, N, 17, 3), in random order."""
    poses = np.tile(pose, (len(joints), 1, 1))
    tracks = [simulate_actor(track, STATURE_M, camera, poses, rng).keypoints for track in joints.swapaxes(0, 1)]
    detections = []
    for bodies, keypoints in zip(joints, np.stack(tracks, axis=1), strict=True):
        keypoints[_compute_occlusion_mask(bodies, pose[:3, 3])] = 0
        is_visible = (keypoints[:, LIMB_JOINTS, 2] > 0).sum(1) >= MIN_VISIBLE_JOINTS
        detections.append(rng.permutation(keypoints[is_visible & (rng.random(len(bodies)) > MISS_PROBABILITY)]))
    return detections


def _compute_occlusion_mask(bodies: Array, camera_position: Array) -> Array:
    """Return (N, 17): the joints that another person occludes, modeled as 7 spheres from the knees to the head."""
    hips = compute_mid_hip(bodies)
    spines = compute_mid_shoulder(bodies) - hips
    centers = hips[:, None] + np.linspace(-0.9, 1.2, 7)[:, None] * spines[:, None] - camera_position
    rays = bodies - camera_position
    center_depths = np.einsum("nji,mbi->njmb", normalize_vectors(rays), centers)
    intersects = dot(centers, centers) - center_depths**2 < TORSO_RADIUS_M**2
    is_in_front = center_depths < compute_norm(rays)[..., None, None]
    is_other_person = ~np.eye(len(bodies), dtype=bool)[:, None]
    return np.asarray(((intersects & is_in_front).any(-1) & is_other_person).any(-1))
