"""Detects cameras that contradict the calibration: moved, swapped or mistimed, or with inverse or misscaled poses.

Each pair of cameras has a conflict score, the moving average of one value for each person: 0 if the rays of both
cameras intersect in them, and 1 if they do not although it must be one person, by position or by limb motion. A person
missing from one view is no evidence, because they may be occluded. A high score excludes a camera. Until a pair's score
is low, the people whom no second camera confirms are published with the cameras' disagreement as their uncertainty.
"""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress

import numpy as np

from hierpose_ros.body.skeleton import MEAN_STATURE_M
from hierpose_ros.fusion import view_comparison
from hierpose_ros.fusion.view_comparison import ViewSample
from hierpose_ros.records import People3D, Person3D
from hierpose_ros.utils.arrays import Array, compute_norm
from hierpose_ros.utils.stamps import to_seconds

logger = logging.getLogger(__name__)

_SAMPLE_PERIOD_S = 0.19
_MOTION_SAMPLE_COUNT = 6  # About one gait cycle.
_MIN_MOTION_CORRELATION = 0.4  # On real footage, one person's median is 0.5, and 1 % of other pairs exceed this.
_MIN_SCORE_GAIN = 0.14  # Per sample: a time constant of 1.3 s.
_MIN_WARNING_SAMPLE_COUNT = 3
_MIN_FAULT_SAMPLE_COUNT = 5

# The values of two unmatched people whom the calibration puts in each other's view.
_UNDECIDED_VALUE = 0.6
_UNCORRELATED_VALUE = 0.2  # Both move, but not alike. Not zero, because noise hides a third of true correlations.
# Thresholds of the score.
_VERIFIED_SCORE = 0.15
_RECOVERY_SCORE = 0.25
_SUSPECT_SCORE = 0.35
_FAULT_SCORE = 0.7

_MIN_JUMP_M = 0.3
_MIN_VELOCITY_SAMPLE_COUNT = 3  # A younger track's velocity has not converged, so its prediction misses.
_JUMP_DECAY = 0.97  # Per sample.
_MIN_MISSCALED_FRACTION = 0.3
# Two wrong cameras can be closer to each other than to the truth, so the sigma is at least this times the range.
_MIN_RELATIVE_SIGMA = 0.5


@dataclass
class _PairState:
    score: float = 0.0
    sample_count: int = 0
    is_verified: bool = False
    """Whether the score has ever been under _VERIFIED_SCORE. Undecided people then leave it unchanged."""
    is_suspect: bool = False
    is_faulty: bool = False
    has_warned: bool = False
    sigma_m: float = 0.0
    """The moving average of the position error that the unmatched people indicate."""
    misscaled_fraction: float = 0.0
    """The moving average of the fraction of people whose rays intersect in a body of impossible size."""
    misscaled_stature_m: float = 0.0

    def update_score(self, value: float) -> None:
        self.sample_count += 1
        self.score += (value - self.score) * self.gain
        self.is_verified |= self.score < _VERIFIED_SCORE
        self.is_suspect = self.score > (_RECOVERY_SCORE if self.is_suspect else _SUSPECT_SCORE)
        has_fault_score = self.score > _FAULT_SCORE and self.sample_count >= _MIN_FAULT_SAMPLE_COUNT
        self.is_faulty = self.is_suspect and (self.is_faulty or has_fault_score)

    @property
    def gain(self) -> float:
        return max(1 / self.sample_count, _MIN_SCORE_GAIN)


class _CameraState:
    """One camera's latest sample, its people's recent limb motion, and how much its whole scene has jumped."""

    def __init__(self) -> None:
        self.sample: ViewSample | None = None
        self.jump_count = 0.0
        self.conflicting_ids: set[int] = set()
        self._body_poses: dict[int, deque[Array]] = {}

    def add_sample(self, people: People3D, stamp: int, interval_s: float) -> None:
        previous = self.sample
        was_complete = dict(zip(previous.ids, previous.is_complete.tolist(), strict=True)) if previous else {}
        sample = self.sample = ViewSample.from_people(people, stamp, was_complete)
        self.conflicting_ids = set()
        self.jump_count *= _JUMP_DECAY
        has_velocity = any(len(poses) >= _MIN_VELOCITY_SAMPLE_COUNT for poses in self._body_poses.values())
        if previous and has_velocity and sample.ids:
            predicted_positions = previous.positions + previous.velocities * interval_s
            self.jump_count += compute_norm(sample.positions[:, None] - predicted_positions).min() > _MIN_JUMP_M
        self._body_poses = {
            person_id: deque([*self._body_poses.get(person_id, ()), body_pose], _MOTION_SAMPLE_COUNT)
            for person_id, body_pose in zip(sample.ids, sample.compute_body_poses(), strict=True)
        }

    def compute_motions(self) -> Array:
        """Return the normalized motion of each person in `sample`. It is zero for a short track."""
        histories = (
            poses if len(poses) == _MOTION_SAMPLE_COUNT else [poses[0]] * _MOTION_SAMPLE_COUNT
            for poses in self._body_poses.values()
        )
        return np.array([view_comparison.normalize_motion(history) for history in histories])


