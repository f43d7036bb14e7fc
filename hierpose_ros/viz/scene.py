"""Colors, labels and line geometry shared by rendered images and RViz markers."""

import colorsys
from collections import deque

import numpy as np

from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import make_level_axes, transform_points
from hierpose_ros.records import People3D, View
from hierpose_ros.utils.arrays import Array

_GOLDEN_ANGLE_TURNS = 0.381966  # Maximizes the hue distance between consecutive ids.
_DISPLAYED_ID_MODULUS = 1000  # Nodes derive their first id from the start time, so only the last digits differ.
_MIN_PATH_SPACING_M = 0.5
_MAX_PATH_POINTS = 400


def get_id_color(person_id: int) -> tuple[float, float, float]:
    """Return the RGB color of `person_id`, with channels from 0 to 1."""
    return colorsys.hsv_to_rgb(person_id % _DISPLAYED_ID_MODULUS * _GOLDEN_ANGLE_TURNS % 1, 0.75, 1.0)


def format_id(person_id: int) -> str:
    """Return the last three digits of `person_id`."""
    return str(person_id % _DISPLAYED_ID_MODULUS)


def make_ground_grid(ground: Plane, center: Array, half_cell_count: int, spacing_m: float) -> Array:
    """Return grid lines (N, 2, 3) on `ground` around `center`, snapped so that they stay fixed in the world."""
    plane_axes = make_level_axes(ground.normal, np.array([1.0, 0.0, 0.0]))[:2]
    cell_indices = np.arange(-half_cell_count, half_cell_count + 1.0)
    lines = np.stack(np.meshgrid(cell_indices, cell_indices[[0, -1]], indexing="ij"), axis=-1)
    center_cell = np.round(plane_axes @ center / spacing_m)
    lines_in_plane = (np.concatenate([lines, lines[..., ::-1]]) + center_cell) * spacing_m
    return lines_in_plane @ plane_axes - ground.offset * ground.normal


def make_frustum(view: View, depth_m: float = 0.6) -> Array:
    """Return the edges (8, 2, 3) of the camera's frustum, in the world frame."""
    camera = view.people.camera
    corners = depth_m * camera.unproject(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (camera.width, camera.height))
    side_edges = np.stack([0 * corners, corners], 1)
    far_edges = np.stack([corners, np.roll(corners, 1, 0)], 1)
    return transform_points(view.world_from_camera, np.concatenate([side_edges, far_edges]))


class CameraPath:
    """The most recent few hundred metres of the first camera's trajectory."""

    def __init__(self) -> None:
        self._points: deque[Array] = deque(maxlen=_MAX_PATH_POINTS)
        self._previous: People3D | None = None

    def update_path(self, people: People3D) -> Array:
        """Add the camera's position and return the path (N, 3). A time jump or a new world frame restarts it."""
        if self._previous and (people.stamp < self._previous.stamp or people.frame_id != self._previous.frame_id):
            self._points.clear()
        self._previous = people
        position = people.views[0].world_from_camera[:3, 3]
        if not self._points or np.linalg.norm(position - self._points[-1]) > _MIN_PATH_SPACING_M:
            self._points.append(position)
        return np.array([*self._points, position])
