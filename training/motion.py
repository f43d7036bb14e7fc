"""Training motion: CMU clips as bone directions, their augmentation, and retargeting to random body proportions."""

from collections.abc import Mapping
from dataclasses import astuple, fields
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.spatial.transform import Rotation

from hierpose_ros.body import skeleton
from hierpose_ros.body.skeleton import ADULT, Proportions
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors, rotate_vectors

VALIDATION_SUBJECTS = ("2", "9", "35", "86")
FPS = 30

# A posture is 13 bone directions, with z up. They are unit vectors, except that spine and shoulders shorten when bent.
HIPS, SPINE, SHOULDERS, NECK, GAZE = range(5)
UPPER_LIMBS = slice(5, 9)
LOWER_LIMBS = slice(9, 13)
ARMS = np.array([5, 6, 9, 10])
THIGHS = slice(7, 9)
SHANKS = slice(11, 13)
_MIRRORED_DIRECTIONS = np.array([0, 1, 2, 3, 4, 6, 5, 8, 7, 10, 9, 12, 11])
FORWARD, LEFT, UP = np.eye(3)

TODDLER = Proportions(0.207, 0.125, 0.316, 0.135, 0.154, 0.131, 0.207, 0.195, 0.046, 0.101)
"""The proportions at a stature of about 1 m. Older children are interpolated between these and an adult's."""

# For the benchmarks' subset of CMU, in which dance is overrepresented and walking underrepresented.
_CLIP_WEIGHTS = {"salsa": 0.25, "dance": 0.4, "human subject": 0.4, "playground": 0.6, "walk": 5.0, "sit": 2.0}
# The sigma of a constant perturbation of each bone direction, for each sequence.
_DIRECTION_SIGMAS = np.array([0.04, 0.035, 0.04, 0.1, 0.2, 0.08, 0.08, 0.035, 0.035, 0.14, 0.14, 0.035, 0.035])
_LOG_PROPORTION_SIGMAS = Proportions(0.07, 0.1, 0.04, 0.08, 0.04, 0.04, 0.03, 0.03, 0.0, 0.04)
# A bicycle's dimensions, in statures of its rider.
_CRANK_LENGTH = 0.095
_BOTTOM_BRACKET_HEIGHT = 0.17


