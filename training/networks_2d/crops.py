"""The keypoint network's training batches: crops with rotation, truncation, occluders and an imprecise prompt box."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from training.networks_2d.dataset import CocoDataset
from training.networks_2d.models import CROP_MARGIN
from training.networks_2d.sampling import (
    apply_color_jitter,
    compute_iou,
    draw_color_jitter,
    draw_uniform,
    sample_pixels,
)

FLIP_ORDER = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]
UNBOUNDED = 1e5


class CropBatch(NamedTuple):
    crops: Tensor
    """(N, 4, H, W): RGB, and 1 inside the prompt box."""
    points: Tensor
    """(N, 19, 2): the joints and the two corners of the visible box, in crop pixels."""
    is_locatable: Tensor
    """(N, 19): labelled, and inside the crop."""
    is_visible: Tensor
    person_targets: Tensor
    """(N,): 1 if the prompt box is on a person, 0 if on the background."""


class CropGeometry(NamedTuple):
    """Crop coordinates are relative to the crop's center."""

    image_from_crop: Tensor
    """(N, 2, 3), to normalized image coordinates."""
    truncation_boxes: Tensor
    """(N, 4), normalized: the image outside is replaced."""
    is_padded: Tensor
    """(N, 1): truncated by the image border, as against by an occluder."""
    occluder_centers: Tensor
    occluder_radii: Tensor
    is_occluder_round: Tensor
    occluder_from_crop: Tensor
    """(N, 2, 3), to normalized coordinates of the previous sample's image."""
    prompt_radii: Tensor


