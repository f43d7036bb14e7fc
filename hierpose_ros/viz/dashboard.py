"""Renders the frames of the result video: each camera's overlay, a perspective 3D view and a top view.

Both virtual cameras are posed in the footprint frame: on the ground under the first camera, with x forward and z up.
"""

from collections import deque
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.plane import Plane
from hierpose_ros.geometry.transforms import (
    invert_transform,
    make_footprint_from_camera,
    make_transform,
    transform_points,
)
from hierpose_ros.records import People3D, Person3D
from hierpose_ros.utils.arrays import Array, compute_norm
from hierpose_ros.utils.stamps import to_seconds
from hierpose_ros.viz import scene
from hierpose_ros.viz.overlay import (
    Color,
    draw_lines,
    draw_skeleton,
    draw_text,
    get_person_bgr,
    is_drawable,
    render_overlay,
    render_overlay_grid,
)

_BACKGROUND_GRAY = 28
_BORDER_GRAY = 90
_GRID_COLOR = (64.0,) * 3
_FRUSTUM_COLOR = (230.0,) * 3
_TEXT_COLOR = (170.0,) * 3
_PANEL_WIDTH_PX = 640
_TRAIL_DURATION_S = 4.0
_ZOOM_TIME_CONSTANT_S = 1.0
_DEFAULT_RANGES_M = (8.0, 15.0)
_TOP_VIEW_HEIGHT_RATIO = 20.0  # Camera height over displayed range; this high, the view is nearly orthographic.
_MAHALANOBIS_RADIUS_95 = 2.45  # Contains 95 % of a 2D Gaussian.
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 25)
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])


class _Panel:
    """A canvas and the virtual camera that projects the world onto it."""

    def __init__(self, camera: Camera, camera_from_world: Array) -> None:
        self.camera = camera
        self.camera_from_world = camera_from_world
        self.canvas = np.full((camera.height, camera.width, 3), _BACKGROUND_GRAY, np.uint8)
        self.canvas[0] = _BORDER_GRAY
        self.canvas[:, 0] = _BORDER_GRAY

    def project_points(self, points: Array) -> Array:
        return self.camera.project(transform_points(self.camera_from_world, points))

    def draw_world_lines(self, lines: Array, color: Color, thickness: int = 1) -> None:
        """Draw polylines (N, K, 3) given in the world frame."""
        draw_lines(self.canvas, self.project_points(lines), color, thickness)


