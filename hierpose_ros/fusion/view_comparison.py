"""Compares the people of two cameras, to test the rig's calibration independently of fusion's association."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.body.skeleton import JOINT_COUNT, LIMB_JOINTS, MAX_STATURE_M, MIN_STATURE_M
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.records import MIN_VISIBLE_SCORE, People3D, View
from hierpose_ros.utils.arrays import Array, compute_norm, normalize_vectors
from hierpose_ros.utils.stamps import to_seconds

MIN_COMPLETE_JOINTS = 9
"""A person with fewer visible limb joints is partial. Their monocular estimate is no evidence of a fault."""

_MAX_EPIPOLAR_ERROR = 0.035  # The median over the limb joints, in statures.
_MAX_RANGE_ERROR = 0.15  # Of a monocular range in statures, relative.
_MAX_SAME_POSITION_DISTANCE_M = 0.8
_MAX_SPINE_ANGLE_RAD = np.radians(35)
_MIN_LIMB_MOTION = 0.02  # RMS over the limb joints and time, in statures. Less is within the noise.
_MIN_CLOTHING_SIMILARITY = 0.7


@dataclass(frozen=True)
class ViewSample:
    """The N observed people of one camera, as its lifting stage estimated them. World frame."""

    view: View
    ids: list[int]
    is_complete: Array
    joints: Array
    """(N, 17, 3)."""
    velocities: Array
    statures: Array
    clothing: Sequence[Array]

    @classmethod
    def from_people(cls, people: People3D, stamp: int, was_complete: Mapping[int, bool]) -> Self:
        """Extrapolate `people` to `stamp`. `was_complete`, by id, applies where this frame has no keypoints."""
        view = people.views[0]
        people_2d = {person.id: person for person in view.people.people}
        observed = [person for person in people.people if person.observed and person.id in people_2d]
        joint_counts = [(people_2d[person.id].scores[LIMB_JOINTS] >= MIN_VISIBLE_SCORE).sum() for person in observed]
        is_complete = [
            count >= MIN_COMPLETE_JOINTS if count else was_complete.get(person.id, False)
            for person, count in zip(observed, joint_counts, strict=True)
        ]
        velocities = np.array([person.velocity for person in observed]).reshape(-1, 3)
        joints = np.array([person.joints for person in observed]).reshape(-1, JOINT_COUNT, 3)
        return cls(
            view=view,
            ids=[person.id for person in observed],
            is_complete=np.array(is_complete, bool),
            joints=joints + velocities[:, None] * to_seconds(stamp - people.stamp),
            velocities=velocities,
            statures=np.array([person.height for person in observed]),
            clothing=[people_2d[person.id].clothing for person in observed],
        )

    @property
    def origin(self) -> Array:
        return self.view.world_from_camera[:3, 3]

    @property
    def positions(self) -> Array:
        return skeleton.compute_mid_hip(self.joints)

    @property
    def spines(self) -> Array:
        return normalize_vectors(skeleton.compute_mid_shoulder(self.joints) - self.positions)

    def compute_body_poses(self) -> Array:
        """Return the limb joints (N, 12, 3) in statures and in each torso's axes, which no calibration affects."""
        forward = normalize_vectors(np.cross(skeleton.compute_left_axis(self.joints), self.spines))
        world_from_body = np.stack([forward, np.cross(self.spines, forward), self.spines], axis=-1)
        offsets = (self.joints[:, LIMB_JOINTS] - self.positions[:, None]) / self.statures[:, None, None]
        return offsets @ world_from_body

    def is_in_image(self, positions: Array) -> Array:
        """Return whether each of `positions` (M, 3) projects into this camera's image."""
        camera = self.view.people.camera
        pixels = camera.project(transform_points(invert_transform(self.view.world_from_camera), positions))
        return np.asarray(((pixels > 0) & (pixels < (camera.width, camera.height))).all(-1))


