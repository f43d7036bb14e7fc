"""Calibrates a rig's metric poses and time offsets from each camera's monocular results, and validates the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT, LIMB_JOINTS, MEAN_STATURE_M
from hierpose_ros.calibration.bundle_adjustment import (
    PARAMETERS_PER_CAMERA,
    BundleAdjustmentResult,
    RigExtrinsics,
    Triangulation,
    adjust_rig,
)
from hierpose_ros.calibration.camera_tracks import CameraTracks
from hierpose_ros.calibration.initialization import MAX_TIME_OFFSET_S, generate_hypotheses
from hierpose_ros.errors import HierposeError
from hierpose_ros.fusion.floor import FloorPlaneFit
from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform, make_footprint_from_camera, transform_points
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array, compute_norm

_MIN_OBSERVATION_COUNT = 30
_MAX_REFINED_HYPOTHESES = 3
_MIN_RELATIVE_SUPPORT = 0.7  # Of a hypothesis that is refined, relative to the best one's.
_MIN_MATCHED_FRACTION = 0.55
_MAX_MEDIAN_RAY_ERROR_M = 0.025
_MAX_ROTATION_SIGMA_RAD = np.radians(1.5)
_MAX_TIME_OFFSET_SIGMA_S = 0.05
_MIN_POSITION_RMS_M = 0.35  # Of the people's positions about their mean.
_MIN_BASELINE_M = 0.3
_RECORDING_HINT = "Record at least 20 s of a person walking all over the floor area that the cameras share."


@dataclass(frozen=True)
class CalibratedCamera:
    """One camera's extrinsics, and the quality of their fit."""

    camera: Camera
    world_from_camera: Array
    time_offset_s: float
    """To be added to the camera's stamps."""
    observation_count: int
    reprojection_error_px: float
    """The median."""
    rotation_sigma: float
    """In radians, relative to the first camera."""


@dataclass(frozen=True)
class CalibrationResult:
    """A calibrated rig. The world's floor is z = 0, and its origin is under the first camera."""

    cameras: list[CalibratedCamera]
    scale_source: str
    """A description of the source of metric scale."""


def calibrate_rig(
    results: Sequence[Sequence[People3D]], *, camera_height: float | None, stature: float | None
) -> CalibrationResult:
    """Calibrate a rig from `results`: one sequence of monocular results per camera, each in any world frame.

    The source of metric scale is `camera_height` (the first camera's), else the people's `stature`, else the mean
    stature. Raises HierposeError if the recording does not determine the rig.
    """
    cameras = [CameraTracks(camera_results, results[0][0].stamp) for camera_results in results]
    for tracks in cameras:
        if len(tracks.times_s) < _MIN_OBSERVATION_COUNT:
            raise HierposeError(
                f"Camera '{tracks.camera.name}' has {len(tracks.times_s)} observations of a whole person; calibration "
                f"needs at least {_MIN_OBSERVATION_COUNT}. {_RECORDING_HINT}"
            )
    rig = _register_cameras(cameras)
    rotation_sigmas, time_offset_sigmas_s = _compute_parameter_sigmas(rig)
    _validate_geometry(cameras, rig)
    _validate_uncertainty(cameras, rotation_sigmas, time_offset_sigmas_s)

    triangulation = rig.triangulation
    is_observed = rig.matches.is_observed
    range_ratios = triangulation.ranges_m / triangulation.monocular_ranges_m
    statures = MEAN_STATURE_M * (range_ratios * is_observed).sum(1) / is_observed.sum(1)
    world_from_rig = _fit_floor_frame(triangulation, statures)
    if camera_height is not None:
        scale = camera_height / world_from_rig[2, 3]
        scale_source = f"the height of {cameras[0].camera.name}, {camera_height:.2f} m"
    else:
        winsorized_statures = np.clip(statures, *np.quantile(statures, (0.1, 0.9)))
        scale = (stature or MEAN_STATURE_M) / np.mean(winsorized_statures)
        scale_source = f"{'the given' if stature else 'a typical'} stature, {stature or MEAN_STATURE_M:.2f} m"
    poses = world_from_rig @ rig.extrinsics.poses
    poses[:, :3, 3] *= scale

    angular_errors = compute_norm(triangulation.ray_errors) / triangulation.ranges_m[..., None]
    is_redundant = _find_redundant_keypoints(triangulation)
    calibrated_cameras = [
        CalibratedCamera(
            camera=tracks.camera,
            world_from_camera=poses[index],
            time_offset_s=float(rig.extrinsics.time_offsets_s[index]),
            observation_count=int(is_observed[:, index].sum()),
            reprojection_error_px=tracks.camera.fx * float(np.median(angular_errors[:, index][is_redundant[:, index]])),
            rotation_sigma=float(rotation_sigmas[index]),
        )
        for index, tracks in enumerate(cameras)
    ]
    return CalibrationResult(calibrated_cameras, scale_source)


