"""RViz markers for people, cameras and the ground plane."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import starmap
from typing import Any

import numpy as np

from hierpose_ros.body.skeleton import FACE, SKELETON_EDGES
from hierpose_ros.geometry.transforms import make_transform
from hierpose_ros.messages.common_messages import make_header, pose_to_msg, time_to_msg, vector_to_msg
from hierpose_ros.messages.typestore import Message, load_typestore, make_message
from hierpose_ros.records import People3D, Person3D
from hierpose_ros.utils.arrays import Array
from hierpose_ros.viz import scene

type MarkerFields = dict[str, Any]

DELETE = 2  # The value of Marker.action.
_LIFETIME_NS = 2_000_000_000  # Longer than a slow frame; markers still expire if the graph stops.
_MIN_ARROW_SPEED_MPS = 0.2  # A shorter arrow would consist of its head only.
_ELLIPSOID_SIGMAS = 2.8  # Contains 95 % of a three-dimensional Gaussian.
_MIN_ELLIPSOID_VARIANCE_M2 = 1e-6
_LABEL_OFFSET_M = 0.35  # Above the face.
_CAMERA_RGBA = (0.9, 0.9, 0.9, 1)
_CAMERA_PATH_RGBA = (0.3, 0.7, 1, 1)
_GROUND_RGBA = (0.5, 0.5, 0.5, 0.6)


class _MarkerType(IntEnum):
    ARROW = 0
    SPHERE = 2
    LINE_STRIP = 4
    LINE_LIST = 5
    TEXT_VIEW_FACING = 9


class MarkerBuilder:
    """Builds one MarkerArray per frame. A marker keeps its namespace and id, so RViz updates it in place."""

    def __init__(self) -> None:
        self._camera_path = scene.CameraPath()
        self._published_keys: set[tuple[str, int]] = set()

    def build_markers(self, people: People3D) -> Message:
        """Return this frame's markers, and a DELETE for each marker of the previous frame that no longer exists."""
        markers = [marker for person in people.people for marker in _build_person_markers(person, people.up)]
        markers += self._build_scene_markers(people)
        keys = {(marker["ns"], marker["id"]) for marker in markers}
        for namespace, marker_id in sorted(self._published_keys - keys):
            markers.append({"ns": namespace, "id": marker_id, "action": DELETE})
        self._published_keys = keys
        defaults = {
            "header": make_header(people.stamp, people.frame_id),
            "lifetime": time_to_msg(_LIFETIME_NS, "Duration"),
            "pose": pose_to_msg(np.eye(4)),
        }
        messages = [make_message("visualization_msgs/Marker", **(defaults | marker)) for marker in markers]
        return make_message("visualization_msgs/MarkerArray", markers=messages)

    def _build_scene_markers(self, people: People3D) -> Iterator[MarkerFields]:
        for index, view in enumerate(people.views):
            frustum = _points_to_msgs(scene.make_frustum(view))
            yield _make_marker("cameras", index, _MarkerType.LINE_LIST, (0.02, 0, 0), _CAMERA_RGBA, points=frustum)
        path = self._camera_path.update_path(people)
        if len(path) > 2:
            points = _points_to_msgs(path)
            yield _make_marker("camera_path", 0, _MarkerType.LINE_STRIP, (0.05, 0, 0), _CAMERA_PATH_RGBA, points=points)
        if people.ground is not None:
            grid = _points_to_msgs(scene.make_ground_grid(people.ground, path[-1], half_cell_count=15, spacing_m=2.0))
            yield _make_marker("ground", 0, _MarkerType.LINE_LIST, (0.015, 0, 0), _GROUND_RGBA, points=grid)


def _build_person_markers(person: Person3D, up: Array) -> Iterator[MarkerFields]:
    marker_id = person.id % 2**31  # Marker.id is an int32.
    rgb = scene.get_id_color(person.id)
    rgba = (*rgb, 1.0 if person.observed else 0.4)
    bones = _points_to_msgs(person.joints[SKELETON_EDGES])
    yield _make_marker("skeletons", marker_id, _MarkerType.LINE_LIST, (0.04, 0, 0), rgba, points=bones)

    label = scene.format_id(person.id)
    label_pose = pose_to_msg(make_transform(np.eye(3), person.joints[FACE].mean(0) + _LABEL_OFFSET_M * up))
    yield _make_marker("ids", marker_id, _MarkerType.TEXT_VIEW_FACING, (0, 0, 0.3), rgba, pose=label_pose, text=label)

    if np.linalg.norm(person.velocity) > _MIN_ARROW_SPEED_MPS:
        arrow = _points_to_msgs(np.array([person.position, person.position + person.velocity]))
        yield _make_marker("velocities", marker_id, _MarkerType.ARROW, (0.04, 0.1, 0.12), rgba, points=arrow)

    variances, axes = np.linalg.eigh(person.position_covariance)
    # Multiplying by the determinant makes the eigenvectors a proper rotation.
    ellipsoid_pose = pose_to_msg(make_transform(axes * np.linalg.det(axes), person.position))
    diameters = 2 * _ELLIPSOID_SIGMAS * np.sqrt(np.maximum(variances, _MIN_ELLIPSOID_VARIANCE_M2))
    yield _make_marker("uncertainty", marker_id, _MarkerType.SPHERE, tuple(diameters), (*rgb, 0.2), pose=ellipsoid_pose)


def _make_marker(
    namespace: str,
    marker_id: int,
    marker_type: _MarkerType,
    scale: tuple[float, ...],
    rgba: tuple[float, ...],
    **fields: Any,
) -> MarkerFields:
    color = load_typestore().types["std_msgs/msg/ColorRGBA"](*rgba)
    return dict(ns=namespace, id=marker_id, type=marker_type.value, scale=vector_to_msg(scale), color=color, **fields)


def _points_to_msgs(points: Array) -> list[Message]:
    """Convert (..., 3) points. A crowd has thousands, so this calls the class directly instead of `make_message`."""
    return list(starmap(load_typestore().types["geometry_msgs/msg/Point"], points.reshape(-1, 3).tolist()))
