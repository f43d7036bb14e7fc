"""The detector's training batches: four images tiled around a random center."""

from typing import NamedTuple

import torch
from torch import Tensor

from training.networks_2d.dataset import CocoDataset
from training.networks_2d.sampling import (
    apply_color_jitter,
    compute_area,
    draw_color_jitter,
    draw_log_uniform,
    draw_uniform,
    sample_pixels,
)

MOSAIC_SIDE = 384
MAX_MOSAIC_BOXES = 40
TRANSPOSE_PROBABILITY = 0.12
"""COCO has few lying people. With the flips, a transpose is a quarter turn in either direction."""
VERTICAL_FLIP_PROBABILITY = 0.03


class MosaicBatch(NamedTuple):
    images: Tensor
    """(N, 3, MOSAIC_SIDE, MOSAIC_SIDE)."""
    boxes: Tensor
    """(N, MAX_MOSAIC_BOXES, 4), zero where unused."""
    centers: Tensor
    """(N, 2): where the four tiles meet."""
    has_crowd: Tensor
    """(N, 4): whether each tile holds unlabelled people."""


def find_tiles(x: Tensor, y: Tensor, center_x: Tensor, center_y: Tensor) -> Tensor:
    return (x >= center_x).long() + 2 * (y >= center_y).long()


@torch.compile(dynamic=False, disable=not torch.cuda.is_available())
def render_mosaics(
    pixels: Tensor, levels: Tensor, centers: Tensor, origins: Tensor, sizes: Tensor, transforms: Tensor, jitter: Tensor
) -> Tensor:
    """`transforms` (N, 4, 3) say whether each tile is flipped horizontally, flipped vertically and transposed."""
    coordinates = torch.arange(MOSAIC_SIDE) + 0.5
    x = coordinates[None, None, :]
    y = coordinates[None, :, None]
    sample = torch.arange(len(centers))[:, None, None]
    tile = find_tiles(x, y, centers[:, :1, None], centers[:, 1:, None])
    u = (x - origins[sample, tile, 0]) / sizes[sample, tile, 0]
    v = (y - origins[sample, tile, 1]) / sizes[sample, tile, 1]
    u = torch.where(transforms[sample, tile, 0], 1 - u, u)
    v = torch.where(transforms[sample, tile, 1], 1 - v, v)
    is_transposed = transforms[sample, tile, 2]
    u, v = torch.where(is_transposed, v, u), torch.where(is_transposed, u, v)
    images = sample_pixels(pixels, levels[sample, tile, 0], levels[sample, tile, 1], levels[sample, tile, 2], u, v)
    return apply_color_jitter(images, jitter).contiguous()


def sample_mosaics(dataset: CocoDataset, image_indices: Tensor) -> MosaicBatch:
    """Build one mosaic from each row of `image_indices` (N, 4)."""
    count = len(image_indices)
    image_sizes = dataset.labels["image_sizes"][image_indices]
    boxes = dataset.labels["image_boxes"][image_indices]
    probabilities = (0.5, VERTICAL_FLIP_PROBABILITY, TRANSPOSE_PROBABILITY)
    transforms = torch.stack([torch.rand(count, 4) < probability for probability in probabilities], -1)

    # A quarter of the mosaics are one enlarged tile, for people who fill the image.
    is_single = torch.rand(count, 1) < 0.25
    centers = MOSAIC_SIDE * torch.where(is_single, 0.0, draw_uniform(0.25, 0.75, count, 2))
    stored_side = dataset.labels["stored_sizes"][image_indices].amax(-1, keepdim=True)
    long_side = (256 * stored_side).sqrt() * draw_log_uniform(0.75, 1.7, count, 4, 1)
    long_side = long_side * torch.where(is_single, 1.6, 1.0)[..., None]
    pixel_size = image_sizes.amax(-1, keepdim=True) / long_side
    sizes = image_sizes / pixel_size * (0.08 * torch.randn(count, 4, 2)).exp()
    sizes = torch.where(transforms[..., 2:], sizes.flip(-1), sizes)

    tile_indices = torch.arange(4)
    is_after_center = torch.stack([tile_indices % 2, tile_indices // 2], -1).bool()
    lower = torch.where(is_after_center, centers[:, None], 0.0)
    upper = torch.where(is_after_center, float(MOSAIC_SIDE), centers[:, None])
    origins = lower + (upper - lower - sizes) * torch.rand(count, 4, 2)
    levels = dataset.select_level(image_indices, pixel_size[..., 0])
    images = render_mosaics(dataset.pixels, levels, centers, origins, sizes, transforms, draw_color_jitter(count, 0.85))

    corners = boxes.unflatten(-1, (2, 2))
    corners = torch.where(transforms[:, :, None, None, 2:], corners.flip(-1), corners)
    corners = torch.where(transforms[:, :, None, None, :2], 1 - corners.flip(-2), corners)
    corners = corners * sizes[:, :, None, None] + origins[:, :, None, None]
    clipped = corners.clamp(lower[:, :, None, None], upper[:, :, None, None]).flatten(-2)
    sides = clipped[..., 2:] - clipped[..., :2]
    is_valid = compute_area(clipped) > 0.12 * compute_area(corners.flatten(-2))
    is_valid &= (sides.amin(-1) > 3) & (sides.amax(-1) > 10)
    clipped = (clipped * is_valid[..., None]).flatten(1, 2)
    largest = compute_area(clipped).topk(MAX_MOSAIC_BOXES, 1).indices
    boxes = clipped.gather(1, largest[..., None].expand(-1, -1, 4))
    return MosaicBatch(images.permute(0, 3, 1, 2), boxes, centers, dataset.labels["has_crowd"][image_indices])
