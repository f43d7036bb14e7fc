"""Bundle adjustment of the cameras' poses and time offsets, with people's limb joints as the landmarks.

The joints are eliminated by variable projection: they are triangulated again at every evaluation of the residuals.
The rig frame is the first camera's optical frame, and its clock is the first camera's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import least_squares, linear_sum_assignment
from scipy.spatial.transform import Rotation

from hierpose_ros.body.bones import BONE_SIGMA_FACTORS, BONES
from hierpose_ros.body.skeleton import KEYPOINT_SIGMA, LIMB_JOINTS, MEAN_STATURE_M
from hierpose_ros.calibration.camera_tracks import CameraTracks, LimbObservations, choose_sample_times
from hierpose_ros.geometry.transforms import transform_points
from hierpose_ros.utils.arrays import Array, compute_norm, dot

PARAMETERS_PER_CAMERA = 7  # A rotation vector, a translation and a time offset.
_UNMATCHED = -1
_MAX_SAMPLE_TIMES = 300
_MAX_OBSERVATIONS = 2400  # Summed over the cameras.
_MIN_MATCHES_PER_CAMERA = 10
_ASSOCIATION_GATES_M = (0.5, 0.25, 0.12, 0.08)  # The maximum distance between rays, in each round.
_MAX_RELATIVE_POSITION_ERROR = 0.25  # Between two monocular estimates of one person, over the sum of their ranges.
_LOG_RANGE_SIGMA = 0.25  # A weak prior: the monocular ranges only fix the scale and prevent divergence.
_LOG_BONE_LENGTH_SIGMA = 0.06
_ERROR_CORRELATION_TIME_S = 1.0  # Of a keypoint network's errors.
_LIMB_BONES = BONES - LIMB_JOINTS.start


@dataclass(frozen=True)
class RigExtrinsics:
    """The poses and clocks of C cameras."""

    poses: Array
    """(C, 4, 4): rig_from_camera."""
    time_offsets_s: Array
    """(C,): to be added to each camera's times."""

    def apply_increment(self, increment: Array) -> Self:
        """Return the extrinsics after `increment`, which has PARAMETERS_PER_CAMERA for each camera but the first."""
        increments = np.vstack([np.zeros(PARAMETERS_PER_CAMERA), increment.reshape(-1, PARAMETERS_PER_CAMERA)])
        rotation_vectors, translations, delays_s = np.hsplit(increments, [3, 6])
        poses = self.poses.copy()
        poses[:, :3, :3] = Rotation.from_rotvec(rotation_vectors).as_matrix() @ poses[:, :3, :3]
        poses[:, :3, 3] += translations
        return type(self)(poses, self.time_offsets_s + delays_s[:, 0])


@dataclass(frozen=True)
class Matches:
    """N cross-view matches. Each is one person at one time, observed by at least two cameras."""

    sample_times_s: Array
    """All times at which association was attempted."""
    times_s: Array
    """(N,)."""
    track_indices: Array
    """(N, C): each camera's track, or _UNMATCHED."""

    @property
    def is_observed(self) -> Array:
        """(N, C): whether the camera takes part in the match."""
        return self.track_indices != _UNMATCHED


@dataclass(frozen=True)
class Triangulation:
    """The limb joints of N matches, in the rig frame."""

    joints: Array
    """(N, 12, 3)."""
    is_multiview: Array
    """(N, 12): whether at least two cameras observed the joint."""
    ray_errors: Array
    """(N, C, 12, 3): the perpendicular vector from each ray to its joint."""
    weights: Array
    """(N, C, 12): the inverse variances of `ray_errors`."""
    ranges_m: Array
    """(N, C): from each camera to the triangulated person."""
    monocular_ranges_m: Array
    """(N, C): the camera's own estimate for a person of mean stature; 1 where it did not observe the person."""


@dataclass(frozen=True)
class BundleAdjustmentResult:
    """The optimized extrinsics, and the matches that support them."""

    extrinsics: RigExtrinsics
    matches: Matches
    triangulation: Triangulation
    covariance: Array
    """Of the increment that `RigExtrinsics.apply_increment` takes."""


class _SampledCamera(NamedTuple):
    """One camera's observations at the sample times, in the rig frame."""

    time_indices: Array
    track_indices: Array
    observations: LimbObservations
    origin: Array