@dataclass(frozen=True)
class RayComparison:
    """Each field is (N, M), for the people of two cameras."""

    is_consistent: Array
    """The rays intersect in a body of possible size."""
    is_misscaled: Array
    """The rays intersect, but in a body of impossible size."""
    statures: Array
    """The stature at which both monocular ranges fit the baseline."""
    distances_m: Array
    """Between the two monocular positions."""
    ranges_m: Array
    """The mean of the two monocular ranges."""

    @property
    def is_coincident(self) -> Array:
        """Whether the two are too close to be different people, or a wrong unit of length explains their distance."""
        return self.is_misscaled | (self.distances_m < _MAX_SAME_POSITION_DISTANCE_M)


def compare_rays(first: ViewSample, second: ViewSample) -> RayComparison:
    """Test every pair of people against the epipolar constraint and the baseline's length."""
    baseline = second.origin - first.origin
    direction = normalize_vectors(baseline)
    first_rays, second_rays = (normalize_vectors(side.joints[:, LIMB_JOINTS] - side.origin) for side in (first, second))
    first_normals = np.cross(direction, first_rays)
    normal_norms = np.hypot(compute_norm(first_normals)[:, None], compute_norm(np.cross(direction, second_rays)))
    angular_errors = np.abs(np.einsum("ijk,mjk->imj", first_normals, second_rays)) / (normal_norms + 1e-9)

    # One camera measures a position in units of the person's stature, whatever the ground or the assumed stature.
    first_offsets, second_offsets = (
        (side.positions - side.origin) / side.statures[:, None] for side in (first, second)
    )
    first_ranges = compute_norm(first_offsets)[:, None]
    second_ranges = compute_norm(second_offsets)
    is_coplanar = np.median(angular_errors, axis=-1) * (first_ranges + second_ranges) / 2 < _MAX_EPIPOLAR_ERROR
    measured_baselines = first_offsets[:, None] - second_offsets
    statures = (baseline @ baseline) / np.maximum(measured_baselines @ baseline, 1e-9)
    tolerances = _MAX_RANGE_ERROR * np.hypot(first_ranges, second_ranges)

    def fits_baseline(candidate_statures: Array) -> Array:
        return compute_norm(measured_baselines - baseline / (candidate_statures[..., None] + 1e-9)) < tolerances

    is_consistent = is_coplanar & fits_baseline(statures.clip(MIN_STATURE_M, MAX_STATURE_M))
    is_misscaled = is_coplanar & fits_baseline(statures) & ~is_consistent
    distances_m = compute_norm(first.positions[:, None] - second.positions)
    ranges_m = (first_ranges * first.statures[:, None] + second_ranges * second.statures) / 2
    return RayComparison(is_consistent, is_misscaled, statures, distances_m, ranges_m)


def compare_clothing(first: ViewSample, second: ViewSample) -> Array:
    """Return whether each pair's (N, M) clothing descriptors are similar, or cannot be compared."""
    return np.array(
        [
            [not 0 < len(one) == len(other) or one @ other > _MIN_CLOTHING_SIMILARITY for other in second.clothing]
            for one in first.clothing
        ]
    )


def expects_common_people(first: ViewSample, second: ViewSample) -> bool:
    """Return whether the calibration puts a person of one camera in the other's image, or tilts their verticals."""
    if (first.spines @ second.spines.T).max() < np.cos(_MAX_SPINE_ANGLE_RAD):
        return True
    return bool(first.is_in_image(second.positions).any() or second.is_in_image(first.positions).any())


def normalize_motion(body_poses: Sequence[Array]) -> Array:
    """Return a person's consecutive `body_poses` about their mean as a unit vector, or zeros if they barely move."""
    motion = np.array(body_poses) - np.mean(body_poses, axis=0)
    is_moving = np.sqrt(np.mean(compute_norm(motion) ** 2)) > _MIN_LIMB_MOTION
    return normalize_vectors(motion.ravel()) * is_moving
