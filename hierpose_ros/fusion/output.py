"""Converts the confirmed tracks to published records."""

from collections.abc import Sequence

import cv2
import numpy as np

from hierpose_ros.body import skeleton
from hierpose_ros.body.projection import project_boxes
from hierpose_ros.fusion.observations import MAX_VIEW_AGE_S
from hierpose_ros.fusion.track import Track
from hierpose_ros.fusion.track_scores import MIN_SEPARATION_M
from hierpose_ros.fusion.track_states import TrackStates
from hierpose_ros.geometry.boxes import compute_areas
from hierpose_ros.records import Person3D, View
from hierpose_ros.utils.arrays import Array, compute_norm

# Calibration error and the keypoint network's bias, which no filter removes.
_SYSTEMATIC_COVARIANCE = 0.02**2 * np.eye(3)


def parse_region(region: str) -> Array:
    """Return the vertices (N, 2) of the `fusion.region` setting. N is 0 if it is empty."""
    return np.array(region.replace(",", " ").split(), float).reshape(-1, 2)


def find_publishable_tracks(states: TrackStates, up: Array, region: Array) -> Array:
    """Return the mask (T,) of the tracks that have a possible stature and are inside `region`."""
    is_publishable = (states.statures > skeleton.MIN_STATURE_M) & (states.statures < skeleton.MAX_STATURE_M)
    if len(region):
        # The region is in the world's two horizontal axes, in their order.
        points = np.delete(skeleton.compute_mid_hip(states.joints), np.abs(up).argmax(), axis=1)
        is_publishable &= is_inside_polygon(points, region)
    return is_publishable


def is_inside_polygon(points: Array, polygon: Array) -> Array:
    """Return whether each of `points` (N, 2) is inside `polygon` (M, 2) or on its edge."""
    # OpenCV computes in float32, whose step is 0.5 m at a UTM northing, so each point becomes the origin.
    return np.array(
        [cv2.pointPolygonTest((polygon - point).astype(np.float32), (0, 0), False) >= 0 for point in points], bool
    )


def build_people(
    tracks: Sequence[Track], states: TrackStates, views: Sequence[View], up: Array, region: Array
) -> tuple[Person3D, ...]:
    """Return the tracks that have an id and are publishable, sorted by id.

    A coasting track is omitted while it overlaps an observed one. `views` holds each live camera's latest view.
    """
    is_publishable = find_publishable_tracks(states, up, region)
    joints = states.joints
    positions = skeleton.compute_mid_hip(joints)
    headings = skeleton.compute_heading(joints, up).tolist()
    position_covariances = states.center_covariances + _SYSTEMATIC_COVARIANCE
    joint_covariances = states.joint_covariances + _SYSTEMATIC_COVARIANCE
    velocities = states.velocities
    velocity_covariances = states.velocity_covariances
    has_box = np.array([bool(track.boxes) for track in tracks], bool)
    is_observed = has_box & (states.time_since_update_s < MAX_VIEW_AGE_S)
    camera_names = [view.people.camera.name for view in views]

    people = []
    for row, track in enumerate(tracks):
        if track.id is None or not is_publishable[row]:
            continue
        if is_observed[row]:
            boxes = {name: track.boxes[name] for name in camera_names if name in track.boxes}
        elif (compute_norm(positions[is_observed] - positions[row]) < MIN_SEPARATION_M).any():
            continue
        else:
            boxes = predict_boxes(joints[row], views)
        people.append(
            Person3D(
                id=track.id,
                confidence=float(track.confidence),
                observed=bool(is_observed[row]),
                position=positions[row],
                position_covariance=position_covariances[row],
                velocity=velocities[row],
                velocity_covariance=velocity_covariances[row],
                heading=headings[row],
                height=float(states.mean_statures[row]),
                joints=joints[row],
                joint_covariances=joint_covariances[row],
                boxes=boxes,
            )
        )
    return tuple(sorted(people, key=lambda person: person.id))


def predict_boxes(joints: Array, views: Sequence[View]) -> dict[str, Array]:
    """Return the box of `joints` (17, 3) in each camera whose image it overlaps, by camera name."""
    boxes = {view.people.camera.name: project_boxes(joints[None], view)[0] for view in views}
    return {name: box for name, box in boxes.items() if compute_areas(box) > 0}
