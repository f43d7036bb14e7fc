"""Reads people.jsonl, and scores its 3D poses against ground truth. docs/benchmarks.md defines every score."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from hierpose_ros.body.skeleton import JOINT_COUNT, JOINT_NAMES, LIMB_JOINTS, LIMBS
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.utils.arrays import Array, compute_norm

type Line = dict[str, Any]
"""One line of people.jsonl."""
type Person = dict[str, Any]
"""One entry of a line's `people`."""
type Matches = list[tuple[int, int]]

MAX_MATCH_DISTANCE_M = 0.5
"""The gate on the mean joint distance, with several views."""
MAX_MATCH_IMAGE_DISTANCE = 0.25
"""The gate on the mean reprojected joint distance, with one view, as a fraction of the actor's height in the image."""
_LIMB_BONES = np.concatenate([LIMBS[:, :2], LIMBS[:, 1:]]) - LIMB_JOINTS.start
_HIPS = slice(6, 8)  # Within the 12 limb joints.


@dataclass(frozen=True)
class PoseScores:
    """Errors are in millimeters, averaged over the 12 limb joints of the matched actors."""

    mpjpe: float
    """Relative to the mid-hip with one view; absolute with several."""
    pa_mpjpe: float
    """After Procrustes alignment."""
    root_error: float
    """The absolute error of the mid-hip."""
    pcp: float
    """The percentage of correct limb bones, as the mean over the actors. A missed actor fails all 8 bones."""
    switches: int
    recall: float


def read_lines(output_directory: Path) -> list[Line]:
    """Parse the people.jsonl in `output_directory`."""
    return [json.loads(line) for line in (output_directory / "people.jsonl").read_text().splitlines()]


def get_camera_pose(line: Line) -> Array:
    """Return world_from_camera of the line's first camera."""
    return np.array(next(iter(line["cameras"].values())))


def get_boxes(line: Line) -> tuple[list[Person], Array]:
    """Return the people who have a box, and their (N, 4) boxes in the first camera."""
    people = [person for person in line["people"] if person["boxes"]]
    return people, np.array([next(iter(person["boxes"].values())) for person in people]).reshape(-1, 4)


def get_joints(line: Line) -> Array:
    """Return the (N, 17, 3) joints of the line's people, in the world frame."""
    return np.array([person["joints"] for person in line["people"]]).reshape(-1, JOINT_COUNT, 3)


def match_by_cost(costs: Array, max_cost: float) -> Matches:
    """Return the (row, column) pairs of the optimal one-to-one assignment whose cost is below `max_cost`."""
    pairs = zip(*linear_sum_assignment(np.minimum(costs, max_cost)), strict=True)
    return [(row, column) for row, column in pairs if costs[row, column] < max_cost]


def read_limb_joints(directory: Path) -> Array:
    """Return the (frames, actors, 12, 3) limb joints in `directory`/truth.npz, in COCO order; NaN where unlabelled.

    A file without `joint_names` is in that order already.
    """
    truth = np.load(directory / "truth.npz")
    if "joint_names" not in truth:
        return truth["joints"]
    names = truth["joint_names"].tolist()
    return truth["joints"][:, :, [names.index(name) for name in JOINT_NAMES[LIMB_JOINTS]]]


def score_single_view(lines: list[Line], truth: Array, camera: Camera) -> PoseScores:
    """Score one camera's poses, matched in the image, over the actors whose mid-hip is inside it.

    `truth` is (frames, actors, 12, 3) in the optical frame. MPJPE and PCP are relative to the mid-hip.
    """

    def get_estimates(line: Line) -> Array:
        return transform_points(invert_transform(get_camera_pose(line)), get_joints(line)[:, LIMB_JOINTS])

    def match_in_image(actors: Array, estimates: Array) -> Matches:
        pixels = camera.project(actors)
        distances = compute_norm(pixels[:, None] - camera.project(estimates)).mean(-1)
        costs = np.nan_to_num(distances / np.ptp(pixels[..., 1], axis=1)[:, None], nan=1)
        return match_by_cost(costs, MAX_MATCH_IMAGE_DISTANCE)

    is_labelled = np.isfinite(truth).all((2, 3))
    root_pixels = _compute_root(camera.project(truth[is_labelled]))
    is_scored = is_labelled.copy()
    is_scored[is_labelled] = ((root_pixels >= 0) & (root_pixels <= (camera.width, camera.height))).all(-1)
    return _score_poses(lines, truth, is_scored, get_estimates, match_in_image, is_root_relative=True)


