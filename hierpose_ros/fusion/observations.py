"""Collects the people observed in a set of views into one table, in the world frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hierpose_ros.body.skeleton import JOINT_COUNT, KEYPOINT_SIGMA, LEFT_SHOULDER, compute_mid_shoulder
from hierpose_ros.records import People3D, Person2D, Person3D
from hierpose_ros.utils.arrays import Array, compute_norm, dot, rotate_vectors
from hierpose_ros.utils.jit import compile_kernel
from hierpose_ros.utils.stamps import to_seconds

MAX_VIEW_AGE_S = 0.5
"""A view whose stamp is further than this from the fusion stamp is discarded."""
MIN_VALID_JOINTS = 9
"""An observation with fewer valid limb joints is partial: it fits almost any person."""
MAX_FRAGMENT_JOINTS = 3
"""An observation with no more limb joints than one limb has is a fragment: its geometry cannot identify a person."""

_RELATIVE_RANGE_SIGMA = 0.12  # Monocular range error that a camera's own covariance does not include.
_MIN_KEYPOINT_SIGMA_PX = 1.0  # Independent of the person's size in the image.
_POINTING_SIGMA_RAD = 0.002  # Residual error of a good calibration.


class Observations(NamedTuple):
    """M observations of people in V views, sorted by view. World frame, meters.

    Only `rays` are measurements. The 3D fields are each camera's monocular estimates.
    """

    view_indices: Array
    """(M,)."""
    ages_s: Array
    """(M,): from the view's stamp to the fusion stamp."""
    origins: Array
    """(M, 3): camera centers."""
    rays: Array
    """(M, 17, 3): unit rays through the keypoints."""
    ray_weights: Array
    """(M, 17): inverse variances perpendicular to the rays at the person's range. Zero for a missing keypoint."""
    joints: Array
    """(M, 17, 3)."""
    joint_covariances: Array
    """(M, 17, 3, 3)."""
    position_covariances: Array
    """(M, 3, 3)."""
    velocities: Array
    """(M, 3)."""
    statures: Array
    """(M,)."""
    neck_ranges: Array
    """(M,): from the camera center to the mid-shoulder."""
    relative_range_sigmas: Array
    """(M,)."""


class ObservationSource(NamedTuple):
    """The records behind one row of `Observations`."""

    camera_name: str
    person_2d: Person2D
    person_3d: Person3D


def collect_observations(
    views: Sequence[People3D], stamp: int, range_scales: Array
) -> tuple[Observations, list[ObservationSource]]:
    """Return the observed people of `views`, and the source of each row.

    Each view's monocular estimates are scaled about its camera center by its entry of `range_scales` (V,).
    """
    sources, view_indices, rays = _unproject_observed_people(views)

    def stack_field(field_name: str, *shape: int) -> Array:
        return np.array([getattr(source.person_3d, field_name) for source in sources], float).reshape(-1, *shape)

    origins = np.array([view.views[0].world_from_camera[:3, 3] for view in views]).reshape(-1, 3)[view_indices]
    scales = range_scales[view_indices]
    joints = origins[:, None] + scales[:, None, None] * (stack_field("joints", JOINT_COUNT, 3) - origins[:, None])
    statures = scales * stack_field("height")
    position_covariances = stack_field("position_covariance", 3, 3)

    neck_offsets = compute_mid_shoulder(joints) - origins
    ranges = compute_norm(neck_offsets)
    relative_range_variances = 2 * dot(neck_offsets, rotate_vectors(position_covariances, neck_offsets)) / ranges**4

    pixel_sigmas_rad = [_MIN_KEYPOINT_SIGMA_PX / view.views[0].people.camera.fx for view in views]
    camera_sigmas_m = ranges * np.hypot(pixel_sigmas_rad, _POINTING_SIGMA_RAD)[view_indices]
    ray_variances = (statures[:, None] * KEYPOINT_SIGMA) ** 2 + camera_sigmas_m[:, None] ** 2
    scores = np.array([source.person_2d.scores for source in sources]).reshape(-1, JOINT_COUNT)

    observations = Observations(
        view_indices=view_indices,
        ages_s=np.array([to_seconds(stamp - view.stamp) for view in views])[view_indices],
        origins=origins,
        rays=rays,
        ray_weights=1.5 * scores**2 / ray_variances,
        joints=joints,
        joint_covariances=stack_field("joint_covariances", JOINT_COUNT, 3, 3),
        position_covariances=position_covariances,
        velocities=stack_field("velocity", 3),
        statures=statures,
        neck_ranges=_reorder_by_depth_rank(ranges, view_indices, [source.person_2d.depth_rank for source in sources]),
        relative_range_sigmas=np.sqrt(_RELATIVE_RANGE_SIGMA**2 + relative_range_variances),
    )
    return observations, sources


@compile_kernel
def count_valid_joints(observations: Observations, index: int) -> int:
    """Return the number of limb joints that have a keypoint in observation `index`."""
    joint_count = 0
    for joint in range(LEFT_SHOULDER, JOINT_COUNT):
        joint_count += observations.ray_weights[index, joint] > 0
    return joint_count


def _unproject_observed_people(views: Sequence[People3D]) -> tuple[list[ObservationSource], Array, Array]:
    """Return the source, view index (M,) and world rays (M, 17, 3) of each lifted person with measured keypoints.

    Two frames of one camera cannot triangulate, so a 2D track that is measured in both is taken from the later one.
    """
    people_by_view = [_select_measured_people(view) for view in views]
    latest_view_indices = {
        (views[view_index].camera_name, source.person_2d.id): view_index
        for view_index in sorted(range(len(views)), key=lambda index: views[index].stamp)
        for source in people_by_view[view_index]
    }
    sources: list[ObservationSource] = []
    view_indices: list[int] = []
    rays = [np.zeros((0, JOINT_COUNT, 3))]
    for view_index, people_3d in enumerate(views):
        view = people_3d.views[0]
        view_sources = [
            source
            for source in people_by_view[view_index]
            if latest_view_indices[source.camera_name, source.person_2d.id] == view_index
        ]
        if view_sources:
            keypoints = np.array([source.person_2d.keypoints for source in view_sources])
            rays.append(view.people.camera.unproject(keypoints) @ view.world_from_camera[:3, :3].T)
            sources += view_sources
            view_indices += [view_index] * len(view_sources)
    return sources, np.array(view_indices, np.int64), np.concatenate(rays)


def _select_measured_people(view: People3D) -> list[ObservationSource]:
    lifted_by_id = {person.id: person for person in view.people}
    return [
        ObservationSource(view.camera_name, person, lifted_by_id[person.id])
        for person in view.views[0].people.people
        if person.observed and person.id in lifted_by_id and person.scores.any()
    ]


def _reorder_by_depth_rank(ranges: Array, view_indices: Array, depth_ranks: list[int]) -> Array:
    """Permute each view's `ranges` into the order that a depth network gave (Fig. 4). Rank 0 means unranked."""
    if not any(depth_ranks):
        return ranges
    ranked = np.flatnonzero(depth_ranks)
    by_rank = ranked[np.lexsort((np.array(depth_ranks)[ranked], view_indices[ranked]))]
    by_range = ranked[np.lexsort((ranges[ranked], view_indices[ranked]))]
    reordered = ranges.copy()
    reordered[by_rank] = ranges[by_range]
    return reordered