def adjust_rig(cameras: Sequence[CameraTracks], extrinsics: RigExtrinsics) -> BundleAdjustmentResult | None:
    """Alternate association, with a shrinking gate, and robust least squares. Return None if matches are too few."""
    for gate_m in _ASSOCIATION_GATES_M:
        matches = _associate_tracks(cameras, extrinsics, gate_m)
        if matches.is_observed.sum(0).min() < _MIN_MATCHES_PER_CAMERA:
            return None
        solution = least_squares(
            compute_residuals,
            np.zeros(PARAMETERS_PER_CAMERA * (len(cameras) - 1)),
            args=(cameras, extrinsics, matches),
            loss="cauchy",
            f_scale=max(gate_m / _ASSOCIATION_GATES_M[-1], 1.5),
            x_scale=0.02,
            ftol=1e-4,
            max_nfev=20,
        )
        extrinsics = extrinsics.apply_increment(solution.x)
    # Samples within one correlation time share their errors, so together they count as one.
    times_s = np.unique(matches.times_s)
    inflation = len(times_s) / len(np.unique((times_s / _ERROR_CORRELATION_TIME_S).round()))
    covariance = inflation * np.linalg.inv(solution.jac.T @ solution.jac + 1e-6 * np.eye(len(solution.x)))
    return BundleAdjustmentResult(extrinsics, matches, triangulate_matches(cameras, extrinsics, matches), covariance)


def triangulate_matches(cameras: Sequence[CameraTracks], extrinsics: RigExtrinsics, matches: Matches) -> Triangulation:
    """Triangulate each joint as the point with the least weighted squared distance to its rays."""
    shape = (*matches.track_indices.shape, 12)
    rays = np.zeros((*shape, 3))
    scores = np.zeros(shape)
    monocular_ranges_m = np.ones(shape[:2])
    prior_means = np.zeros((len(matches.times_s), 12, 3))
    for index, tracks in enumerate(cameras):
        is_observed = matches.is_observed[:, index]
        times_s = matches.times_s[is_observed] - extrinsics.time_offsets_s[index]
        observations = tracks.interpolate_tracks(matches.track_indices[is_observed, index], times_s)
        monocular_ranges_m[is_observed, index] = compute_norm(observations.joints.mean(1))
        scores[is_observed, index] = observations.scores
        observations = _transform_observations(observations, extrinsics.poses[index])
        rays[is_observed, index] = observations.rays
        prior_means[is_observed] = observations.joints
    origins = extrinsics.poses[:, None, :3, 3]
    weights = (scores / (MEAN_STATURE_M * KEYPOINT_SIGMA[LIMB_JOINTS])) ** 2
    # A unit-weight prior at one camera's monocular estimate fixes the depth of a joint that has only one ray.
    along_rays = np.einsum("ncji,ncjk->njik", weights[..., None] * rays, rays)
    information_matrices = (weights.sum(1) + 1)[..., None, None] * np.eye(3) - along_rays
    information_vectors = prior_means + (weights[..., None] * (origins - rays * dot(origins, rays)[..., None])).sum(1)
    joints = np.linalg.solve(information_matrices, information_vectors[..., None])[..., 0]
    lines_of_sight = joints[:, None] - origins
    return Triangulation(
        joints=joints,
        is_multiview=(scores > 0).sum(1) > 1,
        ray_errors=lines_of_sight - rays * dot(lines_of_sight, rays)[..., None],
        weights=weights,
        ranges_m=compute_norm(lines_of_sight.mean(2)),
        monocular_ranges_m=monocular_ranges_m,
    )


def compute_residuals(
    increment: Array, cameras: Sequence[CameraTracks], extrinsics: RigExtrinsics, matches: Matches
) -> Array:
    """Return the whitened reprojection, range and bone-length residuals after applying `increment` to `extrinsics`."""
    triangulation = triangulate_matches(cameras, extrinsics.apply_increment(increment), matches)
    is_observed = matches.is_observed
    range_ratios = triangulation.ranges_m / triangulation.monocular_ranges_m
    # Dividing by the range makes the errors angular. Metric errors would favor a smaller rig.
    whitening = np.sqrt(triangulation.weights) / range_ratios[..., None]
    reprojection_residuals = (triangulation.ray_errors * whitening[..., None])[is_observed]
    range_residuals = np.log(range_ratios[is_observed]) / _LOG_RANGE_SIGMA
    bone_residuals = _compute_bone_residuals(triangulation, matches)
    return np.concatenate([reprojection_residuals.ravel(), range_residuals, bone_residuals.ravel()])


