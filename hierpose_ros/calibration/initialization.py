"""Initial estimates of the relative pose and time offset of two cameras, from their monocular 3D skeletons.

Candidate time offsets are the peaks of a view-invariant pose similarity. At each, RANSAC finds the rigid transform that
aligns the most skeletons.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks
from scipy.spatial.distance import cdist

from hierpose_ros.calibration.camera_tracks import CameraTracks, choose_sample_times
from hierpose_ros.geometry.transforms import make_transform, transform_points
from hierpose_ros.utils.arrays import Array, compute_norm

MAX_TIME_OFFSET_S = 5.0
_TIME_OFFSET_STEP_S = 0.05
_MAX_TIME_OFFSET_PEAKS = 4
_MAX_SAMPLE_TIMES = 120
_MAX_OBSERVATIONS = 400
_MAX_CANDIDATES_PER_OBSERVATION = 5
_RANSAC_ITERATIONS = 40
_SEED_WINDOW_S = 1.5  # A RANSAC sample is one pair of tracks, within this time of a random candidate pair.
_DESCRIPTOR_SCALE_M = 0.06  # The RMS difference of inter-joint distances at which the similarity is 1/e.
_POSE_TOLERANCE_M = 0.15  # The mean joint error relative to the skeleton's centroid.
_RELATIVE_POSITION_TOLERANCE = 0.1  # The centroid's error over its distance from the cameras.


@dataclass(frozen=True)
class PairHypothesis:
    """A hypothesis of the second camera's pose and clock, relative to the first's."""

    first_from_second: Array
    time_offset_s: float
    """To be added to the second camera's times."""
    support: float
    """The soft count of inlier observations."""


@dataclass(frozen=True)
class _CandidatePairs:
    """P pairs of simultaneous observations, one from each camera, that may be of the same person."""

    times_s: Array
    track_indices: Array
    """(P, 2)."""
    first_observation_indices: Array
    first_joints: Array
    """(P, 12, 3), in the first camera's optical frame."""
    second_joints: Array
    """(P, 12, 3), in the second camera's optical frame."""
    similarities: Array
    """(P,): of the pose descriptors, from 0 to 1."""


def generate_hypotheses(first: CameraTracks, second: CameraTracks) -> list[PairHypothesis]:
    """Return the best hypothesis at zero offset and at each likely time offset, by decreasing support."""
    times_s = choose_sample_times([first], [0.0], _MAX_SAMPLE_TIMES, _MAX_OBSERVATIONS)
    step_count = round(MAX_TIME_OFFSET_S / _TIME_OFFSET_STEP_S)
    offsets_s = _TIME_OFFSET_STEP_S * np.arange(-step_count, step_count + 1)
    pairs_by_offset = (_find_candidate_pairs(first, second, times_s, offset_s) for offset_s in offsets_s)
    similarities = np.array([_sum_best_scores(pairs, pairs.similarities) for pairs in pairs_by_offset])
    peaks = find_peaks(similarities, distance=5)[0]
    likely_offsets_s = offsets_s[peaks[np.argsort(-similarities[peaks])[:_MAX_TIME_OFFSET_PEAKS]]]
    hypotheses = [
        _run_ransac(_find_candidate_pairs(first, second, times_s, offset_s), float(offset_s))
        for offset_s in {0.0, *likely_offsets_s}
    ]
    return sorted(filter(None, hypotheses), key=lambda hypothesis: -hypothesis.support)


def _find_candidate_pairs(
    first: CameraTracks, second: CameraTracks, times_s: Array, time_offset_s: float
) -> _CandidatePairs:
    """Pair each observation of the first camera with the most similar simultaneous observations of the second."""
    first_time_indices, first_tracks = first.find_visible_tracks(times_s)
    second_time_indices, second_tracks = second.find_visible_tracks(times_s - time_offset_s)
    first_joints = first.interpolate_tracks(first_tracks, times_s[first_time_indices]).joints
    second_joints = second.interpolate_tracks(second_tracks, times_s[second_time_indices] - time_offset_s).joints
    squared_distances = cdist(_compute_descriptors(first_joints), _compute_descriptors(second_joints), "sqeuclidean")
    squared_distances[first_time_indices[:, None] != second_time_indices] = np.inf
    nearest = np.argsort(squared_distances, axis=1)[:, :_MAX_CANDIDATES_PER_OBSERVATION]
    rows, ranks = np.nonzero(np.isfinite(np.take_along_axis(squared_distances, nearest, axis=1)))
    columns = nearest[rows, ranks]
    return _CandidatePairs(
        times_s=times_s[first_time_indices[rows]],
        track_indices=np.column_stack([first_tracks[rows], second_tracks[columns]]),
        first_observation_indices=rows,
        first_joints=first_joints[rows],
        second_joints=second_joints[columns],
        similarities=np.exp(-squared_distances[rows, columns] / _DESCRIPTOR_SCALE_M**2),
    )


