"""Measures the inverse depth of road patches by plane-sweep stereo against the previous keyframe.

Asphalt has too few corners to track, but enough texture to correlate. A level patch at height h below the camera maps
to the keyframe by the homography `infinite_homography + parallax_matrix / h`; the sweep is over the inverse height 1/h.
"""

from functools import lru_cache

import numpy as np

from hierpose_ros.geometry import boxes as box_ops
from hierpose_ros.geometry.camera import Camera
from hierpose_ros.geometry.transforms import make_level_axes
from hierpose_ros.odometry.patches import compute_correlation, sample_patch
from hierpose_ros.odometry.rectification import RectifiedImage
from hierpose_ros.records import RoadPoints
from hierpose_ros.utils.arrays import Array
from hierpose_ros.utils.jit import compile_kernel

# The search region, in camera heights: about one lane wide, and short enough to be planar.
_MAX_LATERAL_OFFSET = 1.0
_MAX_FORWARD_RANGE = 9.0
_MAX_PATCH_COUNT = 70
_PATCH_COLUMN_COUNT = 10
_PATCH_ROW_COUNT = 6
_SAMPLE_SPACING_PX = 1.7
_INDEPENDENT_SAMPLE_COUNT = 10  # Per patch: the noise of neighboring samples is correlated.
_MAX_SEARCH_LENGTH_PX = 70  # Along the epipolar line.
_MIN_CORRELATION = 0.7
_MIN_MATCH_SIGMA_PX = 0.1


def measure_road_points(
    camera: Camera,
    image: RectifiedImage,
    keyframe: RectifiedImage,
    keyframe_from_camera: Array,
    up: Array,
    height: float | None,
) -> RoadPoints:
    """Return the rays and inverse depths, in map units, of the road patches that have an unambiguous match.

    `up` is in the optical frame. `height`, the camera's in map units, narrows the first sweep; if that matches too few
    patches, or `height` is None, all inverse heights are swept.
    """
    rays = _sample_road_rays(camera, up)
    pixels = camera.project(rays)
    is_unoccluded = ~box_ops.contains_points(image.person_boxes, pixels)
    rays = rays[is_unoccluded]
    pixels = pixels[is_unoccluded]

    inverse_matrix = np.linalg.inv(camera.matrix)
    infinite_homography = camera.matrix @ keyframe_from_camera[:3, :3] @ inverse_matrix
    parallax_matrix = camera.matrix @ np.outer(keyframe_from_camera[:3, 3], -up) @ inverse_matrix
    search_ranges = [(0.75 / height, 1.3 / height), (0.0, np.inf)] if height else [(0.0, np.inf)]
    for search_range in search_ranges:
        inverse_heights, sigmas = _sweep_inverse_heights(
            image.blurred, keyframe.blurred, pixels, infinite_homography, parallax_matrix, *search_range
        )
        if np.count_nonzero(sigmas) > len(pixels) / 4:
            break
    is_matched = sigmas > 0
    height_per_depth = -rays[is_matched] @ up
    return RoadPoints(
        rays[is_matched], inverse_heights[is_matched] * height_per_depth, sigmas[is_matched] * height_per_depth
    )


def _sample_road_rays(camera: Camera, up: Array) -> Array:
    """Return rays (N, 3) with z = 1, evenly distributed over the image of the search region."""
    rays = _make_ray_grid(camera)
    forward, left, upward = (rays @ make_level_axes(up, np.array([0.0, 0.0, 1.0])).T).T
    rays = rays[(np.abs(left) < -upward * _MAX_LATERAL_OFFSET) & (np.abs(forward) < -upward * _MAX_FORWARD_RANGE)]
    return rays[np.linspace(0, len(rays) - 1, min(len(rays), _MAX_PATCH_COUNT)).astype(int)]


@lru_cache(maxsize=4)
def _make_ray_grid(camera: Camera) -> Array:
    """Return the rays (N, 3), with z = 1, of a regular grid of pixels."""
    columns, rows = np.meshgrid(np.linspace(0.03, 0.97, 48), np.linspace(0.03, 0.97, 36))
    rays = camera.unproject(np.column_stack([columns.ravel() * camera.width, rows.ravel() * camera.height]))
    return rays / rays[:, 2:]


