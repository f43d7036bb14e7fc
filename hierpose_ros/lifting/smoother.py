"""Offline smoothing of each whole track (eq. 21), in time linear in its length.

The root trajectory is a Rauch-Tung-Striebel pass over the root filters. The poses minimize the solver's cost in every
frame plus a penalty on each joint's velocity and acceleration, which gives banded normal equations. Long recordings
are smoothed in overlapping windows, so the memory does not grow with their length.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solveh_banded

from hierpose_ros.body.cost_terms import PoseProblem, allocate_equations, linearize_cost
from hierpose_ros.body.skeleton import JOINT_COUNT, JOINT_PROCESS_NOISE
from hierpose_ros.body.solver import select_problem
from hierpose_ros.filtering.smoothing import build_smoothness_diagonals, split_tracks
from hierpose_ros.lifting.joint_filter import JointFilter
from hierpose_ros.lifting.monocular_pose import PoseFit
from hierpose_ros.lifting.placement import RootEstimate
from hierpose_ros.lifting.root_motion import MotionStep
from hierpose_ros.lifting.stage import LiftingResult, LiftingStage
from hierpose_ros.lifting.tracks import LiftingTracks, build_people, compute_headings
from hierpose_ros.records import People3D
from hierpose_ros.utils.arrays import Array, Table, rotate_vectors
from hierpose_ros.utils.jit import compile_kernel

_POSE_SIZE = 3 * JOINT_COUNT
_ITERATION_COUNT = 3
_WINDOW_S = 40.0
_WINDOW_MARGIN_S = 5.0  # Each output frame has this much context on both sides, more than any filter's time constant.
_MIN_FRAME_COUNT = 3  # The acceleration stencil's width.
_ERROR_CORRELATION_TIME_S = 0.15  # The frames within this time share their errors, and together count as one.
_VELOCITY_SIGMA = 0.5  # Times JOINT_PROCESS_NOISE: the paper's term on position change, which bounds drift in a gap.


@dataclass(frozen=True)
class _TrackSample:
    """One track in one frame. `state` and `fit` have one row."""

    result: LiftingResult
    state: LiftingTracks
    fit: PoseFit | None
    """None in a frame without keypoints."""
    is_observed: bool
    """Whether the causal output published the track as observed."""


@dataclass(frozen=True)
class _SmoothedStates(Table):
    ids: Array
    roots: RootEstimate
    joint_filter: JointFilter


def smooth_tracks(results: Iterable[LiftingResult], stage: LiftingStage) -> Iterator[People3D]:
    """Smooth the causal `results` of `stage`, which share one world frame, and yield an output for each.

    Each track appears from its first observation to its last.
    """
    window: list[LiftingResult] = []
    ages_s = np.zeros(0)
    emitted_count = 0
    for result in results:
        window.append(result)
        ages_s = np.append(ages_s + result.step.interval_s, 0)
        if ages_s[0] > _WINDOW_S:
            final_count = max(int((ages_s > _WINDOW_MARGIN_S).sum()), emitted_count)
            yield from _smooth_window(window, stage)[emitted_count:final_count]
            discarded_count = int((ages_s > 2 * _WINDOW_MARGIN_S).sum())
            del window[:discarded_count]
            ages_s = ages_s[discarded_count:]
            emitted_count = final_count - discarded_count
    yield from _smooth_window(window, stage)[emitted_count:]


def _smooth_window(results: Sequence[LiftingResult], stage: LiftingStage) -> list[People3D]:
    states_by_frame: list[list[_SmoothedStates]] = [[] for _ in results]
    for segment in split_tracks(map(_collect_samples, results), lambda sample: sample.is_observed):
        states = _smooth_segment(segment.items, stage)
        for row, frame_index in enumerate(segment.frame_indices):
            states_by_frame[frame_index].append(states[row : row + 1])
    impose_lengths = stage.settings.lifting.bone_lengths
    return [
        stage.stature_monitor.inflate_covariances(_build_output(result, states, impose_lengths=impose_lengths))
        for result, states in zip(results, states_by_frame, strict=True)
    ]


def _collect_samples(result: LiftingResult) -> dict[int, _TrackSample]:
    """Return the frame's samples, keyed by id."""
    fits = {track_id: result.fits[row : row + 1] for row, track_id in enumerate(result.observed_ids.tolist())}
    published_ids = {person.id for person in result.people.people if person.observed}
    return {
        track_id: _TrackSample(result, result.tracks[row : row + 1], fits.get(track_id), track_id in published_ids)
        for row, track_id in enumerate(result.tracks.ids.tolist())
    }


def _build_output(result: LiftingResult, rows: list[_SmoothedStates], *, impose_lengths: bool) -> People3D:
    if not rows:
        return replace(result.people, people=())
    states = rows[0].concatenate(*rows[1:])
    view = result.people.views[0]
    up = result.step.up[0]
    people = build_people(states.ids, states.roots, states.joint_filter, view, up, impose_lengths=impose_lengths)
    return replace(result.people, people=people)