def transform_points(transforms: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Apply (N, 2, 3) affine transforms to coordinates that broadcast with (N, 1, 1)."""
    rows = transforms[..., None, None]
    return rows[:, 0, 0] * x + rows[:, 0, 1] * y + rows[:, 0, 2], rows[:, 1, 0] * x + rows[:, 1, 1] * y + rows[:, 1, 2]


def find_hidden(geometry: CropGeometry, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return whether each crop coordinate is under the occluder, and whether it is truncated."""
    dx = (x - geometry.occluder_centers[:, :1, None]).abs() / geometry.occluder_radii[:, :1, None]
    dy = (y - geometry.occluder_centers[:, 1:, None]).abs() / geometry.occluder_radii[:, 1:, None]
    is_occluded = torch.where(geometry.is_occluder_round[..., None], dx**2 + dy**4, torch.maximum(dx, dy)) < 1
    u, v = transform_points(geometry.image_from_crop, x, y)
    left, top, right, bottom = geometry.truncation_boxes[..., None, None].unbind(1)
    return is_occluded, (u < left) | (u > right) | (v < top) | (v > bottom)


@torch.compile(dynamic=False, disable=not torch.cuda.is_available())
def render_crops(
    pixels: Tensor, levels: Tensor, geometry: CropGeometry, jitter: Tensor, width: int, height: int
) -> Tensor:
    x = (torch.arange(width) + 0.5 - width / 2)[None, None, :]
    y = (torch.arange(height) + 0.5 - height / 2)[None, :, None]
    is_occluded, is_truncated = find_hidden(geometry, x, y)
    is_replaced = is_occluded | is_truncated
    u, v = transform_points(geometry.image_from_crop, x, y)
    occluder_u, occluder_v = transform_points(geometry.occluder_from_crop, x, y)
    occluder_u = torch.where(is_truncated & geometry.is_padded[..., None], -1.0, occluder_u)
    level = torch.where(is_replaced[..., None], levels.roll(1, 0)[:, None, None], levels[:, None, None])
    u = torch.where(is_replaced, occluder_u, u)
    v = torch.where(is_replaced, occluder_v, v)
    images = apply_color_jitter(sample_pixels(pixels, *level.unbind(-1), u, v), jitter)
    prompt_mask = (x.abs() < geometry.prompt_radii[:, :1, None]) & (y.abs() < geometry.prompt_radii[:, 1:, None])
    return torch.cat([images, prompt_mask[..., None].float()], -1)


def draw_event(count: int, probability: float) -> Tensor:
    return torch.rand(count, 1) < probability


def truncate_boxes(boxes: Tensor, image_sizes: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Cut one side off some boxes, as a border or an occluder does. Return them, and the region that is kept."""
    count = len(boxes)
    left, top, right, bottom = boxes.split(1, -1)
    is_tall = bottom - top > 0.25 * image_sizes[:, 1:]
    side = torch.where(is_tall, torch.rand(count, 1) / max(strength, 1e-9), 1.0)
    fraction = draw_uniform(0.2, 0.55, count, 1)
    kept_regions = torch.cat(
        [
            torch.where(side < 0.03, left + fraction * (right - left), -UNBOUNDED),
            torch.where((side >= 0.03) & (side < 0.08), top + fraction * (bottom - top), -UNBOUNDED),
            torch.where((side >= 0.08) & (side < 0.11), right - fraction * (right - left), UNBOUNDED),
            torch.where((side >= 0.11) & (side < 0.26), bottom - (1.7 * fraction - 0.2) * (bottom - top), UNBOUNDED),
        ],
        -1,
    )
    return boxes.clamp(kept_regions[:, :2].repeat(1, 2), kept_regions[:, 2:].repeat(1, 2)), kept_regions


def draw_occluders(boxes: Tensor, image_sizes: Tensor, prompt_radii: Tensor, strength: float) -> tuple[Tensor, ...]:
    """Return CropGeometry's occluder fields: a rectangle of the previous sample's image, or its person."""
    count = len(boxes)
    extent = prompt_radii.amax(-1, keepdim=True)
    centers = draw_uniform(-1.3, 1.3, count, 2) * prompt_radii
    radii = extent * torch.cat([draw_uniform(0.1, 0.5, count, 1), draw_uniform(0.15, 0.75, count, 1)], -1)
    source_centers = draw_uniform(0.3, 0.7, count, 2)
    source_steps = (0.2 / extent).expand(-1, 2)

    other_boxes = boxes.roll(1, 0)
    other_sides = other_boxes[:, 2:] - other_boxes[:, :2]
    other_shapes = other_sides * image_sizes.roll(1, 0)
    is_person = draw_event(count, 0.3 * strength) & (other_shapes[:, 1:] > 1.3 * other_shapes[:, :1])
    person_radii = other_shapes / other_shapes[:, 1:].clamp(min=1) * extent * draw_uniform(0.8, 1.35, count, 1)
    person_x = (prompt_radii[:, :1] + person_radii[:, :1]) * draw_uniform(0.35, 0.9, count, 1)
    person_x = torch.where(draw_event(count, 0.5), person_x, -person_x)
    centers = torch.where(is_person, torch.cat([person_x, extent * draw_uniform(-0.1, 0.4, count, 1)], -1), centers)
    radii = torch.where(is_person, person_radii, radii * draw_event(count, 0.35 * strength)).clamp(min=1e-3)
    source_centers = torch.where(is_person, other_boxes[:, :2] + other_sides / 2, source_centers)
    source_steps = torch.where(is_person, other_sides / (2 * radii), source_steps)
    translations = source_centers - source_steps * centers * is_person
    return centers, radii, is_person, torch.cat([torch.diag_embed(source_steps), translations[..., None]], -1)


def sample_crops(dataset: CocoDataset, indices: Tensor, crop_size: tuple[int, int], strength: float) -> CropBatch:
    """Crop the instances `indices` at `crop_size` (width, height). `strength` is 1 to train and 0 to validate."""
    count = len(indices)
    width, height = crop_size
    image_indices = dataset.labels["image_indices"][indices]
    image_sizes = dataset.labels["image_sizes"][image_indices] * (0.04 * strength * torch.randn(count, 2)).exp()
    box_scales = image_sizes.repeat(1, 2)
    normalized_boxes = dataset.labels["instance_boxes"][indices]
    boxes, kept_regions = truncate_boxes(normalized_boxes * box_scales, image_sizes, strength)
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2

    angles = draw_event(count, 0.4 * strength) * 0.33 * torch.randn(count, 1)
    angles = angles + draw_event(count, 0.13 * strength) * math.pi / 2 * torch.randint(1, 4, (count, 1))
    cosine = angles.cos()
    sine = angles.sin()
    sizes = boxes[:, 2:] - boxes[:, :2]
    sizes = ((sizes * cosine).square() + (sizes.flip(-1) * sine).square()).sqrt().clamp(min=2)

    prompt_sigma = strength * torch.where(draw_event(count, 0.3), 0.14, 0.05)
    prompt_centers = centers + 1.3 * prompt_sigma * sizes.amin(-1, keepdim=True) * torch.randn(count, 2)
    prompt_sizes = sizes * (prompt_sigma * torch.randn(count, 2)).exp()
    is_displaced = draw_event(count, 0.07 * strength)
    prompt_centers = torch.where(is_displaced, torch.rand(count, 2) * image_sizes, prompt_centers)
    prompt_boxes = torch.cat([prompt_centers - prompt_sizes / 2, prompt_centers + prompt_sizes / 2], -1)
    image_boxes = dataset.labels["image_boxes"][image_indices] * box_scales[:, None]
    best_iou = compute_iou(prompt_boxes[:, None], image_boxes).amax(-1)
    person_targets = torch.where(is_displaced[:, 0], ((best_iou - 0.2) / 0.3).clamp(0, 1), 1.0)

    pixel_size = CROP_MARGIN * torch.maximum(prompt_sizes[:, :1] / width, prompt_sizes[:, 1:] / height)
    pixel_size = pixel_size * (0.04 * strength * torch.randn(count, 1)).exp()
    is_flipped = draw_event(count, 0.5 * strength)
    x_sign = 1 - 2.0 * is_flipped
    axes = torch.cat([x_sign * cosine, -sine, x_sign * sine, cosine], -1).reshape(-1, 2, 2)
    image_from_crop = torch.cat([axes * pixel_size[..., None], prompt_centers[..., None]], -1) / image_sizes[..., None]
    prompt_radii = prompt_sizes / pixel_size / 2
    geometry = CropGeometry(
        image_from_crop,
        kept_regions / box_scales,
        draw_event(count, 0.45),
        *draw_occluders(normalized_boxes, image_sizes, prompt_radii, strength),
        prompt_radii,
    )
    levels = dataset.select_level(image_indices, pixel_size[:, 0])
    crops = render_crops(dataset.pixels, levels, geometry, draw_color_jitter(count, 0.75 * strength), width, height)

    def convert_to_crop(points: Tensor) -> Tensor:
        return ((points - prompt_centers[:, None])[..., None] * axes[:, None]).sum(-2) / pixel_size[:, None]

    keypoints = dataset.labels["instance_keypoints"][indices]
    keypoints = torch.where(is_flipped[..., None], keypoints[:, FLIP_ORDER], keypoints)
    joints = convert_to_crop(keypoints[..., :2] * image_sizes[:, None])
    is_occluded, is_truncated = find_hidden(geometry, joints[..., :1], joints[..., 1:])
    box_centers = convert_to_crop(centers[:, None])
    box_radii = (sizes / pixel_size / 2)[:, None]
    points = torch.cat([joints, box_centers - box_radii, box_centers + box_radii], 1)
    points = torch.stack([points[..., 0] + width / 2, points[..., 1] + height / 2], -1)
    has_corners = ((cosine * sine).abs() < 0.24).expand(-1, 2)
    is_inside = (points > 0).all(-1) & (points[..., 0] < width) & (points[..., 1] < height)
    is_locatable = torch.cat([keypoints[..., 2] > 0, has_corners], 1) & is_inside & ~is_displaced
    is_visible = (keypoints[..., 2] > 1) & ~(is_occluded | is_truncated)[..., 0]
    is_visible = torch.cat([is_visible, has_corners], 1) & is_locatable
    return CropBatch(crops.permute(0, 3, 1, 2), points, is_locatable, is_visible, person_targets)