def _register_cameras(cameras: Sequence[CameraTracks]) -> BundleAdjustmentResult:
    """Register each camera to any already registered camera, then bundle-adjust all of them jointly."""
    indices = range(len(cameras))
    poses = {0: np.eye(4)}
    offsets_s = {0: 0.0}
    untried_pairs = list(permutations(indices, 2))
    rig = None
    while len(poses) < len(cameras):
        pair = next(
            ((parent, child) for parent, child in untried_pairs if parent in poses and child not in poses), None
        )
        if pair is None:
            names = ", ".join(f"'{cameras[index].camera.name}'" for index in indices if index not in poses)
            raise HierposeError(
                f"The people in {names} cannot be matched with those in '{cameras[0].camera.name}'. Check that the "
                f"inputs show the same scene, start within {MAX_TIME_OFFSET_S:.0f} s of each other, and have the "
                f"correct intrinsics and frame rate. {_RECORDING_HINT}"
            )
        untried_pairs.remove(pair)
        parent, child = pair
        if (rig := _calibrate_pair(cameras[parent], cameras[child])) is not None:
            poses[child] = poses[parent] @ rig.extrinsics.poses[1]
            offsets_s[child] = offsets_s[parent] + rig.extrinsics.time_offsets_s[1]
    if len(cameras) > 2:
        initial_estimate = RigExtrinsics(
            np.array([poses[index] for index in indices]), np.array([offsets_s[index] for index in indices])
        )
        rig = adjust_rig(cameras, initial_estimate)
    if rig is None:
        raise HierposeError(
            f"The pairwise calibrations of the {len(cameras)} cameras are inconsistent: the joint bundle adjustment "
            f"has too few matches. {_RECORDING_HINT}"
        )
    return rig


def _calibrate_pair(first: CameraTracks, second: CameraTracks) -> BundleAdjustmentResult | None:
    """Refine the leading hypotheses of a camera pair. Return the best result, or None if it fits poorly."""
    hypotheses = generate_hypotheses(first, second)[:_MAX_REFINED_HYPOTHESES]
    initial_estimates = [
        RigExtrinsics(np.array([np.eye(4), hypothesis.first_from_second]), np.array([0, hypothesis.time_offset_s]))
        for hypothesis in hypotheses
        if hypothesis.support >= _MIN_RELATIVE_SUPPORT * hypotheses[0].support
    ]
    rigs = filter(None, (adjust_rig([first, second], estimate) for estimate in initial_estimates))
    best = max(rigs, key=lambda rig: len(rig.matches.times_s) / (_compute_median_ray_error(rig) + 0.005), default=None)
    if best is None or len(best.matches.times_s) < _MIN_OBSERVATION_COUNT:
        return None
    if _compute_median_ray_error(best) > _MAX_MEDIAN_RAY_ERROR_M:
        return None
    return best if _compute_matched_fraction((first, second), best) >= _MIN_MATCHED_FRACTION else None


def _compute_matched_fraction(cameras: tuple[CameraTracks, CameraTracks], rig: BundleAdjustmentResult) -> float:
    """Return the matches as a fraction of the people whom the monocular estimates put in both fields of view."""
    expected_counts = []
    for source, target in ((0, 1), (1, 0)):
        times_s = rig.matches.sample_times_s - rig.extrinsics.time_offsets_s[source]
        time_indices, track_indices = cameras[source].find_visible_tracks(times_s)
        positions = cameras[source].interpolate_tracks(track_indices, times_s[time_indices]).joints.mean(1)
        target_from_source = invert_transform(rig.extrinsics.poses[target]) @ rig.extrinsics.poses[source]
        camera = cameras[target].camera
        pixels = camera.project(transform_points(target_from_source, positions))
        is_in_view = box_ops.contains_points(np.array([[0, 0, camera.width, camera.height]]), pixels)
        expected_counts.append(np.bincount(time_indices[is_in_view], minlength=len(times_s)))
    return len(rig.matches.times_s) / max(np.minimum(*expected_counts).sum(), 1)