def _smooth_segment(samples: list[_TrackSample], stage: LiftingStage) -> _SmoothedStates:
    """Smooth one track over T consecutive frames, and return a row for each frame."""
    track = samples[0].state.concatenate(*(sample.state for sample in samples[1:]))
    if len(samples) < _MIN_FRAME_COUNT or not stage.settings.lifting.temporal:
        return _SmoothedStates(track.ids, track.root_filters.merge_hypotheses(), track.joint_filter)
    steps = samples[0].result.step.concatenate(*(sample.result.step for sample in samples[1:]))
    intervals_s = steps.interval_s[1:]
    roots = _smooth_roots(track, steps)
    fit_indices = np.flatnonzero([sample.fit is not None for sample in samples])

    solver_inputs = [sample.fit.solver_inputs for sample in samples if sample.fit is not None]
    bone_lengths = np.tile(track.joint_filter.build.bone_lengths[-1], (len(samples), 1))
    problems = stage.pose_estimator.build_problems(
        solver_inputs[0].concatenate(*solver_inputs[1:]), bone_lengths[fit_indices]
    )
    joint_filter = replace(
        track.joint_filter,
        offsets=_smooth_poses(track.joint_filter.offsets, problems, fit_indices, intervals_s),
        build=replace(
            track.joint_filter.build, bone_lengths=bone_lengths, stature=np.full(len(samples), np.median(roots.stature))
        ),
    )
    return _SmoothedStates(track.ids, roots, joint_filter)


def _smooth_roots(track: LiftingTracks, steps: MotionStep) -> RootEstimate:
    """Smooth each body class's states over the T rows of `track`, and weight the classes by all their evidence."""
    means, covariances = track.root_filters.merge_modes()
    headings = compute_headings(track.joint_filter.offsets[:-1], steps.up[1:])
    predicted_means, predicted_covariances, gains = track.root_filters[:-1].compute_smoother_terms(steps[1:], headings)
    for index, gain in reversed(list(enumerate(gains))):
        means[index] += rotate_vectors(gain, means[index + 1] - predicted_means[index])
        covariances[index] += gain @ (covariances[index + 1] - predicted_covariances[index]) @ gain.swapaxes(-1, -2)
    class_log_probabilities = np.broadcast_to(track.root_filters[-1:].compute_class_log_weights(), means.shape[:2])
    return RootEstimate.from_classes(means, covariances, class_log_probabilities).add_camera_velocity_error(steps)


def _smooth_poses(offsets: Array, problems: PoseProblem, frame_indices: Array, intervals_s: Array) -> Array:
    """Refine `offsets` (T, 17, 3) by Gauss-Newton. `problems` has one row for each of `frame_indices`."""
    frame_count = len(offsets)
    frame_durations_s = np.convolve(np.r_[intervals_s[0], intervals_s, intervals_s[-1]], [0.5, 0.5], "valid")
    frame_weights = np.minimum(frame_durations_s / _ERROR_CORRELATION_TIME_S, 1)
    smoothness_weights = np.repeat(JOINT_PROCESS_NOISE**-2.0, 3)
    diagonals = build_smoothness_diagonals(intervals_s, _VELOCITY_SIGMA)
    poses = offsets.reshape(frame_count, _POSE_SIZE).copy()
    hessian_band = np.empty((2 * _POSE_SIZE + 1, poses.size), order="F")  # In Fortran order, LAPACK makes no copy.
    for _ in range(_ITERATION_COUNT):
        hessian_band[:] = 0
        gradient = np.zeros_like(poses)
        _add_frame_terms(poses.reshape(offsets.shape), problems, frame_indices, frame_weights, hessian_band, gradient)
        for lag, diagonal in enumerate(diagonals):
            coupling = diagonal[:, None] * smoothness_weights
            hessian_band[lag * _POSE_SIZE, : coupling.size] += coupling.ravel()
            gradient[lag:] += coupling * poses[: frame_count - lag]
            if lag:
                gradient[:-lag] += coupling * poses[lag:]
        poses -= solveh_banded(hessian_band, gradient.ravel(), overwrite_ab=True, lower=True).reshape(poses.shape)
    return poses.reshape(offsets.shape)


@compile_kernel
def _add_frame_terms(
    poses: Array, problems: PoseProblem, frame_indices: Array, weights: Array, hessian_band: Array, gradient: Array
) -> None:
    """Add each frame's weighted normal equations to `gradient` and `hessian_band` (LAPACK's lower band storage)."""
    equations = allocate_equations(np.arange(JOINT_COUNT))
    for index, frame in enumerate(frame_indices):
        linearize_cost(poses[frame], select_problem(problems, index), equations)
        for column in range(_POSE_SIZE):
            gradient[frame, column] += weights[frame] * equations.gradient[column]
            for row in range(column, _POSE_SIZE):
                hessian_band[row - column, frame * _POSE_SIZE + column] += (
                    weights[frame] * equations.hessian[row, column]
                )