def score_multi_view(lines: list[Line], truth: Array) -> PoseScores:
    """Score fused poses, matched in 3D. `truth` is (frames, actors, 12, 3) in the world frame."""

    def get_estimates(line: Line) -> Array:
        return get_joints(line)[:, LIMB_JOINTS]

    def match_in_world(actors: Array, estimates: Array) -> Matches:
        return match_by_cost(compute_norm(actors[:, None] - estimates).mean(-1), MAX_MATCH_DISTANCE_M)

    is_scored = np.isfinite(truth).all((2, 3))
    return _score_poses(lines, truth, is_scored, get_estimates, match_in_world, is_root_relative=False)


def _score_poses(
    lines: list[Line],
    truth: Array,
    is_scored: Array,
    get_estimates: Callable[[Line], Array],
    match_actors: Callable[[Array, Array], Matches],
    *,
    is_root_relative: bool,
) -> PoseScores:
    """Score the actors that `is_scored` (frames, actors) selects, in the frames that `lines` covers."""
    errors = []
    labelled_counts = np.zeros(truth.shape[1])
    correct_fractions = np.zeros(truth.shape[1])
    latest_ids: dict[int, int] = {}
    switch_count = 0
    for line in lines:
        actor_indices = np.flatnonzero(is_scored[line["frame"]])
        actors = truth[line["frame"], actor_indices]
        estimates = get_estimates(line)
        labelled_counts[actor_indices] += 1
        for row, column in match_actors(actors, estimates):
            actor = actors[row]
            estimate = estimates[column]
            root_offset = _compute_root(estimate) - _compute_root(actor)
            joint_errors = compute_norm(estimate - actor - is_root_relative * root_offset)
            aligned_errors = compute_norm(_align_similarity(estimate, actor) - actor)
            errors.append((joint_errors.mean(), aligned_errors.mean(), compute_norm(root_offset)))

            actor_index = actor_indices[row]
            bone_lengths = compute_norm(actor[_LIMB_BONES[:, 0]] - actor[_LIMB_BONES[:, 1]])
            correct_fractions[actor_index] += (joint_errors[_LIMB_BONES].mean(1) <= bone_lengths / 2).mean()
            person_id = line["people"][column]["id"]
            switch_count += latest_ids.get(actor_index, person_id) != person_id
            latest_ids[actor_index] = person_id
    mpjpe, pa_mpjpe, root_error = 1000 * np.mean(errors, axis=0) if errors else np.full(3, np.nan)
    is_present = labelled_counts > 0
    pcp = 100 * (correct_fractions[is_present] / labelled_counts[is_present]).mean()
    return PoseScores(mpjpe, pa_mpjpe, root_error, pcp, switch_count, len(errors) / labelled_counts.sum())


def _compute_root(limb_joints: Array) -> Array:
    return limb_joints[..., _HIPS, :].mean(-2)


def _align_similarity(points: Array, target: Array) -> Array:
    """Return `points` after the rotation, translation and scaling that fit them best to `target` (Umeyama)."""
    centered = points - points.mean(0)
    target_center = target.mean(0)
    left, singular_values, right = np.linalg.svd(centered.T @ (target - target_center))
    signs = np.array([1, 1, np.linalg.det(left @ right)])
    scale = singular_values @ signs / np.square(centered).sum()
    return scale * centered @ (left * signs @ right) + target_center