class MotionLibrary:
    """CMU clips. It samples the training or `validation` subjects' clips whose description starts with `activity`.

    A clip's probability is proportional to its length, times `clip_weights` of the first word that its description has.
    Past its end, a clip repeats if `is_looped`, and otherwise holds its last frame.
    """

    def __init__(
        self,
        directory: Path,
        *,
        validation: bool,
        activity: str = "",
        clip_weights: Mapping[str, float] = _CLIP_WEIGHTS,
        is_looped: bool = False,
    ) -> None:
        self._limit_frames = np.mod if is_looped else np.minimum
        with np.load(directory / "cmu_mocap.npz") as archive:
            data = dict(archive)
        joints = dict(zip(data["joint_names"], data["joints_rel"].astype(np.float32).swapaxes(0, 1), strict=True))
        self._postures = _compute_postures(joints, data["head_forward"].astype(np.float32), data["clip_start"])
        self._mid_hips = data["root"] + (joints["l_hip"] + joints["r_hip"]) / 2
        self._has_glitch = data["glitch"]
        self._clip_names = data["clip_id"].tolist()
        self._clip_starts = data["clip_start"][:-1]
        self._clip_stops = data["clip_start"][1:]

        min_heights = data["root"][:, 2] + data["joints_rel"][..., 2].min(1)
        self._foot_heights_m = np.zeros(len(min_heights), np.float32)
        for start, stop in pairwise(data["clip_start"]):
            # The supporting surface, which may be a step or a ladder, is the minimum height over one second.
            self._foot_heights_m[start:stop] = min_heights[start:stop] - minimum_filter1d(min_heights[start:stop], FPS)

        activity_weights = [
            next((weight for word, weight in clip_weights.items() if word in description.lower()), 1.0)
            for description in data["description"]
        ]
        is_selected = np.isin(data["subject"], VALIDATION_SUBJECTS) == validation
        is_selected &= np.char.startswith(data["description"], activity)
        weights = (self._clip_stops - self._clip_starts) * np.array(activity_weights) * is_selected
        self._clip_probabilities = weights / weights.sum()

    def get_clip(self, name: str) -> tuple[Array, Array]:
        """Return one clip's postures (T, 13, 3), and its mid-hip (T, 3) in the capture volume, in meters."""
        index = self._clip_names.index(name)
        frames = slice(self._clip_starts[index], self._clip_stops[index])
        return self._postures[frames], self._mid_hips[frames]

    def sample_postures(self, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
        """Sample N clips at `times` (N, T). Return postures (N, T, 13, 3) and foot heights (N, T) in statures."""
        count = len(times)
        clips = rng.choice(len(self._clip_probabilities), count, p=self._clip_probabilities)
        last_frames = (self._clip_stops - self._clip_starts)[clips, None] - 2
        first_frames = rng.random((count, 1)) * np.maximum(last_frames - times.max(1, keepdims=True) * FPS, 0)
        frames = self._clip_starts[clips, None] + self._limit_frames(first_frames + times * FPS, last_frames)
        indices = frames.astype(int)
        fractions = (frames % 1)[..., None, None].astype(np.float32)
        postures = self._postures[indices] * (1 - fractions) + self._postures[indices + 1] * fractions
        foot_heights = self._foot_heights_m[indices] / skeleton.MEAN_STATURE_M
        has_glitch = self._has_glitch[indices].any(1)
        if has_glitch.any():
            postures[has_glitch], foot_heights[has_glitch] = self.sample_postures(rng, times[has_glitch])
        return postures, foot_heights


def sample_augmented_postures(library: MotionLibrary, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
    """Sample like `library.sample_postures`, and augment by speed, mirroring, arm swaps and synthetic activities."""
    count = len(times)
    speeds = np.where(rng.random(count) < 0.15, rng.uniform(0, 0.2, count), rng.uniform(0.7, 1.25, count))
    postures, foot_heights = library.sample_postures(rng, times * speeds[:, None])

    is_mirrored = rng.random(count) < 0.5
    postures[is_mirrored] = postures[is_mirrored][:, :, _MIRRORED_DIRECTIONS] * (1, -1, 1)
    postures[np.ix_(is_mirrored, range(times.shape[1]), [HIPS, SHOULDERS])] *= -1

    has_other_arms = rng.random(count) < 0.3
    postures[has_other_arms] = _replace_arms(postures[has_other_arms], library, rng, times[has_other_arms])

    # Activity 0 is the captured motion. The others are rare or absent in CMU.
    activities = rng.choice(5, count, p=[0.79, 0.1, 0.05, 0.04, 0.02])
    synthesizers = _synthesize_standing, _synthesize_cycling, _synthesize_sitting, _synthesize_lying
    for activity, synthesize in enumerate(synthesizers, start=1):
        rows = activities == activity
        postures[rows], foot_heights[rows] = synthesize(postures[rows], rng, times[rows])

    norms = compute_norm(postures)[..., None]
    perturbations = _DIRECTION_SIGMAS[:, None] * rng.standard_normal((count, 1, 13, 3))
    return normalize_vectors(postures + perturbations) * norms, foot_heights


def build_joints(postures: Array, rng: np.random.Generator) -> Array:
    """Retarget each sequence to random proportions. Return COCO joints (N, T, 17, 3) from the mid-hip, in statures."""
    lengths = _sample_proportions(rng, len(postures))
    chest = postures[:, :, SPINE] * lengths["spine"]
    half_shoulders = postures[:, :, SHOULDERS] * lengths["shoulders"] / 2
    half_hips = postures[:, :, HIPS] * lengths["hips"] / 2
    limb_roots = np.stack([chest + half_shoulders, chest - half_shoulders, half_hips, -half_hips], axis=2)
    upper_lengths = np.stack([lengths[name] for name in ("upper_arm", "upper_arm", "thigh", "thigh")], axis=2)
    lower_lengths = np.stack([lengths[name] for name in ("forearm", "forearm", "shank", "shank")], axis=2)
    middle_joints = limb_roots + postures[:, :, UPPER_LIMBS] * upper_lengths

    joints = np.empty((*postures.shape[:2], skeleton.JOINT_COUNT, 3))
    joints[:, :, skeleton.LIMBS[:, 0]] = limb_roots
    joints[:, :, skeleton.LIMBS[:, 1]] = middle_joints
    joints[:, :, skeleton.LIMBS[:, 2]] = middle_joints + postures[:, :, LOWER_LIMBS] * lower_lengths
    gaze = postures[:, :, GAZE]
    left = normalize_vectors(np.cross(postures[:, :, NECK], gaze))
    face = skeleton.FACE_SHAPE @ np.stack([gaze, left, np.cross(gaze, left)], axis=-2)
    head = chest + postures[:, :, NECK] * lengths["neck"]
    joints[:, :, skeleton.FACE] = head[:, :, None] + face * (lengths["head"] / ADULT.head)[..., None]
    return joints


def _sample_proportions(rng: np.random.Generator, count: int) -> dict[str, Array]:
    """Sample each field of `Proportions` as (count, 1, 1), normalized to unit stature."""
    toddler_weights = rng.random((count, 1)) * (rng.random((count, 1)) < 0.12)
    samples = (1 - toddler_weights) * astuple(ADULT) + toddler_weights * astuple(TODDLER)
    samples = samples * np.exp(rng.standard_normal(samples.shape) * astuple(_LOG_PROPORTION_SIGMAS))
    lengths = {field.name: column[:, None, None] for field, column in zip(fields(ADULT), samples.T, strict=True)}
    stature = sum(lengths[name] for name in ("ankle_height", "shank", "thigh", "spine", "neck", "head"))
    return {name: length / stature for name, length in lengths.items()}


def _compute_postures(joints: dict[str, Array], gaze: Array, clip_starts: Array) -> Array:
    """Convert CMU's joint positions, (T, 3) by name, to postures (T, 13, 3)."""
    chest = (joints["l_shoulder"] + joints["r_shoulder"]) / 2
    spine = chest - (joints["l_hip"] + joints["r_hip"]) / 2
    shoulders = joints["l_shoulder"] - joints["r_shoulder"]
    for start, stop in pairwise(clip_starts):
        spine[start:stop] /= np.percentile(compute_norm(spine[start:stop]), 80)
        shoulders[start:stop] /= np.percentile(compute_norm(shoulders[start:stop]), 70)
    limbs = [
        normalize_vectors(joints[f"{side}_{child}"] - joints[f"{side}_{parent}"])
        for parent, child in (("shoulder", "elbow"), ("hip", "knee"), ("elbow", "wrist"), ("knee", "ankle"))
        for side in "lr"
    ]
    hips = normalize_vectors(joints["l_hip"] - joints["r_hip"])
    return np.stack([hips, spine, shoulders, normalize_vectors(joints["head_end"] - chest), gaze, *limbs], axis=1)


def _compute_chest_axes(postures: Array) -> Array:
    """Return the chest's forward, left and up axes as rows (N, T, 3, 3)."""
    up = normalize_vectors(postures[:, :, SPINE])
    forward = normalize_vectors(np.cross(postures[:, :, SHOULDERS], up))
    return np.stack([forward, np.cross(up, forward), up], axis=-2)


def _replace_arms(postures: Array, library: MotionLibrary, rng: np.random.Generator, times: Array) -> Array:
    """Replace arms at random with those of another, slowed clip, to imitate holding a bag, a phone or a stroller."""
    donors, _ = library.sample_postures(rng, times * rng.random((len(times), 1)) ** 2)
    arms = donors[:, :, ARMS] @ _compute_chest_axes(donors).swapaxes(-1, -2) @ _compute_chest_axes(postures)
    is_replaced = np.tile(rng.random((len(times), 1, 2, 1)) < 0.75, (1, 1, 2, 1))
    postures[:, :, ARMS] = np.where(is_replaced, arms, postures[:, :, ARMS])
    return postures


def _make_sagittal_direction(angle: Array) -> Array:
    """Return the unit vector that points down at `angle` 0 and forward at pi / 2."""
    return np.sin(angle)[..., None] * FORWARD - np.cos(angle)[..., None] * UP


def _set_torso_pitch(postures: Array, pitch: Array) -> Array:
    """Rotate the postures so that the chest faces x and leans forward by `pitch` (N, 1), in radians."""
    forward = _make_sagittal_direction(np.pi / 2 - pitch)
    up = -_make_sagittal_direction(-pitch)
    axes = np.stack([forward, np.broadcast_to(LEFT, (*pitch.shape, 3)), up], axis=-2)
    postures = postures @ _compute_chest_axes(postures).swapaxes(-1, -2) @ axes
    postures[:, :, HIPS] = LEFT
    return postures


def _synthesize_standing(postures: Array, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
    count = len(times)
    # The exponential term gives a tail of people who bend over something.
    postures = _set_torso_pitch(postures, rng.normal(0.02, 0.04, (count, 1)) + rng.exponential(0.1, (count, 1)) ** 1.3)
    stance = rng.normal(0, 0.08, (count, 1, 1)) * (1, -1)
    flexion = rng.exponential(0.06, (count, 1, 2))
    abduction = rng.normal(0.02, 0.05, (count, 1, 1, 1)) * np.array([LEFT, -LEFT])
    postures[:, :, THIGHS] = normalize_vectors(_make_sagittal_direction(stance + flexion) + abduction)
    postures[:, :, SHANKS] = normalize_vectors(_make_sagittal_direction(stance - flexion - 0.04) + abduction)
    return postures, np.zeros(times.shape)


def _synthesize_sitting(postures: Array, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
    count = len(times)
    postures = _set_torso_pitch(postures, rng.uniform(-0.35, 0.5, (count, 1)))
    abduction = rng.normal(0.12, 0.15, (count, 1, 1, 1)) * np.array([LEFT, -LEFT])
    thigh_angles = rng.uniform(1.2, 1.7, (count, 1, 1)) + np.zeros(2)
    shank_angles = rng.normal(0.1, 0.35, (count, 1, 1)) + rng.normal(0, 0.15, (count, 1, 2))
    postures[:, :, THIGHS] = normalize_vectors(_make_sagittal_direction(thigh_angles) + abduction)
    postures[:, :, SHANKS] = _make_sagittal_direction(shank_angles)
    return postures, np.zeros(times.shape)


def _synthesize_lying(postures: Array, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
    postures, foot_heights = _synthesize_standing(postures, rng, times)
    angles = np.column_stack([rng.uniform(-np.pi, np.pi, len(times)), np.full(len(times), np.pi / 2)])
    return rotate_vectors(Rotation.from_euler("zy", angles).as_matrix()[:, None, None], postures), foot_heights


def _synthesize_cycling(postures: Array, rng: np.random.Generator, times: Array) -> tuple[Array, Array]:
    count = len(times)
    pitch = rng.uniform(0.05, 0.9, (count, 1))
    postures[:, :, [HIPS, SHOULDERS]] = LEFT
    postures[:, :, SPINE] = -_make_sagittal_direction(-pitch)
    postures[:, :, NECK] = -_make_sagittal_direction(-0.6 * pitch - 0.15)
    postures[:, :, GAZE] = FORWARD
    shoulder_flexion = rng.uniform(0.3, 0.9, (count, 1, 1)) + np.zeros(2)
    abduction = 0.15 * np.array([LEFT, -LEFT])
    upper_arms = _make_sagittal_direction(shoulder_flexion) + abduction
    forearms = _make_sagittal_direction(shoulder_flexion + rng.uniform(0.1, 0.8, (count, 1, 1))) + abduction / 2
    postures[:, :, ARMS] = normalize_vectors(np.concatenate([upper_arms, forearms], axis=2))

    # Each ankle circles the bottom bracket. The knee follows by inverse kinematics of two links of equal length.
    cadence = rng.uniform(4, 9, (count, 1)) * (rng.random((count, 1)) < 0.75)
    phase = (rng.uniform(0, 2 * np.pi, (count, 1)) - cadence * times)[..., None] + (0, np.pi)
    bracket_direction = _make_sagittal_direction(rng.uniform(0.2, 0.4, (count, 1, 1)))
    bracket = bracket_direction * rng.uniform(0.31, 0.355, (count, 1, 1, 1))
    ankles = bracket + _CRANK_LENGTH * _make_sagittal_direction(phase)
    leg_angles = np.arctan2(ankles[..., 0], -ankles[..., 2])
    half_flexion = np.arccos(compute_norm(ankles) / (ADULT.thigh + ADULT.shank))
    postures[:, :, THIGHS] = _make_sagittal_direction(leg_angles + half_flexion)
    postures[:, :, SHANKS] = _make_sagittal_direction(leg_angles - half_flexion)
    return postures, _BOTTOM_BRACKET_HEIGHT - _CRANK_LENGTH * np.abs(np.cos(phase[..., 0]))
