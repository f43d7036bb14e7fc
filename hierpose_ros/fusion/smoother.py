"""Offline smoothing of each fused track as a whole. It removes jitter and interpolates across occlusions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import solveh_banded

from hierpose_ros.body.skeleton import compute_heading, compute_mid_hip
from hierpose_ros.filtering.smoothing import build_smoothness_diagonals, split_tracks
from hierpose_ros.fusion.output import predict_boxes
from hierpose_ros.fusion.track_states import JOINT_PROCESS_NOISE_M_S
from hierpose_ros.records import People3D, Person3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.stamps import to_seconds

_WHITE_NOISE_FRACTION = 0.25  # Of a published sigma. The rest is correlated in time, so smoothing cannot remove it.
_UNOBSERVED_SIGMA_M = 1.0
_ROOT_PROCESS_NOISE_M_S = 1.2


def smooth_tracks(results: Sequence[People3D]) -> list[People3D]:
    """Return `results` with every track smoothed, and ended at its last observation."""
    people_by_frame: list[list[Person3D]] = [[] for _ in results]
    people_by_id = ({person.id: person for person in result.people} for result in results)
    for segment in split_tracks(people_by_id, lambda person: person.observed):
        times_s = np.array([to_seconds(results[index].stamp - results[0].stamp) for index in segment.frame_indices])
        for index, person in zip(segment.frame_indices, _smooth_track(segment.items, times_s), strict=True):
            people_by_frame[index].append(_update_derived_fields(person, results[index]))
    return [replace(result, people=tuple(people)) for result, people in zip(results, people_by_frame, strict=True)]


def _smooth_track(track: Sequence[Person3D], times_s: Array) -> Sequence[Person3D]:
    """Smooth the mid-hip, and each joint's offset from it, over the consecutive frames at `times_s`."""
    if len(track) < 3 or np.diff(times_s).min() <= 0:
        return track
    positions = np.array([person.position for person in track])
    offsets = np.array([person.joints for person in track]) - positions[:, None]
    sigmas = _WHITE_NOISE_FRACTION * np.array([person.joint_sigma for person in track])
    sigmas[[not person.observed for person in track]] += _UNOBSERVED_SIGMA_M

    for joint, process_noise in enumerate(JOINT_PROCESS_NOISE_M_S):
        offsets[:, joint] = _smooth_series(offsets[:, joint], sigmas[:, joint], times_s, process_noise)
    positions = _smooth_series(positions, sigmas.min(1), times_s, _ROOT_PROCESS_NOISE_M_S)
    joints = offsets + (positions - compute_mid_hip(offsets))[:, None]
    velocities = np.gradient(positions, times_s, axis=0)
    return [
        replace(person, position=positions[index], velocity=velocities[index], joints=joints[index])
        for index, person in enumerate(_interpolate_covariances(track, times_s))
    ]


def _update_derived_fields(person: Person3D, result: People3D) -> Person3D:
    """Recompute the heading, and the boxes of an unobserved person, from the smoothed joints."""
    boxes = person.boxes if person.observed else predict_boxes(person.joints, result.views)
    return replace(person, heading=float(compute_heading(person.joints, result.up)), boxes=boxes)


def _interpolate_covariances(track: Sequence[Person3D], times_s: Array) -> list[Person3D]:
    """Replace the root covariances within each gap by those of a bridge between the observations at its ends.

    The bridge is that of white-noise acceleration, given the position and velocity at both ends. Observed frames keep
    their covariance, which is dominated by errors that are correlated in time.
    """
    people = list(track)
    for start, stop in pairwise(index for index, person in enumerate(track) if person.observed):
        first = track[start]
        last = track[stop]
        duration_s = times_s[stop] - times_s[start]
        for index in range(start + 1, stop):
            fraction = (times_s[index] - times_s[start]) / duration_s
            bridge = fraction * (1 - fraction)
            noise = _ROOT_PROCESS_NOISE_M_S**2 * duration_s * bridge * np.eye(3)
            end_position = (1 - fraction) * first.position_covariance + fraction * last.position_covariance
            end_velocity = (1 - fraction) * first.velocity_covariance + fraction * last.velocity_covariance
            people[index] = replace(
                track[index],
                position_covariance=end_position + (duration_s * bridge) ** 2 * (end_velocity + noise / 3),
                velocity_covariance=end_velocity + (1 - 3 * bridge) * noise,
            )
    return people


def _smooth_series(values: Array, sigmas: Array, times_s: Array, process_noise: float) -> Array:
    """Return the MAP estimate of `values` (F, 3), measured with `sigmas` (F,), under white-noise acceleration."""
    bands = np.zeros((3, len(times_s)))
    for band, diagonal in zip(bands, build_smoothness_diagonals(np.diff(times_s)), strict=True):
        band[: len(diagonal)] = diagonal / process_noise**2
    bands[0] += sigmas**-2
    return solveh_banded(bands, values / sigmas[:, None] ** 2, lower=True)