class Dashboard:
    def __init__(self, cameras: Sequence[str]) -> None:
        self._latest_images: dict[str, Array | None] = dict.fromkeys(cameras)
        self._camera_path = scene.CameraPath()
        self._history: deque[People3D] = deque()
        self._ranges_m: Array | None = None
        """The low-pass filtered ranges of a typical person and of the farthest, which set the zoom."""

    def render_frame(self, images: Mapping[str, Array | None], people: People3D) -> Array:
        """Return one BGR video frame. `images` are by camera name; a camera that is absent keeps its last image."""
        self._latest_images.update(images)
        view = people.views[0]
        aspect_ratio = view.people.camera.width / view.people.camera.height
        if aspect_ratio > 2 and len(self._latest_images) == 1:
            (image,) = self._latest_images.values()
            width = 2 * _PANEL_WIDTH_PX
            overlay = render_overlay(image, people, view, (width, round(width / aspect_ratio)))
            return np.vstack([overlay, np.hstack(self._render_panels(people, height=400))])
        overlays = render_overlay_grid(self._latest_images, people, 720)
        return np.hstack([overlays, np.vstack(self._render_panels(people, height=360))])

    def _render_panels(self, people: People3D, height: int) -> tuple[Array, Array]:
        """Return the images of the perspective view and the top view."""
        ground = people.ground or Plane(np.array([0.0, 0.0, 1.0, 0.0]), np.zeros((4, 4)))
        camera_from_world = invert_transform(people.views[0].world_from_camera)
        ground_in_camera = ground.apply_transform(camera_from_world)
        footprint_from_camera = make_footprint_from_camera(ground_in_camera.normal, ground_in_camera.offset)
        footprint_from_world = footprint_from_camera @ camera_from_world

        interval_s = self._update_history(people)
        typical_range_m, max_range_m = self._update_ranges(people, footprint_from_world, interval_s)
        displayed_range_m = max_range_m + 2
        perspective_panel = _make_perspective_panel(footprint_from_world, typical_range_m, height)
        top_panel = _make_top_panel(footprint_from_world, displayed_range_m, height)

        spacing_m = 1.0 if displayed_range_m < 20 else 5.0
        grid_center = transform_points(invert_transform(footprint_from_world), np.array([displayed_range_m / 2, 0, 0]))
        grid = scene.make_ground_grid(ground, grid_center, round(displayed_range_m / spacing_m), spacing_m)
        path = self._camera_path.update_path(people)
        frustums = np.concatenate([scene.make_frustum(view) for view in people.views])
        for panel, title in ((perspective_panel, "3D"), (top_panel, f"top, {spacing_m:.0f} m grid")):
            panel.draw_world_lines(_subdivide_segments(grid), _GRID_COLOR)
            panel.draw_world_lines(path[None], _TEXT_COLOR)
            panel.draw_world_lines(frustums, _FRUSTUM_COLOR)
            draw_text(panel.canvas, title, np.array([8, 18]), _TEXT_COLOR)
        for person in people.people:
            draw_skeleton(
                perspective_panel.canvas, person, perspective_panel.camera, perspective_panel.camera_from_world
            )
            self._draw_track(top_panel, person, footprint_from_world[:2, :3])
        return perspective_panel.canvas, top_panel.canvas

    def _update_history(self, people: People3D) -> float:
        """Append `people`, drop the results that precede the trails, and return the seconds since the previous one."""
        interval_s = abs(to_seconds(people.stamp - self._history[-1].stamp)) if self._history else 0.0
        self._history.append(people)
        while not 0 <= to_seconds(people.stamp - self._history[0].stamp) <= _TRAIL_DURATION_S:
            self._history.popleft()
        return interval_s

    def _update_ranges(self, people: People3D, footprint_from_world: Array, interval_s: float) -> Array:
        """Filter and return the horizontal ranges (2,) of a typical person and of the farthest, in metres."""
        if people.people:
            positions = transform_points(footprint_from_world, np.array([person.position for person in people.people]))
            ranges_m = compute_norm(positions[:, :2])
            target_m = np.clip([np.percentile(ranges_m, 30), ranges_m.max()], 2, 40)
            previous_m = target_m if self._ranges_m is None else self._ranges_m
            self._ranges_m = previous_m + min(interval_s / _ZOOM_TIME_CONSTANT_S, 1) * (target_m - previous_m)
        return np.array(_DEFAULT_RANGES_M) if self._ranges_m is None else self._ranges_m

    def _draw_track(self, panel: _Panel, person: Person3D, ground_axes: Array) -> None:
        """Draw the trail, the 95 % covariance ellipse in the plane of `ground_axes` (2, 3), and 1 s of velocity."""
        color = get_person_bgr(person)
        dim_color = tuple(0.6 * channel for channel in color)
        trail = [past.position for people in self._history for past in people.people if past.id == person.id]
        cholesky_factor = np.linalg.cholesky(ground_axes @ person.position_covariance @ ground_axes.T)
        ellipse = person.position + _MAHALANOBIS_RADIUS_95 * _UNIT_CIRCLE @ cholesky_factor.T @ ground_axes
        panel.draw_world_lines(np.array([trail]), dim_color)
        panel.draw_world_lines(ellipse[None], dim_color)
        panel.draw_world_lines(np.array([[person.position, person.position + person.velocity]]), color, 2)
        pixel = panel.project_points(person.position)
        if is_drawable(pixel):
            cv2.circle(panel.canvas, pixel.round().astype(int).tolist(), 4, color, -1, cv2.LINE_AA)
        draw_text(panel.canvas, scene.format_id(person.id), pixel + np.array([7, -5]), color)


def _make_perspective_panel(footprint_from_world: Array, range_m: float, height: int) -> _Panel:
    """Return a panel that views a person `range_m` ahead from above and to the right of the camera."""
    eye = np.array([0.1 * range_m - 1.5, -0.45 * range_m - 1.5, 0.25 * range_m + 1.6])
    camera_from_footprint = _make_look_at_transform(eye, np.array([range_m, 0, 0.7]))
    return _Panel(Camera.from_fov(55, _PANEL_WIDTH_PX, height), camera_from_footprint @ footprint_from_world)


def _make_top_panel(footprint_from_world: Array, range_m: float, height: int) -> _Panel:
    """Return a panel that looks straight down on the `range_m` ahead of the camera, with forward pointing up."""
    rotation = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1.0]])
    camera_from_footprint = make_transform(rotation, np.array([0, 0.45 * range_m, _TOP_VIEW_HEIGHT_RATIO * range_m]))
    fov_deg = np.degrees(2 * np.arctan(0.55 * _PANEL_WIDTH_PX / height / _TOP_VIEW_HEIGHT_RATIO))
    return _Panel(Camera.from_fov(fov_deg, _PANEL_WIDTH_PX, height), camera_from_footprint @ footprint_from_world)


def _make_look_at_transform(eye: Array, target: Array) -> Array:
    """Return `camera_from_world` of a camera at `eye` that faces `target` with zero roll, in a world with z up."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(forward, [0, 0, 1.0]) / np.hypot(*forward[:2])
    return invert_transform(make_transform(np.column_stack([right, np.cross(forward, right), forward]), eye))


def _subdivide_segments(segments: Array, piece_count: int = 12) -> Array:
    """Split segments (N, 2, 3) into pieces, so that only those behind the camera are culled."""
    points = np.linspace(segments[:, 0], segments[:, 1], piece_count + 1, axis=1)
    return np.stack([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 2, 3)