class CameraConsistencyMonitor:
    """Compares the cameras' own estimates five times a second, and logs each inconsistent pair once."""

    def __init__(self, camera_names: Sequence[str]) -> None:
        self.faults: dict[str, str] = {}
        """A diagnostic message for each camera that must not be fused, by camera name."""
        self.suspicions: dict[str, str] = {}
        """The same for each camera that is fused, but whose people have inflated covariances."""
        self._cameras = {name: _CameraState() for name in camera_names}
        self._pairs = {pair: _PairState() for pair in combinations(camera_names, 2)}
        self._new_views: dict[str, People3D] = {}
        self._sample_stamp: int | None = None
        self._camera_sigmas_m: dict[str, float] = {}
        self._person_sigmas_m: dict[int, float] = {}

    def update_faults(self, views: Sequence[People3D]) -> None:
        """Add one step's `views`, whose stamps are on the rig's clock."""
        self._new_views |= {view.camera_name: view for view in views}
        if len(self._new_views) < 2:
            return
        stamp = max(view.stamp for view in self._new_views.values())
        interval_s = _SAMPLE_PERIOD_S if self._sample_stamp is None else to_seconds(stamp - self._sample_stamp)
        if interval_s < _SAMPLE_PERIOD_S:
            return
        names = {name for name, view in self._new_views.items() if to_seconds(stamp - view.stamp) < _SAMPLE_PERIOD_S}
        for name in names:
            self._cameras[name].add_sample(self._new_views[name], stamp, interval_s)
        for (first, second), pair in self._pairs.items():
            if first in names and second in names:
                _update_pair(pair, self._cameras[first], self._cameras[second])
        self._new_views = {}
        self._sample_stamp = stamp
        self._identify_faulty_cameras()
        self._identify_suspect_cameras()

    def is_in_conflict(self, camera_name: str, person_id: int) -> bool:
        """Return whether, in the latest sample, another camera saw this person although the rays did not intersect."""
        return person_id in self._cameras[camera_name].conflicting_ids

    def inflate_covariances(self, people: tuple[Person3D, ...]) -> tuple[Person3D, ...]:
        """Add the cameras' disagreement to the position covariance of the people whom only suspect cameras see."""
        if not (self._camera_sigmas_m or self._person_sigmas_m):
            return people
        self._person_sigmas_m = {person.id: sigma for person in people if (sigma := self._get_sigma_m(person))}
        return tuple(
            replace(person, position_covariance=person.position_covariance + self._get_sigma_m(person) ** 2 * np.eye(3))
            for person in people
        )

    def _get_sigma_m(self, person: Person3D) -> float:
        if not person.observed:  # The boxes are predictions.
            return self._person_sigmas_m.get(person.id, 0.0)
        return min((self._camera_sigmas_m.get(name, 0.0) for name in person.boxes), default=0.0)

    def _identify_faulty_cameras(self) -> None:
        """Exclude the camera that is inconsistent with the most others, until the remaining ones are consistent.

        Ties go to a camera that was already faulty, then to the one with more jumps, then to the later one.
        """
        previous_faults = self.faults
        self.faults = {}
        faulty_pairs = [names for names, pair in self._pairs.items() if pair.is_faulty]

        def rank_camera(name: str) -> tuple[int, bool, int]:
            pair_count = sum(name in names for names in faulty_pairs)
            return pair_count, name in previous_faults, round(self._cameras[name].jump_count)

        while faulty_pairs:
            name = max(reversed(self._cameras), key=rank_camera)
            own_pairs = [names for names in faulty_pairs if name in names]
            other_names = ", ".join(other for names in own_pairs for other in names if other != name)
            self.faults[name] = (
                f"{name} is not fused: it disagrees with {other_names} on people's positions. "
                f"{_describe_cause(self._pairs[own_pairs[0]])}"
            )
            if name not in previous_faults:
                logger.warning("%s", self.faults[name])
            faulty_pairs = [names for names in faulty_pairs if name not in names]

    def _identify_suspect_cameras(self) -> None:
        """Find the cameras that disagree with another. One that agrees with a third is not, unless it is excluded."""
        support_counts = dict.fromkeys(self._cameras, 0)
        for names, pair in self._pairs.items():
            for name in names:
                support_counts[name] += pair.is_verified and not pair.is_suspect
        self._camera_sigmas_m = {}
        self.suspicions = {}
        for names, pair in self._pairs.items():
            if not pair.is_suspect:
                continue
            suspect_names = [
                name for name in names if not support_counts[name] or (pair.is_faulty and name in self.faults)
            ]
            for name in suspect_names:
                self._camera_sigmas_m[name] = max(pair.sigma_m, self._camera_sigmas_m.get(name, 0.0))
            if suspect_names and pair.sample_count >= _MIN_WARNING_SAMPLE_COUNT:
                message = (
                    f"{names[0]} and {names[1]} do not agree on the people that both should see, so positions from "
                    f"{' or '.join(suspect_names)} alone have a sigma of {pair.sigma_m:.1f} m. {_describe_cause(pair)}"
                )
                self.suspicions |= dict.fromkeys(suspect_names, message)
                if not pair.has_warned:
                    logger.warning("%s", message)
                    pair.has_warned = True


