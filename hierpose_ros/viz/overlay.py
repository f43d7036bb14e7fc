"""Draws 3D skeletons projected into camera images."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from hierpose_ros.body.skeleton import SKELETON_EDGES
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import invert_transform, transform_points
from hierpose_ros.records import People3D, Person3D, View
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.images import resize_image
from hierpose_ros.viz import scene

type Color = tuple[float, ...]
"""BGR, with channels from 0 to 255."""

_SUBPIXEL_BITS = 3
_MAX_COORDINATE_PX = 1e5  # Well inside the range of OpenCV's fixed-point coordinates.
_IS_RIGHT_EDGE = (SKELETON_EDGES % 2 == 0).all(1)
_BLACK = (0.0, 0.0, 0.0)
_TARGET_GRID_ASPECT_RATIO = 1.5
_MAX_GRID_ROWS = 4


def get_person_bgr(person: Person3D) -> Color:
    """Return the color of the person's id, dimmed while the person is not observed."""
    brightness = 255 if person.observed else 140
    return tuple(brightness * channel for channel in reversed(scene.get_id_color(person.id)))


def is_drawable(pixels: Array) -> Array:
    """Return whether each of `pixels` (..., 2) is finite and within the range that OpenCV can draw."""
    return np.all(np.abs(pixels) < _MAX_COORDINATE_PX, axis=-1)


def draw_lines(canvas: Array, lines: Array, color: Color, thickness: int = 1) -> None:
    """Draw polylines (N, K, 2) given in pixels. Skips any that has a point that is not drawable."""
    fixed_point_lines = np.round(lines[is_drawable(lines).all(1)] * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, list(fixed_point_lines), False, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_text(canvas: Array, text: str, pixel: Array, color: Color) -> None:
    """Draw `text` with a drop shadow, with its bottom left corner at `pixel`."""
    if is_drawable(pixel):
        for offset_px, layer_color in ((1, _BLACK), (0, color)):
            origin = round(pixel[0]) + offset_px, round(pixel[1]) + offset_px
            cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, layer_color, 1, cv2.LINE_AA)


def draw_skeleton(canvas: Array, person: Person3D, camera: Camera, camera_from_world: Array) -> Array:
    """Draw the skeleton, with the right side paler to show the heading. Return the joints' pixels (17, 2)."""
    pixels = camera.project(transform_points(camera_from_world, person.joints))
    height_px = np.fmax.reduce(pixels[:, 1]) - np.fmin.reduce(pixels[:, 1])
    thickness = int(np.clip(np.nan_to_num(height_px) / 90, 1, 4) + 0.5)
    color = get_person_bgr(person)
    pale_color = tuple(0.4 * channel + 0.6 * max(color) for channel in color)
    draw_lines(canvas, pixels[SKELETON_EDGES[~_IS_RIGHT_EDGE]], color, thickness)
    draw_lines(canvas, pixels[SKELETON_EDGES[_IS_RIGHT_EDGE]], pale_color, thickness)
    return pixels


def render_overlay(image: Array | None, people: People3D, view: View, size: tuple[int, int]) -> Array:
    """Return a copy of `image` resized to `size` (width, height), with each person's skeleton, id and distance.

    The background is black if `image` is None.
    """
    canvas = np.zeros((size[1], size[0], 3), np.uint8) if image is None else resize_image(image, size).copy()
    camera = view.people.camera.scale_to(*size)
    camera_from_world = invert_transform(view.world_from_camera)

    def compute_distance(person: Person3D) -> float:
        return float(np.linalg.norm(transform_points(camera_from_world, person.position)))

    for person in sorted(people.people, key=compute_distance, reverse=True):
        pixels = draw_skeleton(canvas, person, camera, camera_from_world)
        label = f"{scene.format_id(person.id)}: {compute_distance(person):.1f} m"
        label_origin = np.maximum(np.fmin.reduce(pixels) - (4, 14), (2, 12))
        draw_text(canvas, label, label_origin, get_person_bgr(person))
    return canvas


def render_overlay_grid(images: Mapping[str, Array | None], people: People3D, height: int) -> Array:
    """Return the overlays of `images`, by camera name, in a grid whose cells have the first camera's aspect ratio."""
    first_camera = people.views[0].people.camera
    aspect_ratio = first_camera.width / first_camera.height
    ideal_row_count = round((len(images) * aspect_ratio / _TARGET_GRID_ASPECT_RATIO) ** 0.5)
    row_count = max(1, min(ideal_row_count, len(images), _MAX_GRID_ROWS))
    column_count = math.ceil(len(images) / row_count)
    cell_width = round(height / row_count * aspect_ratio)
    cell_height = height // row_count

    views = {view.people.camera.name: view for view in people.views}
    canvas = np.zeros((height, column_count * cell_width, 3), np.uint8)
    for index, (camera_name, image) in enumerate(images.items()):
        if camera_name in views:
            top = index // column_count * cell_height
            left = index % column_count * cell_width
            cell = render_overlay(image, people, views[camera_name], (cell_width, cell_height))
            canvas[top : top + cell_height, left : left + cell_width] = cell
    return canvas
