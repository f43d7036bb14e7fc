"""The lifting stage's state for each person, and its conversion to `Person3D` records."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.body.projection import project_boxes
from hierpose_ros.geometry.boxes import compute_areas
from hierpose_ros.lifting.joint_filter import JointFilter
from hierpose_ros.lifting.placement import RootEstimate, RootFilterBank
from hierpose_ros.lifting.prior import make_initial_hidden_state
from hierpose_ros.lifting.root_motion import MotionStep
from hierpose_ros.records import Person2D, Person3D, View
from hierpose_ros.utils.arrays import Array, Table, normalize_vectors

_INTERPOLATED_CONFIDENCE = 0.3  # For a person whom the smoother fills into a frame that has no 2D track of them.
_MIN_VISIBLE_SCORE = 0.5


@dataclass(frozen=True)
class LiftingTracks(Table):
    """The states of N tracks."""

    ids: Array
    """(N,): the ids of the 2D tracks."""
    time_since_update_s: Array
    """(N,): infinite before the first update."""
    hidden_state: Array
    """The recurrent state of the learned prior."""
    root_filters: RootFilterBank
    joint_filter: JointFilter

    @classmethod
    def create_uninitialized(cls, ids: Array) -> Self:
        """Create tracks that their first update will initialize."""
        return cls(
            ids=ids,
            time_since_update_s=np.full(len(ids), np.inf),
            hidden_state=make_initial_hidden_state(len(ids)),
            root_filters=RootFilterBank.create_uninitialized(len(ids)),
            joint_filter=JointFilter.create_uninitialized(len(ids)),
        )

    def apply_rotation(self, rotation: Array) -> Self:
        """Return the tracks in the world axes that `rotation` (3, 3) maps the current ones to."""
        return replace(
            self,
            root_filters=self.root_filters.apply_rotation(rotation),
            joint_filter=self.joint_filter.apply_rotation(rotation),
        )

    def predict_state(self, step: MotionStep) -> Self:
        """Return the tracks with their root and joint filters predicted over the one row of `step`."""
        interval_s = float(step.interval_s[0])
        headings = compute_headings(self.joint_filter.offsets, step.up)
        return replace(
            self,
            time_since_update_s=self.time_since_update_s + interval_s,
            root_filters=self.root_filters.predict_state(step, headings),
            joint_filter=self.joint_filter.predict_state(interval_s),
        )


def compute_headings(offsets: Array, up: Array) -> Array:
    """Return the horizontal unit vectors (N, 3) in which the torsos of the poses `offsets` (N, 17, 3) face."""
    return normalize_vectors(np.cross(skeleton.compute_left_axis(offsets), up))


def build_people(
    ids: Array, roots: RootEstimate, joint_filter: JointFilter, view: View, up: Array, *, impose_lengths: bool
) -> tuple[Person3D, ...]:
    """Build the output records of N tracks. With `impose_lengths`, bones have exactly their estimated lengths."""
    people_2d = {person.id: person for person in view.people.people}
    offsets, joint_covariances = joint_filter.compute_metric_pose(impose_lengths=impose_lengths)
    positions = view.world_from_camera[:3, 3] + roots.offset
    joints = positions[:, None] + offsets - skeleton.compute_mid_hip(offsets)[:, None]
    headings = skeleton.compute_heading(offsets, up)
    projected_boxes = project_boxes(joints, view)

    people = []
    for row, track_id in enumerate(ids.tolist()):
        person_2d = people_2d.get(track_id)
        box = projected_boxes[row] if person_2d is None else _extend_box_to_feet(person_2d, projected_boxes[row])
        people.append(
            Person3D(
                id=track_id,
                confidence=_INTERPOLATED_CONFIDENCE if person_2d is None else person_2d.confidence,
                observed=person_2d is not None and person_2d.observed,
                position=positions[row],
                position_covariance=roots.position_covariance[row],
                velocity=roots.velocity[row],
                velocity_covariance=roots.velocity_covariance[row],
                heading=float(headings[row]),
                height=float(joint_filter.build.stature[row]),
                joints=joints[row],
                joint_covariances=joint_covariances[row],
                boxes={view.people.camera.name: box} if compute_areas(box) > 0 else {},
            )
        )
    return tuple(people)


def _extend_box_to_feet(person: Person2D, projected_box: Array) -> Array:
    """Return the detected box, extended to the bottom of `projected_box` if the ankles are occluded."""
    are_ankles_occluded = person.observed and person.scores[skeleton.ANKLES].max() < _MIN_VISIBLE_SCORE
    return np.r_[person.box[:3], np.fmax(person.box[3], projected_box[3])] if are_ankles_occluded else person.box