def _find_redundant_keypoints(triangulation: Triangulation) -> Array:
    """Return a mask (N, C, 12) of the keypoints of joints that another camera also observed. Only they have errors."""
    return (triangulation.weights > 0) & triangulation.is_multiview[:, None]


def _compute_median_ray_error(rig: BundleAdjustmentResult) -> float:
    """Return the median distance between a joint and its rays, in metres."""
    return float(np.median(compute_norm(rig.triangulation.ray_errors)[_find_redundant_keypoints(rig.triangulation)]))


def _compute_parameter_sigmas(rig: BundleAdjustmentResult) -> tuple[Array, Array]:
    """Return the sigmas (C,) of the rotations in radians and of the time offsets in seconds; zero for camera 0."""
    variances = np.pad(rig.covariance.diagonal().reshape(-1, PARAMETERS_PER_CAMERA), ((1, 0), (0, 0)))
    return np.sqrt(variances[:, :3].sum(1)), np.sqrt(variances[:, 6])


def _validate_geometry(cameras: Sequence[CameraTracks], rig: BundleAdjustmentResult) -> None:
    """Raise HierposeError for a degenerate configuration: stationary people, or coincident cameras."""
    position_rms_m = float(np.sqrt(rig.triangulation.joints.mean(1).var(0).sum()))
    if position_rms_m < _MIN_POSITION_RMS_M:
        raise HierposeError(
            f"The people's positions vary by {position_rms_m:.2f} m RMS; calibration needs at least "
            f"{_MIN_POSITION_RMS_M:.2f} m. {_RECORDING_HINT}"
        )
    for tracks, pose in zip(cameras[1:], rig.extrinsics.poses[1:], strict=True):
        if (baseline_m := float(compute_norm(pose[:3, 3]))) < _MIN_BASELINE_M:
            raise HierposeError(
                f"The baseline between '{cameras[0].camera.name}' and '{tracks.camera.name}' is {baseline_m:.2f} m; "
                f"calibration needs at least {_MIN_BASELINE_M:.2f} m. Move the cameras apart."
            )


def _validate_uncertainty(cameras: Sequence[CameraTracks], rotation_sigmas: Array, time_offset_sigmas_s: Array) -> None:
    """Raise HierposeError if a camera's rotation or time offset is poorly determined."""
    for tracks, rotation_sigma, offset_sigma_s in zip(cameras, rotation_sigmas, time_offset_sigmas_s, strict=True):
        if rotation_sigma > _MAX_ROTATION_SIGMA_RAD or offset_sigma_s > _MAX_TIME_OFFSET_SIGMA_S:
            raise HierposeError(
                f"The standard deviation of camera '{tracks.camera.name}' is {np.degrees(rotation_sigma):.1f} degrees "
                f"in rotation and {1000 * offset_sigma_s:.0f} ms in time offset; the limits are "
                f"{np.degrees(_MAX_ROTATION_SIGMA_RAD):.1f} degrees and {1000 * _MAX_TIME_OFFSET_SIGMA_S:.0f} ms. "
                f"{_RECORDING_HINT}"
            )


def _fit_floor_frame(triangulation: Triangulation, statures: Array) -> Array:
    """Return `world_from_rig` for the world whose plane z = 0 passes through the soles of the standing people."""
    joints = np.zeros((len(statures), JOINT_COUNT, 3))
    joints[:, LIMB_JOINTS] = triangulation.joints
    has_ankles = triangulation.is_multiview[:, -2:].all(1)
    ankles_to_shoulders = triangulation.joints[:, :2].mean((0, 1)) - triangulation.joints[:, -2:].mean((0, 1))
    up = ankles_to_shoulders / compute_norm(ankles_to_shoulders)
    for _ in range(2):
        plane = FloorPlaneFit().add_people(joints[has_ankles], statures[has_ankles], up, 0.0)
        if plane is None:
            raise HierposeError(
                "The floor cannot be estimated: no two cameras observed both ankles of a standing person. "
                f"{_RECORDING_HINT}"
            )
        up = plane.normal
        height = plane.offset
    return make_footprint_from_camera(up, height)
