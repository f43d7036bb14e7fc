"""Each person's build: bone lengths measured on their keypoints, averaged over the start of their track."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hierpose_ros.body.bones import BONES, REST_LENGTHS, BoneLengthModel, update_bone_length
from hierpose_ros.geometry.linalg3 import compute_direction, dot, load_vector, reject_component, subtract_vectors
from hierpose_ros.utils.arrays import Array, Table
from hierpose_ros.utils.jit import compile_kernel

CONVERGENCE_TIME_S = 1.5
"""Bone lengths and stature are frozen after this duration of observation."""
_MAX_STATURE_ERROR = 0.07  # Relative. Beyond it they are estimated again, as for a child first classified as an adult.
_RESTART_DURATION_S = 0.5  # The duration of observation that the previous lengths then count as.
_POSE_LENGTH_WEIGHT = 0.3  # Two keypoints of score 1 on a bone that is perpendicular to the ray have weight 1.
_BONE_LENGTH_MODEL = BoneLengthModel(prior_weight_s=0.05, max_weight_s=CONVERGENCE_TIME_S, max_deviation=0.5)


@dataclass(frozen=True)
class LengthMeasurements(Table):
    """One frame's evidence on N people's bone lengths."""

    lengths: Array
    """(N, 14), in statures."""
    weights: Array
    """(N, 14): relative inverse variances."""


@dataclass(frozen=True)
class Build(Table):
    """The estimated bone lengths and stature of N people."""

    bone_lengths: Array
    """(N, 14), in statures."""
    weights_s: Array
    """(N, 14): the sum of the measurements' weights, each times its duration."""
    stature: Array
    """(N,): the published stature, in meters."""
    observed_duration_s: Array
    """(N,)."""

    @classmethod
    def create_uninitialized(cls, person_count: int) -> Self:
        """Create builds with an average adult's proportions."""
        bone_lengths = np.tile(REST_LENGTHS, (person_count, 1))
        return cls(bone_lengths, np.zeros_like(bone_lengths), np.ones(person_count), np.zeros(person_count))

    def update_estimate(self, measurements: LengthMeasurements, stature: Array, interval_s: Array) -> Self:
        """Return the builds updated with `measurements` that cover `interval_s` (N,), unless they are frozen.

        `stature` (N,) is the root filter's, in meters.
        """
        is_stature_wrong = np.abs(stature / self.stature - 1) > _MAX_STATURE_ERROR
        duration_s = self.observed_duration_s
        duration_s = np.where(is_stature_wrong, np.minimum(duration_s, _RESTART_DURATION_S), duration_s)
        is_converging = duration_s < CONVERGENCE_TIME_S
        bone_lengths = self.bone_lengths.copy()
        weights_s = self.weights_s.copy()
        new_weights_s = measurements.weights * (is_converging * interval_s)[:, None]
        _add_measurements(bone_lengths, weights_s, measurements.lengths, new_weights_s, _BONE_LENGTH_MODEL)
        return type(self)(
            bone_lengths, weights_s, np.where(is_converging, stature, self.stature), duration_s + interval_s
        )


def measure_bone_lengths(joints: Array, rays: Array, scores: Array) -> LengthMeasurements:
    """Measure the bones of the solved `joints` (N, 17, 3), given from the camera, on their keypoints' `rays`.

    The pose gives each bone's direction, and the keypoints its extent across the line of sight. The measurement is
    linear in the keypoints, so their noise does not lengthen it. A bone along the ray keeps the pose's length.
    """
    return LengthMeasurements(*_fit_lengths(joints, np.ascontiguousarray(rays), scores, _POSE_LENGTH_WEIGHT))


@compile_kernel
def _fit_lengths(joints: Array, rays: Array, scores: Array, pose_weight: float) -> tuple[Array, Array]:
    """Return the weighted least-squares lengths (N, 14) and their weights."""
    lengths = np.empty((len(joints), len(BONES)))
    weights = np.empty_like(lengths)
    for person in range(len(joints)):
        for bone, (parent, child) in enumerate(BONES):
            start = load_vector(joints[person], parent)
            end = load_vector(joints[person], child)
            parent_ray = load_vector(rays[person], parent)
            child_ray = load_vector(rays[person], child)
            direction, length = compute_direction(start, end)
            residual = subtract_vectors(reject_component(start, parent_ray), reject_component(end, child_ray))
            parent_precision = scores[person, parent] ** 2
            child_precision = scores[person, child] ** 2
            precision = 2 * parent_precision * child_precision / max(parent_precision + child_precision, 1e-12)
            weights[person, bone] = pose_weight + precision * (1 - dot(direction, child_ray) ** 2)
            lengths[person, bone] = length + precision * dot(residual, direction) / weights[person, bone]
    return lengths, weights


@compile_kernel
def _add_measurements(
    lengths: Array, weights_s: Array, new_lengths: Array, new_weights_s: Array, model: BoneLengthModel
) -> None:
    """Update the running means `lengths` (N, 14) and their `weights_s` in place."""
    for person in range(len(lengths)):
        for bone, length in enumerate(new_lengths[person]):
            update_bone_length(
                lengths[person], weights_s[person], bone, length, 1.0, new_weights_s[person, bone], model
            )