def _compute_descriptors(joints: Array) -> Array:
    """Return view-invariant descriptors (N, 66): inter-joint distances, scaled so that their L2 distance is an RMS."""
    first, second = np.triu_indices(joints.shape[1], 1)
    return compute_norm(joints[:, first] - joints[:, second]) / np.sqrt(len(first))


def _sum_best_scores(pairs: _CandidatePairs, scores: Array) -> float:
    """Sum `scores` (P,), counting only the best pair of each of the first camera's observations."""
    best_scores = np.zeros(pairs.first_observation_indices.max(initial=0) + 1)
    np.maximum.at(best_scores, pairs.first_observation_indices, scores)
    return float(best_scores.sum())


def _run_ransac(pairs: _CandidatePairs, time_offset_s: float) -> PairHypothesis | None:
    """Return the transform with the most support; None without pairs. Seeds are drawn in proportion to similarity."""
    if not len(pairs.times_s):
        return None
    seed_weights = pairs.similarities + 1e-9
    seeds = np.random.default_rng(0).choice(len(seed_weights), _RANSAC_ITERATIONS, p=seed_weights / seed_weights.sum())
    hypotheses = []
    for seed in seeds:
        has_seed_tracks = (pairs.track_indices == pairs.track_indices[seed]).all(1)
        weights = has_seed_tracks * (np.abs(pairs.times_s - pairs.times_s[seed]) < _SEED_WINDOW_S)
        for _ in range(3):
            first_from_second = _fit_rigid_transform(pairs, weights + 1e-12)
            weights = _compute_inlier_scores(pairs, first_from_second) ** 2
        hypotheses.append(PairHypothesis(first_from_second, time_offset_s, _sum_best_scores(pairs, np.sqrt(weights))))
    return max(hypotheses, key=lambda hypothesis: hypothesis.support)


def _compute_inlier_scores(pairs: _CandidatePairs, first_from_second: Array) -> Array:
    """Return how well `first_from_second` aligns each pair (P,), from 0 to 1."""
    residuals = transform_points(first_from_second, pairs.second_joints) - pairs.first_joints
    position_errors = residuals.mean(1)
    ranges = np.hypot(compute_norm(pairs.first_joints.mean(1)), compute_norm(pairs.second_joints.mean(1)))
    position_tolerances = _RELATIVE_POSITION_TOLERANCE * ranges
    pose_errors = compute_norm(residuals - position_errors[:, None]).mean(1)
    return 1 / (1 + (compute_norm(position_errors) / position_tolerances) ** 4 + (pose_errors / _POSE_TOLERANCE_M) ** 4)


def _fit_rigid_transform(pairs: _CandidatePairs, weights: Array) -> Array:
    """Fit `first_from_second` by weighted Kabsch. Centroids count less than poses, as monocular range is imprecise."""
    weights = weights / weights.sum()
    first_centroids = pairs.first_joints.mean(1)
    second_centroids = pairs.second_joints.mean(1)
    first_mean = weights @ first_centroids
    second_mean = weights @ second_centroids
    first_poses = pairs.first_joints - first_centroids[:, None]
    second_poses = pairs.second_joints - second_centroids[:, None]
    pose_covariance = np.einsum("p,pji,pjk->ik", weights, first_poses, second_poses, optimize=True)
    centroid_covariance = 2 * (first_centroids - first_mean).T * weights @ (second_centroids - second_mean)
    left, _, right = np.linalg.svd(pose_covariance + centroid_covariance)
    rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
    return make_transform(rotation, first_mean - rotation @ second_mean)