@compile_kernel
def _sweep_inverse_heights(
    image: Array,
    keyframe: Array,
    pixels: Array,
    infinite_homography: Array,
    parallax_matrix: Array,
    min_inverse_height: float,
    max_inverse_height: float,
) -> tuple[Array, Array]:
    """Return each patch's inverse height (N,) at the ZNCC peak, and its sigma (N,), which is zero without a match."""
    inverse_heights = np.zeros(len(pixels))
    sigmas = np.zeros(len(pixels))
    template = np.empty(_PATCH_COLUMN_COUNT * _PATCH_ROW_COUNT, np.float32)
    patch = np.empty_like(template)
    candidates = np.empty(_MAX_SEARCH_LENGTH_PX)
    scores = np.empty(_MAX_SEARCH_LENGTH_PX)
    target = np.empty(2)
    warp = np.empty((2, 2))
    template_warp = _SAMPLE_SPACING_PX * np.eye(2)
    for index in range(len(pixels)):
        source = pixels[index]
        if not sample_patch(image, source, template_warp, template, _PATCH_COLUMN_COUNT):
            continue
        # Sweep in steps of one pixel, with a margin so that a peak at either end of the range has two neighbors.
        step = _warp_patch(source, infinite_homography, parallax_matrix, min_inverse_height, target, warp)
        candidate = max(min_inverse_height - step, 0.0)
        count = 0
        while count < _MAX_SEARCH_LENGTH_PX:
            step = _warp_patch(source, infinite_homography, parallax_matrix, candidate, target, warp)
            is_in_range = step > 0 and candidate < max_inverse_height + 2 * step
            if not (is_in_range and sample_patch(keyframe, target, warp, patch, _PATCH_COLUMN_COUNT)):
                break
            candidates[count] = candidate
            scores[count] = compute_correlation(template, patch)
            candidate += step
            count += 1
        best = np.argmax(scores[:count]) if count else 0
        if 0 < best < count - 1 and scores[best] > _MIN_CORRELATION:
            # Sub-pixel refinement: fit a parabola to the peak and its neighbors.
            before, peak, after = scores[best - 1], scores[best], scores[best + 1]
            curvature = max(2 * peak - before - after, 1e-6)
            step = (candidates[best + 1] - candidates[best - 1]) / 2
            inverse_heights[index] = candidates[best] + step * (after - before) / (2 * curvature)
            variance_px = 2 * (1 - min(peak, 1.0)) / (_INDEPENDENT_SAMPLE_COUNT * curvature) + _MIN_MATCH_SIGMA_PX**2
            sigmas[index] = step * np.sqrt(variance_px)
    return inverse_heights, sigmas


@compile_kernel
def _warp_patch(
    source: Array, infinite_homography: Array, parallax_matrix: Array, inverse_height: float, target: Array, warp: Array
) -> float:
    """Write the keyframe pixel `target` (2,) of the patch at `source`, and the affine `warp` (2, 2) of its samples.

    Returns the change of `inverse_height` that moves `target` by one pixel; zero if the patch's scale changes by more
    than a factor of two.
    """

    def apply_row(matrix: Array, row: int) -> float:
        return matrix[row, 0] * source[0] + matrix[row, 1] * source[1] + matrix[row, 2]

    depth_ratio = apply_row(infinite_homography, 2) + inverse_height * apply_row(parallax_matrix, 2)
    if not 0.5 < depth_ratio < 2:
        return 0.0
    for row in range(2):
        numerator = apply_row(infinite_homography, row) + inverse_height * apply_row(parallax_matrix, row)
        target[row] = numerator / depth_ratio
        for column in range(2):
            numerator_slope = infinite_homography[row, column] + inverse_height * parallax_matrix[row, column]
            denominator_slope = infinite_homography[2, column] + inverse_height * parallax_matrix[2, column]
            warp[row, column] = _SAMPLE_SPACING_PX * (numerator_slope - target[row] * denominator_slope) / depth_ratio
    disparity_rate = np.hypot(
        apply_row(parallax_matrix, 0) - target[0] * apply_row(parallax_matrix, 2),
        apply_row(parallax_matrix, 1) - target[1] * apply_row(parallax_matrix, 2),
    )
    return depth_ratio / max(disparity_rate, 1e-9)