def _compute_bone_residuals(triangulation: Triangulation, matches: Matches) -> Array:
    """Return the whitened deviation (N, bones) of each log bone length from that person's mean over the recording."""
    joints = triangulation.joints
    log_lengths = np.log(compute_norm(joints[:, _LIMB_BONES[:, 0]] - joints[:, _LIMB_BONES[:, 1]]) + 1e-3)
    is_measured = triangulation.is_multiview[:, _LIMB_BONES].all(-1)
    # A person is identified by the first camera in the match and that camera's track.
    first_cameras = matches.is_observed.argmax(1)
    first_tracks = matches.track_indices[np.arange(len(first_cameras)), first_cameras]
    person_indices = np.unique(first_cameras * 10**6 + first_tracks, return_inverse=True)[1]
    totals, counts = np.zeros((2, person_indices.max() + 1, len(_LIMB_BONES)))
    np.add.at(totals, person_indices, log_lengths * is_measured)
    np.add.at(counts, person_indices, is_measured)
    means = (totals / np.maximum(counts, 1))[person_indices]
    return (log_lengths - means) * is_measured / (_LOG_BONE_LENGTH_SIGMA * BONE_SIGMA_FACTORS)


def _associate_tracks(cameras: Sequence[CameraTracks], extrinsics: RigExtrinsics, gate_m: float) -> Matches:
    """Match the cameras' observations at each sample time, by the distance between their rays."""
    sample_times_s = choose_sample_times(
        cameras, extrinsics.time_offsets_s, _MAX_SAMPLE_TIMES, _MAX_OBSERVATIONS // len(cameras)
    )
    sampled_cameras = []
    for tracks, pose, offset_s in zip(cameras, extrinsics.poses, extrinsics.time_offsets_s, strict=True):
        time_indices, track_indices = tracks.find_visible_tracks(sample_times_s - offset_s)
        observations = tracks.interpolate_tracks(track_indices, sample_times_s[time_indices] - offset_s)
        observations = _transform_observations(observations, pose)
        sampled_cameras.append(_SampledCamera(time_indices, track_indices, observations, pose[:3, 3]))
    match_times_s = []
    match_tracks = []
    for time_index, time_s in enumerate(sample_times_s):
        groups = _group_observations(sampled_cameras, time_index, gate_m)
        for group in groups[(groups != _UNMATCHED).sum(1) > 1]:
            members = zip(sampled_cameras, group, strict=True)
            match_times_s.append(time_s)
            match_tracks.append([row if row == _UNMATCHED else camera.track_indices[row] for camera, row in members])
    return Matches(sample_times_s, np.array(match_times_s), np.array(match_tracks, int).reshape(-1, len(cameras)))


def _group_observations(cameras: Sequence[_SampledCamera], time_index: int, gate_m: float) -> Array:
    """Return the groups (G, C) at one sample time: a row of each camera's observations, or _UNMATCHED.

    Each camera's observations are assigned to the groups of the preceding cameras. The remainder start new groups.
    """
    groups = np.zeros((0, len(cameras)), int)
    for index, camera in enumerate(cameras):
        rows = np.flatnonzero(camera.time_indices == time_index)
        costs = np.full((len(groups), len(rows)), gate_m)
        for other_index, other in enumerate(cameras[:index]):
            has_member = groups[:, other_index] != _UNMATCHED
            members = other.observations[groups[has_member, other_index]]
            pair_costs = _compute_association_costs(members, other.origin, camera.observations[rows], camera.origin)
            costs[has_member] = np.minimum(costs[has_member], pair_costs)
        assignments = [pair for pair in zip(*linear_sum_assignment(costs), strict=True) if costs[pair] < gate_m]
        for group, column in assignments:
            groups[group, index] = rows[column]
        new_groups = np.full((len(rows) - len(assignments), len(cameras)), _UNMATCHED)
        new_groups[:, index] = np.delete(rows, [column for _, column in assignments])
        groups = np.vstack([groups, new_groups])
    return groups


def _compute_association_costs(
    first: LimbObservations, first_origin: Array, second: LimbObservations, second_origin: Array
) -> Array:
    """Return costs (N, M) in metres: the mean ray-to-ray distance; infinite where the monocular positions disagree."""
    normals = np.cross(first.rays[:, None], second.rays)
    ray_distances = np.abs(normals @ (second_origin - first_origin)) / np.maximum(compute_norm(normals), 1e-9)
    weights = first.scores[:, None] * second.scores + 1e-9
    mean_distances = (np.minimum(ray_distances, 1) * weights).sum(-1) / weights.sum(-1)
    first_positions = first.joints.mean(1)[:, None]
    second_positions = second.joints.mean(1)
    range_sums = compute_norm(first_positions - first_origin) + compute_norm(second_positions - second_origin)
    position_errors = compute_norm(first_positions - second_positions) / range_sums
    return np.where(position_errors < _MAX_RELATIVE_POSITION_ERROR, mean_distances + 0.2 * position_errors, np.inf)


def _transform_observations(observations: LimbObservations, rig_from_camera: Array) -> LimbObservations:
    rays = observations.rays @ rig_from_camera[:3, :3].T
    return replace(observations, rays=rays, joints=transform_points(rig_from_camera, observations.joints))
