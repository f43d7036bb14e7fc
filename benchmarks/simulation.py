"""Simulates keypoints from CMU motion capture, with the detector noise model that training uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hierpose_ros.body.skeleton import ADULT, LIMB_JOINTS, compute_heading, compute_mid_hip
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transform_buffer import StampedTransform
from hierpose_ros.records import Frame
from hierpose_ros.utils.arrays import Array, rotate_vectors
from hierpose_ros.utils.stamps import to_nanoseconds
from training.detections import simulate_detections
from training.motion import MotionLibrary, build_joints

CLIP_WALKING_SPEED_M_S = 1.3
WALK_CLIP_DURATION_S = 2.0


@dataclass(frozen=True)
class Actor:
    joints: Array
    """(T, 17, 3), in the world frame."""
    keypoints: Array
    """(T, 17, 3): x, y and score."""


def sample_motion(library: MotionLibrary, rng: np.random.Generator, times_s: Array) -> Array:
    """Return (T, 17, 3) joints of a random clip, in statures, relative to the ground under the mid-hip."""
    postures, foot_heights = library.sample_postures(rng, times_s[None])
    joints = build_joints(postures, rng)[0]
    joints[..., 2] += (foot_heights[0] + ADULT.ankle_height - joints[:, LIMB_JOINTS, 2].min(1))[:, None]
    return joints


def sample_walk(library: MotionLibrary, rng: np.random.Generator, path_lengths: Array, headings: Array) -> Array:
    """Return joints as `sample_motion` does, paced by `path_lengths` (T,) and rotated to `headings` (T,).

    The clip plays forward and backward in turn.
    """
    phases_s = path_lengths / CLIP_WALKING_SPEED_M_S % (2 * WALK_CLIP_DURATION_S)
    joints = sample_motion(library, rng, WALK_CLIP_DURATION_S - np.abs(phases_s - WALK_CLIP_DURATION_S))
    rotations = Rotation.from_euler("z", (headings - compute_heading(joints, np.array([0.0, 0.0, 1.0])))[:, None])
    return rotate_vectors(rotations.as_matrix()[:, None], joints)


def simulate_actor(joints: Array, stature: float, camera: Camera, poses: Array, rng: np.random.Generator) -> Actor:
    """Simulate the keypoints of `joints` (T, 17, 3), in a world with z up, from world_from_camera `poses` (T, 4, 4)."""
    roots = compute_mid_hip(joints)
    offsets = (joints - roots[:, None]) / stature
    rays, scores = simulate_detections(offsets[None], (roots - poses[:, :3, 3])[None] / stature, rng)
    pixels = camera.project(rotate_vectors(poses[:, None, :3, :3].swapaxes(-1, -2), rays[0]))
    is_inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(-1, keepdims=True)
    return Actor(joints, np.where(is_inside, np.concatenate([pixels, scores[0, ..., None]], -1), 0.0))


def make_frames(keypoints_by_frame: Sequence[Array], camera: Camera, poses: Array, fps: float) -> list[Frame]:
    """Return keypoint frames that carry the camera's `poses` on TF, in `odom`."""
    frames = []
    for index, (keypoints, pose) in enumerate(zip(keypoints_by_frame, poses, strict=True)):
        stamp = to_nanoseconds(index / fps)
        frames.append(Frame(stamp, camera, None, keypoints, (StampedTransform("odom", camera.frame, pose, stamp),)))
    return frames