def _update_pair(pair: _PairState, first_camera: _CameraState, second_camera: _CameraState) -> None:
    first = first_camera.sample
    second = second_camera.sample
    if not (first and second and first.ids and second.ids):
        return
    rays = view_comparison.compare_rays(first, second)
    is_unmatched = np.outer(
        first.is_complete & ~rays.is_consistent.any(1), second.is_complete & ~rays.is_consistent.any(0)
    )
    if rays.is_consistent.any():
        # A wrong unit would misscale everybody, so beside a person of normal size this is a doll or a statue.
        is_unmatched &= ~np.logical_or.outer(rays.is_misscaled.any(1), rays.is_misscaled.any(0))
    is_conflict = is_unmatched & rays.is_coincident
    values = [0.0] * _count_people(rays.is_consistent)
    if is_unmatched.any():
        has_similar_clothing = view_comparison.compare_clothing(first, second)
        is_conflict &= has_similar_clothing
        if view_comparison.expects_common_people(first, second):
            first_motions = first_camera.compute_motions()
            second_motions = second_camera.compute_motions()
            is_moving = is_unmatched & np.outer(first_motions.any(1), second_motions.any(1))
            is_conflict |= (
                is_moving & has_similar_clothing & (first_motions @ second_motions.T > _MIN_MOTION_CORRELATION)
            )
            decided_count = _count_people(is_conflict | is_moving)
            undecided_value = pair.score if pair.is_verified else _UNDECIDED_VALUE
            values += [_UNCORRELATED_VALUE] * (decided_count - _count_people(is_conflict))
            values += [undecided_value] * (_count_people(is_unmatched) - decided_count)
    values += [1.0] * _count_people(is_conflict)
    first_camera.conflicting_ids.update(compress(first.ids, is_conflict.any(1)))
    second_camera.conflicting_ids.update(compress(second.ids, is_conflict.any(0)))
    if not values:
        return
    pair.update_score(float(np.mean(values)))
    is_misscaled = is_unmatched & rays.is_misscaled
    pair.misscaled_fraction += (_count_people(is_misscaled) / len(values) - pair.misscaled_fraction) * pair.gain
    if is_misscaled.any():
        pair.misscaled_stature_m = float(np.median(rays.statures[is_misscaled]))
    if is_unmatched.any():
        errors_m = np.maximum(rays.distances_m, _MIN_RELATIVE_SIGMA * rays.ranges_m)
        sigma_m = float(np.median(errors_m[is_conflict if is_conflict.any() else is_unmatched]))
        pair.sigma_m += (sigma_m - pair.sigma_m) * (pair.gain if pair.sigma_m else 1)


def _count_people(is_pair: Array) -> int:
    """Return an upper bound on the size of a one-to-one matching within the mask `is_pair` (N, M)."""
    return int(min(is_pair.any(0).sum(), is_pair.any(1).sum()))


def _describe_cause(pair: _PairState) -> str:
    if pair.misscaled_fraction > _MIN_MISSCALED_FRACTION:
        return (
            f"People triangulate to a height of {pair.misscaled_stature_m:.3g} m, so the calibration's translations "
            f"are about {pair.misscaled_stature_m / MEAN_STATURE_M:.2g} times their length in metres. Pass their unit "
            "with --calibration-unit (input.calibration_unit)."
        )
    return (
        "Check for a moved camera, swapped inputs, a clock offset, and poses that are world-from-camera instead of "
        "camera-from-world, or run `hierpose calibrate`."
    )
